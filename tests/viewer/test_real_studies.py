import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from tests.viewer.helpers import brightest, done, greys
from voxtrail._studies import open_study


def test_the_brain_tumour_appears_on_the_right_of_the_image_and_pointing_at_it_lands_in_its_mask(read, real_data):
    folder = real_data / "brain-ucsf-pdgm" / "UCSF-PDGM-0004_nifti"
    episode = read(open_study(folder))
    frame = done(episode.act("scroll_to_slice", series="FLAIR", index=105)).frames[0]

    place = brightest(frame, ndimage.uniform_filter(greys(frame), 25))
    found = done(episode.act("locate", at=place)).data

    assert place["x"] > frame.width * 0.6
    assert found["side"] == "left"
    truth = sitk.ReadImage(folder / "UCSF-PDGM-0004_tumor_segmentation.nii.gz")
    r, a, s = found["ras"]
    assert truth[truth.TransformPhysicalPointToIndex((-r, -a, s))] > 0
    assert (greys(frame) == 255).mean() < 1e-4, "the automatic window saturates the tumour"


def test_the_pelvic_focus_hides_behind_the_bladder_and_the_projection_says_so(read, real_data):
    episode = read(open_study(real_data / "petct-wholebody-cc"))
    frame = done(episode.act("project", series="PET", plane="coronal")).frames[0]
    x, y = frame.info.tiles[0].to_frame((2.7, -57.4, 90.7))

    found = done(episode.act("locate", at={"frame": frame.id, "x": x, "y": y}))
    focus = done(episode.act("measure_region", at={"ras": found.data["other_peaks_ras"][0]}, radius_mm=8)).data

    assert np.linalg.norm(np.subtract(found.data["ras"], (2.7, -57.4, 90.7))) == pytest.approx(58, abs=6)
    assert "Several peaks" in found.warnings[0]
    assert (focus["max"], focus["unit"]) == (pytest.approx(20.70, abs=0.01), "SUVbw")
    assert focus["max_ras"] == pytest.approx([2.7, -57.4, 90.7], abs=0.3)


@pytest.mark.parametrize(
    ("study", "point_ras", "side"),
    [
        ("ct-lung-pet-ct-dx", (-39.9, -199.2, -209.8), "left"),
        # One thigh, and a crop around a lesion: neither shows where the body's midline is.
        ("petct-mr-ibsi-sts/dicom/STS_002/MR_T1", None, None),
        ("petct-lung-iowa-roi", (73.5, 128.0, 129.8), None),
    ],
)
def test_a_side_is_named_only_where_the_midline_can_be_seen(read, real_data, study, point_ras, side):
    episode = read(open_study(real_data / study))
    at = {"ras": point_ras or done(episode.act("observe")).data["ras"]}

    assert done(episode.act("locate", at=at)).data["side"] == side
