"""From a rough hint to a checked mask: the methods propose, and the nearest convincing finding is taken."""

import numpy as np
from skimage.segmentation import watershed

from voxtrail._expert import checks, ct, grid, mr, pet, shapes, tissue
from voxtrail._expert.brain import Brain
from voxtrail._expert.finding import REACH_MM, Finding, Hint, Outline, Scan, nearness
from voxtrail._expert.lungs import AERATED_HU, Lungs
from voxtrail._volume import Volume
from voxtrail_actions.errors import Refusal

#: Fainter findings are not reported at all.
_LEAST_STRENGTH = 0.6
#: Past this, being more convincing earns nothing, and the nearer lesion is the one meant.
_PLAIN_STRENGTH = 3.0
_SOFT_TISSUE_HU, _PLAIN_HU = (-200.0, 250.0), 30.0


def segment_at(scan: Scan, hint: Hint) -> Outline:
    ranked = []
    for finding in _findings(scan, hint):
        if finding.strength >= _LEAST_STRENGTH and (mask := _within(hint, finding.mask)):
            gap_mm = grid.gap_mm(mask, hint.point_ras)
            if gap_mm <= REACH_MM or hint.box:
                ranked.append((min(finding.strength, _PLAIN_STRENGTH) * float(nearness(gap_mm)), finding, mask))
    if not ranked:
        where = "in that box" if hint.box else f"within {REACH_MM:g} mm of that place"
        raise Refusal(
            "nothing_found",
            f"Nothing like a lesion stands out {where} on {scan.info.id}, so no mask was made. "
            "Point nearer to it, try the series that shows it best, or use find_candidates.",
        )
    # Of equally good findings the first stands, unless a later one is the whole of which it is a part.
    ranked.sort(key=lambda each: (-round(each[0], 2), -float(each[2].voxels.sum()) * each[2].voxel_ml))
    (score, finding, kept), *others = ranked
    mask = grid.to_native(kept, scan.volume)
    doubts = checks.check_mask(
        mask,
        scan,
        moved_mm=None if hint.box else grid.gap_mm(mask, hint.point_ras),
        steadiness=finding.steadiness(),
        usual_blind_share=finding.usual_blind_share,
    )
    doubts |= finding.doubts or checks.faint(finding.strength)
    if hint.box and not hint.exclude_ras and kept.voxels.sum() < 0.8 * finding.mask.voxels.sum():
        doubts["cut_off"] = "It goes on beyond the box, and was cut there."
    for other_score, other, other_mask in others:
        if other_score > 0.8 * score and other.strength > 1:
            shared = float(grid.sample(kept, grid.points_ras(other_mask), outside=0).mean())
            if shared < 0.1:
                doubts["rival"] = (
                    "Another finding fits the place about as well. Point nearer, or exclude the wrong one."
                )
            elif "leaked" in other.doubts and scan.info.modality == "PT":
                doubts["rival"] = "It holds two peaks with a valley between. If one is not the lesion, exclude it."
    return Outline(mask, finding.method, doubts)


def _findings(scan: Scan, hint: Hint) -> list[Finding]:
    if scan.info.modality == "PT":
        return list(pet.propose(scan, hint))
    if scan.info.modality == "CT":
        findings = list(ct.propose(scan, hint))
        # Next to air, every vessel and rib is a rounded region.
        beside_lung = scan.survey(Lungs).hold(hint.point_ras, margin_mm=5).all()
        if not beside_lung and (scan.volume.around(hint.point_ras, REACH_MM).voxels > AERATED_HU).any():
            findings += tissue.propose(scan, hint, _SOFT_TISSUE_HU, _PLAIN_HU)
        return findings
    findings = [] if scan.info.sequence == "T1" else list(mr.propose(scan, hint))
    if scan.info.sequence != "FLAIR" and not any(each.strength > 1 for each in findings):
        brain = scan.survey(Brain)
        signal = brain.normal - brain.dark
        if signal > 0:
            findings += tissue.propose(scan, hint, (brain.dark + 0.1 * signal, np.inf), 0.15 * signal)
    return findings


def _within(hint: Hint, mask: Volume) -> Volume | None:
    """What the box and the excluded places leave of a mask."""
    voxels = mask.voxels.copy()
    if hint.box:
        voxels[voxels] = hint.box.holds(grid.points_ras(mask))
    inside = mask.with_voxels(voxels)
    excluded = [each for each in hint.exclude_ras if voxels.any() and grid.gap_mm(inside, each) < 3]
    if excluded:
        markers = np.zeros(voxels.shape, np.uint8)
        for label, place_ras in [(1, hint.point_ras), *((2, each) for each in excluded)]:
            markers.flat[np.argmin(np.where(voxels, grid.distance_from(mask, place_ras), np.inf))] = label
        # Cut at the waist between them; where there is none, half way.
        voxels = watershed(-shapes.depth(voxels), markers, mask=voxels, compactness=0.3) == 1
        for place_ras in excluded:
            voxels &= grid.distance_from(mask, place_ras) > max(2.0, float(mask.spacing_mm[0]) * 1.5)
    return mask.with_voxels(voxels) if voxels.any() else None
