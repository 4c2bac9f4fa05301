"""A plan: a suite resolved and hashed. It holds no secret, and no case's input or answer."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field, structs

from truegate.core.baseline import BaselinePin
from truegate.core.jsontext import Json
from truegate.core.metrics import Budget
from truegate.core.records import Amount, Count
from truegate.core.reruns import RerunPlan
from truegate.core.rules import FIRST_RULES
from truegate.core.settings import Settings
from truegate.core.stopping import StopEarly
from truegate.core.text import counted, name_of

Share = Annotated[float, Meta(ge=0, le=1)]
Kind = Literal["run", "regrade", "selftest", "evaluation"]
Role = Literal["answer", "judge"]
Allocation = Literal["planned", "infra-retry", "rejudge"]


class Gate(Settings, frozen=True, kw_only=True):
    """The budgets that a run must keep. Each but `metrics` is also a flag of `truegate run`."""

    min_accuracy: Annotated[
        Share | None, Meta(description="Least share of rows that must pass, from 0 to 1.")
    ] = None
    min_pass_hat_k: Annotated[
        Share | None, Meta(description="Least share of cases that must pass every repeat.")
    ] = None
    max_false_positive_rate: Annotated[
        Share | None, Meta(description="Largest share of benign rows that may get another label.")
    ] = None
    max_miss_rate: Annotated[
        Share | None, Meta(description="Largest share of the other rows that may go unflagged.")
    ] = None
    block_if_worse: Annotated[
        bool, Meta(description="Block on a regression that reruns confirm, or a fall overall.")
    ] = False
    confirm: Annotated[
        Annotated[int, Meta(ge=0, le=100)] | None,
        Meta(description="Most reruns of a case that regressed. Default 20; 0 turns them off."),
    ] = None
    max_drop: Annotated[
        Share | None, Meta(description="Drop from the baseline that the interval must rule out.")
    ] = None
    max_regressions: Annotated[
        Count | None, Meta(description="Most cases that may do worse than in the baseline.")
    ] = None
    max_indeterminate: Annotated[
        Count | None, Meta(description="Most rows that may end in an error. Default 0.")
    ] = None
    max_indeterminate_rate: Annotated[
        Share | None, Meta(description="Largest share of rows that may end in an error.")
    ] = None
    max_p95_latency_ms: Annotated[
        Amount | None, Meta(description="Largest 95th percentile of latency.")
    ] = None
    critical: Annotated[
        tuple[str, ...], Meta(description="A category that must be present and pass whole.")
    ] = ()
    require_live: Annotated[
        bool, Meta(description="Block a run on recorded, reused or replayed answers.")
    ] = False
    metrics: Annotated[
        dict[str, Budget],
        Meta(description="Budgets on the mean of a score, cost_usd, tokens or latency_ms."),
    ] = field(default_factory=dict)

    def __post_init__(self) -> None:
        structs.force_setattr(self, "critical", tuple(map(name_of, self.critical)))


class DatasetPin(Struct, frozen=True, kw_only=True):
    """What a run's cases were read from.

    `input_key` names the key under which a policy's rows hide their inputs. A dataset of several
    `files` has the suite's own paths and globs for a `path`.
    """

    path: str | None
    digest: str
    cases: int
    fields: dict[str, Json]
    input_key: str | None = None
    files: list[str] | UnsetType = UNSET

    @property
    def paths(self) -> list[str]:
        """Each file, from the suite's folder."""
        return self.files or ([self.path] if self.path else [])


class Stratum(Struct, frozen=True):
    """So many `cases` have one value of a sample's tag, and so many of them were `drawn`."""

    name: str | None
    cases: int
    drawn: int


class Selection(Struct, frozen=True, kw_only=True):
    """Which cases run. `first_ids` is a preview; `digest` covers them all.

    The suite has `of` enabled cases. A sample is drawn from `strata`, `by` a tag.
    """

    method: str
    cases: int
    rows: int
    repeats: int
    seed: str | None
    categories: dict[str, int]
    first_ids: list[str]
    digest: str
    of: int | None = None
    by: str | None = None
    strata: list[Stratum] = field(default_factory=list)

    def share(self) -> str:
        return f"{self.cases:,} of {counted(self.of or self.cases, 'case')}"

    @property
    def is_partial(self) -> bool:
        """Whether it leaves out cases that not even a sample stands for."""
        covered = sum(stratum.cases for stratum in self.strata) or self.cases
        return self.of is not None and covered < self.of

    @property
    def repeated(self) -> bool:
        return self.rows > self.cases


