"""One pass over the selected cases: check each against the target and graders, and add up calls."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from truegate.core import jsontext
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.parts import Charge, Grader, Needs
from truegate.core.plan import Role, Selection
from truegate.core.records import Case, Outcome, Row, Score, Trial
from truegate.core.settings import KeyPath
from truegate.datasets.selection import Sample
from truegate.engine.grading import Panel, is_left_out
from truegate.engine.redaction import is_gradable
from truegate.engine.suite import Loaded
from truegate.gate.baseline import Baseline

_SPOOL_IN_MEMORY = 8 * 2**20
_SPOOL_AT_ONCE = 2**16
_PREVIEW = 50


class Demand:
    """The first attempts that a leg needs, and their worst case in picodollars."""

    def __init__(self) -> None:
        self.rows = 0
        self.requests = 0  # To a route with a throttle, paid or not.
        self.calls: Counter[Role] = Counter()
        self.redone: Counter[Role] = Counter()
        self.worst = 0
        self.largest = 0
        # The most calls that go into one saved answer or score, and so that one crash can lose.
        self.at_stake = 0
        self.unbounded: set[str] = set()

    def add(self, role: Role, charges: Sequence[Charge], by: str, times: int, redo: bool) -> None:
        self.calls[role] += len(charges) * times
        if len(charges) > self.at_stake:
            self.at_stake = len(charges)
        if redo:
            self.redone[role] += len(charges) * times
        for charge in charges:
            if charge.worst is None:
                self.unbounded.add(by)
            else:
                self.worst += charge.worst * times
                self.largest = max(self.largest, charge.worst)


class Planned(NamedTuple):
    grader: Grader
    needs: Needs


class Survey:
    """What a suite's parts need, and what the cases that were added will take."""

    def __init__(self, suite: Loaded, *, judging: bool = True, answering: bool = True) -> None:
        self.judging = judging
        self.answering = answering
        self.hides_inputs = answering and suite.settings.target.hides_inputs
        self.demand = Demand()
        # Cases' own graders that read a key or import code. They too are opened before any call.
        self.own_graders: dict[bytes, tuple[str, Sequence[Json]]] = {}
        self.graders: list[Planned] = []
        self._suite = suite
        self._unseen_tag = None if (tag := suite.settings.cluster_by) == "category" else tag
        try:
            self.target = suite.settings.target.plan(suite.workspace) if answering else Needs()
        except ValueError as error:
            raise suite.origin.refuse(("target",), str(error)) from None
        self.runs_user_code = self.target.user_code
        self.panel = Panel(suite, self._plan_grader)
        self._all_decided = not all(it.grader.report_only for it in self.panel.common)

    def _plan_grader(self, grader: Grader) -> Planned:
        planned = Planned(grader, grader.plan(self._suite.workspace))
        if is_left_out(grader, self.judging):
            return Planned(grader, Needs(files=planned.needs.files, pins=planned.needs.pins))
        self.runs_user_code |= planned.needs.user_code
        if planned.needs.files or planned.needs.model or planned.needs.destination:
            self.graders.append(planned)
        return planned

    def add(
        self,
        place: str,
        case: Case,
        times: int,
        answer: Outcome | None,
        saved: Row | None = None,
        redo: bool = False,
    ) -> list[Planned]:
        """Count what the case needs beyond its `answer` and `saved` row, and return its graders."""
        part = ""
        try:
            graders = self.panel.of(case.graders)
            if not self._all_decided and all(it.grader.report_only for it in graders):
                raise ValueError(
                    "no grader decides this case, so it could not fail. Add `graders` to the suite "
                    "or the case, at least one without `report_only`."
                )
            if not (answered := saved and is_gradable(saved)):
                part = "the target"
                if charges := self.target.charges(case):
                    self.demand.add("answer", charges, part, times, redo)
                if throttle := self.target.throttle:
                    self.demand.requests += throttle.requests(case) * times
            done = kept_scores(saved) if saved and answered else ()
            for grader, needs in () if answer and answer.error is not None else graders:
                part = f"the grader {grader.name!r}"
                if grader.name not in done and (charges := needs.charges(case)):
                    self.demand.add("judge", charges, part, times, redo)
        except ValueError as error:
            raise Refused(f"{place}: {f'for {part}, ' if part else ''}{error}") from None
        except Refused as refusal:
            raise Refused(f"{place}{refusal}") from None
        if case.graders and not all(it.grader.instant for it in graders[len(self.panel.common) :]):
            self.own_graders.setdefault(jsontext.encode(case.graders), (place, case.graders))
        self.demand.rows += times
        if self._unseen_tag in case.tags:
            self._unseen_tag = None
        return graders

    def add_own_graders(self, place: str, graders: Sequence[Json]) -> None:
        """As adding a case that has them would."""
        try:
            self.panel.of(graders)
        except ValueError as error:
            raise Refused(f"{place}: {error}") from None
        self.own_graders[jsontext.encode(graders)] = place, graders

    def conclude(self, *, whole: bool) -> None:
        """A grader concludes only on the `whole` dataset: a few cases may lack what it seeks."""
        if self._unseen_tag:
            message = (
                f"no selected case has the tag {self._unseen_tag!r}. Name a tag or `category`."
            )
            raise self._suite.origin.refuse(("cluster_by",), message)
        parts: dict[KeyPath, Needs] = {("target",): self.target}
        if whole:
            parts |= {("graders", at): it.needs for at, it in enumerate(self.panel.common)}
        for path, needs in parts.items():
            try:
                if needs.conclude:
                    needs.conclude()
            except ValueError as error:
                raise self._suite.origin.refuse(path, str(error)) from None

    def files(self) -> set[Path]:
        return {*self.target.files, *(file for it in self.graders for file in it.needs.files)}


