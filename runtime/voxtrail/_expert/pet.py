"""Foci of uptake. Every rule is a ratio, so any unit will do."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from voxtrail._expert import grid, shapes
from voxtrail._expert.finding import Doubts, Finding, Hint, Lead, Scan, nearness
from voxtrail._expert.grid import Mask
from voxtrail._expert.lungs import Lungs
from voxtrail._volume import Floats, Volume

#: The clinical convention for a focus' edge, as a share of its peak.
_SHARE_OF_PEAK = 0.40
#: On a warm background that would take in too much, so the edge is at least this far from background to peak.
_SHARE_OF_CONTRAST = 0.34
#: A focus' volume grows by about half from one trial threshold to the next. A jump like this is a neighbour joining.
_FLOOD = 2.3
_CONVINCING_RATIO = 2.5
_RESOLUTION_MM = 8.0
_ORGAN_ML = 250
_METHOD = "40% of the focus' peak, corrected for background"


@dataclass(frozen=True)
class _Focus:
    mask: Mask
    peak: float
    background: float
    #: Its outline stopped short at a valley towards other uptake.
    held_back: bool


def _typical_uptake(scan: Scan) -> float:
    """Of the body's better perfused tissue, such as blood. In a cropped image, of whatever surrounds the lesion."""
    values = scan.anatomy.coarse.voxels[scan.anatomy.body]
    return max(float(np.percentile(values, 60)), 1e-6 * float(values.max()), 1e-30)


def propose(scan: Scan, hint: Hint) -> Iterator[Finding]:
    image = grid.patch(scan.volume, hint.point_ras, 45, 2.5)
    peaks_ras, heights = _peaks(image)
    # A large lesion's peak can be far from the edge that was pointed at.
    scores = heights * nearness((np.linalg.norm(peaks_ras - hint.point_ras, axis=1) - 5) / 1.6)
    seeds_ras = [peaks_ras[each] for each in np.argsort(-scores, kind="stable") if not hint.rules_out(peaks_ras[each])]
    for seed_ras in seeds_ras[:4]:
        yield _finding(scan, seed_ras)


def _finding(scan: Scan, seed_ras: Floats) -> Finding:
    image, seed_kji, focus = _outline(scan, seed_ras)
    volume_ml = float(focus.mask.sum()) * image.voxel_ml
    doubts: Doubts = {}
    if focus.held_back:
        doubts["leaked"] = "It runs into neighbouring uptake, and the border between them is a guess."
    if volume_ml > _ORGAN_ML:
        doubts["normal_anatomy"] = (
            "It is as large as an organ, and may be normal uptake in brain, heart, liver or bladder."
        )

    def steadiness() -> float:
        return shapes.dice(focus.mask, _grow(image, seed_kji, shift=0.04).mask)

    return Finding(image.with_voxels(focus.mask), _strength(scan, focus), _METHOD, steadiness, 0.3, doubts)


def _strength(scan: Scan, focus: _Focus) -> float:
    # Noise in air or lung makes large ratios out of nothing.
    background = max(focus.background, scan.survey(_typical_uptake))
    return (focus.peak / background - 1) / (_CONVINCING_RATIO - 1)


def _peaks(image: Volume) -> tuple[Floats, Floats]:
    values = grid.smooth(image, 2.0).voxels
    is_peak = (values == ndimage.maximum_filter(values, 3)) & (values > max(0.0, float(values.min())))
    # A flat top is one peak.
    labels, _ = ndimage.label(is_peak, np.ones((3, 3, 3)))
    peaks_kji = np.argwhere(is_peak)[np.unique(labels[is_peak], return_index=True)[1]]
    return image.to_ras(peaks_kji[:, ::-1]), values[tuple(peaks_kji.T)].astype(float)


def _outline(scan: Scan, seed_ras: Floats) -> tuple[Volume, tuple[int, int, int], _Focus]:
    """On the finest working grid that holds the focus."""
    for reach_mm, step_mm in ((32, 1.5), (70, 2.5), (140, 5.0)):
        image = grid.patch(scan.volume, seed_ras, reach_mm, step_mm)
        seed_kji = grid.index_kji(image, seed_ras)
        focus = _grow(image, seed_kji)
        if grid.distance_from(image, seed_ras)[focus.mask].max() < reach_mm - _RESOLUTION_MM:
            break
    return image, seed_kji, focus


