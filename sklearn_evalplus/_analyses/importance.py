"""Which features do the outer models rely on? Shuffle each among the test rows, and see the outer score fall."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from .._api.nested import NestedCrossValidator
from .._data.arrays import Array, Responses, Table, as_sliceable, as_values, n_rows, read_only, take_rows
from .._data.responses import has_response
from .._engine.execute import RunOptions
from .._engine.parallel import map_in_blocks
from .._report.format import Block, TextTable, join_words
from .._report.wording import headline
from .._results.base import Result
from .._scoring.predictions import Note, Predictions
from .._scoring.resolve import name_scorers
from .._scoring.scores import Scores, metric_for
from .._scoring.stand_in import SCORE_METHODS, response_of, responses_of
from .._validation import check_count, fixed_seed, quietly
from .features import (
    Untraceable,
    column_names,
    nogueira_stability,
    read_features,
    selected_columns,
    selects,
    with_borrowed_columns,
    with_columns,
)

_LEAST_UNITS_IN_A_PART = 5  # in a smaller part, most rows would get their own group's values back
_MOST_FEATURES_PRINTED = 20
_POOLED_RANKING = Note(
    "pooled",
    "The scores of different splits' models are ranked together, which can lower a score below chance and so "
    "overstate an importance. Use fewer folds, or a metric of labels or probabilities.",
)
_SMALL_PARTS = Note(
    "shuffled_across_parts",
    "The test parts hold too few rows or groups to shuffle within them, so values were taken from all test rows.",
)


@dataclass(frozen=True, eq=False)
class Shuffling:
    """The outer models with their test rows, and the metric that judges them."""

    models: Sequence[Any]
    X: Any
    scores: Scores
    n_repeats: int
    seed: int

    @cached_property
    def is_within_parts(self) -> bool:
        sizes = list(map(self.scores.rows.count_units, self.scores.rows.parts))
        return len(sizes) == 1 or bool(np.median(sizes) >= _LEAST_UNITS_IN_A_PART)

    @cached_property
    def _donors(self) -> list[list[Array]]:
        """By repeat and split, the rows whose values the test rows get. They are the same for every feature."""
        rows, rng = self.scores.rows, np.random.default_rng(self.seed)
        if self.is_within_parts:
            return [list(map(rng.permutation, rows.parts)) for _ in range(self.n_repeats)]
        orders = [rng.permutation(rows.distinct) for _ in range(self.n_repeats)]
        return [[order[rows.distinct.searchsorted(part)] for part in rows.parts] for order in orders]

    def falls(self, features: Sequence[list[int]]) -> list[tuple[float, float]]:
        """Return each feature's mean fall in the score and, unless the splits are pooled, its spread over them."""
        parts, found = self.scores.rows.parts, []
        with quietly():
            baseline = self._score(take_rows(self.X, rows) for rows in parts)
            for columns in features:
                borrow = partial(with_borrowed_columns, self.X, columns)
                shuffled = [self._score(map(borrow, parts, donors)) for donors in self._donors]
                falls = np.mean(baseline - np.array(shuffled), axis=0)
                found.append((float(falls.mean()), float(falls.std()) if len(falls) > 1 else math.nan))
        return found

    def _score(self, inputs: Iterable[Any]) -> Array:
        """Return one score for each split, or one for all."""
        metric, rows, aggregation = self.scores.metric, self.scores.rows, self.scores.aggregation
        models, target, by_part = [self.models[split] for split in rows.split_positions], rows.target, None
        if metric.needs_estimator:
            calls = zip(models, inputs, rows.parts, strict=True)
            by_part = np.array(
                [metric.pick(metric.call(one, X, target.take(part), target, part)) for one, X, part in calls]
            )
        else:
            rows = rows.with_responses([self._responses(model, X) for model, X in zip(models, inputs, strict=True)])
        if aggregation.is_mean:
            return aggregation.part_values(metric, rows, by_part)
        return np.array([aggregation.score(metric, rows, by_part)])

    def _responses(self, model: Any, X: Any) -> Responses:
        metric, target = self.scores.metric, self.scores.predictions.target
        methods = [method for method in metric.wanted_methods if has_response(model, method)]
        if metric.methods and self.scores.aggregation.is_mean:
            methods = methods[:1]
        return responses_of(model, methods, X, target)


