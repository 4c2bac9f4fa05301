"""The keywords of the library's functions, for editors and type checkers. They are the flags of
the commands, and are checked as those are."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any, ParamSpec, TypeVar

from truegate.engine.report.compare import Run
from truegate.engine.suite.loading import Source

P = ParamSpec("P")
T = TypeVar("T")
Place = str | os.PathLike[str] | None


def taking(keywords: Callable[P, None]) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """Gives a function of `**options` the parameters of one below."""

    def signed(function: Callable[..., T]) -> Callable[P, T]:
        parameters = list(inspect.signature(keywords).parameters.values())
        function.__signature__ = inspect.signature(function).replace(parameters=parameters)  # type: ignore[attr-defined]
        return function

    return signed


def run(
    suite: Source,
    *,
    confirm_paid: bool = False,
    store: Place = None,
    set: Mapping[str, Any] | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    concurrency: int | None = None,
    retries: int | None = None,
    requests_per_minute: float | None = None,
    round: str | None = None,
    round_cap_context: Place = None,
    ids: Collection[str | int] | None = None,
    baseline: Run | None = None,
    fallback_baseline: Place = None,
    no_baseline: bool = False,
    name: str | None = None,
    gate: Mapping[str, Any] | None = None,
    no_judge: bool = False,
    reuse: bool | None = None,
    sample: int | None = None,
    seed: str | int | None = None,
    tags: Mapping[str, str] | Collection[str] | None = None,
    full: bool = False,
    failed_from: Place = None,
    dataset: Place = None,
    repeats: int | None = None,
    infra_retry: bool = False,
    server_generation: str | None = None,
    stop_early: bool = False,
    error_rate: float | None = None,
    seed_failure: bool = False,
    distributed: bool = False,
    record: Place = None,
    replay: Place = None,
) -> None: ...


def resume(
    run: Run | None = None,
    suite: Source | None = None,
    *,
    confirm_paid: bool = False,
    store: Place = None,
    set: Mapping[str, Any] | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    concurrency: int | None = None,
    retries: int | None = None,
    requests_per_minute: float | None = None,
    round: str | None = None,
    round_cap_context: Place = None,
    retry_errors: bool = False,
) -> None: ...


def regrade(
    run: Run,
    suite: Source | None = None,
    *,
    confirm_paid: bool = False,
    store: Place = None,
    set: Mapping[str, Any] | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    concurrency: int | None = None,
    retries: int | None = None,
    requests_per_minute: float | None = None,
    round: str | None = None,
    round_cap_context: Place = None,
    ids: Collection[str | int] | None = None,
    baseline: Run | None = None,
    fallback_baseline: Place = None,
    no_baseline: bool = False,
    name: str | None = None,
    gate: Mapping[str, Any] | None = None,
    no_judge: bool = False,
    reuse: bool | None = None,
) -> None: ...
