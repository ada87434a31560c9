"""A record laid out as tables: dicts of equally long columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.arrays import Array, Table, read_only
from .._data.responses import RISK_SCORE, horizon_of
from .._data.targets import CLASSES, SURVIVAL
from .._scoring.metric import Metric
from .._scoring.predictions import Predictions, Tuning
from .._scoring.rows import TestRows
from .._scoring.scores import Scores
from ..metrics import ConfusionMatrix


def prediction_table(predictions: Predictions) -> Table:
    target, sizes = predictions.target, [part.size for part in predictions.parts]
    rows, responses = predictions.test_rows(None).rows, predictions.test_rows(None).responses
    names, groups = predictions.row_names, target.named_groups
    if predictions.combined_by:
        names, groups = None, names
    table = {"row": rows if names is None else names[rows], "split": np.repeat(np.arange(len(sizes)), sizes)}
    if groups is not None:
        table["group"] = groups[rows]
    if seeds := predictions.design.seeds:
        table["seed"] = np.repeat(seeds, len(rows) // len(seeds))
    both: Table = {"y_true": target.y[rows], "y_pred": responses["predict"]}
    if target.y.ndim > 1:
        for prefix, values in both.items():
            table |= {f"{prefix}_{name}": column for name, column in zip(target.columns, values.T, strict=True)}
    elif target.kind == SURVIVAL:
        table |= {name: target.y[name][rows] for name in ("event", "time")} | {
            "y_pred": responses.get(RISK_SCORE, responses["predict"])
        }
        table |= {f"risk_by_{horizon_of(method):g}": one for method, one in responses.items() if horizon_of(method)}
    elif responses["predict"].ndim > 1:  # several quantiles
        table |= {"y_true": both["y_true"], **{f"y_pred_{i}": one for i, one in enumerate(responses["predict"].T)}}
    else:
        table |= both if target.has_truth else {"score": responses["predict"]}
    if not predictions.has_labels:
        table = {name: column for name, column in table.items() if not name.startswith("y_pred")}
    for method, prefix in (("predict_proba", "proba"), ("decision_function", "decision")):
        given = next((split[method] for split in predictions.responses if method in split), None)
        if given is None:
            continue
        # NaN where a split's model lacks the method.
        blocks = [
            split[method]
            if method in split and split[method].shape[1:] == given.shape[1:]
            else np.full((n, *given.shape[1:]), np.nan)
            for split, n in zip(predictions.responses, sizes, strict=True)
        ]
        columns = np.concatenate(blocks).reshape(len(rows), -1).T
        labels = target.columns if target.y.ndim > 1 else target.classes.tolist()[-1 if given.ndim == 1 else 0 :]
        suffixes = labels if len(labels) == len(columns) else range(len(columns))
        table |= {f"{prefix}_{name}": column for name, column in zip(suffixes, columns, strict=True)}
    return {name: read_only(column) for name, column in table.items()}


def by_split(predictions: Predictions, scores: Mapping[str, Scores]) -> Table:
    table: Table = {
        "split": np.arange(len(predictions.splits)),
        "n_train": [pair.train.size for pair in predictions.splits],
        "n_test": [pair.test.size for pair in predictions.splits],
    }
    target, parts = predictions.target, [part.array() for part in predictions.parts]
    if target.groups is not None and all(not np.ptp(target.groups[rows]) for rows in parts):
        table["group"] = target.named_groups[[rows[0] for rows in parts]]  # type: ignore[index]
    if seeds := predictions.design.seeds:
        table["seed"] = np.repeat(seeds, len(parts) // len(seeds))
    table |= {name: one.by_split.copy() for name, one in scores.items()}
    table |= {f"train_{name}": one.training.copy() for name, one in scores.items() if one.training is not None}
    if log := predictions.log:
        table |= {"fit_time": log.fit_times.copy(), "predict_time": log.predict_times.copy()}
    else:  # we did not see the training
        del table["n_train"]
    if predictions.thresholds is not None:
        table["threshold"] = predictions.thresholds.copy()
    names = dict.fromkeys(name for params in predictions.best_params for name in params)
    return table | {f"param_{name}": [params.get(name) for params in predictions.best_params] for name in names}


def tuning_of(predictions: Predictions) -> Tuning:
    if predictions.tuning is None:
        raise AttributeError(
            f"{predictions.estimator} was not tuned by this package. Pass a param_grid to get inner scores."
        )
    return predictions.tuning


def _measures(tuning: Tuning) -> dict[str, Array]:
    training = {} if np.isnan(tuning.train_means).all() else {"mean_train_score": tuning.train_means}
    return {"mean_score": tuning.means, **training, "fit_time": tuning.fit_times, "predict_time": tuning.predict_times}


def inner_results(predictions: Predictions) -> Table:
    tuning = tuning_of(predictions)
    splits, positions = np.indices(tuning.means.shape).reshape(2, -1)
    table: Table = {"split": splits, "candidate": positions, "params": [dict(tuning.params[i]) for i in positions]}
    table |= {"chosen": tuning.winners[splits] == positions}
    return table | {name: v.flatten() for name, v in {**_measures(tuning), "std_score": tuning.deviations}.items()}


def candidates(predictions: Predictions) -> Table:
    tuning = tuning_of(predictions)
    table: Table = {"candidate": np.arange(len(tuning.params)), "params": [dict(params) for params in tuning.params]}
    table["times_chosen"] = np.bincount(tuning.winners, minlength=len(tuning.params))
    return table | {name: values.mean(axis=0) for name, values in _measures(tuning).items()}


def shortcuts(predictions: Predictions) -> Table:
    rows = predictions.log.shortcuts if predictions.log else ()
    return {name: [row[i] for row in rows] for i, name in enumerate(("estimator", "shortcut", "n_served", "declined"))}


def confusion_matrix(predictions: Predictions, rows: TestRows) -> ConfusionMatrix:
    predictions.target.require("A confusion matrix", CLASSES)
    predictions.require_labels("A confusion matrix")
    truth, predicted = rows.target.y[rows.rows], rows.responses["predict"]
    labels = np.union1d(predictions.target.classes, predicted)
    counted = ConfusionMatrix.from_predictions(truth, predicted, labels=labels, sample_weight=rows.weights_once)
    # Fifths of a row must add up to whole rows.
    return counted if (rows.weights != 1).any() else ConfusionMatrix(counted.counts.round(9), labels)


def class_recalls(main: Scores) -> dict[Any, Scores]:
    """Return the pooled recall of each tested class, which is that of the confusion matrix."""
    predictions, target = replace(main.predictions, aggregate="pooled"), main.predictions.target
    target.require("Recall", CLASSES)
    predictions.require_labels("Recall")
    options = {"positive": 1, "zero_division": np.nan}
    metric = Metric("recall", None, "recall", ("predict",), function="recall_score", options=options, n_classes=2)
    metric = replace(metric, is_vectorised=True, metadata=main.metric.without_scorer().metadata)

    def recall(label: Any) -> Scores:
        binary = target.as_binary(target.y == label)
        return Scores.compute(
            predictions.mapped(lambda _, __, one: {"predict": one["predict"] == label}, binary), metric
        )

    return {label: recall(label) for label in np.unique(target.y[main.rows.distinct]).tolist()}
