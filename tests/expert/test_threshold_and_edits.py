import numpy as np
import pytest
from scipy import ndimage

from tests.expert.helpers import Scene, dice, voxels_of


@pytest.fixture
def scene():
    return Scene((90, 70, 60), (1, 1, 1), 0, middle_ras=(0.5, 0.5, 0.5))


def threshold(episode, scene, *point):
    return episode.act("segment_threshold", at=scene.at(*point), min=50, max=100)


def test_local_threshold_recovers_the_eroded_rim_and_includes_its_limits(reading, scene):
    truth = scene.paint(scene.ball((0, 0, 0), 10), 100)
    scene.paint(scene.ball((0, 0, 0), 3), 50)
    episode = reading(FLAIR=scene.scan())
    assert np.array_equal(voxels_of(episode, threshold(episode, scene, 0, 0, 0)), truth)


@pytest.mark.parametrize(("bridge_mm", "crosses"), [(1, False), (3, True)])
def test_local_threshold_leaks_only_through_a_bridge_thicker_than_3_mm(reading, scene, bridge_mm, crosses):
    scene.paint(scene.ball((0, 0, 0), (1e4, bridge_mm, bridge_mm)) & (abs(scene.x) < 15), 60)
    first, second = (scene.paint(scene.ball((x, 0, 0), 9), 80) for x in (-15, 15))
    episode = reading(FLAIR=scene.scan())
    mask = voxels_of(episode, threshold(episode, scene, -15, 0, 0))
    assert mask[first].all()
    assert mask[second].mean() == crosses


def test_local_threshold_forgives_neither_a_small_lesion_nor_a_near_miss(reading, scene):
    scene.paint(scene.ball((-15, 0, 0), 3) | scene.ball((15, 0, 0), 9), 80)
    episode = reading(FLAIR=scene.scan())
    assert "under 125 voxels" in threshold(episode, scene, -15, 0, 0).text
    assert "The value there is 0" in threshold(episode, scene, 27, 0, 0).text


def test_a_threshold_in_plain_tissue_is_warned_of(reading):
    scene = Scene((250, 100, 100), (2, 2, 2), 75)
    seen = threshold(reading(FLAIR=scene.scan(0, 3)), scene, 0, 0, 0)
    assert "leaked" in seen.data["doubts"]


def test_a_threshold_that_hangs_on_a_faint_bridge_is_called_unstable(reading, scene):
    scene.paint(scene.ball((0, 0, 0), (16, 5, 5)), 51)
    scene.paint(scene.ball((-15, 0, 0), 8) | scene.ball((15, 0, 0), 11), 90)
    assert "unstable" in threshold(reading(FLAIR=scene.scan()), scene, -15, 0, 0).data["doubts"]


@pytest.mark.parametrize("mm", [4, -4])
def test_a_margin_is_in_millimetres_on_uneven_voxels(reading, mm):
    scene = Scene((70, 70, 70), (0.8, 1, 2), 0)
    truth = scene.paint(scene.ball((0, 0, 0), 14), 80)
    episode = reading(FLAIR=scene.scan())
    threshold(episode, scene, 0, 0, 0)
    edited = voxels_of(episode, episode.act("edit_segment", id="e1", operation="margin", mm=mm))
    away_mm = ndimage.distance_transform_edt(~truth if mm > 0 else truth, (2, 1, 0.8))
    assert dice(edited, away_mm <= 4 if mm > 0 else away_mm > 4) > 0.96
    assert dice(edited, scene.ball((0, 0, 0), 14 + mm)) > 0.9


def test_each_edit_is_a_new_version_and_undo_walks_back_through_them(reading, scene):
    truth = scene.paint(scene.ball((-15, 0, 0), 10), 80)
    episode = reading(FLAIR=scene.scan())
    threshold(episode, scene, -15, 0, 0)

    def edit(source, operation, **arguments):
        seen = episode.act("edit_segment", id=source, operation=operation, **arguments)
        assert seen.data["edited_from"] == source
        return voxels_of(episode, seen)

    added, bite = scene.ball((20, 0, 0), 6), scene.ball((-25, 0, 0), 4)
    assert np.array_equal(edit("e1", "add", at=scene.at(20, 0, 0), mm=6), truth | added)
    assert np.array_equal(edit("e2", "remove", at=scene.at(-25, 0, 0), mm=4), (truth | added) & ~bite)
    assert np.array_equal(edit("e3", "undo"), truth | added)
    assert np.array_equal(edit("e4", "undo"), truth)
    assert "no edit to undo" in episode.act("edit_segment", id="e5", operation="undo").text
    assert np.array_equal(edit("e2", "islands"), truth)
    assert np.array_equal(edit("e2", "islands", at=scene.at(30, 0, 0)), added)
    assert episode.act("segment_statistics", id="e1").data["volume_ml"] == pytest.approx(truth.sum() / 1000)


def test_smoothing_takes_off_a_spike_and_an_edit_that_leaves_nothing_is_refused(reading, scene):
    ball = scene.paint(scene.ball((0, 0, 0), 12), 80)
    spike = scene.paint(scene.ball((15, 0, 0), (10, 1, 1)), 80) & ~scene.ball((0, 0, 0), 14)
    episode = reading(FLAIR=scene.scan())
    assert voxels_of(episode, threshold(episode, scene, 0, 0, 0))[spike].all()
    smoothed = voxels_of(episode, episode.act("edit_segment", id="e1", operation="smooth"))
    assert not smoothed[spike].any()
    assert dice(smoothed, ball) > 0.96
    assert episode.act("edit_segment", id="e1", operation="margin", mm=-20).error.code == "nothing_found"
    assert episode.act("edit_segment", id="e1", operation="margin").error.code == "invalid_arguments"


def test_an_edit_does_not_wash_out_a_doubt_about_what_the_mask_is(reading):
    scene = Scene((120, 120, 100), (2, 2, 2), 110)
    scene.paint(scene.ball((0, 0, 0), 14), 55)
    episode = reading(CT=scene.scan(0.5, 10))
    episode.act("segment_at", at=scene.at(0, 0, 0))
    assert "normal_anatomy" in episode.act("edit_segment", id="e1", operation="smooth").data["doubts"]
