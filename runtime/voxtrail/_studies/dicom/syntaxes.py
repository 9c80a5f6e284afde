"""The DICOM transfer syntaxes that are read."""

import zlib

from voxtrail._studies import limits

DEFLATED = "1.2.840.10008.1.2.1.99"
BIG_ENDIAN = "1.2.840.10008.1.2.2"
NATIVE = ("1.2.840.10008.1.2", "1.2.840.10008.1.2.1", DEFLATED, BIG_ENDIAN)

_FAMILIES = {
    "jpeg": ("4.50", "4.51", "4.57", "4.70"),
    "jpegls": ("4.80", "4.81"),
    "jpeg2k": ("4.90", "4.91", "4.201", "4.202", "4.203"),
    "jpegxl": ("4.110", "4.111", "4.112"),
    "rle": ("5",),
}
CODECS = {f"1.2.840.10008.1.2.{ending}": codec for codec, endings in _FAMILIES.items() for ending in endings}


def inflate(data: bytes) -> bytes:
    """The dataset of a deflated file, given all that follows its file meta information."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    inflated = inflater.decompress(data, limits.MAX_DEFLATED_BYTES)
    if inflater.unconsumed_tail:
        raise ValueError(f"too large: it inflates to over {limits.MAX_DEFLATED_BYTES // 2**20} MiB, the limit")
    if not inflater.eof:
        raise EOFError
    return inflated
