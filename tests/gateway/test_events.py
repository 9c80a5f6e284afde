import json
from itertools import islice

from tests.gateway.helpers import events_in
from voxtrail_audit import read_trajectory


def test_a_stream_that_is_cut_resumes_without_losing_or_repeating_a_record(served):
    reading = served.open()
    route = f"/v1/episodes/{reading.id}/events"
    with served.http.stream("GET", route) as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        reading.act("bookmark", label="two\n\nlines\u2028data: and more")
        before = list(islice(events_in(stream.iter_lines()), 2))
    reading.act("observe")
    with served.http.stream("GET", route, headers={"Last-Event-ID": str(before[-1][0])}) as stream:
        reading.act("list_evidence")
        reading.post("/end")
        after = list(events_in(stream.iter_lines()))

    logged = [json.loads(line) for line in (served.folder(reading) / "trajectory.jsonl").read_bytes().splitlines()]
    assert before + after == [(record["seq"], record) for record in logged]
    assert after[-1][1]["kind"] == "seal"


def test_an_episodes_token_sees_its_steps_but_no_case_label_fingerprint_or_hash(served):
    reading = served.open()
    reading.act("observe")
    reading.post("/end")
    logged = read_trajectory(served.folder(reading))
    hidden = [
        logged.header.case,
        *(series.fingerprint for series in logged.series.values()),
        *(record.line_sha256 for record in logged.records),
    ]
    whole, shown = served.http.get(f"/v1/episodes/{reading.id}/events").text, reading.get("/events").text

    assert all(secret in whole and secret not in shown + reading.get().text for secret in hidden)
    assert "sha256" not in shown
    events = list(events_in(shown.splitlines()))
    assert [event_id for event_id, _ in events] == list(range(len(logged.records) + 1))
    (action,) = (record for _, record in events if record["kind"] == "action")
    assert (action["name"], action["frames"][0]["id"]) == ("observe", "f1")


def test_a_position_that_is_not_a_number_is_refused(served):
    assert served.open().get("/events", {"Last-Event-ID": "latest"}).status_code == 422
