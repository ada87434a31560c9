"""Resampling the test rows: whole groups if there are groups, and otherwise rows within their classes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from ..._data.arrays import Array, codes_by_appearance
from ..._scoring.formulas import FromCounts, LabelMean
from ..._scoring.metric import Metric, score_or_nan
from ..._scoring.rows import TestRows, take_responses
from ..._scoring.scores import Scores, needs_scorer, once
from ..._validation import quietly
from ...stats._differences import paired_differences, spread_of
from ..estimate import Estimate, Undefined, independent_units
from .class_shares import share_variance

N_RESAMPLES = 2000
N_RESAMPLES_BY_SCORER = 1000
_CELLS_AT_ONCE = 1 << 19
_FEW_CLASSES = 3
_SEED = 0  # fixed, so that a result always prints the same


def draws_differ(metric: Metric) -> bool:
    """Return whether ``with_all_shares`` also takes other draws, whose memory is linear in the classes."""
    return metric.formula is not None and metric.n_classes > _FEW_CLASSES


def _normal_scores(n: int) -> Array:
    """Return evenly spaced quantiles of the normal distribution, in a fixed random order."""
    return np.asarray(special.ndtri((np.random.default_rng(_SEED).permutation(n) + 0.5) / n))


def _draws(view: TestRows, entries: Array, n_resamples: int, width: int) -> tuple[Array, Iterator[Array]]:
    """Return the unit of each of these entries, and blocks of how often each resample draws each unit."""
    target, rows = view.target, view.rows[entries]
    if view.is_grouped:
        units = codes_by_appearance(view.unit_of[rows])
        sizes = np.array([units.max() + 1])
    else:
        strata = target.codes[rows] if target.n_classes else np.zeros(len(rows), dtype=np.intp)
        units, sizes = np.argsort(np.argsort(strata, kind="stable")), np.bincount(strata)
    n_units, sizes = int(sizes.sum()), sizes[sizes > 0]

    def blocks() -> Iterator[Array]:
        rng = np.random.default_rng(_SEED)
        for n in _block_sizes(n_resamples, width):
            drawn = np.hstack(
                [rng.integers(end - size, end, (n, size)) for size, end in zip(sizes, sizes.cumsum(), strict=True)]
            )
            drawn += n_units * np.arange(n)[:, None]
            yield np.bincount(drawn.ravel(), minlength=n * n_units).reshape(n, n_units)

    return units, blocks()


def _block_sizes(n_resamples: int, width: int) -> list[int]:
    step = max(1, _CELLS_AT_ONCE // width)
    return [min(step, n_resamples - start) for start in range(0, n_resamples, step)]


@needs_scorer("replicates")
def replicates_by_scorer(scores: Scores) -> Array:
    """Return bootstrap scores from calling the scorer, on draws that are the same for every estimator."""
    rows, entries = scores.rows, np.arange(len(scores.rows.rows))
    units, blocks = _draws(rows, entries, N_RESAMPLES_BY_SCORER, len(entries))
    draws = (np.repeat(entries, times[units]) for block in blocks for times in block)
    return np.array(
        [score_or_nan(scores.metric, rows.target, rows.rows[one], take_responses(rows.responses, one)) for one in draws]
    )


def _is_counted(metric: Metric) -> bool:
    return isinstance(metric.formula, FromCounts | LabelMean)


def _draws_kinds(metric: Metric, rows: TestRows, with_all_shares: bool) -> bool:
    """Return whether to draw counts of interchangeable rows. That is far cheaper for few classes, but is by pair."""
    is_plain = _is_counted(metric) and not rows.is_grouped and not rows.is_weighted
    return is_plain and (metric.n_classes <= _FEW_CLASSES or not with_all_shares)


def by_formula(metric: Metric, rows: TestRows, inputs: list[tuple[Array, Array]], with_all_shares: bool) -> Array:
    """Return the scores of several estimators, as estimators by resamples."""
    assert metric.formula is not None
    target, weights, kept = (
        rows.target,
        rows.weights / (1 if rows.is_weighted else rows.weights),
        np.arange(len(rows.rows)),
    )
    draws_kinds = _draws_kinds(metric, rows, with_all_shares)
    if draws_kinds or (_is_counted(metric) and rows.is_grouped):
        # Rows that agree in truth and in every prediction are interchangeable, so one stands for them all.
        kinds = rows.units * rows.is_grouped
        for column in (inputs[0][0], *(predicted for _, predicted in inputs)):
            kinds = codes_by_appearance(kinds * target.n_classes + column)
        kept, weights = np.unique(kinds, return_index=True)[1], np.bincount(kinds, weights)
    # The size of the blocks decides the order of the draws, and test="bootstrap" has to keep its numbers.
    width = max(len(kept), target.n_classes if with_all_shares else target.n_classes**2)
    if draws_kinds:
        blocks = _multinomial_draws(inputs[0][0][kept], weights, width)
    else:
        units, times = _draws(rows, kept, N_RESAMPLES, width)
        blocks = (block[:, units] * weights for block in times)
    inputs = [(truth[kept], response[kept]) for truth, response in inputs]
    with quietly():
        values = np.hstack([[metric.formula.many(*one, block) for one in inputs] for block in blocks])
    return np.asarray(metric.sign * values)


def _multinomial_draws(classes: Array, sizes: Array, width: int) -> Iterator[Array]:
    rng = np.random.default_rng(_SEED)
    for n in _block_sizes(N_RESAMPLES, width):
        block = np.empty((n, len(sizes)))
        for members in (classes == label for label in np.unique(classes)):
            block[:, members] = rng.multinomial(int(sizes[members].sum()), sizes[members] / sizes[members].sum(), n)
        yield block


@once
def _own_replicates(scores: Scores, with_all_shares: bool) -> Array:
    assert scores.formula_inputs is not None
    return np.asarray(by_formula(scores.metric, scores.rows, [scores.formula_inputs], with_all_shares)[0])


def replicates_of(scores: Sequence[Scores], with_all_shares: bool) -> Array | None:
    """Return each estimator's bootstrap scores on the same draws of the test rows; None if they cannot be had."""
    first, inputs = scores[0], [one.formula_inputs for one in scores if one.formula_inputs is not None]
    if len(inputs) < len(scores):
        replicates = [replicates_by_scorer(one) for one in scores]
        return np.array(replicates) if all(map(len, replicates)) else None
    if len(scores) > 1 and _draws_kinds(first.metric, first.rows, with_all_shares):
        return by_formula(first.metric, first.rows, inputs, with_all_shares)
    return np.array([_own_replicates(one, with_all_shares) for one in scores])


