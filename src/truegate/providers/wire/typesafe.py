"""TypeSafe's System One API: yes/no questions about one input, each answered by a probability."""

from collections.abc import Mapping

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome
from truegate.providers.chat import Body
from truegate.providers.fields import text_or_none, usage_of

VENDOR_URL = "https://api.typesafe.ai"
KEY_NAME = "TYPESAFE_API_KEY"
ROUTE = "/systemone"


def request(model: str, state: Json, questions: Mapping[str, str]) -> Body:
    return {
        "model": model,
        "state": state if isinstance(state, dict | list) else as_text(state),
        "questions": {
            name: {"type": "noul", "instructions": question} for name, question in questions.items()
        },
    }


def outcome(reply: Json) -> Outcome:
    """The output maps each id to its answer, unchecked.

    Raises LookupError, TypeError or AttributeError for a reply of another shape.
    """
    usage = reply["usage"] if isinstance(reply.get("usage"), dict) else {}
    return Outcome(
        {
            name: answer.get("noul")
            for name, answer in reply["answers"].items()
            if isinstance(answer, dict) and answer.get("type") == "noul"
        },
        usage=usage_of(usage.get("input_tokens"), usage.get("output_tokens")),
        model=text_or_none(reply.get("model")),
    )
