"""How much each case of a stratified sample counts: as much as the cases that it stands for."""

from fractions import Fraction

from truegate.core.plan import Selection
from truegate.core.records import Case, Row
from truegate.stats.paired import Change


class Weights:
    """Their mean over the selection is 1. They are false if every case counts the same."""

    def __init__(self, selection: Selection | None = None) -> None:
        self._by = selection and selection.by
        self._weights: dict[str | None, Fraction] = {}
        if selection and len({Fraction(it.cases, it.drawn) for it in selection.strata}) > 1:
            strata = selection.strata
            share = Fraction(sum(it.drawn for it in strata), sum(it.cases for it in strata))
            self._weights = {it.name: share * it.cases / it.drawn for it in strata}
        self.largest = float(max(self._weights.values(), default=1))

    def __bool__(self) -> bool:
        return bool(self._weights)

    def of(self, case: Case | Row) -> Change:
        return self._weights.get(case.tag(self._by), 1) if self._weights and self._by else 1
