"""The seams of the loop: what a target and a grader are, and what the engine gives them.

Each has two stages. `plan` reads no secret, imports no user code and sends nothing, so a dry run
can call it. `open` does all three, before the first call, and returns the function that runs.
Both raise ValueError for settings or a case that cannot work; the engine adds the place.
"""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol

from msgspec import Meta, Struct, field

from truegate.core.bills import Cost
from truegate.core.jsontext import Json
from truegate.core.money import picodollars
from truegate.core.plan import ModelPin
from truegate.core.records import Amount, Case, Outcome, Score, Usage
from truegate.core.secrets import Secrets
from truegate.core.settings import Settings

Positive = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Name = Annotated[str, Meta(min_length=1)]
MAX_REPLY_BYTES = 10 * 2**20

Answer = Callable[["TrialContext"], Awaitable[Outcome]]
Grade = Callable[["TrialContext", Outcome], Awaitable[Score]]
Attempt = Callable[[], Awaitable[Outcome]]
# From a call's usage, and the model that its reply names.
Pricing = Callable[[Usage, str | None], Cost]
# The kept reply to a request, from its destination and its body. It sends nothing.
Recall = Callable[["Destination", bytes], Outcome | None]


class Charge(Struct, frozen=True):
    """One paid call: the most that it can cost, in picodollars, and its price, if known."""

    worst: int | None = None
    price: Pricing | None = None


class Limit(Struct, frozen=True, gc=False):
    """A rate limit as a reply states it: what `remains` of its `size`, and the seconds until it is
    whole again. It counts `requests`, `tokens`, `input-tokens` or `output-tokens`."""

    counts: str
    size: float
    remains: float
    seconds: float


class Listener(Protocol):
    def hear(self, limits: Sequence[Limit]) -> None: ...


class Route(Protocol):
    """Where a request goes, and how its reply is read."""

    def send(self, body: bytes, listener: Listener | None = None) -> Awaitable[Outcome]:
        """One attempt. Raises CallError. The `listener` is told the limits that a reply states."""


class Destination(Struct, frozen=True, kw_only=True):
    """What the meter may do with the calls of a route.

    Those with one `pace` share a provider's rate limits. With an `identity`, which stands for all
    of a request but its body, whole replies are kept. Those of a `model` may also serve other
    runs, and its requests are sent again if they were turned away. A recording knows it by its
    `name`, which holds no address.
    """

    pace: str | None = None
    identity: bytes | None = None
    model: bool = False
    name: str = ""
    finished_reasons: Sequence[str] = ()


class ModelRequest(Struct, frozen=True, gc=False):
    """One call to a model or an app. No `charge` means that it is free.

    If its reply `is_answer`, the trial's row holds all of it, and it needs no other keeping.
    Where it has one, it is `matched` by that in place of its body.
    """

    route: Route
    body: bytes
    charge: Charge | None
    destination: Destination = Destination()
    is_answer: bool = False
    matched: bytes = b""


class Meter(Protocol):
    """The only way to a paid call: reuse, pace, reserve, send, settle and keep.

    A failure comes back as an Outcome with an error. Only Stop is raised.
    """

    timeout: float

    def send(self, request: ModelRequest, trial: "TrialContext") -> Awaitable[Outcome]: ...

    def excusing(self, held: Callable[[], float]) -> AbstractContextManager[None]:
        """Within it, the seconds that this task has been `held` do not count towards a timeout."""


class _OwnCode(Struct, frozen=True):
    attempt: Attempt

    def send(self, body: bytes, listener: Listener | None = None) -> Awaitable[Outcome]:
        return self.attempt()


