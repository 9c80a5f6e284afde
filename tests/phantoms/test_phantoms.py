import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy.spatial.distance import pdist

from voxtrail._phantoms import BRAIN_LOBES, CHEST_LOBES, brain_phantom, chest_phantom


def points_ras(mask):
    return mask.to_ras(np.argwhere(mask.voxels)[:, ::-1])


def value_on_disk(image, point_ras):
    r, a, s = point_ras
    return image[image.TransformPhysicalPointToIndex((-r, -a, s))]


@pytest.mark.parametrize("make", [brain_phantom, chest_phantom])
def test_a_seed_gives_the_same_voxels_and_another_seed_gives_others(make):
    first, again, other = (
        [volume.fingerprint for volume in make(seed, coarse=True).volumes.values()] for seed in (1, 1, 2)
    )
    assert first == again
    assert not set(first) & set(other)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("lobe", BRAIN_LOBES)
def test_the_brightest_flair_voxels_are_the_tumour_on_its_stated_side(side, lobe):
    phantom = brain_phantom(3, coarse=True, side=side, lobe=lobe)
    flair, lesion = phantom.volumes["FLAIR"], phantom.lesion
    bright = flair.voxels > 800
    assert 2 * (bright & lesion.mask.voxels).sum() / (bright.sum() + lesion.mask.voxels.sum()) > 0.9
    midline_r = points_ras(flair.with_voxels(flair.voxels > 0))[:, 0].mean()
    assert (points_ras(lesion.mask)[:, 0].mean() > midline_r) == (side == "right")


@pytest.mark.parametrize("lobe", CHEST_LOBES)
def test_a_lung_tumour_is_solid_and_hot_and_takes_the_place_of_lung(lobe):
    phantom = chest_phantom(4, coarse=True, lobe=lobe, diameter_mm=36)
    healthy = chest_phantom(4, coarse=True, lesion=False)
    centre_ras = phantom.lesion.centre_ras
    assert phantom.volumes["CT"].value_at(centre_ras) > -20
    assert phantom.volumes["PET"].value_at(centre_ras) > 9
    assert (healthy.volumes["CT"].voxels[phantom.lesion.mask.voxels] < -500).mean() > 0.9
    assert healthy.lesion is None
    assert healthy.volumes["PET"].voxels.max() < 4
    assert (centre_ras[0] > phantom.visits[0].body_centre_ras[0]) == lobe.startswith("right")


@pytest.mark.parametrize(("make", "voxel_mm"), [(brain_phantom, 1.25), (chest_phantom, 1.5)])
def test_the_mask_has_the_stated_centre_and_longest_diameter(make, voxel_mm):
    lesion = make(5, diameter_mm=20).lesion
    points = points_ras(lesion.mask)
    assert 20 - voxel_mm <= pdist(points).max() <= 20
    assert points.mean(axis=0) == pytest.approx(lesion.centre_ras, abs=0.5)


def test_a_node_is_hot_only_when_asked_for():
    hot = chest_phantom(6, coarse=True, nodal_uptake=True)
    assert hot.volumes["PET"].value_at(hot.node.centre_ras) > 5
    assert chest_phantom(6, coarse=True).volumes["PET"].value_at(hot.node.centre_ras) < 2


def test_a_later_visit_has_the_grown_lesion_in_another_space():
    phantom = chest_phantom(7, coarse=True, diameter_mm=24, growth=1.5)
    before, after = (visit.lesion for visit in phantom.visits)
    assert after.volume_ml / before.volume_ml == pytest.approx(1.5**3, rel=0.15)
    assert not after.mask.value_at(before.centre_ras)
    assert len({series.info.space for series in phantom.study().series}) == 2


def test_simpleitk_finds_the_enhancing_rim_where_the_nifti_should_have_it(tmp_path):
    phantom = brain_phantom(8, coarse=True)
    phantom.write(tmp_path)
    t1c = phantom.volumes["T1c"]
    brightest_ras = t1c.to_ras(np.unravel_index(t1c.voxels.argmax(), t1c.voxels.shape)[::-1])
    assert value_on_disk(sitk.ReadImage(tmp_path / "phantom_T1c.nii.gz"), brightest_ras) == t1c.voxels.max()
    assert len(list(tmp_path.iterdir())) == 4


def test_the_dicom_holds_activity_from_which_the_suv_follows(tmp_path):
    phantom = chest_phantom(9, coarse=True)
    phantom.write(tmp_path)
    centre_ras = phantom.lesion.centre_ras
    ct, pet = (
        sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / name)), sitk.sitkFloat64)
        for name in ("ct", "pet")
    )
    assert value_on_disk(ct, centre_ras) == phantom.volumes["CT"].value_at(centre_ras)
    # 72 kg; 340 MBq of fluorine-18 is 232.775 MBq an hour later.
    suv = value_on_disk(pet, centre_ras) * 72_000 / 232.775e6
    assert suv == pytest.approx(phantom.volumes["PET"].value_at(centre_ras), rel=1e-3)
    assert len({pydicom.dcmread(path).RescaleSlope for path in (tmp_path / "pet").iterdir()}) > 20


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy from dicom3tools")
def test_the_dicom_is_valid(tmp_path):
    chest_phantom(0, coarse=True).write(tmp_path)
    for series, kind in (("ct", "CTImage"), ("pet", "PETImage")):
        checked = subprocess.run(["dciodvfy", tmp_path / series / "1-020.dcm"], capture_output=True, text=True)
        assert checked.stderr.split() == [kind]
