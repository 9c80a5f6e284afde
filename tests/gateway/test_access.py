import re

import httpx
import pytest

from tests.gateway.helpers import SECOND_CASE, bearer


def documented_routes(served, episode_id):
    for path, operations in served.http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            yield method, re.sub(r"\{\w+\}", "x", path.replace("{episode_id}", episode_id))


@pytest.mark.parametrize("headers", [{}, bearer("wrong"), {"Authorization": b"Bearer caf\xe9"}])
def test_without_a_token_only_the_health_check_answers(served, headers):
    routes = [*documented_routes(served, served.open().id), ("get", "/openapi.json")]
    with httpx.Client(base_url=served.url, headers=headers, trust_env=False) as stranger:
        statuses = {path: stranger.request(method, path, json={}).status_code for method, path in routes}
    assert statuses.pop("/healthz") == 200
    assert set(statuses.values()) == {401}


def test_an_episodes_token_opens_nothing_else(served):
    mine, theirs = served.open(), served.open(SECOND_CASE)
    routes = [*documented_routes(served, theirs.id), ("post", f"/v1/episodes/{mine.id}/run")]
    replies = {path: served.http.request(method, path, json={}, headers=bearer(mine.token)) for method, path in routes}
    assert {path for path, reply in replies.items() if reply.status_code != 401} == {"/healthz"}
    absent = served.http.get("/v1/episodes/absent", headers=bearer(mine.token))
    assert absent.content == replies[f"/v1/episodes/{theirs.id}"].content
    assert theirs.get().json()["outcome"] is None


def test_no_token_is_written_to_the_log(served):
    reading = served.open()
    reading.post("/end")
    log = (served.folder(reading) / "trajectory.jsonl").read_text()
    assert reading.token not in log and served.gateway.token not in log


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8765"}, 200),
        ({"Host": "[::1]:8765"}, 200),
        ({"Host": "Reading.Example"}, 200),
        ({"Host": "other.example"}, 400),
        ({"Host": "localhost.other.example"}, 400),
        ({"Host": "[::1"}, 400),
        ({"Host": "localhost:8765", "Origin": "http://localhost:8765"}, 200),
        ({"Host": "localhost:8765", "Origin": "http://localhost:3000"}, 403),
        ({"Host": "reading.example", "Origin": "https://reading.example"}, 200),
        ({"Host": "reading.example", "Origin": "https://reading.example:444"}, 403),
        ({"Origin": "https://reading.example"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_must_be_the_gateways_own(served, headers, status):
    reply = served.http.get("/v1/models", headers=headers)
    assert reply.status_code == status
    assert "access-control-allow-origin" not in reply.headers
    assert reply.headers["cache-control"] == "no-store"


def test_a_health_probe_may_call_by_any_name(served):
    assert served.http.get("/healthz", headers={"Host": "pod.example"}).json() == {"status": "ok"}


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_is_turned_away_and_does_nothing(served, chunked):
    reading = served.open()
    body = b'{"label": "x"' + b" " * (1 << 20) + b"}"
    assert reading.post("/actions/bookmark", content=iter([body]) if chunked else body).status_code == 413
    assert reading.act("list_evidence")["data"]["evidence"] == []
