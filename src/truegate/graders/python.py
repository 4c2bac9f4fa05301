"""A Python function, sync or async, from a case and its outcome to a bool or a Score."""

import copy

import msgspec

from truegate.core import jsontext
from truegate.core.errors import CallError
from truegate.core.interfaces import (
    Context,
    Grade,
    Grader,
    Name,
    Payable,
    Requirements,
    TrialContext,
    Workspace,
)
from truegate.core.records import Amount, Outcome, Score
from truegate.usercode.calling import call
from truegate.usercode.importing import import_function
from truegate.usercode.pinning import function_needs


class Python(Grader, tag="python", frozen=True, kw_only=True):
    function: Name
    paid: bool = False
    max_call_cost: Amount | None = None

    @property
    def _payment(self) -> Payable:
        return Payable(paid=self.paid, max_call_cost=self.max_call_cost)

    def default_name(self) -> str:
        name = self.function.rpartition(":")[2].rpartition(".")[2].partition("#")[0]
        return name if name.isidentifier() else "python"

    def plan(self, workspace: Workspace) -> Requirements:
        needs = function_needs(self.function, workspace)
        return msgspec.structs.replace(needs, charges=self._payment.charges)

    def open(self, context: Context) -> Grade:
        function = import_function(self.function, context.workspace)
        charge = self._payment.charge()

        async def grade(trial: TrialContext, outcome: Outcome) -> Score:
            async def attempt() -> Outcome:
                arguments = copy.deepcopy((trial.case, outcome))
                returned = await call(function, arguments, trial, alone=context.one_at_a_time)
                return Outcome(self._score(returned))

            result = await trial.run(attempt, charge)
            return Score("indeterminate", reason=result.error) if result.error else result.output

        return grade

    def _score(self, returned: object) -> Score:
        try:
            if isinstance(returned, Score):
                return msgspec.convert(jsontext.plain(msgspec.structs.asdict(returned)), Score)
            # Only a bool: a score of 0.2 or the word "no" would be true.
            if isinstance(passed := jsontext.plain(returned), bool):
                return Score("pass" if passed else "fail")
        except (ValueError, msgspec.ValidationError) as error:
            raise CallError(f"{self.function} returned no valid score: {error}") from None
        kind = type(returned).__name__
        raise CallError(f"{self.function} returned a {kind}. Return a bool or a truegate.Score.")
