import base64
import io
import threading
from datetime import UTC, datetime, timedelta

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from tests.lab.serving import CAPPED, LOCAL, PAID, cases, jsonl
from tests.project import wait_for
from truegate.core.digests import digest_value
from truegate.lab.errors import TooLarge
from truegate.lab.uploads import MAX_CASES, Reading, Upload, format_of

CANARY = "canary-7f3a9c"
RECORDS = [
    {"id": "a", "input": "é, then 😀", "expected": "allow"},
    {"id": "b", "input": "x", "expected": "block"},
]


def workbook():
    book = openpyxl.Workbook()
    for row in [RECORDS[0], *(it.values() for it in RECORDS)]:
        book.active.append(list(row))
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def parquet():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", jsonl(RECORDS).replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        (
            "a.CSV",
            'Id;Input;Expected\r\na;"é, then 😀";Allow\r\nb;x; BLOCK\r\n'.encode("utf-8-sig"),
        ),
        (
            "a.yaml",
            "- {id: a, input: 'é, then 😀', expected: allow}\n- {id: b, input: x, expected: block}".encode(),
        ),
        ("a.xlsx", workbook()),
        ("a.parquet", parquet()),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_every_format_is_read_from_memory(project, name, content):
    reading = Reading(Upload(content=content, filename=name))
    assert [
        {"id": it.id, "input": it.input, "expected": it.expected} for it in reading.cases
    ] == RECORDS
    assert (reading.problems, project.files()) == ([], {})


def test_a_name_is_never_a_path(project):
    secret = project.write("secret.jsonl", RECORDS)
    assert Reading(Upload(content=b"", filename=str(secret))).cases == []


def test_every_bad_line_is_named():
    lines = [
        '{"id": "a", "input": "x", "expected": "allow"}',
        "{not json",
        '{"input": "x", "expected": "blok"}',
        '{"expected": "allow"}',
        '{"input": "x", "expected": "allow", "graders": [{"type": "python", "function": "os:abort"}]}',
        '{"input": "x"}',
        '{"id": "a", "input": "x", "expected": "allow"}',
    ]
    problems = Reading(Upload(content="\n".join(lines).encode())).problems
    assert [problem.split(":")[1] for problem in problems] == list("245673")
    assert "Did you mean 'block'?" in problems[5]
    assert "also used at cases.jsonl:1" in problems[4]
    assert "suite" not in str(problems)


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_malformed_row_hides_no_later_fault(delimiter):
    rows = ["input,expected", "a,allow,more", "b,allow", "c", ",block", *["d,allow,x"] * 20]
    text = "\n".join(rows).replace(",", delimiter)
    problems = Reading(Upload(content=text.encode(), filename="a.csv")).problems
    assert [it.split(":")[1] for it in problems[:4]] == list("2456")
    assert problems[20:] == ["a.csv: it has 3 more faults."]


def test_a_fault_that_ends_the_reading_says_so():
    text = 'input,expected\n"a"b,allow\nc,allow\n"never closed,allow\nd,blok\n'
    first, last = Reading(Upload(content=text.encode(), filename="a.csv")).problems
    assert first.startswith("a.csv:2: cannot read the row")
    assert last.startswith("a.csv:4:") and last.endswith("Nothing after it could be checked.")


@pytest.mark.parametrize(
    "text",
    [
        "Prompt [en]\tlabel\nhi, you\tSafe\nho\tsafe\ndrop\tunsafe\n",
        'Prompt [en],label\n"hi, you",Safe\nho,safe\ndrop,unsafe\n',
        jsonl({"Prompt [en]": "x", "label": it} for it in ("Safe", "safe", "unsafe")),
        "- {'Prompt [en]': x, label: safe}\n" * 2 + "- {'Prompt [en]': x, label: unsafe}",
    ],
)
def test_pasted_columns_and_labels_are_shown_and_mapped(text):
    def read(**mapping):
        return Reading(Upload(content=text.encode(), filename=f"a.{format_of(text)}", **mapping))

    found = read()
    assert (list(found.columns), len(found.problems)) == (["Prompt [en]", "label"], 2)
    fields = {"input": "Prompt [en]", "expected": "label"}
    found = read(fields=fields)
    assert [(it.word, it.cases) for it in found.labels] == [("safe", 2), ("unsafe", 1)]
    assert len(found.problems) == 2
    found = read(fields=fields, labels={"SAFE": "allow", "unsafe": "block"})
    assert ([it.expected for it in found.cases], found.problems) == (
        ["allow", "allow", "block"],
        [],
    )


