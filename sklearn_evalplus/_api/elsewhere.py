"""Evaluate predictions, or a fitted model, that came from elsewhere."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import (
    Array,
    Responses,
    Split,
    as_values,
    as_weights,
    first_true,
    one_for_each_row,
    read_only,
    require_numbers,
    take_rows,
    with_natural_dtype,
)
from .._data.names import check_index_order, index_of
from .._data.periods import are_dates, dates_in_index
from .._data.responses import has_response, no_response_message, own_method
from .._data.tables import Folds, read_folds
from .._data.targets import SURVIVAL, Dataset, Target, target_of
from .._estimators import is_ours, name_of_model, tags_of
from .._results.evaluation import Evaluation
from .._scoring.metric import Metric
from .._scoring.predictions import Note, Predictions, library_versions
from .._scoring.recognise import recipe_of
from .._scoring.resolve import make_metric, name_scorers, needs_classes, targets_of
from .._scoring.rows import Outputs, take_responses
from .._scoring.scores import Scores, entries_of, metadata_for, score_anew
from .._scoring.stand_in import response_of
from .._search.decided import DecidedClassifier
from .._splitters._design import FINISHED_MODEL, Design
from .._validation import check_flag
from .nested import NestedCrossValidator
from .prediction_table import (
    contradicted_class,
    holds_classes,
    one_column_each,
    read_classes,
    read_columns,
    read_labels,
    read_responses,
    read_risks,
    read_scores,
)


def evaluate_predictions(
    y_true: Any,
    y_pred: Any = None,
    *,
    y_proba: Any = None,
    y_score: Any = None,
    classes: Any = None,
    fold: Any = None,
    repeat: Any = None,
    row: Any = None,
    seed: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    scoring: Any = None,
    pos_label: Any = None,
    name: str = "model",
) -> Evaluation:
    """Evaluate test predictions that were made anywhere, such as by a network in another framework.

    Every array has one entry for each prediction, as the columns of a table do, in any order of the lines.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels or values, with a column for each if there are several labels or outputs. Or scikit-survival's
        structured array of event and time.
    y_pred : array-like of shape (n,), optional
        The predicted ones. By default, the class with the highest probability or margin. For survival, a risk score,
        which is higher for an earlier event.
    y_proba, y_score : array-like of shape (n, n_classes) or (n,), optional
        Probabilities, and margins such as logits: a column for each of ``classes``, or one column for the last of two.
        Headings that name the classes, such as ``p_cat``, are followed; others need ``classes``. Rounded probabilities
        are rescaled to sum to 1. Several labels have a column each, or an array each as from ``predict_proba``; above
        0.5, or a margin above 0, predicts the label. Margins that all have one sign predict no labels.
        For survival, ``y_proba`` is the risk of an event by the horizon of the metrics.
    classes : array-like, optional
        Every class, in the order of those columns. By default the sorted labels of ``y_true``.
    fold : array-like of shape (n,), optional
        Each prediction's test fold, whose model was trained on the other rows. Without it, this is one test set.
    repeat : array-like of shape (n,), optional
        Each prediction's repeat of the cross-validation. It needs ``row``.
    row : array-like of shape (n,), optional
        A name for each row of the data. It says which predictions are of the same row, here and in a comparison.
    seed : array-like of shape (n,), optional
        Each prediction's training run, if the model was trained several times for the same test set or folds. It needs
        ``row``. The result is then about the recipe, and its intervals and tests allow for chance in the seeds.
    groups : array-like of shape (n,), optional
        Each row's subject. Intervals and tests then take the groups as the independent units.
    time : array-like of shape (n,), optional
        Each row's date or period. Intervals and tests then allow for errors that persist or are shared within a period.
        Folds must follow each other in time. Without folds or groups, dates in ``row`` or in a pandas index serve.
    sample_weight : array-like of shape (n,), optional
        Weights the scores.
    scoring : str, scorer, list or dict, optional
        Metrics of the predictions. By default accuracy for labels, R² for values, and Harrell's C for survival.
    pos_label : label, optional
        The positive one of two classes, as in :class:`NestedCrossValidator`. A single column of ``y_proba`` or
        ``y_score`` is then of this class, unless its heading names the other.
    name : str, default="model"
        What the result is called in tables and figures.

    Returns
    -------
    Evaluation
        With all the intervals, comparisons, notes and figures of any other.

    Examples
    --------
    >>> from sklearn_evalplus import evaluate_predictions
    >>> evaluate_predictions(["no", "no", "yes", "yes"], y_proba=[0.1, 0.4, 0.3, 0.8], scoring="roc_auc").score()
    0.75
    """
    if y_true is None or (y_pred is None and y_proba is None and y_score is None):
        raise ValueError("Pass y_true, and at least one of y_pred, y_proba and y_score.")
    given = {"y_true": y_true, "y_pred": y_pred, "y_proba": one_column_each(y_proba, y_true), "y_score": y_score}
    table = given | {"fold": fold, "repeat": repeat, "row": row, "seed": seed}
    table |= {"groups": groups, "time": time, "sample_weight": sample_weight}
    columns = _checked_columns(table, name)
    is_classification = holds_classes(columns, classes, scoring)
    if SURVIVAL.name in targets_of(scoring) and not columns["y_true"].dtype.names:
        raise ValueError(
            "A survival metric needs y_true as a structured array of event and time, such as "
            'np.rec.fromarrays([event, time]), or table[["event", "time"]].to_records(index=False).'
        )
    if columns["y_true"].dtype.names:
        responses, declared = read_risks(columns, scoring, classes), None
    else:
        responses, declared = _responses(columns, given, classes, is_classification, pos_label)
    is_complete = declared is None or len(np.unique(columns["y_true"])) == len(declared)
    by_line = target_of(columns["y_true"], y_true, is_classification, None if is_complete else declared)
    by_line = by_line.with_pos_label(pos_label)
    notes = tuple(_on_contradiction(columns, responses, declared, classes is not None))
    predictions = _laid_out(name, table, columns, by_line, responses, notes)
    if is_classification and not columns.keys() & {"y_pred", "y_proba"} and by_line.n_classes <= 2:
        margins = responses["decision_function"][columns.get("sample_weight", np.ones(len(by_line.y))) > 0]
        # Their signs are labels only if 0 divides them.
        predictions = replace(predictions, has_labels=bool(margins.min() < 0 < margins.max()))
    target = predictions.target
    scoring = {"score": target.kind.metrics[0]} if scoring is None else scoring
    if target.kind != SURVIVAL or targets_of(scoring) <= {SURVIVAL.name}:  # or else a clearer error follows
        _check_given(name_scorers(scoring, target.classes.tolist()), responses)
    scores = score_anew(predictions, scoring, predictions.sample_weight)
    return Evaluation(predictions, scores, next(iter(scores)))


def evaluate_scores(
    scores: Any,
    *,
    row: Any = None,
    groups: Any = None,
    time: Any = None,
    seed: Any = None,
    sample_weight: Any = None,
    greater_is_better: bool = True,
    score_range: tuple[float, float] | None = None,
    metric: str = "score",
    name: str = "model",
) -> Evaluation:
    """Evaluate a system from one score for each item, such as right or wrong, a judge's mark, or a loss.

    Every array has one entry for each line of a table, in any order of the lines. The estimate is the mean score.

    Parameters
    ----------
    scores : array-like of shape (n,)
        Numbers or booleans. If all are 0 or 1, their mean is taken as a share.
    row : array-like of shape (n,), optional
        A name for each item. It says which lines are of the same item, here and in a comparison.
    groups : array-like of shape (n,), optional
        Lines that belong together, such as questions on one passage, or several sampled answers to one question.
        Intervals and tests then take the groups as the independent units.
    time : array-like of shape (n,), optional
        As in :func:`evaluate_predictions`.
    seed : array-like of shape (n,), optional
        Each line's training run. It needs ``row``, and every seed needs every item. The result is then about the
        recipe, and its intervals and tests allow for chance in the seeds.
    sample_weight : array-like of shape (n,), optional
        Weights the mean.
    greater_is_better : bool, default=True
        If False, ``score()`` is negated, as for any loss.
    score_range : (float, float), optional
        The least and the greatest possible score. The interval stays inside it.
    metric : str, default="score"
        What the scores are called in tables and figures.
    name : str, default="model"
        What the system is called in tables and figures.

    Returns
    -------
    Evaluation
        To print, save, split into subgroups, or pass to :func:`compare_evaluations`.

    Examples
    --------
    >>> from sklearn_evalplus import evaluate_scores
    >>> evaluate_scores([1, 1, 0, 1, 1, 0, 0, 1], row=list("abcdabcd"), seed=[0, 0, 0, 0, 1, 1, 1, 1]).score()
    0.625
    """
    check_flag("greater_is_better", greater_is_better)
    if scores is None or not isinstance(metric, str):
        raise TypeError("Pass a column of numbers as scores, and their name, a string, as metric.")
    table = {"scores": scores, "row": row, "seed": seed, "groups": groups, "time": time, "sample_weight": sample_weight}
    columns = _checked_columns(table, name)
    values, traits = read_scores(columns["scores"], score_range, columns.get("sample_weight", 1) > 0)
    predictions = _laid_out(
        name, table, columns, Target(np.ones(len(values)), False, has_truth=False), {"predict": values}
    )
    mean = Metric(
        metric,
        None,
        metric,
        methods=("predict",),
        sign=1 if greater_is_better else -1,
        function="score",
        own_traits=traits,
        is_vectorised=True,
        metadata={} if sample_weight is None else {"sample_weight": predictions.sample_weight},
    )
    return Evaluation(predictions, {metric: Scores.compute(predictions, mean)}, metric)


def _checked_columns(table: Mapping[str, Any], name: str) -> dict[str, Array]:
    if not isinstance(name, str):
        raise TypeError(f"name must be a string; got {name!r}.")
    check_index_order(table)
    as_weights(table["sample_weight"])
    return read_columns(**{**table, "time": None})


def _laid_out(
    name: str,
    table: Mapping[str, Any],
    columns: Mapping[str, Array],
    by_line: Target,
    responses: Responses,
    notes: tuple[Note, ...] = (),
) -> Predictions:
    """Return the predictions by row and split, from a target and responses that have an entry for each line."""
    folds = read_folds(columns)

    def by_row(name: str) -> Array | None:
        return one_for_each_row(columns[name], folds.rows, name) if name in columns else None

    truth = read_only(one_for_each_row(by_line.y, folds.rows, "y_true"))
    target = replace(by_line, y=truth).with_groups(by_row("groups"))
    time = table["time"]
    if time is None and not columns.keys() & {"fold", "groups"}:
        time = table["row"] if "row" in columns and are_dates(columns["row"]) else dates_in_index(*table.values())
    if (dated := by_line.with_time(time)).periods is not None:
        _check_windows(dated.periods, folds)
        periods = one_for_each_row(dated.periods, folds.rows, "The period of time")
        target = replace(target, periods=periods, period_names=dated.period_names)
    n_runs, everyone = max(len(folds.seeds), 1), np.arange(len(target.y))
    parts = (folds.rows[lines] for lines in folds.lines[: len(folds.lines) // n_runs])
    splits = [Split.of(np.delete(everyone, rows), rows) for rows in parts]
    by_split = [take_responses(responses, lines) for lines in folds.lines]
    sizes = folds.repeat_sizes[: 1 if folds.seeds else None]
    one_run = outside_predictions(name, target, as_weights(by_row("sample_weight")), splits, by_split, sizes)
    return replace(
        one_run,
        splits=splits * n_runs,
        design=one_run.design.with_seeds(folds.seeds),
        notes=notes,
        index=index_of(*table.values()),
        row_names=folds.row_names,
        entry_rows=None if folds.row_names is None else folds.rows,
    )


def _check_windows(periods: Array, folds: Folds) -> None:
    windows = sorted({(periods[lines].min(), periods[lines].max()) for lines in folds.lines})
    is_distinct = len(windows) * max(len(folds.seeds), 1) == len(folds.lines)
    if not is_distinct or any(start <= end for (_, end), (start, _) in pairwise(windows)):
        raise ValueError(
            "These folds overlap in time, so some model was trained on rows that are no earlier than its test rows. "
            "Predict again with windows that follow each other, or leave time out if the rows are independent."
        )


def outside_predictions(
    name: str,
    target: Target,
    weights: Array | None,
    splits: list[Split],
    responses: list[Responses],
    repeat_sizes: tuple[int, ...] = (),
) -> Predictions:
    design = Design.read(splits, len(target.y), False, "", repeat_sizes, is_ordered=target.periods is not None)
    return Predictions(name, target, weights, splits, design, "auto", Outputs(responses), library_versions())


def _responses(
    columns: Mapping[str, Array], given: Mapping[str, Any], classes: Any, is_classification: bool, pos_label: Any
) -> tuple[Responses, Array | None]:
    """Return the responses, and the sorted classes (None unless y is one column of labels)."""
    truth, predicted = columns["y_true"], columns.get("y_pred")
    if predicted is not None and predicted.shape != truth.shape:
        raise ValueError(
            f"y_pred has shape {predicted.shape}, and y_true {truth.shape}. Pass class scores as y_proba or y_score."
        )
    if is_classification and truth.ndim == 1:
        known = read_classes(columns, classes)
        widths = {columns[name].ndim for name in columns.keys() & {"y_proba", "y_score"}}
        if len(known) == 2 and 1 in widths and pos_label == known[0]:  # a single column is of the last class
            if classes is not None or len(widths) > 1:
                raise ValueError(
                    f"A single column of scores could be of class {known[1].item()!r} or of pos_label={pos_label!r}. "
                    "Pass a column for each class; or, only if it is of pos_label, classes= with that label last."
                )
            known = known[::-1]
        return read_responses(columns, given, known, is_declared=classes is not None), np.sort(known)
    if predicted is not None:
        require_numbers(predicted, "y_pred", given["y_pred"])
    return {"predict": columns["y_pred"]} if truth.ndim == 1 else read_labels(columns, given), None


def _on_contradiction(
    columns: Mapping[str, Array], responses: Responses, classes: Array | None, is_declared: bool
) -> Iterator[Note]:
    label = contradicted_class(responses, classes) if classes is not None and "y_pred" in columns else None
    if label is None:
        return
    message = (
        f"The column of class {label!r} is lower where y_pred is {label!r} than elsewhere, so the columns may be in "
        "another order than the classes. Pass classes= with the class of each column."
    )
    if not is_declared:
        raise ValueError(message)
    yield Note("labels_contradict_scores", message)


def _check_given(scorers: Mapping[str, Any], responses: Responses) -> None:
    arguments = {"predict_proba": "y_proba", "predict_survival_function": "y_proba", "decision_function": "y_score"}
    for name, recipe in ((name, recipe_of(scorer)) for name, scorer in scorers.items()):
        if recipe is not None and not responses.keys() & set(recipe.methods):
            wanted = " or ".join(arguments.get(own_method(m), m) for m in sorted(recipe.methods, reverse=True))
            raise ValueError(
                f"The metric {name!r} needs {wanted}, which was not given. Pass it, or use another metric."
            )


def evaluate_fitted(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    scoring: Any = None,
    pos_label: Any = None,
) -> Evaluation:
    """Test a finished model on rows that it has never seen, such as an external cohort. Nothing is fitted.

    Parameters
    ----------
    estimator : fitted estimator
        Also a fitted search or :class:`NestedCrossValidator`, with any threshold and calibration. Nothing can check
        that it was not trained on these rows.
    X, y
        As in ``NestedCrossValidator.fit``.
    groups, time, sample_weight
        As in :func:`evaluate_predictions`, with one entry for each row.
    scoring : str, callable, list or dict, optional
        By default a search's own metrics, or else the estimator's ``score``.
    pos_label : label, optional
        The positive one of two classes. By default the ``pos_label`` of the estimator, if it is one of ours.

    Returns
    -------
    Evaluation
        Of one test set.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import evaluate_fitted
    >>> X, y = load_iris(return_X_y=True)
    >>> evaluate_fitted(GaussianNB().fit(X[::2], y[::2]), X[1::2], y[1::2]).score()
    0.96
    """
    if isinstance(estimator, type) or not hasattr(estimator, "predict"):
        raise TypeError(f"Expected a fitted estimator with a predict method; got {estimator!r}.")
    model = getattr(estimator, "best_estimator_", estimator)
    main = None
    if scoring is None and model is not estimator:
        scoring, main = _metrics_of_search(estimator)
    data = _test_data(model, X, y, groups=groups, sample_weight=sample_weight, scoring=scoring)
    check_index_order({"X": X, "y": y, "time": time})
    target, rows = data.target.with_time(dates_in_index(X, y) if time is groups is None else time), np.arange(data.n)
    target = target.with_pos_label(_pos_label_of(estimator) if pos_label is None else pos_label)
    metrics = [
        make_metric(name, scorer, target.with_every_class(), metadata_for(scorer, target, data.sample_weight), [model])
        for name, scorer in name_scorers(scoring, target.classes.tolist()).items()
    ]
    wanted = dict.fromkeys([*target.kind.responses, *(method for one in metrics for method in one.methods)])
    for metric in metrics:
        if target.kind == SURVIVAL and metric.methods and not any(has_response(model, m) for m in metric.methods):
            raise ValueError(f"{no_response_message(metric.name, metric.methods, model, 'the model')}.")
    responses = {
        method: response_of(model, method, take_rows(data.X, rows), target)
        for method in wanted
        if has_response(model, method)
    }
    splits, decision = [Split.of(rows[:0], rows)], model.decision if isinstance(model, DecidedClassifier) else None
    name = name_of_model(model.estimator_ if decision else model)
    predictions = outside_predictions(name, target, data.sample_weight, splits, [responses])
    predictions = replace(
        predictions,
        design=replace(predictions.design, source=FINISHED_MODEL),
        thresholds=np.array([decision.threshold]) if decision and decision.threshold is not None else None,
        threshold_class=decision.positive if decision else 1,
        index=data.index,
    )
    scores = {}
    for given in metrics:
        value = None
        if given.needs_estimator:
            value = given.call(model, take_rows(data.X, rows), target.take(rows), target, rows)
        for metric in entries_of(given, predictions, value):
            by_split = None if value is None else np.array([metric.pick(value)])
            scores[metric.name] = Scores.compute(predictions, metric, by_split)
    return Evaluation(predictions, scores, main if main in scores else next(iter(scores)))


def _pos_label_of(estimator: Any) -> Any:
    if isinstance(estimator, NestedCrossValidator) and hasattr(estimator, "evaluation_"):
        return estimator.evaluation_._predictions.target.pos_label
    return getattr(estimator, "pos_label", None) if is_ours(estimator) else None


def _metrics_of_search(search: Any) -> tuple[Any, Any]:
    """Return a search's scoring, and the name of the metric by which it chose, if it has one."""
    if isinstance(search, NestedCrossValidator):
        return search._scoring(search._as_search()), search.evaluation_._main
    return getattr(search, "scoring", None), getattr(search, "refit", None)


def _test_data(model: Any, X: Any, y: Any, *, groups: Any, sample_weight: Any, scoring: Any) -> Dataset:
    if not hasattr(model, "__sklearn_tags__"):
        is_classification = hasattr(model, "classes_") or tags_of(model).estimator_type == "classifier"
        return Dataset.check(X, y, groups, sample_weight, is_classification or needs_classes(scoring))
    check_is_fitted(model)
    labels, classes = as_values(y, "y"), None
    if tags_of(model).estimator_type == "classifier" and labels.ndim == 1 and hasattr(model, "classes_"):
        classes = np.sort(with_natural_dtype(np.asarray(model.classes_)))
        if (row := first_true(~np.isin(labels.astype(object), classes.astype(object)))) is not None:
            raise ValueError(
                f"y has {labels[[row]].tolist()[0]!r} at row {row}, counting from 0, but the model's classes are "
                f"{classes.tolist()}. Encode y as it was for the fit."
            )
        classes = None if len(np.unique(labels)) == len(classes) else classes
    is_classification = tags_of(model).estimator_type in ("classifier", "outlier_detector") or needs_classes(scoring)
    return Dataset.check(X, y, groups, sample_weight, is_classification, classes)
