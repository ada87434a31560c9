"""Reading the columns of a table of predictions, with errors that name the argument, the row and the remedy."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data.arrays import (
    Array,
    Responses,
    as_ids,
    as_labels,
    as_numbers,
    as_values,
    first_true,
    reads_as_number,
    require_numbers,
)
from .._data.names import as_text
from .._data.responses import RISK_SCORE, horizon_of
from .._data.tables import class_of_column, columns_of_classes, columns_of_labels
from .._scoring.formulas import are_probabilities
from .._scoring.recognise import recipe_of
from .._scoring.resolve import name_scorers, needs_classes, targets_of
from .._scoring.stand_in import SCORE_METHODS, scores_by_class
from .._splitters._base import holds_class_labels
from .._validation import is_number
from ..metrics._usefulness import check_probabilities

_IDS = ("row", "fold", "repeat", "seed", "groups")
_SUM_TOLERANCE = 0.01  # for probabilities that were rounded on the way


def read_columns(**given: Any) -> dict[str, Array]:
    given = {name: values for name, values in given.items() if values is not None}
    columns = {name: (as_ids if name in _IDS else as_values)(values, name) for name, values in given.items()}
    columns |= {name: _dates_as_text(columns[name]) for name in columns.keys() & {"y_true", "y_pred"}}
    first = next(iter(columns))
    n = len(columns[first])
    if n == 0:
        raise ValueError(f"{first} is empty. Pass at least a few predictions.")
    for name, column in columns.items():
        if len(column) != n:
            raise ValueError(f"{first} has {n} entries and {name} has {len(column)}. Pass one for each prediction.")
        if column.ndim > (2 if name.startswith("y_") else 1):
            raise ValueError(
                f"{name} has too many dimensions: its shape is {column.shape}. Pass one entry for each prediction."
            )
    for name in columns.keys() & {"y_proba", "y_score"}:
        require_numbers(columns[name], name, given[name], "Pass labels as y_pred.")
    # A stray word makes text of a whole column of numbers.
    for name, other in (("y_true", "y_pred"), ("y_pred", "y_true")):
        is_text = name in columns and columns[name].dtype.kind in "UO"
        is_beside_numbers = other in columns and columns[other].dtype.kind in "biuf"
        if is_text and is_beside_numbers and reads_as_number(columns[name]).any():
            require_numbers(columns[name], name, given[name])
    return columns


def one_column_each(y_proba: Any, y_true: Any) -> Any:
    """Return scikit-learn's list with an array of probabilities for each label as one table; anything else as it is."""
    if not isinstance(y_proba, list | tuple | np.ndarray) or not len(y_proba) or np.ndim(y_proba[0]) != 2:
        return y_proba
    truth = as_values(y_true, "y_true")
    if truth.ndim != 2 or len(y_proba) != truth.shape[1]:
        raise ValueError(f"y_proba has {len(y_proba)} tables. Pass one for each label, as predict_proba gives them.")
    for label, table in zip(getattr(y_true, "columns", range(len(y_proba))), y_proba, strict=True):
        if np.shape(table) != (len(truth), 2):
            raise ValueError(
                f"y_proba has shape {np.shape(table)} for the label {label!r}, where {len(truth)} rows and two classes "
                "are needed. Pass one array instead, with the probability of each label as a column."
            )
    return np.column_stack([np.asarray(table)[:, 1] for table in y_proba])


def _dates_as_text(labels: Array) -> Array:
    if labels.dtype.kind != "M" and not (labels.size and isinstance(labels.flat[0], datetime.date)):
        return labels
    distinct, codes = np.unique(labels.ravel(), return_inverse=True)
    return np.array(list(map(as_text, distinct.tolist())))[codes].reshape(labels.shape)


def holds_classes(columns: Mapping[str, Array], classes: Any, scoring: Any) -> bool:
    truth, predicted = columns["y_true"], columns.get("y_pred")
    if truth.dtype.names:
        return False
    is_declared = classes is not None or columns.keys() & {"y_proba", "y_score"}
    if predicted is None or is_declared or truth.dtype.kind not in "iuf":
        return True
    if targets_of(scoring):
        return needs_classes(scoring)
    if targets_of(scoring, [[]]) and len(np.unique(truth)) > 2:  # a calibration measure, and no probabilities
        return False
    are_whole = predicted.dtype.kind != "f" or not (predicted % 1).any()
    is_binary = len(np.unique(truth)) <= 2 and not (truth % 1).any()
    return is_binary or (are_whole and truth.ndim == 1 and holds_class_labels(truth))


