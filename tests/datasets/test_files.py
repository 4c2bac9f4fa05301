"""Files as people save them give the same cases as a clean file, or a message with the cause."""

import csv
import datetime
import io
import json
import zipfile

import openpyxl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from truegate import Refused
from truegate.datasets.cases import read_cases
from truegate.datasets.dataset import MAX_RECORD_CHARACTERS, Dataset, Fields
from truegate.datasets.readers import read_records

CLEAN = [("a", "héllo, 世界", "7"), ("b", 'two\nlines; "quoted"', "x")]
RECORDS = [dict(zip(("id", "input", "expected"), case, strict=True)) for case in CLEAN]


def load(path, fields=None, **settings):
    dataset = Dataset(path=path.name, fields=Fields(**fields or {}), **settings)
    return [case for _, case in read_cases(read_records(path, dataset), dataset.fields)]


def essentials(path, **settings):
    return [(case.id, case.input, case.expected) for case in load(path, **settings)]


def refusal(path, **settings):
    with pytest.raises(Refused) as caught:
        load(path, **settings)
    return str(caught.value)


def table(rows, delimiter=",", end="\r\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows(rows)
    return text.getvalue()


HEADER = ("id", "input", "expected")
LINES = [json.dumps(record) for record in RECORDS]
SAVED = {
    "clean.jsonl": "\n".join(LINES),
    "windows.jsonl": "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
    "joined.ndjson": "".join(f"\ufeff{line}\n" for line in LINES),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.JSON": "\ufeff" + json.dumps({"about": [1], "cases": RECORDS, "after": {}}),
    "list.yaml": "".join(f"- {line}\n" for line in LINES),
    "wrapped.yml": "cases:\n" + "".join(f"- {line}\n" for line in LINES),
    "clean.csv": table([HEADER, *CLEAN], end="\n"),
    "excel.csv": "\ufeff"
    + table([("ID", " Input ", "Expected"), CLEAN[0], ("", "", ""), (), CLEAN[1]], ";"),
    "titled.csv": table([("Cases, second draft", "", ""), ("Input",), (), HEADER, *CLEAN], ";"),
    "hint.csv": "sep=;\r\n" + table([HEADER, *CLEAN], ";"),
    "tabs.csv": table([HEADER, *CLEAN], "\t"),
    "spare-columns.tsv": table([("", *row, "", "") for row in (HEADER, *CLEAN)], "\t"),
    "typed.csv": 'id, input, expected\na, "héllo, 世界", 7\nb, "two\nlines; ""quoted""", x\n',
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_cases(project, name):
    assert essentials(project.write(name, SAVED[name])) == CLEAN


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_reads_as_its_csv_would(project):
    rows = [("Title",), (), HEADER, ("a", CLEAN[0][1], 7), (), CLEAN[1]]
    rows += [(3, datetime.date(2024, 2, 1), 0.1 + 0.2)]
    path = workbook(project.folder / "cases.xlsx", notes=[("Read me",)], cases=rows)
    assert essentials(path) == [*CLEAN, ("3", "2024-02-01", "0.3")]


def test_a_workbook_with_two_sheets_of_cases_is_ambiguous(project):
    path = workbook(project.folder / "c.xlsx", old=[HEADER, CLEAN[0]], new=[HEADER, CLEAN[1]])
    assert "Set `sheet`" in refusal(path)
    assert essentials(path, sheet="new") == CLEAN[1:]
    assert "Did you mean 'new'" in refusal(path, sheet="neww")


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unread(project):
    path = project.folder / "huge.xlsx"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("sheet.xml", "x")
        archive.filelist[0].file_size = 2**30
    assert "unpacks past the limit" in refusal(path)


def test_parquet(project):
    path = project.folder / "cases.parquet"
    parquet.write_table(pyarrow.Table.from_pylist(RECORDS), path)
    assert essentials(path) == CLEAN


BAD = [
    ("a.csv", "id,input,expected\na,hello, world,ok\n", "a.csv:2: 4 cells, but the header has 3"),
    ("a.csv", "id,input,expected,\na,hello, world,ok\n", "a.csv:2: 4 cells, but the header has 3"),
    ("a.csv", 'id,input,expected\n"a\nb",c,d\nb,hi\n', "a.csv:4: 2 cells, but the header has 3"),
    ("a.csv", 'id,input\na,"never closed\nb,hi\n', "a.csv:2: cannot read the row"),
    ("a.csv", "id,input\na, \n", "a.csv:2: 'input' is empty"),
    ("a.csv", "id,input,id\na,b,c\n", "two columns are named 'id'"),
    ("a.csv", "id,input\na,b\nid,input\n", "a.csv:3: the header appears again"),
    ("a.csv", "id,inputs\na,b\n", "Did you mean 'inputs'"),
    ("a.csv", "id,input,enabled\na,b,maybe\n", "Write true or false"),
    (
        "a.csv",
        "input,category\na,safety\nb,Safety.\n",
        "a.csv:3: the category 'Safety.' is 'safety' at a.csv:2",
    ),
    ("a.csv", "\n\n", "holds no cases"),
    ("a.csv", "id,input\na,café\n".encode("cp1252"), "`encoding: cp1252`"),
    ("a.jsonl", '{"input": 1}\n{"input": 2,}\n', "a.jsonl:2: not valid JSON"),
    ("a.jsonl", '"just text"\n', "a.jsonl:1: a case is a mapping"),
    ("a.jsonl", '{"question": "?"}\n', "Choose from: question"),
    ("a.jsonl", '{"id": [1], "input": "?"}\n', "the id must be text"),
    (
        "a.jsonl",
        '{"id":7,"input":1}\n\n{"id":"7","input":2}',
        "a.jsonl:3: the id '7' is also used at a.jsonl:1",
    ),
    ("a.jsonl", '{"input":' + "[" * 200 + "]" * 200 + "}", "nested more than 100"),
    ("a.jsonl", '{"input":' + "[" * 100_000, "nested more than 100"),
    ("a.json", "[" * 100_000, "nested more than 100"),
    ("a.yaml", "[" * 5_000, "nested more than 100"),
    ("a.yaml", "- &a {input: *a}", "nested more than 100"),
    ("a.json", '[\n{"input": 1},\n{"input": oops}]', "a.json:3: not valid JSON"),
    ("a.json", '[{"input": 1}', "not valid JSON"),
    ("a.json", '{"input": 1}\n{"input": 2}', "name a file of JSON lines .jsonl"),
    ("a.json", '{"tests": []}', "expected an array of cases"),
    ("a.yaml", "- input: a\n  input: b\n", "a.yaml:2: the key 'input' appears twice"),
    ("a.yaml", "- input: !!python/object/apply:os.getcwd []\n", "is not supported"),
    ("a.yaml", "- input: a: b\n", "a.yaml:1: not valid YAML"),
    ("a.xlsx", "not a workbook", "cannot read it as a workbook"),
    ("a.parquet", "not parquet", "cannot read it as Parquet"),
    ("a.txt", "hello", "cannot tell its format"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=[it[2] for it in BAD])
def test_a_bad_file_is_refused_with_its_place_and_cause(project, name, content, message):
    assert message in refusal(project.write(name, content))


@pytest.mark.parametrize(
    ("name", "form"),
    [("a.jsonl", '{"input":"%s"}'), ("a.json", '[{"input":"%s"}]'), ("a.csv", "input\n%s")],
)
def test_a_record_past_the_limit_is_refused(project, name, form):
    assert "limit of 16 MiB" in refusal(
        project.write(name, form % ("x" * (MAX_RECORD_CHARACTERS + 1)))
    )


def test_aliases_cannot_expand_without_limit(project):
    levels = "".join(f"l{n}: &l{n} [{f'*l{n - 1},' * 9}]\n" for n in range(1, 12))
    assert "aliases expand" in refusal(project.write("a.yaml", f"l0: &l0 {'x' * 9999}\n{levels}"))


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_the_encoding_setting_reads_other_text(project, encoding):
    path = project.write("a.csv", SAVED["tabs.csv"].encode(encoding))
    assert essentials(path, encoding=encoding) == CLEAN


def test_yaml_keeps_what_people_mean_as_text(project):
    path = project.write(
        "a.yaml", "- &a {id: 007, input: 2024-02-01, expected: no}\n- {<<: *a, id: b}"
    )
    assert essentials(path) == [("007", "2024-02-01", "no"), ("b", "2024-02-01", "no")]


def test_what_python_and_javascript_write_into_json_is_read(project):
    path = project.write(
        "a.jsonl", '{"id": "\\ud83d!", "input": "\\ud83d\\ude00", "expected": NaN}'
    )
    assert essentials(path) == [("\ufffd!", "😀", None)]


def test_fields_map_by_dotted_path(project):
    records = [{"q": {"turns": [{"text": "hi"}]}, "a.b": 1, "a": {"b": 2}, "meta": {"lang": "en"}}]
    path = project.write("a.jsonl", records)
    fields = {"input": "q.turns.0.text", "expected": "a.b", "tags": {"lang": "meta.lang"}}
    [case] = load(path, fields)
    assert (case.id, case.input, case.expected, case.tags) == ("1", "hi", 1, {"lang": "en"})
    assert load(path, {"input": "."})[0].input == records[0]
    assert "no record has 'metta'" in refusal(path, fields={"input": "q", "category": "metta"})


def test_a_table_holds_tags_graders_and_switches(project):
    rows = [
        ("input", "tags", "tags.area", "enabled", "graders"),
        ("a", "lang=en; smoke", "billing", "FALSE", '{"type": "regex", "value": "a"}'),
        ("b", "", "", "", "number"),
    ]
    first, second = load(project.write("a.csv", table(rows)))
    assert first.tags == {"lang": "en", "smoke": "true", "area": "billing"}
    assert (first.enabled, first.graders) == (False, [{"type": "regex", "value": "a"}])
    assert (second.tags, second.enabled, second.graders) == ({}, True, ["number"])


@given(st.lists(st.text().filter(str.strip), min_size=1), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(tmp_path_factory, inputs, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(table([("id", "input"), *enumerate(inputs)], delimiter).encode())
    assert [case.input for case in load(path)] == inputs


@given(
    st.binary(max_size=40) | st.text('[]{}":,\n-&*!input1 ').map(str.encode),
    st.sampled_from(["csv", "json", "jsonl", "yaml"]),
)
def test_no_bytes_crash_a_reader(tmp_path_factory, content, ending):
    path = tmp_path_factory.getbasetemp() / f"any.{ending}"
    path.write_bytes(content)
    try:
        assert all(case.input is not None for case in load(path))
    except Refused as refused:
        assert path.name in str(refused)
