"""The metrics that a run reports and tunes by, and the metadata that goes to them and to the fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._data.arrays import Split, as_weights, check_row_counts
from .._data.responses import has_response
from .._data.targets import Dataset, Target
from .._engine.candidates import Candidate
from .._estimators import is_ours, is_search, predictors_in
from .._scoring.aggregation import check_tested_classes, why_no_mean
from .._scoring.metric import Metric
from .._scoring.recognise import for_positive_class, recipe_of
from .._scoring.resolve import hides_a_need_to_pool, make_metric, name_scorers, on_predictions
from .._scoring.rows import TestRows
from .._validation import check_name
from .search import Search


@dataclass(frozen=True, eq=False)
class MetricMaker:
    """Makes a scorer into a metric that can score these splits."""

    data: Dataset
    aggregate: str
    loops: list[list[Split]]  # the outer splits, then those of every inner loop
    decides: bool  # a threshold or calibration is applied to stored predictions
    varies_rows: bool  # other targets or training sets follow, which may have to be pooled

    def make(self, name: str, scorer: Any, metadata: dict[str, Any], candidates: list[Candidate]) -> Metric:
        target = self.data.target
        if "sample_weight" in metadata:  # it may have come under an alias, unchecked
            metadata = {**metadata, "sample_weight": as_weights(metadata["sample_weight"])}
            check_row_counts(len(target.y), sample_weight=metadata["sample_weight"])
        metric = make_metric(name, scorer, target, metadata, (candidate.estimator for candidate in candidates))
        outer = TestRows.of(target, self.loops[0], metric.sample_weight)
        check_tested_classes(metric, outer)
        may_pool = self.aggregate == "pooled" or self.varies_rows
        if metric.needs_estimator and (may_pool or self.decides or self._would_pool(metric)):
            metric = on_predictions(metric, target)
        if metric.needs_estimator and self.decides:
            raise ValueError(
                f"A threshold or calibration is applied to predictions, but the scorer {name!r} needs a fitted model "
                "or X. Name a metric, or use a scorer from make_scorer."
            )
        if metric.needs_estimator and self.aggregate == "pooled":
            raise ValueError(
                f'aggregate="pooled" scores predictions, but the scorer {name!r} needs a fitted model or X. '
                'Use a scorer from make_scorer, or aggregate="mean".'
            )
        is_averaged = metric.needs_estimator and self.aggregate == "auto" and len(outer.parts) > 1
        if is_averaged and (reason := why_no_mean(metric, outer)) and hides_a_need_to_pool(metric, target, self.data.X):
            raise ValueError(
                f"The mean of {name!r} over the splits would mislead, because {reason}, and a scorer that reads X "
                'cannot be pooled. Use a scorer from make_scorer, or fewer folds; or ask for it by aggregate="mean".'
            )
        return metric

    def _would_pool(self, metric: Metric) -> bool:
        views = (TestRows.of(self.data.target, splits, metric.sample_weight) for splits in self.loops)
        return self.aggregate == "auto" and any(len(rows.parts) > 1 and why_no_mean(metric, rows) for rows in views)


@dataclass(frozen=True, eq=False)
class RunScorers:
    """A scorer of None is the estimator's own ``score``."""

    shared: dict[str, Any]  # by the metric's name
    own: dict[str, tuple[str, Any]]  # the name and scorer, for each search that brings its own
    wanted: dict[str, str | None]  # for each search, the name of the metric that is to tune it
    of_tuning: Any

    @classmethod
    def of(cls, searches: Mapping[str, Search], scoring: Any, tuning_name: str | None, target: Target) -> "RunScorers":
        labels = target.classes.tolist()
        shared, own = name_scorers(scoring, labels), {}
        wanted: dict[str, str | None] = dict.fromkeys(searches)
        for name, search in searches.items():
            if tuning_name:
                wanted[name] = tuning_name
            elif search.scoring is scoring:
                wanted[name] = search.tuning_name
            elif search.scoring is not None and search.has_inner_loop:
                wanted[name] = search.tuning_name
                own[name] = _named_or_first(name_scorers(search.scoring, labels), search.tuning_name)
        of_tuning = for_positive_class(_named_or_first(shared, tuning_name)[1], labels, target.pos_label)
        return cls(shared, own, wanted, of_tuning)

    def all(self) -> list[Any]:
        return [*self.shared.values(), *(scorer for _, scorer in self.own.values())]

    def metrics(
        self, maker: MetricMaker, metadata: Sequence[dict[str, Any]], candidates: Mapping[str, list[Candidate]]
    ) -> tuple[list[Metric], dict[str, Metric]]:
        """Return the reported metrics, and each search's tuning metric. ``metadata`` is in the order of ``all()``."""
        every, routed = [candidate for own in candidates.values() for candidate in own], iter(metadata)
        shared = [maker.make(name, scorer, next(routed), every) for name, scorer in self.shared.items()]
        tuning = {}
        for search, wanted in self.wanted.items():
            if search in self.own:
                own = maker.make(*self.own[search], next(routed), candidates[search])
                tuning[search] = _own_metric(own, wanted, search, shared)
            else:
                tuning[search] = _shared_metric(shared, wanted)
        return shared, tuning


