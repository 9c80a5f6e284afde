"""Names a series' sequence and role from its description or file name, and from its tags."""

import re
from collections.abc import Collection

from voxtrail_actions.base import Plane
from voxtrail_actions.series import SeriesRole


def _words(text: str) -> str:
    """Lower case, with single spaces for separators, and split where a capital starts a word."""
    text = re.sub(r"(?<=[A-Za-z][a-z])(?=[A-Z])", " ", text).lower().replace("w/o", " without ").replace("*", "star ")
    return " ".join(re.sub(r"\+\s*(c|gd|gad)(?![a-z])|(?<![a-z])c\+", " gd ", text).translate(_SEPARATORS).split())


_SEPARATORS = str.maketrans(dict.fromkeys("_-./\\,;:()[]+^", " "))


def _any(alternatives: str) -> re.Pattern[str]:
    """Matches whole words; digits may touch them."""
    return re.compile(rf"(?<![a-z])(?:{alternatives})(?![a-z])")


_SCOUT = _any(r"(?:aa ?head ?)?scouts?|topo(?:gram)?s?|locali[sz]ers?|loc|surview|scanogram|(?<!skeletal )survey")
_MIP = _any(r"mips?|minip|max ?ip")
_REFORMAT = _any(r"mpr|reformat(?:s|ted)?|rfmt|spo|cpr")
_OTHER_PLANE = _any(r"(?<!atten )(?<!attn )cor|coronals?|sag|sagitt?als?")
_UNCORRECTED = _any(r"nac|no ?ac|non ?ac|uncorr(?:ected)?|non? ?(?:attn?|atten(?:uation)?|corr(?:ected)?)")
_DERIVED = _any(
    r"processed|fused|screen ?(?:save|shot)|dose (?:report|info)|patient protocol|subtraction|sub(?! ?\d)|vrt?"
)

_CONTRAST = _any(r"post(?! (?:op|surg|treat|rt))(?: ?(?:contrast|con|gd|gad))?|gd|gad|gado\w*|ce|contrast|enhanced|km")
_NO_CONTRAST = _any(
    r"pre(?! (?:op|surg|treat|rt))(?: ?(?:contrast|con|gd|gad))?|"
    r"(?:non|no|without|wo) ?(?:contrast|con|gd|gad|c)|native?"
)
#: The first that matches wins: a T2 FLAIR is FLAIR, and a diffusion scan's ADC is ADC.
_MR_SEQUENCES = {
    "ADC": _any(r"e?adc|apparent diffusion"),
    "DTI": _any(r"dti"),
    "DWI": _any(r"dwi|diff(?:usion)?|tracew?|b ?1000"),
    "SWI": _any(r"swi|swan"),
    "ASL": _any(r"p?c?asl"),
    "T1c": _any(r"t1 ?w? ?(?:c|ce|gd|gad|post|km)(?!\d)|ce ?t1"),
    "T1": _any(r"t1 ?w? flair"),
    "FLAIR": _any(r"(?:t2)?flair|t2f|dark ?fluid"),
    "STIR": _any(r"stir|tirm"),
    "T2*": _any(r"t2 ?star\w*"),
    "T1 ": _any(r"(?:[23]d|ax|sag|cor|[se])?t1(?:w|wi|n|weighted)?(?!\d)|mp ?rage|bravo|f?spgr"),
    "T2": _any(r"(?:[23]d|ax|sag|cor|[se])?t2(?:w|wi|weighted)?(?!\d)"),
    "PD": _any(r"pdw?|proton"),
    "TOF": _any(r"tof|mra"),
    "BOLD": _any(r"bold|fmri"),
}
_PET = _any(r"pet|pt|suv(?:bw)?|fdg")
_CT = _any(r"ct|ct ?res|cta|cect|ncct|ldct|ctac")
_MR = _any(r"mri?")
_BODY_WEIGHT_SUV = _any(r"suv(?: ?bw)?(?! ?(?:lbm|bsa|ibw|ratio|r\b))")
_MASK_WORDS = r"seg|segs|segm|segmentations?|masks?|labels?|label ?map|lbl|gt|truth|annotations?|contours?|"
_MASK_WORDS += r"pred(?:iction)?s?|probs?|probabilit(?:y|ies)"
_MASK_LAST = re.compile(rf"(?<![a-z])(?:{_MASK_WORDS})[\d ]*$")
_MASK_ANYWHERE = _any(rf"{_MASK_WORDS}|gtv|ctv|ptv|staple|aseg|aparc")
#: The only words of a file's name that a reader is told.
_QUALIFIERS = {
    "bias-corrected": _any(r"bias|n4"),
    "fractional anisotropy": _any(r"fa"),
    "mean diffusivity": _any(r"md"),
    "first eigenvalue": _any(r"l1"),
    "second eigenvalue": _any(r"l2"),
    "third eigenvalue": _any(r"l3"),
}


