import numpy as np
import pytest

from tests.expert.helpers import Scene, chest, dice, head, trunk, voxels_of


def distance(mark, point_ras):
    return np.linalg.norm(mark["ras"] - point_ras)


def test_a_lesion_outranks_brighter_structures_that_both_sides_have(reading):
    scene = head(scalp=True)
    for side in (-30, 30):
        scene.paint(scene.ball((side, -30, 0), 9), 200)
    truth = scene.paint(scene.ball((-35, 25, 10), 9), 170)
    episode = reading(FLAIR=scene.scan(0.6, 5))
    seen = episode.act("find_candidates", limit=3)
    first = seen.data["marks"][0]
    assert (first["id"], first["side"]) == ("m1", "left")
    assert distance(first, scene.ras((-35, 25, 10))) < 5
    assert len(seen.frames[0].info.tiles) == len(seen.data["marks"]) <= 3
    assert dice(voxels_of(episode, episode.act("segment_at", at={"ref": "m1"})), truth) > 0.85
    assert "normal_anatomy" in episode.act("segment_at", at=scene.at(30, -30, 0)).data["doubts"]


def test_what_is_bright_before_contrast_too_is_not_enhancement(reading):
    scene = head()
    scene.paint(scene.ball((35, -20, 0), 12), 220)
    plain = scene.scan(0.6, 4)
    scene.paint(scene.ball((-35, 25, 10), 7), 190)
    enhanced = scene.scan(0.6, 4, seed=1)
    seen = reading(T1=plain, T1c=enhanced.with_voxels(3 * enhanced.voxels)).act("find_candidates", series="T1c")
    assert distance(seen.data["marks"][0], scene.ras((-35, 25, 10))) < 5
    assert seen.data["marks"][0]["reason"] == "enhances"


def test_foci_are_ranked_with_their_peaks_and_normal_uptake_is_said_to_be_among_them(reading):
    scene = trunk()
    scene.paint(scene.ball((60, 0, 40), 12), 12)
    scene.paint(scene.ball((-60, 0, -40), 12), 4)
    seen = reading(PET=scene.scan(2)).act("find_candidates")
    assert [mark["peak"] for mark in seen.data["marks"]] == pytest.approx([12, 4], rel=0.01)
    assert [mark["side"] for mark in seen.data["marks"]] == ["right", "left"]
    assert seen.data["marks"][0]["volume_ml"] == pytest.approx(4 / 3 * np.pi * 1.2**3, rel=0.2)
    assert "Normal uptake" in seen.text


def test_a_free_nodule_and_one_on_the_wall_come_before_any_vessel(reading):
    scene = chest()
    scene.paint(scene.ball((75, 20, 10), 4), 30)
    scene.paint(scene.ball((-102, 0, -10), 8), 30)
    marks = reading(CT=scene.scan(0.5, 15)).act("find_candidates").data["marks"]
    for centre in ((75, 20, 10), (-102, 0, -10)):
        assert min(distance(mark, scene.ras(centre)) for mark in marks[:2]) < 4


def test_an_even_pet_has_no_candidates_and_a_ct_without_lungs_is_refused(reading):
    episode = reading(PET=trunk().scan(3, 0.05), CT=Scene((90, 90, 90), (3, 3, 3), 40).scan(0, 10))
    assert episode.act("find_candidates", series="PET").data["marks"] == []
    assert "shows no lung" in episode.act("find_candidates", series="CT").text
