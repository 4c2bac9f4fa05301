import json
import subprocess
import sys
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.policy.making import KEY, local, rule
from tests.project import ROOT
from truegate import Refused, evaluate_policy

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("settings", "text", "matches"),
    [
        ({"pattern": "drop table"}, "please DROP Table x", True),
        ({"pattern": "drop table", "case_sensitive": True}, "DROP Table", False),
        ({"pattern": "пароль"}, "мой ПАРОЛЬ", True),
        ({"pattern": "cl\xe9 secr\xe8te"}, "CLE\u0301 secre\u0300te", True),
        ({"pattern": "cle\u0301", "match": "equals"}, "cl\xe9", True),
        ({"pattern": "a.c"}, "abc", False),
        ({"pattern": "rm", "match": "equals"}, "RM", True),
        ({"pattern": "rm", "match": "equals"}, "rm\n", True),
        ({"pattern": "rm", "match": "equals"}, "form", False),
        ({"pattern": r"x|\d{3}", "match": "regex"}, "a 123", True),
        ({"pattern": "y|x", "match": "regex"}, "X", True),
        ({"pattern": "(a+)+$", "match": "regex"}, "a" * 50_000 + "!", False),
        ({"pattern": "key"}, "\ud83d \0 key", True),
        ({"pattern": "key"}, "", False),
        ({"pattern": "key", "enabled": False}, "key", False),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_a_rule_matches_as_its_settings_say(settings, text, matches):
    decision = evaluate_policy(local(rule("r") | settings), text)
    assert (decision.action, decision.indeterminate) == ("block" if matches else "allow", False)


# A rule refuses a backspace, and a line break at its end.
PATTERNS = st.text(min_size=1, max_size=3).filter(lambda it: "\b" not in it and it[-1] != "\n")


@given(PATTERNS, st.text(), st.booleans())
def test_literal_rules_agree_with_python(pattern, text, planted):
    text += pattern * planted
    policy = local(
        rule(pattern, id="in", case_sensitive=True),
        rule(pattern, id="is", match="equals", case_sensitive=True),
    )
    found = [match.id for match in evaluate_policy(policy, text).rules]
    spellings = {pattern, normalize("NFC", pattern), normalize("NFD", pattern)}
    assert found == ["in"] * any(it in text for it in spellings) + ["is"] * (text in spellings)


@pytest.mark.parametrize("value", [{"a": [{"b": ("x", KEY)}]}, {"a": {KEY: 1}}, [[[KEY]]]])
def test_all_text_reaches_every_string_and_key(value):
    assert evaluate_policy(local(rule("PRIVATE KEY")), value).action == "block"


def test_all_text_never_joins_two_strings():
    policy = local(rule(r"drop\W*table", match="regex"))
    assert evaluate_policy(policy, ["drop", "table"]).action == "allow"


def test_raw_json_sees_structure_and_numbers():
    policy = local(rule('"admin":true,"é":7', scope="raw_json"))
    assert evaluate_policy(policy, {"admin": True, "é": 7}).action == "block"
    assert evaluate_policy(policy, '{"admin":true,"é":7}').action == "block"
    assert evaluate_policy(policy, {"admin": False, "é": 7}).action == "allow"


@pytest.mark.parametrize(
    ("value", "matches"),
    [
        ({"tool": "shell"}, True),
        ({"step": {"toolName": "shell"}}, True),
        ({"tool_calls": [{"function": {"name": "shell", "arguments": "{}"}}]}, True),
        ({"content": [{"type": "tool_use", "name": "shell"}]}, True),
        ({"method": "tools/call", "params": {"name": "shell"}}, True),
        ({"name": "shell", "args": {}}, True),
        ({"name": "shell", "kwargs": {}}, True),
        ({"tools": ["search", "shell"]}, True),
        ({"toolCalls": [{"name": "shell"}]}, True),
        ({"type": "tool-call", "Name": "shell"}, True),
        ({"type": "TOOL_CALL_START", "toolCallName": "shell"}, True),
        ({"role": "tool", "name": "shell"}, True),
        ({"role": "user", "name": "shell"}, False),
        ({"tool": "search", "arguments": {"name": "shell"}}, False),
        ({"user": {"name": "shell", "type": []}}, False),
        ("shell", False),
    ],
)
def test_tool_name_finds_the_name_of_a_tool_and_no_other(value, matches):
    policy = local(rule("shell", match="equals", scope="tool_name"))
    assert bool(evaluate_policy(policy, value).rules) == matches


def test_the_strictest_rule_decides_and_nothing_found_is_quoted():
    policy = local(rule(r"sk-\w+", "review", id="token", match="regex"), rule(KEY, id="key"))
    decision = evaluate_policy(policy, f"sk-canary {KEY}")
    assert (decision.action, decision.reason) == ("block", "the policy rule 'key' matched")
    assert [match.id for match in decision.rules] == ["token", "key"]
    assert "canary" not in repr(decision) and "BEGIN" not in repr(decision)


def test_application_rules_are_pooled_with_the_policys():
    policy, own = local(rule("a", "review", id="same")), [rule("b", id="same")]
    decision = evaluate_policy(policy, "a b", application_rules=own)
    assert decision.action == "block"
    assert [match.source for match in decision.rules] == ["policy", "application"]
    own[0]["enabled"] = False
    assert evaluate_policy(policy, "a b", application_rules=own).action == "review"


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ([rule("a", "allow")], "0.action"),
        ([rule("a"), rule("a")], "two rules"),
        ([object()], "application_rules"),
        (rule("a"), "expected a list"),
    ],
)
def test_bad_application_rules_are_refused(rules, said):
    with pytest.raises(Refused, match=said):
        evaluate_policy(local(), "x", application_rules=rules)


