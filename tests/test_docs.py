"""The manual's examples: run where they stand alone, and otherwise read as Truegate would."""

import re
import shlex
import shutil

import pytest
from jsonschema import Draft202012Validator

import truegate
from tests import reference, suite_keys
from tests.project import ROOT
from truegate.cli import main
from truegate.core.settings import convert
from truegate.core.yamltext import parse_yaml
from truegate.engine.suite.loading import SuiteSettings, load_suites
from truegate.engine.suite.schemas import kind_of, schema_of
from truegate.lab.providers import Providers

PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def each(language):
    found = [(page, block) for page in PAGES for block in blocks(page, language)]
    return pytest.mark.parametrize(
        "block", [it for _, it in found], ids=[page.stem for page, _ in found]
    )


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        for found in re.findall(
            r"(?:^|; )truegate (.*?)(?: &|\|\||$)", re.sub(r"\$\(.*?\)", "x", line)
        ):
            yield shlex.split(found, comments=True)


@pytest.mark.parametrize(
    "page", [it for it in PAGES if blocks(it, "python")], ids=lambda it: it.stem
)
def test_python_examples_run(project, page):
    shutil.copytree(ROOT / "examples" / "policy", project.folder / "examples" / "policy")
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    for name in [it for it in names if it.startswith("test_")]:
        names[name](truegate.run)
    assert len(names) > 2


@each("sh")
def test_commands_have_the_flags_that_are_shown(block):
    for words in commands(block):
        command = main
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("truegate", words)


@each("yaml")
def test_yaml_examples_are_valid(project, block):
    data, origin = parse_yaml(block, "example")
    if isinstance(data, list) and "uses" in data[0]:
        assert set(data[-1]["with"]) <= set(
            parse_yaml((ROOT / "action.yml").read_text(), "")[0]["inputs"]
        )
    elif isinstance(data, dict) and "typesafe" in data:
        convert(data, Providers, origin)
    elif kind_of(data) in ("policy", "release"):
        Draft202012Validator(schema_of(kind_of(data))).validate(data)
    else:
        keys = {"graders": data} if isinstance(data, list) else data
        if not keys.keys() <= set(SuiteSettings.__struct_fields__):
            keys = (
                {"cases": [keys]}
                if keys.keys() & {"input", "expected"}
                else {"target": {"type": "sse", "url": "http://localhost"} | keys}
            )
        suite = (
            {"target": {"type": "recorded"}}
            | ({} if "cases" in keys else {"dataset": "a.jsonl"})
            | keys
        )
        load_suites(project.write("suite.yaml", suite))
        Draft202012Validator(schema_of("suite")).validate(suite)


def test_the_readme_shows_the_real_suite_and_its_real_output(project):
    readme = ROOT / "README.md"
    assert blocks(readme, "yaml")[0] == (ROOT / "examples/faq/suite.yaml").read_text("utf-8")
    (_, *first), (_, *second) = (
        line.split()[1:] for line in blocks(readme, "text")[0].splitlines() if line.startswith("$")
    )
    project.cli(*first, code=0)

    def lasting(text):
        return re.sub(r"\d{8}-\d{6}-\w{6}|p50 .*", "", text).strip()

    assert lasting(project.cli(*second, code=0).stdout) == lasting(
        blocks(readme, "text")[0].rpartition("suite.yaml")[2]
    )


def test_the_readmes_pull_request_gate_passes_an_unchanged_app(project):
    project.cli("init", "evals", code=0)
    gate = [*commands(blocks(ROOT / "README.md", "sh")[1])]
    assert [project.cli(*words).exit_code for words in gate] == [0, 0, 0]


def test_the_command_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text("utf-8") == reference.page(), "Run: make docs"
    assert (ROOT / "docs/keys.md").read_text("utf-8") == suite_keys.page(), "Run: make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ], f"{name}#{anchor}"
    if page.is_relative_to(docs := ROOT / "docs") and page.name != "README.md":
        assert f"({page.relative_to(docs)})" in (docs / "README.md").read_text("utf-8")


def test_a_grader_is_added_as_the_architecture_page_says(project):
    page = ROOT / "docs/architecture.md"
    graders = shutil.copytree(ROOT / "src/truegate", project.folder / "truegate") / "graders"
    (graders / "brief.py").write_text(blocks(page, "python")[0])
    line = re.search(r"Then add `(.*?)`", page.read_text("utf-8"))[1]
    listing = graders / "__init__.py"
    listing.write_text(listing.read_text().replace("from truegate", f"{line}\nfrom truegate", 1))
    cases = [{"input": "q", "output": it} for it in ("one two", "one two three")]
    project.suite({"type": "recorded"}, cases, graders=[{"type": "brief", "max_words": 2}])
    project.start("run", "suite.yaml", "--output", "report.json").communicate()
    report = project.read("report.json")
    assert [row["status"] for row in report["rows"]] == ["pass", "fail"]
    (graders / "brief.py").write_text(blocks(page, "python")[0].replace("<=", "<"))
    project.start("run", "suite.yaml", "--output", "report.json").communicate()
    pins = [it["plan"]["provenance"] for it in (report, project.read("report.json"))]
    assert pins[0]["truegate_digest"] != pins[1]["truegate_digest"]
