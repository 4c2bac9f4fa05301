"""What an import did, counted."""

from collections import Counter
from dataclasses import dataclass, field


class Reasons:
    """How often each reason applied, and the first place where it did."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, reason: str, place: str) -> None:
        self._counts[reason] += 1
        self._first.setdefault(reason, place)

    def __len__(self) -> int:
        return self._counts.total()

    def lines(self) -> list[str]:
        return [
            f"{count:,}: {reason} ({'first ' * (count > 1)}at {self._first[reason]})"
            for reason, count in self._counts.most_common()
        ]


@dataclass
class Tally:
    """The result of an import. `known` cases were in the file already.

    `keys` counts the keys of all the file's cases that hold an answer, and `answered` those cases.
    `paths` has the key of each observed value that could not go under its usual one.
    """

    added: int = 0
    known: int = 0
    masked: int = 0
    left_out: Reasons = field(default_factory=Reasons)
    notes: Reasons = field(default_factory=Reasons)
    answered: int = 0
    keys: Counter[str] = field(default_factory=Counter)
    paths: dict[str, str] = field(default_factory=dict)

    def path(self, key: str) -> str:
        return self.paths.get(key, key)

    def target(self) -> list[str]:
        """The lines of the block that grades the file's answers, or none if it has none."""
        if not self.answered:
            return []
        answer = self.path("output")
        lines = [
            "target:",
            "  type: recorded",
            f"  field: {answer if self.keys[answer] else 'null'}",
        ]
        for setting in ("tool_calls", "context", "usage", "latency_ms"):
            count = self.keys[path := self.path(setting)]
            is_optional = setting in ("context", "usage")
            is_all_there_is = setting == "tool_calls" and not self.keys[answer]
            if count == self.answered or (count and is_optional) or is_all_there_is:
                lines.append(f"  {setting}: {path}")
            elif count:  # The others would be indeterminate, so that is the user's choice.
                share = f"{count:,} of {self.answered:,}"
                lines.append(f"  # {setting}: {path}  # Only {share} have it.")
        return lines
