"""Reads a DICOM file up to its pixels, and checks that they are all there."""

import io
import struct
from dataclasses import dataclass

from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset
from pydicom.tag import BaseTag

from voxtrail._studies import limits
from voxtrail._studies.dicom.syntaxes import BIG_ENDIAN, CODECS, DEFLATED, NATIVE, inflate
from voxtrail._studies.dicom.tags import KEPT_TAGS, Tags
from voxtrail._studies.files import StudyFile
from voxtrail._studies.plan import NotAnImage, PixelLayout, Withheld, cause

_FIRST_READ = 2**15
_MAX_HEADER_BYTES = 2**27
_FLOAT_PIXELS = {0x7FE00008: "f4", 0x7FE00009: "f8"}
_PIXELS = 0x7FE00010
_MODALITY = 0x00080060
_UNDEFINED_LENGTH = 0xFFFFFFFF

_STORAGE = "1.2.840.10008.5.1.4.1.1."
#: By the number that follows `_STORAGE` in the SOP class.
_WITHHELD_CLASSES = {
    "66.4": "a DICOM segmentation",
    "66.5": "a DICOM surface segmentation",
    "66.7": "a DICOM label map",
    "66.8": "a DICOM height map segmentation",
    "481.2": "a radiotherapy dose, which outlines its target",
    "481.3": "a radiotherapy structure set",
}
_WITHHELD_MODALITIES = {"SEG": "66.4", "RTDOSE": "481.2", "RTSTRUCT": "481.3"}


@dataclass(frozen=True, eq=False)
class Header:
    file: StudyFile
    tags: Tags
    layout: PixelLayout


class Damaged(Exception):
    def __init__(self, reason: str, series_uid: str = "") -> None:
        super().__init__(reason)
        self.series_uid = series_uid


@dataclass(frozen=True)
class _PixelElement:
    tag: int
    offset: int
    length: int


def read_header(file: StudyFile) -> Header:
    """Raises `Withheld`, `NotAnImage` or `Damaged`."""
    series_uid = ""
    try:
        syntax, tags, element, size = _parse(file)
        series_uid = tags.text("SeriesInstanceUID")
        _check_is_image(tags)
        if element is None:
            if tags.text("Rows") or "Image Storage" in uid.UID(tags.text("SOPClassUID")).name or not series_uid:
                raise ValueError("truncated or corrupt: a DICOM file that ends before its pixel data")
            raise NotAnImage("DICOM, but not an image")
        layout = _layout(tags, syntax, element)
        if layout.encapsulated:
            _check_fragments(file, layout)
        elif element.offset + element.length > size:
            raise ValueError(f"truncated: {size - element.offset:,} of its {element.length:,} bytes of pixels remain")
    except (Withheld, NotAnImage):
        raise
    except Exception as error:
        raise Damaged(cause(error), series_uid) from error
    return Header(file, tags, layout)


