"""TypeSafe's System One API: yes/no questions about one input, each answered by a probability."""

from collections.abc import Mapping

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome
from truegate.providers.addresses import joined, versioned
from truegate.providers.fields import text_or_none, usage_of
from truegate.providers.wire.format import Asking, Body, Demands, Wire


def request(model: str, state: Json, questions: Mapping[str, str]) -> Body:
    return {
        "model": model,
        "state": state if isinstance(state, dict | list) else as_text(state),
        "questions": {
            name: {"type": "noul", "instructions": question} for name, question in questions.items()
        },
    }


class SystemOne(Wire):
    api_mode = "systemone"
    own_keys = ()

    def url(self, base: str, asking: Asking) -> str:
        return joined(base, versioned(base, "/systemone"))

    def read(self, reply: Json) -> Outcome:
        """The output maps each id to its answer, unchecked."""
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

    def demands(self, body: Body) -> Demands:
        return Demands(None)  # The API takes no limit on tokens.
