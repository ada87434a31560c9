"""The same predictions seen in another way: one for each group, or those of one subgroup."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._data.arrays import (
    Array,
    Responses,
    Split,
    as_ids,
    codes_by_appearance,
    first_true,
    one_for_each_row,
    sorted_codes,
)
from .._data.names import hashed, index_of, is_reordered, positions_of, shown_name
from .._data.targets import Target
from .._scoring.aggregation import Aggregation, have_one_scale
from .._scoring.metric import Metric
from .._scoring.predictions import Predictions
from .._scoring.rows import TestRows
from .._scoring.scores import Scores
from .._scoring.stand_in import SCORE_METHODS, class_scores, decide, refuse_pair_columns, scores_by_class
from .._splitters._design import Design, sizes_of_repeats
from .._validation import check_option, quietly
from ..exceptions import EvaluationError

_MOST_SUBGROUPS = 1000


def by_group(predictions: Predictions, combine: str, sample_weight: Array | None) -> Predictions:
    """Return one prediction for each group, from those of its rows that have a weight."""
    check_option("combine", combine, ["mean", "vote"])
    rows, target, groups = predictions.test_rows(sample_weight), predictions.target, predictions.target.groups
    if groups is None:
        raise ValueError("by_group needs groups, and this result has none. Pass groups= when evaluating.")
    if target.is_classification and not target.n_classes:
        raise ValueError("by_group needs one column of labels, or a regression; this result is multilabel.")
    if combine == "vote" and not target.is_classification:
        raise ValueError('combine="vote" needs class labels. For a regression, use combine="mean".')
    is_counted = np.isin(np.arange(len(groups)), rows.of_sample)
    order = np.argsort(~is_counted, kind="stable")
    firsts = order[np.unique(groups[order], return_index=True)[1]]
    names = np.arange(len(firsts)) if target.group_names is None else target.group_names
    if (row := first_true((target.y != target.y[firsts][groups]) & is_counted)) is not None:
        raise ValueError(
            f"Group {names[[groups[row]]].tolist()[0]!r} has several labels, such as {target.y[firsts[groups[row]]]} "
            f"and {target.y[row]}, so one decision cannot be right or wrong for it. Evaluate by rows."
        )
    if combine == "vote":
        predictions.require_labels('combine="vote"')
    elif target.n_classes and predictions.thresholds is None:
        combine = "mean" if all(_follow_scores(target, one) for one in rows.outputs.on_test_rows) else "mean and vote"
    splits = [Split.of(*(np.unique(groups[part.array()]) for part in split)) for split in predictions.splits]
    n_train, n_test = (float(np.mean([split[side].size for split in splits])) for side in (0, 1))
    of_groups = replace(target, y=target.y[firsts], groups=None, group_names=None, given=None, groups_are_copies=False)
    if (periods := rows.periods) is not None:
        of_groups = replace(of_groups, periods=periods[firsts])
    # A group without any weight is dropped later, and needs some prediction until then.
    is_read = is_counted | (np.bincount(groups, is_counted) == 0)[groups]
    return replace(
        predictions.with_tuning_metric("").mapped(partial(_combined, predictions, combine, is_read), of_groups),
        sample_weight=_group_weights(predictions.sample_weight, groups),
        splits=splits,
        design=replace(predictions.design, n_train=n_train, n_test=n_test),
        row_names=names,
        entry_rows=groups if predictions.entry_rows is None else groups[predictions.entry_rows],
        combined_by=combine,
    )


def _follow_scores(target: Target, responses: Responses) -> bool:
    """Return whether each row's predicted label is a class with its highest score, as far as there are scores."""
    if not responses.keys() & set(SCORE_METHODS):
        return True
    scores = scores_by_class(responses)
    refuse_pair_columns(scores, target)
    is_predicted = responses["predict"][:, None] == target.classes
    return bool((is_predicted & (scores == scores.max(axis=1, keepdims=True))).any(axis=1).all())


def _group_weights(weights: Array | None, groups: Array) -> Array | None:
    return None if weights is None else np.bincount(groups, weights) / np.bincount(groups, weights > 0).clip(1)


