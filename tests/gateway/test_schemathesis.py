"""Generated requests, valid and not, against a live gateway with a live episode behind every route."""

import os
from collections import Counter

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings, strategies
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.gateway.helpers import TOKEN, bearer
from voxtrail_actions import ACTIONS
from voxtrail_audit import read_trajectory, verify

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
EXAMPLES = int(os.environ.get("VOXTRAIL_FUZZ_EXAMPLES", "6"))


def test_the_schema_types_the_arguments_and_the_result_of_every_action(served):
    document = served.http.get("/openapi.json").json()
    schemathesis.openapi.from_dict(document).validate()
    for name, action in ACTIONS.items():
        operation = document["paths"][f"/v1/episodes/{{episode_id}}/actions/{name}"]["post"]
        reference = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"]
        arguments = document["components"]["schemas"][reference.rpartition("/")[2]]
        assert arguments["properties"].keys() == {field.alias or key for key, field in action.model_fields.items()}
        assert action.result.__name__ in str(operation["responses"]["200"])


def with_real_ids(body, study_id):
    """A random id is turned down at the door, and the code behind it would go untried."""
    if isinstance(body, list):
        return [with_real_ids(item, study_id) for item in body]
    if not isinstance(body, dict):
        return body
    real = {"study": study_id, "frame": "f1", "series": "s1", "moving": "s2", "fixed": "s1", "ref": "e1", "id": "e1"}
    return {
        key: real[key] if key in real and isinstance(value, str) else with_real_ids(value, study_id)
        for key, value in body.items()
    }


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_schemathesis_finds_no_server_error(served):
    schema = schemathesis.openapi.from_dict(served.http.get("/openapi.json").json())
    statuses, readings, study_id = Counter(), [], served.study_id()

    def live_episode():
        if not readings or served.gateway.episodes.get(readings[-1].id).outcome:
            readings.append(served.open(track="tools"))
            readings[-1].act("observe", overlay="grid")
            readings[-1].act("bookmark", label="centre")
        return readings[-1]

    def fuzz(operation):
        @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
        @given(strategies.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode]))
        def send(case):
            case.body = with_real_ids(case.body, study_id)
            if "{episode_id}" in operation.path:
                case.path_parameters["episode_id"] = live_episode().id
            if operation.path.endswith("/events"):
                readings[-1].post("/end")
            reply = case.call_and_validate(base_url=served.url, headers=bearer(TOKEN), checks=CHECKS, timeout=300)
            statuses[reply.status_code] += 1

        send()

    for operation in schema.get_all_operations():
        fuzz(operation.ok())
        if "/actions/" not in operation.ok().path:
            served.end_all()
    served.end_all()

    assert statuses[200] > 2 * len(ACTIONS) and statuses[422] and statuses[404]
    for folder in map(served.folder, readings):
        assert verify(folder).status == "sealed"
        # A fault of our own inside an action has status 200, so it is looked for here.
        logged = read_trajectory(folder)
        assert logged.outcome.outcome != "infrastructure", logged.actions[-1]
