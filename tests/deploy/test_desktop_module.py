"""The module and its panel, under a real Qt loop, with nothing to import but what Slicer bundles and pydantic."""

import json
import math
import socket
import sys
from pathlib import Path

import psutil
import pytest

from tests.deploy.helpers import PYDANTIC, Desktop, link_distributions, read_target
from tests.waiting import eventually
from voxtrail._conformance import check_host
from voxtrail._conformance.target import BALL_RAS, PLAIN_RAS
from voxtrail._errors import SlicerError
from voxtrail._phantoms import brain_phantom
from voxtrail._slicer import start_slicer
from voxtrail_audit import verify

BALL = {"ras": BALL_RAS}


@pytest.fixture(scope="module")
def application(slicers_python):
    with Desktop(slicers_python) as started:
        started("set", "port", "value", 0)
        yield started


@pytest.fixture
def desktop(application):
    application("click", "start")
    yield application
    if application("get", "start") == "Stop":
        application("click", "start")
    application("click", "clear")
    application("close_scene")


@pytest.fixture
def url(desktop, monkeypatch):
    monkeypatch.setenv("VOXTRAIL_SLICER_TOKEN", desktop.settings()["VOXTRAIL_SLICER_TOKEN"])
    return desktop.settings()["VOXTRAIL_SLICER"]


def test_the_environment_lacks_what_slicer_lacks(application):
    assert application("importable", ["numpy", "pydantic", "voxtrail", "nibabel", "cryptography", "psutil"]) == [
        "numpy",
        "pydantic",
    ]


def test_the_desktop_host_passes_the_conformance_suite_with_the_headless_hosts_pixels(desktop, url):
    with start_slicer(url) as slicer:
        assert (slicer.connect().host, slicer.connect().slicer) == ("desktop", "5.12.3")
        findings = {finding.check: finding.problem for finding in check_host(slicer)}
    assert findings["every frame has the headless host's pixels"] is None
    assert set(findings.values()) == {None}
    assert "may not match" not in desktop("get", "status")


def test_the_self_test_passes_and_leaves_nothing_behind(desktop):
    desktop("self_test")
    assert desktop("nodes") == {}


def test_the_bridge_listens_on_loopback_alone_and_not_at_all_once_stopped(desktop, url):
    def listening():
        connections = psutil.Process(desktop.process.pid).net_connections()
        return [f"http://{each.laddr.ip}:{each.laddr.port}" for each in connections if each.status == "LISTEN"]

    assert listening() == [url]
    desktop("click", "start")
    assert (listening(), desktop("get", "status")) == ([], "Stopped.")
    with pytest.raises(SlicerError, match="press Start"):
        start_slicer(url)


def test_the_views_follow_the_reader(desktop, url, tmp_path):
    with start_slicer(url) as slicer, read_target(slicer, tmp_path / "run") as episode:
        episode.act("set_window", window=1000, level=300)
        episode.act("zoom", at=BALL, field_mm=80)
        assert desktop("get", "status").startswith("Connected")
        for view in ("Red", "Green", "Yellow"):
            assert math.dist(desktop.bright_spot_ras(view), BALL_RAS) < 1.1
        # 100 HU in a window from -200 to 800.
        assert desktop.pixels("Red")[100, 110].tolist() == pytest.approx([76] * 3, abs=1)

        episode.act("fuse", series="s2", opacity=1, max=24)
        assert desktop.pixels("Red")[100, 150].tolist() == pytest.approx([230, 0, 0], abs=4)
        episode.act("zoom", at=BALL, series="s2")
        assert [desktop("view", view)["orientation"] for view in ("Red", "Green", "Yellow")] == [
            "Axial",
            "Coronal",
            "Sagittal",
        ]


def test_a_projection_is_mirrored_as_one(desktop, url, tmp_path):
    with start_slicer(url) as slicer, read_target(slicer, tmp_path / "run") as episode:
        episode.act("set_window", window=1000, level=300)
        episode.act("project", plane="sagittal")
    assert "maximum over" in desktop("view", "Yellow")["volume"]
    assert math.dist(desktop.bright_spot_ras("Yellow")[1:], BALL_RAS[1:]) < 1


def test_a_person_steps_back_through_an_episode_that_is_over(desktop, url, tmp_path):
    with start_slicer(url) as slicer, read_target(slicer, tmp_path / "run") as episode:
        episode.act("zoom", at={"ras": PLAIN_RAS}, preset="bone", field_mm=20)
        episode.act("bookmark", label="<b>ball</b>", at=BALL)
        episode.act("fly")
        episode.act("retract", id="e1")
    steps = desktop("steps")
    assert [step.split(" {")[0] for step in steps] == ["1. zoom", "2. bookmark", "3. fly (refused)", "4. retract"]

    shown = []
    for _ in steps:
        shown.insert(0, desktop("nodes")["<b>ball</b>"])
        desktop("click", "previous")
    assert shown == [False, True, True, False]
    assert desktop.pixels("Red").max() < 165
    desktop("click", "next")
    assert "e1" in desktop("get", "result", "plainText")
    assert desktop.pixels("Red").max() > 165


