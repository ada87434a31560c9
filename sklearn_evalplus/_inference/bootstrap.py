"""Resampling the test rows: whole groups if there are groups, and otherwise rows within their classes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import special

from .._data import Array, Responses, Target, codes_by_appearance
from .._scoring.formulas import FromCounts, LabelMean
from .._scoring.metric import Metric, take_responses
from .._scoring.pooling import quietly, score_or_nan
from .._splitters._design import Design
from .._store.scores import Scores

N_RESAMPLES = 2000
N_RESAMPLES_BY_SCORER = 1000
_CELLS_AT_ONCE = 1 << 19
_MOST_ROWS = 10_000  # beyond this the default takes the influence variance, which is then as good, and far cheaper
_FEW_CLASSES = 3
_SEED = 0  # fixed, so that a result always prints the same


def is_too_large_to_resample(design: Design) -> bool:
    return design.n_test > _MOST_ROWS


def normal_scores(n: int) -> Array:
    """Evenly spaced quantiles of the normal distribution, in a fixed random order."""
    return np.asarray(special.ndtri((np.random.default_rng(_SEED).permutation(n) + 0.5) / n))


def _draws(target: Target, rows: Array, n_resamples: int, width: int) -> tuple[Array, Iterator[Array]]:
    """Each row's unit, and blocks of how often each resample draws each unit."""
    if target.groups is not None:
        units = codes_by_appearance(target.groups[rows])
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


def by_scorer(metric: Metric, target: Target, rows: Array, responses: Responses) -> Array:
    units, blocks = _draws(target, rows, N_RESAMPLES_BY_SCORER, len(rows))
    draws = (np.repeat(np.arange(len(rows)), times[units]) for block in blocks for times in block)
    with quietly():
        return np.array(
            [score_or_nan(metric, target, rows[drawn], take_responses(responses, drawn)) for drawn in draws]
        )


def _is_counted(metric: Metric) -> bool:
    return isinstance(metric.formula, FromCounts | LabelMean)


def _draws_kinds(metric: Metric, target: Target, is_default: bool) -> bool:
    """Whether to draw counts of interchangeable rows. That is far cheaper for few classes, but is done by pair."""
    is_plain = _is_counted(metric) and target.groups is None and metric.weights is None
    return is_plain and (target.n_classes <= _FEW_CLASSES or not is_default)


def by_formula(
    metric: Metric, target: Target, rows: Array, inputs: list[tuple[Array, Array]], is_default: bool
) -> Array:
    """The scores of several estimators, as estimators by resamples."""
    assert metric.formula is not None
    weights = np.ones(len(rows)) if metric.weights is None else metric.weights[rows]
    kept = np.arange(len(rows))
    draws_kinds = _draws_kinds(metric, target, is_default)
    if draws_kinds or (_is_counted(metric) and target.groups is not None):
        # Rows that agree in truth and in every prediction are interchangeable, so one stands for them all.
        kinds = np.zeros(len(rows), dtype=np.intp) if target.groups is None else target.groups[rows]
        for column in (inputs[0][0], *(predicted for _, predicted in inputs)):
            kinds = codes_by_appearance(kinds * target.n_classes + column)
        kept, weights = np.unique(kinds, return_index=True)[1], np.bincount(kinds, weights)
    # The size of the blocks decides the order of the draws, and the bootstrap by name has to keep its numbers.
    width = max(len(kept), target.n_classes if is_default else target.n_classes**2)
    if draws_kinds:
        blocks = _multinomial_draws(inputs[0][0][kept], weights, width)
    else:
        units, times = _draws(target, rows[kept], N_RESAMPLES, width)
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


def replicates_by_scorer(scores: Scores) -> Array | None:
    """Bootstrap scores from calling the scorer, on draws that are the same for every estimator."""
    if "replicates" not in scores.derived and scores.can_replay:
        scores.derived["replicates"] = by_scorer(scores.metric, scores.predictions.target, *scores.joined)
    return scores.derived.get("replicates")


def replicates_of(scores: Sequence[Scores], is_default: bool) -> Array | None:
    """Each estimator's bootstrap scores on the same draws of the test rows; None if they cannot be had."""
    first, inputs = scores[0], [one.formula_inputs for one in scores if one.formula_inputs is not None]
    if len(inputs) < len(scores):
        replicates = [replicates_by_scorer(one) for one in scores]
        return None if any(one is None for one in replicates) else np.array(replicates)
    resample = partial(by_formula, first.metric, first.predictions.target, first.joined[0], is_default=is_default)
    if len(scores) > 1 and _draws_kinds(first.metric, first.predictions.target, is_default):
        return resample(inputs)
    for one, own in zip(scores, inputs, strict=True):
        if ("replicates", is_default) not in one.cache:
            one.cache["replicates", is_default] = resample([own])[0]
    return np.array([one.cache["replicates", is_default] for one in scores])
