"""The normal random-effects model of a meta-analysis: each site has a true value, which it measures with error."""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize, special, stats

from .._data.arrays import Array
from ._types import critical_value

_LEVELS = 100


class RandomEffects:
    """A model fitted by restricted maximum likelihood to each site's value and its variance."""

    def __init__(self, values: Array, variances: Array) -> None:
        self._values, self._variances, self._df = values, variances, len(values) - 1
        self.tau_squared = self._most_likely()
        weights, self.mean, squares = self._pooled(self.tau_squared)
        self.variance = max(1, weights @ squares / self._df) / weights.sum()  # Hartung and Knapp's, never below 1

    def _pooled(self, tau_squared: float) -> tuple[Array, float, Array]:
        """Return the sites' weights, their mean, and their squared distances from it."""
        weights = 1 / (self._variances + tau_squared)
        mean = float(np.average(self._values, weights=weights))
        return weights, mean, (self._values - mean) ** 2

    def _most_likely(self) -> float:
        def deviance(tau_squared: float) -> float:
            weights, _, squares = self._pooled(tau_squared)
            return float(weights @ squares + np.log(weights.sum()) - np.log(weights).sum())

        most = np.ptp(self._values) ** 2
        if not most:
            return 0.0
        grid = most * np.append(0, np.geomspace(1e-8, 1, 60))  # the likelihood may have several peaks
        best = int(np.argmin(list(map(deviance, grid))))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found = optimize.minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-10 * bounds[1]})
        return float(found.x if found.fun < deviance(grid[best]) - 1e-9 else grid[best])

    @property
    def i_squared(self) -> float:
        """The share of a typical site's variance that is not chance (Higgins and Thompson 2002)."""
        weights = 1 / self._variances
        typical = self._df * weights.sum() / (weights.sum() ** 2 - weights @ weights)
        return float(self.tau_squared / (self.tau_squared + typical))

    def bounds_of_mean(self, level: float) -> tuple[float, float]:
        margin = critical_value(level, self._df) * math.sqrt(self.variance)
        return self.mean - margin, self.mean + margin

    def bounds_of_new_site(self, level: float) -> tuple[float, float]:
        """Return quantiles of the normal distributions of a new site, mixed over the values that tau may have."""
        taus = np.array([self._explaining(q) for q in stats.chi2.ppf((np.arange(_LEVELS) + 0.5) / _LEVELS, self._df)])
        weights, means, _ = map(np.array, zip(*map(self._pooled, taus), strict=True))
        deviations = np.sqrt(taus + 1 / weights.sum(axis=1))

        def quantile(share: float) -> float:
            ends = (means - 10 * deviations).min(), (means + 10 * deviations).max()
            return _root(lambda value: special.ndtr((value - means) / deviations).mean() - share, *ends)

        low, high = self.bounds_of_mean(level)  # a new site is never surer than the mean
        return min(low, quantile((1 - level) / 2)), max(high, quantile((1 + level) / 2))

    def _explaining(self, q: float) -> float:
        """Return the tau squared at which Cochran's Q has this value."""

        def excess(tau_squared: float) -> float:
            weights, _, squares = self._pooled(tau_squared)
            return float(weights @ squares - q)

        return _root(excess, 0, 2 * len(self._values) * self._values.var() / q) if excess(0) > 0 else 0.0


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    return float(optimize.brentq(function, low, high, xtol=1e-14 * (high - low)))
