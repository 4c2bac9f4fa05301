"""A feed of reruns, which ends once the verdict is certain or their allowance is spent."""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec import structs

from truegate.analysis.regressions import Regressions
from truegate.core.records import Trial
from truegate.engine.report.finalize import rerun_of
from truegate.store.run import StoredRun, Work

# An attempt gives up on a case whose reruns have ended in so many errors.
_MOST_ERRORS = 3


def waves(
    run: StoredRun, regressions: Regressions, originals: Mapping[int, Trial]
) -> Iterator[list[Work]]:
    """Each is a list of trials to run side by side. Their rows must be durable before the next.

    `regressions` has counted the reruns so far. `originals` stand in for masked trials.
    """
    assert run.plan.reruns
    wanted = set(regressions.unsettled())
    trials = {
        trial.case.id: originals.get(position, trial)
        for position, trial in run.trials()
        if trial.case.id in wanted
    }
    stored = run.reruns()
    tried = Counter(row.case_id for _, _, row in stored)
    unfinished = {row.case_id: (at, row) for at, final, row in stored if not final}
    last, errors = min((at for at, _, _ in stored), default=0), Counter[str]()
    while True:
        wave, hopeless = [], [name for name in errors if errors[name] >= _MOST_ERRORS]
        for name in regressions.next_reruns(hopeless):
            if name in unfinished:
                position, saved = unfinished.pop(name)
            elif tried.total() < run.plan.reruns.allowance:
                position, saved, last = last - 1, None, last - 1
                tried[name] += 1
            else:
                continue
            repeat = run.plan.selection.repeats + tried[name] - 1
            trial = structs.replace(
                trials[name], case=structs.replace(trials[name].case, repeat=repeat)
            )
            wave.append(Work(position, trial, saved, redo=False, final=False))
        if not wave:
            return
        yield wave
        positions = {it.position for it in wave}
        span = range(min(positions), max(positions) + 1)
        done = [row for at, final, row in run.reruns(span) if final and at in positions]
        regressions.count(rerun_of(row, run.plan) for row in done)
        errors.update(row.case_id for row in done if row.status == "indeterminate")
