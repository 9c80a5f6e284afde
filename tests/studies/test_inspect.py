import json
import sys

import numpy as np
from PIL import Image

from tests.studies import helpers as h
from voxtrail._episode import Episode, EpisodeSettings
from voxtrail._studies import open_study, progress
from voxtrail_actions.task import Question, Task


def a_study(folder):
    h.write(
        folder / "ct",
        [dataset for k, dataset in enumerate(h.slices(h.noise() // 8, SeriesDescription="Chest")) if k != 3],
    )
    h.write_nifti(folder / "t1.nii.gz", h.noise())
    h.write_nifti(folder / "extra.nii.gz", (h.noise() > 1900).astype(np.uint8))
    (folder / "notes\x1b[2J.txt").write_text("hello")
    return folder


def test_json_lists_series_and_what_was_left_out(tmp_path, cli):
    listed = json.loads(cli("inspect", a_study(tmp_path), "--json").stdout)
    expected = {"id": "s1", "modality": "CT", "description": "Chest", "size": [16, 12, 8], "spacing_mm": [2, 1.5, 3]}
    assert listed["series"][0].items() >= (expected | {"unit": "HU", "space": "space1"}).items()
    assert "1 slice is missing" in listed["series"][0]["warnings"][0]
    assert listed["withheld"] == [{"path": "extra.nii.gz", "reason": "it holds only two values, as a mask does"}]
    assert listed["skipped"] == [{"path": "notes\x1b[2J.txt", "reason": "not an image"}]


def test_the_table_gives_reasons_and_the_sheet_shows_every_series(tmp_path, cli):
    result = cli("inspect", a_study(tmp_path / "study"), "--sheet", tmp_path / "out/sheet.png")
    assert result.stdout.splitlines()[1].split() == [
        "s1*",
        "CT",
        "CT",
        "diagnostic",
        "16x12x8",
        "2x1.5x3",
        "HU",
        "space1",
        "0",
        '"Chest"',
    ]
    assert "extra.nii.gz: it holds only two values" in result.stdout
    assert "notes\\x1b[2J.txt: not an image" in result.stdout
    sheet = np.asarray(Image.open(tmp_path / "out/sheet.png").convert("L"))
    assert sheet.shape == (512, 1032)
    assert min(sheet[200:300, 200:300].std(), sheet[200:300, 720:820].std()) > 10


def test_the_sheet_never_overwrites_the_study(tmp_path, cli):
    Image.fromarray(h.noise()[0].astype(np.uint8)).save(tmp_path / "a.png")
    before = (tmp_path / "a.png").read_bytes()
    assert cli("inspect", tmp_path, "--sheet", tmp_path / "a.png").returncode == 1
    assert (tmp_path / "a.png").read_bytes() == before


def test_decoding_finds_damage_that_headers_do_not_show(tmp_path, cli):
    path = h.write_nifti(tmp_path / "t1.nii.gz", h.noise((40, 100, 100)))
    path.write_bytes(path.read_bytes()[:-8] + b"\0\0\0\0" + path.read_bytes()[-4:])
    result = cli("inspect", path, "--decode")
    assert result.returncode == 1
    assert "s1 cannot be decoded. t1.nii.gz: corrupt: CRC check failed" in result.stderr


def test_a_resampling_warning_reaches_the_model_and_the_log(tmp_path, slicer):
    settings = EpisodeSettings(Task(questions=(Question(text="What?"),)))
    with Episode(open_study(a_study(tmp_path / "study")), settings, tmp_path / "run", slicer=slicer) as episode:
        seen = episode.act("select_series", series="s1")
    assert "1 slice is missing" in " ".join(seen.warnings)
    assert "1 slice is missing" in (tmp_path / "run/trajectory.jsonl").read_text()


def test_monochrome1_is_shown_as_the_same_picture_as_its_monochrome2_twin(tmp_path, slicer):
    pixels = h.noise((64, 64)) // 20
    pixels[8:28, 8:28] += 3000
    settings = EpisodeSettings(Task(questions=(Question(text="What?"),)))
    for kind, stored in (("MONOCHROME2", pixels), ("MONOCHROME1", 4095 - pixels)):
        h.write(tmp_path / kind, [h.image(stored, "CR", PhotometricInterpretation=kind)])
        with Episode(open_study(tmp_path / kind), settings, tmp_path / f"run {kind}", slicer=slicer) as episode:
            (tmp_path / "frame.png").write_bytes(episode.act("observe").frames[0].png)
        shown = np.asarray(Image.open(tmp_path / "frame.png").convert("L"))
        assert shown[140:180, 140:180].mean() > 200
        assert shown[340:380, 340:380].mean() < 50


def test_long_work_shows_a_progress_bar_on_a_terminal_only(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE_S", -1)
    monkeypatch.setenv("TERM", "xterm")
    for terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda terminal=terminal: terminal)
        assert list(progress.with_progress(range(5), 5, "Decoding")) == [0, 1, 2, 3, 4]
        assert ("Decoding" in capsys.readouterr().err) == terminal
