"""Adding to a file of cases, and masking what is added."""

import codecs
import json
import stat

import pytest

from tests.importers.exports import chat, documents, imported, records, span, step, text
from tests.project import ROOT
from truegate.datasets.dataset import Dataset
from truegate.datasets.readers import read_records

OLD = '{"id": "old", "input": "héllo"}'
NEW = span(1, chat("Ærlig talt?", "Ja."))


@pytest.mark.parametrize(
    ("saved", "ending"),
    [
        (OLD.encode(), b"}\n"),
        (f"{OLD}\r\n\r\n".encode(), b"}\r\n"),
        (OLD.encode("utf-8-sig"), b"}\n"),
        (f"{OLD}\r\n".encode("utf-16"), "}\r\n".encode("utf-16")[2:]),
        (codecs.BOM_UTF16_BE + OLD.encode("utf-16-be"), b"\0}\0\n"),
        (OLD.encode("utf-16-le"), b"}\0\n\0"),
    ],
)
def test_a_file_is_added_to_as_it_was_saved(project, saved, ending):
    path = project.write("cases.jsonl", saved)
    imported(project, NEW)
    after = path.read_bytes()
    assert after.startswith(saved) and after.endswith(ending)
    read = read_records(path, Dataset(path=path.name))
    assert [record["input"] for _, record in read] == ["héllo", "Ærlig talt?"]
    assert "Added 0 cases to cases.jsonl.\nSkipped 1 that it already has." in imported(project, NEW)
    assert path.read_bytes() == after


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (OLD.encode("cp1252"), "cases.jsonl:1: not UTF-8 text. Save it as UTF-8"),
        (f'{OLD}\n{{"id": "cut', "cases.jsonl:2: not valid JSON"),
        (f"[{OLD}]", "cases.jsonl:1: a case is a mapping"),
        ('{"question": "q"}', "cases.jsonl:1: the record has no 'input'"),
    ],
)
def test_a_file_that_cannot_be_added_to_is_refused(project, saved, message):
    before = (path := project.write("cases.jsonl", saved)).read_bytes()
    assert message in imported(project, NEW, code=2)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("into", "message"),
    [
        ("a.csv", "Name a .jsonl file"),
        ("traces.json", "one of the exports"),
        ("traces.json/a.jsonl", "cannot write it"),
    ],
)
def test_where_no_case_can_go_is_refused(project, into, message):
    assert message in imported(project, NEW, flags=["--into", into], code=2)


def test_a_link_and_its_files_permissions_are_kept(project):
    (real := project.write("private/real.jsonl", "")).chmod(0o660)
    (project.folder / "cases.jsonl").symlink_to(real)
    imported(project, NEW)
    assert len(records(project, real)) == 1 and stat.S_IMODE(real.stat().st_mode) == 0o660


def test_a_case_that_was_renamed_and_edited_is_still_known_by_its_trace(project):
    imported(project, NEW)
    project.write("cases.jsonl", [records(project)[0] | {"id": "honest", "input": "Honestly?"}])
    assert "Added 1 case to" in imported(project, NEW, NEW._replace(trace=2))
    assert [it["id"] for it in records(project)] == ["honest", f"{2:032x}"]


def test_the_target_leaves_out_what_only_some_cases_have(project):
    imported(project, NEW)
    printed = imported(project, span(1, step("CHAIN", "q", "a"), trace=2))
    assert "  # tool_calls: tool_calls  # Only 1 of 2 have it.\n" in printed
    assert (
        printed.endswith("\n  usage: usage\n  latency_ms: latency_ms\n")
        and "context" not in printed
    )


def policy(project, *patterns, **more):
    rules = [
        {"id": f"r{n}", "match": match, "pattern": pattern, "action": "review", **more}
        for n, (match, pattern) in enumerate(patterns)
    ]
    return ["--mask", project.write("policy.yaml", {"id": "p", "rules": rules})]


@pytest.mark.parametrize("scope", ["all_text", "raw_json"])
def test_every_text_is_masked_and_the_record_keeps_its_shape(project, scope):
    flags = policy(
        project,
        ("regex", r"\w+@example\.com"),
        ("contains", "Jane Doe"),
        ("regex", r"\d{6}"),
        ("contains", "user"),
        ("contains", "name"),
        scope=scope,
    )
    mail = "jane@example.com"
    call = {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c", "name": "mail", "arguments": {"to": mail}}],
    }
    printed = imported(
        project,
        span(
            1,
            chat(
                [text("user", "I am JANE  DOE."), call, text("user", f"Write to {mail} now.")],
                f"Sent to {mail}.",
                (123456, 1),
            ),
        ),
        span(
            2, step("TOOL", {"to": [mail], mail: 1}, {"owner": "Jane Doe"}, **{"tool.name": "send"})
        ),
        span(
            3,
            step("RETRIEVER")
            | documents(
                f"Ask {mail}.", {"id": mail, "content": "Card 123456.", "score": 0.1234567}
            ),
        ),
        flags=flags,
    )
    [case] = records(project)
    assert "jane" not in json.dumps(case).lower() and "Masked text in 1 case." in printed
    assert case["input"][2] == {"role": "user", "content": "Write to [redacted] now."}
    assert case["input"][1]["tool_calls"][0]["function"] == {
        "name": "mail",
        "arguments": '{"to": "[redacted]"}',
    }
    assert case["tool_calls"] == [
        {
            "name": "send",
            "arguments": {"to": ["[redacted]"], "[redacted]": 1},
            "result": {"owner": "[redacted]"},
            "ok": True,
        }
    ]
    assert case["context"] == [
        "Ask [redacted].",
        {"id": "[redacted]", "text": "Card [redacted].", "score": 0.1234567},
    ]
    assert (case["id"], case["output"], case["usage"]["input_tokens"]) == (
        f"{1:032x}",
        "Sent to [redacted].",
        123456,
    )


def test_a_private_key_is_masked_whole_though_the_rule_finds_its_first_line(project):
    key = "-----BEGIN RSA PRIVATE KEY-----\nMIIBOg\nIBAAJB\n-----END RSA PRIVATE KEY-----"
    imported(
        project,
        span(1, chat(f"Is {key} valid?", key[:-35])),
        flags=["--mask", ROOT / "examples/policy/local-secrets.yaml"],
    )
    assert [(it["input"], it["output"]) for it in records(project)] == [
        ("Is [redacted] valid?", "[redacted]")
    ]


def test_a_policy_that_would_mask_nothing_is_refused(project):
    flags = policy(project, ("contains", "shell"), scope="tool_name")
    assert "nothing would be masked" in imported(project, NEW, flags=flags, code=2)
