"""Tune and evaluate one estimator, and get the model to ship."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.names import check_index_order
from .._data.targets import as_given
from .._engine.plan import THE_MODEL
from .._estimators import tags_of
from .._results.evaluation import Evaluation
from .._scoring.recognise import for_positive_class
from .._scoring.resolve import name_scorers
from .._search.collect import collect, run_all
from .._search.metrics import add_consumers
from .._search.prepare import prepare
from .._search.procedure import Goals, Outcome
from .._search.search import DEFAULTS, Search, own_run_settings
from .._search.tuner import cv_results
from .._validation import check_flag, is_integer


def _final_model_has(method: str) -> Callable[[Any], bool]:
    def check(self: "NestedCrossValidator") -> bool:
        if self.refit is False:
            raise AttributeError(f"{method} needs a final model, and refit=False fits none. Pass refit=True.")
        if hasattr(self, "best_estimator_"):
            getattr(self.best_estimator_, method)
        elif self.calibration is not None:
            return method in ("fit", "predict", "predict_proba", "predict_log_proba")
        else:
            for estimator in self._estimators():
                getattr(estimator, method)
        return True

    return check


class NestedCrossValidator(MetaEstimatorMixin, BaseEstimator):
    """Estimate how well an estimator does on new data, tuning included, then tune and refit it on all rows.

    ``fit`` tunes inside each outer training set and scores on its test rows, which gives ``evaluation_``. It then
    tunes on all rows and refits, after which this object predicts like a fitted ``GridSearchCV``.

    Parameters
    ----------
    estimator : estimator or dict
        A classifier, regressor or pipeline. A ``GridSearchCV`` or ``RandomizedSearchCV`` is unpacked, and keeps its
        candidates, ``cv`` and any ``scoring``; another search object is fitted whole. A dict names model families,
        each an estimator, an ``(estimator, param_grid)`` pair or a search. The inner loop then chooses the family and
        its parameters together, the first on a tie, and ``best_params_`` holds its name as ``"family"``.
    param_grid : dict or list of dicts, optional
        The candidates. ``None`` means no tuning.
    scoring : str, callable, list or dict, optional
        All that scikit-learn accepts, and this package's names, such as ``"uar"``. Of several, the first tunes.
    pos_label : label, optional
        The positive one of two classes, for metrics, thresholds, curves and counts of events. A scorer's own
        ``pos_label`` wins for that scorer. Labels of 0/1, -1/1 or booleans need none.
    cv : int, splitter or list of (train, test) pairs, optional
        The outer splits. An int is ``NestedKFold(cv)``. ``None`` is 5 folds, repeated 5 times unless the data are
        large: 2,000 rows or groups with 1,000 of each class (or with an event), or 20,000 in any case.
    inner_cv : int or splitter, optional
        Splits each training set for tuning. An int gives unshuffled folds, as in scikit-learn, that keep groups whole.
        It also splits all rows for the final tuning. With ``None``, this package's splitters supply their inner pairs,
        a scikit-learn splitter is applied again to each training set, and if ``cv`` is a list of splits the inner loop
        uses 5 folds; the final tuning then takes the outer splits.
    n_iter : int, optional
        Sample this many candidates, as ``RandomizedSearchCV`` does.
    selection : {"best", "one_se"}, default="best"
        ``"one_se"`` takes the first candidate within one standard error of the best, so list simple ones first.
    aggregate : {"auto", "mean", "pooled"}, default="auto"
        Average the splits' scores, or score each repeat's predictions together. ``"auto"`` averages, unless that is
        undefined, a part lacks a class that the metric needs, or the mean is far from the pooled score.
    threshold : str, scorer or dict, optional
        For two classes: set the decision threshold from the winner's pooled inner predictions. A metric of labels is
        maximised (``"uar"`` gives Youden's point). ``{"sensitivity": 0.9}`` takes the highest threshold that reaches
        it, and ``{"specificity": 0.9}`` the lowest. A row is positive if its probability, or else its decision value,
        is at or above the threshold. If the tuning metric reads labels, each candidate is scored at its own threshold.
    calibration : {"sigmoid", "isotonic"}, optional
        Calibrate on those same predictions, as ``CalibratedClassifierCV(ensemble=False)`` does, before any threshold.
        A sigmoid that would reverse the order of the scores is replaced by an almost flat one that keeps it.
    refit : bool, str or callable, default=True
        Whether to tune on all rows and fit the final model. A metric's name makes that metric tune. A function is
        given each loop's ``cv_results_``, and returns the winner's position.
    merge_validation : bool, default=True
        ``False``, with a single inner pair, tests the model fitted on the training part alone.
    return_train_score : bool, default=False
        Also score the training rows, in both loops.
    return_estimator : bool, default=False
        Keep each outer split's model in ``estimators_``.
    error_score : float or "raise", default=np.nan
        What ``cv_results_`` shows for a failed fit. A failed candidate never wins, whatever this is.
    share_work : bool or "approximate", default=True
        ``False`` fits everything separately, with the same results for a seeded estimator. ``"approximate"`` also
        tunes by shortcuts that are not exact, such as warm-started paths; every model that is tested or returned is
        still an ordinary fit.
    n_jobs : int, optional
        The number of joblib workers.
    random_state : int, RandomState or None, default=0
        Seeds the splits of a ``cv`` that is ``None`` or an int, and the sampling of candidates.
    progress : "auto" or bool, default="auto"
        ``"auto"`` shows a bar in a terminal or notebook, once a run has taken two seconds.
    checkpoint : str or path, optional
        A file in which finished work is stored as it arrives. Repeating the call resumes from it.

    Attributes
    ----------
    evaluation_ : Evaluation
        The outer scores and predictions: the honest estimate.
    best_estimator_, best_params_, best_index_, cv_results_, n_splits_, refit_time_
        The final tuning and model, as in ``GridSearchCV``. Absent with ``refit=False``. With a threshold or a
        calibration, ``best_estimator_`` is a ``DecidedClassifier``, with the bare model as its ``estimator_``.
    best_threshold_ : float
        The final model's threshold, if one was asked for.
    scorer_, multimetric_
        The scorer, or the dict of scorers, and whether there are several.
    best_score_ : float
        The winner's score in the final tuning. It is optimistic: report ``evaluation_`` instead. Absent with
        a callable ``refit``.
    estimators_ : list
        Each outer split's model, with ``return_estimator=True``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from sklearn_evalplus import NestedCrossValidator
    >>> X, y = load_iris(return_X_y=True)
    >>> model = NestedCrossValidator(SVC(), {"C": [0.1, 1, 10]}, scoring="uar", cv=5).fit(X, y)
    >>> model.evaluation_.score() > 0.9
    True
    >>> model.predict(X[:2])
    array([0, 0])
    """

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True, "time": True, "sample_weight": UNUSED}

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        pos_label: Any = None,
        cv: Any = None,
        inner_cv: Any = None,
        n_iter: int | None = None,
        selection: str = "best",
        aggregate: str = "auto",
        threshold: Any = None,
        calibration: str | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        merge_validation: bool = True,
        return_train_score: bool = False,
        return_estimator: bool = False,
        error_score: float | str = np.nan,
        share_work: bool | str = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
        progress: bool | str = "auto",
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.pos_label = pos_label
        self.cv = cv
        self.inner_cv = inner_cv
        self.n_iter = n_iter
        self.selection = selection
        self.aggregate = aggregate
        self.threshold = threshold
        self.calibration = calibration
        self.refit = refit
        self.merge_validation = merge_validation
        self.return_train_score = return_train_score
        self.return_estimator = return_estimator
        self.error_score = error_score
        self.share_work = share_work
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress
        self.checkpoint = checkpoint

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(dict.fromkeys(["threshold", "calibration", "pos_label"]) | state)  # added since 0.1.0

    def _estimators(self) -> list[Any]:
        """Return the estimator of each family."""
        return Search(self.estimator).unpacked().estimators if isinstance(self.estimator, Mapping) else [self.estimator]

    def _as_search(self, with_run_settings: bool = True) -> Search:
        # A seed that only samples candidates says nothing of the splits.
        names = [name for name in DEFAULTS if name != "random_state" or self.n_iter is None or is_integer(self.cv)]
        search = Search(
            self.estimator,
            self.param_grid,
            self.n_iter,
            self.random_state,
            inner_cv=self.inner_cv,
            selection=self.selection,
            merge_validation=self.merge_validation,
            choose=self.refit if callable(self.refit) else None,
            threshold=self.threshold,
            calibration=self.calibration,
            run_settings=own_run_settings(self, names) if with_run_settings else (),
        ).unpacked()
        if search.scoring is None or (isinstance(self.refit, str) and self.scoring is not None):
            search = replace(search, scoring=self.scoring)
        return replace(search, tuning_name=self.refit) if isinstance(self.refit, str) else search

    def _scoring(self, search: Search) -> Any:
        return search.scoring if self.scoring is None else self.scoring

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, time: Any = None, sample_weight: Any = None, **params: Any
    ) -> "NestedCrossValidator":
        """Evaluate, then tune and refit on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix, table or list
            Anything that the estimator takes. Rows are taken by position.
        y : array-like
            The target.
        groups : array-like, optional
            Each row's subject. No group is ever on both sides of a split, in either loop or inside a step. Without
            groups, the same holds for the copies of a row, if there are many.
        time : array-like, optional
            Each row's date or period, in any order. No model, in either loop or inside a step, is then asked about a
            period that is not after its training rows, and intervals allow for errors that persist. With it, ``cv``
            splits the sorted periods, and is ``TimeSeriesSplit`` by default.
        sample_weight : array-like, optional
            Weights the fits (a pipeline's last step) and the scores, in both loops. With metadata routing on, the
            requests decide.
        **params
            Passed to the estimator's ``fit``; sliced if they have one entry for each row.

        Returns
        -------
        self
            The fitted estimator.
        """
        if not isinstance(self.refit, str) and not callable(self.refit):
            check_flag("refit (or a metric's name, or a function)", self.refit)
        check_flag("return_train_score", self.return_train_score)
        check_flag("return_estimator", self.return_estimator)
        search = self._as_search(with_run_settings=False)
        run = prepare(
            search,
            X,
            y,
            groups,
            sample_weight,
            self.scoring,
            time=time,
            params=params,
            goals=Goals(
                tuning_name=self.refit if isinstance(self.refit, str) else None,
                refit=bool(self.refit),
                keeps_models=self.return_estimator,
            ),
            **dict(own_run_settings(self, DEFAULTS)),
        )
        (outcome,) = run_all(run)
        fitted: dict[str, Any] = {"evaluation_": collect(run, [outcome])[search.name]}
        scorers = {metric.name: metric.scorer for metric in run.metrics}
        is_named = outcome.procedure.is_multimetric
        fitted["scorer_"] = scorers if is_named else run.metrics[0].scorer
        fitted["multimetric_"] = is_named or fitted["evaluation_"]._metric(None).metric.key is not None
        if self.return_estimator:
            fitted["estimators_"] = outcome.outer_models()
        if self.refit:
            fitted |= self._final_attributes(outcome, fitted["evaluation_"], fitted["multimetric_"])
        # Only now, so that a failed call leaves an earlier fit whole.
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self.__dict__.update(fitted)
        return self

    def _final_attributes(self, outcome: Outcome, evaluation: Evaluation, is_multimetric: bool) -> dict[str, Any]:
        assert outcome.final is not None
        assert outcome.refit is not None
        procedure, tuner, refit = outcome.procedure, outcome.final, outcome.refit.reply(THE_MODEL)
        tuning = procedure.tuning_metric
        metrics = {name: scores.metric for name, scores in evaluation._scores.items()}
        if not is_multimetric:
            metrics = {"score": tuning}
        elif all(metric.slot != tuning.slot for metric in metrics.values()):
            metrics = {tuning.name: tuning, **metrics}
        shown_for_failure = np.nan if isinstance(self.error_score, str) else self.error_score
        fitted = {
            "best_estimator_": outcome.final_model(),
            "best_index_": tuner.winner,
            "best_params_": dict(evaluation._predictions.final_params or {}),
            "cv_results_": cv_results(tuner, procedure.settings, metrics, shown_for_failure),
            "n_splits_": len(tuner.splits),
            "refit_time_": refit.fit_time,
        }
        if procedure.search.choose is None:
            fitted["best_score_"] = (
                float(tuner.means[tuner.winner]) if outcome.inner else evaluation._metric(None).as_in_tuning
            )
        if procedure.search.threshold is not None:
            fitted["best_threshold_"] = fitted["best_estimator_"].threshold_
        return fitted

    def _final_model(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    @available_if(_final_model_has("predict"))
    def predict(self, X: Any) -> Any:
        """Predict with the final model."""
        return self._final_model().predict(X)

    @available_if(_final_model_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Return the final model's class probabilities."""
        return self._final_model().predict_proba(X)

    @available_if(_final_model_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Any:
        """Return the final model's log probabilities."""
        return self._final_model().predict_log_proba(X)

    @available_if(_final_model_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """Return the final model's decision values."""
        return self._final_model().decision_function(X)

    @available_if(_final_model_has("predict_survival_function"))
    def predict_survival_function(self, X: Any, **params: Any) -> Any:
        """Return the final model's survival curves."""
        return self._final_model().predict_survival_function(X, **params)

    @available_if(_final_model_has("transform"))
    def transform(self, X: Any) -> Any:
        """Transform with the final model."""
        return self._final_model().transform(X)

    @available_if(_final_model_has("inverse_transform"))
    def inverse_transform(self, X: Any) -> Any:
        """Undo the final model's transformation."""
        return self._final_model().inverse_transform(X)

    @available_if(_final_model_has("score_samples"))
    def score_samples(self, X: Any) -> Any:
        """Return the final model's score of each row."""
        return self._final_model().score_samples(X)

    @available_if(_final_model_has("fit"))
    def score(self, X: Any, y: Any, **params: Any) -> float:
        """Score the final model on new rows, by the metric that tuned it. For its own rows, see ``evaluation_``."""
        check_index_order({"X": X, "y": y, **params})
        model, search = self._final_model(), self._as_search()
        target = self.evaluation_._predictions.target
        scorers = name_scorers(search.scoring, target.classes.tolist())
        scorer = scorers.get(search.tuning_name or "", next(iter(scorers.values())))
        scorer = for_positive_class(scorer, target.classes.tolist(), target.pos_label)
        params = {name: value for name, value in params.items() if value is not None}
        if params and get_config()["enable_metadata_routing"]:
            router = add_consumers(MetadataRouter(owner=type(self).__name__), [model], [scorer])
            params = process_routing(router, "score", **params)["scorer0"]["score"]
        value = (scorer or check_scoring(model))(model, X, as_given(y), **params)
        return float(value[search.tuning_name or next(iter(value))] if isinstance(value, Mapping) else value)

    @property
    def classes_(self) -> Any:
        """The final model's classes."""
        return self._final_model().classes_

    @property
    def n_features_in_(self) -> Any:
        """The number of features that the final model saw."""
        return self._final_model().n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the features that the final model saw."""
        return self._final_model().feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing: ``groups`` is always taken, and the rest goes where it is requested.

        Returns
        -------
        MetadataRouter
            For scikit-learn's metadata routing.
        """
        search = self._as_search()
        scorers = [*name_scorers(self._scoring(search), None).values(), *name_scorers(search.scoring, None).values()]
        return add_consumers(
            MetadataRouter(owner=type(self).__name__).add_self_request(self), search.estimators, scorers
        )

    def __sklearn_tags__(self) -> Tags:
        estimators = self._estimators()
        tags, inner = super().__sklearn_tags__(), copy.deepcopy(tags_of(estimators[0]))
        tags.estimator_type = inner.estimator_type
        if inner.estimator_type is None and self.param_grid is not None:
            tags.estimator_type = next(iter(Search(self.estimator, self.param_grid).estimator_types()), None)
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.target_tags = replace(inner.target_tags, required=True)
        for name in ("pairwise", "sparse", "allow_nan", "positive_only"):
            setattr(tags.input_tags, name, all(getattr(tags_of(one).input_tags, name) for one in estimators))
        return tags

    def _html_repr(self) -> str:
        """Show the evaluation in a notebook, above scikit-learn's diagram."""
        summary = self.evaluation_._repr_html_() if hasattr(self, "evaluation_") else ""
        return f"{summary}{estimator_html_repr(self)}"

    def _sk_visual_block_(self) -> Any:
        """Draw it in a notebook as scikit-learn draws a search: around its best model, once it has one."""
        if isinstance(self.estimator, Mapping) and not hasattr(self, "best_estimator_"):  # the families, side by side
            return FeatureUnion(list(zip(self.estimator, self._estimators(), strict=True)))._sk_visual_block_()
        search = GridSearchCV(self.estimator, {})
        if hasattr(self, "best_estimator_"):
            search.best_estimator_ = self.best_estimator_
        return search._sk_visual_block_()
