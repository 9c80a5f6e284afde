"""SmolVLM, in this process and behind `transformers serve`. It proves the plumbing; its answers may be wrong."""

import json
import socket
import subprocess
import sys
import time
from dataclasses import asdict, replace
from importlib.util import find_spec

import pytest
import requests

from tests.agent.helpers import read, settings
from voxtrail._agent import load_backend, tool_schemas
from voxtrail._backends.profiles import profile_for
from voxtrail._episode import allowed_actions
from voxtrail_actions.task import Question

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"
SIDE = Question(text="Which side is the bright spot on?", options=("left", "right"))

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not all(map(find_spec, ["torch", "llguidance"])), reason="needs the 'local' extra"),
]


@pytest.fixture(scope="module", autouse=True)
def downloaded():
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(NAME, ignore_patterns=["onnx/*"])
    except OSError as error:
        pytest.skip(f"needs the model {NAME}: {error}")


@pytest.fixture
def server_url(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", NAME, "--dtype", "float32", *address]
    with (tmp_path / "server.log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while not is_up(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None, (tmp_path / "server.log").read_text()
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_up(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def test_in_process_it_looks_and_then_answers_with_valid_calls(slicer, tmp_path):
    asked = replace(settings(SIDE, max_rounds=1), allow=("select_series",))
    trajectory = read(load_backend(f"hf:{NAME}"), tmp_path, slicer, asked=asked)
    assert all(action.ok for action in trajectory.actions)
    assert trajectory.turns[-1].frames_in_context == ("f1",)
    assert trajectory.answer.answers["q1"] in SIDE.options


def test_over_http_the_ignored_tools_are_noticed_and_json_mode_runs_to_an_orderly_end(server_url, slicer, tmp_path):
    def episode(out, asked, **profile):
        model = load_backend(f"compatible:{NAME}", base_url=server_url, profile={"max_output_tokens": 40, **profile})
        return read(model, tmp_path / out, slicer, asked=asked)

    native = episode("native", settings(SIDE))
    assert native.outcome.outcome == "provider"
    assert "--profile tool_calling=json" in native.outcome.detail

    prompted = episode("json", replace(settings(SIDE, max_rounds=1), allow=("observe",)), tool_calling="json")
    assert prompted.outcome.outcome in ("answered", "budget")
    assert all(turn.text and turn.usage.input_tokens > 300 for turn in prompted.turns)


@pytest.mark.parametrize("family", ["claude", "gemini"])
def test_the_viewer_tracks_schemas_take_at_most_3000_tokens(family):
    from tokenizers import Tokenizer

    asked = settings(SIDE)
    tools = tool_schemas(allowed_actions(asked), profile_for(family, {}), asked.task)
    written = json.dumps([asdict(tool) for tool in tools], separators=(",", ":"))
    tokens = len(Tokenizer.from_pretrained(NAME).encode(written).ids)
    assert tokens <= 3000
