"""Input past a limit is refused, and large input within them takes linear work."""

import gzip
import json
import resource
import zipfile

import openpyxl
import pyarrow
import pytest
from aiohttp import web
from pyarrow import parquet

import truegate
from tests.graders.grading import graded
from truegate.core.report import Rows

HUGE = 17 * 2**20
SHEET = (
    '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
    '<row r="1"><c t="inlineStr"><is><t>input</t></is></c></row>'
    '<row r="2"><c t="inlineStr"><is><t>@</t></is></c></row></sheetData></worksheet>'
)


def workbook(path, size):
    """With one cell of `size` characters, which no spreadsheet library would write."""
    openpyxl.Workbook().save(empty := path.with_name("empty.xlsx"))
    before, after = SHEET.encode().split(b"@")
    with (
        zipfile.ZipFile(empty) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for name in source.namelist():
            with book.open(name, "w") as part:
                if name.endswith("sheet1.xml"):
                    part.writelines([before, *[b"a" * 2**20] * (size // 2**20), after])
                else:
                    part.write(source.read(name))


def aliases(path):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    path.write_text("\n".join(["a0: &a0 [x]", *lines, "cases: [{input: *a11}]"]))


def parquet_of(size, rows=1):
    def write(path):
        column = pyarrow.DictionaryArray.from_arrays([0] * rows, ["a" * size])
        table = pyarrow.table({"input": column})
        parquet.write_table(table, path, compression="zstd", store_schema=False)

    return write


@pytest.mark.parametrize(
    ("name", "write", "limit"),
    [
        ("cell.csv", lambda path: path.write_text("input\n" + "a" * HUGE), "16 MiB"),
        (
            "lines.csv",
            lambda path: path.write_text('input\n"' + ("a" * 1023 + "\n") * (HUGE // 1024) + '"'),
            "16 MiB",
        ),
        (
            "cells.csv",
            lambda path: path.write_text(
                "input,b\n" + ",".join(['"' + ("a" * 1023 + "\n") * 9000 + '"'] * 2)
            ),
            "16 MiB",
        ),
        ("cell.xlsx", lambda path: workbook(path, HUGE), "16 MiB"),
        ("book.xlsx", lambda path: workbook(path, 520 * 2**20), "512 MiB"),
        ("aliases.yaml", aliases, "2,000,000 values"),
        ("row.parquet", parquet_of(HUGE), "16 MiB"),
        ("rows.parquet", parquet_of(HUGE, rows=200), "16 MiB"),
    ],
)
def test_input_past_a_limit_is_refused_within_a_gigabyte(project, name, write, limit):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    write(project.folder / name)
    project.write(
        "suite.yaml", {"dataset": name, "target": {"type": "recorded"}, "graders": ["equals"]}
    )
    process = project.start("run", "suite.yaml", preexec_fn=cap)
    said = process.communicate(timeout=60)[0]
    assert process.returncode == 2 and said.startswith(name) and limit in said, said[-500:]


def test_a_reply_that_is_nested_too_deep_says_so(project, server):
    body = '{"answer":' + "[" * 101 + "]" * 101 + "}"
    server.reply = lambda seen: web.Response(text=body, content_type="application/json")
    for target in (server.model(), {"type": "http", "url": server.url, "output": "$.answer"}):
        project.suite(target, 1)
        assert "more than 100 levels" in project.run(code=1)["rows"][0]["error"]


def test_a_reply_is_held_to_its_limit_once_unpacked(project, server):
    body = gzip.compress(b"a" * 2**26, 1)
    server.reply = lambda seen: web.Response(body=body, headers={"content-encoding": "gzip"})
    project.suite({"type": "http", "url": server.url}, 1)
    assert "max_reply_bytes" in project.run(code=1)["rows"][0]["error"]


@pytest.mark.parametrize(("last", "status"), [(-1, "pass"), (7.0, "fail")])
def test_many_items_are_checked_for_twins(project, last, status):
    items = [{"n": n, "of": ["a", {"b": n}]} for n in [*range(20_000), last]]
    grader = {"type": "json_schema", "schema": {"type": "array", "uniqueItems": True}}
    assert graded(grader, json.dumps(items)).status == status


def test_many_categories_are_counted_and_sampled(project):
    cases = [
        {"input": "q", "output": "a", "expected": "a", "category": f"k{min(n, 9_999)}"}
        for n in range(12_000)
    ]
    project.suite({"type": "recorded"}, cases)
    report = truegate.run("suite.yaml", sample=10_500)
    assert (len(report.summary.categories), report.summary.passed) == (10_000, 10_500)


def test_rows_are_read_as_far_as_they_are_wanted(project):
    project.suite({"type": "recorded"}, [{"input": "q", "output": "a", "expected": "a"}] * 3_000)
    encoded, read = list(truegate.run("suite.yaml").rows.encoded()), []

    def each():
        for row in encoded:
            read.append(row)
            yield row

    rows = Rows(each, len(encoded))
    assert ([row.case_id for row in rows[:5]], len(read)) == (list("12345"), 5)
    assert [row.case_id for row in reversed(rows)] == [str(n) for n in range(3_000, 0, -1)]
    assert len(read) < 20 * 3_000
    ids = [row.case_id for row in rows]
    for part in (slice(9, 2, -3), slice(-4, None), slice(5, 5), slice(None, None, 700)):
        assert [row.case_id for row in rows[part]] == ids[part]
