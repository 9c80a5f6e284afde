"""Recording: the actions that make evidence, and the answer that cites it."""

from typing import Annotated

from pydantic import ConfigDict, Field

from voxtrail_actions.base import Action, Id, Label, Prose
from voxtrail_actions.places import Coordinate, Place
from voxtrail_actions.results import Angle, Distance, DrawnMask, EvidenceList, Recorded, RegionValues, Retracted
from voxtrail_actions.task import Answer


class EvidenceAction(Action):
    layer = "evidence"


class Bookmark(EvidenceAction):
    """Record a finding at a place (default: the cursor) as evidence."""

    name = "bookmark"
    result = Recorded

    label: Label
    at: Place | None = None
    note: Prose = ""


class MeasureDistance(EvidenceAction):
    """Measure between two places."""

    name = "measure_distance"
    result = Distance

    points: list[Place] = Field(min_length=2, max_length=2)


class MeasureAngle(EvidenceAction):
    """Measure the angle at the second of three places."""

    name = "measure_angle"
    result = Angle

    points: list[Place] = Field(min_length=3, max_length=3)


class MeasureRegion(EvidenceAction):
    """Measure voxel values in a sphere."""

    name = "measure_region"
    result = RegionValues

    at: Place
    radius_mm: float = Field(default=10, gt=0, le=200)
    series: Id | None = None


class DrawMask(EvidenceAction):
    """Outline a finding on one slice, as [x, y] corners."""

    name = "draw_mask"
    result = DrawnMask

    frame: Id
    polygon: list[Annotated[list[Coordinate], Field(min_length=2, max_length=2)]] = Field(min_length=3, max_length=1000)
    label: Label = "outline"


class ListEvidence(EvidenceAction):
    """List the evidence so far."""

    name = "list_evidence"
    result = EvidenceList


class Retract(EvidenceAction):
    """Withdraw evidence that proved wrong."""

    name = "retract"
    result = Retracted

    id: Id
    reason: Prose = ""


class SubmitAnswer(Action):
    """Answer and end the episode."""

    name = "submit_answer"
    layer = "always"
    result = Answer
    # A size or a count is an answer too.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    answers: dict[str, Prose] = Field(default_factory=dict, description="question id to an option's letter, or text")
    evidence: list[Id] = Field(default_factory=list, max_length=100, description="evidence ids, the main one first")
    confidence: float | None = Field(default=None, ge=0, le=1, description="0 to 1")
    abstain: bool = False
    rationale: Prose = ""


EVIDENCE_ACTIONS: tuple[type[Action], ...] = (
    Bookmark,
    MeasureDistance,
    MeasureAngle,
    MeasureRegion,
    DrawMask,
    ListEvidence,
    Retract,
)
