"""Predictions and scores as documents of plain values and arrays, which ``doc/formats.md`` describes.

Saved files and pickles both hold these. The field lists here are the format: a change takes a new version, and a step
in ``upgraded``.
"""

import pickle
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.arrays import Array, RowSet, Split
from .._data.targets import Target
from .._scoring.aggregation import Aggregation
from .._scoring.catalogue import SCORER_NAMES
from .._scoring.metric import Metric
from .._scoring.predictions import FitLog, Note, Predictions, Tuning
from .._scoring.recognise import scorer_for, scorer_name
from .._scoring.rows import Outputs
from .._scoring.scores import Scores
from .._splitters._design import Design, least_gap
from .archive import decode_value, encode_value

_PREDICTIONS = """estimator sample_weight aggregate thresholds threshold_class row_names entry_rows
    index combined_by subgroup run_has_one_scale versions has_labels"""
_TARGET = """y is_classification has_truth declared_classes groups group_names groups_are_copies periods period_names
    gap column_names"""
_DESIGN = "kind n_splits repeat_sizes n_train n_test is_ordered tests_rows_once is_stratified source seeds"
_LOG = """best_params fit_times predict_times n_fits are_fits_weighted n_features is_dummy
    has_failed_candidates has_frozen_part splits_without_groups shortcuts is_approximate models stopped_at
    calibration threshold_aim is_shuffled final_params final_threshold"""
_TUNING = """params is_sampled metric title sign inner selection merge_validation winners means deviations train_means
    fit_times predict_times distributions"""
_METRIC = "name methods sign function options own_traits n_classes is_vectorised description"
_SCORES = "by_split estimate training"
_AGGREGATION = ("aggregation", "pooled_because", "is_by_size")
_OUTPUTS = ("responses", "rebalanced", "on_all_rows")


def dump_fields(source: Any, names: str) -> dict[str, Any]:
    values = {name: getattr(source, name) for name in names.split()}
    return {
        name: value if name == "versions" or isinstance(value, np.ndarray) else encode_value(value)
        for name, value in values.items()
    }


def load_fields(document: Mapping[str, Any], names: str) -> dict[str, Any]:
    values = {name: document[name] for name in names.split()}
    return {name: value if name == "versions" else decode_value(value) for name, value in values.items()}


def dump_notes(notes: Iterable[Note]) -> list[list[str]]:
    return [[note.code, note.message] for note in notes]


def load_notes(notes: list[list[str]]) -> tuple[Note, ...]:
    return tuple(Note(*note) for note in notes)


def _dump_rows(rows: RowSet) -> Array:
    return np.frombuffer(rows.data, dtype=np.uint8 if rows.is_bitmask else "<u4")


def _load_rows(stored: Array, n: int) -> RowSet:
    rows = RowSet(stored.tobytes(), stored.dtype == np.uint8, 0).array()
    if rows.max(initial=0) >= n:
        raise ValueError("a split has rows that the target lacks")
    return RowSet.of(rows)


def dump_predictions(predictions: Predictions) -> dict[str, Any]:
    target, log = predictions.target, predictions.described().log
    return {
        **dump_fields(predictions, _PREDICTIONS),
        **dict(zip(_OUTPUTS, predictions.outputs, strict=True)),
        **dump_fields(target, _TARGET),
        "positive": target.positive,
        "splits": [[_dump_rows(rows) for rows in split] for split in predictions.splits],
        "design": dump_fields(predictions.design, _DESIGN),
        "run_notes": dump_notes(predictions.notes),
        "log": log and {**dump_fields(log, _LOG), "tuning": log.tuning and dump_fields(log.tuning, _TUNING)},
    }


