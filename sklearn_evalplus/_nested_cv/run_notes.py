"""The notes that only a run can give, because they need the estimators, the fit parameters or X."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier

from .._engine.addressing import gets_groups, takes_groups
from .._engine.candidates import Candidate
from .._estimators import components_in, last_step, stops_early
from .._format.numbers import join_words
from .._scoring.aggregation import AGGREGATION_NAMES
from .._store.predictions import Note
from .failures import causes_of_failure
from .prepare import Run
from .procedure import Outcome

_MANY_COPIES = 0.1
_FEW_FOR_A_THRESHOLD = 20
_MOST_ROWS_WITHOUT_EARLY_STOPPING = 10_000  # with histogram boosting's early_stopping="auto"
_VALIDATION_ARGUMENTS = ("eval_set", "eval_X", "X_val", "validation_data")
_SEMI_SUPERVISED = (LabelPropagation, LabelSpreading, SelfTrainingClassifier)


def review_run(outcome: Outcome, run: Run, copied: float) -> tuple[tuple[Note, ...], dict[str, Any]]:
    """Return the run's notes, and the facts behind some of them, which the ``FitLog`` keeps."""
    candidates, data = outcome.procedure.candidates, run.data
    steps = dict.fromkeys(step for candidate in candidates for step in candidate.steps)
    components = [component for step in steps for component in components_in(step.estimator)]
    blind = [] if data.groups is None else _without_groups(candidates, components)
    is_semi_supervised = any(isinstance(component, _SEMI_SUPERVISED) for component in components)
    facts = {
        "has_frozen_part": any(isinstance(component, FrozenEstimator) for component in components),
        "skips_minus_one": is_semi_supervised and -1 in data.target.classes.tolist(),
        "splits_without_groups": any(hasattr(component, "cv") for component in blind),
        "has_failed_candidates": any(np.isnan(tuner.means).any() for tuner in outcome.tuners),
    }
    notes = [*on_arguments(run), *_on_components(facts), *_on_validation_rows(candidates)]
    if data.groups is not None:
        notes += _on_groups(blind, components, max(split.train.size for split in outcome.procedure.outer.splits))
    notes += _on_time_order(outcome, components)
    return (*notes, *_on_tuning(outcome), *_on_threshold(outcome), *_on_rows(outcome, copied)), facts


def on_arguments(run: Run) -> Iterator[Note]:
    for name, cause in run.unused_settings.items():
        message = f"The estimators' own {name} was not used, because {cause}. Set {name} in one place only."
        yield Note("setting_not_used", message)
    outer = run.procedures[0].outer
    if outer.cv is not None and len(unused := outer.unused_rows(run.data.n)):
        yield Note(
            "unused_rows",
            f"{len(unused)} of the {run.data.n} rows, the first at position {unused[0]}, are in no split, so the "
            f"scores say nothing of them, although a final model is fitted on them. Drop those rows, or use splits "
            f"that cover them.",
        )
    if run.data.index_conflict:
        yield Note("index_order", run.data.index_conflict)


def _on_components(facts: Mapping[str, bool]) -> Iterator[Note]:
    if facts["has_frozen_part"]:
        yield Note(
            "frozen_estimator",
            "A FrozenEstimator is not refitted inside the splits. If it was fitted on any of these rows, the scores "
            "are too high: unfreeze it, or fit it on other data.",
        )
    if facts["skips_minus_one"]:
        yield Note(
            "unlabelled_rows",
            'The estimator takes -1 as "unlabelled", but those rows are scored as a class that it never predicts, so '
            "the scores are too low. Pass a list of splits whose test parts hold labelled rows only.",
        )


def _on_validation_rows(candidates: Sequence[Candidate]) -> Iterator[Note]:
    given = {name.rpartition("__")[2] for candidate in candidates for name in candidate.arguments}
    for name in (name for name in _VALIDATION_ARGUMENTS if name in given):
        yield Note(
            "fixed_validation_rows",
            f"Every fit gets the same {name}. If it holds any of these rows, they are test rows in some split, and "
            "stopping early on them makes the scores too high. Use EarlyStopping, or other data.",
        )


def _without_groups(candidates: Sequence[Candidate], components: Sequence[Any]) -> list[Any]:
    """Return the components that split their rows or take groups, but do not get the groups."""

    def wants_groups(component: Any) -> bool:
        return hasattr(component, "cv") or takes_groups(component)

    if not any(map(wants_groups, components)):
        return []
    wholes = [(c.estimator, component) for c in candidates for component in components_in(c.estimator)]
    return [component for whole, component in wholes if wants_groups(component) and not gets_groups(whole, component)]


