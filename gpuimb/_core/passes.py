"""A generator that can be looped over again."""

from collections.abc import Callable, Generator, Iterator
from typing import Any, Self


class Passes(Generator[Any, None, None]):
    """Batches with a length. A loop resumes an unfinished pass, or else starts the next."""

    def __init__(self, one_pass: Callable[[], Iterator[Any]], length: int) -> None:
        self._one_pass, self._length = one_pass, length
        self._items, self._n_left = one_pass(), length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Self:
        if not self._n_left:
            self._items, self._n_left = self._one_pass(), self._length
        return self

    def send(self, value: None) -> Any:
        n_left, self._n_left = self._n_left, 0  # an error ends the pass
        item = next(self._items)
        self._n_left = n_left - 1
        return item

    def throw(self, error: Any, *_: Any) -> Any:
        self._items, self._n_left = iter(()), 0
        raise error
