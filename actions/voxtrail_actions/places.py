"""How a reader says where: on any earlier frame, by id, or in patient space."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from voxtrail_actions.base import Id, Value, Vector

PLACE_FORMS = '{"frame":"f3","x":210,"y":305}, {"frame":"f3","cell":"D5"}, {"ref":"e1"} or {"ras":[r,a,s]}'
_VALID_FIELDS = ({"frame", "x", "y"}, {"frame", "cell"}, {"ref"}, {"ras"}, {"ras", "series"})

Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]


class Place(Value):
    """frame+x+y, frame+cell, ref, or ras"""

    frame: Id | None = None
    x: Coordinate | None = None
    y: Coordinate | None = None
    cell: Id | None = None
    ref: Id | None = None
    ras: Annotated[list[Coordinate], Field(min_length=3, max_length=3)] | None = None
    series: Id | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if {name for name, value in self if value is not None} not in _VALID_FIELDS:
            raise ValueError(f"a place is exactly one of {PLACE_FORMS}")
        return self


class Box(Value):
    """Two opposite corners, in pixels of one frame"""

    frame: Id
    x0: Coordinate
    y0: Coordinate
    x1: Coordinate
    y1: Coordinate


class ResolvedPlace(Value):
    """Where a place turned out to be."""

    given: Place
    point_ras: Vector
    series: str
    space: str
    #: The pixel pointed at (a cell's centre) on `given.frame`, if a frame was named.
    frame_xy: tuple[float, float] | None = None
    #: On a slab or projection, the other maxima along the same ray, highest first.
    other_peaks_ras: tuple[Vector, ...] = ()