def role_of(modality: str, description: str, image_type: Collection[str] = (), plane: Plane = "axial") -> SeriesRole:
    words, kinds = _words(description), " ".join(image_type)
    if "LOCALIZER" in image_type or _SCOUT.search(words):
        return "scout"
    if _MIP.search(words) or _MIP.search(_words(kinds)):
        return "mip"
    if modality == "PT" and _UNCORRECTED.search(words):
        return "uncorrected"
    # MR is acquired in any plane, and its 3D sequences are often called MPR; CT and PET are acquired axially.
    axial_by_nature = modality in ("CT", "PT")
    if axial_by_nature and (_OTHER_PLANE.search(words) or _REFORMAT.search(words) or plane != "axial"):
        return "reformat"
    if "DERIVED" in image_type and (_REFORMAT.search(_words(kinds)) or _REFORMAT.search(words)):
        return "reformat"
    return "derived" if _DERIVED.search(words) or "SUB" in image_type else "diagnostic"


def mr_sequence(description: str, *, contrast_given: bool = False) -> str | None:
    words = _words(description)
    sequence = next((name.strip() for name, pattern in _MR_SEQUENCES.items() if pattern.search(words)), None)
    if sequence == "T1" and _NO_CONTRAST.search(words):
        return "T1"
    if sequence == "T1" and (contrast_given or _CONTRAST.search(words)):
        return "T1c"
    return sequence


def mr_sequence_by_timing(
    repetition_ms: float | None, echo_ms: float | None, inversion_ms: float | None, *, spin_echo: bool
) -> str | None:
    """Only the textbook cases."""
    if not repetition_ms or not echo_ms:
        return None
    if inversion_ms:
        if inversion_ms >= 1500 and echo_ms >= 70:
            return "FLAIR"
        return "STIR" if inversion_ms <= 250 else "T1" if echo_ms <= 30 and inversion_ms <= 1300 else None
    if not spin_echo:
        return None
    if repetition_ms >= 1800:
        return "T2" if echo_ms >= 70 else "PD" if echo_ms <= 40 else None
    return "T1" if repetition_ms <= 900 and echo_ms <= 30 else None


def kind_from_name(name: str) -> tuple[str, str] | None:
    """The modality and sequence that a file's or a folder's name gives. The last such word wins: `petct_01_CT`."""
    words = _words(name)
    found = []
    if sequence := mr_sequence(name):
        ends = [match.end() for pattern in _MR_SEQUENCES.values() for match in pattern.finditer(words)]
        found.append((max(ends) if sequence != "TOF" else -1, ("MR", sequence)))
    else:
        found += [(match.end(), ("MR", "MR")) for match in _MR.finditer(words)]
    pet = [(match.end(), ("PT", "PET")) for match in _PET.finditer(words) if not _is_patient_number(match)]
    ct = [(match.end(), ("CT", "CT")) for match in _CT.finditer(words)]
    # In `PET_CTAC` the CT is only what corrected the PET.
    found += pet + ([] if pet and "ctac" in words else ct)
    return max(found)[1] if found else None


def _is_patient_number(match: re.Match[str]) -> bool:
    return match[0] == "pt" and re.match(r" ?\d", match.string[match.end() :]) is not None


def names_only_a_sequence(name: str) -> bool:
    """As `flair` and `PET_SUV` do, and `flair_lesions` does not."""
    return bool(words := _words(name).split()) and all(kind_from_name(word) for word in words)


def names_ct(name: str) -> bool:
    return _CT.search(_words(name)) is not None


def qualifiers_in(name: str, sequence: str) -> list[str]:
    words = _words(name)
    found = [text for text, pattern in _QUALIFIERS.items() if pattern.search(words)]
    return found if sequence == "DTI" else [text for text in found if text == "bias-corrected"]


def names_suv(name: str) -> bool:
    return _BODY_WEIGHT_SUV.search(_words(name)) is not None


def names_a_mask(name: str) -> bool:
    """As `case_tumor_seg` does, and `seg_study_t1` and `CT_ROI` do not."""
    return _MASK_LAST.search(_words(name)) is not None


def hints_at_a_mask(name: str) -> bool:
    return _MASK_ANYWHERE.search(_words(name)) is not None