def test_the_next_episode_replaces_the_last(desktop, url, tmp_path):
    with start_slicer(url) as slicer:
        for label in ("first", "second"):
            with read_target(slicer, tmp_path / label) as episode:
                episode.act("bookmark", label=label, at=BALL)
    assert len(desktop("steps")) == 1
    assert "second" in desktop("nodes")
    assert "first" not in desktop("nodes")


def test_the_users_nodes_and_views_are_as_they_were_afterwards(desktop, url, tmp_path):
    desktop("load_own_volume")
    nodes, red = desktop("nodes"), desktop("view", "Red")
    with start_slicer(url) as slicer, read_target(slicer, tmp_path / "run") as episode:
        episode.act("segment_threshold", at=BALL, min=700, max=900)
        episode.act("project")
    assert desktop("view", "Red")["volume"] != "Own volume"
    eventually(lambda: desktop("get", "clear", "enabled"))
    desktop("click", "clear")
    assert desktop("nodes") == nodes
    assert desktop("view", "Red") == red


def test_closing_the_scene_changes_nothing_that_the_reader_sees(desktop, url, tmp_path):
    with start_slicer(url) as slicer, read_target(slicer, tmp_path / "run") as episode:
        before = episode.act("zoom", at=BALL).frames[0]
        desktop("close_scene")
        assert episode.act("observe").frames[0].info.pixels_sha256 == before.info.pixels_sha256


def test_a_second_client_is_refused_until_the_first_lets_go(url, tmp_path):
    with start_slicer(url) as first, read_target(first, tmp_path / "run") as episode:
        episode.act("observe")
        with pytest.raises(SlicerError, match="another client is using this bridge"):
            start_slicer(url)
        assert episode.act("observe").ok
    with start_slicer(url) as second:
        assert second.alive


def test_stopping_the_bridge_ends_the_episode_with_its_log_whole(desktop, url, tmp_path):
    with start_slicer(url) as slicer, read_target(slicer, tmp_path / "run") as episode:
        desktop("click", "start")
        assert episode.act("observe").error.code == "infrastructure"
    assert verify(tmp_path / "run").status == "sealed"


def test_a_wrong_token_is_refused_by_name(url, monkeypatch):
    monkeypatch.setenv("VOXTRAIL_SLICER_TOKEN", "wrong")
    with pytest.raises(SlicerError, match="VOXTRAIL_SLICER_TOKEN"):
        start_slicer(url)


def test_a_port_in_use_is_reported(desktop):
    desktop("click", "start")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        desktop("set", "port", "value", taken.getsockname()[1])
        desktop("click", "start")
    desktop("set", "port", "value", 0)
    assert "cannot be used" in desktop("get", "notice")
    assert desktop("get", "status") == "Stopped."


@pytest.mark.slow
def test_the_panel_loads_a_recorded_trajectory_and_says_when_it_was_altered(desktop, cli, tmp_path):
    study, run = tmp_path / "a study", tmp_path / "a run"
    brain_phantom(1, coarse=True).write(study)
    assert cli("run", study, "--question", "Which side?", "--model", "baseline", "--out", run).returncode == 0
    log = run / "trajectory.jsonl"
    recorded = [entry["name"] for entry in map(json.loads, log.read_text().splitlines()) if entry["kind"] == "action"]

    def load():
        desktop("click", "load")
        return eventually(lambda: (notice := desktop("get", "notice")) != "Loading..." and notice)

    for field, path in (("trajectory", run), ("study", study), ("program", Path(sys.executable).with_name("voxtrail"))):
        desktop("set", field, "text", f' "{path}" ')
    assert "every pixel hash is equal" in load()
    assert [step.split()[1] for step in desktop("steps")] == recorded

    log.write_bytes(log.read_bytes().replace(b"Which side?", b"Which size?"))
    assert "Not confirmed" in load()
    assert desktop("steps") == []


@pytest.mark.parametrize("consent", [True, False])
def test_pydantic_is_installed_only_with_consent(fresh_slicers_python, tmp_path, consent):
    options = ["--pip-installs", link_distributions(PYDANTIC, tmp_path), *["--consent"] * consent]
    with Desktop(fresh_slicers_python, *options) as desktop:
        dealings, labels = desktop("dealings_with_pip"), " ".join(desktop("labels"))
    assert len(dealings["asked"]) == 1
    assert dealings["installed"] == ["pydantic>=2.9,<3"] * consent
    assert ("Stopped." if consent else "PythonSlicer -m pip install") in labels
