import pytest
from aiohttp import web

from tests.apis import saying
from tests.server import completion
from truegate.providers.directory import PROVIDERS
from truegate.providers.model import Model
from truegate.targets.chat import Chat

NAMED = [name for name in PROVIDERS if name != "typesafe"]


def test_a_chat_target_has_every_setting_of_a_model():
    assert set(Model.__struct_fields__) - set(Chat.__struct_fields__) == {"type"}


@pytest.mark.parametrize("name", NAMED)
def test_a_provider_gives_its_address_and_gets_only_its_own_key(project, server, monkeypatch, name):
    row = PROVIDERS[name]
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-of-openai")
    monkeypatch.setenv(row.keys[0], "the-key-of-this-one")
    project.suite({"provider": name, "model": "m"}, 1)
    shown = project.cli("run", "suite.yaml", "--dry-run").output
    assert (row.url or "Set `base_url` or AZURE_OPENAI_ENDPOINT") in " ".join(shown.split())

    server.reply = lambda seen: saying(seen, "q0")
    project.run("--set", f"target.base_url={server.url}", code=0)
    assert [it for it in server.requests[0].headers.values() if "the-key-of" in it] in (
        ["the-key-of-this-one"],
        ["Bearer the-key-of-this-one"],
    )
    assert server.requests[0].path.startswith(row.path)


def test_a_provider_that_is_unknown_or_of_another_format_is_refused(project):
    project.suite({"provider": "grok", "model": "m"})
    assert "Did you mean 'groq'?" in project.refusal("run", "suite.yaml", "--dry-run")
    project.suite({"type": "anthropic", "provider": "groq", "model": "m"})
    assert "takes `type: openai`" in project.refusal("run", "suite.yaml", "--dry-run")


def test_quirks_shape_the_request():
    def body(**settings):
        return Model(model="m", max_tokens=9, **settings).answering_in("x", {}).requests()([])

    assert "stream_options" not in body(provider="mistral", stream=True)
    assert body(type="openai", base_url="https://api.deepseek.com/v1")["response_format"] == {
        "type": "json_object"
    }
    assert "max_tokens" in body(type="openai", base_url="https://notapi.openai.com.example/v1")


@pytest.mark.parametrize(
    "host",
    [
        "x.openai.azure.com",
        "x.cognitiveservices.azure.com",
        "x.services.ai.azure.com",
        "eu.api.openai.com",
    ],
)
def test_the_limit_has_the_name_that_the_host_takes_even_through_a_variable(monkeypatch, host):
    monkeypatch.setenv("WHERE", f"https://{host}/openai/v1")
    for url in (f"https://{host}/v1", "${WHERE}"):
        assert (
            Model(type="openai", model="m", base_url=url, max_tokens=9).requests()([])[
                "max_completion_tokens"
            ]
            == 9
        )


def test_a_server_that_asks_for_the_new_name_of_the_limit_gets_it(project, server):
    error = {
        "message": "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        "param": "max_tokens",
    }
    server.reply = lambda seen: (
        web.json_response({"error": error}, status=400)
        if "max_tokens" in seen.body
        else completion(seen.prompt)
    )
    project.suite(server.model(max_tokens=9), 5, concurrency=1)
    assert project.run(code=0)["spend"]["answer_calls"] == len(server.requests) == 6
    assert server.requests[-1].body["max_completion_tokens"] == 9


@pytest.mark.parametrize(
    "kind, variable",
    [
        ("openai", "OPENAI_BASE_URL"),
        ("anthropic", "ANTHROPIC_BASE_URL"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL"),
    ],
)
def test_the_address_in_the_environment_is_shown_used_and_pinned(
    project, server, monkeypatch, kind, variable
):
    monkeypatch.setenv(variable, server.url)
    project.suite({"type": kind, "model": "m"}, 2, concurrency=1)
    assert server.url in project.refusal("run", "suite.yaml")
    server.reply = lambda seen: saying(seen, "q0") if seen.number == 1 else web.Response(status=402)
    assert project.run(code=1)["summary"]["passed"] == 1
    monkeypatch.setenv(variable, "http://127.0.0.1:9")
    assert f"began against {server.url}" in project.refusal("resume")


def test_a_policys_provider_is_where_the_environment_says(project, server, monkeypatch):
    monkeypatch.setenv("TYPESAFE_BASE_URL", server.url)
    provider = {"type": "typesafe", "model": "m"}
    project.write(
        "policy.yaml",
        {"id": "p", "provider": provider, "detectors": [{"id": "d", "question": "Is it?"}]},
    )
    project.suite({"type": "policy", "path": "policy.yaml"}, [{"input": "x", "expected": "allow"}])
    assert f"{server.url}/v1/systemone" in project.refusal("run", "suite.yaml")
    server.reply = lambda seen: {"answers": {"d": {"type": "noul", "noul": 0.0}}}
    project.run(code=0)
