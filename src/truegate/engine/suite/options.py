"""The flags of `run` and `resume`, which are also their keyword arguments in Python."""

import os
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar

from msgspec import Meta, field

from truegate.analysis.verdict import BASELINE_BUDGETS
from truegate.core.errors import Refused
from truegate.core.interfaces import Name
from truegate.core.jsontext import Json
from truegate.core.plan import Gate
from truegate.core.records import Count
from truegate.core.report import Report
from truegate.core.settings import Origin, Settings, convert
from truegate.engine.suite.loading import Override

RoundId = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]{1,200}\Z")]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class AttemptOptions(Settings, frozen=True, kw_only=True):
    """What any attempt of a run takes. A Json value is checked as the suite key that it sets."""

    store: Name | None = None
    confirm_paid: bool = False
    max_calls: Count | None = None
    max_cost: Dollars | None = None
    round: RoundId | None = None
    round_cap_context: Name | None = None
    concurrency: Json = None
    retries: Json = None
    requests_per_minute: Json = None
    set: dict[str, Json] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for names in _EXCLUSIVE:
            given = [flag(name) for name in names if _is_given(getattr(self, name, None))]
            if len(given) > 1:
                raise Refused(f"{' and '.join(given)} do not go together. Give one.")

    def overrides(self) -> Iterator[Override]:
        for key, value in self.set.items():
            yield Override(key, value, f"--set {key}")
        yield from self._same_named("concurrency", "retries", "requests_per_minute")

    def _same_named(self, *names: str) -> Iterator[Override]:
        for name in names:
            if (value := getattr(self, name)) is not None:
                yield Override(name, value, flag(name))


class ResumeOptions(AttemptOptions, frozen=True, kw_only=True):
    retry_errors: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in self.set:
            if key.partition(".")[0] in (
                "name",
                "baseline",
                "gate",
                "sample",
                "repeats",
                "cluster_by",
                "reuse",
                "reuse_days",
                "record",
                "replay",
            ):
                raise Refused(f"--set {key}: this was fixed when the run began. Start a new run.")


class VerdictOptions(AttemptOptions, frozen=True, kw_only=True):
    """What a run, a regrade and a gate all take. A `fallback_baseline` is for a suite with none."""

    name: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    fallback_baseline: Name | None = None
    no_baseline: bool = False
    no_judge: bool = False
    reuse: bool | None = None

    def overrides(self) -> Iterator[Override]:
        yield from super().overrides()
        yield from self._same_named("reuse")
        yield from self._without_baseline()

    def _without_baseline(self) -> Iterator[Override]:
        if self.no_baseline or self.no_judge:
            for key in ("baseline", *(f"gate.{name}" for name in BASELINE_BUDGETS)):
                yield Override(key, None, "--no-baseline")


def recording_overrides(record: str | None, replay: str | None) -> Iterator[Override]:
    """Either flag takes the place of both of the suite's keys."""
    for key, path in {"record": record, "replay": replay}.items() if record or replay else ():
        yield Override(key, path and os.path.abspath(path), flag(key))  # noqa: PTH100


class NewRunOptions(VerdictOptions, frozen=True, kw_only=True):
    """What a run and a regrade both take."""

    ids: tuple[str | int, ...] | None = None
    gate: dict[str, Json] = field(default_factory=dict)
    baseline: Name | Report | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.no_judge and self.baseline:
            raise Refused("--no-judge and --baseline do not go together. Give one.")
        if self.ids is not None and not self.ids:
            raise Refused("--ids: no id is named. Write them as --ids a,b.")

    def overrides(self) -> Iterator[Override]:
        yield from super().overrides()
        for name, value in self.gate.items():
            label = flag(name) if name in Gate.__struct_fields__ else "gate"
            yield Override(f"gate.{name}", value, label)
        yield from self._without_baseline()


class RunOptions(NewRunOptions, frozen=True, kw_only=True):
    sample: Json = None
    seed: str | int | None = None
    tags: tuple[Name, ...] | dict[str, str] = ()
    full: bool = False
    failed_from: Name | None = None
    dataset: Name | None = None
    repeats: Json = None
    infra_retry: bool = False
    server_generation: str | None = None
    seed_failure: bool = False
    stop_early: bool = False
    distributed: bool = False
    record: Name | None = None
    replay: Name | None = None
    error_rate: Annotated[float, Meta(ge=1e-9, le=0.1)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.infra_retry and not self.round:
            raise Refused("--infra-retry draws on a round's reserve. Add --round ID.")
        if self.distributed and self.server_generation:
            raise Refused(
                "A run that is pinned to a generation watches this machine's tree, so it stays "
                "here. Remove --distributed."
            )
        if self.error_rate and not self.stop_early:
            raise Refused("--error-rate is that of stopping early. Add --stop-early.")

    def overrides(self) -> Iterator[Override]:
        yield from super().overrides()
        yield from self._same_named("repeats")
        yield from recording_overrides(self.record, self.replay)
        if self.dataset:
            yield Override("cases", None, "--dataset")
            yield Override("dataset.path", os.path.abspath(self.dataset), "--dataset")  # noqa: PTH100
        if self.sample is not None:
            yield Override("sample.size", self.sample, "--sample")
        elif self.full or self.ids or self.failed_from:
            yield Override("sample", None, "--full")


_EXCLUSIVE = (
    ("sample", "ids", "full"),
    ("ids", "failed_from"),
    ("baseline", "no_baseline"),
    ("no_judge", "stop_early"),
    ("distributed", "stop_early"),
    ("round", "round_cap_context"),
    ("record", "replay"),
)

Options = TypeVar("Options", bound=Settings)


def _is_given(value: object) -> bool:
    return value is not None and value is not False


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def read_options(kind: type[Options], given: Mapping[str, Any]) -> Options:
    data = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in given.items()
        if value is not None
    }
    origin = Origin("Options", {(name,): flag(name) for name in data})
    options: Options = convert(data, kind, origin)
    return options