def _grow(image: Volume, seed_kji: tuple[int, int, int], shift: float = 0.0) -> _Focus:
    values, step_mm = image.voxels, float(image.spacing_mm[0])
    near = tuple(slice(max(0, at - round(3 / step_mm)), at + round(3 / step_mm) + 1) for at in seed_kji)
    peak = float(values[near].max())
    seed_kji = grid.index_kji(
        image, grid.peak_ras(image.with_voxels(np.where(_box(values.shape, near), values, -np.inf)))
    )
    mask = shapes.part_at(values >= 0.75 * peak, seed_kji)
    mask[seed_kji] = True
    background, warm_side = _surroundings(values, mask, step_mm)
    edge = max((_SHARE_OF_PEAK + shift) * peak, background + (_SHARE_OF_CONTRAST + shift) * (peak - background))
    edge = min(edge, 0.75 * peak)
    last = 0.75 * peak
    for threshold in np.geomspace(last, edge, 6)[1:] if edge > 0 else ():
        grown = shapes.part_at(values >= threshold, seed_kji)
        joins_hotter = values[grown].max() > 1.3 * peak
        if joins_hotter or (grown.sum() > _FLOOD * mask.sum() and (grown.sum() - mask.sum()) * image.voxel_ml > 1):
            # A blurred edge loses about a tenth of the peak with each millimetre.
            rim = shapes.dilate(mask, max(1.0, 10 * (last - edge) / peak / step_mm)) & (values >= edge)
            return _Focus(shapes.fill(rim | mask), peak, warm_side, held_back=last > edge + 0.15 * peak)
        mask, last = grown, threshold
    whole = _with_weaker_parts(values, mask, step_mm, floor=max(2 * warm_side, 0.08 * peak))
    return _Focus(shapes.fill(whole), peak, background, held_back=False)


def _box(shape: tuple[int, ...], window: tuple[slice, ...]) -> Mask:
    inside = np.zeros(shape, bool)
    inside[window] = True
    return inside


def _surroundings(values: Floats, core: Mask, step_mm: float) -> tuple[float, float]:
    """The usual and the warmer values in a shell beyond the reach of the focus' blur."""
    away_mm = shapes.depth(~core) * step_mm
    shell = values[(away_mm > 1.25 * _RESOLUTION_MM) & (away_mm < 2.5 * _RESOLUTION_MM)]
    usual, warm = np.percentile(shell if shell.size else values, (50, 75))
    return float(usual), float(warm)


def _with_weaker_parts(values: Floats, mask: Mask, step_mm: float, floor: float) -> Mask:
    """A large tumour is uneven. Its weaker parts are cut at a share of their own peaks, and its dead centre is kept."""
    if mask.sum() * step_mm**3 < 4000:
        return mask
    nearby_peak = ndimage.maximum_filter(values, 2 * round(0.7 * _RESOLUTION_MM / step_mm) + 1)
    weaker = mask | ((values >= floor) & (values >= _SHARE_OF_PEAK * nearby_peak) & (values < values[mask].max()))
    labels, _ = ndimage.label(shapes.close(weaker, max(1.0, 3 / step_mm)))
    joined = np.isin(labels, np.unique(labels[mask]))
    if joined.sum() > 6 * mask.sum() or joined.sum() < 1.2 * mask.sum():
        return mask
    return shapes.close(shapes.fill(joined, planes=1), 1.5 * _RESOLUTION_MM / step_mm)


def leads(scan: Scan, ct: Scan | None, limit: int) -> list[Lead]:
    """With a CT of the same space, foci in the lungs come first: no normal uptake lies there."""
    image = grid.isotropic(scan.volume, 4.0)
    typical = scan.survey(_typical_uptake)
    peaks_ras, heights = _peaks(image)
    peaks_ras, heights = peaks_ras[heights > typical], heights[heights > typical]
    around = grid.sample(image, peaks_ras[:, None] + 2.5 * _RESOLUTION_MM * shapes.directions(40))
    ratios = heights / np.maximum(np.percentile(around, 60, axis=1), 0.5 * typical)
    in_lung = ct.survey(Lungs).hold(peaks_ras) if ct else np.zeros(len(heights), bool)
    scores = (ratios - 1) * np.sqrt(heights / typical) * np.where(in_lung, 30, 1)
    found: list[Lead] = []
    taken: list[Volume] = []
    for each in [each for each in np.argsort(-scores, kind="stable") if ratios[each] > 1.8][: 4 * limit]:
        if len(found) >= limit + 2 or any(grid.gap_mm(mask, peaks_ras[each]) < 4 for mask in taken):
            continue
        window, _, focus = _outline(scan, peaks_ras[each])
        taken.append(grid.to_native(window.with_voxels(focus.mask), scan.volume))
        values = np.where(taken[-1].voxels, grid.onto(scan.volume, taken[-1]), -np.inf)
        volume_ml = float(taken[-1].voxels.sum()) * taken[-1].voxel_ml
        reason = f"{ratios[each]:.1f} times its surroundings" + (", in the lung" if in_lung[each] else "")
        score = float(scores[each]) * (0.1 if volume_ml > _ORGAN_ML else 1)
        found.append(Lead(grid.peak_ras(taken[-1].with_voxels(values)), volume_ml, float(values.max()), score, reason))
    return found
