"""How each kind of learner is fitted until its validation score stops improving."""

import copy
import inspect
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.class_weight import compute_class_weight

from ..._data.arrays import Array, as_values
from ..._estimators import fit_parameters, is_at_default, lightgbm_values, loaded, tags_of

_LIGHTGBM_ALIASES = """num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds
    num_boost_round max_iter early_stopping_round early_stopping_rounds early_stopping n_iter_no_change"""
HISTOGRAM_BOOSTERS = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
MOST_ROWS_WITHOUT_STOPPING = 10_000  # with histogram boosting's early_stopping="auto"
_CATBOOST_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_XGBOOST_DROPOUT = ("rate_drop", "one_drop")  # these make any tree booster a DART
_CATBOOST_PATIENCE = ("early_stopping_rounds", "od_wait")


class Sample(NamedTuple):
    """The training or the validation rows, as the last step gets them."""

    X: Any
    y: Any
    sample_weight: Array | None

    @property
    def weights(self) -> dict[str, Array]:
        return {} if self.sample_weight is None else {"sample_weight": self.sample_weight}


class Stopper(NamedTuple):
    """How one kind of learner stops early."""

    # Takes the unfitted learner, both samples, the patience and the most iterations. Returns it and its iterations.
    run: Callable[[Any, Sample, Sample, int, int], tuple[Any, int]]
    patience_names: tuple[str, ...]  # the learner's own parameters that mean what patience means
    epoch_names: tuple[str, ...]  # and those that mean what max_epochs means


def is_xgboost(learner: Any) -> bool:
    return isinstance(learner, loaded("xgboost.XGBModel") or ())


