"""A bridge that the user started in desktop Slicer."""

import os
import socket
from urllib.parse import urlsplit

from voxtrail._errors import SlicerError
from voxtrail._slicer.client import Address
from voxtrail_actions._wire_desktop import TOKEN_VARIABLE

_PROBE_TIMEOUT_SECONDS = 10


class AttachedBridge:
    """That Slicer is the user's: letting go of it leaves it running."""

    pid = None
    running = True

    def __init__(self, url: str) -> None:
        self._port = _loopback_port(url)
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise SlicerError(f"To attach to Slicer, set {TOKEN_VARIABLE} to the token in its Voxtrail Bridge panel.")

    def address(self) -> Address:
        try:
            socket.create_connection(("127.0.0.1", self._port), _PROBE_TIMEOUT_SECONDS).close()
        except OSError:
            raise SlicerError(
                f"No bridge listens on port {self._port}. In Slicer, open Voxtrail Bridge and press Start."
            ) from None
        return Address(self._port, self._token)

    def stop(self) -> None:
        pass


def _loopback_port(url: str) -> int:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        port = None
    else:
        if parts.hostname not in ("127.0.0.1", "localhost"):
            raise SlicerError(
                "A bridge must be on this machine, at http://127.0.0.1:PORT: it reads voxels from local files."
            )
    # The URL is not repeated, since a token may have been put in it.
    if (
        not port
        or parts.scheme != "http"
        or "@" in parts.netloc
        or parts.path.strip("/") + parts.query + parts.fragment
    ):
        raise SlicerError(f"A bridge's URL is http://127.0.0.1:PORT and no more. Its token goes in {TOKEN_VARIABLE}.")
    return port
