"""Which cases of a dataset run: all, some by id or tag, or a seeded stratified sample."""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Struct, structs

from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.index import Index
from truegate.core.interfaces import Name, Positive
from truegate.core.jsontext import as_text
from truegate.core.plan import Selection, Stratum
from truegate.core.records import Case
from truegate.core.settings import Settings
from truegate.datasets.cases import Placed


class Sample(Settings, frozen=True, kw_only=True):
    """`by` is `category` or the name of a tag."""

    size: Positive
    seed: str | int = "0"
    by: Name = "category"


class Filter(Struct, frozen=True, kw_only=True):
    """A tag with no value matches any; several values for one tag match any of them."""

    ids: frozenset[str] | None = None
    tags: Mapping[str, frozenset[str]] = {}
    sample: Sample | None = None

    def matches(self, case: Case) -> bool:
        if not case.enabled or (self.ids is not None and case.id not in self.ids):
            return False
        for key, wanted in self.tags.items():
            value = case.tag(key)
            if value is None or (wanted and value not in wanted):
                return False
        return True


class Selector:
    """The cases that a filter selects. Once they are read, it knows what they are a part of.

    A sample takes `preferred` cases first. Unless `by_content` is off, it knows a case without an
    id by what it asks and expects, so that an insertion moves no other case in or out.
    """

    def __init__(
        self,
        read: Callable[[], Iterable[Placed]],
        wanted: Filter,
        preferred: Callable[[Case], bool] | None = None,
        *,
        by_content: bool = True,
    ) -> None:
        self._enabled = 0
        self._strata: list[Stratum] = []
        self._read = read
        self._wanted = wanted
        self._preferred = preferred
        self._by_content = by_content

    def __iter__(self) -> Iterator[Placed]:
        """In file order, or for a sample in the order of their seeded hashes."""
        if not (sample := self._wanted.sample):
            return self._matching()
        ranks = self._draw(sample)
        chosen = [placed for placed in self._matching() if placed.case.id in ranks]
        return iter(sorted(chosen, key=lambda it: (ranks[it.case.id], it.case.repeat)))

    def described(self, selection: Selection) -> Selection:
        """The selection of its cases, with what they were chosen from."""
        by = sample.by if (sample := self._wanted.sample) else None
        of = self._enabled or selection.cases
        return structs.replace(selection, of=of, by=by, strata=self._strata)

    def _matching(self) -> Iterator[Placed]:
        wanted, self._enabled = self._wanted, 0
        unseen, everything = set(wanted.ids or ()), wanted == Filter()
        ids = Index()  # Recorded trials of one case share theirs.
        for placed in self._read():
            if (case := placed.case).enabled:
                unseen.discard(case.id)
                self._enabled += not everything and ids.add(case.id, 0) is None
            if wanted.matches(case):
                yield placed
        if unseen:
            names = ", ".join(map(repr, sorted(unseen)[:10]))
            raise Refused(f"No enabled case has the id {names}. Check the ids against the dataset.")

    def _draw(self, sample: Sample) -> dict[str, bytes]:
        """The rank of each case that is drawn, by its id."""
        strata: defaultdict[str | None, list[tuple[bool, bytes, str]]] = defaultdict(list)
        seen: Counter[str] = Counter()
        for _, case in self._matching():
            name = case.id
            if case.numbered and self._by_content:
                content = digest_value([as_text(case.input), as_text(case.expected)])
                name = f"{content} {seen[content]}"
                seen[content] += 1
            if not seen[name]:
                seen[name] = 1
                later = not (self._preferred and self._preferred(case))
                strata[case.tag(sample.by)].append((later, rank(sample.seed, name), case.id))
        if list(strata) == [None]:
            raise Refused(
                f"No case has the tag {sample.by!r}. Set `sample.by` to a tag or `category`."
            )
        names = {"\0" if name is None else name: name for name in strata}
        sizes = {key: len(strata[name]) for key, name in names.items()}
        quotas = allocate(sizes, sample.size, sample.seed)
        self._strata = [
            Stratum(names[it], sizes[it], quotas[it]) for it in sorted(sizes) if quotas[it]
        ]
        drawn = (heapq.nsmallest(it.drawn, strata[it.name]) for it in self._strata)
        return {case_id: ranked for cases in drawn for _, ranked, case_id in cases}


def rank(seed: str | int, name: str) -> bytes:
    return hashlib.sha256(f"{seed}\0{name}".encode()).digest()


def allocate(sizes: Mapping[str, int], total: int, seed: str | int) -> dict[str, int]:
    """Share `total` among strata in proportion, by largest remainder; the seed breaks ties.

    A stratum left with none then takes one from whichever is furthest above its exact share.
    """
    population = sum(sizes.values())
    if total >= population:
        return dict(sizes)
    names = sorted(sizes, key=lambda name: (-sizes[name], rank(seed, name)))
    if total <= len(names):
        return {name: int(place < total) for place, name in enumerate(names)}
    quotas = {name: sizes[name] * total // population for name in names}

    def surplus(name: str) -> int:
        return quotas[name] * population - sizes[name] * total

    for name in sorted(names, key=surplus)[: total - sum(quotas.values())]:
        quotas[name] += 1
    givers = [(-surplus(name), at, name) for at, name in enumerate(names) if quotas[name] > 1]
    heapq.heapify(givers)
    for name in [name for name in names if not quotas[name]]:
        _, at, giver = heapq.heappop(givers)
        quotas[name], quotas[giver] = 1, quotas[giver] - 1
        if quotas[giver] > 1:
            heapq.heappush(givers, (-surplus(giver), at, giver))
    return quotas
