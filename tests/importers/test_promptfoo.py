import json
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

import truegate
from tests.server import completion
from truegate.core.yamltext import as_yaml, parse_yaml
from truegate.engine.suite.loading import load_suites

CORRECT = json.dumps(
    {"rationale": "Yes.", "missing_facts": [], "wrong_claims": [], "verdict": "correct"}
)


def model(server, name="mock-1", **config):
    return {"id": f"openai:chat:{name}", "config": {"apiBaseUrl": f"{server.url}/v1"} | config}


def imported(project, config, code=0):
    project.write("old/promptfooconfig.yaml", config)
    return project.cli(
        "import", "promptfoo", "old/promptfooconfig.yaml", "--into", "new", code=code
    ).stdout


def run(name="mock-1"):
    return truegate.run(f"new/{name}.yaml", confirm_paid=True, concurrency=1)


# Each assertion, an answer that it passes, and one that it fails.
ASSERTIONS = [
    ({"type": "equals", "value": "{{word}}!"}, "cat!", "cat"),
    ({"type": "equals", "value": 5}, "5", "5.0"),
    ({"type": "equals", "value": {"a": [1]}}, '{"a": [1]}', '{"a": [2]}'),
    ({"type": "contains", "value": "Cat"}, "a Cat", "a cat"),
    ({"type": "icontains", "value": "Cat"}, "a cAT", "a dog"),
    ({"type": "contains-all", "value": ["a", "{{word}}s"]}, "a cats", "a cat"),
    ({"type": "contains-any", "value": 'x, "y, z"'}, "y, z", "y"),
    ({"type": "icontains-all", "value": ["A", "B"]}, "a b", "a"),
    ({"type": "icontains-any", "value": ["X", "Y"]}, "y", "z"),
    ({"type": "starts-with", "value": "a.("}, "a.( b", "b\na.("),
    ({"type": "regex", "value": r"^\d{3}$"}, "123", "1234"),
    ({"type": "is-json"}, "[1]", "[1"),
    ({"type": "is-json", "value": {"required": ["a"]}}, '{"a": 1}', "{}"),
    ({"type": "is-json", "value": "file://schema.json"}, "[]", "{}"),
    ({"type": "is-json", "value": {"format": "uuid"}}, f'"{UUID(int=1)}"', '"a"'),
    ({"type": "contains-json"}, 'See {"a": 1}.', "[1] }{"),
    ({"type": "contains-json", "value": {"required": ["a"]}}, "{b: 1} {a: 1", '{"b": {"a": 1}}'),
    (
        {"type": "equals", "value": "x", "transform": "JSON.parse(output).a[0]"},
        '{"a": ["x"]}',
        '{"a": ["y"]}',
    ),
    ({"type": "is-json", "transform": "JSON.parse(output).a"}, '{"a": {}}', '{"a": "x"}'),
    ({"type": "levenshtein", "value": "kitten", "threshold": 2}, "sitten", "sitting"),
    ({"type": "word-count", "value": {"max": 2}}, "a-b c", "a b c"),
    ({"type": "python", "value": "'{{word}}' in output"}, "a cat", "a dog"),
    ({"type": "python", "value": "n = len(output)\nreturn n / 10", "threshold": 0.3}, "abc", "ab"),
    ({"type": "factuality", "value": "Is it a {{word}}?"}, "meow", "woof"),
    ({"type": "finish-reason", "value": "length"}, "cut", "whole"),
    ({"type": "llm-rubric", "value": "Is it a {{word}}?"}, "meow", "woof"),
]


@pytest.mark.parametrize("negation", ["", "not-"])
def test_each_assertion_passes_and_fails_what_it_did(project, server, negation):
    def reply(seen):
        if seen.body["model"] == "judge":
            assert "Is it a cat?" in seen.prompt
            return completion(
                CORRECT if "meow" in seen.prompt else CORRECT.replace("correct", "wrong")
            )
        return completion(seen.prompt, finish="length" if seen.prompt == "cut" else "stop")

    server.reply = reply
    project.write("old/schema.json", {"type": "array"})
    tests = [
        {"vars": {"say": answer}, "assert": [assertion | {"type": negation + assertion["type"]}]}
        for assertion, *answers in ASSERTIONS
        for answer in answers
    ]
    default = {"vars": {"word": "cat"}, "options": {"provider": model(server, "judge")}}
    imported(
        project,
        {
            "prompts": ["{{say}}"],
            "providers": [model(server)],
            "defaultTest": default,
            "tests": tests,
        },
    )
    pair = ["fail", "pass"] if negation else ["pass", "fail"]
    assert [row.status for row in run().rows] == pair * len(ASSERTIONS)


