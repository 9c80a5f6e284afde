"""Whatever the voxels, an action succeeds or is refused. It never ends the episode."""

import numpy as np
import pytest

from tests.viewer.helpers import affine, series, study_of

noise = np.random.default_rng(0).random

VOLUMES = {
    "one voxel": (np.ones((1, 1, 1), np.uint8), (1, 1, 1)),
    "one row": (noise((1, 1, 40)).astype(np.float32), (1, 1, 1)),
    "two slices": (noise((2, 30, 30)) * 1e30, (0.3, 0.3, 40)),
    "one sagittal slice": ((noise((30, 30, 1)) * 1e5).astype(np.int32), (5, 1, 1)),
    "blank": (np.zeros((12, 12, 12), np.int16), (1, 1, 1)),
    "negative and tiny": (noise((12, 12, 12)).astype(np.float32) * -1e-9, (0.01, 0.01, 0.01)),
    "a long needle": ((noise((400, 3, 3)) * 60000).astype(np.uint16), (0.5, 0.5, 5)),
}
MIDDLE = {"frame": "f1", "x": 256, "y": 256}
ACTIONS = [
    ("observe", {}),
    ("observe", {"overlay": "grid", "grid_size": 26}),
    ("locate", {"at": {"frame": "f2", "cell": "Z26"}}),
    ("sweep", {"count": 36, "slab": True}),
    ("sweep", {"count": 1, "plane": "coronal", "region": "lungs"}),
    ("project", {"slab_mm": 0.001}),
    ("project", {"field_mm": 10_000}),
    ("jump_to", {"at": MIDDLE, "field_mm": 2}),
    ("fuse", {"series": "s2"}),
    ("compare", {"series": ["s1", "s2"] * 3}),
    ("project", {}),
    ("measure_region", {"at": MIDDLE, "radius_mm": 200}),
    ("measure_distance", {"points": [MIDDLE, MIDDLE]}),
    ("draw_mask", {"frame": "f1", "polygon": [[250, 250], [262, 250], [262, 262], [250, 262]]}),
    ("set_window", {"window": 1e-12, "level": 1e12}),
    ("select_series", {"series": "s2"}),
]


@pytest.mark.parametrize("name", VOLUMES)
def test_no_volume_breaks_the_viewer(read, name):
    voxels, spacing = VOLUMES[name]
    ct = series(voxels, affine(spacing), modality="CT", unit="HU")
    episode = read(study_of(ct, series(voxels, affine(spacing), id="s2"), series(voxels, id="s3", modality="PT")))

    results = [episode.act(action, **arguments) for action, arguments in [*ACTIONS, ("fuse", {"series": "s3"})]]

    assert episode.outcome is None, [seen.text for seen in results if not seen.ok]
    assert results[0].ok
    assert results[-1].ok
