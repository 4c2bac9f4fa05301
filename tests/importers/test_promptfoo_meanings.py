"""What an imported suite sends and decides, in the places where promptfoo's ways are not ours."""

import json

import pytest

import truegate
from tests.importers.test_promptfoo import imported, model, run
from tests.server import completion
from truegate.engine.suite.loading import load_suites
from truegate.importers.promptfoo.suites import import_promptfoo


def converted(project, config):
    project.write("old/c.yaml", {"prompts": ["{{q}}"], "tests": [{"vars": {"q": "a"}}]} | config)
    return import_promptfoo(project.folder / "old/c.yaml", project.folder / "new")


def outputs(suite):
    return [[row.output for row in it.rows] for it in truegate.run_matrix(suite, confirm_paid=True)]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("openai:gpt-4.1", {"temperature": 0.5, "max_tokens": 1024}),
        ("openai:o3", {"temperature": None, "max_tokens": None}),
        ("openai:gpt-6-sol", {"api": "responses", "temperature": None}),
        ("openai:responses:gpt-4.1", {"api": "responses", "temperature": 0.5}),
        ("anthropic:claude-opus-4-7", {"temperature": None, "max_tokens": 1024}),
        ("anthropic:messages:claude-sonnet-5", {"temperature": None, "max_tokens": 2048}),
        ("google:gemini-3-flash-preview", {"temperature": 0.5, "max_tokens": None}),
        ("openrouter:a/b:free", {"provider": "openrouter", "model": "a/b:free"}),
        ("ollama:chat:llama3:8b", {"provider": "ollama", "model": "llama3:8b"}),
    ],
)
def test_a_model_is_sent_what_promptfoo_sent_it(project, name, wanted):
    found = converted(project, {"providers": [{"id": name, "config": {"temperature": 0.5}}]})
    target = load_suites(found.suites[0])[0].settings.target
    assert (found.lost, {key: getattr(target, key) for key in wanted}) == ([], wanted)


def test_templates_give_what_nunjucks_gave(project):
    texts = {
        "{{ l }} {{ f }} {{ o }} {{ absent.a }}|{{ s }}|": "1,2 1 [object Object] |a b|",
        "{% if e %}true{% endif %} {{ o | dump }} {{ s.length }}": 'true {"k":"v"} 3',
        "{% for k, v in o %}{{ k }}={{ v | upper }}{% endfor %}": "k=V",
        "{% raw %}{{ s }}{% endraw %} {{ file }}": '{{ s }} {"a": 1.10}',
    }
    project.write("old/d.json", '{"a": 1.10}\n')
    values = {
        "l": [1, 2],
        "f": 1.0,
        "o": {"k": "v"},
        "e": [],
        "s": "a b\n",
        "file": "file://d.json",
    }
    found = converted(
        project, {"prompts": [*texts], "providers": ["echo"], "tests": [{"vars": values}]}
    )
    assert outputs(found.suites[0]) == [[text] for text in texts.values()]
    assert sum("each case holds the result" in note for note in found.notes) == 3


def test_a_message_is_text_and_a_dumped_field_is_data(project, server):
    project.write("old/m.json", [{"role": "user", "content": "{{ n }}"}])
    body = {"n": "{{ n }}", "o": "{{ o | dump }}", "said": "{{ prompt }}"}
    providers = [model(server), {"id": server.url, "config": {"body": body}}]
    tests = [{"vars": {"n": 5, "o": {"a": [1]}}}]
    found = converted(
        project, {"prompts": ["file://m.json"], "providers": providers, "tests": tests}
    )
    server.reply = lambda seen: completion("ok")
    assert [run(it.stem).verdict for it in found.suites] == ["passed"] * 2
    chat, route = (seen.body for seen in server.requests)
    assert route == {"n": "5", "o": {"a": [1]}, "said": chat["messages"]}
    assert chat["messages"] == [{"role": "user", "content": "5"}]


def test_files_of_tests_and_what_they_cannot_carry(project):
    project.write(
        "old/t/a.yml",
        [
            {"vars": "../vars/*.yaml"},
            {"vars": {"q": "{{ env.HOME }}"}},
            {"vars": {"q": "package:a:b"}},
        ],
    )
    project.write("old/t/b.csv", "q,__expected\nb,rouge-l: b\nis-it: c,is-it: c\n")
    project.write("old/vars/one.yaml", {"q": "near"})
    found = converted(project, {"providers": ["echo"], "tests": "file://t/*.{yml,csv}"})
    rows = [(row.output, row.status) for row in run("echo").rows]
    assert rows == [("near", "pass"), ("b", "indeterminate"), ("is-it: c", "pass")]
    assert [
        word in it
        for word, it in zip(("environment", "package:a:b", "rouge-l"), found.lost, strict=True)
    ] == [True] * 3


