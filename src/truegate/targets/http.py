"""Any HTTP route that takes JSON by POST."""

from collections.abc import Awaitable, Sequence
from functools import partial

from msgspec import field

from truegate.core import jsontext
from truegate.core.digests import digest_value
from truegate.core.interfaces import (
    Answer,
    Charge,
    Context,
    ModelRequest,
    Name,
    Requirements,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import Json
from truegate.core.paths import check_paths
from truegate.core.records import Case, Outcome
from truegate.core.secrets import masked
from truegate.providers.addresses import host_of
from truegate.providers.templates import check_names, compile_template, names_in, variables_of
from truegate.targets.proxied import AppRoute


class Http(AppRoute, tag="http", frozen=True, kw_only=True):
    url: Name
    headers: dict[str, str] = field(default_factory=dict)
    body: Json = field(default_factory=lambda: {"input": "{{ input }}"})
    output: Name | None = None
    context: Name | None = None
    paid: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        host_of(self.url)
        if isinstance(self.body, str) and self.body.lstrip().startswith(('{"', "{ ", "{\n")):
            raise ValueError(
                "write `body` as a mapping, not as JSON text, so that inputs are escaped."
            )
        check_paths(output=self.output, context=self.context)

    def plan(self, workspace: Workspace) -> Requirements:
        body, names = compile_template(self.body), names_in(self.body)

        def charges(case: Case) -> Sequence[Charge]:
            check_names(case, names, workspace.variables)
            body(variables_of(case, workspace.variables))
            return self.charges(case)

        pins = {"prompt_digest": digest_value(self.body)}
        needs = Requirements(
            charges=charges, pins=pins, reads=names, destination=masked(self.url, "url")
        )
        return self.with_proxy(needs)

    def open(self, context: Context) -> Answer:
        from truegate.providers.http import Endpoint, Posting
        from truegate.providers.routes.answers import ENCODINGS, read_answer

        endpoint = Endpoint(self.url, self.headers | ENCODINGS, self.max_reply_bytes, context)
        body, charge = compile_template(self.body), self.charge()

        read = partial(read_answer, endpoint=endpoint, path=self.output, context=self.context)

        def answer(trial: TrialContext) -> Awaitable[Outcome]:
            data = jsontext.encode(body(variables_of(trial.case, context.workspace.variables)))
            route = Posting(endpoint, read, False, trial.headers)
            return trial.send(ModelRequest(route, data, charge))

        return self.served(answer, context)
