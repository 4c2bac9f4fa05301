"""A Python function, sync or async, from a case and its outcome to a bool, a number or a Score."""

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
from truegate.core.jsontext import Json
from truegate.core.metrics import Finite
from truegate.core.records import Amount, Outcome, Score
from truegate.core.scores import ONLY_SCORED, number_of
from truegate.usercode.calling import call
from truegate.usercode.importing import import_function, with_options
from truegate.usercode.pinning import function_needs


class Python(Grader, tag="python", frozen=True, kw_only=True):
    """A number passes from `min` to `max`. `options` are keyword arguments."""

    function: Name
    options: dict[str, Json] = msgspec.field(default_factory=dict)
    min: Finite | None = None
    max: Finite | None = None
    paid: bool = False
    max_call_cost: Amount | None = None

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is over `max`. Swap them.")

    @property
    def scores(self) -> bool:
        return True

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
        function = with_options(import_function(self.function, context.workspace), self.options)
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
                fields = jsontext.plain(msgspec.structs.asdict(returned))
                return self._within_limits(msgspec.convert(fields, Score))
            # Not any true value: the word "no" would pass.
            if isinstance(value := jsontext.plain(returned), bool):
                return self._within_limits(Score("pass" if value else "fail"))
        except (ValueError, msgspec.ValidationError) as error:
            raise CallError(f"{self.function} returned no valid score: {error}") from None
        if number_of(score := Score("pass", value)) is None:
            kind = (
                f"{returned:g}" if isinstance(returned, float) else f"a {type(returned).__name__}"
            )
            remedy = "Return a bool, a number or a truegate.Score."
            raise CallError(f"{self.function} returned {kind}. {remedy}")
        if (self.min, self.max) == (None, None) and not self.negate:
            return Score("pass", value, details={ONLY_SCORED: True})
        return self._within_limits(score, needed=True)

    def _within_limits(self, score: Score, *, needed: bool = False) -> Score:
        if (self.min, self.max) == (None, None):
            if needed:
                raise CallError("a number cannot be negated. Give the grader `min` or `max`.")
            return score
        if (value := number_of(score)) is None and score.status == "pass":
            raise CallError(f"{self.function} returned no number to hold to `min` or `max`.")
        if value is not None and self.min is not None and value < self.min:
            reason = f"{value:g} is under {self.min:g}"
        elif value is not None and self.max is not None and value > self.max:
            reason = f"{value:g} is over {self.max:g}"
        else:
            return score
        return msgspec.structs.replace(score, status="fail", reason=score.reason or reason)