def _parse(file: StudyFile) -> tuple[str, Tags, _PixelElement | None, int]:
    """Parses from memory, where a corrupt length cannot allocate anything, reading more only if the header is long."""
    data, size = file.read(_FIRST_READ), file.size
    stream = io.BytesIO(data)
    stream.seek(132 if data[128:132] == b"DICM" else 0)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
    if meta.get("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
        raise NotAnImage("a DICOMDIR; the files that it lists are found by their content")
    syntax, start = str(meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian), stream.tell()
    if syntax == DEFLATED:
        data = inflate(file.read()[start:])
        start, size = 0, len(data)
    while True:
        complete = len(data) >= min(size, _MAX_HEADER_BYTES)
        try:
            dataset, element = _dataset(data, start, syntax, min(_FLOAT_PIXELS))
            if element or complete:
                return syntax, Tags(dataset), element, size
        except Exception:
            if complete:
                _check_is_image(Tags(_dataset(data, start, syntax, _MODALITY + 1)[0]))
                raise EOFError from None
        _check_is_image(Tags(_dataset(data, start, syntax, _MODALITY + 1)[0]))
        longer = file.read(len(data) * 16)
        if len(longer) <= len(data):
            raise EOFError
        data = longer


def _dataset(data: bytes, start: int, syntax: str, stop_tag: int) -> tuple[Dataset, _PixelElement | None]:
    stream = io.BytesIO(data)
    stream.seek(start)
    found: list[_PixelElement] = []

    def stop(tag: BaseTag, vr: str | None, length: int) -> bool:
        number = int(tag)
        if number < stop_tag:
            return False
        if number == _PIXELS or number in _FLOAT_PIXELS:
            found.append(_PixelElement(number, stream.tell(), length))
        return bool(found) or stop_tag == _MODALITY + 1

    implicit = syntax == uid.ImplicitVRLittleEndian
    dataset = read_dataset(stream, implicit, syntax != BIG_ENDIAN, stop_when=stop, specific_tags=KEPT_TAGS)
    return dataset, found[-1] if found else None


def _check_is_image(tags: Tags) -> None:
    sop_class, modality = tags.text("SOPClassUID"), tags.text("Modality")
    kind = _WITHHELD_MODALITIES.get(modality) or sop_class.removeprefix(_STORAGE)
    if kind in _WITHHELD_CLASSES:
        raise Withheld(_WITHHELD_CLASSES[kind])
    name = uid.UID(sop_class).name
    if name.endswith("Storage") and not any(word in name for word in ("Image", "Parametric Map", "US Volume")):
        raise NotAnImage(f"DICOM, but not an image: {name.removesuffix(' Storage')}")


def _layout(tags: Tags, syntax: str, element: _PixelElement) -> PixelLayout:
    def whole(keyword: str, default: int | None = None) -> int:
        values = tags.numbers(keyword, 1)
        if values is not None:
            return int(values[0])
        if default is None:
            raise ValueError(f"corrupt: it has no {keyword}")
        return default

    if syntax not in NATIVE and syntax not in CODECS:
        raise ValueError(f"unsupported transfer syntax: {uid.UID(syntax).name}")
    encapsulated = element.length == _UNDEFINED_LENGTH
    if encapsulated and syntax in NATIVE:
        raise ValueError("corrupt: its pixels are compressed, but its transfer syntax says that they are not")
    frames, rows, columns = whole("NumberOfFrames", 1) or 1, whole("Rows"), whole("Columns")
    limits.check_voxels((frames, rows, columns))
    if frames > limits.MAX_FRAMES:
        raise ValueError(f"too large: {frames:,} frames is over the limit of {limits.MAX_FRAMES:,}")
    samples, bits = whole("SamplesPerPixel", 1), whole("BitsAllocated")
    bits_stored = whole("BitsStored", bits)
    if samples not in (1, 3) or bits not in (1, 8, 16, 32, 64) or not 0 < bits_stored <= bits:
        raise ValueError(f"unsupported pixels: {samples} samples with {bits_stored} of {bits} bits")
    photometric = tags.text("PhotometricInterpretation") or "MONOCHROME2"
    if not encapsulated:
        expected = -(-frames * rows * columns * (2 if photometric == "YBR_FULL_422" else samples) * bits // 8)
        # Padding is harmless, but a whole row more means that the stated size is wrong.
        if not 0 <= element.length - expected < max(2, columns * bits // 8):
            raise ValueError(f"corrupt: {element.length:,} bytes of pixels, where its size needs {expected:,}")
    kind = _FLOAT_PIXELS.get(element.tag) or f"{'i' if whole('PixelRepresentation') else 'u'}{max(bits // 8, 1)}"
    return PixelLayout(
        transfer_syntax=syntax,
        offset=element.offset,
        encapsulated=encapsulated,
        frames=frames,
        rows=rows,
        columns=columns,
        dtype=(">" if syntax == BIG_ENDIAN else "<") + kind,
        bits_stored=bits_stored,
        photometric=photometric,
        unusual=samples > 1
        or bits == 1
        or (syntax == BIG_ENDIAN and bits == 8)
        or not photometric.startswith("MONOCHROME")
        or bool(tags.items("ModalityLUTSequence")),
    )


def _check_fragments(file: StudyFile, layout: PixelLayout) -> None:
    position = layout.offset
    with file.open() as stream:
        while position + 8 <= file.size:
            stream.seek(position)
            group, number, length = struct.unpack("<HHI", stream.read(8))
            if (group, number) == (0xFFFE, 0xE0DD):
                return
            if (group, number) != (0xFFFE, 0xE000):
                raise ValueError("corrupt: its compressed pixel data is not a list of fragments")
            position += 8 + length
    raise ValueError("truncated: it ends inside its compressed pixel data")