def _combined(
    predictions: Predictions, combine: str, is_read: Array, split: int, rows: Any, responses: Responses
) -> Responses:
    target = predictions.target
    assert target.groups is not None
    members = np.unique(target.groups[rows], return_inverse=True)[1]
    sizes = np.bincount(members, is_read[rows])
    adding = sparse.csr_array((1.0 * is_read[rows], (members, np.arange(len(members)))))

    def mean(values: Array) -> Array:
        return np.asarray(((adding @ values).T / sizes).T)

    if not target.is_classification:
        return {method: mean(response) for method, response in responses.items()}
    means = {method: mean(responses[method]) for method in SCORE_METHODS if method in responses}
    if means:
        refuse_pair_columns(scores_by_class(means), target)
    if combine != "mean":
        shares = mean(responses["predict"][:, None] == target.classes)
        if not np.allclose(shares.sum(axis=1), 1):
            raise ValueError("The model predicts labels that y lacks, so its votes cannot be counted.")
        is_tied = shares == shares.max(axis=1, keepdims=True)
        preference = np.where(is_tied, scores_by_class(means) if means else 0, -np.inf)
        labels = target.classes[preference.argmax(axis=1)]
        return {"predict": labels, **({"predict_proba": shares} if combine == "vote" else means)}
    if not means:
        raise ValueError(f'{predictions.estimator} gave labels but no scores to average. Use combine="vote".')
    if predictions.thresholds is None:
        return {"predict": target.classes[scores_by_class(means).argmax(axis=1)], **means}
    positive = predictions.threshold_class
    labels = decide(class_scores(means, positive), predictions.thresholds[split], positive, target.classes)
    return {"predict": labels, **means}


def on_other_rows(scores: Scores) -> Metric:
    metric = scores.metric
    if not scores.can_replay:
        cause = "needs the fitted model" if metric.scorer else "was not saved with the result; pass it to rescore"
        raise ValueError(f"The scorer of {metric.name!r} {cause}. Use rescore() first, to keep metrics of predictions.")
    return replace(metric, needs_estimator=False)


def metric_for_groups(scores: Scores, target: Target) -> Metric:
    metric = on_other_rows(scores)
    assert target.groups is not None
    if others := sorted(metric.metadata.keys() - {"sample_weight"}):
        raise ValueError(f"The scorer of {metric.name!r} takes {others} for each row. Leave it out with rescore().")
    weights = _group_weights(metric.sample_weight, target.groups)
    metric = replace(metric, metadata={} if weights is None else {"sample_weight": weights})
    return metric.with_traits(is_share=False)  # a mean of marks is none


def subgroups_of(predictions: Predictions, rows: TestRows, labels: Array, name: str) -> dict[Any, Predictions]:
    """Return the predictions of the counted test rows with each label. ``name`` is that of the user's argument."""
    distinct, codes = sorted_codes(labels)
    present = np.unique(codes[rows.distinct])
    if len(present) > _MOST_SUBGROUPS:
        raise ValueError(
            f"{name} has {len(present):,} labels, and the limit is {_MOST_SUBGROUPS:,}. Bin its values first."
        )
    members: dict[int, dict[int, Array]] = defaultdict(dict)
    for split in rows.split_positions.tolist():
        part = predictions.splits[split].test.array()
        order = np.argsort(codes[part], kind="stable")
        order = order[rows.weight_of[part[order]] > 0]
        for places in np.split(order, np.flatnonzero(np.diff(codes[part][order])) + 1):
            members[codes[part[places[0]]]][split] = places
    has_one_scale = have_one_scale(rows) if predictions.subgroup is None else predictions.run_has_one_scale
    whole, names = replace(predictions.with_tuning_metric(""), run_has_one_scale=has_one_scale), distinct.tolist()
    return {names[code]: _restricted(whole, rows.design, members[code], shown_name(names[code])) for code in present}


