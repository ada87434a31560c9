"""A classifier with a threshold or a calibration, which every fit learns again."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import Array, Responses, RowSet, copy_of, take_metadata
from .._data.targets import Dataset, Target
from .._engine.candidates import address
from .._engine.fitting.inputs import SlicedInputs
from .._engine.fitting.own_splits import check_rule, fit_by_rule
from .._estimators import copy_fitted_facts, tags_of
from .._io.documents import pickles
from .._scoring.rows import Outputs, TestRows
from .._scoring.stand_in import SCORE_METHODS, responses_of
from .._splitters._draw import SplitRule, check_inner_cv, split_inside, with_copies
from .._splitters._subsets import Loop, for_decision
from .._validation import check_option
from .decision import Decision, DecisionRule, ThresholdRule

LOST_RULE = "a rule that was not stored"


def _offers(method: str) -> Callable[[Any], bool]:
    def check(self: "DecidedClassifier") -> bool:
        if self.calibration is not None:
            return method == "predict_proba"
        return hasattr(getattr(self, "estimator_", self.estimator), method)

    return check


class DecidedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A classifier with a calibration and a decision threshold, both learnt from cross-validated predictions.

    ``NestedCrossValidator.best_estimator_`` is one of these if you asked for either. Fitting it again, or a clone of
    it, learns both anew from the rows that it is given.

    Parameters
    ----------
    estimator : classifier
        It needs ``predict_proba`` or ``decision_function``.
    threshold, calibration, pos_label
        As in :class:`NestedCrossValidator`.
    cv : int or splitter, default=5
        Gives the predictions from which they are learnt.

    Attributes
    ----------
    estimator_ : classifier
        The fitted model, without the calibration and the threshold.
    threshold_ : float or None
        The threshold that was learnt.
    decision : object
        What applies both. Its ``threshold`` is that same number.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _outer_rule: SplitRule | None = None  # set by a run in time order, for the length of a fit

    def __init__(
        self,
        estimator: Any,
        *,
        threshold: Any = None,
        calibration: str | None = None,
        pos_label: Any = None,
        cv: Any = 5,
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.calibration = calibration
        self.pos_label = pos_label
        self.cv = cv

    def __getstate__(self) -> dict[str, Any]:
        """Leave out a threshold or cv that cannot be pickled, so that a fitted model still can be."""
        state: dict[str, Any] = super().__getstate__()
        if "decision" not in state:
            return state
        return state | {name: LOST_RULE for name in ("threshold", "cv") if not pickles(state[name])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "cv" not in state:  # release 0.2.0 kept only what had been learnt
            decision = state["decision"]
            rule = None if decision.threshold is None else LOST_RULE
            state = {"threshold": rule, "calibration": getattr(decision.calibrator, "method", None), "cv": 5, **state}
        super().__setstate__({"pos_label": None, **state})

    def _check_parameters(self) -> None:
        if any(isinstance(setting, str) and setting == LOST_RULE for setting in (self.threshold, self.cv)):
            raise ValueError(
                "This model's threshold or cv was not stored with it, so it cannot be learnt again. Name it, as in "
                'set_params(threshold="uar", cv=5).'
            )
        check_option("calibration", self.calibration, [None, "sigmoid", "isotonic"])
        check_inner_cv(self.cv)

    def _with_fitted(self, model: Any, decision: Decision) -> "DecidedClassifier":
        self.estimator_, self.decision, self.classes_ = model, decision, decision.classes
        copy_fitted_facts(model, self)
        return self

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, **params: Any) -> "DecidedClassifier":
        """Learn the calibration and the threshold by cross-validation, and fit the model.

        Parameters
        ----------
        X, y, groups, sample_weight, **params
            As in ``NestedCrossValidator.fit``.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_parameters()
        data = Dataset.check(X, y, groups, sample_weight, is_classification=True)
        data = self._outer_rule.handed_to(data) if self._outer_rule else with_copies(data)
        check_rule(self.estimator, SplitRule(data, np.arange(data.n)))
        target, weights = data.target.with_pos_label(self.pos_label), data.sample_weight
        everything = RowSet.of(np.arange(data.n))
        threshold = None if self.threshold is None else ThresholdRule.of(self.threshold, target)
        rule = DecisionRule(self.calibration, threshold, weights, supplies_probabilities=False)
        try:
            splits = split_inside(everything, self.cv or 5, data)
        except ValueError as error:
            raise ValueError(
                f"The rows cannot be split by cv={self.cv!r}. Pass groups= to fit if it needs them, or use "
                f"set_params(cv=...). {error.__cause__}"
            ) from error
        loop = for_decision(Loop(everything, splits), target, weights)
        parts = [split.test for split in loop.splits]
        rule.check_validation_rows(np.concatenate([part.array() for part in parts]), target, everything.array())
        metadata = params | ({} if weights is None else {"sample_weight": weights})
        names = address(self.estimator, {name: name for name in metadata})
        arguments = {name: metadata[key] for name, key in names.items()}
        is_pairwise = tags_of(self.estimator).input_tags.pairwise
        if is_pairwise and loop.train != everything:
            raise ValueError("A precomputed kernel cannot be rebalanced for these splits. Use stratified folds as cv.")

        def inputs(rows: RowSet, train: RowSet) -> Any:
            return SlicedInputs(data.X, train.array(), is_pairwise).part(rows)

        def fitted(train: RowSet) -> Any:
            rows, model = train.array(), clone(self.estimator)
            own = take_metadata(arguments, rows, data.n)
            fit_by_rule(model, "fit", inputs(train, train), target.take(rows), own, SplitRule(data, rows))
            return model

        responses = [_scores_of(fitted(train), inputs(test, train), target) for train, test in loop.splits]
        decision = rule.fit_to(TestRows.of(target, loop.splits, weights, Outputs(responses)))
        return self._with_fitted(fitted(loop.train), decision)

    @property
    def threshold_(self) -> float | None:
        """The threshold that was learnt, or None."""
        return self.decision.threshold

    def _responses(self, X: Any) -> Responses:
        check_is_fitted(self)
        return self.decision.apply(_scores_of(self.estimator_, copy_of(X), Target(self.classes_, True)))

    def predict(self, X: Any) -> Array:
        """Return the labels, after the calibration and the threshold."""
        responses = self._responses(X)
        return responses["predict"] if "predict" in responses else self.estimator_.predict(copy_of(X))

    @available_if(_offers("predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """Return the class probabilities, calibrated if that was asked for."""
        return self._responses(X)["predict_proba"]

    @available_if(_offers("predict_proba"))
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of the class probabilities."""
        return np.asarray(np.log(self.predict_proba(X)))

    @available_if(_offers("decision_function"))
    def decision_function(self, X: Any) -> Array:
        """Return the model's decision values."""
        return self._responses(X)["decision_function"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = tags_of(self.estimator).input_tags
        return tags


def _scores_of(model: Any, X: Any, target: Target) -> Responses:
    return responses_of(model, [method for method in SCORE_METHODS if hasattr(model, method)], X, target)
