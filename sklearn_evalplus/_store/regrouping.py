"""The same predictions seen in another way: one for each group, or those of one subgroup."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._data import (
    Array,
    Responses,
    RowSet,
    Split,
    Target,
    as_column,
    codes_by_appearance,
    first_true,
    one_for_each_row,
    sorted_codes,
)
from .._names import hashed, index_of, is_reordered, positions_of
from .._scoring.aggregation import Aggregation
from .._scoring.metric import Metric, take_responses
from .._scoring.pooling import quietly
from .._scoring.stand_in import SCORE_METHODS, class_scores, decide, refuse_pair_columns, scores_by_class
from .._validation import check_option
from ..exceptions import EvaluationError
from .predictions import Predictions
from .scores import Scores

_MOST_SUBGROUPS = 1000
_REORDERED = (
    "by has the same index as the data, in another order, but rows are taken by position. Sort it like the data, or "
    "pass by.to_numpy() if the positions are right."
)


def by_group(predictions: Predictions, combine: str) -> Predictions:
    check_option("combine", combine, ["mean", "vote"])
    target, groups = predictions.target, predictions.target.groups
    if groups is None:
        raise ValueError("by_group needs groups, and this result has none. Pass groups= when evaluating.")
    if target.is_classification and not target.n_classes:
        raise ValueError("by_group needs one column of labels, or a regression; this result is multilabel.")
    if combine == "vote" and not target.is_classification:
        raise ValueError('combine="vote" needs class labels. For a regression, use combine="mean".')
    firsts = np.unique(groups, return_index=True)[1]
    names = np.arange(len(firsts)) if target.group_names is None else target.group_names
    if (row := first_true(target.y != target.y[firsts][groups])) is not None:
        raise ValueError(
            f"Group {names[[groups[row]]].tolist()[0]!r} has several labels, such as {target.y[firsts[groups[row]]]} "
            f"and {target.y[row]}, so one decision cannot be right or wrong for it. Evaluate by rows."
        )
    splits = [Split.of(*(np.unique(groups[rows.array()]) for rows in split)) for split in predictions.splits]

    def combined(by_split: list[Responses]) -> list[Responses]:
        return [_combined(predictions, split, responses, combine) for split, responses in enumerate(by_split)]

    n_train, n_test = (float(np.mean([split[side].size for split in splits])) for side in (0, 1))
    return replace(
        predictions.with_tuning_metric(""),
        target=Target(target.y[firsts], target.is_classification, declared_classes=target.declared_classes),
        sample_weight=_group_weights(predictions.sample_weight, groups),
        splits=splits,
        design=replace(predictions.design, n_train=n_train, n_test=n_test),
        responses=combined(predictions.responses),
        rebalanced=predictions.rebalanced and combined(predictions.rebalanced),
        on_all_rows=None,
        row_names=names,
        entry_rows=groups if predictions.entry_rows is None else groups[predictions.entry_rows],
        combined_by=combine,
    )


def _group_weights(weights: Array | None, groups: Array) -> Array | None:
    return None if weights is None else np.bincount(groups, weights) / np.bincount(groups)


def _combined(predictions: Predictions, split: int, responses: Responses, combine: str) -> Responses:
    target = predictions.target
    assert target.groups is not None
    members = np.unique(target.groups[predictions.splits[split].test.array()], return_inverse=True)[1]
    sizes, adding = np.bincount(members), sparse.csr_array((np.ones(len(members)), (members, np.arange(len(members)))))

    def mean(values: Array) -> Array:
        return np.asarray(((adding @ values).T / sizes).T)

    if not target.is_classification:
        return {"predict": mean(responses["predict"])}
    means = {method: mean(responses[method]) for method in SCORE_METHODS if method in responses}
    if means:
        refuse_pair_columns(scores_by_class(means), target)
    if combine == "vote":
        shares = mean(responses["predict"][:, None] == target.classes)
        if not np.allclose(shares.sum(axis=1), 1):
            raise ValueError("The model predicts labels that y lacks, so its votes cannot be counted.")
        is_tied = shares == shares.max(axis=1, keepdims=True)
        preference = np.where(is_tied, scores_by_class(means) if means else 0, -np.inf)
        return {"predict": target.classes[preference.argmax(axis=1)], "predict_proba": shares}
    if not means:
        raise ValueError(f'{predictions.estimator} gave labels but no scores to average. Use combine="vote".')
    if predictions.thresholds is None:
        return {"predict": target.classes[scores_by_class(means).argmax(axis=1)], **means}
    positive = predictions.threshold_class
    return {
        "predict": decide(class_scores(means, positive), predictions.thresholds[split], positive, target.classes),
        **means,
    }


def _on_other_rows(scores: Scores) -> Metric:
    metric = scores.metric
    if not scores.can_replay:
        cause = (
            "was not saved with the result; pass it to rescore" if metric.scorer is None else "needs the fitted model"
        )
        raise ValueError(f"The scorer of {metric.name!r} {cause}. Use rescore() first, to keep metrics of predictions.")
    return replace(metric, needs_estimator=False)


def metric_for_groups(scores: Scores, target: Target) -> Metric:
    metric = _on_other_rows(scores)
    assert target.groups is not None
    if others := sorted(metric.metadata.keys() - {"sample_weight"}):
        raise ValueError(f"The scorer of {metric.name!r} takes {others} for each row. Leave it out with rescore().")
    weights = _group_weights(metric.weights, target.groups)
    return replace(metric, metadata={} if weights is None else {"sample_weight": weights})


def subgroups_of(predictions: Predictions, by: Any) -> dict[Any, Predictions]:
    labels = _label_of_each_row(predictions, by)
    distinct, codes = sorted_codes(labels)
    present = np.unique(codes[predictions.tested_rows])
    if len(present) > _MOST_SUBGROUPS:
        raise ValueError(f"by has {len(present):,} labels, and the limit is {_MOST_SUBGROUPS:,}. Bin its values first.")
    names = distinct.tolist()
    return {
        names[code]: _restricted(predictions, codes == code, str(names[code]).removesuffix(" 00:00:00"))
        for code in present
    }


def _label_of_each_row(predictions: Predictions, by: Any) -> Array:
    n, entries, names = len(predictions.target.y), predictions.entry_rows, predictions.row_names
    if isinstance(by, Mapping):
        may_be_positions = names is None and predictions.index is not None and set(by) == set(range(n))
        if may_be_positions and is_reordered(hashed(range(n)), predictions.index):
            raise ValueError(
                "The keys of by may be positions, or labels of the data's shuffled index. Pass one label for each row "
                "instead, in the order of the data."
            )
        return _looked_up(by, range(n) if names is None else names.tolist())
    labels = as_column(by, "by")
    if names is None and is_reordered(index_of(by), predictions.index):
        raise ValueError(_REORDERED)
    is_by_line = entries is not None and len(labels) == len(entries)
    is_named = names is not None and hasattr(by, "iloc") and by.index.is_unique and _holds_all(list(by.index), names)
    if is_named and names is not None:
        by_name = _looked_up(dict(zip(by.index, labels, strict=True)), names.tolist())
        if not is_by_line or by.index.dtype.kind not in "iuf":
            return by_name
        # Numbers in the index may also be those of the table's lines.
        is_default_index = by.index.name is None and np.array_equal(by.index, np.arange(len(by)))
        if len(labels) == n and np.array_equal(by_name[entries], labels):
            return by_name
        if len(labels) == n and not is_default_index:
            raise ValueError(
                "The index of by holds the rows' names, but in another order than the lines that were given. Pass "
                "by.to_dict() to go by name, or by.to_numpy() to go by position."
            )
    if is_by_line and is_reordered(index_of(by), predictions.index):
        raise ValueError(_REORDERED)
    has_names = names is not None and hasattr(by, "iloc") and by.index.dtype.kind not in "iuf"
    if has_names and not np.array_equal(index_of(by), predictions.index):  # type: ignore[arg-type]
        raise ValueError(
            "The index of by does not hold the name of each row once. Correct it, or pass by.to_numpy() to go by "
            "position."
        )
    if is_by_line:
        assert entries is not None
        return one_for_each_row(labels, entries, "by")
    if len(labels) != n or not _has_evident_order(predictions):
        expected = f"each of the {n} rows" if entries is None else f"each of the {len(entries)} lines that were given"
        raise ValueError(f"by has {len(labels)} labels. Pass one for {expected}, or a dict by the rows' names.")
    return labels


def _holds_all(keys: list[Any], names: Array) -> bool:
    try:
        positions_of(names.tolist(), keys)
    except KeyError:
        return False
    return True


def _looked_up(by: Mapping[Any, Any], names: Iterable[Any]) -> Array:
    try:
        labels = list(by.values())
        return as_column([labels[position] for position in positions_of(list(names), list(by))], "by")
    except KeyError as error:
        raise ValueError(f"by has no label for {error.args[0]!r}. Give one for each row.") from None


def _has_evident_order(predictions: Predictions) -> bool:
    """Return whether the rows' order is plain from the table: their names are positions, or first appear in sorted
    order.
    """
    entries, names, positions = predictions.entry_rows, predictions.row_names, np.arange(len(predictions.target.y))
    if entries is None or names is None or np.array_equal(names, positions):
        return True
    return np.array_equal(codes_by_appearance(entries), entries) and np.array_equal(sorted_codes(names)[1], positions)


def _restricted(predictions: Predictions, is_member: Array, label: str) -> Predictions:
    masks = [is_member[part.array()] for part in predictions.parts]
    positions = [position for position, mask in enumerate(masks) if mask.any()]
    kept, masks, design = predictions.of_splits(positions), [masks[i] for i in positions], predictions.design

    def restricted(by_split: list[Responses]) -> list[Responses]:
        return [take_responses(responses, mask) for responses, mask in zip(by_split, masks, strict=True)]

    splits = [
        Split(train, RowSet.of(test.array()[mask])) for (train, test), mask in zip(kept.splits, masks, strict=True)
    ]
    repeat_of_split = np.repeat(np.arange(design.n_repeats), design.repeat_sizes)[positions]
    n_test = float(np.mean([split.test.size for split in splits]))
    return replace(
        kept.with_tuning_metric(""),
        splits=splits,
        design=replace(
            design,
            kind="holdout" if len(splits) == 1 else design.kind,
            n_splits=len(splits),
            repeat_sizes=tuple(np.unique(repeat_of_split, return_counts=True)[1].tolist()),
            n_train=n_test * design.n_train / design.n_test,  # only their ratio is used
            n_test=n_test,
            tests_rows_once=design.tests_rows_once or len(splits) == 1,
            is_stratified=False,
        ),
        responses=restricted(kept.responses),
        rebalanced=kept.rebalanced and restricted(kept.rebalanced),
        subgroup=label if predictions.subgroup is None else f"{label} of {predictions.subgroup}",
    )


def score_or_explain(subgroup: Predictions, of_all_rows: Scores) -> Scores:
    metric = _on_other_rows(of_all_rows)
    try:
        with quietly():
            return Scores.compute(subgroup, metric)
    except EvaluationError:
        target, n = subgroup.target, len(subgroup.tested_rows)
        absent = target.classes[target.class_counts(subgroup.tested_rows) == 0].tolist() if target.n_classes else []
        cause = f"none of class {absent[0]!r}" if absent else "which is too few for it"
        reason = f"the subgroup has {n} {subgroup.row_word}, {cause}. Merge it with another, or collect more."
        return Scores(subgroup, metric, np.full(len(subgroup.splits), np.nan), math.nan, Aggregation("failed", reason))