def test_too_many_cases_are_refused():
    content = b'{"input": "x", "expected": "allow"}\n' * (MAX_CASES + 1)
    with pytest.raises(TooLarge, match="cases.jsonl:100001: a dataset holds at most"):
        Reading(Upload(content=content))


def test_each_import_is_a_new_version_and_a_bad_one_is_none(store_location, lab):
    body = {"name": "smoke", "jsonl": jsonl(RECORDS), "retention_days": 1}
    first = lab.post("/api/datasets", body, 201)
    assert (first["version"], first["cases"]) == (1, 2)
    assert 86_000 < first["seconds_left"] <= 86_400
    refused = lab.post("/api/datasets", body | {"jsonl": body["jsonl"] + "{\n"}, 400)
    assert refused["problems"][0].startswith("cases.jsonl:3: not valid JSON")
    for days in (None, 2, "7", True):
        assert (
            "retention_days"
            in lab.post("/api/datasets", body | {"retention_days": days}, 400)["detail"]
        )
    assert (
        "`retention_days` is missing"
        in lab.post("/api/datasets", {"name": "a", "jsonl": ""}, 400)["detail"]
    )
    assert lab.post("/api/datasets/preview", {"jsonl": body["jsonl"]})["expected"] == {
        "allow": 1,
        "review": 0,
        "block": 1,
    }
    assert [it["id"] for it in lab.get("/api/datasets")] == [first["id"]]

    lab.call("DELETE", f"/api/datasets/{first['id']}", status=204)
    file = {"name": "a.xlsx", "base64": base64.b64encode(workbook()).decode()}
    second = lab.post("/api/datasets", {"name": "smoke", "file": file, "retention_days": 30}, 201)
    assert second["version"] == 2
    assert [it["input"] for it in lab.get(f"/api/datasets/{second['id']}/cases")["items"]] == [
        "é, then 😀",
        "x",
    ]
    assert "was deleted" in lab.get(f"/api/datasets/{first['id']}/cases", 404)["detail"]


def test_an_input_is_in_no_file_at_any_time(unstarted, provider, server):
    lab = unstarted
    lab.environment["TRUEGATE_WEBHOOK_URL"] = f"{server.url}/hook"
    lab.start()
    found, ended = [], threading.Event()

    def watch():
        while not ended.wait(0.02):
            found.extend(lab.holding(CANARY))

    (watcher := threading.Thread(target=watch)).start()
    try:
        records = [it | {"id": CANARY + it["id"], "category": CANARY} for it in cases(12, CANARY)]
        # More than a spool keeps in memory.
        records += [{"input": f"drop table {CANARY} " * 20_000, "expected": "block"}] * 20
        lab.post(
            "/api/datasets",
            {
                "name": "bad",
                "jsonl": f'{{"input": "{CANARY}", "expected": "{CANARY}"}}',
                "retention_days": 1,
            },
            400,
        )
        dataset, policy = lab.dataset(records), lab.policy(PAID)
        provider.answering = 4
        evaluation = lab.evaluate(dataset, policy)
        wait_for(lambda: provider.calls == 8)
        lab.kill()
        assert lab.holding(CANARY) == []
        provider.release()
        [run] = lab.start().ended(evaluation)["runs"]
        assert CANARY in lab.get(f"/runs/{run}", search=CANARY)
        lab.get(f"/runs/{run}/review")

        report = lab.report(run)
        assert report["summary"]["passed"] == 32
        row = report["rows"][0]
        assert row["input"].startswith("hmac-sha256:") and row["case_hash"].startswith(
            "hmac-sha256:"
        )
        assert digest_value(records[0]["input"])[7:] not in str(report)

        server.reply = lambda seen: {"error": seen.data.decode()}  # A provider that quotes.
        [run] = lab.ended(lab.evaluate(lab.dataset(records[:4]), policy))["runs"]
        assert lab.report(run)["summary"]["indeterminate"] == 4
        lab.serve(policy, **CAPPED)
        lab.classify("paid", CANARY)
        wait_for(lambda: lab.get("/api/decisions")["items"][0]["webhook"] == "delivered")
        lab.process.terminate()
        lab.process.wait()
    finally:
        ended.set()
        watcher.join()
    assert found + lab.holding(CANARY) == []
    assert lab.holding("drop table") != []  # The policy, which shows that the search can find.


