"""Turns PET values into body-weight SUV, after QIBA and IBSI, or says why that cannot be done."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from voxtrail._studies.dicom.decay import NoSuv, decay_of
from voxtrail._studies.dicom.tags import Tags
from voxtrail._studies.plan import UNKNOWN_UNIT

SUV = "SUVbw"

#: The standard's terms for Units. Other text in that tag is not passed on.
_UNITS = """
    BQML CNTS NONE CM2 CM2ML PCNT CPS MGMINML UMOLMINML MLMING MLG 1CM UMOLML PROPCNTS PROPCPS MLMINML MLML GML STDDEV
"""
#: Enhanced PET names its unit by a UCUM code.
_CODED_UNITS = {
    "Bq/ml": ("BQML", ""),
    "g/ml{SUVbw}": ("GML", "BW"),
    "{SUVbw}g/ml": ("GML", "BW"),
    "g/ml{SUVlbm}": ("GML", "LBM"),
    "g/ml{SUVlbm(James128)}": ("GML", "LBMJAMES128"),
    "g/ml{SUVlbm(Janma)}": ("GML", "LBMJANMA"),
    "g/ml{SUVibw}": ("GML", "IBW"),
    "cm2/ml{SUVbsa}": ("CM2ML", "BSA"),
}
_LEAST_BQ_PER_KG = 2.5e5
#: Twice what rubidium, the tracer given most freely, comes to.
_MOST_BQ_PER_KG = 6e7
#: What must be the same in every slice for one conversion to hold.
_UNIFORM = ("Units", "SUVType", "DecayCorrection", "PatientWeight")


@dataclass
class PetScale:
    unit: str
    #: Multiplies each frame's rescaled values.
    factors: list[float]
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def attenuation_corrected(tags: Tags) -> bool | None:
    if stated := tags.text("AttenuationCorrected"):
        return stated == "YES"
    corrections = tags.texts("CorrectedImage")
    return "ATTN" in corrections if corrections else None


def pet_scale(frames: Sequence[Tags], *, uncorrected: bool) -> PetScale:
    first = frames[0]
    coded = first.item("RealWorldValueMappingSequence").item("MeasurementUnitsCodeSequence").text("CodeValue")
    units, suv_type = first.text("Units").upper(), first.text("SUVType").upper()
    if not units:
        units, suv_type = _CODED_UNITS.get(coded, (first.text("RescaleType").upper(), suv_type))
    native = units if units in _UNITS.split() else UNKNOWN_UNIT
    try:
        for keyword in _UNIFORM:
            if len({frame.text(keyword) for frame in frames}) > 1:
                native = UNKNOWN_UNIT if keyword == "Units" else native
                raise NoSuv(f"its slices disagree about {keyword}")
        if uncorrected and units in ("BQML", "GML", "CM2ML", "CNTS"):
            raise NoSuv("it is not corrected for attenuation")
        return _to_suv(frames, native, suv_type)
    except (NoSuv, OverflowError) as reason:
        why = reason if isinstance(reason, NoSuv) else "its times are implausible"
        return PetScale(native, [1.0] * len(frames), [f"No SUV, because {why}. Values are in {native.rstrip('.')}."])


def _to_suv(frames: Sequence[Tags], units: str, suv_type: str) -> PetScale:
    first = frames[0]
    if units == "BQML":
        return _from_activity(frames, [1.0] * len(frames))
    if units == "GML" and suv_type in ("", "BW"):
        return PetScale(SUV, [1.0] * len(frames), notes=["Stored as SUVbw."])
    if units in ("GML", "CM2ML"):
        kind = "BSA" if units == "CM2ML" else suv_type
        factor = _weight_kg(first) * 1000 / _normaliser(first, kind)
        return PetScale(SUV, [factor] * len(frames), notes=[f"Converted from SUV by {kind}."])
    if units == "CNTS":
        if activity := _philips_factors(frames, "PhilipsActivityScaleFactor"):
            try:
                return _from_activity(frames, activity)
            except NoSuv:
                if not _philips_factors(frames, "PhilipsSUVScaleFactor"):
                    raise
        if (factors := _philips_factors(frames, "PhilipsSUVScaleFactor")) and suv_type in ("", "BW"):
            return PetScale(SUV, factors, notes=["Converted with Philips' SUV scale factor."])
        raise NoSuv("it holds counts, with no scale factor")
    raise NoSuv("its unit is unknown" if units == UNKNOWN_UNIT else f"{units} is not a calibrated activity")


def _philips_factors(frames: Sequence[Tags], keyword: str) -> list[float] | None:
    factors = [frame.number(keyword) or 0.0 for frame in frames]
    return factors if min(factors) > 0 else None


def _from_activity(frames: Sequence[Tags], to_bq_ml: list[float]) -> PetScale:
    first = frames[0]
    drug = first.item("RadiopharmaceuticalInformationSequence")
    dose = drug.number("RadionuclideTotalDose")
    if not dose or dose <= 0:
        raise NoSuv("the injected dose is missing")
    notes = []
    if dose < 1e4:
        dose *= 1e6
        if dose < _LEAST_BQ_PER_KG * _weight_kg(first):
            raise NoSuv("the injected dose is implausible in both Bq and MBq, and may be in mCi")
        notes.append("The dose was read as MBq.")
    if not 1e5 <= dose <= 2e10 or (dose < 1e6 and _weight_kg(first) > 2):
        raise NoSuv("the injected dose is implausible in both Bq and MBq")
    weight_g = _weight_kg(first) * 1000
    decay = decay_of(frames, drug.before(first))
    if dose / _weight_kg(first) > _MOST_BQ_PER_KG:
        decay.warnings.append("The dose is too high for a person of the recorded weight, so SUV may be far too low.")
    factors = [scale * weight_g / (dose * left) for scale, left in zip(to_bq_ml, decay.remaining, strict=True)]
    return PetScale(SUV, factors, decay.warnings, [*notes, decay.note, f"SUVbw factor: {factors[0]:.6g}."])


def _weight_kg(tags: Tags) -> float:
    weight = tags.number("PatientWeight")
    if not weight or weight <= 0:
        raise NoSuv("the patient's weight is missing")
    # Some consoles record grams.
    weight = weight / 1000 if weight >= 1000 else weight
    if weight > 650:
        raise NoSuv("the patient's weight is implausible")
    return weight


def _normaliser(tags: Tags, suv_type: str) -> float:
    """What the scanner used in place of the weight: a mass in grams, or an area in square centimetres."""
    weight, size = _weight_kg(tags), tags.number("PatientSize") or 0
    height_cm = size * 100 if size < 3 else size
    if not 20 <= height_cm <= 280:
        raise NoSuv("the patient's height, which converting from another kind of SUV needs, is missing or implausible")
    if suv_type == "BSA":
        return float(0.007184 * weight**0.425 * height_cm**0.725 * 1e4)
    squared, mass_index = (weight / height_cm) ** 2, weight / (height_cm / 100) ** 2
    male_and_female_kg = {
        "LBM": (1.10 * weight - 120 * squared, 1.07 * weight - 148 * squared),
        "LBMJAMES128": (1.10 * weight - 128 * squared, 1.07 * weight - 148 * squared),
        "LBMJANMA": (9270 * weight / (6680 + 216 * mass_index), 9270 * weight / (8780 + 244 * mass_index)),
        "IBW": (48 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)),
    }
    if suv_type not in male_and_female_kg:
        raise NoSuv("it holds an unknown kind of SUV")
    male, female = male_and_female_kg[suv_type]
    mass_kg = {"M": male, "F": female, "O": (male + female) / 2}.get(tags.text("PatientSex"))
    if mass_kg is None:
        raise NoSuv("the patient's sex, which converting from another kind of SUV needs, is missing")
    if mass_kg <= 0:
        raise NoSuv("the patient's weight and height give no lean or ideal mass")
    return mass_kg * 1000
