"""Keeps keys and paths out of error messages, which are logged."""

import os
import re
from collections.abc import Iterable

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_ABSOLUTE_PATH = re.compile(r"""(?<![\w:/.])(?:[A-Za-z]:[\\/]|/|\\\\)[^\s'"\\/]+[\\/][^\s'"]*""")
_SHORTEST_SECRET = 8
_LONGEST_MESSAGE = 800


def redact(message: str, secrets: Iterable[str] = ()) -> str:
    """Some servers quote the key that they reject, and most exceptions quote their file."""
    from_environment = (
        value.strip()
        for name, value in os.environ.items()
        if _SECRET_NAME.search(name) and len(value.strip()) >= _SHORTEST_SECRET
    )
    # A placeholder such as "x" would otherwise be struck out of every word.
    given = (secret for secret in secrets if len(secret) > 3)
    for secret in sorted({*given, *from_environment}, key=len, reverse=True):
        message = message.replace(secret, "[secret]")
    return _ABSOLUTE_PATH.sub("[path]", _URL_CREDENTIALS.sub("", message))[:_LONGEST_MESSAGE]
