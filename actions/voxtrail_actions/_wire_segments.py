"""The segmentation operations that are Slicer's own. A mask crosses as one byte per voxel, indexed k, j, i."""

from typing import Literal

from voxtrail_actions._wire import Done, Operation
from voxtrail_actions.base import Value, Vector

Index = tuple[int, int, int]


class Thresholded(Value):
    """If `found`, followed by the mask over the region of interest."""

    found: bool


class LocalThreshold(Operation[Thresholded]):
    """The Local Threshold effect with its defaults: a minimum diameter of 3 mm, and GrowCut."""

    name = "local_threshold"
    answer = Thresholded

    volume: str
    #: The region of interest's first voxel and size, and the click within it.
    low_ijk: Index
    size_ijk: Index
    click_ijk: Index
    min: float
    max: float


class ReshapeMask(Operation[Done]):
    """Followed by a mask, and answered with another on the same grid."""

    name = "reshape_mask"
    answer = Done

    effect: Literal["margin", "smooth", "islands"]
    size_ijk: Index
    spacing_mm: Vector
    #: The margin, or the Gaussian's standard deviation.
    mm: float = 0
    #: A voxel of the island to keep; the largest is kept without one.
    click_ijk: Index | None = None
