import os
import pty
import re
import shlex
import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest
from click.testing import CliRunner

import truegate
from tests.project import ROOT
from tests.server import completion
from truegate.cli import main

NASTY = "<script>[red]x[/red] :smile: \x1b[2J\x1b]0;t\x07 \u202e 世界"


def test_init_writes_a_starter_that_passes_and_can_fail(project):
    said = project.cli("init", "my evals", code=0).stdout
    first = shlex.split(said.rpartition("Next: truegate")[2])
    assert "PASSED" in project.cli(*first, code=0).stdout
    project.write("my evals/help/returns.md", "# Returns\n\nAsk us.")
    assert "BLOCKED" in project.cli(*first, code=1).stdout
    before = project.files()
    assert "already there" in project.refusal("init", "my evals")
    assert project.files() == before


def test_init_works_from_a_wheel(project):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(project.folder.glob("dist/*.whl"))) as wheel:
        assert "truegate/py.typed" in wheel.namelist()
        wheel.extractall("site")
    project.write("site/truegate/examples/faq/from-the-wheel", "")
    environment = os.environ | {"PYTHONPATH": str(project.folder / "site")}
    for words in (["init", "evals"], ["run", "evals/suite.yaml"]):
        assert project.start(*words, env=environment).wait(60) == 0
    assert (project.folder / "evals/from-the-wheel").exists()


def test_help_imports_nothing_heavy():
    code = "import sys, truegate.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "sqlalchemy", "rich", "jinja2", "alembic", "asyncio"} & set(loaded)


def test_the_version(project):
    assert project.cli("--version", code=0).stdout == f"truegate, version {truegate.__version__}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ru", "plain,run\nplain,runs"),
        ("run --dry", "plain,--dry-run"),
        ("run su", "file,su"),
        ("run a --baseline m", "file,m"),
        ("init --example po", "plain,policy"),
    ],
)
def test_the_shell_completes(typed, offered):
    words = {"COMP_WORDS": f"truegate {typed}", "COMP_CWORD": str(len(typed.split()))}
    asked = CliRunner().invoke(
        main, prog_name="truegate", env=words | {"_TRUEGATE_COMPLETE": "bash_complete"}
    )
    assert asked.stdout.strip() == offered


@pytest.mark.parametrize(
    ("module", "extra", "words"),
    [
        ("litestar", "lab", ["lab"]),
        ("psycopg", "postgres", ["runs", "--store", "postgresql://127.0.0.1/a"]),
        ("psycopg", "workers", ["worker", "--store", "postgresql://127.0.0.1/a"]),
        ("dbos", "workers", ["worker", "--store", "postgresql://127.0.0.1/a"]),
        (
            "dbos",
            "workers",
            ["run", "suite.yaml", "--distributed", "--store", "postgresql://127.0.0.1/a"],
        ),
        ("pyarrow", "tables", ["run", "suite.yaml", "--dataset", "a.parquet"]),
        ("cryptography", "sign", ["keygen", "key"]),
    ],
)
def test_a_missing_extra_says_what_to_install(project, module, extra, words):
    project.suite({"type": "recorded", "field": "input"})
    project.write("a.parquet", "")
    code = f"import sys; sys.modules[{module!r}] = None; from truegate.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", code, *words], capture_output=True, text=True, check=False
    )
    assert (result.returncode, f"`truegate[{extra}]`" in result.stderr) == (2, True), result.stderr


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    argv = [sys.executable, "-m", "truegate", *words]
    with subprocess.Popen(argv, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 9999):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_a_terminal_gets_a_bar_and_users_text_as_text(project, server):
    server.reply = lambda seen: completion(NASTY, model=NASTY)
    project.suite(
        server.model(), [{"id": NASTY, "category": NASTY, "input": NASTY, "expected": "x"}]
    )
    shown = on_a_terminal("run", "suite.yaml", "--confirm-paid", "--set", f"name={NASTY}")
    assert "0/1" in shown and "━" in shown
    shown += on_a_terminal("runs") + on_a_terminal("run", "suite.yaml")
    shown += project.cli("show", "--ids", NASTY, code=0).stdout
    assert "<script>[red]x[/red] :smile: \\x1b[2J" in shown and "世界" in shown
    assert not any(raw in shown for raw in ("\x1b[2J", "\x1b]0", "\x07", "\u202e"))


def test_no_color(project, monkeypatch):
    project.suite({"type": "recorded", "field": "id"})
    colour = re.compile(r"\x1b\[(\d+;)*[349]\d[;m]")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert colour.search(on_a_terminal("run", "suite.yaml"))
    monkeypatch.setenv("NO_COLOR", "1")
    assert not colour.search(on_a_terminal("run", "suite.yaml"))


def test_a_log_gets_plain_lines_and_files_stay_utf8_in_any_locale(project):
    project.write("cases.csv", "input,expected,output\n世界,é,ü\n")
    project.write(
        "suite.yaml", "name: 世界\ndataset: cases.csv\ntarget: {type: recorded}\ngraders: [equals]"
    )
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    process = project.start("run", "suite.yaml", "--output", "r.json", env=os.environ | ascii_only)
    said = process.communicate()[0]
    assert "BLOCKED" in said and "\x1b" not in said and "Traceback" not in said
    assert project.read("r.json")["rows"][0]["input"] == "世界"


@pytest.mark.parametrize("output", ["report.txt", "suite.yaml/report.json", "cases.json"])
def test_an_output_that_cannot_be_written_is_refused_before_any_call(project, server, output):
    project.write("cases.json", [{"input": "a", "expected": "a"}])
    project.suite(server.model(), dataset="cases.json")
    assert output in project.refusal("run", "suite.yaml", "--confirm-paid", "--output", output)
    assert not server.requests


def test_reading_commands_make_no_store(project):
    assert "No runs yet" in project.cli("runs", code=0).stdout
    for words in (["show"], ["resume"], ["verify", "nothing.json"], ["round", "show", "r"]):
        assert project.refusal(*words)
    assert not list(project.folder.iterdir())


def test_show_lists_failures_and_whole_rows(project):
    project.suite({"type": "recorded", "field": "id"}, 9)
    assert "fail c8" not in project.cli("run", "suite.yaml", code=1).stdout
    assert "fail c8  equals: expected 'q8'" in project.cli("show", "--failures", code=0).stdout
    assert '"output": "c8"' in project.cli("show", "--ids", "c8", code=0).stdout
    assert "no case 'c9'" in project.refusal("show", "--ids", "c8,c9")
