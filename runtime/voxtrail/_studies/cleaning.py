"""Takes names, ids and dates out of a description before a reader sees it."""

import re
import unicodedata
from collections.abc import Iterable

_MAX_LENGTH = 80
_REMOVED = "…"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_YEAR = r"(?:19|20)\d\d"
_DATES_AND_NUMBERS = re.compile(
    "|".join(
        (
            r"\S+@\S+",
            r"(?<![\d.])\d+(?:\.\d+){4,}",
            r"(?<!\d)\d{3}[- ]\d{2,3}[- ]\d{4}(?!\d)",
            rf"(?<!\d){_YEAR}[-./_ ]\d\d?[-./_ ]\d\d?(?!\d)",
            rf"(?<!\d)\d\d?[-./_ ]\d\d?[-./_ ]{_YEAR}(?!\d)",
            r"(?<![\d.])\d\d?(?P<mark>[-./])\d\d?(?P=mark)\d\d(?![\d.])",
            rf"(?<!\d)\d\d?(?:st|nd|rd|th)?[-./_ ]*{_MONTH}[-./_, ]*(?:\d{{4}}|\d\d)(?!\d)",
            rf"(?<![a-z]){_MONTH}[-./_ ]*\d\d?(?:st|nd|rd|th)?[-./_, ]+(?:\d{{4}}|\d\d)(?!\d)",
            rf"(?<![a-z]){_MONTH}[-./_ ]*{_YEAR}(?!\d)",
            rf"(?<!\d)(?:\d\d?[-/]{_YEAR}|{_YEAR}[-/]\d\d)(?!\d)",
            rf"{_YEAR}年\d\d?月(?:\d\d?日)?",
            r"(?<![\d.])\d{6,}",
        )
    ),
    re.IGNORECASE,
)
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "ø": "oe", "å": "aa"})
_LETTER = r"[^\W\d_]"


def clean_description(text: str, *, names: Iterable[str], ids: Iterable[str]) -> str:
    """`names` are people's, each part of which is removed; `ids` are removed whole, however they are punctuated."""
    text = _unaccented(text)
    for identifier in sorted(ids, key=len, reverse=True):
        pieces = re.findall(rf"{_LETTER}+|\d+", _unaccented(identifier))
        pattern, length = r"[\W_]*".join(pieces), sum(map(len, pieces))
        if length > 4:
            text = re.sub(pattern, _REMOVED, text, flags=re.IGNORECASE)
        elif pieces:
            # An id of 1 must not take the 1 out of T1 or 1.25 mm.
            text = re.sub(rf"(?<![^\W_])(?<!\d\.){pattern}(?![^\W_]|\.\d| ?mm)", _REMOVED, text, flags=re.IGNORECASE)
    text = _DATES_AND_NUMBERS.sub(_REMOVED, text)
    spellings = [spelling for name in names for spelling in (name, name.lower().translate(_UMLAUTS))]
    parts = {part for name in spellings for part in re.findall(rf"{_LETTER}{{2,}}", _unaccented(name))}
    for part in sorted(parts, key=lambda part: (-len(part), part)):
        # A long name is removed even where it runs into other words, as is one in a script without spaces.
        anywhere = len(part) > 3 or not part.isascii()
        text = re.sub(part if anywhere else rf"(?<!{_LETTER}){part}(?!{_LETTER})", _REMOVED, text, flags=re.IGNORECASE)
    text = re.sub(rf"{_REMOVED}(?:[\W_]*{_REMOVED})+", _REMOVED, text)
    return as_one_line(text.strip(f"{_REMOVED} _-^,"))


def as_one_line(text: str) -> str:
    """Safe to put between double quotes."""
    visible = "".join(" " if unicodedata.category(char)[0] in "CZ" else char for char in text.replace('"', "'"))
    return " ".join(visible.replace("\\", "/").split())[:_MAX_LENGTH]


def _unaccented(text: str) -> str:
    """Without Latin accents, which are often typed in one tag and not in another, or invisible characters."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", "".join(char for char in bare if unicodedata.category(char) != "Cf"))
