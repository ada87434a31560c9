"""Which metadata goes to the fits and to each scorer."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing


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
    """Return, for each estimator and each scorer, a dict from its argument's name to the name under which the user
    passed the value.
    """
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
