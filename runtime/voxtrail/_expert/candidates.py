"""Places worth a look, by the method of each modality."""

from voxtrail._expert import ct, mr, pet
from voxtrail._expert.finding import Lead, Scan
from voxtrail._expert.lungs import Lungs
from voxtrail_actions.errors import Refusal


def find_candidates(scan: Scan, companion: Scan | None, limit: int) -> list[Lead]:
    """Best first. The companion is a PET's CT, or an enhanced T1's plain twin."""
    if scan.info.modality == "PT":
        leads = pet.leads(scan, companion, limit)
    elif scan.info.modality == "MR":
        leads = mr.leads(scan, companion, limit)
    elif scan.survey(Lungs).found:
        leads = ct.leads(scan, limit)
    else:
        advice = "Use sweep, and then segment_at on what you see."
        raise Refusal(
            "unsupported", f"On CT this tool looks for lung nodules, and {scan.info.id} shows no lung. {advice}"
        )
    return sorted(leads, key=lambda lead: -lead.score)[:limit]
