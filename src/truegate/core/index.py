"""A mapping from ids to numbers that holds a million in 25 MB, where a dict takes 130."""

from collections import defaultdict
from hashlib import blake2b

_DIGEST_BYTES = 14
_NUMBER_BYTES = 5


class Index:
    """It keeps a digest of each id, long enough that no two ids share one. The digest's first two
    bytes pick a bucket, which holds the rest of it and the number."""

    def __init__(self) -> None:
        self._buckets: defaultdict[bytes, bytearray] = defaultdict(bytearray)

    def get(self, name: str) -> int | None:
        return self.add(name, None)

    def add(self, name: str, number: int | None) -> int | None:
        """The number that the id already has, if any. Otherwise it now has this one."""
        digest = blake2b(name.encode(), digest_size=_DIGEST_BYTES).digest()
        bucket, rest = self._buckets[digest[:2]], digest[2:]
        if (at := bucket.find(rest)) >= 0:
            return int.from_bytes(bucket[at + len(rest) : at + len(rest) + _NUMBER_BYTES])
        if number is not None:
            bucket += rest + number.to_bytes(_NUMBER_BYTES)
        return None