def label_of_each_row(predictions: Predictions, by: Any, name: str) -> Array:
    """Read labels that are given by row, by line of a table, or by the rows' names. ``name`` is the argument's."""
    n, entries, names = len(predictions.target.y), predictions.entry_rows, predictions.row_names
    if isinstance(by, Mapping):
        may_be_positions = names is None and predictions.index is not None and set(by) == set(range(n))
        if may_be_positions and is_reordered(hashed(range(n)), predictions.index):
            raise ValueError(
                f"The keys of {name} may be positions, or labels of the data's shuffled index. Pass one label for "
                "each row instead, in the order of the data."
            )
        given, wanted = list(by.values()), list(range(n)) if names is None else names.tolist()
        try:
            return as_ids([given[position] for position in positions_of(wanted, list(by))], name)
        except KeyError as error:
            raise ValueError(f"{name} has no label for {error.args[0]!r}. Give one for each row.") from None
    labels, by_name = as_ids(by, name), None
    is_by_line = entries is not None and len(labels) == len(entries)
    if names is not None and hasattr(by, "iloc") and by.index.is_unique:
        with suppress(KeyError):  # the index lacks some of the names
            by_name = as_ids(list(labels[positions_of(names.tolist(), list(by.index))]), name)
    if by_name is not None:
        if not is_by_line or by.index.dtype.kind not in "iuf":
            return by_name
        # Numbers in the index may also be those of the table's lines.
        is_default_index = by.index.name is None and np.array_equal(by.index, np.arange(len(by)))
        if len(labels) == n and np.array_equal(by_name[entries], labels):
            return by_name
        if len(labels) == n and not is_default_index:
            raise ValueError(
                f"The index of {name} holds the rows' names, but in another order than the lines that were given. Pass "
                f"{name}.to_dict() to go by name, or {name}.to_numpy() to go by position."
            )
    if (names is None or is_by_line) and is_reordered(index_of(by), predictions.index):
        raise ValueError(
            f"{name} has the same index as the data, in another order, but rows are taken by position. Sort it like "
            f"the data, or pass {name}.to_numpy() if the positions are right."
        )
    has_names = names is not None and hasattr(by, "iloc") and by.index.dtype.kind not in "iuf"
    if has_names and not np.array_equal(index_of(by), predictions.index):  # type: ignore[arg-type]
        raise ValueError(
            f"The index of {name} does not hold the name of each row once. Correct it, or pass {name}.to_numpy() to "
            "go by position."
        )
    if is_by_line:
        assert entries is not None
        return one_for_each_row(labels, entries, name)
    if len(labels) != n or not _has_evident_order(predictions):
        expected = f"each of the {n} rows" if entries is None else f"each of the {len(entries)} lines that were given"
        raise ValueError(f"{name} has {len(labels)} labels. Pass one for {expected}, or a dict by the rows' names.")
    return labels


def _has_evident_order(predictions: Predictions) -> bool:
    """Return whether the rows' names are positions, or first appear sorted, so that their order is plain."""
    entries, names, positions = predictions.entry_rows, predictions.row_names, np.arange(len(predictions.target.y))
    if entries is None or names is None or np.array_equal(names, positions):
        return True
    return np.array_equal(codes_by_appearance(entries), entries) and np.array_equal(sorted_codes(names)[1], positions)


def _restricted(predictions: Predictions, design: Design, places: Mapping[int, Array], label: str) -> Predictions:
    """Return the predictions of a subgroup. ``places`` has the positions of its rows in each part that has any."""
    n_test = float(np.mean(list(map(len, places.values()))))
    own = replace(
        design,
        kind="holdout" if len(places) == 1 else design.kind,
        n_splits=len(places),
        repeat_sizes=sizes_of_repeats(predictions.design.repeat_sizes, list(places)),
        n_train=n_test * design.n_train / design.n_test,  # only their ratio is used
        n_test=n_test,
        tests_rows_once=design.tests_rows_once or len(places) == 1,
        is_stratified=False,
    )
    kept = predictions.take(places, own)
    return replace(
        kept,
        # Fewer models would not show how much training moves the score.
        outputs=kept.outputs._replace(on_all_rows=None) if len(places) < design.n_splits else kept.outputs,
        subgroup=label if predictions.subgroup is None else f"{label} of {predictions.subgroup}",
    )


def score_or_explain(subgroup: Predictions, metric: Metric) -> Scores:
    """Return the scores; if the rows are too few for the metric, NaN with the reason."""
    try:
        with quietly():
            return Scores.compute(subgroup, metric)
    except EvaluationError:
        target, rows = subgroup.target, subgroup.rows_for(metric).distinct
        absent = target.classes[target.class_counts(rows) == 0].tolist() if target.n_classes else []
        cause = f"none of class {absent[0]!r}" if absent else "which is too few for it"
        subject = "there are" if subgroup.subgroup is None else "the subgroup has"
        reason = f"{subject} {len(rows)} {subgroup.row_word}, {cause}. Only more data can help."
        return Scores(subgroup, metric, np.full(len(subgroup.splits), np.nan), math.nan, Aggregation.failed(reason))
