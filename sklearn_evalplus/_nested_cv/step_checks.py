"""Settings of single steps that would leak or be dropped, refused before any fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._engine.candidates import Candidate, Step
from .._estimators import components_in, is_booster, last_step, loaded, predictors_in, stops_early
from .._tuning.stopping import stopper_for


def check_steps(settings: Sequence[Mapping[str, Any]], candidates: Sequence[Candidate]) -> None:
    for step in dict.fromkeys(step for candidate in candidates for step in candidate.steps):
        _refuse_offsets(step)
        for component in components_in(step.estimator):
            _refuse_shared_study(component)
            if stops_early(component):
                component._check_parameters()
    for params, candidate in zip(settings, candidates, strict=True):
        _refuse_overruled_grid(params, candidate.estimator)


def _refuse_shared_study(search: Any) -> None:
    """Refuse an Optuna study that outlives a fit, since a search refits its best trial whichever rows that was scored
    on.
    """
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
    for learner in (
        last_step(component.estimator) for component in (estimator, *components.values()) if stops_early(component)
    ):
        for key in keys:
            owner, _, name = key.rpartition("__")
            if components.get(owner) is learner and name in stopper_for(learner).epoch_names:
                raise ValueError(f"The grid varies {key}, but EarlyStopping chooses that. Vary its max_epochs instead.")
