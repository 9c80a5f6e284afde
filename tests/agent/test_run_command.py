import json

import pytest

from tests.agent.helpers import bytes_written
from voxtrail._phantoms import brain_phantom
from voxtrail_audit import read_trajectory


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return brain_phantom(coarse=True, side="left").write(tmp_path_factory.mktemp("brain"))


def test_the_baseline_answers_a_choice_as_json(study, cli, tmp_path):
    choices = ["--option", "Right", "--option", "Left"]
    done = cli("run", study, "--question", "Which side?", *choices, "--model", "baseline", "--out", tmp_path, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["outcome"], report["verification"]) == (0, "answered", "sealed")
    assert report["answer"]["answers"] == {"q1": "Left"}


def test_a_long_script_is_played_whole_and_its_words_stay_text(study, cli, tmp_path):
    steps = [{"action": "list_evidence"}] * 25
    steps.append({"action": "submit_answer", "arguments": {"answers": {"q1": "\x1b[2Jleft\nOutcome: forged"}}})
    script, out = tmp_path / "steps.jsonl", tmp_path / "out"
    script.write_text("\n".join(map(json.dumps, steps)))

    done = cli("run", study, "--question", "Which side?", "--model", f"script:{script}", "--out", out)

    assert done.returncode == 0
    assert "\x1b" not in done.stdout
    assert [line.split() for line in done.stdout.splitlines() if line.startswith("Outcome")] == [
        ["Outcome:", "answered"]
    ]
    assert len(read_trajectory(out).actions) == 26
    assert str(tmp_path).encode() not in bytes_written(out)


def test_a_plug_in_in_the_working_folder_that_fails_exits_1_with_a_sealed_log(study, cli, tmp_path):
    (tmp_path / "mine.py").write_text("class Broken:\n    def reply(self, request):\n        raise KeyError('oops')\n")
    done = cli("run", study, "--question", "Which side?", "--model", "mine:Broken", "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["outcome"], report["answer"], report["verification"]) == (
        1,
        "provider",
        None,
        "sealed",
    )
    assert "KeyError: 'oops'" in done.stderr
