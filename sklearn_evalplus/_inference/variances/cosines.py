"""The variance of a sum over periods, from its slowest waves (Lazarus, Lewis, Stock and Watson 2018)."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..._data.arrays import Array

_PILOT, _FEWEST, _MOST = 8, 3, 20  # cosines


class Variation(NamedTuple):
    """A variance, its degrees of freedom, and how many times it exceeds that of independent units."""

    variance: float
    df: float
    design_effect: float = 1.0


def by_cosines(sums: Array) -> Variation:
    """Return the variation of the total of one value for each period, in time order; NaN for under four periods."""
    n = len(sums)
    if n <= _FEWEST:
        return Variation(math.nan, 1)
    squares = n * fft.dct(sums, norm="ortho")[1:] ** 2  # for independent periods, each estimates the variance

    def count(size: float, most: int) -> int:
        return int(np.clip(0.4 * size ** (2 / 3) + 1e-9, _FEWEST, most))

    effect = max(1.0, float(squares[: count(n, _PILOT)].mean() / squares.mean())) if squares.mean() > 0 else 1.0
    df = count(n / effect, _MOST)
    return Variation(float(squares[:df].mean()), df, effect)
