"""Typed access to the DICOM attributes that Voxtrail reads. No other attribute is kept in memory."""

import math
import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

_KEYWORDS = """
    SpecificCharacterSet
    SOPClassUID SOPInstanceUID StudyInstanceUID SeriesInstanceUID FrameOfReferenceUID Modality Manufacturer
    SeriesNumber InstanceNumber SeriesDescription ProtocolName ImageType FrameType BurnedInAnnotation
    StudyDate SeriesDate SeriesTime AcquisitionDate AcquisitionTime AcquisitionDateTime TimezoneOffsetFromUTC

    PatientID PatientName PatientBirthDate OtherPatientIDs OtherPatientNames PatientBirthName AccessionNumber StudyID
    ReferringPhysicianName PerformingPhysicianName NameOfPhysiciansReadingStudy OperatorsName InstitutionName

    Rows Columns NumberOfFrames SamplesPerPixel PhotometricInterpretation BitsAllocated BitsStored PixelRepresentation
    RescaleSlope RescaleIntercept RescaleType ModalityLUTSequence PresentationLUTShape

    ImagePositionPatient ImageOrientationPatient PixelSpacing ImagerPixelSpacing PixelSpacingCalibrationType
    SliceThickness SpacingBetweenSlices PatientOrientation ViewPosition ImageLaterality Laterality
    DetectorInformationSequence

    SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence PlanePositionSequence PlaneOrientationSequence
    PixelMeasuresSequence PixelValueTransformationSequence FrameContentSequence MREchoSequence MRDiffusionSequence
    MRImageFrameTypeSequence CTImageFrameTypeSequence PETFrameTypeSequence MRTimingAndRelatedParametersSequence
    UnassignedSharedConvertedAttributesSequence UnassignedPerFrameConvertedAttributesSequence
    RealWorldValueMappingSequence RealWorldValueSlope RealWorldValueIntercept MeasurementUnitsCodeSequence CodeValue

    EchoNumbers EchoTime EffectiveEchoTime RepetitionTime InversionTime ScanningSequence ContrastBolusAgent
    DiffusionBValue TemporalPositionIdentifier TemporalPositionIndex StackID AcquisitionNumber TriggerTime
    FrameAcquisitionDateTime FrameAcquisitionDuration

    Units SUVType CorrectedImage AttenuationCorrected DecayCorrection DecayCorrected DecayCorrectionDateTime
    PatientWeight PatientSize PatientSex FrameReferenceTime ActualFrameDuration RadiopharmaceuticalInformationSequence
    RadionuclideTotalDose RadionuclideHalfLife RadiopharmaceuticalStartTime RadiopharmaceuticalStartDateTime
"""
_PRIVATE = {
    "GEScanDateTime": (0x0009100D, "DT"),
    "SiemensDecayDateTime": (0x00711022, "DT"),
    "SiemensImagesInMosaic": (0x0019100A, "US"),
    "SiemensBValue": (0x0019100C, "IS"),
    "SiemensImageHeader": (0x00291010, "OB"),
    "PhilipsSUVScaleFactor": (0x70531000, "DS"),
    "PhilipsActivityScaleFactor": (0x70531009, "DS"),
}
_KNOWN = {word: (keyword_dict[word], dictionary_VR(word)) for word in _KEYWORDS.split()} | _PRIVATE
KEPT_TAGS = frozenset(tag for tag, _ in _KNOWN.values())

_TEXT_VRS = frozenset(("CS", "DA", "DS", "DT", "IS", "LO", "PN", "SH", "TM", "UI"))
_TIME = re.compile(r"(\d\d):?(?:(\d\d):?(\d\d(?:\.\d*)?)?)?")
_DATE_TIME = re.compile(r"(\d{8})(\d\d[\d.]*)([+-]\d{4})?")