def _on_groups(blind: Sequence[Any], components: Sequence[Any], n_train: int) -> Iterator[Note]:
    if splitting := _names(component for component in blind if hasattr(component, "cv")):
        yield Note(
            "internal_cv_ignores_groups",
            f"{splitting} cross-validates internally without the groups. The test scores are honest, but its own "
            "choices may be poor. Tune through param_grid instead, where that is possible.",
        )
    if unreached := _names(component for component in blind if not hasattr(component, "cv")):
        yield Note(
            "groups_not_passed",
            f"{unreached} takes groups, but did not get them where it stands. Make it a step of the pipeline, before "
            "any sampler, or turn on metadata routing and request them.",
        )
    managed = {id(last_step(component.estimator)) for component in components if stops_early(component)}
    if stopping := _names(
        component for component in components if id(component) not in managed and _stops_by_itself(component, n_train)
    ):
        yield Note(
            "early_stopping_ignores_groups",
            f"The built-in early stopping of {stopping} sets rows aside without regard to the groups. The test scores "
            "are honest, but it may stop too late. Use EarlyStopping, or tune the number of iterations.",
        )


def _on_time_order(outcome: Outcome, components: Sequence[Any]) -> Iterator[Note]:
    if outcome.procedure.outer.design.kind == "time_series" and any(
        stops_early(component) and component.shuffle for component in components
    ):
        yield Note(
            "stopping_ignores_order",
            "The splits are in time order, but EarlyStopping draws its validation rows at random. The test scores are "
            "honest, but it may stop too late. Pass shuffle=False to it.",
        )


def _names(components: Iterable[Any]) -> str:
    return join_words(dict.fromkeys(type(component).__name__ for component in components))


def _stops_by_itself(component: Any, n_train: int) -> bool:
    if getattr(component, "validation_fraction", None) is None:
        return False
    if not hasattr(component, "early_stopping"):
        return getattr(component, "n_iter_no_change", None) is not None
    return (
        n_train > _MOST_ROWS_WITHOUT_EARLY_STOPPING
        if component.early_stopping == "auto"
        else bool(component.early_stopping)
    )


def _on_tuning(outcome: Outcome) -> Iterator[Note]:
    if not outcome.inner:
        return
    procedure = outcome.procedure
    metric = procedure.tuning_metric
    if procedure.is_rebalanced:
        yield Note(
            "rebalanced_training",
            "Most test or validation parts hold one class, so a training set's class counts would give it away to the "
            "threshold or calibration. All training sets, also the final model's, were cut to equal counts. Stratified "
            "folds need no such cut.",
        )
    unusual = [tuner.aggregations[metric.slot] for tuner in outcome.tuners if not tuner.is_averaged(metric)]
    if unusual and procedure.goals.aggregate == "auto":
        yield Note(
            "pooled_tuning",
            f"In {len(unusual)} of {len(outcome.tuners)} searches, candidates were ranked by {metric.title} "
            f"{AGGREGATION_NAMES[unusual[0].kind]}, not by its mean over splits, because {unusual[0].reason}.",
        )
    failed = np.asarray(np.isnan([tuner.means for tuner in outcome.tuners]).any(axis=0))
    if failed.any():
        cause = "".join(f" ({cause.splitlines()[0]})" for cause, _ in causes_of_failure(outcome.tuners).most_common(1))
        yield Note(
            "failed_candidates",
            f"{failed.sum()} of {len(failed)} candidates failed or had no score at least once, and were not chosen "
            f"there{cause}. Fix them or take them out of the grid.",
        )


def _on_threshold(outcome: Outcome) -> Iterator[Note]:
    procedure, target = outcome.procedure, outcome.procedure.target
    rule = procedure.decision.threshold if procedure.decision else None
    if rule is None or rule.metric is not None:
        return
    code, counts = rule.positive if rule.goal == "sensitivity" else 1 - rule.positive, []
    for loop in procedure.loops:
        rows = np.concatenate([split.test.array() for split in loop.splits])
        rows = rows[target.codes[rows] == code]
        counts.append(len(np.unique(rows if target.groups is None else target.groups[rows])))
    if np.median(counts) < _FEW_FOR_A_THRESHOLD:
        yield Note(
            "few_rows_for_threshold",
            f"The threshold rests on only {np.median(counts):.0f} {'rows' if target.groups is None else 'groups'} of "
            f"class "
            f"{target.classes[code].item()!r}, so on new data the {rule.goal} can fall well short of {rule.least:g}. "
            "Go by its interval, and ask for more than you need.",
        )


def _on_rows(outcome: Outcome, copied: float) -> Iterator[Note]:
    target = outcome.procedure.target
    if target.n_classes:
        trains = {test.fit.train.rows for test in outcome.tests}
        trains |= {split.train for tuner in outcome.tuners for split in tuner.splits}
        unseen = np.any([target.class_counts(train.array()) == 0 for train in trains], axis=0)
        if unseen.any():
            yield Note(
                "class_missing_from_training",
                f"Class {join_words(map(repr, target.classes[unseen].tolist()))} is missing from a training set, whose "
                "model gives it probability 0. Merge it with another class, or collect more rows of it.",
            )
    if copied >= _MANY_COPIES:
        yield Note(
            "duplicate_rows",
            f"{copied:.0%} of the test rows have an identical row in their training part. If those are copies of one "
            "record, the scores are too high: drop them, or keep them together with groups.",
        )
