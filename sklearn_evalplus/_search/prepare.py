"""From an entry point's arguments to procedures that are ready to run. Every check happens here, before any fit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.multiclass import type_of_target

from .._data.arrays import Array, RowSet, Split, as_sliceable, as_values, group_by, is_per_row, is_sparse, n_rows
from .._data.names import check_index_order
from .._data.periods import dates_in_index
from .._data.responses import has_response, no_response_message
from .._data.screens import Finding, find_copies, screen, unparted
from .._data.targets import Dataset
from .._engine.candidates import Candidate, CandidateBuilder
from .._engine.execute import RunOptions
from .._engine.plan import DataVariant
from .._estimators import is_semi_supervised, last_step, name_of_model, tags_of
from .._scoring.metric import Metric
from .._scoring.resolve import default_score_of, make_metric, name_scorers, needs_classes
from .._scoring.stand_in import SCORE_METHODS
from .._splitters._draw import (
    OuterSplits,
    check_plan_size,
    is_made_for_time,
    keeps_copies_together,
    split_inside,
    with_time_order,
)
from .._splitters._holdout import HoldoutSplit
from .._splitters._kfold import NestedKFold
from .._validation import check_option, fixed_seed, is_integer
from .decision import DecisionRule, ThresholdRule
from .metrics import MetricMaker, RunScorers, route, with_scorer
from .procedure import Goals, Procedure
from .search import DEFAULT_FOLDS, Search, settled
from .step_checks import check_steps


def _check_data(
    searches: Sequence[Search], X: Any, y: Any, *, groups: Any, sample_weight: Any = None, scoring: Any = None
) -> Dataset:
    for search in searches:
        search.check()
        search.count_candidates()
    kinds = {kind for search in searches for kind in search.estimator_types()}
    if kinds >= {"classifier", "regressor"}:
        raise ValueError("Classifiers and regressors cannot be compared with each other. Pass one kind.")
    is_classification = bool(kinds & {"classifier", "outlier_detector"})
    if not kinds and y is not None:  # an estimator without scikit-learn's mixins
        labels, wrapped = as_values(y, "y"), {kind for search in searches for kind in search.estimator_types(tags_of)}
        form = type_of_target(labels) if labels.dtype.kind in "biuf" else "other"
        is_binary = form in ("binary", "multilabel-indicator") and wrapped != {"regressor"}
        scorings = [scoring, *(search.scoring for search in searches)]
        is_classification = is_binary or (form == "multiclass" and wrapped == {"classifier"})
        is_classification |= labels.dtype.kind in "US" or any(map(needs_classes, scorings))
    data = Dataset.check(X, y, groups, sample_weight, is_classification)
    skips = [is_semi_supervised(one) for search in searches for one in (*search.estimators, *search.swapped_in())]
    if not any(skips) or -1 not in data.target.classes.tolist():
        return data
    if not all(is_semi_supervised(one) or search.swapped_in() for search in searches for one in search.estimators):
        raise ValueError(
            "y marks unlabelled rows with -1, which a supervised estimator would learn as a class. Wrap it as "
            "SelfTrainingClassifier(estimator, max_iter=0), which fits it on the labelled rows."
        )
    return Dataset.check(X, y, groups, sample_weight, True, data.target.classes[data.target.classes != -1])


def _features_by_name(X: Any, names: Sequence[str]) -> dict[str, Any] | None:
    """Return each estimator's own X by name, or None if all get the same X."""
    if not isinstance(X, Mapping) or is_sparse(X) or not any(isinstance(key, str) for key in X):
        return None
    if X.keys() != set(names):
        raise ValueError(f"X has the names {list(X)}, and the estimators {list(names)}. Give one X for each estimator.")
    features = {name: as_sliceable(X[name]) for name in names}
    lengths = {name: n_rows(own) for name, own in features.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The feature sets differ in length: {lengths}. Give each the same rows, in the same order.")
    return features


@dataclass(frozen=True, eq=False)
class Run:
    """The procedures of one call, on one data set."""

    data: Dataset
    feature_sets: list[Any]  # each is an X; the first is that of ``data``
    procedures: list[Procedure]
    metadata: dict[str, Any]  # the fit parameters, weights and groups, for all rows
    options: RunOptions
    seed: int
    findings: list[list[Finding]]  # what the screens saw in each feature set

    @property
    def metrics(self) -> Sequence[Metric]:
        return self.procedures[0].metrics

    @property
    def only_metric(self) -> Metric:
        if len(self.metrics) > 1:
            raise ValueError(f"This procedure takes one metric; got {[metric.name for metric in self.metrics]}.")
        return self.metrics[0]

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for procedure in self.procedures for candidate in procedure.candidates]


