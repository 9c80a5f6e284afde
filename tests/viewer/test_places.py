import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.viewer import helpers
from tests.viewer.helpers import affine, brightest, coordinates, done, series, study_of


def test_a_place_resolves_the_same_whatever_the_viewer_did_since(chest):
    place = {"frame": done(chest.act("scroll_to_slice", position_mm=34)).frames[0].id, "x": 150, "y": 240}
    before = done(chest.act("locate", at=place)).data
    done(chest.act("zoom", series="s2", plane="sagittal", field_mm=30))

    assert done(chest.act("locate", at=place)).data == before
    assert (before["ras"][2], before["value"], before["unit"], before["side"]) == (34, -850, "HU", "right")


def test_a_cell_is_the_centre_of_that_cell_of_the_drawn_grid(read):
    episode = read(study_of(series(np.ones((1, 80, 160), np.int16))))
    frame = done(episode.act("observe", overlay="grid")).frames[0]

    # Cells are 20 by 10 mm; A1 is at the patient's right front, where the voxels end at 159.5 and 79.5.
    assert done(episode.act("locate", at={"frame": frame.id, "cell": "d5"})).data["ras"] == pytest.approx(
        [89.5, 34.5, 0]
    )
    assert "A1 to H8" in episode.act("locate", at={"frame": frame.id, "cell": "J1"}).error.message


def test_a_cell_on_a_frame_without_a_grid_says_how_to_get_one(head):
    frame = done(head.act("observe")).frames[0]

    assert 'overlay "grid"' in head.act("locate", at={"frame": frame.id, "cell": "D5"}).error.message


def test_a_place_in_a_sheets_gutter_is_refused(head):
    sheet = done(head.act("sweep"))
    _, top, right, _ = sheet.data["tiles"][0]["box"]

    assert head.act("locate", at={"frame": "f1", "x": right + 3, "y": top + 20}).error.code == "outside_image"


def test_a_projection_takes_the_highest_peak_and_lists_the_one_behind_it(chest):
    done(chest.act("fuse", series="s2"))
    tile = done(chest.act("project", plane="coronal")).frames[0].info.tiles[0]
    x, y = tile.to_frame((70, 0, 34))

    found = done(chest.act("locate", at={"frame": "f2", "x": x, "y": y}, series="s2"))

    assert found.data["ras"] == pytest.approx([70, -50, 34], abs=0.01)
    assert found.data["value"] == 30
    assert found.data["other_peaks_ras"] == [pytest.approx([70, 10, 34], abs=0.01)]
    assert "60 mm away" in found.warnings[0]


def test_a_ray_through_one_even_lesion_takes_its_middle_and_does_not_warn(head):
    found = done(head.act("locate", at=brightest(done(head.act("project", plane="coronal")).frames[0])))

    assert found.data["ras"] == pytest.approx([-130, 20, 10], abs=2)
    assert not found.warnings


@pytest.mark.parametrize(("r", "side"), [(-130, "left"), (-70, "right"), (-101, "midline")])
def test_the_side_is_that_of_the_bodys_own_midline_not_the_sign_of_r(head, r, side):
    assert done(head.act("locate", at={"ras": [r, 0, 0]})).data["side"] == side


def test_the_midline_follows_a_head_that_is_turned(read):
    straight = helpers.head().load()
    turn = affine(directions=Rotation.from_euler("z", 15, degrees=True).as_matrix())
    episode = read(study_of(series(straight.voxels, turn @ straight.ijk_to_ras)))

    for r, a, side in ((-92, 70, "right"), (-108, -70, "left")):
        assert done(episode.act("locate", at={"ras": (turn @ (r, a, 0, 1))[:3]})).data["side"] == side


def test_no_side_is_named_for_a_single_limb_or_a_crop(read):
    r, a, s = coordinates((40, 100, 100), (2, 2, 5))
    limb = np.where((r - 100) ** 2 + (a - 100) ** 2 + 0 * s < 70**2, 300, 0).astype(np.int16)
    for voxels in (limb, limb[:, 30:70, 30:70]):
        episode = read(study_of(series(voxels, affine((2, 2, 5)))))
        assert done(episode.act("locate", at={"ras": [50, 50, 50]})).data["side"] is None


def test_coordinates_of_two_spaces_are_never_measured_against_each_other(read):
    episode = read(study_of(helpers.head(), helpers.head(id="s2", space="p2")))
    points = [{"ras": [-100, 0, 0], "series": each} for each in ("s1", "s2")]

    assert episode.act("measure_distance", points=points).error.code == "different_space"
    assert "may not line up" in done(episode.act("locate", at=points[0], series="s2")).warnings[0]
    assert done(episode.act("jump_to", at=points[1])).data["series"] == "s2"


@pytest.mark.parametrize("cut_mm", [0, 100, 175])
def test_the_midline_is_true_in_a_chest_that_lacks_part_of_one_flank(read, cut_mm):
    origin = (cut_mm - 250, -175, 0)
    r, a, s = coordinates((12, 70, 100 - cut_mm // 5), (5, 5, 10), origin)
    trunk, lungs = (r / 220) ** 2 + (a / 150) ** 2 < 1, ((abs(r) - 100) / 70) ** 2 + (a / 100) ** 2 < 1
    voxels = np.select([lungs, trunk], [-800, 40], -1000) + 0 * s
    episode = read(study_of(series(voxels.astype(np.int16), affine((5, 5, 10), origin), modality="CT", unit="HU")))

    sides = [done(episode.act("locate", at={"ras": [r_mm, 0, 50]})).data["side"] for r_mm in (-12, 0, 12)]

    assert sides == ["left", "midline", "right"]
