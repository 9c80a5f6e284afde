"""Finding a bright spot in the pixels of a sweep. Arrays run over tile, row and column."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from voxtrail_actions.results import Sheet

Values = NDArray[np.float32]
Mask = NDArray[np.bool_]
#: Millimetres from one tile to the next, one row to the next, and one column to the next.
Spacing = tuple[float, float, float]

_MR_SMALLEST_MM = 8
_MR_CONTRAST = 1.35
_AERATED_HU, _SOLID_HU = -500, -250
_CT_SMALLEST_RADIUS_MM = 5.5
_CT_LARGEST_MM = 70


@dataclass(frozen=True)
class Spot:
    mask: Mask
    #: How many there were, this one included.
    count: int

    @property
    def tile(self) -> int:
        """The one on which it is thickest."""
        touched = np.flatnonzero(self.mask.any(axis=(1, 2)))
        return int(max(touched, key=lambda tile: (_depth(self.mask[tile]).max(), self.mask[tile].sum())))

    @property
    def centre_xy(self) -> tuple[float, float]:
        depth = _depth(self.mask[self.tile])
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        return float(column) + 0.5, float(row) + 0.5

    @property
    def ends_xy(self) -> list[tuple[float, float]]:
        """Of its longest diameter on that tile."""
        shown = self.mask[self.tile]
        x, y = self.centre_xy
        parts, _ = ndimage.label(shown)
        edge = np.argwhere((parts == parts[int(y), int(x)]) & ~ndimage.binary_erosion(shown))
        apart = ((edge[:, None] - edge[None]) ** 2).sum(axis=2)
        return [(float(edge[end][1]) + 0.5, float(edge[end][0]) + 0.5) for end in divmod(apart.argmax(), len(edge))]


def tile_values(png: bytes, sheet: Sheet) -> Values:
    """The tiles' grey levels, turned back into the series' unit."""
    picture = Image.open(io.BytesIO(png)).convert("L")
    grey = np.stack([np.asarray(picture.crop(tile.box), np.float32) for tile in sheet.tiles])
    return np.asarray(grey * (sheet.window / 255) + (sheet.level - sheet.window / 2), np.float32)


def tissue_of(values: Values) -> Mask:
    return np.asarray(values > values.min() + 0.1 * np.ptp(values))


def bright_patch(values: Values, spacing: Spacing) -> Spot | None:
    """MR: the brightest patch that is thicker than the scalp, the cortex or a vessel."""
    if not (tissue := tissue_of(values)).any():
        return None
    usual = float(np.median(values[tissue]))
    smooth = ndimage.gaussian_filter(values, (0, 1 / spacing[1], 1 / spacing[2]))
    width = max(3, round(_MR_SMALLEST_MM / spacing[1]))
    thick = ndimage.grey_opening(smooth, size=(1, width, width))
    if thick.max() < _MR_CONTRAST * usual:
        return None
    halfway = (usual + thick.max()) / 2
    return _largest(ndimage.binary_opening(smooth > halfway, np.ones((1, 3, 3))), thick > halfway)


def hot_focus(values: Values, _: Spacing) -> Spot | None:
    """PET: the largest focus above half of the hottest, and well above its surroundings."""
    if not (tissue := tissue_of(values)).any():
        return None
    hot = values > np.clip(2 * np.median(values[tissue]), 0.5 * values.max(), 0.9 * values.max())
    return _largest(hot, hot)


def solid_in_lung(values: Values, spacing: Spacing) -> Spot | None:
    """CT: the thickest solid thing that has lung all around it, or all but towards the chest wall."""
    body = np.stack([ndimage.binary_fill_holes(tile > _AERATED_HU) for tile in values])
    air = values < _AERATED_HU
    # A sweep cropped to the lungs can cut through the chest wall, and then outside air is told by its emptiness.
    lung = ndimage.binary_opening(air & (body | (ndimage.uniform_filter(values, (1, 5, 5)) > -950)), np.ones((1, 3, 3)))
    above, before = (_between(lung, axis, round(_CT_LARGEST_MM / spacing[axis])) for axis in (0, 1))
    # The hilum also has lung above, below, before and behind it, but not on its inner side.
    halves = np.array_split(lung, 2, axis=2)
    beside = np.concatenate([_between(half, 2, round(_CT_LARGEST_MM / spacing[2])) for half in halves], axis=2)
    is_outer = np.abs(np.linspace(-1, 1, values.shape[2])) > 0.55
    solid = (values > _SOLID_HU) & above & before & (beside | is_outer)
    depth_mm = ndimage.distance_transform_edt(solid, sampling=(spacing[0] * 1.5, *spacing[1:]))
    if depth_mm.max() < _CT_SMALLEST_RADIUS_MM:
        return None
    # Opening by a ball cuts off the vessels that run into it.
    core = depth_mm >= 0.6 * depth_mm.max()
    return _largest(solid & (ndimage.distance_transform_edt(~core, sampling=spacing) <= depth_mm.max()), core)


def _between(mask: Mask, axis: int, reach: int) -> Mask:
    """Where a gap in the mask along one axis is no longer than `reach`."""
    width = [(reach, reach) if each == axis else (0, 0) for each in range(3)]
    grown = ndimage.maximum_filter1d(np.pad(mask, width), reach | 1, axis)
    closed = ndimage.minimum_filter1d(grown, reach | 1, axis)
    return np.asarray(np.take(closed, np.arange(reach, reach + mask.shape[axis]), axis))


def _largest(candidates: Mask, cores: Mask) -> Spot | None:
    parts, _ = ndimage.label(candidates)
    sizes = np.bincount(parts[cores & candidates], minlength=1)
    return Spot(parts == sizes.argmax(), int((sizes > 0.02 * sizes.max()).sum())) if sizes.any() else None


def _depth(mask: Mask) -> Values:
    return np.asarray(ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1])