def load_predictions(document: Mapping[str, Any]) -> Predictions:
    target = Target(**load_fields(document, _TARGET))
    if document.get("positive") is not None:
        target = target.with_pos_label(target.classes[document["positive"]])
    splits = [Split(*(_load_rows(rows, len(target.y)) for rows in split)) for split in document["splits"]]
    if "design" in document:
        design = Design(**load_fields(document["design"], _DESIGN))
    else:  # version 1 leaves it to be read off the splits
        is_ordered = least_gap(splits, np.arange(len(target.y))) >= 0
        design = Design.read(splits, len(target.y), document["is_stratified"], document["splitter"], (), is_ordered)
    if not all(split.test.size for split in splits) or sum(design.repeat_sizes) != len(splits):
        raise ValueError("its splits do not fit together")
    log: Any = document["log"] and {"final_params": None, "final_threshold": None, **document["log"]}
    tuning = log and log["tuning"] and Tuning(**load_fields(log["tuning"], _TUNING))
    predictions = Predictions(
        target=target,
        splits=splits,
        design=design,
        outputs=Outputs(*(document[name] for name in _OUTPUTS)),
        notes=load_notes(document["run_notes"]),
        log=log and FitLog(tuning=tuning, **load_fields(log, _LOG)),
        **load_fields(document, _PREDICTIONS),
    )
    _check_lengths(len(target.y), target.groups, target.periods, predictions.sample_weight, predictions.row_names)
    _check_lengths(len(splits), predictions.responses, predictions.best_params, log and log["fit_times"])
    for by_split in filter(None, predictions.outputs[:2]):
        for part, responses in zip(predictions.parts, by_split, strict=True):
            _check_lengths(part.size, responses["predict"], *responses.values())
    for responses in predictions.outputs.on_all_rows or []:
        _check_lengths(len(target.y), *responses.values())
    return predictions


def dump_scores(scores: Scores) -> dict[str, Any]:
    return {
        **dump_fields(scores.metric, _METRIC),
        **dump_fields(scores, _SCORES),
        "derived": scores.derived if scores.formula_inputs is None else {},
        "scorer": scorer_name(scores.metric, scores.predictions.target),
        "is_live": scores.metric.needs_estimator,
        "weights": scores.metric.sample_weight,
        **dict(zip(_AGGREGATION, scores.aggregation, strict=True)),
    }


def load_scores(document: Mapping[str, Any], predictions: Predictions) -> Scores:
    metric = Metric(
        scorer=None,
        slot=document["name"],
        needs_estimator=document["is_live"],
        metadata={} if document["weights"] is None else {"sample_weight": document["weights"]},
        **load_fields(document, _METRIC),
    )
    target = predictions.target
    name = document["scorer"] if "scorer" in document else scorer_name(metric, target)  # before version 4
    if name in SCORER_NAMES:
        metric = replace(metric, scorer=scorer_for(name, target.classes.tolist(), target.pos_label))
    aggregation = Aggregation(*(document[key] for key in _AGGREGATION if key in document))
    stored = load_fields(document, _SCORES)
    scores = Scores(predictions, metric, aggregation=aggregation, derived=dict(document["derived"]), **stored)
    _check_lengths(len(predictions.target.y), metric.sample_weight)
    _check_lengths(len(predictions.splits), scores.by_split)
    return scores


def _check_lengths(n: int, *columns: Any) -> None:
    if any(column is not None and len(column) != n for column in columns):
        raise ValueError("its arrays do not fit together")


def pickles(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def objects_of(predictions: Predictions, scores: Mapping[str, Scores]) -> dict[str, Any]:
    """Return those of the user's target, settings and scorers that can be pickled, as a lambda cannot."""
    settings = [predictions.best_params, predictions.tuning and predictions.tuning.params]
    final = predictions.log and predictions.log.final_params
    return {
        "y": predictions.target.given if pickles(predictions.target.given) else None,
        "settings": settings if pickles(settings) else None,
        "final_params": final if pickles(final) else None,
        "scorers": {name: (one.metric.scorer, one.metric.metadata, one.metric.key) for name, one in scores.items()},
    }


def predictions_with(objects: Mapping[str, Any], predictions: Predictions) -> Predictions:
    log = predictions.log
    if log is not None and objects["settings"] is not None:
        best_params, params = objects["settings"]
        log = replace(log, best_params=best_params, tuning=log.tuning and replace(log.tuning, params=params))
    if log is not None and objects.get("final_params"):
        log = replace(log, final_params=objects["final_params"])
    return replace(predictions, target=replace(predictions.target, given=objects["y"]), log=log)


def scores_with(objects: Mapping[str, Any], scores: Scores) -> Scores:
    scorer, metadata, key = objects["scorers"][scores.metric.name]
    metric = replace(scores.metric, scorer=scorer or scores.metric.scorer, metadata=metadata, key=key)
    return replace(scores, metric=metric)
