"""What took every row of a run to find, kept for a while so that turning a page stays quick."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS = 300
_MOST = 16


class Memo:
    def __init__(self) -> None:
        self._found: dict[Hashable, tuple[float, Future[Any]]] = {}
        self._changing = threading.Lock()

    def get(self, key: Hashable, find: Callable[[], T]) -> T:
        """Of several threads that ask at once, one finds it. A failure is not kept."""
        now, own = time.monotonic(), Future[T]()
        with self._changing:
            recent = list(self._found.items())[-_MOST:]
            self._found = {name: it for name, it in recent if now - it[0] < _SECONDS}
            future: Future[T] = self._found.setdefault(key, (now, own))[1]
        if future is own:
            try:
                own.set_result(find())
            except Exception as error:
                with self._changing:
                    self._found.pop(key, None)
                own.set_exception(error)
        return future.result()

    def forget(self) -> None:
        with self._changing:
            self._found = {}
