"""Early stopping on rows that are held out of the training rows, and never on test rows."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import as_values, take_rows
from .._data.targets import Dataset
from .._engine.fitting.own_splits import check_rule, fit_by_rule
from .._engine.fitting.stopping import Sample, is_xgboost, own_settings, stopper_for
from .._engine.fitting.walk import fit_step
from .._estimators import copy_fitted_facts, is_sampler, is_skipped, last_step, tags_of
from .._splitters._base import check_sizes
from .._splitters._draw import SplitRule, with_copies
from .._validation import check_count, check_flag, fixed_seed

_PATIENCE, _MAX_EPOCHS = 10, 1000
_MOST_ITERATIONS = 2**31 - 1  # the boosters count in 32 bits


def _learner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class EarlyStopping(MetaEstimatorMixin, BaseEstimator):
    """Hold validation rows out of the rows that ``fit`` is given, and keep the iteration that does best on them.

    The validation rows are stratified by class, and are whole groups. Inside a cross-validation they come from each
    training set, so no test row decides when to stop.

    Parameters
    ----------
    estimator : estimator or pipeline
        XGBoost, LightGBM, CatBoost or histogram boosting, each judged by its own validation metric; or anything with
        ``partial_fit``, judged by its ``score`` after each call. In a pipeline that is the last step, and the earlier
        steps are fitted without the validation rows. Its class weights also weight the validation rows.
    validation_size : float or int, default=0.2
        A fraction or a row count.
    patience : int, optional
        Stop after this many iterations without a gain. By default the estimator's own setting, such as
        ``n_iter_no_change``, if you changed that, and otherwise 10.
    max_epochs : int, optional
        The most iterations. By default the estimator's own ``n_estimators`` or ``max_iter``, if you changed that, and
        otherwise 1000. If you set both, the lower one holds.
    shuffle : bool, default=True
        ``False`` takes the last rows, or the last groups, as the validation rows. So does any run in time order.
    random_state : int, RandomState or None, default=0
        Seeds the choice of the validation rows.

    Attributes
    ----------
    estimator_ : estimator or pipeline
        The fitted estimator, which predicts with the best iteration. XGBoost has been given the labels' positions in
        ``classes_``, since it takes no others.
    best_iteration_ : int
        The number of iterations that it predicts with, counted from 1.
    classes_ : ndarray
        The labels, for a classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> from sklearn_evalplus import EarlyStopping
    >>> model = EarlyStopping(HistGradientBoostingClassifier(), patience=3).fit(*load_iris(return_X_y=True))
    >>> 1 < model.best_iteration_ < 1000
    True
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _outer_rule: SplitRule | None = None  # set by a run in time order, for the length of a fit

    def __init__(
        self,
        estimator: Any,
        *,
        validation_size: float = 0.2,
        patience: int | None = None,
        max_epochs: int | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.validation_size = validation_size
        self.patience = patience
        self.max_epochs = max_epochs
        self.shuffle = shuffle
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"shuffle": True, **state})  # release 0.2.0 had no such parameter

    def _check_parameters(self) -> None:
        check_sizes(validation_size=self.validation_size)
        check_flag("shuffle", self.shuffle)
        self._limits()

    def _limits(self) -> tuple[int, int]:
        """Return the patience and the most iterations, from this object's settings and the learner's own."""
        learner, patience = last_step(self.estimator), self.patience
        for name in ("patience", "max_epochs"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1, _MOST_ITERATIONS)
        stopper = stopper_for(learner)
        for name, value in own_settings(learner, stopper.patience_names).items():
            if patience not in (None, value):
                raise ValueError(f"patience is {patience}, but {type(learner).__name__} has {name}={value}. Set one.")
            patience = value
        limits = [self.max_epochs, *own_settings(learner, stopper.epoch_names).values()]
        return patience or _PATIENCE, min(filter(None, limits), default=_MAX_EPOCHS)

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> "EarlyStopping":
        """Split the rows, and fit until the validation score stops improving.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in a form that the estimator takes.
        y : array-like of shape (n_samples,)
            The target.
        groups : array-like of shape (n_samples,), optional
            Each row's subject. No group is among both the training and the validation rows.
        sample_weight : array-like of shape (n_samples,), optional
            Weights the last step's fit and its validation score.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_parameters()
        if hasattr(X, "__array__") and not hasattr(X, "shape"):
            X = np.asarray(X)
        data = Dataset.check(X, y, groups, sample_weight, tags_of(self.estimator).estimator_type == "classifier")
        data = self._outer_rule.handed_to(data) if self._outer_rule else with_copies(data) if self.shuffle else data
        target, model, rule = data.target, clone(self.estimator), SplitRule(data, np.arange(data.n))
        check_rule(self, rule)
        is_encoded = target.n_classes > 0 and is_xgboost(last_step(model))
        sides = rule.holdout(self.validation_size, fixed_seed(self.random_state) if self.shuffle else None)
        weights = data.sample_weight
        train, validation = (
            Sample(take_rows(data.X, rows), target.take(rows), None if weights is None else weights[rows])
            for rows in sides
        )
        self._labels = target.classes if is_encoded else None
        self.estimator_, self.best_iteration_ = self._fit_steps(model, train, validation, rule.take(sides[0]))
        copy_fitted_facts(self.estimator_, self, "classes_ n_features_in_ feature_names_in_")
        if is_encoded:
            self.classes_ = target.classes
        return self

    def _fit_steps(self, model: Any, train: Sample, validation: Sample, rule: SplitRule | None) -> tuple[Any, int]:
        if not isinstance(model, Pipeline):
            if self._labels is not None:  # only here, since an earlier step may refer to the user's labels
                train, validation = (
                    one._replace(y=self._labels.searchsorted(as_values(one.y, "y"))) for one in (train, validation)
                )
            return stopper_for(model).run(model, train, validation, *self._limits())
        for step in (step for _, step in model.steps[:-1] if not is_skipped(step)):
            if is_sampler(step):
                if train.sample_weight is not None:
                    raise ValueError("sample_weight cannot follow rows through a sampler. Use one or the other.")
                X, y = fit_by_rule(step, "fit_resample", train.X, train.y, {}, rule)
                train, rule = Sample(X, y, None), None
                continue
            train = train._replace(X=fit_step(step, False, train.X, train.y, {}, rule))
            validation = validation._replace(X=step.transform(validation.X))
        name, last = model.steps[-1]
        fitted, n_iterations = self._fit_steps(last, train, validation, rule)
        model.steps[-1] = name, fitted
        return model, n_iterations

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.estimator_

    def predict(self, X: Any) -> Any:
        """Predict with the best iteration."""
        predicted = self._fitted().predict(X)
        return predicted if self._labels is None else self._labels[predicted]

    @available_if(_learner_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Return the class probabilities of the best iteration."""
        return self._fitted().predict_proba(X)

    @available_if(_learner_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """Return the decision values of the best iteration."""
        return self._fitted().decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the estimator's own score."""
        model, weights = self._fitted(), {} if sample_weight is None else {"sample_weight": sample_weight}
        if self._labels is not None:
            return float(accuracy_score(y, self.predict(X), **weights))
        return float(model.score(X, y, **weights))

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), copy.deepcopy(tags_of(self.estimator))
        tags.estimator_type, tags.target_tags = inner.estimator_type, replace(inner.target_tags, required=True)
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags = replace(inner.input_tags, pairwise=False)
        return tags