def test_prompts_files_defaults_and_lists_of_variables(project, server):
    project.write(
        "old/prompts.txt",
        "\ufeffOne {{input}} {{ id|upper }}\r\n---\r\n{% for x in (items | load) %}{{x.input}}{% endfor %}\r\n",
    )
    project.write(
        "old/chat.json",
        [
            {"role": "system", "content": "file://rules.md"},
            {"role": "user", "content": "{{input}}"},
        ],
    )
    project.write("old/rules.md", "Be {{id}}.\n")
    project.write("old/text.txt", "from a {file}\n")
    project.write(
        "old/more/a.yaml", [{"description": "filed", "vars": {"input": "file://text.txt"}}]
    )
    config = {
        "description": "Mine",
        "prompts": ["file://prompts.txt", {"id": "file://chat.json", "config": {"top_p": 0.5}}],
        "providers": [
            model(server, temperature=0.3, apiKey="sk-literal-0000"),
            {"anthropic:messages:claude-x": {"config": {"apiBaseUrl": server.url}}},
        ],
        "assertionTemplates": {"quick": {"type": "latency", "threshold": 60_000}},
        "defaultTest": {
            "vars": {"id": "kind", "items": '[{"input": 1}]'},
            "assert": [{"$ref": "#/assertionTemplates/quick"}],
        },
        "tests": [
            {"vars": {"input": ['a "{{id}}"', "{{ 2*"]}, "metadata": {"category": "c"}},
            "file://more/*.yaml",
        ],
        "evaluateOptions": {"maxConcurrency": 2},
    }
    assert "Set OPENAI_API_KEY" in imported(project, config)
    assert not any(
        b"sk-literal" in data for path, data in project.files().items() if "new" in path.parts
    )
    assert len(list(project.folder.glob("new/*.yaml"))) == 4
    report, second = truegate.run_matrix("new/mock-1.yaml", confirm_paid=True, concurrency=1)
    assert [(row.case_id, row.category, row.output) for row in report.rows] == [
        ("1", "c", 'One a "kind" KIND'),
        ("2", "c", "One {{ 2* KIND"),
        ("filed", "", "One from a {file} KIND"),
    ]
    assert (report.verdict, list(report.summary.graders)) == ("passed", ["latency"])
    assert second.rows[0].output == "1"
    assert truegate.compare(report, run("mock-1-2")).cases == 3
    assert server.requests[-1].body == {
        "model": "mock-1",
        "temperature": 0.3,
        "max_tokens": 1024,
        "top_p": 0.5,
        "messages": [
            {"role": "system", "content": "Be kind."},
            {"role": "user", "content": "from a {file}"},
        ],
    }
    before = project.files()
    assert "already there" in project.refusal(
        "import", "promptfoo", "old/promptfooconfig.yaml", "--into", "new"
    )
    assert project.files() == before


@pytest.mark.parametrize("between", [",", ";"])
def test_a_table_gives_checks_and_tags(project, server, between):
    rows = [
        [
            "say",
            "__expected1",
            "__expected2",
            "__metadata:category",
            "__metadata:topics[]",
            "__description",
        ],
        ["note: hi", "note: hi", "", "plain", r'"a, b\,c"', "first"],
        ["Hello", '"icontains-any: x, hell"', "not-contains:ell", "", "", ""],
        ["slow", "latency(0)", "", "", "", ""],
    ]
    project.write(
        "old/tests.csv", "".join(between.join(row) + "\r\n" for row in rows).encode("utf-8-sig")
    )
    imported(
        project, {"prompts": "{{say}}", "providers": [model(server)], "tests": "file://tests.csv"}
    )
    first, second, third = run().rows
    assert (first.case_id, first.status, first.category, first.tags) == (
        "first",
        "pass",
        "plain",
        {"topics.a": "true", "topics.b,c": "true"},
    )
    assert {score.grader: score.status for score in second.scores} == {
        "icontains-any": "pass",
        "not-contains": "fail",
    }
    assert "over 0" in third.problem


def test_an_http_provider(project, server, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "token-0000")
    server.reply = lambda seen: {"data": [{"my text": seen.body["q"]}]}
    config = {
        "url": server.url,
        "method": "POST",
        "headers": {"Authorization": "Bearer {{ env.APP_TOKEN }}"},
        "queryParams": {"v": "a b"},
        "body": {"q": "{{prompt}}", "more": "{{ prompt | upper }} for {{user}}"},
        "transformResponse": "json.data[0]['my text']",
    }
    tests = [
        {
            "vars": {"say": 'a "b"', "user": "u"},
            "assert": [{"type": "equals", "value": 'Say a "b"'}],
        }
    ]
    imported(
        project,
        {
            "prompts": ["Say {{say}}"],
            "providers": [{"id": "https", "config": config}],
            "tests": tests,
        },
    )
    assert run("http").verdict == "passed"
    [seen] = server.requests
    assert (seen.path, seen.headers["authorization"], seen.body["more"]) == (
        "/?v=a+b",
        "Bearer token-0000",
        'SAY A "B" for u',
    )