def own_settings(learner: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """Return those of these parameters that the user has set on the learner."""
    values = learner.get_params(deep=False)
    defaults = {"n_estimators": 100} if isinstance(learner, loaded("lightgbm.LGBMModel") or ()) else {}
    defaults |= {"max_epochs": 10} if isinstance(learner, loaded("skorch.NeuralNet") or ()) else {}
    return {
        name: values[name]
        for name in names
        if values.get(name) not in (None, defaults.get(name)) and not is_at_default(learner, name, values[name])
    }


def stopper_for(learner: Any) -> Stopper:
    """Return the learner's stopper. Refuse a learner that cannot stop, or a setting that would be overruled."""
    name = type(learner).__name__
    cannot_go_back = f"{name} cannot go back to an earlier round with these settings."

    def refuse(*names: str) -> None:
        if found := own_settings(learner, names):
            raise ValueError(
                f"{name} has {next(iter(found))} set, which would overrule max_epochs, patience or validation_size, "
                "or be overruled by them. Leave it out."
            )

    if is_xgboost(learner):
        has_dropout = any(map(learner.get_params().get, _XGBOOST_DROPOUT))
        if learner.booster not in (None, "gbtree") or has_dropout or name.startswith("XGBRF"):
            raise ValueError(f'{cannot_go_back} Use booster="gbtree".')
        refuse("num_boost_round", "num_round")
        if any(isinstance(one, loaded("xgboost.callback.EarlyStopping")) for one in learner.callbacks or ()):
            refuse("callbacks")
        return Stopper(_xgboost, ("early_stopping_rounds",), ("n_estimators",))
    if isinstance(learner, loaded("lightgbm.LGBMModel") or ()):
        if lightgbm_values(learner, "boosting_type boosting boost") & {"dart", "rf", "random_forest"}:
            raise ValueError(f'{cannot_go_back} Use boosting_type="gbdt".')
        refuse(*_LIGHTGBM_ALIASES.split(), "early_stopping_min_delta")
        return Stopper(_lightgbm, (), ("n_estimators",))
    if isinstance(learner, loaded("catboost.CatBoost") or ()):
        refuse("od_type", "od_pval", "eval_fraction")
        if learner.get_params().get("use_best_model") is False:
            refuse("use_best_model")
        return Stopper(_catboost, _CATBOOST_PATIENCE, _CATBOOST_ROUNDS)
    is_histogram = isinstance(learner, HISTOGRAM_BOOSTERS)
    if is_histogram or (hasattr(learner, "partial_fit") and hasattr(learner, "score")):
        refuse("validation_fraction")
        run = _histogram_boosting if is_histogram else _by_epochs
        return Stopper(run, ("n_iter_no_change",), ("max_iter", "max_epochs"))
    raise ValueError(
        f"{name} cannot stop early. EarlyStopping serves XGBoost, LightGBM, CatBoost, histogram boosting, and "
        "estimators with partial_fit and score. Tune its number of iterations in the grid instead."
    )


def _is_classifier(model: Any) -> bool:
    return bool(tags_of(model).estimator_type == "classifier")


def _under_class_weights(validation: Sample, train: Sample, class_weight: Any, positive_weight: Any = None) -> Sample:
    """Weight the validation rows as the learner weights its training rows, so that it stops on the loss it lowers."""
    labels = as_values(train.y, "y")
    if (class_weight is None and positive_weight in (None, 1)) or labels.ndim > 1:
        return validation
    classes = np.unique(labels)
    by_class = compute_class_weight(class_weight, classes=classes, y=labels)
    if len(classes) == 2:
        by_class[1] *= float(positive_weight or 1)
    weights = by_class[classes.searchsorted(as_values(validation.y, "y"))]
    return validation._replace(sample_weight=weights * validation.weights.get("sample_weight", 1))


def _xgboost(model: Any, train: Sample, validation: Sample, patience: int, max_epochs: int) -> tuple[Any, int]:
    if _is_classifier(model):
        validation = _under_class_weights(validation, train, None, model.scale_pos_weight)
    callbacks, metric = model.callbacks, model.eval_metric
    metric = metric[-1] if isinstance(metric, list | tuple) else metric  # the one that XGBoost stops on
    # XGBoost goes by a metric's name, and so minimises every function.
    maximize = _is_greater_better(metric, model, as_values(train.y, "y")) if callable(metric) else None
    stop = loaded("xgboost.callback.EarlyStopping")(rounds=patience, maximize=maximize)
    model.set_params(n_estimators=max_epochs, early_stopping_rounds=None, callbacks=[*(callbacks or ()), stop])
    weights = None if validation.sample_weight is None else [validation.sample_weight]
    arguments = {"eval_set": [validation[:2]], "sample_weight_eval_set": weights}
    model.fit(train.X, train.y, **train.weights, **arguments, verbose=False)
    model.callbacks = callbacks
    return model, model.best_iteration + 1


def _is_greater_better(metric: Callable[[Array, Array], float], model: Any, y: Array) -> bool:
    """Find a metric's direction by scoring right predictions, and the same ones in another order."""
    right = y.astype(float)
    if _is_classifier(model) and y.ndim == 1 and model.objective != "multi:softmax":
        n_classes = max(2, int(y.max()) + 1)
        right = 0.9 * (y[:, None] == np.arange(n_classes)) + 0.1 / n_classes
        right = right[:, 1] if n_classes == 2 else right
    good, poor = metric(y, right), metric(y, np.random.default_rng(0).permutation(right))
    if not (good > poor or good < poor):
        raise ValueError("eval_metric scores right and random predictions alike. Name one of XGBoost's own metrics.")
    return bool(good > poor)


def _lightgbm(model: Any, train: Sample, validation: Sample, patience: int, max_epochs: int) -> tuple[Any, int]:
    if _is_classifier(model):
        is_balanced = bool(lightgbm_values(model, "is_unbalance unbalance unbalanced_sets") & {"true", "+"})
        is_balanced &= len(np.unique(train.y)) == 2
        by_class = "balanced" if is_balanced else None
        validation = _under_class_weights(validation, train, by_class, model.get_params().get("scale_pos_weight"))
        validation = _under_class_weights(validation, train, model.class_weight)
    arguments: dict[str, Any] = {"eval_set": [validation[:2]]}
    if "eval_X" in fit_parameters(model):  # its name from LightGBM 4.7 on
        labels = validation.y
        if _is_classifier(model):  # unlike those of eval_set, these are not encoded for us
            labels = np.searchsorted(np.unique(train.y), np.ravel(labels))
        arguments = {"eval_X": (validation.X,), "eval_y": (labels,)}
    if validation.sample_weight is not None:
        arguments["eval_sample_weight"] = [validation.sample_weight]
    stop = loaded("lightgbm.early_stopping")(patience, first_metric_only=True, verbose=False)
    model.set_params(n_estimators=max_epochs).fit(train.X, train.y, **train.weights, **arguments, callbacks=[stop])
    return model, model.best_iteration_ or model.n_iter_


def _catboost(model: Any, train: Sample, validation: Sample, patience: int, max_epochs: int) -> tuple[Any, int]:
    """Stop CatBoost early. It applies its class weights to the validation rows itself."""
    settings = model.get_params()
    for names, value in ((_CATBOOST_ROUNDS, max_epochs), (_CATBOOST_PATIENCE, patience)):
        model.set_params(**{next((name for name in names if name in settings), names[0]): value})  # one alias at most
    metric = settings.get("eval_metric")
    if isinstance(metric, str) and re.match(r"(PR)?AUC\b(?!.*use_weights)", metric):  # these ignore weights by default
        model.set_params(eval_metric=f"{metric}{';' if ':' in metric else ':'}use_weights=true")
    kinds = {name: settings.get(name) for name in ("cat_features", "text_features", "embedding_features")}
    pool = loaded("catboost.Pool")(validation.X, validation.y, weight=validation.sample_weight, **kinds)
    model.fit(train.X, train.y, **train.weights, eval_set=pool, use_best_model=True)
    return model, model.tree_count_


def histogram_validation(model: Any, train: Sample, validation: Sample) -> dict[str, Any]:
    """Return the arguments of ``fit`` that give histogram boosting these validation rows."""
    class_weight = getattr(model, "class_weight", None)
    if isinstance(class_weight, dict):  # this learner looks its keys up by the classes' positions
        labels = np.unique(as_values(train.y, "y")).tolist()
        class_weight = {label: class_weight.get(code, 1.0) for code, label in enumerate(labels)}
    weights = _under_class_weights(validation, train, class_weight).sample_weight
    return {"X_val": validation.X, "y_val": validation.y, "sample_weight_val": weights}


def _histogram_boosting(
    model: Any, train: Sample, validation: Sample, patience: int, max_epochs: int
) -> tuple[Any, int]:
    trial = clone(model).set_params(max_iter=max_epochs, early_stopping=True, n_iter_no_change=patience)
    trial.fit(train.X, train.y, **train.weights, **histogram_validation(model, train, validation))
    # It keeps the iterations after the best one, and has no public way to drop them.
    best = int(np.argmax(trial.validation_score_[1:])) + 1
    return model.set_params(max_iter=best, early_stopping=False).fit(train.X, train.y, **train.weights), best


def _by_epochs(model: Any, train: Sample, validation: Sample, patience: int, max_epochs: int) -> tuple[Any, int]:
    validation = _under_class_weights(validation, train, getattr(model, "class_weight", None))
    if "max_epochs" in model.get_params(deep=False):  # skorch's partial_fit runs that many
        model.set_params(max_epochs=1)
    if getattr(model, "early_stopping", False) is True:  # which partial_fit refuses
        model.set_params(early_stopping=False)
    takes_classes = _is_classifier(model) and "classes" in inspect.signature(model.partial_fit).parameters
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
