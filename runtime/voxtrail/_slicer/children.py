"""What the runtime's child processes have in common."""

import os
import subprocess
import sys
from typing import IO, Any

from voxtrail._errors import SlicerError

#: Arguments for `subprocess.Popen`. Ctrl-C must reach only the runtime, which still has a log to seal.
OWN_PROCESS_GROUP: dict[str, Any]
# Windows ignores `start_new_session`.
if sys.platform == "win32":
    OWN_PROCESS_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    OWN_PROCESS_GROUP = {"start_new_session": True}


def inherited_environment(prefixes: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.upper().startswith(prefixes)}


def failure(what: str, messages: IO[bytes]) -> SlicerError:
    """With the last that the child wrote to `messages`."""
    messages.seek(0)
    return SlicerError(f"{what} {messages.read().decode(errors='replace').strip()[-2000:]}".strip())