def read_classes(columns: Mapping[str, Array], classes: Any) -> Array:
    """Return the classes, in the order of the user's columns of probabilities or margins."""
    labels = {name: columns[name] for name in ("y_true", "y_pred") if name in columns}
    for name, column in labels.items():
        if column.dtype.kind == "f" and (row := first_true(column % 1 != 0)) is not None:
            raise ValueError(
                f"{name} must hold class labels, but row {row} has {column[row]:g}. Pass probabilities as y_proba and "
                'margins as y_score; for a regression, name a metric such as scoring="r2".'
            )
    as_labels(**labels)
    known = np.unique(labels["y_true"])
    if classes is not None:
        (known,) = as_labels(classes=_dates_as_text(as_values(classes, "classes")))
    if len(np.unique(known)) < max(len(known), 2):
        raise ValueError(
            f"There must be at least two distinct classes; got {known.tolist()}. Name them all in classes=."
        )
    for name, column in labels.items():
        is_known = np.isin(column, known) & ((column.dtype.kind in "US") == (known.dtype.kind in "US"))
        if (row := first_true(~is_known)) is not None:
            raise ValueError(
                f"{name} has {column[row].item()!r} at row {row}, counting from 0, but the classes are "
                f"{known.tolist()}. Use the same labels throughout, and name every class in classes=."
            )
    return known


def _in_sorted_order(values: Array, given: Any, name: str, classes: Array, is_declared: bool) -> Array:
    """Return the columns in the order of the sorted classes. One column of two classes becomes the second class's."""
    if values.ndim == 1 and len(classes) == 2:
        is_of_lower = classes[class_of_column(given, name, classes, is_declared)] == classes[classes.argsort()[0]]
        if name == "y_score":
            return -values if is_of_lower else values
        # Single precision would lose a small probability in its complement, which is what the metrics read.
        return np.column_stack([values, 1 - values.astype(float)] if is_of_lower else [1 - values, values])
    if values.shape[1:] != (len(classes),):
        raise ValueError(
            f"{name} has {1 if values.ndim == 1 else values.shape[1]} columns for the {len(classes)} classes "
            f"{classes.tolist()}. Pass one for each class, and name them in classes= if y_true lacks some."
        )
    return values[:, columns_of_classes(given, name, classes, is_declared)[np.argsort(classes)]]


def read_responses(
    columns: Mapping[str, Array], given: Mapping[str, Any], classes: Array, is_declared: bool
) -> Responses:
    """Return the user's columns as a model with the sorted classes would give them."""
    responses = {}
    if "y_proba" in columns:
        values = columns["y_proba"] if columns["y_proba"].dtype == np.float32 else columns["y_proba"].astype(float)
        check_probabilities(values)
        values = _in_sorted_order(values, given["y_proba"], "y_proba", classes, is_declared)
        totals = values.sum(axis=1, keepdims=True, dtype=float)
        is_off = (np.abs(totals - 1) > _SUM_TOLERANCE + 1e-6).ravel()
        if is_off.any():
            is_off = (np.abs(totals - 1) > _rounding_of(values) + 1e-6).ravel() | (totals == 0).ravel()
        if is_off.any():
            raise ValueError(
                f"y_proba must sum to 1, but row {is_off.argmax()}, counting from 0, sums to {totals[is_off][0, 0]:g}. "
                "Pass a column for every class, or pass scores that are no probabilities as y_score."
            )
        responses["predict_proba"] = values if are_probabilities(values, len(classes)) else values / totals
        if columns["y_proba"].ndim == 1 and len(np.unique(values[:, 1])) < len(np.unique(columns["y_proba"])):
            responses["decision_function"] = -values[:, 0]  # keeps the order of risks whose complements round to 1
    if "y_score" in columns:
        values = _in_sorted_order(columns["y_score"].astype(float), given["y_score"], "y_score", classes, is_declared)
        responses["decision_function"] = values[:, 1] - values[:, 0] if values.shape[1:] == (2,) else values
    labels = columns["y_pred"] if "y_pred" in columns else np.sort(classes)[scores_by_class(responses).argmax(axis=1)]
    return {"predict": labels, **responses}


