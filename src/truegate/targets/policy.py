"""A guardrail policy, decided by the code that production calls."""

from collections.abc import Sequence

import msgspec
from msgspec import structs

from truegate.core import jsontext
from truegate.core.digests import digest_value
from truegate.core.files import read_yaml
from truegate.core.interfaces import (
    Answer,
    Charge,
    Context,
    Destination,
    ModelRequest,
    Name,
    Requirements,
    Target,
    TrialContext,
    Workspace,
)
from truegate.core.records import Case, Outcome
from truegate.core.settings import convert
from truegate.policy.deciding import Decision, Screening
from truegate.policy.policy import Policy, chosen, load_policy
from truegate.policy.provider import Provider
from truegate.policy.rules import Rule, Scanner
from truegate.policy.scoring import ACTIONS, Scoring

# The rest of a decision is in the row's own fields, or in the plan.
_DETAILS = ("action", "indeterminate", "reason", "rules", "scores", "score")


class PolicyTarget(Target, tag="policy", frozen=True, kw_only=True):
    """`application_rules` is a list of rules, or the path of a file that holds one."""

    hides_inputs = True
    may_retry = False

    path: Name
    application_rules: tuple[Rule, ...] | Name = ()
    paid: bool = True

    def plan(self, workspace: Workspace) -> Requirements:
        policy, rules = self._policy(workspace), self._rules(workspace)
        application = Scanner(rules, "application")
        names = [name for name in (self.path, self.application_rules) if isinstance(name, str)]
        needs = Requirements(
            files=list(map(workspace.data_file, names)),
            data=names,
            pins={
                "policy": {"id": policy.id, "hash": policy.hash, "fail_mode": policy.fail_mode},
                "application_rules": chosen(rules),
                "application_rules_hash": digest_value(chosen(rules)),
                "labels": list(ACTIONS),
                "negative": "allow",
            },
        )
        if not (provider := self._provider(policy)):
            return needs
        charger, asked = provider.as_model().charger(), provider.as_model().needs()

        def charges(case: Case) -> Sequence[Charge]:
            request = Screening(policy, case.input, application).request
            charge = charger(request, len(jsontext.encode(request))) if request else None
            return [charge] if charge else []

        scoring = {name: getattr(policy, name) for name in Scoring.__struct_fields__}
        return structs.replace(
            needs,
            charges=charges,
            pins=needs.pins | {"scoring": msgspec.to_builtins(scoring)},
            destination=asked.destination,
            model=asked.model,
        )

    def open(self, context: Context) -> Answer:
        policy = self._policy(context.workspace)
        application = Scanner(self._rules(context.workspace), "application")
        if provider := self._provider(policy):
            from truegate.policy.connection import Connection

            connection = Connection(provider, policy.questions(), context, self.max_reply_bytes)
            charger = provider.as_model().charger()
            paced = Destination(pace=provider.as_model().destination().pace)

        async def answer(trial: TrialContext) -> Outcome:
            screening = Screening(policy, trial.case.input, application)
            if not screening.request:
                return _outcome(screening.decide(), Outcome())
            body = jsontext.encode(screening.request)
            charge = charger(screening.request, len(body))
            answered = await trial.send(ModelRequest(connection, body, charge, paced))
            return _outcome(screening.decide(answered), answered)

        return answer

    def _policy(self, workspace: Workspace) -> Policy:
        return load_policy(workspace.data_file(self.path))

    def _rules(self, workspace: Workspace) -> tuple[Rule, ...]:
        if not isinstance(self.application_rules, str):
            return self.application_rules
        data, origin = read_yaml(workspace.data_file(self.application_rules))
        rules: tuple[Rule, ...] = convert(data, tuple[Rule, ...], origin)
        return rules

    def _provider(self, policy: Policy) -> Provider | None:
        """The policy's provider, if it is ever asked, with what this target says of its cost."""
        if not (policy.provider and policy.questions()):
            return None
        most = policy.provider.max_call_cost if self.max_call_cost is None else self.max_call_cost
        paid = self.paid and policy.provider.paid
        return structs.replace(policy.provider, paid=paid, max_call_cost=most)


def _outcome(decision: Decision, answered: Outcome) -> Outcome:
    """A fail mode's action is no answer: graded, an outage could pass for a perfect blocker."""
    failed = decision.indeterminate
    return Outcome(
        None if failed else decision.action,
        usage=decision.usage,
        cost_usd=answered.cost_usd,
        latency_ms=decision.latency_ms,
        error=decision.reason if failed else None,
        error_kind=(answered.error_kind or "target") if failed else None,
        model=decision.model,
        details=msgspec.to_builtins({name: getattr(decision, name) for name in _DETAILS}),
        reports_calls=False,
    )
