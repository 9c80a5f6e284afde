"""How much of a PET dose was left at the time that the pixels refer to, after QIBA's vendor-neutral rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta

from voxtrail._studies.dicom.tags import Tags

#: Later than this, under a thousandth of the dose is left: a time is wrong.
_MAX_HALF_LIVES = 10
#: Short-lived tracers are scanned well within this; later, a blanked or mistyped time is likelier.
_USUAL_HALF_LIVES = 4
#: A dynamic scan starts just before its injection.
_MAX_LEAD_S = 120
#: A longer-lived tracer may be scanned days later, so a time of day does not say when it was given.
_SAME_DAY_HALF_LIFE_S = 4 * 3600
#: A tracer that lasts this long loses under 3% on average during a frame of five minutes.
_SLOW_HALF_LIFE_S = 3600
#: Dates further apart than this were shifted by an anonymiser that missed one of them.
_SHIFTED = timedelta(days=30)
_SAME_TIME = timedelta(minutes=2)
_ANY_DAY = date(2000, 1, 2)


class NoSuv(Exception):
    """Says why, in words that a reader may see."""


@dataclass
class Decay:
    """The share of the dose that was left, for each frame."""

    remaining: list[float]
    note: str
    warnings: list[str] = field(default_factory=list)


def decay_of(frames: Sequence[Tags], drug: Tags) -> Decay:
    first = frames[0]
    correction = first.text("DecayCorrection") or {"YES": "START", "NO": "NONE"}.get(first.text("DecayCorrected"))
    if correction == "ADMIN":
        return Decay([1.0] * len(frames), "The scanner corrected decay to the injection.")
    if correction not in ("START", "NONE"):
        raise NoSuv("the files do not say how decay was corrected")
    half_life_s = drug.number("RadionuclideHalfLife")
    if not half_life_s or half_life_s <= 0:
        raise NoSuv("the tracer's half-life is missing")
    rate = math.log(2) / half_life_s

    warnings: list[str] = []
    if correction == "START":
        reference, named = _scan_start(frames, rate, warnings)
        moments = [reference] * len(frames)
    elif half_life_s >= _SLOW_HALF_LIFE_S and not _duration_ms(first) and all(starts := list(map(_acquired, frames))):
        moments, named = [start for start in starts if start], "the start of each slice's own acquisition"
        warnings.append("The frame duration is missing, so SUV ignores the decay during a frame and is slightly low.")
    else:
        moments, named = [_measured_at(frame, rate) for frame in frames], "each slice's own acquisition"
    injection = _injection(drug, min(moments), half_life_s, warnings, dated=_day(first) is not None)
    elapsed_s = [(moment - injection).total_seconds() for moment in moments]
    if min(elapsed_s) < -_MAX_LEAD_S:
        raise NoSuv("the injection is recorded as later than the scan")
    if min(elapsed_s) > _MAX_HALF_LIVES * half_life_s:
        raise NoSuv(
            f"the injection is recorded as {min(elapsed_s) / 3600:,.1f} hours before the scan, which is implausible"
        )
    if max(elapsed_s) < 60 and correction == "START":
        warnings.append("The injection is recorded at the start of the scan. Unless it is dynamic, SUV is too low.")
    if min(elapsed_s) > _USUAL_HALF_LIVES * half_life_s:
        warnings.append(
            f"The injection is recorded as {min(elapsed_s) / half_life_s:.1f} half-lives before the scan, "
            "which is unusually long. If that time is wrong, SUV is far too high."
        )
    if correction == "START" and first.texts("CorrectedImage") and "DECY" not in first.texts("CorrectedImage"):
        warnings.append("The files disagree about whether decay was corrected. SUV assumes that it was.")
    note = f"The dose was decayed to {named}, {min(elapsed_s) / 60:.1f} min after the injection."
    return Decay([math.exp(-rate * seconds) for seconds in elapsed_s], note, warnings)


def _day(tags: Tags) -> date | None:
    return tags.day("SeriesDate") or tags.day("AcquisitionDate") or tags.day("StudyDate")


def _on_nearest_day(moment: datetime, anchor: datetime) -> datetime:
    return moment + timedelta(days=round((anchor - moment) / timedelta(days=1)))


def _series_time(tags: Tags) -> datetime | None:
    clock = tags.clock("SeriesTime")
    return None if clock is None else datetime.combine(_day(tags) or _ANY_DAY, clock)


def _acquired(tags: Tags) -> datetime | None:
    clock, day, series = tags.clock("AcquisitionTime"), tags.day("AcquisitionDate"), _series_time(tags)
    moment = tags.moment("FrameAcquisitionDateTime")
    if moment is None and clock is not None:
        moment = datetime.combine(day or _day(tags) or _ANY_DAY, clock)
        if day is None and series is not None:
            return _on_nearest_day(moment, series)
    return moment or tags.moment("AcquisitionDateTime")


def _duration_ms(tags: Tags) -> float | None:
    return tags.number("ActualFrameDuration") or tags.number("FrameAcquisitionDuration")


def _mean_delay(tags: Tags, rate: float) -> timedelta:
    """How long after a frame's start the activity equals its mean over the frame."""
    duration_ms = _duration_ms(tags)
    if not duration_ms or duration_ms <= 0:
        raise NoSuv("the frame duration, which this series' decay correction needs, is missing")
    decayed = rate * duration_ms / 1000
    return timedelta(seconds=math.log(decayed / -math.expm1(-decayed)) / rate)