class Tags:
    """Looks in each dataset in turn, so that a frame's own attributes come before its file's."""

    def __init__(self, *datasets: Dataset) -> None:
        # pydicom's own look-up and conversion cost more than parsing the file does.
        self.datasets = datasets
        self._elements = [{int(tag): element for tag, element in dataset.items()} for dataset in datasets]

    def before(self, other: "Tags") -> "Tags":
        joined = Tags()
        joined.datasets, joined._elements = self.datasets + other.datasets, self._elements + other._elements
        return joined

    def texts(self, keyword: str) -> tuple[str, ...]:
        tag, vr = _KNOWN[keyword]
        for depth, elements in enumerate(self._elements):
            element = elements.get(tag)
            if element is None or (value := element.value) is None:
                continue
            parts = _plain(value, vr, element.is_little_endian) if type(element) is RawDataElement else None
            parts = _converted(self.datasets[depth], tag) if parts is None else parts
            if any(parts):
                return parts
        return ()

    def text(self, keyword: str) -> str:
        return "\\".join(self.texts(keyword))

    def numbers(self, keyword: str, count: int) -> tuple[float, ...] | None:
        """None if absent. A value that is present but senseless is damage, and never stands for a default."""
        texts = self.texts(keyword)
        if not texts:
            return None
        values = _numbers(texts)
        if len(values) != count or len(texts) != count:
            raise ValueError(f"corrupt: its {keyword} is not {'a number' if count == 1 else f'{count} numbers'}")
        return values

    def number(self, keyword: str) -> float | None:
        """The first value, or None if it is absent or senseless."""
        texts = self.texts(keyword)
        return _number(texts[0]) if texts else None

    def raw(self, keyword: str) -> bytes:
        tag = _KNOWN[keyword][0]
        value = next((elements[tag].value for elements in self._elements if tag in elements), None)
        return value if isinstance(value, bytes) else b""

    def items(self, keyword: str) -> list[Dataset]:
        tag = _KNOWN[keyword][0]
        for dataset, elements in zip(self.datasets, self._elements, strict=True):
            if tag in elements and dataset[tag].VR == "SQ":
                return list(dataset[tag].value)
        return []

    def item(self, keyword: str) -> "Tags":
        return Tags(*self.items(keyword)[:1])

    def day(self, keyword: str) -> date | None:
        return _date(self.text(keyword))

    def clock(self, keyword: str) -> time | None:
        return _time(self.text(keyword))

    def moment(self, keyword: str) -> datetime | None:
        """A date-time, on the clock of the file's other times."""
        parts = _DATE_TIME.fullmatch(self.text(keyword))
        day, clock = (_date(parts[1]), _time(parts[2])) if parts else (None, None)
        if parts is None or day is None or clock is None:
            return None
        own_zone, file_zone = _zone(parts[3] or ""), _zone(self.text("TimezoneOffsetFromUTC"))
        shift = timedelta() if own_zone is None or file_zone is None else file_zone - own_zone
        return datetime.combine(day, clock) + shift


@lru_cache(maxsize=4096)
def _plain(value: bytes, vr: str, little_endian: bool) -> tuple[str, ...] | None:
    """The common cases, which mostly repeat from slice to slice. None if the value needs pydicom."""
    if vr in _TEXT_VRS and value.isascii() and b"\x1b" not in value:
        return tuple(part.strip(" \0") for part in value.decode().split("\\"))
    if vr == "US" and len(value) == 2:
        return (str(int.from_bytes(value, "little" if little_endian else "big")),)
    return None


def _converted(dataset: Dataset, tag: int) -> tuple[str, ...]:
    value = dataset[tag].value
    values = value if isinstance(value, MultiValue | list) else [value]
    texts = [part.decode("latin-1") if isinstance(part, bytes) else str(part) for part in values if part is not None]
    return tuple(text.strip(" \0") for text in texts)


@lru_cache(maxsize=4096)
def _numbers(texts: tuple[str, ...]) -> tuple[float, ...]:
    return tuple(value for text in texts if (value := _number(text)) is not None)


def _number(text: str) -> float | None:
    try:
        # Some exporters write decimals in their own locale.
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _date(text: str) -> date | None:
    try:
        return date.fromisoformat(text.replace(".", ""))
    except ValueError:
        return None


def _time(text: str) -> time | None:
    parts = _TIME.fullmatch(text)
    if parts is None or int(parts[1]) > 23 or int(parts[2] or 0) > 59 or float(parts[3] or 0) >= 61:
        return None
    since_midnight = timedelta(hours=int(parts[1]), minutes=int(parts[2] or 0), seconds=float(parts[3] or 0))
    return (datetime.min + since_midnight).time()


def _zone(text: str) -> timedelta | None:
    if not re.fullmatch(r"[+-]\d{4}", text):
        return None
    return timedelta(hours=int(text[:3]), minutes=int(text[0] + text[3:]))
