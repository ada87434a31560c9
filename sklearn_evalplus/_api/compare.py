"""Compare estimators on one data set, by fitting them or from finished evaluations."""

from collections import Counter
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from .._inference.pairs import Settings, checked_test, pairs_to_test
from .._inference.tests import PAIR_TESTS
from .._results.comparison import Comparison, compare
from .._results.evaluation import Evaluation
from .._scoring.resolve import on_predictions
from .._scoring.rows import TestRows
from .._search.collect import collect, run_all
from .._search.prepare import prepare
from .._search.procedure import Goals
from .._search.search import AGGREGATE, RANDOM_STATE, SHARE_WORK, Search
from .._validation import check_confidence_level, check_flag


def compare_estimators(
    estimators: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    params: Mapping[str, Any] | None = None,
    scoring: Any = None,
    pos_label: Any = None,
    cv: Any = None,
    inner_cv: Any = None,
    n_iter: int | None = None,
    aggregate: str = AGGREGATE,
    test: str = "auto",
    baseline: str | None = None,
    correction: str | None = "auto",
    confidence_level: float = 0.95,
    refit: bool | str = False,
    error_score: float | str = np.nan,
    share_work: bool | str = SHARE_WORK,
    n_jobs: int | None = None,
    random_state: Any = RANDOM_STATE,
    progress: bool | str = "auto",
    checkpoint: str | PathLike[str] | None = None,
) -> Comparison:
    """Tune and evaluate several estimators on the same splits, and test whether they differ.

    Parameters
    ----------
    estimators : dict or list
        Name -> an estimator, an ``(estimator, param_grid)`` pair, a search object, a ``NestedCrossValidator``, or a
        dict of families. Searches keep their candidates, their tuning metric, any threshold and calibration and,
        without ``inner_cv``, their inner splits. Their own ``cv``, ``aggregate`` and other settings of the whole run
        are used if this call leaves them out; two that conflict are refused. A list is named by class.
    X : array-like, sparse matrix, table, list or dict
        Anything that the estimators take; or, to compare feature sets, name -> that estimator's own ``X``, all with the
        same rows in the same order. A splitter that reads ``X`` then gets the first estimator's.
    y, groups, time, sample_weight
        As in ``NestedCrossValidator.fit``.
    params : dict, optional
        Passed to every estimator's ``fit``.
    scoring, pos_label, cv, inner_cv, aggregate
        As in :class:`NestedCrossValidator`. The first metric tunes and is tested. On a ``HoldoutSplit``, a search
        object that names no ``cv`` tunes on the validation part, as the other entries do.
    n_iter : int, optional
        Sample this many candidates from each grid that holds a distribution. Other grids are searched whole, and a
        search object keeps its own ``n_iter``.
    test : str, default="auto"
        ``"auto"`` takes the test that suits the design and the metric, and reports its name. The names are
        ``"influence_t"``, ``"seeds_t"``, ``"guarded_t"``, ``"corrected_t"``, ``"paired_t"``, ``"wilcoxon"``,
        ``"sign"``, ``"randomization"``, ``"5x2cv_t"``, ``"5x2cv_f"``, ``"mcnemar"``, ``"delong"``, ``"bootstrap"`` and
        ``"diebold_mariano"``. One that cannot apply is refused before any fit; one too liberal here runs, with a note.
    baseline : str, optional
        Test each estimator against this one only. Name it before seeing the results.
    correction : {"auto", "tukey", "holm", "bonferroni", "fdr_bh"} or None, default="auto"
        How p-values and intervals are adjusted for the number of pairs. ``"auto"`` is Tukey's range test for all pairs
        under the default test on folds, and otherwise Holm's method.
    confidence_level : float, default=0.95
        Of the intervals, and of the printed verdict.
    refit : bool or str, default=False
        Also tune and refit each estimator on all rows, into ``Comparison.estimators`` and ``best_params``. A metric's
        name makes that metric tune and be tested.
    error_score, share_work, n_jobs, random_state, progress, checkpoint
        As in :class:`NestedCrossValidator`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.svm import SVC
    >>> from sklearn_evalplus import compare_estimators
    >>> X, y = load_iris(return_X_y=True)
    >>> comparison = compare_estimators({"svm": (SVC(), {"C": [1, 10]}), "nb": GaussianNB()}, X, y, scoring="uar")
    >>> comparison.pair("svm", "nb").method
    'influence_t'
    """
    if not isinstance(refit, str):
        check_flag("refit (or a metric's name)", refit)
    check_confidence_level(confidence_level)
    searches = named_searches(estimators, inner_cv)
    if n_iter is not None:
        given, seed = searches, 0 if random_state is RANDOM_STATE else random_state
        searches = {name: search.sampled(n_iter, seed) for name, search in given.items()}
        if searches == given:
            raise ValueError("n_iter samples from distributions, but no entry has any left to sample. Leave it out.")
    pairs_to_test(list(searches), baseline, correction)
    tuning_name = refit if isinstance(refit, str) else None
    run = prepare(
        searches,
        X,
        y,
        groups,
        sample_weight,
        scoring,
        time=time,
        params=params,
        goals=Goals(tuning_name=tuning_name, refit=bool(refit)),
        pos_label=pos_label,
        cv=cv,
        aggregate=aggregate,
        error_score=error_score,
        share_work=share_work,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
        checkpoint=checkpoint,
    )
    data, outer = run.data, run.procedures[0].outer
    tested = next((metric for metric in run.metrics if metric.name == tuning_name), run.metrics[0])
    rows = TestRows.of(data.target, outer.splits, tested.sample_weight, design=outer.design)
    source = PAIR_TESTS[checked_test(test, rows, tested, correction)].source
    resamples = source in ("bootstrap", "influence") and (test != "auto" or outer.design.kind == "holdout")
    if resamples and on_predictions(tested, data.target).needs_estimator:
        raise ValueError(
            f"The bootstrap and the influence test resample stored predictions, but the scorer {tested.name!r} needs "
            'a fitted model or X. Use a scorer from make_scorer, or cross-validation with test="auto".'
        )
    outcomes = run_all(run)
    evaluations = collect(run, outcomes)
    metric = tuning_name or next(iter(next(iter(evaluations.values())).scores))
    models = {outcome.procedure.name: outcome.final_model() for outcome in outcomes if refit}
    return compare(evaluations, metric, Settings(metric, test, baseline, correction, confidence_level), models)


