"""The variance over training seeds and test rows together: Obuchowski and Rockette's, with seeds as readers."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.arrays import Array
from ..._scoring.scores import Scores, needs_scorer, once
from ...metrics._counts import divide
from ...stats._types import spread_of
from ..estimate import Estimate, Undefined, products
from . import influence
from .influence import NEEDS_PREDICTIONS, TOO_RARE, has_influence, influence_of, unseen_loss, variation_of, with_floor

_ENOUGH_DF = 10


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


def _term(own: _Runs, others: Sequence[_Runs]) -> tuple[float, float]:
    """Return the variance from one system's seeds, and its degrees of freedom.

    With few seeds it borrows from the other systems. Its variance never falls by that, and one above theirs gains fewer
    degrees of freedom.
    """
    df, dfs = own.n_seeds - 1, [one.n_seeds - 1 for one in others]
    borrowed = min(sum(dfs), _ENOUGH_DF - df)
    if borrowed <= 0:
        return own.variance, df
    theirs = np.average([one.variance * one.n_seeds for one in others], weights=dfs) / own.n_seeds
    total = float(df * own.variance + borrowed * theirs)
    variance = max(own.variance, total / (df + borrowed))
    return variance, total / variance if variance else df


def estimate(a: Scores, b: Scores | None, peers: Collection[Scores] = ()) -> Estimate:
    """Return the estimate of ``a``, or of ``a`` minus ``b``. ``peers`` are all the systems of their comparison."""
    both = [a] if b is None else [a, b]
    if not any(one.rows.n_seeds for one in both):
        return replace(influence.estimate(a, b), source="seeds")
    if not all(map(has_influence, both)):
        raise Undefined(f"it needs {NEEDS_PREDICTIONS}.")
    systems = list(map(_runs, both))
    seeded = [one for one in systems if one.n_seeds]
    values = (systems[0].influences - (systems[1].influences if b else 0))[None]
    others = [_runs(one) for one in peers if one not in both and one.rows.n_seeds and has_influence(one)]
    terms = [_term(one, others) for one in seeded]
    if len(seeded) < len(systems):  # a single run is taken to vary with its seed as the other system does
        terms = [(terms[0][0] + seeded[0].n_seeds * max(0, terms[0][0] - seeded[0].noise), terms[0][1])]
    of_seeds, noise = sum(variance for variance, _ in terms), sum(one.noise for one in seeded)
    of_units, df, _ = variation_of(values, both)
    if math.isnan(of_units):
        raise Undefined(TOO_RARE)
    rest = {"influences": values, "units": influence_of(a).units, "unseen_loss": unseen_loss(a, b, values)}
    found = with_floor(Estimate.of(a, b, "seeds", of_seeds + max(of_units - noise, 0), df, **rest), a, b)
    share = float(divide(max(of_seeds - noise, 0), found.variance))  # more units, too, would lessen the noise
    found = replace(found, terms=(*terms, (found.variance - of_seeds, df)), share_from_seeds=share)
    return found if b else replace(found, df=found.df_at(0.95))


def covariances_of_subsets(scores: Sequence[Scores], correlations: Array) -> tuple[Array, Array, Array]:
    """Return, for subsets of the rows of one result, the covariances from the seeds, from the units, and the noise."""
    influences, n_seeds = list(map(influence_of, scores)), _runs(scores[0]).n_seeds
    units, means = [one.units for one in influences], [one.values.mean(axis=0) for one in influences]
    unbias = np.sqrt([len(own) / (len(own) - 1) for own in units])
    scales = np.sqrt([variation_of(influence_of(one).values, [one]).variance for one in scores])
    of_units = correlations * np.outer(scales, scales)
    residuals = zip(*(one.values - mean for one, mean in zip(influences, means, strict=True)), strict=True)
    noise = sum(products(own, units) for own in residuals) * np.outer(unbias, unbias) / n_seeds / (n_seeds - 1)
    return np.cov(list(map(by_seed, scores))) / n_seeds, of_units, noise
