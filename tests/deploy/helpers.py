import base64
import json
import re
import shlex
import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from voxtrail._conformance.target import target_study
from voxtrail._episode import Episode, EpisodeSettings
from voxtrail_actions.task import Question, Task

REPOSITORY = Path(__file__).parents[2]
STAND_IN = Path(__file__).with_name("stand_in_slicer.py")
#: Slicer's own libraries, Qt, and the Python packages that Slicer 5.12 bundles.
BUNDLED = (
    *("slicer-core", "vtk", "PySide6_Essentials", "shiboken6"),
    *("numpy", "scipy", "SimpleITK", "pydicom", "pillow", "requests", "highdicom", "packaging"),
)
PYDANTIC = ("pydantic", "pydantic_core", "annotated-types", "typing_extensions", "typing-inspection")


def link_distributions(names, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for installed in map(distribution, names):
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(installed.locate_file(top))
    return folder


def python_holding(names, folder):
    """An interpreter that can import the standard library and these distributions, and nothing else."""
    venv.create(folder, symlinks=True)
    link_distributions(names, Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)})))
    return folder / "bin/python"


def install_application(folder, python, *options):
    """A program named Slicer that starts the stand-in as its child, as the real launcher does."""
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / "Slicer"
    program.write_text(f'#!/bin/sh\n{shlex.join(map(str, [python, "-I", STAND_IN, *options]))} "$@"\nexit $?\n')
    program.chmod(0o755)
    return program


class Desktop:
    """The stand-in with the module open: by default unbuilt, from this checkout."""

    def __init__(self, python, *options, module=REPOSITORY / "slicer_extension/VoxtrailBridge"):
        command = [python, "-I", STAND_IN, "--additional-module-paths", module, *options]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def __call__(self, *order):
        self.process.stdin.write(json.dumps(order) + "\n")
        self.process.stdin.flush()
        reply = json.loads(next(line for line in self.process.stdout if line.startswith("reply "))[6:])
        assert "error" not in reply, reply["error"]
        return reply["value"]

    def settings(self):
        """The environment variables that the panel tells its user to set."""
        return dict(re.findall(r"export (\w+)='(.*)'", self("get", "settings", "plainText")))

    def pixels(self, view):
        """RGB, bottom row first."""
        return np.frombuffer(base64.b64decode(self("view", view)["rgba"]), np.uint8).reshape(200, 300, 4)[..., :3]

    def bright_spot_ras(self, view):
        bright_yx = np.argwhere(self.pixels(view)[..., 0] > 165)
        assert len(bright_yx), f"nothing is bright in the {view} view"
        y, x = bright_yx.mean(axis=0)
        return (np.array(self("view", view)["xy_to_ras"]) @ (x, y, 0, 1))[:3]


def read_target(slicer, out):
    return Episode(
        target_study(), EpisodeSettings(Task(questions=(Question(text="Where?"),)), "tools"), out, slicer=slicer
    )
