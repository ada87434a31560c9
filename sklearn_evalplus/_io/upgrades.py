"""Documents of earlier format versions, brought to the present one."""

import math
from collections.abc import Sequence
from dataclasses import MISSING, fields
from typing import Any

import numpy as np

from .._data.arrays import as_values
from .._data.targets import Target
from .._scoring.metric import traits_among
from .._scoring.predictions import FitLog, Predictions
from .archive import decode_value, encode_value

_NEW_IN_4 = ("groups_are_copies", "has_labels", "run_has_one_scale", "periods", "period_names", "gap")
_NAN = encode_value(math.nan)


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    for step in (_from_version_1, _from_version_2, _from_version_3)[document["version"] - 1 :]:
        document = step(document)
    return document


def _from_version_3(value: Any) -> Any:
    """Upgrade each evaluation in a document, however deep it lies in other results."""
    if type(value) is list:
        return list(map(_from_version_3, value))
    if type(value) is not dict:
        return value
    if "main_metric" not in value:
        return {name: one if name == "estimators" else _from_version_3(one) for name, one in value.items()}
    added = {one.name: one.default for one in (*fields(Predictions), *fields(Target)) if one.name in _NEW_IN_4}
    # A pickle left its notes to be worked out, and these scores are now refused.
    of_labels = [
        ["ranking_of_labels", f"{one['name']} is computed from hard labels, not from scores, so it is too low."]
        for one in value["metrics"]
        if one["function"] in ("roc_auc_score", "average_precision_score", "lift_score")
        and one["methods"] == encode_value(("predict",))
        and np.isin(value["responses"][0]["predict"], value["y"]).all()
    ]
    metrics = list(map(_with_traits, value["metrics"]))
    return {**added, **value, "run_notes": value["run_notes"] + of_labels, "metrics": metrics}


def _with_traits(metric: dict[str, Any]) -> dict[str, Any]:
    options = decode_value(metric["options"]) | ({"sums": True} if "sums" in metric["derived"] else {})
    return metric | {name: encode_value(value) for name, value in traits_among(options).items()}


def _from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    if document["kind"] == "evaluation":
        return _evaluation_from_version_2(document)
    if document["kind"] == "comparison":
        return {**document, "evaluations": list(map(_evaluation_from_version_2, document["evaluations"]))}
    # The only other kind was across_datasets.
    notes = [{"record": ["Note", encode_value({"code": code, "message": text})]} for code, text in document["notes"]]
    return {**document, "run_notes": {"tuple": notes}, "versions": encode_value(document["versions"])}


def _evaluation_from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    log = document["log"] and {"is_shuffled": False, **document["log"]}
    if log and log["tuning"]:
        log["tuning"] = {"distributions": None, **log["tuning"]}
    design = {"design": {**document["design"], "seeds": encode_value(())}} if "design" in document else {}
    added = {"index": None, "on_all_rows": None, "has_truth": True, "column_names": encode_value(())}
    y = as_values(document["y"], "y") if document["y"].dtype.names else document["y"]
    return {**document, **added, "y": y, "log": log, **design}


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    if document["kind"] == "evaluation":
        return _evaluation_from_version_1(document)
    if document["kind"] == "comparison":
        is_widened = was_widened([code for code, _ in document["notes"]])
        settings = {**document["settings"], "is_widened": is_widened, "adjustment": document["settings"]["correction"]}
        pairs = [{**pair, "adjusted_low": _NAN, "adjusted_high": _NAN} for pair in document["pairs"]]
        evaluations = [_evaluation_from_version_1(one) for one in document["evaluations"]]
        return {**document, "settings": settings, "pairs": pairs, "evaluations": evaluations}
    return document


def _evaluation_from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    moved = ("best_params", "tuning", "fit_times", "predict_times", "n_fits", "are_fits_weighted")
    log = {name: document[name] for name in moved} | facts_in_notes([code for code, _ in document["run_notes"]])
    defaults = {field.name: encode_value(field.default) for field in fields(FitLog)}
    metrics = [{**one, "aggregation": "pooled" if one["pooled_because"] else "mean"} for one in document["metrics"]]
    added = {one.name: one.default for one in (*fields(Predictions), *fields(Target)) if one.default is not MISSING}
    return {"rebalanced": None, **added, **document, "log": defaults | log, "metrics": metrics}


def facts_in_notes(codes: Sequence[str]) -> dict[str, bool]:
    """Return the facts of a run that release 0.1.0 kept only as notes."""
    return {
        "has_failed_candidates": "failed_candidates" in codes,
        "has_frozen_part": "frozen_estimator" in codes,
        "splits_without_groups": "internal_cv_ignores_groups" in codes,
    }


def was_widened(codes: Sequence[str]) -> bool:
    return "widened_for_class_shares" in codes