def _measured_at(tags: Tags, rate: float) -> datetime:
    acquired = _acquired(tags)
    if acquired is None:
        raise NoSuv("the pixels are not corrected for decay, and the acquisition time is missing")
    return acquired + _mean_delay(tags, rate)


def _scan_start(frames: Sequence[Tags], rate: float, warnings: list[str]) -> tuple[datetime, str]:
    first = frames[0]
    series = _series_time(first)
    acquired = [(moment, frame) for frame in frames if (moment := _acquired(frame))]
    earliest, earliest_frame = min(acquired, key=lambda pair: pair[0]) if acquired else (None, first)
    if stated := first.moment("DecayCorrectionDateTime"):
        return stated, "the stated time of decay correction"

    maker = first.text("Manufacturer").upper()
    is_ge = maker.startswith("GE")
    private = first.moment("GEScanDateTime") if is_ge else None
    private = private or (first.moment("SiemensDecayDateTime") if "SIEMENS" in maker else None)
    if private and (anchor := earliest or series):
        # Anonymisers often leave private dates as they were.
        return _on_nearest_day(private, anchor), "the scanner's own record of the scan's start"
    if series and (earliest is None or series <= earliest + timedelta(seconds=1)):
        if earliest and earliest - series > _SHIFTED:
            series = _on_nearest_day(series, earliest)
        return series, "the series time"
    if earliest is None:
        raise NoSuv("the time of the scan is missing")

    # The series was written later, by a workstation or a second reconstruction.
    offset_ms = earliest_frame.number("FrameReferenceTime")
    if offset_ms is not None and (is_ge or earliest_frame.number("ActualFrameDuration")):
        delay = timedelta() if is_ge or offset_ms == 0 else _mean_delay(earliest_frame, rate)
        start, named = earliest + delay - timedelta(milliseconds=offset_ms), "the start that the frame times imply"
    else:
        start, named = earliest, "the earliest acquisition time"
    warnings.append(f"The series time is missing or later than the acquisition, so SUV refers to {named}.")
    return start, named


def _injection(drug: Tags, scan: datetime, half_life_s: float, warnings: list[str], *, dated: bool) -> datetime:
    moment, clock = drug.moment("RadiopharmaceuticalStartDateTime"), drug.clock("RadiopharmaceuticalStartTime")
    if moment and dated and abs(scan - moment) <= _SHIFTED:
        other = moment if clock is None else _on_nearest_day(datetime.combine(moment.date(), clock), moment)
        # Some exporters have only the date, and fill in midnight.
        if clock is not None and moment.time() == time.min and abs(other - moment) > _SAME_TIME:
            return datetime.combine(moment.date(), clock)
        if abs(other - moment) > _SAME_TIME:
            warnings.append(
                f"The two recorded times of the injection are {abs(other - moment) / timedelta(minutes=1):.0f} min "
                "apart. SUV uses the one with a date."
            )
        return moment
    clock = moment.time() if moment else clock
    if clock is None:
        raise NoSuv("the time of the injection is missing")
    if half_life_s > _SAME_DAY_HALF_LIFE_S:
        raise NoSuv("the date of the injection is missing or implausible, and this tracer lasts for days")
    injection = _on_nearest_day(datetime.combine(scan.date(), clock), scan)
    if moment and dated:
        warnings.append(
            "The injection's date is months from the scan's, as anonymisers leave it. SUV uses its time of day."
        )
    return injection
