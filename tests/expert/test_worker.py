import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.expert.helpers import trunk
from voxtrail._expert import worker


def test_a_tool_past_its_time_limit_is_killed_and_the_episode_goes_on(reading, monkeypatch):
    scene = trunk()
    scene.paint(scene.ball((50, 0, 0), 12), 9)
    episode = reading(PET=scene.scan(3))
    pid = worker.run(120, os.getpid)
    with monkeypatch.context() as patch:
        patch.setenv("VOXTRAIL_TOOL_TIMEOUT", "0.001")
        assert episode.act("segment_at", at=scene.at(50, 0, 0)).error.code == "time_limit"
    assert not psutil.pid_exists(pid)
    assert episode.act("segment_at", at=scene.at(50, 0, 0)).data["id"] == "e1"


def test_a_worker_is_reused_and_holds_no_providers_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    worker.stop_idle_workers()
    assert worker.run(120, os.getenv, "OPENAI_API_KEY") is None
    assert worker.run(120, os.getpid) == worker.run(120, os.getpid) != os.getpid()


def test_a_fault_or_a_crash_is_not_mistaken_for_a_refusal():
    with pytest.raises(worker.ToolFailure, match="invalid literal"):
        worker.run(120, int, "x")
    with pytest.raises(worker.ToolFailure, match="died"):
        worker.run(120, os._exit, 3)


def test_a_busy_worker_dies_with_its_parent():
    program = "import os, time; from voxtrail._expert.worker import run\n"
    program += "print(run(120, os.getpid), flush=True); run(120, time.sleep, 100)"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        time.sleep(0.2)
        parent.kill()
    for _ in range(300):
        try:
            if child.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.1)
    pytest.fail("the worker outlived its parent")
