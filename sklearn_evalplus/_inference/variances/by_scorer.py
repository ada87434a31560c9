"""Influences for a scorer with no formula: it is called on rows that a balanced design gives once or three times.

Repeating rows, unlike leaving them out, keeps every class, and measures a median as well as a mean.
"""

import math
from itertools import count

import numpy as np

from ..._data import Array, Responses, codes_by_appearance
from ..._scoring.aggregation import part_weights
from ..._scoring.metric import take_responses
from ..._scoring.pooling import Tested, quietly, score_or_nan
from ..._store.scores import Scores
from ...stats._differences import spread_of

_MOST_CALLS = 2000
_MOST_CLASSES = 10  # for the tilt, which takes a call for each class and repeat


class _Unsuited(Exception):
    """Repeating rows does not show how this scorer varies from sample to sample."""


def influences_by_scorer(scores: Scores, repeats: list[Tested], units: Array, folds: Array) -> Array:
    """Return the influences as repeats by units, or an empty array if the scorer does not suit.

    ``units`` has each row's position among the units, and ``folds`` each unit's part in each repeat. With many units,
    fewer repeats are used, and the influence of a block of units stands at its first.
    """
    if "influences" not in scores.derived and scores.can_replay:
        is_pooled = scores.aggregation.kind in ("pooled", "one_scale", "rebalanced")
        n_used, blocks = _blocks(folds, is_pooled)
        if scores.predictions.design.seeds:  # each is needed, in blocks that do not depend on their number
            n_used, blocks = len(folds), _blocks(folds[:1], is_pooled)[1]
        values: Array = np.zeros((n_used, len(blocks)))
        try:
            for own, repeat in zip(values, repeats, strict=False):
                own[np.unique(blocks, return_index=True)[1]] = _by_block(scores, repeat, blocks[units], is_pooled)
        except _Unsuited:
            values = np.empty(0)
        scores.derived["influences"] = values
    return scores.derived.get("influences", np.empty(0))


