"""The child process that runs the headless host."""

import secrets
import subprocess
import sys
import tempfile
import threading

from voxtrail._slicer.children import OWN_PROCESS_GROUP, failure, inherited_environment
from voxtrail._slicer.client import Address

_START_TIMEOUT_SECONDS = 180
#: Slicer gets no key, proxy setting or working folder: only what Python and VTK need to start.
_INHERITED = (
    *("PATH", "PYTHON", "LD_", "DYLD_", "SYSTEMROOT", "HOME", "USERPROFILE", "TMP", "TEMP", "LANG", "LC_"),
    *("OMP_", "OPENBLAS_", "VTK_", "ITK_", "VOXTRAIL_SLICER_THREADS"),
)


class HeadlessProcess:
    def __init__(self) -> None:
        self._token = secrets.token_urlsafe(32)
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "voxtrail_slicer.headless"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            bufsize=0,
            cwd=tempfile.gettempdir(),
            env=inherited_environment(_INHERITED) | {"OPENBLAS_NUM_THREADS": "1"},
            **OWN_PROCESS_GROUP,
        )
        assert self._process.stdin is not None
        self._process.stdin.write(f"{self._token}\n".encode())

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def address(self) -> Address:
        assert self._process.stdout is not None
        deadline = threading.Timer(_START_TIMEOUT_SECONDS, self._process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            for line in self._process.stdout:
                if line.startswith(b"port "):
                    return Address(int(line.split()[1]), self._token)
        finally:
            deadline.cancel()
        raise failure(f"Slicer did not start (exit code {self._process.wait()}).", self._messages)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._messages):
            if stream is not None:
                stream.close()