def test_what_is_not_carried_over_is_named_and_cannot_pass(project, server):
    project.write("old/check.py", "raise SystemExit")
    lost = [
        {"type": "javascript", "value": "true"},
        {"type": "similar:dot", "value": "a"},
        {"type": "contains", "value": "package:a:b"},
        {"type": "contains", "value": "a", "transform": "file://pick.js"},
        {"type": "is-json", "value": {"format": "url"}},
        {"type": "python", "value": "{{say}} in output"},
        {"type": "contains", "value": "file://check.py"},
        {"type": "not-regex", "value": "(?=x)"},
        {"type": "contains", "value": "a", "transform": "output.x"},
        {"type": "assert-set", "threshold": 0.5, "assert": []},
        {"type": "llm-rubric", "value": "ok", "provider": "vertex:gemini"},
    ]
    kept = {"type": "contains", "value": "a"}
    tests = [{"vars": {"say": "a"}, "assert": [kept, it]} for it in lost]
    tests += [{"vars": {"say": "a"}, "assert": [kept], "threshold": 0.5}, "file://make.js"]
    route = {
        "id": "http",
        "config": {"url": server.url, "body": {}, "transformResponse": "json.a.trim()"},
    }
    providers = [model(server, mcp={"enabled": True}), "bedrock:nova", "openai:assistant:a", route]
    said = imported(
        project,
        {
            "prompts": ["{{say}}", "file://check.py:make"],
            "providers": providers,
            "tests": tests,
            "redteam": {"plugins": ["pii"]},
        },
        code=1,
    )
    listed = said.partition("Not carried over:")[2]
    for name in (
        *(f"`{it['type']}`" for it in lost),
        "`threshold`",
        "`mcp`",
        "`redteam`",
        "bedrock:nova",
        "vertex:gemini",
    ):
        assert name in listed
    for name in (
        "openai:assistant:a",
        "transformResponse",
        "make.js",
        "check.py:make",
        "Look-around",
    ):
        assert name in listed
    report = run()
    assert [row.status for row in report.rows] == ["indeterminate"] * len(lost) + ["pass"]


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("a: 1", "it has no `providers`"),
        ("providers: [", "not valid YAML"),
        ("providers: [openai:m]\ntests: file://absent.csv", "absent.csv: cannot read it"),
        ("providers: [openai:m]\nloop: {a: {$ref: '#/loop'}}", "without end"),
        (
            "providers: [openai:m]\ntests: [{vars: {a: &x [a,b,c,d,e,f,g,h], b: *x, c: *x, d: *x, e: *x, f: *x}}]",
            "more than 100,000",
        ),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(project, config, said):
    project.write("config.yaml", config)
    assert said in project.refusal("import", "promptfoo", "config.yaml", "--into", "new")
    assert not (project.folder / "new").exists()


@pytest.mark.parametrize(
    ("config", "variants", "cases", "lost"),
    [
        ("getting-started/promptfooconfig.yaml", 6, 2, []),
        ("simple-csv/promptfooconfig.yaml", 2, 4, []),
        ("csv-metadata/promptfooconfig.yaml", 1, 3, []),
        ("multiple-translations/promptfooconfig.yaml", 6, 25, ["the `threshold` of `llm-rubric`"]),
        ("multiple-translations/promptfooconfig-scenarios.yaml", 6, 9, []),
        ("tool-use/promptfooconfig.yaml", 4, 4, []),
    ],
)
def test_promptfoos_own_examples(project, data, config, variants, cases, lost):
    said = project.cli(
        "import", "promptfoo", data / "promptfoo" / config, "--into", "new", code=int(bool(lost))
    ).stdout
    listed = said.partition("Not carried over:")[2].splitlines()
    assert [line[4:].rpartition(" (")[0] for line in listed if line.startswith("  - ")] == lost
    written = list(project.folder.glob("new/*.yaml"))
    assert sum(len(load_suites(it)) for it in written) == variants
    for suite in written:
        assert f" {cases} of {cases} (all)" in project.cli("run", suite, "--dry-run", code=0).stdout


@given(
    st.dictionaries(
        st.text(),
        st.text()
        | st.lists(
            st.sampled_from(["007", "no", "1e3", "null", " a\n b\n\n", "a\n\n", "2026-01-01"])
        ),
    )
)
def test_what_is_written_as_yaml_reads_back(value):
    assert parse_yaml(as_yaml(value), "file")[0] == value
