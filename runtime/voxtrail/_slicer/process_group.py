"""Ctrl-C must reach only the runtime, which still has a log to seal."""

import subprocess
import sys
from typing import Any

#: Arguments for `subprocess.Popen`. Windows ignores `start_new_session`.
OWN_PROCESS_GROUP: dict[str, Any]
if sys.platform == "win32":
    OWN_PROCESS_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    OWN_PROCESS_GROUP = {"start_new_session": True}
