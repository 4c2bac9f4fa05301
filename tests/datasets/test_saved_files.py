"""Files as people save them give what a clean one gives, or a message that names the cause."""

import csv
import datetime
import io
import json

import openpyxl
import pyarrow
import pytest
import xlsxwriter
from pyarrow import parquet

import truegate
from truegate.datasets.cell_formats import as_shown
from truegate.datasets.dataset import Dataset
from truegate.datasets.readers import read_records
from truegate.store.database import locate

RECORDED = {"type": "recorded"}
MARCH = datetime.datetime(2024, 3, 5, 14, 7, 9)


def records(path, **settings):
    return [dict(record) for _, record in read_records(path, Dataset(path=path.name, **settings))]


def run(dataset, grader="contains", **keys):
    return truegate.run(
        truegate.Suite(**{"target": RECORDED} | keys, dataset=dataset, graders=[grader])
    )


def workbook(project, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save("cases.xlsx")
    return project.folder / "cases.xlsx"


@pytest.mark.parametrize(
    ("value", "layout", "shown"),
    [
        (0.15, "0%", "15%"),
        (501, "00000", "00501"),
        (19.9, "0.00", "19.90"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (1234567.891, "#,##0.00", "1,234,567.89"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-3.25, "#,##0.00_);[Red]\\(#,##0.00\\)", "(3.25)"),
        (19.9, "#,##0.00\\ [$€-407]", "19.90 €"),
        (0, '_(* #,##0_);_(* (#,##0);_(* "-"_);_(@_)', "0"),
        (1500000, '0.0,," M"', "1.5 M"),
        (12345, "0.00E+00", "1.23E+04"),
        (5551234567, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(555) 123-4567"),
        (1.5, "# ?/?", "1 1/2"),
        (0.1 + 0.2, "General", "0.3"),
        (7, "@", "7"),
        (MARCH, "dd/mm/yyyy", "05/03/2024"),
        (MARCH, "d mmm yy h:mm AM/PM", "5 Mar 24 2:07 PM"),
        (MARCH.date(), "mm-dd-yy", "2024-03-05"),
        (MARCH.time(), "hh:mm", "14:07"),
        (datetime.timedelta(hours=26, minutes=5), "[h]:mm:ss", "26:05:00"),
    ],
)
def test_a_cell_is_the_text_that_it_shows(project, value, layout, shown):
    path = workbook(
        project, [["input"], [value]], lambda sheet: setattr(sheet["A2"], "number_format", layout)
    )
    assert as_shown(value, layout) == shown and records(path) == [{"input": shown}]


def test_a_merged_category_covers_each_of_its_rows(project):
    rows = [["input", "category"], ["a", "safety"], ["b"], ["c"]]
    path = workbook(project, rows, lambda sheet: sheet.merge_cells("B2:B3"))
    assert [it["category"] for it in records(path)] == ["safety", "safety", ""]


@pytest.mark.parametrize(
    ("cell", "said"), [("#REF!", "A3 shows the error #REF!"), ("=A2", "formula in A3")]
)
def test_a_cell_with_no_value_to_read_is_named(project, cell, said):
    with pytest.raises(truegate.Refused, match=said):
        records(workbook(project, [["input"], ["a"], [cell]]))


@pytest.mark.parametrize("saved", [0, "b"])
def test_a_formula_is_read_only_where_its_value_was_worked_out(project, saved):
    with xlsxwriter.Workbook("cases.xlsx") as book:
        book.add_worksheet().write_column("A1", ["input"])
        book.worksheets()[0].write_formula("A2", '="b"', None, saved)
    if saved:
        assert records(project.folder / "cases.xlsx") == [{"input": "b"}]
    else:
        with pytest.raises(truegate.Refused, match="formula in A2"):
            records(project.folder / "cases.xlsx")


def test_a_stray_cell_in_the_last_row_is_named(project):
    path = workbook(project, [["input"], ["a"]], lambda sheet: sheet.__setitem__("CQ1048576", "x"))
    with pytest.raises(truegate.Refused, match="cases.xlsx:1048576"):
        records(path)


@pytest.mark.parametrize(
    ("spelt", "wrong"), [("3.10", "3.1"), ("12e03", "12000.0"), ("1_000", "1000")]
)
@pytest.mark.parametrize(
    "grader", ["contains", "text", "{type: contains, value: N}", "{type: text, required: [N]}"]
)
def test_text_checks_and_ids_see_how_yaml_spelt_a_number(project, spelt, wrong, grader):
    cases = f"[{{id: 1.10, input: {wrong}x, expected: N, output: is {wrong}}}, {{id: 1.1, input: a, expected: N, output: is N}}]"
    project.write(
        "suite.yaml",
        f"target: {{type: recorded}}\ngraders: [{grader}]\ncases: {cases}".replace("N", spelt),
    )
    rows = project.run(code=1)["rows"]
    assert [(it["case_id"], it["status"]) for it in rows] == [("1.10", "fail"), ("1.1", "pass")]


@pytest.mark.parametrize("line", ["input: Where is order #4512?", "input: #4512"])
def test_yaml_that_would_be_cut_at_a_hash_is_refused(project, line):
    with pytest.raises(truegate.Refused, match=r"a.yaml:2: .*Put quotes"):
        records(project.write("a.yaml", f"- id: a\n  {line}\n"))
    with pytest.raises(truegate.Refused, match="Put quotes"):
        truegate.load_policy(
            project.write("p.yaml", "id: p\nrules:\n- id: r\n  pattern: order #4\n")
        )


def test_a_comment_is_still_a_comment(project):
    text = "#first\n- input: a # why\n  expected: 5 #five\n  tags: #none yet\n    b: 'c #d' #e\n"
    assert records(project.write("a.yaml", text)) == [
        {"input": "a", "expected": 5, "tags": {"b": "c #d"}}
    ]
    with pytest.raises(truegate.Refused, match="%YAML 1.2"):
        records(project.write("a.yaml", "%YAML 1.3\n---\n- input: a"))


def test_a_tsv_is_read_with_raw_quotes_or_a_spreadsheet_s(project):
    rows = [['"Hello" in French?', "a, b"], ['"open', "c"], ['a 5"', "d"]]
    raw = "input\texpected\n" + "".join("\t".join(row) + "\n" for row in rows)
    assert [list(it.values()) for it in records(project.write("a.tsv", raw))] == rows
    rows += [["two\nlines", "a\ttab"], ["e", 'three\n"more"\nlines']]
    csv.writer(saved := io.StringIO(), delimiter="\t").writerows([["input", "expected"], *rows])
    assert [list(it.values()) for it in records(project.write("a.tsv", saved.getvalue()))] == rows


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.tsv", "q, r\ta\ns\tb\n"), ("a.csv", '"q, r",a\ns,b\n'), ("a.csv", "q, r;a\ns;b\n")],
)
def test_a_table_may_have_no_header(project, name, text):
    project.write(name, text)
    with pytest.raises(truegate.Refused, match="header: false"):
        run(name)
    dataset = {"path": name, "header": False, "fields": {"input": "0", "expected": "1"}}
    rows = run(dataset, target={"type": "recorded", "field": "1"}).rows
    assert [(row.input, row.status) for row in rows] == [("q, r", "pass"), ("s", "pass")]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_byte_order_mark_is_honoured_in_every_file(project, encoding):
    project.write("a.csv", "\ufeffinput,expected,output\r\né,中,中\r\n".encode(encoding))
    project.write(
        "suite.yaml",
        "\ufeffdataset: a.csv\r\ntarget: {type: recorded}\r\ngraders: [equals]".encode(encoding),
    )
    assert project.run(code=0)["rows"][0]["input"] == "é"


def save(project, ending, rows):
    def cell(value):
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)

    table = [list(rows[0]), *([cell(it) for it in row.values()] for row in rows)]
    if ending == "xlsx":
        workbook(
            project,
            [
                table[0],
                *(
                    [cell(it) if isinstance(it, list | dict) else it for it in row.values()]
                    for row in rows
                ),
            ],
        )
    elif ending == "csv":
        csv.writer(text := io.StringIO()).writerows(table)
        project.write("cases.csv", text.getvalue())
    elif ending == "parquet":
        parquet.write_table(pyarrow.Table.from_pylist(rows), "cases.parquet")
    else:
        project.write(f"cases.{ending}", rows)
    return f"cases.{ending}"


@pytest.mark.parametrize("ending", ["jsonl", "yaml", "csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("grader", "expected", "right", "wrong"),
    [
        ("contains", ["red", "blue"], "blue and red", "red"),
        ({"type": "contains", "negate": True}, ["red", "blue"], "green", "red"),
        ("contains", True, "That is true.", "false"),
        ("equals", True, "true", "false"),
        ("equals", 7, "7", "8"),
        ("equals", {"a": [1]}, '{"a":[1]}', '{"a":[2]}'),
        ({"type": "equals", "match": "any"}, ["seven", "7"], "7", "8"),
        ("number", 0.5, "1/2", "5"),
        ("text", {"forbidden": ["red"]}, "green", "red"),
    ],
)
def test_the_same_records_give_the_same_verdicts(project, ending, grader, expected, right, wrong):
    messages = [{"role": "user", "content": "hi"}]
    rows = [{"input": messages, "expected": expected, "output": it} for it in (right, wrong, None)]
    report = run(save(project, ending, rows), grader)
    assert [row.status for row in report.rows] == ["pass", "fail", "indeterminate"]
    assert report.rows[0].input == messages


def test_parquet_is_read_as_the_same_rows_in_jsonl(project):
    table = pyarrow.table(
        {
            "input": pyarrow.array([0.1, 2], pyarrow.float32()),
            "calls": [[{"args": {"amount": 5}}], [{"args": {"city": "Oslo"}}]],
            "map": pyarrow.array([[("a", 1)], []], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
            "at": pyarrow.array(
                [[1_700_000_000_000_000_001], [0]], pyarrow.list_(pyarrow.timestamp("ns"))
            ),
        }
    )
    parquet.write_table(table, "a.parquet")
    assert records(project.folder / "a.parquet") == [
        {
            "input": 0.1,
            "calls": [{"args": {"amount": 5}}],
            "map": {"a": 1},
            "at": ["2023-11-14T22:13:20.000000001"],
        },
        {
            "input": 2,
            "calls": [{"args": {"city": "Oslo"}}],
            "map": {},
            "at": ["1970-01-01T00:00:00"],
        },
    ]


def test_a_record_s_own_input_is_not_hidden(project, server):
    project.write(
        "a.jsonl", [{"instruction": "Translate", "input": "chat", "expected": "Translate: chat"}]
    )
    dataset = {"path": "a.jsonl", "fields": {"input": "instruction"}}
    with pytest.raises(truegate.Refused, match=r"record\.input"):
        run(dataset, target=server.model(paid=False, prompt="{{ instruction }}: {{ input }}"))
    target = server.model(paid=False, prompt="{{ instruction }}: {{ record.input }}")
    assert run(dataset, "equals", target=target).verdict == "passed"


def test_names_are_the_same_however_they_were_typed(project):
    project.write("a.csv", "question,category,expected,output\nq,café,a,a\nr,cafe\u0301,a,b\n")
    gate = {"critical": ["cafe\u0301"], "min_accuracy": 0}
    report = run({"path": "a.csv", "fields": {"input": "question "}}, gate=gate)
    assert (
        report.summary.categories["café"].rows == 2 and "1 of 2 rows" in report.reasons[0].message
    )


def test_a_prompt_in_a_file_is_sent_and_pinned(project, server):
    project.write("prompt.txt", "{{ input }}\r\n")
    project.suite(server.model(prompt="file://prompt.txt"), 1)
    assert "prompt_file: prompt.txt" in project.refusal("run", "suite.yaml", "--confirm-paid")
    project.suite(server.model(prompt_file="prompt.txt"), 1)
    assert list(project.run(code=0)["plan"]["provenance"]["files"]) == ["prompt.txt"]
    assert len(server.requests) == 1


def test_no_proxy_takes_a_range(project, server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    project.suite(server.model(), 1)
    project.run(code=0)
    monkeypatch.setenv("NO_PROXY", "example.com, 127.0.0.0/8")
    project.run(code=0)
    assert [seen.path.startswith("http") for seen in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("address", "hosts", "ports"),
    [
        ("host=db dbname=x user=me password='p w'", "db", None),
        ("postgresql://me:p%20w@a:1,b:2/x", "a,b", "1,2"),
        ("host=a,b port=7 dbname=x user=me password='p w'", "a,b", "7,7"),
    ],
)
def test_a_store_s_address_is_read_as_libpq_reads_it(address, hosts, ports):
    engine = (database := locate(address)).engine
    given = engine.dialect.create_connect_args(engine.url)[1]
    assert [given.get(it) for it in ("host", "port", "dbname", "password")] == [
        hosts,
        ports,
        "x",
        "p w",
    ]
    assert "p w" not in database.name and "p%20w" not in database.name


def test_a_tsv_file_of_commas_names_the_cause(project):
    with pytest.raises(truegate.Refused, match=r"name it \.csv"):
        records(project.write("cases.tsv", "input,expected\nq,a\n"))


def test_the_accounting_format_that_a_workbook_names_by_number_is_read(project):
    def change(sheet):
        sheet["B2"].number_format = openpyxl.styles.numbers.BUILTIN_FORMATS[44]

    [record] = records(workbook(project, [["input", "expected"], ["q", 1234.5]], change))
    assert record["expected"].replace(" ", "") == "$1,234.50"