def _named(given: Any, name_of: Any, what: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        if not all(isinstance(name, str) for name in given):
            raise TypeError(f"The names of the {what} must be strings; got {list(given)}.")
        return dict(given)
    if not isinstance(given, list | tuple):
        raise TypeError(f"{what} must be a dict by name, or a list; got {type(given).__name__}.")
    names = [name_of(item) for item in given]
    totals = Counter(names)
    return {
        f"{name}-{names[: i + 1].count(name)}" if totals[name] > 1 else name: item
        for i, (name, item) in enumerate(zip(names, given, strict=True))
    }


def named_searches(estimators: Any, inner_cv: Any) -> dict[str, Search]:
    named = _named(estimators, lambda given: Search.of(given).name, "estimators")
    searches = {name: Search.of(given) for name, given in named.items()}
    return {name: one.with_inner_cv(inner_cv) for name, one in searches.items()}


def compare_evaluations(
    evaluations: Any,
    *,
    metric: Any = None,
    test: str = "auto",
    baseline: str | None = None,
    correction: str | None = "auto",
    confidence_level: float = 0.95,
) -> Comparison:
    """Compare finished evaluations, with no fitting. They must have the same splits, target, groups and weights.

    Results of :func:`evaluate_predictions` are paired by their ``row`` names; against a run of ours, integer names are
    positions in ``X``. Without such names, the tested rows are taken to be in the same order.

    Parameters
    ----------
    evaluations : dict or list
        Name -> an :class:`Evaluation` or a fitted :class:`NestedCrossValidator`.
    metric : str or scorer, optional
        The metric to test; by default the first evaluation's. One that is missing is computed from the predictions.
    test, baseline, correction, confidence_level
        As in :func:`compare_estimators`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.svm import SVC
    >>> from sklearn_evalplus import NestedCrossValidator, compare_evaluations
    >>> X, y = load_iris(return_X_y=True)
    >>> compare_evaluations([NestedCrossValidator(model).fit(X, y) for model in (SVC(), GaussianNB())]).ranks["name"]
    ['SVC', 'GaussianNB']
    """
    named = _named(evaluations, lambda given: _as_evaluation(given)._predictions.estimator, "evaluations")
    settings = Settings("", test, baseline, correction, confidence_level)
    return compare({name: _as_evaluation(given) for name, given in named.items()}, metric, settings, {})


def _as_evaluation(given: Any) -> Evaluation:
    evaluation = getattr(given, "evaluation_", given)
    if not isinstance(evaluation, Evaluation):
        raise TypeError(
            f"Expected an Evaluation or a fitted NestedCrossValidator; got {type(given).__name__}. "
            "To fit and compare estimators, use compare_estimators."
        )
    return evaluation