@dataclass(frozen=True, eq=False, repr=False)
class ImportanceResult(Result, kind="importance"):
    """Each feature's importance, from :func:`feature_importance`.

    ``stability`` is Nogueira's index of the columns that the splits selected: 1 if all chose the same, and about 0 if
    they chose at random. It is NaN if nothing selects, or with one split.
    """

    _table: Table
    stability: float
    notes: tuple[Note, ...]
    _headline: str
    _estimator: str
    _metric: str  # its title
    _sign: int
    _n_repeats: int
    _is_within_parts: bool

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = [field.name for field in fields(self)][3:]  # release 0.2.0 kept these in one tuple
        super().__setstate__(dict(zip(names, state.get("_setting", ()), strict=False)) | state)

    @property
    def _change(self) -> str:
        return f"{'rise' if self._sign < 0 else 'fall'} in {self._metric}"

    @property
    def _place(self) -> str:
        return "within each outer test part" if self._is_within_parts else "among all test rows"

    @property
    def table(self) -> Table:
        """Columns ``feature``, ``importance``, ``std`` and, if the model selects, ``selected``. In the order of X."""
        return dict(self._table)

    def _frame(self) -> Table:
        return self.table

    def _verdict(self) -> str:
        leading = [i for i in by_importance(self._table, 3) if self._table["importance"][i] > 0]
        names = join_words(self._table["feature"][leading])
        return f"{self._estimator} relies most on {names}." if names else "Shuffling no feature made the score worse."

    def _summary(self) -> list[Block]:
        table, stability = self._table, self.stability
        shown, n_features = by_importance(table, _MOST_FEATURES_PRINTED), len(table["feature"])
        largest = np.nan_to_num(np.abs(table["importance"])).max() or 1
        decimals = max(0, 2 - math.floor(math.log10(largest)))
        columns = {
            "feature": [str(name) for name in table["feature"][shown]],
            self._change: [f"{value:+.{decimals}f}" for value in table["importance"][shown]],
        }
        if not np.isnan(table["std"]).all():
            columns["SD over splits"] = [f"{value:.{decimals}f}" for value in table["std"][shown]]
        if "selected" in table:
            columns["selected"] = [f"{share:.0%}" for share in table["selected"][shown]]
        lines = [f"These are the first {len(shown)} of {n_features} features."] if len(shown) < n_features else []
        lines.append(
            f"Each feature was shuffled {self._place}. That shows what {self._estimator} relies on, not what causes "
            "the target; features that stand in for each other each look unimportant. The SD is no standard error."
        )
        if not math.isnan(stability):
            lines.append(
                f"Stability of the selection: {stability:.2f} (1 is always the same, 0 is chance). The training sets "
                "overlap, so new data would agree less."
            )
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return [self._headline, TextTable(list(columns), rows), "", *lines]

    def _methods(self) -> Iterator[str]:
        yield (
            f"The importance of a feature was the mean {self._change} on the test rows when its values were permuted "
            f"{self._place} ({self._n_repeats} times), with the fitted models held fixed (Breiman, 2001)."
        )
        if not math.isnan(self.stability):
            yield "The stability of the selection over the outer splits is the index of Nogueira et al. (2018)."


def by_importance(table: Table, most: int) -> Array:
    return np.argsort(-table["importance"], kind="stable")[:most]