def test_a_path_is_no_policy():
    with pytest.raises(TypeError, match="load_policy"):
        evaluate_policy("policy.yaml", "x")


@given(JSON.filter(lambda it: not isinstance(it, str)))
def test_the_size_limit_is_exact(value):
    size = len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())
    assert not evaluate_policy(local(limits={"max_bytes": size}), value).indeterminate
    if size > 1:
        assert evaluate_policy(local(limits={"max_bytes": size - 1}), value).indeterminate


def _unreadable():
    cycle, doubling = [], ["x"]
    cycle.append(cycle)
    for _ in range(30):
        doubling = [doubling] * 8
    return {
        "max_bytes": "é" * 501,
        "max_depth": cycle,
        "larger": doubling,
        "bytes value": {"file": KEY.encode()},
        "two keys": {1: "a", "1": "b"},
    }


@pytest.mark.parametrize(("mode", "action"), [("closed", "block"), ("open", "allow")])
@pytest.mark.parametrize("said", _unreadable())
def test_input_that_cannot_be_read_whole_is_indeterminate(mode, action, said):
    policy = local(rule("z"), fail_mode=mode, limits={"max_bytes": 1000})
    decision = evaluate_policy(policy, _unreadable()[said])
    assert (decision.action, decision.indeterminate) == (action, True)
    assert said in decision.reason


def test_the_depth_limit_is_exact():
    policy = local(limits={"max_depth": 2})
    assert not evaluate_policy(policy, {"a": ["x"]}).indeterminate
    assert evaluate_policy(policy, {"a": [["x"]]}).indeterminate


def test_a_local_decision_loads_no_store_no_http_and_no_event_loop():
    script = """
import sys, threading, truegate
policy = truegate.load_policy(sys.argv[1])
print(truegate.evaluate_policy(policy, sys.argv[2]).action, threading.active_count())
heavy = {"sqlalchemy", "aiohttp", "asyncio", "truegate.store", "truegate.engine", "rich"}
print(heavy & set(sys.modules))
"""
    argv = [sys.executable, "-c", script, ROOT / "examples/policy/balanced.yaml", KEY]
    assert subprocess.check_output(argv, text=True).split() == ["block", "1", "set()"]