def test_python_runs_only_with_the_suite_and_is_pinned(project):
    project.write(
        "old/app.py",
        "import pathlib\n"
        "pathlib.Path(__file__).with_name('ran').touch()\n"
        "async def call_api(prompt, options, context):\n"
        "    if prompt == 'bad':\n"
        "        return {'error': 'broke'}\n"
        "    return {'output': {'a': prompt + options['config']['end']}, 'cost': context['vars']['c']}\n"
        "def get_assert(output, context):\n"
        "    return {'pass': output == context['prompt'] + '!', 'score': 1, 'reason': 'r'}\n",
    )
    checks = [
        {"type": "python", "value": "file://app.py", "transform": "output.a"},
        {"type": "cost", "threshold": 0.5},
    ]
    found = converted(
        project,
        {
            "providers": [{"id": "file://app.py", "config": {"end": "!"}}],
            "defaultTest": {"assert": checks},
            "tests": [{"vars": {"q": q, "c": c}} for q, c in (("a", 0.5), ("b", 0.6), ("bad", 0))],
        },
    )
    assert (found.lost, (project.folder / "old/ran").exists()) == ([], False)
    report = run("app")
    assert [row.status for row in report.rows] == ["pass", "fail", "indeterminate"]
    assert "broke" in report.rows[2].error
    assert load_suites(found.suites[0])[0].settings.pin == ("../old/app.py",)


def test_similar_and_faithfulness_to_a_tests_context(project, server):
    def reply(seen):
        if "embeddings" in seen.path:
            vectors = ([1, 0] if "sky" in it else [0, 1] for it in seen.body["input"])
            return {"data": [{"index": at, "embedding": it} for at, it in enumerate(vectors)]}
        claim = {"claim": "c", "quotes": ["the sky is blue"], "verdict": "supported"}
        return completion(json.dumps({"claims": [claim]}))

    server.reply = reply
    graders = {"text": model(server), "embedding": model(server) | {"id": "openai:embedding:e"}}
    checks = [{"type": "similar", "value": "the sky"}, {"type": "context-faithfulness"}]
    tests = [{"vars": {"q": it, "context": f"Today the {it} is blue."}} for it in ("sky", "sea")]
    default = {"assert": checks, "options": {"provider": graders}}
    assert not converted(
        project, {"providers": ["echo"], "defaultTest": default, "tests": tests}
    ).lost
    assert [[it.status for it in row.scores] for row in run("echo").rows] == [
        ["pass"] * 2,
        ["fail"] * 2,
    ]


def test_variants_share_a_matrix_only_if_it_adds_no_run(project, server):
    providers = [model(server, "a"), model(server, "b"), model(server, "c", temperature=1)]
    config = {
        "prompts": ["1 {{q}}", "2 {{q}}"],
        "providers": providers,
        "tests": [{"vars": {"q": "x"}}],
    }
    said = imported(project, config).splitlines()
    *runs, compare = (it.split()[1:] for it in said if it.startswith("  truegate "))
    assert len(runs) == 2
    for command in runs:
        project.cli(*command, "--confirm-paid", code=0)
    sent = sorted((it.body["model"], it.body["temperature"], it.prompt) for it in server.requests)
    assert sent == [(name, int(name == "c"), f"{n} x") for name in "abc" for n in (1, 2)]
    project.cli(*compare, "--output", "grid.json", code=0)
    assert len(json.loads((project.folder / "grid.json").read_text("utf-8"))["variants"]) == 6


def test_a_routes_answer_and_context_are_picked_by_their_transforms(project, server):
    def reply(seen):
        if "q" in seen.body:
            return {"data": {"answer": "blue", "docs": [f"Today the {seen.body['q']} is blue."]}}
        claim = {"claim": "c", "quotes": ["the sky is blue"], "verdict": "supported"}
        return completion(json.dumps({"claims": [claim]}))

    server.reply = reply
    route = {
        "id": server.url,
        "config": {"body": '{"q": "{{prompt}}"}', "transformResponse": "json.data"},
    }
    checks = [
        {"type": "equals", "value": "blue"},
        {"type": "context-faithfulness", "contextTransform": "output.docs"},
    ]
    default = {
        "assert": checks,
        "options": {"provider": model(server), "transform": "output.answer"},
    }
    tests = [{"vars": {"q": it}} for it in ("sky", "sea")]
    assert not converted(
        project, {"providers": [route], "defaultTest": default, "tests": tests}
    ).lost
    assert [[it.status for it in row.scores] for row in run("http").rows] == [
        ["pass", "pass"],
        ["pass", "fail"],
    ]