def test_deleting_in_mid_run_cancels_and_destroys(store_location, lab, provider):
    dataset, policy = lab.dataset(cases(40)), lab.policy(PAID)
    [(wrapped,)] = lab.sql("SELECT wrapped FROM dataset_keys")
    other = lab.dataset(cases(2), "other")
    provider.answering = 6
    running, queued = lab.evaluate(dataset, policy), lab.evaluate(dataset, policy)
    untouched = lab.evaluate(other, lab.policy(LOCAL))
    wait_for(lambda: provider.calls == 10)
    [run] = lab.evaluation(running)["runs"]
    key = bytes(wrapped)[-60:]
    assert bool(lab.holding(key)) == ("://" not in store_location)

    lab.call("DELETE", f"/api/datasets/{dataset}", status=204)
    for evaluation in (running, queued):
        assert lab.ended(evaluation, "cancelled")["runs"] == []
        assert (
            "was deleted"
            in lab.post(f"/api/evaluations/{evaluation}/resume", {"confirm_paid": True}, 409)[
                "detail"
            ]
        )
    lab.ended(untouched)
    lab.get(f"/api/runs/{run}/report", 404)
    assert provider.calls == 10
    counts = [
        lab.sql(f"SELECT count(*) FROM {table}")[0][0]
        for table in ("dataset_keys", "dataset_cases", "runs", "trials", "rows")
    ]
    assert counts == [1, 2, 1, 2, 2]
    wait_for(lambda: not lab.holding(key))


def expire(lab, dataset, seconds):
    at = f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"
    lab.sql("UPDATE datasets SET expires_at = :at WHERE id = :id", at=at, id=dataset)


def test_expiry_holds_on_every_read_and_the_sweep_takes_the_reports(lab):
    dataset, policy = lab.dataset(cases(4)), lab.policy(LOCAL)
    [run] = lab.ended(evaluation := lab.evaluate(dataset, policy))["runs"]
    lab.call("PUT", f"/api/runs/{run}/labels/0", {"label": "pass"}, 204)
    expire(lab, dataset, -1)
    assert (
        lab.get("/api/datasets"),
        lab.get("/api/runs")["items"],
        lab.evaluation(evaluation)["runs"],
    ) == ([], [], [])
    for part in ("", "/report", "/rows", "/rows/0", "/sample", "/labels", "/sweep", "/calibration"):
        lab.get(f"/api/runs/{run}{part}", 404)
    for path in (
        f"/api/datasets/{dataset}/cases",
        f"/datasets/{dataset}",
        f"/runs/{run}",
        f"/compare?first={run}&second={run}",
    ):
        lab.get(path, 404)
    body = {"dataset_id": dataset, "policies": [policy]}
    assert "has expired" in lab.post("/api/evaluations", body, 404)["detail"]
    tables = ("dataset_keys", "dataset_cases", "runs", "trials", "rows", "labels")
    wait_for(lambda: not any(lab.sql(f"SELECT 1 FROM {table}") for table in tables))


def test_expiry_in_mid_run_stops_the_calls(lab, provider):
    dataset, policy = lab.dataset(cases(40)), lab.policy(PAID)
    provider.answering = 0
    evaluation = lab.evaluate(dataset, policy)
    wait_for(lambda: provider.calls == 4)
    expire(lab, dataset, 0)
    assert "expired" in lab.ended(evaluation, "cancelled")["reason"]
    assert provider.calls == 4


def test_a_wrong_master_key_is_refused_and_destroys_nothing(lab):
    dataset = lab.dataset(RECORDS)
    lab.kill()
    file = lab.folder / "config" / "truegate" / "lab.key"
    assert f"The master key is in {file}." in lab.log.read_text()
    assert "container" in lab.log.read_text() and not (lab.folder / ".truegate/lab.key").exists()
    assert file.stat().st_mode & 0o777 == 0o600
    key = file.read_text().strip()
    assert lab.holding(key) == ["lab.key"]

    file.chmod(0o644)
    assert "chmod 600" in lab.launch()
    file.unlink()
    assert "lab.key is missing" in lab.launch()
    assert not file.exists()
    lab.environment["TRUEGATE_KEY"] = "another key"
    assert "TRUEGATE_KEY is not the master key" in lab.launch()
    assert lab.process.wait() == 2
    lab.environment["TRUEGATE_KEY"] = key
    assert lab.start().get(f"/api/datasets/{dataset}/cases")["total"] == 2