def prepare(
    searches: Search | Mapping[str, Search],
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any,
    scoring: Any,
    *,
    params: Mapping[str, Any] | None = None,
    goals: Goals | None = None,
    default_cv: Any = None,
    resample: Callable[[Dataset, int], list[Split]] | None = None,
    **settings: Any,
) -> Run:
    """Check the arguments of any entry point, and return the run that they describe.

    ``settings`` are the call's ``time`` and its values for the names in ``DEFAULTS``, as far as it has them.
    ``default_cv`` serves if nothing names a ``cv``. ``resample`` replaces ``cv``: it splits the data, given a seed.
    """
    has_time, time = "time" in settings, settings.pop("time", None)
    searches = {searches.name: searches} if isinstance(searches, Search) else searches
    if resample is not None:
        searches = {name: _tuned_by_own_folds(search) for name, search in searches.items()}
    settings = settled(settings, [setting for search in searches.values() for setting in search.run_settings])
    options = RunOptions(**{field.name: settings[field.name] for field in fields(RunOptions)})
    check_option("aggregate", settings["aggregate"], ["auto", "mean", "pooled"])
    goals = replace(goals or Goals(), aggregate=settings["aggregate"], scores_training=settings["return_train_score"])
    scoring, seed = common_scoring(scoring, searches), fixed_seed(settings["random_state"])
    own_features = _features_by_name(X, list(searches))
    inputs = {"X": X} if own_features is None else {f"the feature set {name!r}": X for name, X in own_features.items()}
    cv = default_cv if settings["cv"] is None else settings["cv"]
    by_row = {"y": y, "groups": groups, "time": time, "sample_weight": sample_weight, **_checked(params or {})}
    check_index_order({**inputs, "cv.parts": getattr(cv, "parts", None), **by_row})
    X = next(iter(inputs.values()))
    data = _check_data(list(searches.values()), X, y, groups=groups, sample_weight=sample_weight, scoring=scoring)
    features = own_features or dict.fromkeys(searches, data.X)
    distinct = {id(X): X for X in (data.X, *features.values())}
    dates = dates_in_index(X, y)
    time = dates if time is None and is_made_for_time(cv) and (groups is None or not hasattr(cv, "shuffle")) else time
    data = replace(data, target=data.target.with_time(time).with_pos_label(settings["pos_label"]))
    copies = None if groups is not None or time is not None else _copies_in(distinct.values(), data)
    if copies is None or keeps_copies_together(cv):
        data = replace(data, target=data.target.with_copies(copies))
        outer = OuterSplits.of(None, resample(data, seed), data) if resample else OuterSplits.draw(cv, data, seed)
    else:
        outer = OuterSplits.draw(cv, data, seed)
        data = replace(data, target=data.target.with_copies(unparted(copies, outer.splits, data.target.strata)))
    outer, data = with_time_order(outer, data, dates, [search.inner_cv for search in searches.values()])
    if resample is not None and not data.target.is_labelled.all():
        raise ValueError("Resampling cannot serve unlabelled rows. Use NestedCrossValidator, which scores the others.")
    metadata = _metadata(data, params or {})
    if len(searches) > 1 and isinstance(cv, HoldoutSplit):  # all rivals are then tuned on its validation part
        searches = {
            name: replace(one, inner_cv=None) if one.inner_cv is DEFAULT_FOLDS else one
            for name, one in searches.items()
        }
    inner = draw_inner_splits(searches, outer, data)

    scorers = RunScorers.of(searches, scoring, goals.tuning_name, data.target)
    estimators = [estimator for search in searches.values() for estimator in search.estimators]
    to_fits, to_scorers = route(estimators, scorers.all(), list(metadata))
    adapt = partial(with_scorer, scorer=scorers.of_tuning, target=data.target)
    builder, arguments = CandidateBuilder(options.share_work), iter(to_fits)
    grids: dict[str, list[dict[str, Any]]] = {name: [] for name in searches}
    candidates: dict[str, list[Candidate]] = {name: [] for name in searches}
    for name, search in searches.items():
        for label, family in search.families.items():
            own = family.settings()
            grids[name] += [{"family": label, **params} for params in own] if search.has_families else own
            candidates[name] += builder.build(family.estimator, own, next(arguments), adapt)
        _check_pairwise(candidates[name], features[name])

    every_loop = [outer.splits, *(splits for loops in inner.values() for splits in loops or [])]
    decides = any(search.decides for search in searches.values())
    maker = MetricMaker(data, goals.aggregate, every_loop, decides, goals.varies_rows)
    routed = [{argument: metadata[key] for argument, key in arguments.items()} for arguments in to_scorers]
    metrics, tuning_metrics = scorers.metrics(maker, routed, candidates)
    procedures = [
        Procedure(
            name=name,
            search=search,
            goals=goals,
            settings=grids[name],
            candidates=candidates[name],
            metrics=metrics,
            tuning_metric=tuning_metrics[name],
            target=data.target,
            outer=outer,
            inner=inner[name],
            final=_final_splits(search, outer, data) if goals.refit else None,
            decision=_decision_rule(search, candidates[name], data),
            is_multimetric=isinstance(scoring, list | tuple | set | Mapping),
            variant=DataVariant(features=list(distinct).index(id(features[name]))),
        )
        for name, search in searches.items()
    ]
    for procedure in procedures:
        check_steps(procedure, replace(data, X=features[procedure.name]), metadata)
        _check_procedure(procedure)
    kernels = {id(features[name]) for name, own in candidates.items() if any(one.is_pairwise for one in own)}
    findings = [
        [] if id(X) in kernels else screen(replace(data, X=X), outer.splits, has_time) for X in distinct.values()
    ]
    run = Run(data, list(distinct.values()), procedures, metadata, options, seed, findings)
    if len(procedures) > 1 or procedures[0].search.has_families:
        _check_common_score(run.candidates, scoring)
    return run


