"""A model that plays the user of a session, after the case's own messages."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

from msgspec import Meta, structs

from truegate.core.interfaces import (
    Charge,
    Context,
    Name,
    Positive,
    Requirements,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import as_text
from truegate.core.records import Case, Outcome
from truegate.core.replies import is_finished, without_reasoning
from truegate.core.settings import Settings
from truegate.providers.conversation import MAX_TURNS, Messages
from truegate.providers.model import Model
from truegate.providers.templates import check_names, compile_template, names_in, variables_of

# From a trial and its conversation so far: the user's next message, with no output if it is done.
Speak = Callable[[Messages], Awaitable[Outcome]]

NAME = "simulated user"

_PART = (
    "You play a user who is talking to an assistant. Write only the user's next message. When "
    "what you want is done, or plainly cannot be, write {stop} and nothing else. Never write it in "
    "a message that asks for something, or agrees to something."
)
# Some APIs want the other side to speak first.
_OPENING = {"role": "user", "content": "(The conversation begins.)"}


class UserModel(Model, frozen=True, kw_only=True):
    max_tokens: Positive | None = 4096


class User(Settings, frozen=True, kw_only=True):
    """`prompt` says who it is and what it wants. `max_turns` counts the case's own messages too."""

    model: UserModel
    prompt: Name
    max_turns: Annotated[int, Meta(ge=1, le=MAX_TURNS)] = 8
    stop: Name = "###STOP###"

    def plan(self, workspace: Workspace, scripted: Callable[[Case], int]) -> Requirements:
        prompt, names = compile_template(self.prompt), names_in(self.prompt)
        charge = self.model.charge()

        def charges(case: Case) -> Sequence[Charge]:
            check_names(case, names, workspace.variables)
            prompt(variables_of(case, workspace.variables))
            if (left := self.max_turns - scripted(case)) < 0:
                raise ValueError("the case has more messages than `max_turns`. Raise that.")
            return [charge] * (left + 1) if charge else []

        return structs.replace(
            self.model.needs(),
            charges=charges,
            reads=names,
            may_call_less=True,
            bounded_when_sent=self.model.may_have_a_price and bool(self.model.max_tokens),
        )

    def open(self, context: Context) -> Callable[[TrialContext], Speak]:
        from truegate.providers.client import Client

        client, request = Client(self.model, context), self.model.requests()
        prompt, part = compile_template(self.prompt), _PART.format(stop=self.stop)

        def for_trial(trial: TrialContext) -> Speak:
            assert context.judge_meter
            own = TrialContext(trial.case, context.judge_meter, trial.redo, trial.position, NAME)
            who = as_text(prompt(variables_of(trial.case, context.workspace.variables)))
            system = {"role": "system", "content": f"{who}\n\n{part}"}

            async def speak(said: Messages) -> Outcome:
                return self._read(
                    await client.ask(own, request([system, _OPENING, *_turned(said)]))
                )

            return speak

        return for_trial

    def _read(self, reply: Outcome) -> Outcome:
        text = as_text(without_reasoning(reply).output or "").strip()
        if reply.error is not None:
            problem = reply.error
        elif reply.terminal_reason == "refusal" or not is_finished(
            reply.terminal_reason, self.model.finished_reasons
        ):
            problem = f"its message ended with {reply.terminal_reason!r}"
        elif not text:
            problem = "it said nothing"
        else:
            return Outcome(None if self.stop in text else text)
        return Outcome(
            error=f"the {NAME} failed: {problem}", error_kind=reply.error_kind or "reply"
        )


def _turned(said: Messages) -> Messages:
    """The conversation from the user's side."""
    other = {"user": "assistant", "assistant": "user"}
    turned = [{"role": other[it["role"]], "content": as_text(it["content"])} for it in said]
    silent = [{"role": "user", "content": "(No reply.)"}] * (turned[-1]["role"] != "user")
    return [*turned, *silent]
