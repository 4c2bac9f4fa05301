"""A Python function, sync or async, that takes the input and returns the answer."""

import msgspec
from msgspec import field, structs

from truegate.core import jsontext
from truegate.core.cells import documents
from truegate.core.errors import CallError
from truegate.core.interfaces import (
    Answer,
    Context,
    Name,
    Requirements,
    Target,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import Json
from truegate.core.paths import check_paths
from truegate.core.records import Outcome
from truegate.targets.picking import picked
from truegate.usercode.calling import call
from truegate.usercode.importing import import_function, with_options
from truegate.usercode.pinning import function_needs


class Python(Target, tag="python", frozen=True, kw_only=True):
    """`output` and `context` are paths in what it returns. `options` are keyword arguments."""

    function: Name
    options: dict[str, Json] = field(default_factory=dict)
    output: Name | None = None
    context: Name | None = None
    paid: bool | None = None

    def __post_init__(self) -> None:
        check_paths(output=self.output, context=self.context)

    def plan(self, workspace: Workspace) -> Requirements:
        return structs.replace(function_needs(self.function, workspace), charges=self.charges)

    def open(self, context: Context) -> Answer:
        function = with_options(import_function(self.function, context.workspace), self.options)
        charge = self.charge()

        async def answer(trial: TrialContext) -> Outcome:
            async def attempt() -> Outcome:
                # A copy, so that a function that appends to a conversation changes no row.
                arguments = [jsontext.plain(trial.case.input)]
                return self._outcome(
                    await call(function, arguments, trial, alone=context.one_at_a_time)
                )

            return await trial.run(attempt, charge)

        return answer

    def _outcome(self, returned: object) -> Outcome:
        try:
            if isinstance(returned, Outcome):
                fields = jsontext.plain(structs.asdict(returned))
                outcome = msgspec.convert(
                    fields | {"context": documents(fields["context"])}, Outcome
                )
            else:
                outcome = Outcome(jsontext.plain(returned), reports_calls=False)
        except (ValueError, msgspec.ValidationError) as error:
            raise CallError(f"{self.function} returned what cannot be saved: {error}") from None
        outcome = picked(outcome, self.output, self.context)
        if outcome.output is None and not outcome.tool_calls and outcome.error is None:
            raise CallError(f"{self.function} returned None. Return the answer.")
        if (
            len(jsontext.encode((outcome.output, outcome.context, outcome.state)))
            > self.max_reply_bytes
        ):
            raise CallError.too_large(self.max_reply_bytes)
        return outcome
