"""The variance over training seeds and test rows together: Obuchowski and Rockette's, with seeds as readers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.arrays import Array
from ..._scoring.scores import Scores, needs_scorer, once
from ...metrics._counts import divide
from ...stats._differences import spread_of
from ..estimate import Estimate, Undefined, products
from . import influence
from .influence import NEEDS_PREDICTIONS, TOO_RARE, df_of, has_influence, influence_of, variance_from, with_floor


class _Runs(NamedTuple):
    """What one system's seeds show."""

    influences: Array  # of each unit, averaged over the seeds
    variance: float  # of the mean of the seeds' scores
    noise: float  # the share of that, and of the variance between units, that is a seed's luck on single units
    n_seeds: int


@needs_scorer("by_seed")
def by_seed(scores: Scores) -> Array:
    """Return the score of each training run."""
    runs = zip(scores.rows.repeats, scores.by_part.reshape(scores.rows.n_seeds, -1), strict=True)
    return np.array([scores.aggregation.score(scores.metric, run, own) for run, own in runs])


@once
def _runs(scores: Scores) -> _Runs:
    values, n_seeds = influence_of(scores).values, scores.rows.n_seeds
    variance = noise = 0.0
    if n_seeds:
        variance = spread_of(by_seed(scores)) / n_seeds
        noise = len(values.T) / max(len(values.T) - 1, 1) * values.var(axis=0, ddof=1).sum() / n_seeds
    return _Runs(values.mean(axis=0), variance, noise, n_seeds)


def estimate(a: Scores, b: Scores | None) -> Estimate:
    both = [a] if b is None else [a, b]
    if not any(one.rows.n_seeds for one in both):
        return replace(influence.estimate(a, b), source="seeds")
    if not all(map(has_influence, both)):
        raise Undefined(f"it needs {NEEDS_PREDICTIONS}.")
    systems = list(map(_runs, both))
    seeded, values = (
        [one for one in systems if one.n_seeds],
        systems[0].influences - (systems[1].influences if b else 0),
    )
    averaged = influence_of(a)._replace(values=values[None], folds=influence_of(a).folds[:1])
    terms = [(one.variance, one.n_seeds - 1.0) for one in seeded]
    if len(seeded) < len(systems):  # a single run is taken to vary with its seed as the other system does
        terms = [(one.variance + one.n_seeds * max(0, one.variance - one.noise), one.n_seeds - 1) for one in seeded]
    of_units = variance_from(averaged) - sum(one.noise for one in seeded)
    if math.isnan(of_units):
        raise Undefined(TOO_RARE)
    terms.append((max(of_units, 0), df_of(averaged, a)))
    found = Estimate.of(
        a, b, "seeds", sum(term for term, _ in terms), terms[-1][1], influences=averaged.values, units=averaged.units
    )
    found = with_floor(found, a, b)
    terms[-1] = terms[-1][0] + found.variance - sum(term for term, _ in terms), terms[-1][1]
    found = replace(found, terms=tuple(terms))
    return found if b else replace(found, df=found.df_at(0.95))


def share_from_seeds(estimate: Estimate) -> float:
    return float(divide(sum(variance for variance, _ in estimate.terms[:-1]), estimate.variance))


def covariances_of_subsets(scores: Sequence[Scores], correlations: Array) -> tuple[Array, Array, Array]:
    """Return, for subsets of the rows of one result, the covariances from the seeds, from the units, and the noise."""
    influences, n_seeds = list(map(influence_of, scores)), _runs(scores[0]).n_seeds
    units, means = [one.units for one in influences], [one.values.mean(axis=0) for one in influences]
    unbias = np.sqrt([len(own) / (len(own) - 1) for own in units])
    scales = np.sqrt(
        [
            variance_from(one._replace(values=mean[None], folds=one.folds[:1]))
            for one, mean in zip(influences, means, strict=True)
        ]
    )
    of_units = correlations * np.outer(scales, scales)
    residuals = zip(*(one.values - mean for one, mean in zip(influences, means, strict=True)), strict=True)
    noise = sum(products(own, units) for own in residuals) * np.outer(unbias, unbias) / n_seeds / (n_seeds - 1)
    return np.cov(list(map(by_seed, scores))) / n_seeds, of_units, noise
