"""Requests generated from the OpenAPI document, valid and not. REARM_FUZZ_EXAMPLES asks for a longer pass."""

import os
from collections import Counter

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance
from web_support import BEARER, NIGHTLY, TOKEN

from rearm.manager import TaskDefinition
from rearm.web import create_app

EXAMPLES = int(os.environ.get("REARM_FUZZ_EXAMPLES", "4"))
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
DATABASES = ["sqlite", "postgres", "mysql"] if "REARM_FUZZ_EXAMPLES" in os.environ else ["sqlite"]

DURATIONS = st.sampled_from(["1us", "5s", "36525d", 0.5])
INSTANTS = st.sampled_from(
    ["0001-01-01", "0001-01-01T00:00Z", "2030-01-08", "9999-12-31T23:59:59", "9999-12-31T12:00Z"]
)
ZONES = {"zone": st.sampled_from(["UTC", "Pacific/Kiritimati", "America/Adak"])}
WINDOW = {"start_at": INSTANTS, "end_at": INSTANTS, **ZONES}
SCHEDULES = st.one_of(
    st.fixed_dictionaries({"cron": st.sampled_from(["* * * * * *", "@yearly", "0 0 0 L 2 ?"])}, optional=WINDOW),
    st.fixed_dictionaries({"fixed_rate": DURATIONS}, optional=WINDOW),
    st.fixed_dictionaries({"fixed_delay": DURATIONS}, optional=WINDOW),
    st.fixed_dictionaries({"at": INSTANTS}, optional=ZONES),
)


@pytest.mark.parametrize("url", DATABASES, indirect=True)
def test_no_request_gets_a_server_error_or_an_undocumented_reply(manager, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schema = schemathesis.openapi.from_asgi("/openapi.json", create_app(manager, token=TOKEN))
    statuses = Counter()

    def explore(cases, examples):
        @seed(2030)
        @settings(
            max_examples=examples,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, st.booleans(), SCHEDULES, st.data())
        def send(case, known, schedule, data):
            # Left to chance, no id would exist and no body would get past its handler and schedule.
            if known and "{id}" in case.path:
                manager.save(TaskDefinition("known", **NIGHTLY))
                case.path_parameters, case.query = {"id": "known"}, {}
            if isinstance(case.body, dict):
                kept = data.draw(st.sets(st.sampled_from(sorted(case.body)), max_size=2)) if case.body else ()
                handler = {"handler": "anything"} if case.method == "PUT" else {}
                case.body = handler | schedule | {key: case.body[key] for key in sorted(kept)}
            statuses[case.call_and_validate(headers=BEARER, checks=CHECKS).status_code] += 1

        send()

    for result in schema.get_all_operations():
        operation = result.ok()
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        explore(st.one_of(modes), EXAMPLES * (4 if operation.body else 1))
    print(statuses)
    assert statuses.keys() >= {200, 404, 422}
