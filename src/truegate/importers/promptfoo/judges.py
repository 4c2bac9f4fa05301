"""The assertions that ask a model, as Truegate's graders that do."""

from truegate.core.jsontext import Json
from truegate.importers.promptfoo.models import api_of, model_of
from truegate.importers.promptfoo.providers import read_provider
from truegate.importers.promptfoo.requests import DEFAULT_LIMIT
from truegate.importers.promptfoo.source import FILE, Source, Unsupported

# What promptfoo asks if it finds OpenAI's key.
_DEFAULTS = {"text": "openai:gpt-6-sol", "embedding": "openai:embedding:text-embedding-3-large"}
_FACTUALITY = (
    "The answer must not disagree with the facts of the statement below. It may say less than the "
    "statement, or more, or differ from it in ways that do not bear on the facts.\n\nStatement: "
)


def judge(source: Source, kind: str, value: str, model: dict[str, Json]) -> dict[str, Json]:
    source.note(
        f"`{kind}` is put to Truegate's judge, in other words than promptfoo's, so a verdict may "
        "differ. The judge also sees the test's variables."
    )
    rubric = _FACTUALITY + value if kind.endswith("factuality") else value
    return {"type": "judge", "rubric": rubric, "use_golden": False, "model": model}


def grading_model(source: Source, place: str, given: Json, use: str) -> dict[str, Json]:
    """The model for `use`, which is `text` or `embedding`."""
    given = source.loaded(given) if isinstance(given, str) and given.startswith(FILE) else given
    if isinstance(given, dict) and given.keys() & _DEFAULTS.keys():
        given = given.get(use)
    provider = read_provider(source, given, place) if given else None
    if provider is None or (use == "embedding" and api_of(provider) != "embedding"):
        source.note(f"No {use} model is named for grading, so {_DEFAULTS[use]} is asked.")
        provider = read_provider(source, _DEFAULTS[use], place)
    if provider.transform or (use == "text" and api_of(provider) == "embedding"):
        raise Unsupported(f"the grading provider {provider.shown}")
    model = model_of(source, provider)
    # A judge's own limit leaves room for its reasons, and it asks for its own format.
    if model.get("max_tokens") == DEFAULT_LIMIT and "max_tokens" not in provider.config:
        del model["max_tokens"]
    model.pop("response_format", None)
    model.get("extra_body", {}).pop("response_format", None)
    return {key: value for key, value in model.items() if value != {}}
