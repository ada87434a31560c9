"""How each kind of learner is fitted until its validation score stops improving."""

import copy
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from .._data import Array
from .._estimators import fit_parameters, loaded

_LIGHTGBM_ROUNDS = """num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds
    num_boost_round max_iter early_stopping_round early_stopping_rounds early_stopping n_iter_no_change"""


class Part(NamedTuple):
    """The training or the validation rows, as the last step gets them."""

    X: Any
    y: Any
    sample_weight: Array | None

    @property
    def weights(self) -> dict[str, Array]:
        return {} if self.sample_weight is None else {"sample_weight": self.sample_weight}


# From an unfitted learner, its two parts, the patience and the most iterations, to the best model and its iterations.
Stopper: TypeAlias = Callable[[Any, Part, Part, int, int], tuple[Any, int]]


def is_xgboost(learner: Any) -> bool:
    return isinstance(learner, loaded("xgboost.XGBModel") or ())


def stopper_for(learner: Any) -> Stopper:
    name = type(learner).__name__
    if is_xgboost(learner):
        if learner.booster not in (None, "gbtree") or name.startswith("XGBRF"):
            raise ValueError(f'{name} cannot go back to an earlier round with these settings. Use booster="gbtree".')
        return _xgboost
    if isinstance(learner, loaded("lightgbm.LGBMModel") or ()):
        settings = learner.get_params()
        if {settings.get(alias) for alias in ("boosting_type", "boosting", "boost")} & {"dart", "rf", "random_forest"}:
            raise ValueError(
                f'{name} cannot go back to an earlier round with these settings. Use boosting_type="gbdt".'
            )
        for alias in settings.keys() & set(_LIGHTGBM_ROUNDS.split()):
            raise ValueError(f"{name} has {alias} set, which would overrule max_epochs or patience. Leave it out.")
        return _lightgbm
    if isinstance(learner, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
        return _histogram_boosting
    if hasattr(learner, "partial_fit") and hasattr(learner, "score"):
        return _by_epochs
    raise ValueError(
        f"{name} cannot stop early. EarlyStopping serves XGBoost, LightGBM, histogram boosting, and estimators with "
        "partial_fit and score. Tune its number of iterations in the grid instead."
    )


def _xgboost(model: Any, train: Part, validation: Part, patience: int, max_epochs: int) -> tuple[Any, int]:
    model.set_params(n_estimators=max_epochs, early_stopping_rounds=patience)
    weights = None if validation.sample_weight is None else [validation.sample_weight]
    model.fit(
        train.X, train.y, **train.weights, eval_set=[validation[:2]], sample_weight_eval_set=weights, verbose=False
    )
    return model, model.best_iteration + 1


def _lightgbm(model: Any, train: Part, validation: Part, patience: int, max_epochs: int) -> tuple[Any, int]:
    arguments: dict[str, Any] = {"eval_set": [validation[:2]]}
    if "eval_X" in fit_parameters(model):  # its name from LightGBM 4.7 on
        labels = validation.y
        if is_classifier(model):  # unlike those of eval_set, these are not encoded for us
            labels = np.searchsorted(np.unique(train.y), np.ravel(labels))
        arguments = {"eval_X": (validation.X,), "eval_y": (labels,)}
    if validation.sample_weight is not None:
        arguments["eval_sample_weight"] = [validation.sample_weight]
    if is_classifier(model) and model.class_weight is not None:
        arguments["eval_class_weight"] = [model.class_weight]
    stop = loaded("lightgbm.early_stopping")(patience, first_metric_only=True, verbose=False)
    model.set_params(n_estimators=max_epochs).fit(train.X, train.y, **train.weights, **arguments, callbacks=[stop])
    return model, model.best_iteration_ or model.n_iter_


def _histogram_boosting(model: Any, train: Part, validation: Part, patience: int, max_epochs: int) -> tuple[Any, int]:
    trial = clone(model).set_params(max_iter=max_epochs, early_stopping=True, n_iter_no_change=patience)
    trial.fit(
        train.X,
        train.y,
        **train.weights,
        X_val=validation.X,
        y_val=validation.y,
        sample_weight_val=validation.sample_weight,
    )
    # It keeps the iterations after the best one, and has no public way to drop them.
    best = int(np.argmax(trial.validation_score_[1:])) + 1
    return model.set_params(max_iter=best, early_stopping=False).fit(train.X, train.y, **train.weights), best


def _by_epochs(model: Any, train: Part, validation: Part, patience: int, max_epochs: int) -> tuple[Any, int]:
    takes_classes = is_classifier(model) and "classes" in inspect.signature(model.partial_fit).parameters
    labels = np.asarray(train.y)
    is_multilabel = labels.ndim == 2 and labels.shape[1] > 1
    classes = {"classes": np.arange(labels.shape[1]) if is_multilabel else np.unique(labels)} if takes_classes else {}
    best_model, best_score, best_epoch = None, -math.inf, 0
    for epoch in range(1, max_epochs + 1):
        model.partial_fit(train.X, train.y, **classes, **train.weights)
        score = model.score(validation.X, validation.y, **validation.weights)
        if score > best_score:
            best_model, best_score, best_epoch = copy.deepcopy(model), score, epoch
        if epoch - best_epoch >= patience:
            break
    if best_model is None:
        raise ValueError(f"The validation score of {type(model).__name__} is undefined. Raise validation_size.")
    return best_model, best_epoch