class Bound(Struct, frozen=True, kw_only=True):
    """The most that one attempt of a run can spend: what consent covers."""

    answer_calls: int
    judge_calls: int
    retries: int
    resends: int = 0
    crash_allowance: int
    rerun_calls: int = 0
    calls: int
    cost_usd: float | None


class RoundUse(Struct, frozen=True, kw_only=True):
    """The round that a run draws on, and the cap context that it came from, if any."""

    id: str | None
    allocation: Allocation | None
    context: dict[str, Json] | None = None
    context_digest: str | None = None


class Caps(Struct, frozen=True, kw_only=True):
    bound: Bound
    max_calls: int | None
    max_cost_usd: float | None
    round: RoundUse | None
    concurrency: int
    retries: int
    # A request that a model's API turns away unbilled is sent again.
    resends: bool = False
    timeout: float
    requests_per_minute: float | None
    # Workers carry it out, each with this concurrency.
    distributed: bool = False


class ModelPin(Struct, frozen=True, kw_only=True):
    """A model as configured in the suite, or as its operator declares it. Neither is observed."""

    source: Literal["configured", "declared", "unpinned"]
    used_by: str = ""
    model: str | None = None
    fallbacks: tuple[str, ...] = ()
    api_mode: str | None = None
    reasoning_effort: str | None = None
    temperature: float | Literal["unpinned"] = "unpinned"


class Provenance(Struct, frozen=True, kw_only=True):
    """What a result belongs to.

    `origins` are the servers that `${NAME}` in a URL stood for. `reported_models` is empty where
    no provider exposed one. `rules` is the version of the rules under which grading began.
    """

    truegate: str
    truegate_digest: str | None = None
    rules: int = FIRST_RULES
    suite_digest: str
    files: dict[str, str]
    models: list[ModelPin]
    commit: str | None
    # A digest of how the files differed from that commit, if they did.
    changes: str | None = None
    generation: str | None
    destinations: list[str]
    warnings: list[str]
    limits: list[str]
    origins: list[str] = field(default_factory=list)
    reported_models: dict[str, list[str]] = field(default_factory=dict)


class Cell(Struct, frozen=True):
    """A run's place in a matrix. The runs with one `id` share their consent and their caps."""

    id: str
    number: int
    cells: int
    values: dict[str, Json]


class RecordingPin(Struct, frozen=True):
    """The file that a run records its model calls in, or `replays`, from the suite's folder.

    `scope` tells its calls from those of other suites, lanes and cells in the same file.
    """

    path: str
    scope: str
    replays: bool


class Plan(Struct, frozen=True, kw_only=True):
    """`caps` are those of the latest attempt. `legs` counts those attempts."""

    kind: Kind = "run"
    suite: str
    name: str | None = None
    dataset: DatasetPin
    selection: Selection
    target: dict[str, Json]
    graders: list[dict[str, Json]]
    gate: Gate
    caps: Caps
    provenance: Provenance
    labels: list[str]
    parent: str | None = None
    judging: bool = True
    matrix: Cell | None = None
    # The ledger account that it shares its caps through, as a lane of a gate does.
    joint_account: str | None = None
    cluster_by: str | None = None
    baseline: BaselinePin | None = None
    reruns: RerunPlan | None = None
    stop_early: StopEarly | None = None
    # Set if it takes other runs' calls, up to this age.
    reuse_days: float | None = None
    recording: RecordingPin | UnsetType = UNSET
    legs: int = 1
    redone_rows: int = 0

    @property
    def group_id(self) -> str | None:
        return self.joint_account or (f"matrix:{self.matrix.id}" if self.matrix else None)

    @property
    def is_metered(self) -> bool:
        """False if it calls code of the user's that nobody has said to be paid or free."""
        said = self.target.get("paid", False) is not None
        return said or bool(self.parent or self.target.get("proxy"))