def _blocks(folds: Array, is_pooled: bool) -> tuple[int, Array]:
    """Return how many repeats to use, and each unit's block. No block crosses a fold of those repeats."""
    n_units = len(folds[0])
    for n_used in range(len(folds), 0, -1):
        most = _MOST_CALLS // max(n_used, 3)
        if n_units <= most:
            return n_used, np.arange(n_units)
        cells = np.zeros(n_units, dtype=np.intp)
        for repeat in folds[:n_used]:
            cells = codes_by_appearance(cells * n_units + repeat)
        if cells.max() < most / 2:
            break
    else:
        cells = cells * (not is_pooled)  # a part that is one block takes no call, unless it is pooled with others
    order = np.lexsort((np.random.default_rng(0).random(n_units), cells))
    blocks = np.empty(n_units, dtype=np.intp)
    blocks[order] = codes_by_appearance(np.arange(n_units) * max(most - int(cells.max()), 0) // n_units + cells[order])
    return n_used, blocks


def _by_block(scores: Scores, repeat: Tested, block_of_row: Array, is_pooled: bool) -> Array:
    metric, values = scores.metric, np.zeros(block_of_row.max() + 1)
    sets = [repeat.joined()] if is_pooled else list(repeat.by_part())
    shares = np.ones(1) if is_pooled else part_weights(metric, repeat, scores.aggregation)
    sets, shares = [one for one, share in zip(sets, shares, strict=True) if share], shares[shares > 0] / shares.sum()
    wholes, has_slopes = np.array([score_or_nan(metric, repeat.target, *one) for one in sets]), []
    for (rows, responses), share, whole in zip(sets, shares, wholes, strict=True):
        kept = np.flatnonzero(metric.weights_of(rows))
        rows, responses = rows[kept], take_responses(responses, kept)
        own, places = np.unique(block_of_row[rows], return_inverse=True)
        slopes = np.zeros(1)
        if len(own) > 1:
            slopes = _slopes(scores, rows, responses, places, whole)
            has_slopes.append(slopes.any())
        sizes = np.bincount(places, metric.weights_of(rows))
        values[own] = share * (slopes + sizes / sizes.sum() * (whole - shares @ wholes - slopes.sum()))
    # As for the largest error, which differs between samples although no repeated row moves it.
    is_blind = has_slopes and not any(has_slopes) and (len(repeat.parts) == 1 or spread_of(wholes))
    if is_blind or not np.isfinite(values).all():
        raise _Unsuited
    return values


def _slopes(scores: Scores, rows: Array, responses: Responses, blocks: Array, whole: float) -> Array:
    def score(times: Array) -> float:
        drawn = np.repeat(np.arange(len(rows)), times[blocks])
        return score_or_nan(scores.metric, scores.predictions.target, rows[drawn], take_responses(responses, drawn))

    signs = _balanced_signs(int(blocks.max()) + 1)
    values, doubled = np.array([score(2 + own) for own in signs]), score(np.full(signs.shape[1], 2))
    if whole and math.isclose(doubled, 2 * whole):  # it sums over the rows
        scores.derived["sums"], values = np.ones(1), values / 2
    elif not abs(doubled - whole) <= 3 * values.std() + 1e-9 * abs(whole):  # it reads their number or their order
        raise _Unsuited
    return np.asarray(2 * values @ signs / len(signs)) if spread_of(values) else np.zeros(signs.shape[1])


def _balanced_signs(n_blocks: int) -> Array:
    """Return Paley's design of +1 and -1: a few more rows than columns, which are orthogonal and each sum to 0."""
    candidates = count(n_blocks + (3 - n_blocks) % 4, 4)
    prime = next(p for p in candidates if all(p % d for d in range(3, math.isqrt(p) + 1)))
    first = np.where(np.isin(np.arange(prime), np.arange(1, prime) ** 2 % prime), 1, -1)
    signs = np.vstack([first[(np.arange(prime)[:, None] + np.arange(n_blocks)) % prime], np.ones(n_blocks, dtype=int)])
    return np.asarray(signs * np.random.default_rng(0).choice([-1, 1], n_blocks))


def tilt_by_scorer(scores: Scores, repeats: list[Tested]) -> float:
    """Return the squared shift of the score if the rows on which two repeats disagree all went to one label."""
    metric, target = scores.metric, scores.predictions.target
    if "tilt" not in scores.derived and scores.can_replay and metric.reads_labels and len(repeats) > 1:
        joined = [repeat.joined() for repeat in repeats[:5]]
        shifts = np.zeros(min(target.n_classes, _MOST_CLASSES))
        commonest = target.classes[np.argsort(-target.class_counts(), kind="stable")[: len(shifts)]]
        for (rows, responses), (other_rows, others) in zip(joined, [joined[-1], *joined], strict=False):
            other_labels = others["predict"][np.argsort(other_rows)][np.argsort(np.argsort(rows))]
            moved = (np.where(other_labels == label, other_labels, responses["predict"]) for label in commonest)
            after = np.array([score_or_nan(metric, target, rows, {**responses, "predict": one}) for one in moved])
            shifts += (after - score_or_nan(metric, target, rows, responses)) / len(joined)
        scores.derived["tilt"] = np.nansum(shifts**2, keepdims=True) / 2
    return float(scores.derived.get("tilt", [0.0])[0]) * pooled_scale(scores) ** 2


def pooled_scale(scores: Scores) -> float:
    """Return what turns a change in the score of all parts together into one of the estimate."""
    is_mean_of_sums = "sums" in scores.derived and scores.aggregation.kind in ("mean", "by_rows")
    return 1 / scores.predictions.design.n_folds if is_mean_of_sums else 1.0


def one_row_effect(scores: Scores) -> float:
    """Return how far the score moves when a typical row of the rarest or the commonest class turns wrong."""
    metric, target = scores.metric, scores.predictions.target
    if "one_row" not in scores.kept and scores.can_replay and metric.reads_labels:
        rows, responses = next(scores.tested.repeats()).joined()
        weights, codes, effects = metric.weights_of(rows), target.codes[rows], [0.0]
        counts = np.bincount(codes, weights > 0)
        by_size = [code for code in np.argsort(counts, kind="stable") if counts[code]]
        for code, other in ((by_size[0], by_size[-1]), (by_size[-1], by_size[0])):
            members = np.flatnonzero((codes == code) & (weights > 0))
            # Among rows of equal weight the predictions decide, so that the order of the rows does not.
            members = members[np.lexsort((responses["predict"][members], weights[members]))]
            is_turned = np.arange(len(rows)) == members[len(members) // 2]
            labels = (np.where(is_turned, target.classes[one], responses["predict"]) for one in (code, other))
            with quietly():
                right, wrong = (score_or_nan(metric, target, rows, {**responses, "predict": one}) for one in labels)
            effects.append(abs(right - wrong))
        is_capped = metric.known.ratio == "precision"  # which may rest on a single row
        scores.kept["one_row"] = np.minimum([np.nanmax(effects)], 0.5 / counts[by_size[0]] if is_capped else np.inf)
    return float(scores.kept.get("one_row", [0.0])[0]) * pooled_scale(scores)
