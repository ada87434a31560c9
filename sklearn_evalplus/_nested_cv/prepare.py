"""The path that every entry point takes. All checks happen on construction, before any fit."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from sklearn.utils.multiclass import type_of_target

from .._data import Dataset, Pair, as_sliceable, as_values, as_weights, check_row_counts, is_per_row, n_rows
from .._engine.candidates import Candidate, CandidateBuilder
from .._engine.context import Context
from .._engine.execute import RunOptions
from .._engine.novelty import proven
from .._inference.pairs import check_name
from .._results.evaluation import Evaluation
from .._scoring.metric import Metric
from .._scoring.pooling import check_tested_classes, reason_to_pool
from .._scoring.resolve import make_metric, name_scorers, needs_classes, without_model
from .._splitters._draw import OuterSplits, check_plan_size
from .._store.predictions import Record
from .._validation import check_option
from .collect import evaluation_of, record_of
from .duplicates import share_of_copied_rows
from .procedure import Outcome, Procedure, run_procedures
from .routing import route
from .search import Recipe
from .whole_searches import adapted


def check_data(
    recipes: Sequence[Recipe], X: Any, y: Any, groups: Any, sample_weight: Any, scoring: Any = None
) -> Dataset:
    for recipe in recipes:
        recipe.check()
        recipe.count_candidates()
    kinds = {recipe.estimator_type() for recipe in recipes} - {None}
    if kinds >= {"classifier", "regressor"}:
        raise ValueError("Classifiers and regressors cannot be compared with each other. Pass one kind.")
    is_classification = bool(kinds & {"classifier", "outlier_detector"})
    if not kinds and y is not None:  # an estimator without scikit-learn's mixins
        labels = as_values(y, "y")
        is_binary = labels.dtype.kind in "biuf" and type_of_target(labels) in ("binary", "multilabel-indicator")
        scorings = [scoring, *(recipe.scoring for recipe in recipes)]
        is_classification = is_binary or labels.dtype.kind in "US" or any(map(needs_classes, scorings))
    return Dataset.check(X, y, groups, sample_weight, is_classification)


class Study:
    def __init__(
        self,
        recipes: Mapping[str, Recipe],
        data: Dataset,
        outer: OuterSplits,
        options: RunOptions,
        *,
        scoring: Any,
        params: Mapping[str, Any] | None = None,
        aggregate: str = "auto",
        tuning_name: str | None = None,
        refit: bool = False,
        scores_training: bool = False,
        keeps_models: bool = False,
    ) -> None:
        check_option("aggregate", aggregate, ["auto", "mean", "pooled"])
        self.data, self.outer, self._options, self._aggregate = data, outer, options, aggregate
        has_groups = data.groups is not None
        self.recipes = recipes
        self._metadata = _metadata(data, params or {})
        self._inner: dict[Any, list[list[Pair]]] = {}
        inner = {name: self._inner_pairs(recipe) for name, recipe in self.recipes.items()}
        self.settings = {name: recipe.settings() for name, recipe in self.recipes.items()}

        labels = data.target.classes.tolist()
        shared = name_scorers(scoring, labels)
        self.uses_own_score = any(scorer is None for scorer in shared.values())
        own = {
            name: _tuning_scorer(name_scorers(recipe.scoring, labels), recipe.tuning_name)
            for name, recipe in self.recipes.items()
            if recipe.scoring is not None
            and recipe.scoring is not scoring
            and recipe.param_grid is not None
            and not tuning_name
        }
        scorers = [*shared.values(), *(scorer for _, scorer in own.values())]
        to_fits, to_scorers = route([one.estimator for one in self.recipes.values()], scorers, list(self._metadata))

        adapt = partial(adapted, data=data, scorer=_tuning_scorer(shared, tuning_name)[1])
        builder = CandidateBuilder(options.share_work)
        self.candidates = {
            name: builder.build(recipe.estimator, self.settings[name], arguments, has_groups, adapt)
            for (name, recipe), arguments in zip(self.recipes.items(), to_fits, strict=True)
        }
        every = [candidate for candidates in self.candidates.values() for candidate in candidates]
        _check_pairwise(every, data)
        routes = iter(to_scorers)
        self.metrics = [self._metric(name, scorer, next(routes), every) for name, scorer in shared.items()]
        tuning = {name: self._metric(*own[name], next(routes), self.candidates[name]) for name in own}

        self._procedures = []
        for name, recipe in self.recipes.items():
            follows = tuning_name or (recipe.tuning_name if recipe.scoring is scoring else None)
            procedure = Procedure(
                name,
                self.candidates[name],
                outer.pairs,
                inner[name],
                self._final_pairs(inner[name]) if refit else None,
                self.metrics,
                self._own_metric(name, tuning[name], recipe.tuning_name)
                if name in tuning
                else self._shared_metric(follows),
                aggregate,
                recipe.selection,
                recipe.merge_validation,
                scores_training,
                keeps_models,
            )
            _check_procedure(procedure)
            self._procedures.append(procedure)

    def _inner_pairs(self, recipe: Recipe) -> list[list[Pair]] | None:
        n_candidates = recipe.count_candidates()
        if recipe.param_grid is None:
            return None
        key = recipe.inner_cv if isinstance(recipe.inner_cv, int) else id(recipe.inner_cv)
        drawn, n_pairs = [], 0
        for pairs in self._inner.get(key) or self.outer.inner_pairs(recipe.inner_cv, self.data):
            drawn.append(pairs)
            n_pairs = max(n_pairs, len(pairs) * len(self.outer.pairs))
            check_plan_size(n_candidates * n_pairs, f"Tuning {n_candidates:,} candidates on {n_pairs:,} inner splits")
        return self._inner.setdefault(key, drawn)

    def _final_pairs(self, inner: list[list[Pair]] | None) -> list[Pair]:
        return inner[0] if inner is not None and self.outer.design.kind == "holdout" else self.outer.pairs

    def _metric(self, name: str, scorer: Any, arguments: Mapping[str, str], candidates: list[Candidate]) -> Metric:
        metadata = {argument: self._metadata[key] for argument, key in arguments.items()}
        if "sample_weight" in metadata:  # it may have come under an alias, unchecked
            metadata["sample_weight"] = as_weights(metadata["sample_weight"])
            check_row_counts(self.data.n, sample_weight=metadata["sample_weight"])
        target = self.data.target
        metric = make_metric(name, scorer, target, metadata, (candidate.estimator for candidate in candidates))
        check_tested_classes(metric, target, [pair.test for pair in self.outer.pairs])
        if not metric.is_live or self._aggregate == "mean":
            return metric
        searches = [self.outer.pairs, *(pairs for drawn in self._inner.values() for pairs in drawn)]
        if self._aggregate == "pooled" or any(reason_to_pool(metric, target, [p.test for p in s]) for s in searches):
            metric = without_model(metric, target)
        if metric.is_live and self._aggregate == "pooled":
            raise ValueError(
                f'aggregate="pooled" scores predictions, but the scorer {name!r} needs a fitted model or X. '
                'Use a scorer from make_scorer, or aggregate="mean".'
            )
        return metric

    def _own_metric(self, recipe_name: str, metric: Metric, wanted: str | None) -> Metric:
        if wanted != metric.name and not metric.methods:
            metric = replace(metric, key=wanted)  # an entry of the dict that the scorer returns
        same = (shared for shared in self.metrics if shared.formula is not None and shared.is_like(metric))
        return next(same, replace(metric, slot=f"{metric.slot} of {recipe_name}"))

    def _shared_metric(self, name: str | None) -> Metric:
        first = self.metrics[0]
        if name is None:
            return first
        if len(self.metrics) == 1 and not first.methods and name != first.name:
            return replace(first, key=name)  # an entry of the dict that the scorer returns
        check_name("refit metric", name, [metric.name for metric in self.metrics])
        return next(metric for metric in self.metrics if metric.name == name)

    def run(self) -> dict[str, Outcome]:
        cv = self.outer.cv
        if (
            self._options.checkpoint is not None
            and getattr(cv, "shuffle", True)
            and getattr(cv, "random_state", 0) is None
        ):
            message = "cv has no random_state, so another run draws other splits and cannot resume from the checkpoint."
            warnings.warn(message, UserWarning, stacklevel=3)
        metrics = {m.slot: m for procedure in self._procedures for m in (*procedure.metrics, procedure.tuning_metric)}
        context = Context(self.data.X, self.data.target, self._metadata, metrics, self._options.share_work)
        pair = self.outer.pairs[0]
        procedures = [replace(one, candidates=proven(one.candidates, context, pair)) for one in self._procedures]
        return dict(zip(self.recipes, run_procedures(procedures, context, self._options), strict=True))

    @cached_property
    def _copied_rows(self) -> float:
        return share_of_copied_rows(self.data, self.outer.pairs)

    def record(self, outcome: Outcome) -> Record:
        name = outcome.procedure.name
        return record_of(outcome, self.recipes[name], self.settings[name], self.data, self.outer, self._copied_rows)

    def evaluation(self, outcome: Outcome) -> Evaluation:
        return evaluation_of(outcome, self.record(outcome))


def _metadata(data: Dataset, params: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(params, Mapping) or params.keys() & {"groups", "sample_weight"}:
        raise ValueError(
            "params must be a dict of fit parameters. Pass groups and sample_weight as their own arguments."
        )
    metadata = {name: as_sliceable(value) if is_per_row(value, data.n) else value for name, value in params.items()}
    ours = {"sample_weight": data.sample_weight, "groups": data.groups}
    return metadata | {name: value for name, value in ours.items() if value is not None}


def _tuning_scorer(scorers: dict[str, Any], name: str | None) -> tuple[str, Any]:
    name = name if name in scorers else next(iter(scorers))
    return name or "score", scorers[name or "score"]


def _check_pairwise(candidates: list[Candidate], data: Dataset) -> None:
    if any(candidate.is_pairwise for candidate in candidates):
        shape = getattr(data.X, "shape", None) or (data.n, n_rows(data.X[0]))
        if tuple(shape) != (data.n, data.n):
            raise ValueError(f"A precomputed kernel or distance needs a square X, rows by rows; got shape {shape}.")


def _check_procedure(procedure: Procedure) -> None:
    sizes = {len(pairs) for pairs in procedure.inner or []}
    if not procedure.merge_validation and sizes - {1}:
        raise ValueError(
            f"merge_validation=False needs a single inner pair, but there are {max(sizes)}. Use cv=HoldoutSplit() or "
            'NestedKFold(inner="single").'
        )
    if procedure.selection == "one_se" and 1 in sizes:
        raise ValueError('selection="one_se" needs several inner splits for a standard error. Pass inner_cv=5.')
    estimators = [candidate.estimator for candidate in procedure.candidates]
    for metric in (*procedure.metrics, procedure.tuning_metric):
        # Some meta-estimators show none of their methods until they are fitted.
        if metric.methods and not any(
            hasattr(one, method) or not hasattr(one, "predict") for one in estimators for method in metric.methods
        ):
            raise ValueError(
                f"The metric {metric.name!r} needs {' or '.join(metric.methods)}, which {procedure.name} lacks. "
                "Use another metric, or wrap the classifier in CalibratedClassifierCV."
            )
