import threading

import pytest

from tests.gateway.helpers import BROKEN_CASE, FIRST_CASE, SECOND_CASE, running_gateway
from voxtrail._agent import Model
from voxtrail._backends.script import Script
from voxtrail._phantoms import brain_phantom
from voxtrail.backends import Call, Reply


class Dawdler:
    """A model that never answers, and replies only while `may_reply` is set."""

    def __init__(self):
        self.asked, self.may_reply = threading.Event(), threading.Event()

    def reply(self, request):
        self.asked.set()
        assert self.may_reply.wait(120)
        return Reply(calls=(Call("list_evidence", {}),))


@pytest.fixture(scope="package")
def phantoms():
    return {
        FIRST_CASE: brain_phantom(1, coarse=True, side="left"),
        SECOND_CASE: brain_phantom(2, coarse=True, side="right"),
    }


@pytest.fixture(scope="package")
def studies(phantoms, tmp_path_factory):
    root = tmp_path_factory.mktemp("studies")
    for name, phantom in phantoms.items():
        phantom.write(root / name)
    (root / BROKEN_CASE).mkdir()
    (root / BROKEN_CASE / "smith_T1.nii.gz").write_bytes(b"not an image")
    (root / "labels.csv").write_text("case,side\n")
    (root / ".DS_Store").write_bytes(b"")
    return root


@pytest.fixture(scope="package")
def shared_gateway(studies, tmp_path_factory):
    answer = Call("submit_answer", {"answers": {"q1": "A"}})
    models = {
        "scripted": Model(Script([Call("observe", {}), answer]), "scripted"),
        "dawdler": Model(Dawdler(), "dawdler"),
    }
    out = tmp_path_factory.mktemp("runs")
    with running_gateway(studies, out, models=models, allowed_hosts=("reading.example",)) as served:
        yield served


@pytest.fixture
def dawdler(shared_gateway):
    backend = shared_gateway.gateway.models["dawdler"].backend
    backend.asked.clear()
    backend.may_reply.clear()
    yield backend
    backend.may_reply.set()


@pytest.fixture
def served(shared_gateway):
    """A gateway with two viewers, both free."""
    yield shared_gateway
    shared_gateway.end_all()
