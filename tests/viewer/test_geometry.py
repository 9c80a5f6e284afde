"""A bright voxel, found in the PNG's own pixels, must resolve to where it really is."""

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.viewer.helpers import affine, brightest, done, greys, pixels, series, study_of

PLANES = ("axial", "coronal", "sagittal")


@st.composite
def grids(draw):
    """Any order and direction of axes, any spacing, tilted or not."""
    directions = np.eye(3)[:, draw(st.permutations(range(3)))] * draw(st.tuples(*[st.sampled_from((1, -1))] * 3))
    tilt = draw(st.sampled_from([(0, 0, 0)]) | st.tuples(*[st.integers(-25, 25)] * 3))
    directions = Rotation.from_euler("xyz", tilt, degrees=True).as_matrix() @ directions
    spacing = draw(st.tuples(*[st.sampled_from((0.5, 0.9, 1, 2.5, 5))] * 3))
    size = draw(st.tuples(*[st.integers(9, 30)] * 3))
    target = tuple(draw(st.integers(0, length - 1)) for length in size)
    return size, affine(spacing, draw(st.tuples(*[st.integers(-900, 900)] * 3)), directions), target


@settings(max_examples=30, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(grid=grids(), plane=st.sampled_from(PLANES), field_mm=st.sampled_from((8, 35, 120)))
def test_a_bright_voxel_resolves_to_within_one_voxel_on_every_kind_of_frame(read, grid, plane, field_mm):
    size, ijk_to_ras, target = grid
    voxels = np.full(size[::-1], 50, np.float32)
    voxels[target[::-1]] = 1000
    true_place = {"ras": (ijk_to_ras @ (*target, 1))[:3].tolist()}
    episode = read(study_of(series(voxels, ijk_to_ras)))
    done(episode.act("set_window", window=1000, level=500))

    frames = [
        done(episode.act(action, **arguments)).frames[0]
        for action, arguments in (
            ("sweep", {"plane": plane, "count": 30}),
            ("sweep", {"slab": True, "count": 4}),
            ("project", {}),
            ("project", {"plane": plane, "at": true_place, "slab_mm": 12}),
            ("zoom", {"at": true_place}),
            ("compare", {"series": ["s1"]}),
            ("zoom", {"field_mm": field_mm}),
            ("observe", {"overlay": "rulers"}),
            ("jump_to", {"at": true_place, "field_mm": field_mm}),
        )
    ]

    for frame in frames:
        assert greys(frame).max() > 60, f"the voxel is not visible on the {frame.info.kind}"
        found_ras = done(episode.act("locate", at=brightest(frame))).data["ras"]
        found_ijk = (np.linalg.inv(ijk_to_ras) @ (*found_ras, 1))[:3]
        assert np.abs(found_ijk - target).max() <= 1, frame.info.kind


@pytest.mark.parametrize("plane", PLANES)
def test_the_centre_of_a_bright_voxel_is_exact_to_a_twentieth_of_a_pixel(read, plane):
    voxels = np.zeros((21, 21, 21), np.float32)
    voxels[12, 7, 9] = 1000
    episode = read(study_of(series(voxels)))
    frame = done(episode.act("zoom", at={"ras": [9.3, 7.2, 11.9]}, plane=plane, field_mm=21)).frames[0]

    weights = greys(frame)
    y, x = (np.average(axis, weights=weights) + 0.5 for axis in np.indices(weights.shape))
    found_ras = done(episode.act("locate", at={"frame": frame.id, "x": x, "y": y})).data["ras"]

    assert found_ras == pytest.approx([9, 7, 12], abs=21 / 440 / 20)


@pytest.mark.parametrize(
    ("plane", "offset_ras", "right", "up"),
    [
        ("axial", (-6, 6, 0), True, True),
        ("axial", (6, -6, 0), False, False),
        ("coronal", (-6, 0, -6), True, False),
        ("sagittal", (0, 6, 6), False, True),
    ],
)
def test_views_are_radiological_whatever_the_order_of_the_file(read, plane, offset_ras, right, up):
    voxels = np.zeros((21, 21, 21), np.float32)
    r, a, s = offset_ras
    voxels[10 - s, 10 + a, 10 - r] = 1
    episode = read(study_of(series(voxels, affine((-1, 1, -1), (10, -10, 10)))))

    spot = brightest(done(episode.act("scroll_to_slice", plane=plane, position_mm=0)).frames[0])

    assert (spot["x"] > 256, spot["y"] < 256) == (right, up)


def test_a_fused_projection_of_a_tilted_series_shows_its_peak_in_the_right_place(read):
    tilted = affine((3, 3, 3), (-20, -40, -25), Rotation.from_euler("xz", (20, 15), degrees=True).as_matrix())
    pet = np.zeros((20, 20, 20), np.float32)
    pet[6, 13, 12] = 10
    beneath = series(np.zeros((50, 50, 50), np.int16), affine((2, 2, 2), (-50, -50, -50)))
    episode = read(study_of(beneath, series(pet, tilted, id="s2", modality="PT", unit="SUVbw")))
    done(episode.act("fuse", series="s2", opacity=1, max=30))

    frame = done(episode.act("project", plane="coronal")).frames[0]
    rgb = pixels(frame)[:-20]
    found = done(episode.act("locate", at=brightest(frame, np.where(rgb[..., 2] == 0, rgb[..., 0], 0))))

    assert np.linalg.norm(found.data["ras"] - (tilted @ (12, 13, 6, 1))[:3]) < 3


def test_an_oblique_series_steps_along_its_own_slices(read):
    directions = Rotation.from_euler("x", 25, degrees=True).as_matrix()
    voxels = np.broadcast_to(np.arange(8.0)[:, None, None] * 10 + 10, (8, 40, 40)).astype(np.float32)
    episode = read(study_of(series(voxels, affine((1, 1, 6), directions=directions))))
    done(episode.act("set_window", window=255, level=127.5))

    seen = done(episode.act("scroll_to_slice", index=3))

    assert set(np.unique(greys(seen.frames[0])[60:450, 60:450])) == {40}
    assert seen.data["position_mm"] == pytest.approx((directions @ (19.5, 19.5, 18))[2], abs=1e-3)
    assert "tilted 25 deg" in seen.text


def test_a_view_that_barely_differs_from_the_last_is_still_drawn_anew(read):
    episode = read(study_of(series(np.ones((9, 9, 9), np.float32))))
    for field_mm in (10, 10.001):
        tile = done(episode.act("zoom", field_mm=field_mm)).frames[0].info.tiles[0]

        assert tile.mm_per_pixel == pytest.approx(field_mm / 440, rel=1e-9)
