"""What is found by scoring altered rows: influences without a formula, and the effects of a shift and of one row.

For influences, the scorer is called on rows that a balanced design gives once or three times.
Repeating rows, unlike leaving them out, keeps every class, and measures a median as well as a mean.
"""

import math
from itertools import count

import numpy as np

from ..._data.arrays import Array, Responses, codes_by_appearance
from ..._scoring.metric import score_or_nan
from ..._scoring.rows import TestRows, take_responses, units_by_content
from ..._scoring.scores import Scores, needs_scorer
from ...stats._types import spread_of
from ..estimate import units_by_class

_MOST_CALLS = 2000
_MOST_CLASSES = 10  # the rarest, whose log-odds are shifted: each takes two calls for each repeat
_SHIFT = 0.6  # large enough to move one label, where one row of a small class has it


class _Unsuited(Exception):
    """Repeating rows does not show how this scorer varies from sample to sample."""


def distinct_repeats(rows: TestRows) -> list[TestRows]:
    """Return the repeats that divide the rows differently. One on the same folds as another is no new evidence."""
    return [rows.repeats[i] for i in np.unique(rows.distinct_repeats, return_index=True)[1]]


def _folds_of_units(rows: TestRows) -> Array:
    """Return the part that tests each unit, for each distinct repeat."""
    folds = np.zeros((len(distinct_repeats(rows)), rows.count_units()), dtype=np.intp)
    for own, repeat in zip(folds, distinct_repeats(rows), strict=True):
        own[repeat.units] = repeat.part_numbers
    return folds


@needs_scorer("influences")
def influences_by_scorer(scores: Scores) -> Array:
    """Return the influences as repeats by units, or an empty array if the scorer does not suit.

    With many units, fewer repeats are used, and the influence of a block of units stands at its first.
    """
    if scores.metric.function == "max_error":  # no repeated row moves it
        return np.empty(0)
    folds, is_pooled = _folds_of_units(scores.rows), not scores.aggregation.scores_parts
    is_in_time = scores.rows.periods is not None
    n_used, blocks = _blocks(folds, is_pooled, is_in_time)
    if scores.rows.n_seeds:  # each is needed, in blocks that do not depend on their number
        n_used, blocks = len(folds), _blocks(folds[:1], is_pooled, is_in_time)[1]
    values = np.zeros((n_used, len(blocks)))
    try:
        for own, repeat in zip(values, distinct_repeats(scores.rows), strict=False):
            own[np.unique(blocks, return_index=True)[1]] = _by_block(scores, repeat, blocks[repeat.units])
    except _Unsuited:
        return np.empty(0)
    return values


