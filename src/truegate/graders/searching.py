"""`contains` and `regex`: something is sought in the answer. Negated, it is forbidden."""

from typing import Any, Literal

from msgspec import structs

from truegate.core.interfaces import Requirements, Workspace
from truegate.core.jsontext import Json, as_text
from truegate.core.records import Case, Outcome, Score
from truegate.core.text import excerpt
from truegate.graders.answer import all_said, final_text, is_about_structure
from truegate.graders.reference import PASS, ReferenceGrader
from truegate.matching.folding import comparable
from truegate.matching.patterns import Pattern, grading_pattern
from truegate.matching.phrases import check_phrase, has_words, is_plainly_in, says


class CaseAware(ReferenceGrader, frozen=True, kw_only=True):
    """A grader that heeds case where it requires a text, and ignores it where it forbids one."""

    ignore_case: bool | None = None

    @property
    def folds_case(self) -> bool:
        return self.negate if self.ignore_case is None else self.ignore_case

    def plan(self, workspace: Workspace) -> Requirements:
        needs = super().plan(workspace)
        heeds_case = self.negate and self.ignore_case is False
        return structs.replace(needs, further_pins={"ignore_case": False}) if heeds_case else needs


class Search(CaseAware, frozen=True, kw_only=True):
    """A grader whose `compare` finds what is required, and whose `seek` what is forbidden."""

    turns: Literal["all", "last", None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.turns == "all" and not self.negate:
            raise ValueError("what is required is sought in the final answer. Remove `turns`.")

    def seek(self, said: list[str], reference: Any) -> str | None:
        """What the texts hold that is forbidden, in words."""
        raise NotImplementedError

    def violation(self, case: Case, outcome: Outcome) -> str | None:
        if not self.negate:
            return None
        said = all_said(case, outcome, self, last_only=self.turns == "last")
        return self.seek(said, self.reference_of(case))

    def grade(self, case: Case, outcome: Outcome) -> Score:
        if not self.negate:
            return self.compare(outcome, self.reference_of(case))
        reason = self.violation(case, outcome)
        return Score("pass", reason=reason) if reason else Score("fail")


class Contains(Search, tag="contains", frozen=True, kw_only=True):
    """With a list, `match` is `all` by default; negated it is `any`, so that none may appear."""

    reads_cells = True

    match: Literal["all", "any", None] = None
    within_words: bool = False

    def reference(self, value: Json) -> list[Json]:
        if type(value) is str and value[:1].isalnum() and value.isprintable():
            return [value]  # Most references, far sooner.
        phrases = [it for it in value if it is not None] if isinstance(value, list) else [value]
        for phrase in phrases or [""]:
            check_phrase(as_text(phrase))
        return phrases

    def compare(self, outcome: Outcome, reference: list[Json]) -> Score:
        if len(reference) == 1 and is_plainly_in(outcome.output, reference[0]):
            return PASS
        absent = [it for it in reference if not self._holds(outcome.output, it)]
        if not absent or (self.match == "any" and len(absent) < len(reference)):
            return PASS
        reason, text = f"does not contain {_listed(absent)}", final_text(outcome.output, self)
        if any(self._within(text, it) for it in absent):
            reason += " as whole words. To find it inside longer ones, add `within_words: true`"
        return Score("fail", reason=reason)

    def seek(self, said: list[str], reference: list[Json]) -> str | None:
        found = [
            phrase
            for phrase in reference
            if any(says(it, as_text(phrase), ignore_case=self._folds(phrase)) for it in said)
        ]
        enough = len(found) == len(reference) if self.match == "all" else found
        return f"contains {_listed(found)}" if enough else None

    def _holds(self, output: Json, phrase: Json) -> bool:
        if (self.output or is_about_structure(as_text(phrase), output)) and self._in(
            as_text(output), phrase
        ):
            return True
        return self._in(final_text(output, self), phrase)

    def _in(self, text: str, phrase: Json) -> bool:
        if self.within_words:
            return self._within(text, phrase)
        return has_words(text, as_text(phrase), ignore_case=self._folds(phrase))

    def _within(self, text: str, phrase: Json) -> bool:
        fold = self._folds(phrase)
        return comparable(as_text(phrase), ignore_case=fold) in comparable(text, ignore_case=fold)

    def _folds(self, phrase: Json) -> bool:
        """A truth value has no case of its own."""
        return self.folds_case or isinstance(phrase, bool)


def _listed(phrases: list[Json]) -> str:
    return ", ".join(repr(excerpt(as_text(phrase), 60)) for phrase in phrases[:5])


class Regex(Search, tag="regex", frozen=True, kw_only=True):
    """A pattern, found anywhere in the answer. It says for itself which case it wants."""

    def reference(self, value: Json) -> Pattern:
        if isinstance(value, list | dict):
            raise ValueError(
                f"{excerpt(as_text(value))} is no pattern. Put quotes around one, or join several "
                "with `|`."
            )
        fold = bool(self.ignore_case)
        return grading_pattern(as_text(value), ignore_case=fold, forbidden=self.negate)

    def compare(self, outcome: Outcome, reference: Pattern) -> Score:
        output = outcome.output
        found = reference.find(whole := as_text(output))
        if found is not None and (self.output or is_about_structure(found, output)):
            return PASS
        if (text := final_text(output, self)) != whole:
            found = reference.find(text)
        if found is None:
            return Score("fail", reason=f"does not match {excerpt(reference.source)}")
        return PASS

    def seek(self, said: list[str], reference: Pattern) -> str | None:
        found = any(reference.seek(text) is not None for text in said)
        return f"matches {excerpt(reference.source)}" if found else None
