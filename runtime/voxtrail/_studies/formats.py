"""Recognises a file's format by its first bytes."""

import re
import zlib
from typing import Literal

from voxtrail._studies.files import StudyFile

Format = Literal["dicom", "nifti", "nrrd", "metaimage", "picture"]

_ENDINGS = {
    "DICOM": (".dcm", ".ima", ".dicom"),
    "NIfTI": (".nii", ".nii.gz"),
    "NRRD": (".nrrd", ".nhdr"),
    "MetaImage": (".mha", ".mhd"),
    "picture": (".png", ".jpg", ".jpeg"),
}
_UNSUPPORTED = {
    b"PK\x03\x04": "an archive that is not opened here; unpack it first",
    b"II*\x00": "unsupported: TIFF",
    b"MM\x00*": "unsupported: TIFF",
    b"7z\xbc\xaf": "unsupported: a 7z archive; unpack it first",
    b"Rar!": "unsupported: a RAR archive; unpack it first",
}


def format_of(file: StudyFile) -> Format | None:
    start = file.read(1024)
    if start[128:132] == b"DICM":
        return "dicom"
    if start.startswith(b"\x1f\x8b"):
        inflated = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(file.read(2**14), 1024)
        return "nifti" if _is_nifti(inflated) else None
    if _is_nifti(start):
        return "nifti"
    if start.startswith(b"NRRD000"):
        return "nrrd"
    if start.startswith((b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")):
        return "picture"
    if re.match(rb"(ObjectType *= *Image|NDims *=)", start):
        return "metaimage"
    # Old archives store DICOM with no preamble. Its first element is then in group 2 or 8.
    if re.match(rb"(?s)[\x02\x08]\x00.\x00([A-Z]{2}|..\x00\x00)", start):
        return "dicom"
    return None


def claimed_format(name: str) -> str | None:
    """What a file's ending promises."""
    return next((kind for kind, endings in _ENDINGS.items() if name.lower().endswith(endings)), None)


def may_be_dicom(file: StudyFile) -> bool:
    """By its name, for a file whose content does not say: scanners write names such as IM0001 or a bare UID."""
    return claimed_format(file.name) == "DICOM" or file.name[-1].isdigit()


def why_unread(file: StudyFile) -> str:
    """For a file of no known format."""
    if file.size == 0:
        return "an empty file"
    if claimed := claimed_format(file.name):
        return f"truncated, corrupt or misnamed: it does not start as a {claimed} file does"
    if file.name.lower().endswith((".tar", ".tgz", ".gz")):
        return "unsupported: a tar or gzip archive; unpack it first"
    if file.name.lower().endswith(".hdr"):
        return "unsupported: Analyze, which does not say which side is left; convert it to NIfTI"
    return _UNSUPPORTED.get(file.read(4), "not an image")


def _is_nifti(start: bytes) -> bool:
    return start[344:348] in (b"n+1\0", b"ni1\0") or start[4:8] in (b"n+2\0", b"ni2\0")
