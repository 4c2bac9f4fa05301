"""How often each judge said correct, partial and wrong: overall, by category and by tag."""

from collections import Counter, defaultdict

from msgspec import structs

from truegate.core.records import Row
from truegate.core.report import Summary

VERDICTS = ("correct", "partial", "wrong")


class Judgements:
    def __init__(self) -> None:
        self._by_category: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._by_tag: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)

        self._judges: set[str] = set()

    def add(self, row: Row) -> None:
        for score in row.scores:
            if "rationale" in score.details and score.value in VERDICTS:
                self._judges.add(score.grader)
                self._by_category[score.grader, row.category][score.value] += 1
                for key, value in row.tags.items():
                    self._by_tag[score.grader, f"{key}={value}"][score.value] += 1

    def added_to(self, summary: Summary) -> Summary:
        if not self._by_category:
            return summary
        categories = {name: self._within(it, name) for name, it in summary.categories.items()}
        return structs.replace(self._within(summary, None), categories=categories)

    def _within(self, summary: Summary, category: str | None) -> Summary:
        graders = dict(summary.graders)
        for judge in self._judges & graders.keys():
            if category is None:
                parts = [it for (name, _), it in self._by_category.items() if name == judge]
                tags = {
                    tag: it for (name, tag), it in sorted(self._by_tag.items()) if name == judge
                }
            else:
                parts, tags = [self._by_category.get((judge, category), Counter())], {}
            graders[judge] = structs.replace(
                graders[judge],
                verdicts=_all_three(sum(parts, Counter())),
                verdicts_by_tag={tag: _all_three(counts) for tag, counts in tags.items()},
            )
        return structs.replace(summary, graders=graders)


def _all_three(counts: Counter[str]) -> dict[str, int]:
    return {verdict: counts[verdict] for verdict in VERDICTS}
