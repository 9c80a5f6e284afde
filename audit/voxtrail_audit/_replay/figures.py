"""Where to draw a reader's points and evidence on the frames that it saw."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from pydantic import ValidationError

from voxtrail_actions.evidence import DrawMask
from voxtrail_actions.frames import FrameInfo
from voxtrail_actions.places import Box, Place
from voxtrail_audit._entries import ActionEntry
from voxtrail_audit._replay.view import Figure, FramePoint, Shape

_JOINED = ("measure_distance", "measure_angle")
_ROUNDING_MM = 0.01


def pointed_figures(action: ActionEntry, frames: Mapping[str, FrameInfo]) -> tuple[Figure, ...]:
    """The earlier frames that an action pointed at, with what it gave."""
    points: dict[str, list[FramePoint]] = {}
    for frame, point in _given_points(action):
        points.setdefault(frame, []).append(point)
    shapes = {frame: [Shape(kind="point", points=(point,)) for point in given] for frame, given in points.items()}
    if action.name in _JOINED and len(points) == 1:
        ((frame, given),) = points.items()
        if len(given) == len(action.places):
            shapes[frame] = [Shape(kind="line", points=tuple(given))]
    for frame, corners in _given_outlines(action):
        shapes.setdefault(frame, []).append(Shape(kind="outline", points=corners))
    return tuple(Figure(frame=frame, shapes=tuple(drawn)) for frame, drawn in shapes.items() if frame in frames)


def _given_points(action: ActionEntry) -> Iterable[tuple[str, FramePoint]]:
    for place in action.places:
        if place.given.frame and place.frame_xy:
            yield place.given.frame, place.frame_xy
    # A refused action has no resolved places, yet where it pointed often explains the refusal.
    if not action.places and isinstance(action.arguments, dict):
        with suppress(ValidationError):
            at = Place.model_validate(action.arguments.get("at"))
            if at.frame and at.x is not None and at.y is not None:
                yield at.frame, (at.x, at.y)


def _given_outlines(action: ActionEntry) -> list[tuple[str, tuple[FramePoint, ...]]]:
    if not isinstance(action.arguments, dict):
        return []
    try:
        if action.name == DrawMask.name:
            drawn = DrawMask.model_validate(action.arguments)
            return [(drawn.frame, tuple((x, y) for x, y in drawn.polygon))]
        box = Box.model_validate(action.arguments.get("box"))
    except ValidationError:
        return []
    return [(box.frame, ((box.x0, box.y0), (box.x1, box.y0), (box.x1, box.y1), (box.x0, box.y1)))]


def key_figure(made_by: ActionEntry, frames: Mapping[str, FrameInfo]) -> Figure | None:
    """The picture of a piece of evidence: its action's own, which bears its marker, or else the one pointed at."""
    if made_by.frames:
        return Figure(frame=made_by.frames[-1].id)
    return next(iter(pointed_figures(made_by, frames)), None)