def _defined_replicates(a: Scores, b: Scores | None, with_all_shares: bool) -> tuple[Array, str | None]:
    """Return the resampled scores or differences, and a caution if some were undefined and are left out."""
    replicates = replicates_of([a] if b is None else [a, b], with_all_shares)
    if replicates is None and b is not None and None in (a.metric.scorer, b.metric.scorer):
        raise Undefined("the scorer was not saved with the result. Pass it again, as retest(metric=scorer).")
    if replicates is None:
        raise Undefined("its scorer needs the fitted model. Use cross-validation, or a metric of the predictions.")
    is_defined = np.isfinite(replicates).all(axis=0)
    needs_units = b is not None or a.rows.is_grouped
    if is_defined.sum() < 2 or (needs_units and independent_units(a) < 2):
        raise Undefined("the test set has too few groups, or rows of a class, to resample.")
    caution = (
        f"{a.metric.title} was undefined in {(~is_defined).sum()} of {len(is_defined)} bootstrap resamples, which were "
        "left out. A larger test set, or cross-validation, would be more reliable."
    )
    values = replicates[0, is_defined] if b is None else paired_differences(*replicates[:, is_defined])
    return values, None if is_defined.all() else caution


def from_shares(a: Scores, b: Scores | None, with_all_shares: bool = True) -> float:
    """Return the variance that resampling within classes leaves out."""
    is_grouped = a.rows.is_grouped
    # A known share is never surer than a binomial one, which allows for the class shares already.
    is_capped = b is None and a.metric.range == (0, 1) and a.metric.formula is not None
    return 0.0 if is_grouped or is_capped else share_variance(a, b, with_all_shares=with_all_shares)


def estimate(a: Scores, b: Scores | None, with_all_shares: bool = True) -> Estimate:
    """Use the resamples' variance, since their percentiles are too optimistic with few groups or positives."""
    values, caution = _defined_replicates(a, b, with_all_shares)
    n_units = independent_units(a)
    variance = spread_of(values) * n_units / max(n_units - 1, 1) + from_shares(a, b, with_all_shares)
    is_binomial = b is None and not a.rows.is_grouped and a.metric.range == (0, 1)
    return Estimate.of(a, b, "bootstrap", variance, None if is_binomial else n_units - 1 or None, caution=caution)


def percentiles(scores: Scores, level: float, with_all_shares: bool) -> tuple[Array | None, str | None]:
    """Return the bounds of the percentile interval, or None if the resamples do not vary; and any caution."""
    values, caution = _defined_replicates(scores, None, with_all_shares)
    if with_all_shares:
        values = values + scores.metric.sign * math.sqrt(from_shares(scores, None)) * _normal_scores(len(values))
    return np.quantile(values, [(1 - level) / 2, (1 + level) / 2]) if spread_of(values) else None, caution
