"""Values that are not ready yet."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

_T = TypeVar("_T")


class Future(Generic[_T]):
    """A value or an error, which one thread sets and others wait for."""

    def __init__(self, *, devices: Sequence[Any] | None = None) -> None:
        self._inner: concurrent.futures.Future[_T] = concurrent.futures.Future()

    def done(self) -> bool:
        """Whether the value or the error has been set."""
        return self._inner.done()

    def wait(self) -> _T:
        """Waits, and returns the value or raises the error."""
        return self._inner.result()

    def value(self) -> _T:
        """The same, for a future that is done."""
        if not self.done():
            raise RuntimeError("value: the future is not done; call wait()")
        return self.wait()

    def set_result(self, result: _T) -> None:
        """Sets the value, and runs the callbacks."""
        self._complete(self._inner.set_result, result)

    def set_exception(self, result: Exception) -> None:
        """Sets the error, and runs the callbacks."""
        self._complete(self._inner.set_exception, result)

    def add_done_callback(self, callback: Callable[[Future[_T]], object]) -> None:
        """Calls `callback(self)` once this is done. What it raises is logged."""
        self._inner.add_done_callback(lambda _: callback(self))

    def then(self, callback: Callable[[Future[_T]], Any]) -> Future[Any]:
        """A future of `callback(self)`, which is called once this is done."""
        later: Future[Any] = Future()
        self.add_done_callback(lambda _: later._set_from(lambda: callback(self)))
        return later

    def _set_from(self, function: Callable[[], _T]) -> None:
        try:
            value = function()
        except Exception as error:
            self.set_exception(error)
        else:
            self.set_result(value)

    @staticmethod
    def _complete(setter: Callable[[Any], None], outcome: object) -> None:
        try:
            setter(outcome)
        except concurrent.futures.InvalidStateError:
            raise RuntimeError("a Future can only be marked completed once") from None


def collect_all(futures: Sequence[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future of these futures, which is done when all are, or fails if one has."""
    whole: Future[list[Future[Any]]] = Future()
    others = threading.Semaphore(len(futures))

    def finish() -> list[Future[Any]]:
        for future in futures:
            future.wait()
        return list(futures)

    def count(_: object) -> None:
        if not others.acquire(blocking=False):
            whole._set_from(finish)

    for future in futures:
        future.add_done_callback(count)
    count(None)
    return whole


def wait_all(futures: Sequence[Future[Any]]) -> list[Any]:
    """Waits for all, and returns their values."""
    return [future.wait() for future in collect_all(futures).wait()]
