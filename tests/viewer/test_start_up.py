import subprocess
import sys

import pytest

HEAVY = {"vtkmodules", "slicer", "SimpleITK", "scipy", "torch", "openai", "anthropic", "pydantic_ai", "fastapi"}


@pytest.mark.parametrize("arguments", [["--help"], ["verify", "missing"]])
def test_help_and_verify_load_nothing_heavy(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "voxtrail", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False).stderr.splitlines()

    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "typer" in imported
    assert not imported & HEAVY