def kept_scores(saved: Row) -> dict[str, Score]:
    """The scores of a saved row that need not be bought again, by grader."""
    return {score.grader: score for score in saved.scores if score.status != "indeterminate"}


def case_hash(case: Case, digest: Callable[[Json], str] = digest_value) -> str:
    """Of what the case asks and expects. Its id, category and tags may change."""
    return digest([case.input, case.expected, case.graders])


class Trials:
    """The planned trials, spooled so that the file is read once and nothing stays in memory.

    With an `order`, they are read back by its key. Confidential ones come with a `keyed` digest,
    which makes their hashes, and are never spooled to a file.
    """

    def __init__(
        self,
        survey: Survey,
        baseline: Baseline | None = None,
        order: Callable[[Case], bytes] | None = None,
        keyed: Callable[[Json], str] | None = None,
    ) -> None:
        self._keyed = keyed
        self._baseline = baseline
        self._order = order
        self._places: list[bytes] = []  # Each trial's key, then its offset in the spool.
        self.survey = survey
        self.rows = 0
        self._categories: Counter[str] = Counter()
        self._first_ids: list[str] = []
        self._hash = hashlib.sha256()
        self._waiting = bytearray()
        self._spool = tempfile.SpooledTemporaryFile(0 if keyed else _SPOOL_IN_MEMORY)  # noqa: SIM115 (see close)

    def add(
        self,
        place: str,
        case: Case,
        repeats: int,
        *,
        new_case: bool,
        answer: Outcome | None = None,
        hidden: bool | str = False,
    ) -> None:
        survey, hashed = self.survey, case_hash(case, self._keyed or digest_value)
        graders = survey.add(place, case, repeats, answer)
        names = case.graders and [it.grader.name for it in graders[len(survey.panel.common) :]]
        hidden = self._keyed(case.input) if self._keyed else hidden or survey.hides_inputs
        if new_case:
            self._categories[case.category] += 1
            if len(self._first_ids) < _PREVIEW:
                self._first_ids.append(case.id)
        self._hash.update(jsontext.encode((case.id, case.repeat, hashed, repeats)))
        self.rows += repeats
        prior = self._baseline.prior(case.id, hashed) if self._baseline else None
        waiting = self._waiting
        for repeat in range(repeats):
            if self._order:
                offset = self._spool.tell() + len(waiting)
                self._places.append(self._order(case) + offset.to_bytes(8))
            trial = structs.replace(case, repeat=repeat) if repeat else case
            jsontext.encode_into(Trial(trial, hashed, names, hidden, answer, prior), waiting, -1)
            waiting += b"\n"
            if len(waiting) > _SPOOL_AT_ONCE:
                self._flush()

    def _flush(self) -> None:
        self._spool.write(self._waiting)
        self._waiting.clear()

    def selection(self, method: str, repeats: int, sample: Sample | None) -> Selection:
        return Selection(
            method=method,
            cases=self._categories.total(),
            rows=self.rows,
            repeats=repeats,
            seed=str(sample.seed) if sample else None,
            categories=dict(sorted(self._categories.items())),
            first_ids=self._first_ids,
            digest=f"sha256:{self._hash.hexdigest()}",
        )

    def __iter__(self) -> Iterator[bytes]:
        self._flush()
        self._spool.seek(0)
        return (line[:-1] for line in (self._ordered() if self._order else self._spool))

    def _ordered(self) -> Iterator[bytes]:
        for place in sorted(self._places):
            self._spool.seek(int.from_bytes(place[-8:]))
            yield self._spool.readline()

    def close(self) -> None:
        self._spool.close()
