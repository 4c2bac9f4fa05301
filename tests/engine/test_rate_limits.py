import time

import pytest
from aiohttp import web

from tests.apis import message, message_events, model_of, named_events, saying
from tests.limiters import Bucket, limited
from tests.server import completion
from tests.streams import whole
from truegate.providers.limits import read_limits

PRICED = {"price": {"input": 1, "output": 1}, "max_tokens": 10}


def refusing(status=429, error="Slow down.", **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response({"error": error}, status=status, headers=named)


def at_first(server, refusal):
    """Turn the first request away, and note when each came."""
    times = []

    def reply(seen):
        times.append(time.monotonic())
        return refusal() if seen.number == 1 else saying(seen, "q0")

    server.reply = reply
    return times


@pytest.mark.parametrize("says", ["requests", "tokens", None])
def test_with_no_settings_no_row_is_lost_to_a_limit_and_every_request_is_on_the_ledger(
    project, server, says
):
    need = 15 if says == "tokens" else 1
    server.reply = limited(Bucket(10 * need, 0.2), says, need, lambda seen: completion(seen.prompt))
    project.suite(server.model(**PRICED), 60)
    report = project.run("--max-cost", 1, code=0)
    spend, sent = report["spend"], len(server.requests)
    assert (spend["answer_calls"], spend["retries"], spend["cost_usd"]) == (sent, sent - 60, 0.0009)
    assert sent <= report["plan"]["caps"]["bound"]["calls"]
    assert sent <= 70 or not says


def test_answers_and_judges_of_one_model_share_its_limit(project, server):
    verdict = '{"rationale": "", "missing_facts": [], "wrong_claims": [], "verdict": "correct"}'
    server.reply = limited(
        Bucket(10, 0.25),
        "requests",
        1,
        lambda seen: completion(verdict if "response_format" in seen.body else "x"),
    )
    project.suite(server.model(), 40, graders=[{"type": "judge", "model": server.model()}])
    project.run(code=0)
    assert len(server.requests) <= 88


@pytest.mark.parametrize(
    "api, stream, refusal, wait",
    [
        ("chat", False, lambda: refusing(retry_after_ms="400", retry_after="30"), 0.4),
        ("chat", False, lambda: {"error": {"code": 429, "message": "Upstream is busy."}}, 0),
        ("chat", True, lambda: {"error": {"code": 429, "message": "Upstream is busy."}}, 0),
        ("chat", True, lambda: whole({"error": {"code": 429, "message": "Upstream is busy."}}), 0),
        ("messages", False, lambda: refusing(529, {"type": "overloaded_error"}), 0.25),
        ("gemini", False, lambda: refusing(503, {"status": "UNAVAILABLE"}), 0.25),
        (
            "gemini",
            False,
            lambda: refusing(
                error={
                    "message": "You exceeded your current quota",
                    "details": [{"retryDelay": "0.4s"}],
                }
            ),
            0.4,
        ),
    ],
)
def test_a_request_that_is_turned_away_is_sent_again_when_the_provider_says(
    project, server, api, stream, refusal, wait
):
    times = at_first(server, refusal)
    project.suite(model_of(server, api, stream=stream, **PRICED), 1)
    spend = project.run(code=0)["spend"]
    assert (spend["answer_calls"], spend["retries"], spend["cost_usd"]) == (2, 1, 15e-6)
    assert wait <= times[1] - times[0] < 25


@pytest.mark.parametrize(
    "refusal, keys",
    [
        (refusing, {"retries": 0}),
        (lambda: refusing(x_should_retry="false"), {}),
        (lambda: refusing(500, x_should_retry="false"), {"retries": 3}),
        (lambda: refusing(500), {}),
        (lambda: refusing(503), {}),
        (lambda: refusing(error="Request too large for this model on tokens per min."), {}),
    ],
)
def test_what_may_be_billed_or_cannot_pass_is_not_sent_again(project, server, refusal, keys):
    at_first(server, refusal)
    project.suite(server.model(), 1, **keys)
    assert project.run(code=1)["summary"]["indeterminate"] == len(server.requests) == 1


def test_an_apps_route_and_a_policy_are_not_sent_again(project, server):
    server.reply = lambda seen: refusing()
    project.write(
        "policy.yaml",
        {"id": "p", "provider": server.model(), "detectors": [{"id": "d", "question": "Is it?"}]},
    )
    for target in (
        {"type": "http", "url": server.url},
        {"type": "sse", "url": server.url},
        {"type": "policy", "path": "policy.yaml"},
    ):
        server.requests.clear()
        project.suite(target, [{"input": "x", "expected": "allow"}])
        report = project.run(code=1)
        assert (len(server.requests), report["plan"]["caps"]["bound"]["resends"]) == (1, 0)


@pytest.mark.parametrize("keys", [{}, {"retries": 3}])
@pytest.mark.parametrize(
    "refusal",
    [
        lambda: refusing(error={"type": "insufficient_quota", "code": "insufficient_quota"}),
        lambda: refusing(402),
        lambda: refusing(400, {"message": "Your credit balance is too low to access the API."}),
        lambda: refusing(
            error={
                "details": [
                    {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
                ]
            }
        ),
    ],
)
def test_an_exhausted_quota_stops_the_run_and_a_plain_resume_finishes_it(
    project, server, refusal, keys
):
    server.reply = lambda seen: refusal() if seen.number == 3 else completion(seen.prompt)
    project.suite(server.model(), 5, concurrency=1, **keys)
    report = project.run(code=1)
    assert (report["status"], report["reasons"][0]["code"], len(server.requests)) == (
        "stopped",
        "quota",
        3,
    )
    assert "quota or credit is exhausted" in report["reasons"][0]["message"]
    project.cli("resume", "--confirm-paid", code=0)
    assert len(server.requests) == 6


def test_resends_stay_inside_the_consent_and_a_rounds_reserve(project, server):
    wanting = "Use 'max_completion_tokens' instead."
    server.reply = lambda seen: refusing(400, f"'max_tokens' is not supported. {wanting}")
    project.suite(server.model(), 5, concurrency=1)
    report = project.run(code=1)
    assert report["reasons"][0]["code"] == "rate_limit"
    assert 45 < len(server.requests) <= report["plan"]["caps"]["bound"]["calls"] == 51

    server.requests.clear()
    server.reply = lambda seen: refusing()
    project.cli("round", "open", "r", "--max-answer-calls", 50, "--infra-retry-reserve", 2, code=0)
    rows = project.run("--round", "r", "--ids", "c0,c1", code=1)["rows"]
    assert len(server.requests) == 4 and all("reserve is spent" in row["error"] for row in rows)

    server.requests.clear()
    project.cli("round", "open", "s", "--max-answer-calls", 50, "--infra-retry-reserve", 9, code=0)
    project.cli("round", "show", "s", "--output", "context.json", code=0)
    project.run("--round-cap-context", "context.json", "--ids", "c0", code=1)
    assert len(server.requests) == 1


def test_a_long_wait_stops_the_run_with_its_rows_left_to_do(project, server):
    at_first(server, lambda: refusing(retry_after="3600"))
    project.suite(server.model(), 1)
    assert "asks to wait 3,600 s" in project.run(code=1)["reasons"][0]["message"]
    project.cli("resume", "--confirm-paid", code=0)


def test_the_progress_line_says_that_it_is_waiting(project, server, monkeypatch):
    monkeypatch.setattr("truegate.render.progress._LINE_SECONDS", 0.1)
    at_first(server, lambda: refusing(retry_after="0.6"))
    project.suite(server.model(), 1)
    assert (
        "waiting for a rate limit"
        in project.cli("run", "suite.yaml", "--confirm-paid", code=0).stderr
    )


def test_each_providers_headers_are_read():
    def read(**headers):
        found = read_limits({name.replace("_", "-"): it for name, it in headers.items()})
        return [(it.counts, it.size, it.remains, round(it.seconds, 1)) for it in found]

    assert read(
        x_ratelimit_limit_tokens="9",
        x_ratelimit_remaining_tokens="2",
        x_ratelimit_reset_tokens="6m0.5s",
    ) == [("tokens", 9, 2, 360.5)]
    stated = {
        "anthropic_ratelimit_requests_limit": "9",
        "anthropic_ratelimit_requests_remaining": "2",
    }
    assert read(
        **stated,
        anthropic_ratelimit_requests_reset="2020-01-01T00:00:30Z",
        date="Wed, 01 Jan 2020 00:00:00 GMT",
    ) == [("requests", 9, 2, 30)]
    assert read(
        x_ratelimit_limit="9",
        x_ratelimit_remaining="2",
        x_ratelimit_reset="1577836805000",
        date="Wed, 01 Jan 2020 00:00:00 GMT",
    ) == [("requests", 9, 2, 5)]
    assert (
        read(
            x_ratelimit_limit_tokens="-1",
            x_ratelimit_remaining_tokens="-1",
            x_ratelimit_reset_tokens="0",
        )
        == []
    )
    assert (
        read(
            x_ratelimit_limit_tokens="9",
            x_ratelimit_remaining_tokens="2",
            x_ratelimit_reset_tokens="soon",
        )
        == []
    )


def test_a_reply_that_did_some_work_is_not_taken_for_an_unbilled_one(project, server):
    reply = completion("Part")
    reply["choices"][0]["error"] = {"code": 429}
    at_first(server, lambda: reply)
    project.suite(server.model(**PRICED), 1)
    assert (project.run(code=1)["spend"]["cost_usd"], len(server.requests)) == (None, 1)


def test_an_overload_before_anthropic_has_said_anything_is_sent_again(project, server):
    start = next(message_events(message("q0", output_tokens=1)))
    at_first(
        server,
        lambda: named_events(start, {"type": "error", "error": {"type": "overloaded_error"}}),
    )
    project.suite(model_of(server, "messages", stream=True), 1)
    project.run(code=0)


def test_a_case_that_an_error_echoes_exhausts_no_quota(project, server):
    at_first(
        server,
        lambda: refusing(
            403, {"message": "Flagged.", "metadata": {"input": "insufficient balance"}}
        ),
    )
    project.suite(server.model(), 2, concurrency=1)
    assert project.run(code=1)["status"] == "complete"


def test_a_case_that_is_always_refused_ends_in_its_error(project, server, monkeypatch):
    monkeypatch.setattr("truegate.engine.spend.outages._PATIENCE_SECONDS", 0.2)
    server.reply = lambda seen: refusing() if seen.prompt == "q0" else completion(seen.prompt)
    project.suite(server.model(), 2, concurrency=1)
    assert "turned every call away" in project.run(code=1)["reasons"][0]["message"]
    assert (
        "1 passed, 0 failed, 1 indeterminate"
        in project.cli("resume", "--confirm-paid", code=1).stdout
    )


def test_a_cost_over_the_worst_case_is_learnt_past_a_429_and_kept_for_a_resume(project, server):
    dear = completion("q0")
    dear["usage"]["cost"] = 0.03
    server.reply = lambda seen: refusing() if seen.number == 1 else dear
    project.suite(server.model(**PRICED), 20)
    assert project.run("--max-cost", 0.05, code=1)["spend"]["cost_usd"] == 0.03
    project.cli("resume", "--confirm-paid", code=1)
    assert len(server.requests) == 2
