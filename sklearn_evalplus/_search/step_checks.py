"""Settings of single steps that would leak or be dropped, refused before any fit."""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from .._data.arrays import RowSet
from .._data.screens import holds_rows_of
from .._data.targets import Dataset
from .._engine.candidates import Step
from .._engine.fitting.own_splits import check_rule
from .._engine.fitting.stopping import stopper_for
from .._estimators import components_in, is_booster, last_step, loaded, predictors_in, stops_early
from .._splitters._draw import SplitRule
from .procedure import Procedure

_VALIDATION_ARGUMENTS = ("eval_set", "eval_X", "X_val", "validation_data")


def check_steps(procedure: Procedure, data: Dataset, metadata: Mapping[str, Any]) -> None:
    candidates = procedure.candidates
    for step in dict.fromkeys(step for candidate in candidates for step in candidate.steps):
        _refuse_offsets(step)
        for component in components_in(step.estimator):
            _refuse_shared_study(component)
            if stops_early(component):
                component._check_parameters()
    for params, candidate in zip(procedure.settings, candidates, strict=True):
        _refuse_overruled_grid(params, candidate.estimator)
    for name, key in candidates[0].arguments.items():
        if name.rpartition("__")[2] in _VALIDATION_ARGUMENTS:
            _refuse_seen_validation_rows(name, metadata[key], candidates[0].estimator, data)
    check_own_splits(procedure, data)
    _check_follow_up(procedure)


def _training_sets(procedure: Procedure) -> Iterator[RowSet]:
    for loop in (*procedure.loops, *[procedure.final_loop] * procedure.goals.refit):
        yield from (loop.train, *(split.train for split in loop.splits))


def _reads_platt_scaling(procedure: Procedure, estimator: Any) -> bool:
    """Return whether the probabilities of an SVM, beyond their order, reach a score."""
    parts = components_in(estimator)
    if not any(isinstance(one, SVC | NuSVC) and getattr(one, "probability", False) is True for one in parts):
        return False
    if any(isinstance(p, StackingClassifier | BaggingClassifier) or vars(p).get("voting") == "soft" for p in parts):
        return True
    is_calibrated = procedure.search.calibration is not None or isinstance(last_step(estimator), CalibratedClassifierCV)
    metrics = (*procedure.metrics, procedure.tuning_metric)
    return not is_calibrated and any(one.methods in ((), ("predict_proba",)) and not one.is_ranking for one in metrics)


def check_own_splits(procedure: Procedure, data: Dataset) -> None:
    """Refuse a step that would split groups, or copies of a row, apart."""
    has_structure = data.target.groups is not None or data.target.periods is not None
    if not has_structure and all(split.train.is_bitmask for split in procedure.outer.splits):
        return
    candidates = [one for one in procedure.candidates if any(step.may_need_rule for step in one.steps)]
    has_platt = any(_reads_platt_scaling(procedure, one.estimator) for one in procedure.candidates)
    if not candidates and not has_platt:
        return
    trains = set(_training_sets(procedure))
    largest = SplitRule(data, max(trains, key=lambda train: (train.size, train)).array())
    poorest = SplitRule(data, min(trains, key=lambda train: (SplitRule(data, train.array()).n_units, train)).array())
    if has_platt and (largest.joins_rows or poorest.joins_rows):
        raise ValueError(
            "With probability=True, a support vector machine calibrates on folds that ignore groups, copies and time. "
            "Leave that out, and wrap it as CalibratedClassifierCV(svm, ensemble=False)."
        )
    for candidate in candidates:
        for rule in (largest, poorest):
            check_rule(candidate.estimator, rule, is_handed_groups="groups" in candidate.arguments.values())


def _check_follow_up(procedure: Procedure) -> None:
    """Refuse a horizon that some model would not have seen any row reach."""
    for metric in (one for one in (*procedure.metrics, procedure.tuning_metric) if one.horizon is not None):
        end = min(procedure.target.y["time"][train.array()].max() for train in _training_sets(procedure))
        if metric.horizon > end:
            raise ValueError(
                f"The horizon of {metric.name!r}, {metric.horizon:g}, lies beyond the follow-up of a training set, "
                f"which ends at {end:g}. Use an earlier one."
            )


def _refuse_seen_validation_rows(name: str, value: Any, estimator: Any, data: Dataset) -> None:
    """Refuse fixed validation rows unless they are seen to be other rows than those of X."""
    if value is None:
        return
    argument, is_transformed = name.rpartition("__")[2], False
    if isinstance(estimator, Pipeline) and len(estimator) > 1:
        is_transformed = argument not in (estimator.transform_input or ())
    if argument in ("eval_set", "validation_data"):
        pairs = value if isinstance(value, list) else [value]
        tables = [pair[0] if isinstance(pair, list | tuple) else pair for pair in pairs]
    else:
        tables = list(value) if isinstance(value, tuple) else [value]
    try:
        is_seen = is_transformed or any(holds_rows_of(table, data) for table in tables)
        cause = "has been transformed, so it may hold" if is_transformed else "holds"
    except (TypeError, ValueError):
        is_seen, cause = True, "cannot be read, so it may hold"
    if is_seen:
        raise ValueError(
            f"{name} {cause} rows of X. Those are test rows in some split, and must not choose when to stop. Leave it "
            "out, and wrap the estimator in EarlyStopping, which holds rows out of each training set."
        )


def _refuse_shared_study(search: Any) -> None:
    """Refuse an Optuna study that outlives a fit: its best trial may have been scored on a later fit's test rows."""
    study: Any = getattr(search, "study", None)
    if not isinstance(study, loaded("optuna.Study") or ()):
        return
    is_copied = any(isinstance(value, loaded("optuna.storages.InMemoryStorage")) for value in vars(study).values())
    if not is_copied or any(trial.state.is_finished() for trial in study.get_trials(deepcopy=False)):
        raise ValueError(
            f"The study of {type(search).__name__} is stored, or holds finished trials, so a split could choose a "
            "trial that was scored on its test rows. Leave study out, or pass a new one without storage. To resume a "
            "run, use checkpoint=."
        )


def _refuse_offsets(step: Step) -> None:
    offsets = [name for name in step.arguments if name.rpartition("__")[2] in ("base_margin", "init_score", "baseline")]
    if offsets and any(map(is_booster, predictors_in(step.estimator))):
        raise ValueError(
            f"{offsets[0]} would reach the fits but not the predictions, which would then be wrong. Put the offset in "
            "a column of X, and wrap the booster in an estimator that passes it on in both fit and predict."
        )


def _refuse_overruled_grid(params: Mapping[str, Any], estimator: Any) -> None:
    """Refuse a grid over a learner's number of iterations, where ``EarlyStopping`` chooses that."""
    keys = [key for key in params if "estimator__" in key]
    components = estimator.get_params() if keys else {}
    for stopping in filter(stops_early, (estimator, *components.values())):
        learner = last_step(stopping.estimator)
        for key in keys:
            owner, _, name = key.rpartition("__")
            if components.get(owner) is learner and name in stopper_for(learner).epoch_names:
                raise ValueError(f"The grid varies {key}, but EarlyStopping chooses that. Vary its max_epochs instead.")
