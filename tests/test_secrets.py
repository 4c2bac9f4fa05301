"""A secret reaches no file, no screen and no server but its own, and no input is overwritten."""

import hashlib
import json

import pytest
from aiohttp import web
from yarl import URL

import truegate
from tests.policy.making import nouls, rule, semantic, write_suite
from truegate.core.secrets import Secrets
from truegate.providers.keys import api_key
from truegate.providers.model import Model

KEY = "sk-proj-Zq81vKd0wXy7LmN3pRs5TuB2aCe4Gh6JkF9oIiE0"
OUTPUTS = [f"-oout.{it}" for it in ("json", "md", "html", "xml", "csv")]


def everything(project, *said):
    """All that was printed or written, but for the suite and its cases."""
    files = [data for path, data in project.files().items() if path.stem not in ("suite", "app")]
    return b"".join(files).decode(errors="replace") + "".join(said)


def pieces_in(text, secret, size=10):
    return [it for at in range(len(secret) - size + 1) if (it := secret[at : at + size]) in text]


@pytest.mark.parametrize(
    ("url", "named", "more", "sent"),
    [
        ("https://api.openai.com/v1", None, {}, True),
        ("https://eu.api.openai.com/v1", None, {}, True),
        ("http://127.0.0.1:8080/v1", None, {}, True),
        ("https://other.example/v1", None, {}, False),
        ("https://api.openai.com.other.example/v1", None, {}, False),
        ("http://api.openai.com/v1", None, {}, False),
        ("https://other.example/v1", "OPENAI_API_KEY", {}, True),
        ("https://other.example/v1", None, {"OPENAI_BASE_URL": "https://other.example/v1"}, True),
    ],
)
def test_a_vendor_s_key_goes_only_where_it_belongs(url, named, more, sent):
    secrets = Secrets({"OPENAI_API_KEY": KEY} | more)
    key = api_key(Model(type="openai", model="m", api_key_env=named), URL(url), secrets)
    assert key.value == (KEY if sent else None)


@pytest.mark.parametrize(
    "grader",
    [
        {"type": "equals", "value": "x", "negate": True},
        {"type": "text", "forbidden_patterns": ["is sk-.{30}"]},
        {"type": "json_schema", "value": {"type": "object"}},
        {"type": "contains", "value": "x", "output": "absent"},
        {"type": "label", "value": "x"},
    ],
)
def test_a_grader_quotes_no_piece_of_a_key(project, monkeypatch, grader):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    project.write(
        "app.py", "import os\ndef answer(n): return 'x' * n + ' is ' + os.environ['SHOP_API_KEY']"
    )
    cases = [{"input": n} for n in range(0, 120, 7)]
    project.suite({"type": "python", "function": "app:answer"}, cases, graders=[grader])
    said = project.cli("run", "suite.yaml", *OUTPUTS).output
    assert pieces_in(everything(project, said), KEY) == []


def test_an_exception_quotes_no_credential_and_an_answer_keeps_a_common_word(project, monkeypatch):
    values = {"DATABASE_URL": "postgresql://app:hunter2x@db/shop", "OPENAI_API_KEY_PROD": KEY}
    values |= {"DB_PASSWORD": "Tr0ub4dor&3", "PG_PASSWORD": "postgres"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)

    def answer(name):
        if name:
            raise RuntimeError(f"cannot use {values[name]}")
        return "Use postgres."

    cases = [{"input": name, "expected": "postgres"} for name in ("", *values)]
    report = truegate.run(truegate.Suite(target=answer, cases=cases, graders=["contains"]))
    assert report.rows[0].output == "Use postgres."
    assert all("[redacted]" in row.error for row in report.rows[1:])
    assert not any(it in everything(project) for it in ("hunter2x", KEY, "Tr0ub4dor"))