class TrialContext(Struct, gc=False):
    """What a target or a `grader` gets for one trial: its case, and the way to a model.

    In a `redo` of an indeterminate row, every call counts as a retry. The meter notes how often
    each request was `drawn`, how many were `sent` to be recorded, and the reply that `answered`
    with the key under which it is kept. `headers` go with each request to an app's route.
    """

    case: Case
    meter: Meter
    redo: bool = False
    position: int = 0
    grader: str = ""
    drawn: dict[bytes, int] | None = None
    answered: tuple[Outcome, bytes] | None = None
    sent: int = 0
    turn: int = 0
    headers: dict[str, str] | None = None

    def send(self, request: ModelRequest) -> Awaitable[Outcome]:
        return self.meter.send(request, self)

    def run(self, attempt: Attempt, charge: Charge | None) -> Awaitable[Outcome]:
        """Time the user's own function or program, whose requests the meter cannot see."""
        return self.meter.send(ModelRequest(_OwnCode(attempt), b"", charge), self)


class Workspace(Struct, frozen=True):
    """Where a suite's paths and functions are found, and its own template variables.

    On a worker, `copies` stand in for the data files of the machine that planned the run. With
    `transcripts`, the answer to any input may bring a conversation of its own.
    """

    folder: Path
    functions: Mapping[str, Callable[..., Any]] = {}
    variables: Mapping[str, Json] = {}
    copies: Mapping[str, Path] = {}
    transcripts: bool = True
    root: str = "."

    @property
    def code_root(self) -> Path:
        """Where code is imported, run and pinned from. The suite's folder is searched after it."""
        return Path(os.path.normpath(self.folder / self.root))

    def home_of(self, has: Callable[[Path], object]) -> Path:
        """The root, unless only the suite's folder `has` what is sought."""
        root = self.code_root
        return self.folder if root != self.folder and not has(root) and has(self.folder) else root

    def data_file(self, name: str) -> Path:
        return self.copies.get(name) or self.folder / name


class Context(Struct, frozen=True):
    """What a part needs to run. `shared` holds one resource for all parts, closed by `stack`.

    `subject` is who the run signs in as: one for a whole group, and kept by a resume. If trials
    go `one_at_a_time`, the user's functions need no threads. A run that is `replaying` reaches no
    model. What is `at_rest` is called when the run has no more trials for now, to free processes.
    """

    workspace: Workspace
    secrets: Secrets
    stack: AsyncExitStack
    shared: dict[str, Any]
    subject: str = "truegate"
    one_at_a_time: bool = False
    replaying: bool = False
    judge_meter: Meter | None = None
    at_rest: list[Callable[[], Awaitable[None]]] = field(default_factory=list)


def no_charges(case: Case) -> Sequence[Charge]:
    return ()


class Probe(Struct, frozen=True):
    """One finding of a preflight."""

    ok: bool
    message: str


class Throttle(Struct, frozen=True):
    """A route's limit on requests an hour, and how many a case takes, paid or not."""

    per_hour: int
    requests: Callable[[Case], int]


class Requirements(Struct, frozen=True, kw_only=True):
    """What planning learns of a part.

    `charges` checks a case and lists the paid calls that it can take; `conclude` runs after the
    last case. `files` and `pins` (other values that decide its behaviour) are hashed into the plan.
    So are `further_files` and `further_pins`, which the first version of the rules left out.
    `data` names the YAML files that a target reads through `data_file`, for workers to be sent.
    `reads` are the other keys of a case's record that a target's templates use.

    `rehearse` asks for the kept replies to a trial's requests, in order, until one is missing. It
    is given the answer if the part is a grader, and returns it if the part is a target. A part
    that `restarts` makes all of a trial's calls again after a crash. One that `calls_a_model`
    does so through the meter, at its `destination` or else at its `model_destinations`.

    An agent `may_call_less` than its `charges`. Their worst case may be known only from each
    request: they are then `bounded_when_sent`. `user` is what a target's simulated user needs.
    """

    charges: Callable[[Case], Sequence[Charge]] = no_charges
    conclude: Callable[[], None] | None = None
    files: Sequence[Path] = ()
    data: Sequence[str] = ()
    pins: dict[str, Json] = field(default_factory=dict)
    further_files: Sequence[Path] = ()
    further_pins: dict[str, Json] = field(default_factory=dict)
    reads: Sequence[str] = ()
    destination: str | None = None
    model: ModelPin | None = None
    throttle: Throttle | None = None
    user_code: bool = False
    rehearse: Callable[[Case, Outcome | None, Recall], Outcome | None] | None = None
    restarts: bool = False
    calls_a_model: bool = False
    model_destinations: Sequence[str] = ()
    may_call_less: bool = False
    bounded_when_sent: bool = False
    user: "Requirements | None" = None


