"""One pass over the selected cases: check each against the target and graders, and add up calls."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from truegate.core.errors import CannotTell, Refused
from truegate.core.interfaces import Charge, Grader, Requirements
from truegate.core.jsontext import Json
from truegate.core.records import Case, Outcome, Row
from truegate.core.replies import without_reasoning
from truegate.core.settings import KeyPath
from truegate.core.spelling import encode_spelt
from truegate.engine.plan.saved import is_kept, kept_scores
from truegate.engine.report.redaction import is_gradable
from truegate.engine.spend.estimate import CallEstimate
from truegate.engine.spend.reuse import KeptCalls, Rehearsal
from truegate.engine.suite.graders import GraderSet, is_left_out
from truegate.engine.suite.loading import LoadedSuite
from truegate.graders.answer import graded_part
from truegate.graders.mistakes import check_placeholders, check_settings, placeholders

# Variables of a template that are not keys of the case's record.
_OWN_VARIABLES = ("input", "id", "messages")


class Planned(NamedTuple):
    grader: Grader
    needs: Requirements


@cache
def _named(grader: str) -> str:
    return f"the grader {grader!r}"


def _with_check(needs: Requirements, written: dict[str, str]) -> Requirements:
    def charges(case: Case) -> Sequence[Charge]:
        check_placeholders(written, case)
        return needs.charges(case)

    return structs.replace(needs, charges=charges) if written else needs


def _graded(answer: Outcome, grader: Grader) -> Outcome | None:
    with suppress(CannotTell):
        return graded_part(without_reasoning(answer), grader)
    return None


class Estimator:
    """What a suite's parts need, and what the cases that were added will take."""

    def __init__(self, suite: LoadedSuite, *, judging: bool = True, answering: bool = True) -> None:
        self.judging = judging
        self.answering = answering
        replay = suite.settings.replay if answering else None
        self.replay = suite.workspace.folder / replay if replay else None
        self.estimate = CallEstimate(replaying=bool(replay))
        self.kept: KeptCalls | None = None
        # Cases' own graders that read a key or import code. They too are opened before any call.
        self.own_graders: dict[bytes, tuple[str, Sequence[Json]]] = {}
        self.graders: list[Planned] = []
        self._suite = suite
        self._unseen_tag = None if (tag := suite.settings.cluster_by) == "category" else tag
        try:
            self.target = (
                suite.settings.target.plan(suite.workspace) if answering else Requirements()
            )
        except ValueError as error:
            raise suite.origin.refuse(("target",), str(error)) from None
        self.runs_user_code = self.target.user_code
        self.grader_set = GraderSet(suite, self._plan_grader)
        self._all_decided = any(self._decides(it.grader) for it in self.grader_set.common)

    def _decides(self, grader: Grader) -> bool:
        has_a_budget = grader.name in self._suite.settings.gate.metrics
        return has_a_budget or not (grader.report_only or grader.only_scores)

    def _plan_grader(self, grader: Grader) -> Planned:
        check_settings(grader)
        needs = _with_check(grader.plan(self._suite.workspace), placeholders(grader))
        if is_left_out(grader, self.judging):
            kept = ("files", "pins", "further_files", "further_pins")
            return Planned(grader, Requirements(**{name: getattr(needs, name) for name in kept}))
        self.runs_user_code |= needs.user_code
        if needs.files or needs.further_files or needs.model or needs.destination:
            self.graders.append(Planned(grader, needs))
        return Planned(grader, needs)

    def asked(self) -> list[str]:
        """The other keys of a record that the target's templates read."""
        own = (*_OWN_VARIABLES, "record", *self._suite.workspace.variables)
        return sorted({it.removeprefix("record.") for it in self.target.reads if it not in own})

    def read(self, asked: Iterable[str]) -> list[str]:
        """Those, and what the suite's graders read of a record."""
        graders = (it.grader for it in self.grader_set.common if not it.grader.report_only)
        return sorted({*asked, *(path for grader in graders for path in grader.record_paths())})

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
        if self.kept and times > 1:  # Each repeat has calls of its own.
            for repeat in range(1, times):
                self.add(place, structs.replace(case, repeat=repeat), 1, answer)
            times = 1
        part = ""
        try:
            graders = self.grader_set.of(case.graders)
            if not self._all_decided and not any(self._decides(it.grader) for it in graders):
                raise ValueError(
                    "no grader decides this case, so it could not fail. Add `graders` to the suite "
                    "or the case, at least one without `report_only`; or give one that only scores "
                    "a threshold, or a budget in `gate.metrics`."
                )
            if answered := saved and is_kept(saved, graders):
                answer = saved.outcome
            else:
                part, kept = "the target", 0
                charges = self.target.charges(case)
                if self.kept and self.target.rehearse:
                    answer, kept = self._rehearse(self.target, case, None, "", redo)
                if charges:
                    self.estimate.add("answer", charges, self.target, part, times, redo, kept)
                if (user := self.target.user) and (charges := user.charges(case)):
                    self.estimate.add("judge", charges, user, "the simulated user", times, redo)
                if throttle := self.target.throttle:
                    self.estimate.requests += throttle.requests(case) * times
            done = kept_scores(saved) if saved and answered else ()
            lost = (answer and answer.error is not None) or (
                saved and answered and not is_gradable(saved)
            )
            for grader, needs in () if lost else graders:
                part = _named(grader.name)
                if grader.name in done:
                    continue
                charges, kept = needs.charges(case), 0
                if self.kept and needs.rehearse and answer:
                    _, kept = self._rehearse(
                        needs, case, _graded(answer, grader), grader.name, redo
                    )
                elif self.kept and needs.rehearse and self.kept.has_others and not redo:
                    self.estimate.unsure += len(charges)
                if charges:
                    self.estimate.add("judge", charges, needs, part, times, redo, kept)
        except ValueError as error:
            raise Refused(f"{place}: {f'for {part}, ' if part else ''}{error}") from None
        except Refused as refusal:
            raise Refused(f"{place}: {refusal}") from None
        if case.graders and not all(
            it.grader.is_local for it in graders[len(self.grader_set.common) :]
        ):
            self.own_graders.setdefault(encode_spelt(case.graders), (place, case.graders))
        self.estimate.rows += times
        if self._unseen_tag in case.tags:
            self._unseen_tag = None
        return graders

    def _rehearse(
        self, needs: Requirements, case: Case, answer: Outcome | None, grader: str, redo: bool
    ) -> tuple[Outcome | None, int]:
        """A target's answer if all of it is kept, and how many of the part's calls are."""
        assert self.kept is not None and needs.rehearse
        rehearsal = Rehearsal(self.kept, case, grader, afresh=redo)
        outcome = needs.rehearse(case, answer, rehearsal) if answer or not grader else None
        self.estimate.add_reused(rehearsal.reused)
        return outcome, len(rehearsal.found)

    def add_own_graders(self, place: str, graders: Sequence[Json]) -> None:
        """As adding a case that has them would."""
        try:
            self.grader_set.of(graders)
        except ValueError as error:
            raise Refused(f"{place}: {error}") from None
        self.own_graders[encode_spelt(graders)] = place, graders

    def conclude(self, *, whole: bool) -> None:
        """A grader concludes only on the `whole` dataset: a few cases may lack what it seeks."""
        if self._unseen_tag:
            message = (
                f"no selected case has the tag {self._unseen_tag!r}. Name a tag or `category`."
            )
            raise self._suite.origin.refuse(("cluster_by",), message)
        parts: dict[KeyPath, Requirements] = {("target",): self.target}
        if whole:
            parts |= {("graders", at): it.needs for at, it in enumerate(self.grader_set.common)}
        for path, needs in parts.items():
            try:
                if needs.conclude:
                    needs.conclude()
            except ValueError as error:
                raise self._suite.origin.refuse(path, str(error)) from None

    def parts(self) -> list[Requirements]:
        user = [self.target.user] if self.target.user else []
        return [self.target, *user, *(it.needs for it in self.graders)]

    def files(self) -> set[Path]:
        files = {file for it in self.parts() for file in (*it.files, *it.further_files)}
        return files | {self.replay} if self.replay else files
