"""Starts Slicer and talks to its bridge."""

from voxtrail._slicer.client import Slicer
from voxtrail._slicer.headless import HeadlessProcess

__all__ = ["Slicer", "is_attached", "start_slicer"]


def is_attached(host: str | None) -> bool:
    """Whether `host` names one running Slicer, which cannot be shared or started again."""
    return host is not None and "://" in host


def start_slicer(host: str | None = None, *, wait: bool = True) -> Slicer:
    """A Slicer that serves one episode at a time. Without `wait` it finishes starting on its first use.

    `host` is the desktop application's path, or the URL of a running bridge. The default is headless.
    """
    if not host:
        slicer = Slicer(HeadlessProcess())
    elif is_attached(host):
        from voxtrail._slicer.attached import AttachedBridge

        slicer = Slicer(AttachedBridge(host))
    else:
        from voxtrail._slicer.desktop import DesktopProcess

        slicer = Slicer(DesktopProcess(host))
    if wait:
        slicer.connect()
    return slicer
