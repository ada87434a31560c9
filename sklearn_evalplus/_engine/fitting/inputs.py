"""The rows that a step receives: slices of X, or the output of the steps before it."""

import functools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._data.arrays import Array, RowSet, copy_of, take_pairwise, take_rows

_CELLS_IN_A_BLOCK, _MOST_BLOCKS = 2**20, 8


class SlicedInputs:
    """Each call slices anew, which is as cheap as a copy and holds no rows of X."""

    def __init__(self, X: Any, train: Array, is_pairwise: bool) -> None:
        self._X, self._train, self._is_pairwise = X, train, is_pairwise
        self.memo: dict[bytes, Any] | None = None  # see TransformedInputs
        self.positions = functools.cache(RowSet.array)  # every candidate asks for the same few parts

    def _take(self, rows: Array) -> Any:
        return take_pairwise(self._X, rows, self._train) if self._is_pairwise else take_rows(self._X, rows)

    def train(self, *, own: bool = False, is_last_use: bool = False) -> Any:
        return self._take(self._train)

    def train_shape(self) -> tuple[int, ...]:
        n = len(self._train)
        return (n, n) if self._is_pairwise else (n, *getattr(self._X, "shape", ())[1:])

    def part(self, rows: RowSet, *, own: bool = False) -> Any:
        return self._take(self.positions(rows))

    def blocks_of(self, rows: RowSet) -> list[RowSet]:
        """Cut many rows into a few blocks, since predicting makes several copies of what it is given."""
        n_cells = rows.size * math.prod(self.train_shape()[1:])
        n_blocks = min(1 + n_cells // _CELLS_IN_A_BLOCK, _MOST_BLOCKS, rows.size)
        return [RowSet.of(block) for block in np.array_split(self.positions(rows), n_blocks)]

    def seconds_for(self, rows: RowSet) -> float:
        return 0.0


def _reusable(output: Any) -> Any:
    return list(output) if isinstance(output, Iterator) else output


class TransformedInputs:
    """One step's output, computed once. A caller that might overwrite it asks for its ``own`` copy."""

    def __init__(self, train: Any, transform: Callable[[RowSet], Any], before: "Inputs") -> None:
        self._train, self._transform, self._before = _reusable(train), transform, before
        self._parts: dict[RowSet, tuple[Any, float]] = {}
        self.memo: dict[bytes, Any] | None = None  # while several targets use these inputs: what they share

    def train(self, *, own: bool = False, is_last_use: bool = False) -> Any:
        train, is_last_use = self._train, is_last_use and self.memo is None
        if is_last_use:
            self._train = None
        return copy_of(train) if own and not is_last_use else train

    def train_shape(self) -> tuple[int, ...]:
        return tuple(getattr(self._train, "shape", ()))

    def part(self, rows: RowSet, *, own: bool = False) -> Any:
        self.seconds_for(rows)
        return copy_of(self._parts[rows][0]) if own else self._parts[rows][0]

    def seconds_for(self, rows: RowSet) -> float:
        """Transform these rows if that is still to do, and return how long all the steps took over them."""
        if rows not in self._parts:
            earlier = self._before.seconds_for(rows)
            start = time.perf_counter()
            self._parts[rows] = _reusable(self._transform(rows)), earlier + time.perf_counter() - start
        return self._parts[rows][1]


Inputs = SlicedInputs | TransformedInputs


class Prefix(NamedTuple):
    """The steps fitted so far, and what they hand to the next."""

    raw: SlicedInputs
    inputs: Inputs
    models: tuple[Any, ...] = ()
    seconds: float = 0.0
    resampled_y: Any = None  # if a sampler has made other training rows