def with_scorer(estimator: Any, scorer: Any, target: Target) -> Any:
    """Return the estimator, or a copy in which each search that is fitted whole follows the run's metric and class."""
    if not any(_settings_for(one, estimator, scorer, target) for one in predictors_in(estimator)):
        return estimator
    estimator = clone(estimator)
    for search in predictors_in(estimator):
        if settings := _settings_for(search, estimator, scorer, target):
            search.set_params(**settings)
    return estimator


def _settings_for(search: Any, whole: Any, scorer: Any, target: Target) -> dict[str, Any]:
    """Return the run's scorer for a search without one, and the run's class for one that tunes without naming any."""
    own, labels, settings = getattr(search, "scoring", ""), target.classes.tolist(), {}
    if own is None and is_search(search):
        recipe = recipe_of(scorer)  # without one it reads the model or X, which only the outermost has as the run does
        suits = any(has_response(search.estimator, name) for name in recipe.methods) if recipe else search is whole
        settings = {"scoring": scorer} if suits and scorer is not None else {}
    if target.pos_label is not None and is_ours(search) and getattr(search, "pos_label", "") is None:
        return settings | {"pos_label": target.pos_label}
    tunes = (is_search(search) and not is_ours(search)) or isinstance(search, TunedThresholdClassifierCV)
    if target.pos_label is None or not (own and tunes):
        return settings
    bound = {name: for_positive_class(one, labels, target.pos_label) for name, one in name_scorers(own, labels).items()}
    return {"scoring": next(iter(bound.values())) if isinstance(own, str) or callable(own) else bound}


def _named_or_first(scorers: dict[str, Any], name: str | None) -> tuple[str, Any]:
    name = name if name is not None and name in scorers else next(iter(scorers))
    return name, scorers[name]


def _own_metric(metric: Metric, wanted: str | None, search: str, shared: list[Metric]) -> Metric:
    if wanted != metric.name and not metric.methods:
        metric = replace(metric, key=wanted)  # an entry of the dict that the scorer returns
    same = (other for other in shared if other.formula is not None and other.is_like(metric))
    return next(same, replace(metric, slot=f"{metric.slot} of {search}"))


def _shared_metric(shared: list[Metric], name: str | None) -> Metric:
    if name is None:
        return shared[0]
    if len(shared) == 1 and not shared[0].methods and name != shared[0].name:
        return replace(shared[0], key=name)  # an entry of the dict that the scorer returns
    check_name("refit metric", name, [metric.name for metric in shared])
    return next(metric for metric in shared if metric.name == name)


def add_consumers(router: MetadataRouter, estimators: Sequence[Any], scorers: Sequence[Any]) -> MetadataRouter:
    """Add the estimators and scorers to a router. A scorer of None stands for the first estimator's own ``score``."""
    for i, estimator in enumerate(estimators):
        router.add(method_mapping=MethodMapping().add(caller="fit", callee="fit"), **{f"estimator{i}": estimator})
    for i, scorer in enumerate(scorers):
        mapping = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        router.add(method_mapping=mapping, **{f"scorer{i}": check_scoring(estimators[0]) if scorer is None else scorer})
    return router


def route(
    estimators: Sequence[Any], scorers: Sequence[Any], names: Sequence[str]
) -> tuple[list[Mapping[str, str]], list[Mapping[str, str]]]:
    """Return a dict for each estimator and scorer, from the name of its argument to the user's name for the value."""
    given = {name: name for name in names if name != "groups"}
    if not get_config()["enable_metadata_routing"] or not names:
        weights = {name: name for name in given if name == "sample_weight"}
        return [given] * len(estimators), [weights] * len(scorers)
    router = add_consumers(MetadataRouter(owner="sklearn_evalplus"), estimators, scorers)
    if "groups" in names and router.consumes("fit", ["groups"]):  # the splits use them, so no request is needed
        given["groups"] = "groups"
    if not given:
        return [given] * len(estimators), [given] * len(scorers)
    routed = process_routing(router, "fit", **given)
    fits = [dict(routed[f"estimator{i}"]["fit"]) for i in range(len(estimators))]
    return [*fits], [dict(routed[f"scorer{i}"]["score"]) for i in range(len(scorers))]
