from types import SimpleNamespace

import numpy as np
import pytest

from voxtrail._episode import Episode, EpisodeSettings
from voxtrail._phantoms import chest_phantom
from voxtrail._studies import open_study
from voxtrail_actions.task import Question, Task
from voxtrail_audit import read_trajectory

AWKWARD_LABEL = '../a\\b <&"> Größe 肿瘤\n\x1b[2J ' + "x" * 150


@pytest.fixture(scope="session")
def chest(tmp_path_factory, slicer):
    """A phantom PET/CT, as DICOM, with evidence of every kind.

    e1 a PET mask; e2 and e3 overlapping CT masks; e4 a bookmark at the lesion; e5 a 50 mm line; e6 a right angle;
    e7 a PET region; e8 retracted.
    """
    folder = tmp_path_factory.mktemp("chest")
    phantom = chest_phantom(3, coarse=True, side="left", diameter_mm=30)
    study_path = phantom.write(folder / "study")
    study = open_study(study_path)
    ct, pet = (next(s.info.id for s in study.series if s.info.sequence == name) for name in ("CT", "PET"))
    centre_ras = np.array(phantom.lesion.centre_ras)

    def at(*offset, series=ct):
        return {"ras": centre_ras + (offset or 0), "series": series}

    settings = EpisodeSettings(Task(questions=(Question(text="Which side?"),)), "tools")
    with Episode(study, settings, folder / "run", slicer=slicer) as episode:

        def act(action, /, **arguments):
            seen = episode.act(action, **arguments)
            assert seen.ok, seen.text
            return seen

        act("segment_at", at=at(series=pet), series=pet, label=AWKWARD_LABEL)
        act("segment_at", at=at(), series=ct)
        frame = act("zoom", series=ct, at=at(), field_mm=100, preset="lung").frames[0]
        x, y = frame.info.tiles[0].to_frame(centre_ras)
        act("draw_mask", frame=frame.id, polygon=[[x - 20, y - 20], [x + 120, y - 20], [x - 20, y + 70]])
        act("fuse", series=pet)
        act("bookmark", label=AWKWARD_LABEL, at=at(), note="A note")
        act("measure_distance", points=[at(), at(30, 40, 0)])
        act("measure_angle", points=[at(20, 0, 0), at(), at(0, 0, 20)])
        act("measure_region", at=at(series=pet), radius_mm=12, series=pet)
        act("bookmark", label="wrong", at=at(40, 0, 0))
        act("retract", id="e8")
        masks = {name: episode.mask(name) for name in ("e1", "e2", "e3")}
        act("submit_answer", answers={"q1": "left"}, evidence=["e4", "e1"])
    trajectory = read_trajectory(folder / "run")
    return SimpleNamespace(
        trajectory=trajectory, study=study, study_path=study_path, centre_ras=centre_ras, masks=masks, ct=ct, pet=pet
    )