def _rounding_of(probabilities: Array) -> float:
    """Return how far a row's sum may be from 1, given the decimals to which its probabilities were rounded."""
    for decimals in range(1, 5):
        if np.abs(probabilities - probabilities.round(decimals)).max() < min(5e-4, 0.06 / 10**decimals):  # float16 too
            return float(max(_SUM_TOLERANCE, (probabilities.shape[1] - 1) * 0.5 / 10**decimals))
    return _SUM_TOLERANCE


def contradicted_class(responses: Responses, classes: Array) -> Any:
    """Return a class whose column is clearly lower where that class is predicted than elsewhere, or None."""
    if not responses.keys() & set(SCORE_METHODS):
        return None
    for label, column in zip(classes.tolist(), scores_by_class(responses).T, strict=True):
        is_predicted = responses["predict"] == label
        if np.ptp(column) and 0 < is_predicted.mean() < 1:
            correlation = np.corrcoef(is_predicted, column)[0, 1]
            if correlation < -0.1 and correlation * np.sqrt(len(column)) < -3.5:
                return label
    return None


def read_scores(scores: Array, score_range: Any, is_counted: Array | bool) -> tuple[Array, dict[str, Any]]:
    """Return the items' scores as numbers, and the traits of their metric. Only the counted lines are checked."""
    require_numbers(scores, "scores")
    values, traits = scores.astype(float), {}
    if score_range is not None:
        if np.shape(score_range) != (2,) or not all(map(is_number, score_range)) or not score_range[0] < score_range[1]:
            raise ValueError(f"score_range must be a (low, high) pair of numbers, such as (1, 5); got {score_range!r}.")
        traits["range"] = low, high = tuple(map(float, score_range))
        if (row := first_true(((values < low) | (values > high)) & is_counted)) is not None:
            raise ValueError(
                f"scores has {values[row]:g} at row {row}, counting from 0, outside score_range {(low, high)}. Correct "
                "the score, or widen the range."
            )
    if np.isin(values * is_counted, (0, 1)).all() and traits.get("range", (0, 1)) == (0, 1):
        return values, {"range": (0.0, 1.0), "is_share": True}
    return values, traits


def read_labels(columns: Mapping[str, Array], given: Mapping[str, Any]) -> Responses:
    """Return the responses for several labels or outputs, with their columns in the order of those of y_true."""
    truth, responses = columns["y_true"], {}
    for name, method in {"y_pred": "predict", "y_proba": "predict_proba", "y_score": "decision_function"}.items():
        if name in columns and columns[name].shape != truth.shape:
            raise ValueError(
                f"{name} has shape {columns[name].shape}, and y_true {truth.shape}. Pass one for each label."
            )
        if name in columns:
            responses[method] = columns[name][:, columns_of_labels(given[name], name, given["y_true"], truth.shape[1])]
    if responses.keys() == {"predict"}:
        return responses
    if not np.isin(truth, (0, 1)).all():
        raise ValueError("y_proba and y_score need a y_true whose columns hold 0 and 1. Pass other outputs as y_pred.")
    probabilities = responses.get("predict_proba")
    if probabilities is not None:
        check_probabilities(probabilities)
    may_be_one_hot = probabilities is None or np.allclose(probabilities.sum(axis=1), 1, atol=0.03)
    if may_be_one_hot and (truth.sum(axis=1) == 1).all():
        raise ValueError("y_true has several columns, of which each row has one. Turn one-hot rows into labels.")
    is_on = responses["decision_function"] > 0 if probabilities is None else probabilities > 0.5
    return {"predict": is_on.astype(truth.dtype), **responses}


def read_risks(columns: Mapping[str, Array], scoring: Any, classes: Any) -> Responses:
    """Return the responses for survival times."""
    if classes is not None or "y_score" in columns:
        raise ValueError(
            "Survival times take no classes or y_score. Pass a risk score as y_pred, or a risk as y_proba."
        )
    score = as_numbers(columns.get("y_pred", columns.get("y_proba")), "y_pred" if "y_pred" in columns else "y_proba")
    if "y_proba" not in columns:
        return {"predict": score, RISK_SCORE: score}
    risks = as_numbers(columns["y_proba"], "y_proba")
    check_probabilities(risks)
    recipes = filter(None, map(recipe_of, name_scorers(scoring, []).values()))
    methods = {method for recipe in recipes for method in recipe.methods if horizon_of(method)}
    if len(methods) > 1:
        raise ValueError("y_proba is the risk by one horizon, but the metrics have several. Evaluate each by itself.")
    return {"predict": score, RISK_SCORE: score, methods.pop() if methods else "predict_proba": risks}