def feature_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    features: Mapping[Any, Any] | None = None,
    n_repeats: int = 5,
    scoring: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> ImportanceResult:
    """Measure how far the outer score falls when a feature is shuffled among the test rows. Nothing is fitted.

    Parameters
    ----------
    model : NestedCrossValidator
        Fitted with ``return_estimator=True``. Its groups, weights and positive class are used.
    X, y : array-like, sparse matrix or table
        The data that it was fitted on, in the same order.
    features : dict, optional
        Name -> the columns, by name or position, that are shuffled together. By default, each column alone.
    n_repeats : int, default=5
        The number of shuffles in each split.
    scoring : str or callable, optional
        One metric. By default the model's main one.
    n_jobs, random_state
        As in :class:`NestedCrossValidator`. ``random_state`` seeds the shuffles.

    Returns
    -------
    ImportanceResult
        With ``table``, ``stability`` and ``notes``.

    References
    ----------
    Breiman, L. (2001). Random forests. Machine Learning 45.

    Nogueira, S., Sechidis, K. and Brown, G. (2018). On the stability of feature selection algorithms. Journal of
    Machine Learning Research 18.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import NestedCrossValidator, feature_importance
    >>> X, y = load_iris(return_X_y=True)
    >>> model = NestedCrossValidator(GaussianNB(), cv=5, return_estimator=True).fit(X, y)
    >>> table = feature_importance(model, X, y, features={"sepal": [0, 1], "petal": [2, 3]}).table
    >>> table["feature"][table["importance"].argmax()]
    'petal'
    """
    if not isinstance(model, NestedCrossValidator):
        raise TypeError(f"model must be a fitted NestedCrossValidator; got {type(model).__name__}.")
    if not hasattr(model, "estimators_"):
        raise ValueError("The model holds no outer models. Fit it with return_estimator=True.")
    check_count("n_repeats", n_repeats, 1, 10_000)
    RunOptions(n_jobs)
    models, predictions = model.estimators_, model.evaluation_._predictions
    if any(get_tags(one).input_tags.pairwise for one in models if hasattr(one, "__sklearn_tags__")):
        raise ValueError("The columns of a precomputed kernel or distance are rows, not features. Fit on the features.")
    X = with_columns(as_sliceable(X))
    names, columns = read_features(features, X)
    _check_same_data(models, predictions, X, y)
    scores, notes = _scores_to_follow(model, scoring), []
    if scores.metric.is_ranking and (scores.aggregation.is_rebalanced or not scores.aggregation.is_defined):
        raise ValueError(
            f"{scores.metric.title} cannot rank features here: few test parts hold every class, and the scores of "
            'different models cannot be ranked together. Pass scoring="neg_log_loss" or "uar", or use fewer folds.'
        )
    if math.isnan(scores.estimate):
        raise ValueError(
            f"{scores.metric.title} cannot rank features, since it is undefined: {scores.aggregation.reason}"
        )
    if scores.mixes_scales:
        notes.append(_POOLED_RANKING)
    shuffling = Shuffling(models, X, scores, n_repeats, fixed_seed(random_state))
    if not shuffling.is_within_parts:
        notes.append(_SMALL_PARTS)
    falls = np.array(map_in_blocks(shuffling.falls, columns, n_jobs))
    table = {"feature": np.fromiter(names, dtype=object), "importance": falls[:, 0], "std": falls[:, 1]}
    stability = math.nan
    try:
        if any(map(selects, models)):
            selected = np.array([selected_columns(one, column_names(X)) for one in models])
            table["selected"] = np.array([selected[:, own].any(axis=1).mean() for own in columns])
            stability = nogueira_stability(selected)
    except Untraceable as step:
        message = f"The selection cannot be traced through {step} to the columns of X, so it is not reported."
        notes.append(Note("untraced_selection", message))
    notes += (note for note in model.evaluation_.notes if note.code == "no_better_than_constant")
    metric = scores.metric
    table = {name: read_only(one) for name, one in table.items()}
    words = headline([predictions]), predictions.estimator, metric.title
    return ImportanceResult(table, stability, tuple(notes), *words, metric.sign, n_repeats, shuffling.is_within_parts)


def _check_same_data(models: Sequence[Any], predictions: Predictions, X: Any, y: Any) -> None:
    """Refuse another X or y than that of the fit. X is not stored, so the models must predict from it what they did."""
    target, remedy = predictions.target, "Pass the X and y that the model was fitted on, in the same order."
    if n_rows(X) != len(target.y) or not np.array_equal(as_values(y, "y"), target.y):
        raise ValueError(f"The model was fitted on {len(target.y)} other rows, or other targets. {remedy}")
    for model, (rows, stored) in zip(models, predictions.test_rows(None).by_part(), strict=True):
        method = next((method for method in SCORE_METHODS if method in stored and hasattr(model, method)), "predict")
        then, now = stored[method], response_of(model, method, take_rows(X, rows), target)
        is_float = then.dtype.kind == "f" and then.shape == now.shape
        if not (np.allclose(then, now, 1e-4, 1e-6 * np.abs(then).max()) if is_float else np.array_equal(then, now)):
            raise ValueError(
                f"On this X the models do not predict what they did, unless they predict at random. {remedy}"
            )


def _scores_to_follow(model: NestedCrossValidator, scoring: Any) -> Scores:
    scores: Scores = model.evaluation_._metric(None)
    predictions = scores.predictions
    if scoring is not None:
        if isinstance(scoring, list | tuple | set | Mapping):
            raise ValueError(f"scoring must be one metric; got {scoring!r}. Make one call for each.")
        ((name, scorer),) = name_scorers(scoring, predictions.target.classes.tolist()).items()
        metric = metric_for(predictions, name, scorer, model.estimators_)
        # The scores by split of a scorer that needs the models are found later.
        by_split = np.zeros(len(predictions.splits)) if metric.needs_estimator else None
        scores = Scores.compute(predictions, metric, by_split)
    scores.metric.require_direction("rank features")
    return scores