class Payable(Settings, frozen=True, kw_only=True):
    """Settings of anything that can cost money."""

    # None where nobody has said, and Truegate cannot know.
    paid: bool | None = False
    max_call_cost: Amount | None = None

    def charge(self) -> Charge | None:
        if not self.paid:
            return None
        return Charge(None if self.max_call_cost is None else picodollars(self.max_call_cost))

    def charges(self, case: Case) -> Sequence[Charge]:
        """For a part that makes one call a case."""
        return [charge] if (charge := self.charge()) else []


class Declaration(Settings, frozen=True, kw_only=True):
    """What a target's operator says runs behind it."""

    model: str | None = None
    fallbacks: tuple[str, ...] = ()
    api_mode: str | None = None
    reasoning_effort: str | None = None
    temperature: Amount | None = None


class Target(Payable, tag_field="type", frozen=True, kw_only=True):
    """What is tested."""

    live: ClassVar[bool] = True
    # Its inputs may be secrets, so its rows hold their hashes.
    hides_inputs: ClassVar[bool] = False
    # Its calls may be sent again.
    may_retry: ClassVar[bool] = True

    declares: Declaration | None = None
    timeout: Seconds | None = None
    max_reply_bytes: Positive = MAX_REPLY_BYTES
    accept_cut: bool = False
    finished_reasons: tuple[Name, ...] = ()

    def plan(self, workspace: Workspace) -> Requirements:
        raise NotImplementedError

    def open(self, context: Context) -> Answer:
        raise NotImplementedError

    async def preflight(self, context: Context) -> Sequence[Probe]:
        """Free requests that show whether a run could work. Most targets have none."""
        return ()


class Grader(Settings, tag_field="type", frozen=True, kw_only=True):
    """One check of an answer. The engine applies all the settings that are here."""

    name: str = ""
    negate: bool = False
    report_only: bool = False
    output: Name | None = None
    source: Literal["answer", "state", "context"] = "answer"
    fenced: bool = False

    @property
    def is_local(self) -> bool:
        return False

    @property
    def is_judge(self) -> bool:
        """Whether it asks a model, so that `--no-judge` leaves it out."""
        return False

    @property
    def scores(self) -> bool:
        """Whether the value of its score is a number that has a mean."""
        return False

    @property
    def only_scores(self) -> bool:
        """Whether it is known to pass every answer, so that it decides only through a budget."""
        return False

    def default_name(self) -> str:
        return f"{'not-' if self.negate else ''}{self.__struct_config__.tag}"

    def violation(self, case: Case, outcome: Outcome) -> str | None:
        """Why even a part of a reply fails, whatever the rest would have been."""
        return None

    def expected_endings(self) -> Sequence[str]:
        """The terminal reasons that it asks for, which are then no sign of a cut reply."""
        return ()

    def record_paths(self) -> Sequence[str]:
        """What it reads of a case's record, beyond the input and `expected`."""
        return ()

    def plan(self, workspace: Workspace) -> Requirements:
        raise NotImplementedError

    def open(self, context: Context) -> Grade:
        raise NotImplementedError


class LocalGrader(Grader, frozen=True, kw_only=True):
    """A grader that is its fields and `grade`. It calls nothing, and takes linear time."""

    @property
    def is_local(self) -> bool:
        return True

    def grade(self, case: Case, outcome: Outcome) -> Score:
        """May raise CannotTell."""
        raise NotImplementedError

    def check(self, case: Case) -> object:
        """Raise ValueError, before any call, for a case that it could not grade."""

    def plan(self, workspace: Workspace) -> Requirements:
        def charges(case: Case) -> Sequence[Charge]:
            self.check(case)
            return ()

        return Requirements(charges=charges)
