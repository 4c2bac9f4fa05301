import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from truegate import ToolCall
from truegate.core.secrets import Secrets
from truegate.graders.evidence_pack import MAX_BYTES_A_CHARACTER, evidence_pack, without_url_secrets
from truegate.graders.judge_prompt import sent_size

SECRETS = Secrets({"APP_TOKEN": "canary/0000/0000/0000"})
FILLER = [f"The office on floor {n} has the plants watered by the staff. " * 5 for n in range(300)]


def pack(*results, answer="", case="", budget=12_000):
    return evidence_pack(
        [ToolCall("search", {}, it) for it in results], answer, case, budget, SECRETS
    )


def test_results_that_fit_are_all_there_once_and_in_order():
    calls = [
        ToolCall("search", {"q": "tea"}, "Tea is a leaf."),
        ToolCall("read", {}, {"error": "timeout"}, ok=False),
        ToolCall("search", {}, "Tea is a leaf."),
        ToolCall("ping"),
    ]
    assert evidence_pack(calls, "", "", 1000, SECRETS).splitlines() == [
        '[call 1] search {"q": "tea"}',
        "Tea is a leaf.",
        "[call 2, FAILED] read {}",
        '{"error": "timeout"}',
        "[call 3] search {}",
        "(as an earlier result)",
        "[call 4] ping {}",
    ]


@pytest.mark.parametrize("shape", [list, " ".join, "\n".join, lambda it: json.dumps({"hits": it})])
def test_what_bears_on_the_answer_or_the_case_is_kept_wherever_it_stands(shape):
    facts = ["Refunds take 14 days.", "Warranty claims need a receipt."]
    result = shape([*FILLER[:200], facts[0], *FILLER[200:], facts[1]])
    found = pack(
        result, answer="The refunds take thirty days.", case="And the warranty?", budget=1200
    )
    assert 0 < found.index(facts[0]) < found.index(facts[1])
    assert found.endswith("are left out.]")


def test_many_passages_on_one_claim_do_not_crowd_out_the_only_one_on_another():
    many = [f"Express shipping costs nine euros to zone {n}. " + "x" * 300 for n in range(20)]
    answer = "Express shipping costs nine euros. Returns are free."
    found = pack([*many, *FILLER, "Returns cost five. " + "x" * 300], answer=answer, budget=1500)
    assert "Returns cost five" in found
    assert "Express shipping" in found


def test_overlap_is_found_in_a_script_without_spaces():
    result = [f"第{n}号会议室今天下午开放。" * 20 for n in range(100)] + ["退款需要十四天。"]
    assert "退款需要十四天" in pack(result, answer="您的退款需要三十天", budget=1000)


def test_a_record_stays_whole():
    rows = [{"sku": f"item{n}", "price": n} for n in range(2000)]
    assert '{"sku": "item1234", "price": 1234}' in pack(rows, answer="item1234", budget=1000)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("https://me:canary@h.test/a?sig=canary#canary", "https://h.test/a"),
        ("See [a](https://h.test/a?k=canary), then b.", "See [a](https://h.test/a), then b."),
        ("HTTPS://canary@h.test:8443/a;jsessionid=canary", "HTTPS://h.test:8443/a"),
        ("postgres://me:can@ar/y?#@db.test/app", "postgres://db.test/app"),
        ("redis://:canary@[::1]:6379/0", "redis://[::1]:6379/0"),
        ("https://a.test/web/https://me:canary@b.test/", "https://a.test/web/https://b.test/"),
        (r'{"u": "https:\/\/me:canary@h.test\/a?k=canary", ', r'{"u": "https:\/\/h.test\/a", '),
        ("GET /files/a?token=canary failed", "GET /files/a failed"),
        (
            "https://h.test:8080/@ada, ada@h.test. Why?",
            "https://h.test:8080/@ada, ada@h.test. Why?",
        ),
    ],
)
def test_a_url_loses_its_credentials_and_query(text, left):
    assert without_url_secrets(text) == left


def test_urls_are_stripped_wherever_they_hide():
    url = "https://me:canary@h.test/a?k=canary"
    escaped = json.dumps({"u": url}).replace("?", "\\u003f").replace("@", "\\u0040")
    found = evidence_pack([ToolCall("get", {"url": url}, {url: [escaped]})], "", "", 1000, SECRETS)
    assert (found.count("https://h.test/a"), "canary" in found) == (3, False)


def test_a_key_is_redacted_however_a_result_escapes_it():
    assert pack(r'{"k": "canary\/0000\/0000\/0000"}').endswith('{"k": "[redacted]"}')


TEXTS = st.builds(str.__mul__, st.text(max_size=12), st.integers(1, 150))
VALUES = st.recursive(
    TEXTS | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=8,
)
CALLS = st.lists(st.builds(ToolCall, TEXTS, VALUES, VALUES, st.booleans()), max_size=8)


@given(CALLS, TEXTS, st.integers(1000, 3000))
def test_no_pack_is_over_its_budget(calls, answer, budget):
    found = evidence_pack(calls, answer, "", budget, SECRETS)
    assert len(found) <= budget
    assert sent_size(found) <= len(found) * MAX_BYTES_A_CHARACTER


def test_the_pack_is_the_same_in_every_process():
    program = (
        "from truegate import ToolCall; from truegate.graders.evidence_pack import evidence_pack\n"
        "from truegate.core.secrets import Secrets\n"
        "rows = [' '.join(f'w{n * k % 97}' for k in range(40)) for n in range(200)]\n"
        "print(evidence_pack([ToolCall('t', {}, rows)], rows[5], rows[9], 2000, Secrets({})))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
    assert len(first) > 1500