def _blocks(folds: Array, is_pooled: bool, is_in_time: bool) -> tuple[int, Array]:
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
        cells = cells * (not is_pooled)  # when pooling, blocks may cross folds
    order = np.lexsort((np.arange(n_units) if is_in_time else np.random.default_rng(0).random(n_units), cells))
    blocks = np.empty(n_units, dtype=np.intp)
    blocks[order] = codes_by_appearance(np.arange(n_units) * max(most - int(cells.max()), 0) // n_units + cells[order])
    return n_used, blocks


def _by_block(scores: Scores, repeat: TestRows, block_of_entry: Array) -> Array:
    metric, values, has_slopes = scores.metric, np.zeros(block_of_entry.max() + 1), []
    block_of_row = np.zeros(len(repeat.weight_of), dtype=np.intp)
    block_of_row[repeat.rows] = block_of_entry
    pieces = [one for one in scores.aggregation.pieces(metric, repeat) if one.share]
    wholes = np.array([score_or_nan(metric, repeat.target, one.rows, one.responses) for one in pieces])
    mean = wholes @ [one.share for one in pieces]
    for (rows, responses, share, _), whole in zip(pieces, wholes, strict=True):
        own, places = np.unique(block_of_row[rows], return_inverse=True)
        slopes = np.zeros(1)
        if len(own) > 1:
            by_content = units_by_content(places, repeat.target.y[rows], *responses.values())
            slopes = _slopes(scores, rows, responses, by_content, whole)[by_content[np.unique(places, True)[1]]]
            has_slopes.append(slopes.any())
        weights = repeat.weight_of[rows]
        if metric.is_ranking and metric.n_classes:  # a part stands out mostly by the rows of its small classes
            weights = weights / np.bincount(codes := repeat.target.codes[rows], weights)[codes] ** 2
        sizes = np.bincount(places, weights)
        values[own] = share * (slopes + sizes / sizes.sum() * (whole - mean - slopes.sum()))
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
    if scores.metric.traits.is_sum:
        values = values / 2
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


@needs_scorer("level_variance")
def level_variance(scores: Scores) -> float:
    """Return s²/n: what the score owes to the level of the models' log-odds, which n units of a class leave to chance.

    s is the score's slope in a shift of that class's log-odds. The sum is over all classes but the commonest.
    """
    if scores.metric.is_ranking or not scores.metric.n_classes:
        return 0.0
    rows, counts = scores.rows, units_by_class(scores.rows)
    *rarer, commonest = (code for code in np.argsort(counts, kind="stable") if counts[code])

    def slope(repeat: TestRows, code: int) -> float:
        shifted = (_shifted(repeat, code, commonest, direction) for direction in (1, -1))
        higher, lower = (score_or_nan(scores.metric, rows.target, repeat.rows, one) for one in shifted)
        return (higher - lower) / 2 / _SHIFT

    slopes = {code: np.mean([slope(one, code) for one in distinct_repeats(rows)]) for code in rarer[:_MOST_CLASSES]}
    return float(np.nansum([value**2 / counts[code] for code, value in slopes.items()]))


def _shifted(repeat: TestRows, code: int, commonest: int, direction: int) -> Responses:
    """Return the responses with one class's log-odds raised or lowered.

    Labels have none, so within each true class, rows change their label until the odds of this one have moved as much.
    """
    target, responses, labels = repeat.target, dict(repeat.responses), repeat.responses["predict"].copy()
    if "predict_proba" in responses:
        odds = responses["predict_proba"] * np.exp(direction * _SHIFT * (np.arange(target.n_classes) == code))
        responses["predict_proba"] = odds / odds.sum(axis=1, keepdims=True)
    truth, has_label = target.codes[repeat.rows], labels == target.classes[code]
    by_content = np.lexsort((labels, repeat.weights))
    for true in np.unique(truth):
        members = by_content[truth[by_content] == true]
        share, movable = has_label[members].mean(), members[has_label[members] == (direction < 0)]
        n_moved = round(_SHIFT * len(members) * share * (1 - share))
        moved = movable[((np.arange(n_moved) + 0.5) * len(movable) / max(n_moved, 1)).astype(int)]
        labels[moved] = target.classes[code if direction > 0 else commonest if true == code else true]
    return {**responses, "predict": labels}


def pooled_scale(scores: Scores) -> float:
    """Return what turns a change in the score of all parts together into one of the estimate."""
    return 1 / scores.rows.design.n_folds if scores.metric.traits.is_sum and scores.aggregation.scores_parts else 1.0


@needs_scorer("one_row")
def one_row_effect(scores: Scores) -> float:
    """Return how far the pooled score moves when a typical row of the rarest or the commonest class turns wrong."""
    metric, target, repeats, effects = scores.metric, scores.rows.target, scores.rows.repeats, [0.0]
    if not metric.reads_labels:
        return 0.0
    # The repeat is chosen by its score, so that the repeats' names and order do not matter.
    repeat = min(repeats, key=lambda one: score_or_nan(metric, target, one.rows, one.responses))
    codes, predicted = target.codes[repeat.rows], repeat.responses["predict"]
    counts = np.bincount(codes)
    by_size = [code for code in np.argsort(counts, kind="stable") if counts[code]]
    for code, other in ((by_size[0], by_size[-1]), (by_size[-1], by_size[0])):
        members = np.flatnonzero(codes == code)
        # Among rows of equal weight the predictions decide, so that the order of the rows does not.
        members = members[np.lexsort((predicted[members], repeat.weights[members]))]
        is_turned = np.arange(len(codes)) == members[len(members) // 2]
        labels = (np.where(is_turned, target.classes[one], predicted) for one in (code, other))
        right, wrong = (
            score_or_nan(metric, target, repeat.rows, {**repeat.responses, "predict": one}) for one in labels
        )
        effects.append(abs(right - wrong))
    is_capped = metric.traits.ratio == "precision"  # which may rest on a single row
    return float(min(np.nanmax(effects), 0.5 / counts[by_size[0]] if is_capped else np.inf))
