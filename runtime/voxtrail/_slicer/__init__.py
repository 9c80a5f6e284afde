"""Starts Slicer and talks to its bridge."""

from voxtrail._errors import SlicerError
from voxtrail._slicer.client import Slicer
from voxtrail._slicer.headless import HeadlessProcess

__all__ = ["Slicer", "start_slicer"]


def start_slicer(host: str | None = None, *, wait: bool = True) -> Slicer:
    """A Slicer that serves one episode at a time. Without `wait` it finishes starting on its first use."""
    if host is not None:
        raise SlicerError("only the headless host is available")
    slicer = Slicer(HeadlessProcess())
    if wait:
        slicer.connect()
    return slicer