def common_scoring(scoring: Any, searches: Mapping[str, Search]) -> Any:
    """Return ``scoring``, or without it the metric that the searches all name."""
    own = [search.scoring for search in searches.values() if search.scoring is not None]
    if scoring is None and any(other != own[0] for other in own):
        raise ValueError("The searches are tuned by different metrics. Pass scoring= to say which one compares them.")
    return own[0] if scoring is None and own else scoring


def _tuned_by_own_folds(search: Search) -> Search:
    """Return a search for a resampling, in which its own outer folds can only tune it, as they tune its final model."""
    cv = dict(search.run_settings).get("cv")
    if not (cv is None or is_integer(cv) or isinstance(cv, NestedKFold)):
        raise ValueError("Resampling draws rows at random, which would overrule the estimator's cv. Leave that out.")
    others = tuple(setting for setting in search.run_settings if setting[0] != "cv")
    return replace(search, run_settings=others, inner_cv=cv if search.inner_cv is None else search.inner_cv)


def _copies_in(feature_sets: Iterable[Any], data: Dataset) -> Array | None:
    """Return a number that the copies of a row share, in all the feature sets that have copies; None if none has."""
    found = [one for X in feature_sets if (one := find_copies(X, data.target.y, data.target.strata)) is not None]
    return np.unique(found, axis=1, return_inverse=True)[1].ravel() if found else None


def _final_splits(search: Search, outer: OuterSplits, data: Dataset) -> list[Split] | None:
    """Return the splits of all rows by the search's ``inner_cv``, if those are to tune the final model."""
    if search.inner_cv is None or not search.has_inner_loop or outer.design.kind == "holdout":
        return None
    return split_inside(RowSet.of(data.target.in_time_order(np.arange(data.n))), search.inner_cv, data)


def draw_inner_splits(
    searches: Mapping[str, Search], outer: OuterSplits, data: Dataset
) -> dict[str, list[list[Split]] | None]:
    """Return each search's inner splits, by outer split. Searches with the same ``inner_cv`` get the same splits."""
    by_splitter: dict[int, list[list[Split]]] = {}
    inner: dict[str, list[list[Split]] | None] = dict.fromkeys(searches)
    for name, search in searches.items():
        n_candidates = search.count_candidates()
        if not search.has_inner_loop:
            continue
        key = search.inner_cv if isinstance(search.inner_cv, int) else id(search.inner_cv)
        drawn = []
        for splits in by_splitter.get(key) or outer.inner_pairs(search.inner_cv, data):
            drawn.append(splits)
            n_splits = len(splits) * len(outer.splits)
            check_plan_size(n_candidates * n_splits, f"Tuning {n_candidates:,} candidates on {n_splits:,} inner splits")
        inner[name] = by_splitter.setdefault(key, drawn)
    return inner


