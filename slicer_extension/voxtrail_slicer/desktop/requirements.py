"""What the bridge needs beyond Slicer. This runs before pydantic is there, and on a Slicer that is too old."""

import importlib
import re
import sys
from importlib.metadata import PackageNotFoundError, version

import slicer

_OLDEST_SLICER = (5, 10)
_OLDEST_PYDANTIC = (2, 9)
_PYDANTIC = "pydantic>=2.9,<3"


class Unmet(Exception):
    """The message says what to do."""


def ensure_requirements(*, may_ask: bool = True) -> None:
    """Installs pydantic if it is missing, but only when the user agrees."""
    if _release(slicer.app.applicationVersion) < _OLDEST_SLICER:
        raise Unmet(f"Voxtrail needs Slicer 5.10 or newer, and this is {slicer.app.applicationVersion}.")
    if _has_pydantic():
        return
    question = f"Voxtrail needs the Python package {_PYDANTIC}. Install it into Slicer now?"
    if not (may_ask and slicer.util.confirmOkCancelDisplay(question)):
        raise Unmet(f'Slicer lacks pydantic. To install it, run: PythonSlicer -m pip install "{_PYDANTIC}"')
    slicer.util.pip_install([_PYDANTIC])
    importlib.invalidate_caches()
    if "pydantic" in sys.modules:
        raise Unmet("An older pydantic is still loaded. Restart Slicer.")


def _has_pydantic() -> bool:
    try:
        return _release(version("pydantic")) >= _OLDEST_PYDANTIC
    except PackageNotFoundError:
        return False


def _release(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", text)[:2])