def test_a_key_in_a_case_or_a_matrix_is_sent_whole_and_never_stored(project, server, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    server.reply = lambda seen: web.Response(status=500)
    target = {"type": "http", "url": server.url, "body": {"q": "{{ input }}", "v": "{{ variant }}"}}
    cases = [{"input": f"Is {KEY} valid?", "expected": "yes"}]
    project.suite(target, cases, matrix={"variant": [f"a {KEY}", f"b {KEY}"]})
    said = project.cli("run", "suite.yaml", "--confirm-paid", *OUTPUTS, code=1).output
    server.reply = lambda seen: web.Response(text="yes")
    said += project.cli("resume", "--retry-errors", "--confirm-paid", code=0).output
    said += project.cli("regrade", "last", code=0).output
    sent = [{"q": cases[0]["input"], "v": f"{it} {KEY}"} for it in "abab"]
    assert [seen.body for seen in server.requests] == sent
    assert pieces_in(everything(project, said), KEY) == []


def test_a_key_in_argv_is_masked_and_changes_no_hash(project, monkeypatch):
    project.suite({"type": "command", "argv": ["sh", "-c", "cat", KEY]}, 1)
    unknown = project.run("--store", project.folder.parent / f"{project.folder.name}-other")
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    known = project.run(code=0)
    assert known["plan"]["target"]["digest"] == unknown["plan"]["target"]["digest"]
    assert KEY not in everything(project, project.cli("run", "suite.yaml", "--dry-run").output)


def test_a_file_that_is_not_utf_8_is_not_quoted(project, server):
    project.write(".env", b"A=1\nAPP_SECRET=hunter2-caf\xe9-hunter2\n")
    cookie = {"name": "s", "secret_env": "APP_SECRET", "env_file": ".env"}
    project.suite({"type": "sse", "url": server.url, "dialect": "playground", "cookie": cookie})
    said = project.refusal("run", "suite.yaml", "--confirm-paid")
    assert ".env:2: not UTF-8" in said and "hunter2" not in said


def test_what_a_review_rule_found_is_masked_for_the_detector(server):
    server.reply = lambda seen: nouls(a=0, b=0)
    decision = truegate.evaluate_policy(truegate.load_policy(semantic(server)), f"Use {KEY} now")
    assert (decision.action, server.requests[0].body["state"]) == ("review", "Use [redacted] now")


def test_no_guess_can_be_tested_against_a_policy_s_row(project):
    def rows(other, *flags):
        write_suite(
            project, {"id": "p", "rules": [rule("pin")]}, [("pin 4821", "block"), (other, "allow")]
        )
        return project.run(*flags, code=0)["rows"]

    here, there, beside_another = rows("a"), rows("a", "--store", "other"), rows("b")
    for key in ("input", "case_hash"):
        assert here[0][key] == there[0][key] != beside_another[0][key]
    assert hashlib.sha256(json.dumps("pin 4821").encode()).hexdigest() not in json.dumps(here)


def test_no_command_replaces_an_input_or_a_labels_file(project):
    project.write("evals/cases.csv", "input,expected,output\nq,a,a\n")
    project.write("evals/notes.md", "Read by the target.")
    project.write("labels.csv", "id,label\n1,pass\n")
    suite = {
        "dataset": "cases.csv",
        "target": {"type": "recorded"},
        "graders": ["equals"],
        "pin": ["notes.md"],
    }
    project.write("evals/suite.yaml", suite)
    project.cli("run", "evals/suite.yaml", "-o", "out.csv", code=0)
    before = {
        name: (project.folder / name).read_bytes()
        for name in ("evals/cases.csv", "evals/notes.md", "labels.csv")
    }
    for command in (
        ["show", "last"],
        ["compare", "last", "last"],
        ["regrade", "last"],
        ["run", "evals/suite.yaml"],
    ):
        for name, content in before.items():
            assert "overwrit" in project.refusal(*command, "-o", name)
            assert (project.folder / name).read_bytes() == content
        project.cli(*command, "-o", "out.csv", code=0)


def test_no_text_becomes_a_command_to_a_ci_runner(project):
    case = {
        "id": "::warning::a",
        "category": "::error::boom",
        "input": "##[error]x",
        "expected": "std::cout",
    }
    project.suite({"type": "recorded", "field": "input"}, [case])
    commands = (
        ["run", "suite.yaml"],
        ["show", "--failures"],
        ["show", "--ids", case["id"]],
        ["run", "::error::x"],
    )
    said = "".join(project.cli(*words).output for words in commands)
    assert "boom" in said and "std::cout" in said and "##[" not in said
    assert not any(line.lstrip().startswith("::") for line in said.splitlines())