def _checked(params: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(params, Mapping) or params.keys() & {"groups", "time", "sample_weight"}:
        raise ValueError(
            "params must be a dict of fit parameters. Pass groups, time and sample_weight as their own arguments."
        )
    return params


def _metadata(data: Dataset, params: Mapping[str, Any]) -> dict[str, Any]:
    metadata = {name: as_sliceable(value) if is_per_row(value, data.n) else value for name, value in params.items()}
    ours = {"sample_weight": data.sample_weight, "groups": data.groups}
    return metadata | {name: value for name, value in ours.items() if value is not None}


def _check_pairwise(candidates: list[Candidate], X: Any) -> None:
    if any(candidate.is_pairwise for candidate in candidates):
        shape = getattr(X, "shape", None) or (n_rows(X), n_rows(X[0]))
        if tuple(shape) != (n_rows(X),) * 2:
            raise ValueError(f"A precomputed kernel or distance needs a square X, rows by rows; got shape {shape}.")


def _check_procedure(procedure: Procedure) -> None:
    if len(procedure.candidates) > 1 and procedure.search.choose is None:
        procedure.tuning_metric.require_direction("choose among candidates")
    sizes = {len(pairs) for pairs in procedure.inner or []}
    if not procedure.search.merge_validation and sizes - {1}:
        raise ValueError(
            f"merge_validation=False needs a single inner pair, but there are {max(sizes)}. Use cv=HoldoutSplit() or "
            'NestedKFold(inner="single").'
        )
    if procedure.search.selection == "one_se" and 1 in sizes:
        raise ValueError('selection="one_se" needs several inner splits for a standard error. Pass inner_cv=5.')
    models = [last_step(candidate.estimator) for candidate in procedure.candidates]
    if not any(
        hasattr(type(model), name) or hasattr(model, name) for model in models for name in ("predict", "__getattr__")
    ):
        raise TypeError(f"{procedure.name} has no predict, so there is nothing to score. Add a model after it.")
    for family in group_by(zip(procedure.settings, procedure.candidates, strict=True), partial(_family_of, procedure)):
        name = _family_of(procedure, family[0])
        for metric in (*procedure.metrics, procedure.tuning_metric):
            methods = metric.methods
            if procedure.search.calibration is not None and methods and "predict" not in methods:
                if "predict_proba" not in methods:
                    raise ValueError(f"The metric {metric.name!r} needs {methods[0]}, which a calibrated model lacks.")
            elif methods and not any(_may_have(candidate, methods) for _, candidate in family):
                can_calibrate = "predict_proba" in methods and any(_may_have(one, SCORE_METHODS) for _, one in family)
                remedy = ', or a NestedCrossValidator with calibration="sigmoid"' if can_calibrate else ""
                message = no_response_message(metric.name, methods, family[0][1].estimator, name)
                raise ValueError(f"{message}{remedy}.")


def _family_of(procedure: Procedure, member: tuple[dict[str, Any], Candidate]) -> str:
    return str(member[0]["family"]) if procedure.search.has_families else procedure.name


def _may_have(candidate: Candidate, methods: Sequence[str]) -> bool:
    """Return whether a candidate may have one of these methods. Some meta-estimators show none before a fit."""
    estimator = candidate.estimator
    return not hasattr(estimator, "predict") or any(has_response(estimator, method) for method in methods)


def _decision_rule(search: Search, candidates: list[Candidate], data: Dataset) -> DecisionRule | None:
    if not search.decides:
        return None
    threshold = None if search.threshold is None else ThresholdRule.of(search.threshold, data.target)
    if not data.target.n_classes:
        raise ValueError("A calibration needs a classifier, and one column of labels. Leave calibration out.")
    unscored = [candidate for candidate in candidates if not _may_have(candidate, SCORE_METHODS)]
    if unscored:
        raise ValueError(
            f"A threshold or calibration needs predict_proba or decision_function, which "
            f"{name_of_model(unscored[0].estimator)} lacks. Use a classifier that gives scores."
        )
    if threshold is not None and threshold.metric is not None and data.sample_weight is not None:
        weights = {"sample_weight": data.sample_weight}
        make_metric(threshold.metric.name, threshold.metric.scorer, data.target, weights, [])  # it must take them
    supplies = search.calibration is not None and not all(_may_have(one, ["predict_proba"]) for one in candidates)
    return DecisionRule(search.calibration, threshold, data.sample_weight, supplies_probabilities=supplies)


def _check_common_score(candidates: Iterable[Candidate], scoring: Any) -> None:
    if any(scorer is None for scorer in name_scorers(scoring, None).values()):
        kinds = {default_score_of(candidate.estimator) for candidate in candidates}
        if len(kinds) > 1:
            raise ValueError("These estimators' score methods may measure different things. Pass scoring=.")
