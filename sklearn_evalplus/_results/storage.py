"""Results to and from the documents of the saved format, which ``doc/formats.md`` describes.

The field lists here are that format. Changing one takes a new format version and a migration.
"""

from os import PathLike
from typing import Any

import numpy as np

from .._data import Array, Pair, RowSet, Target
from .._inference.pairs import PairResult
from .._scoring.metric import Metric
from .._splitters._design import Design
from .._store.archive import damaged, read_archive, write_archive
from .._store.encoding import decode_value, encode_value
from .._store.predictions import Note, Record, Tuning
from .._store.scores import Scored
from .._validation import check_count
from .across_datasets import DatasetComparison
from .comparison import Comparison, Settings
from .evaluation import Evaluation

Result = Evaluation | Comparison | DatasetComparison

_RECORD = """estimator sample_weight are_fits_weighted aggregate responses best_params fit_times predict_times n_fits
    versions n_features is_dummy"""
_TUNING = """params is_sampled metric title sign inner selection merge_validation winners means deviations train_means
    fit_times predict_times"""
_METRIC = "name methods is_live sign function options n_classes is_vectorised description"
_SCORED = "by_split estimate pooled_because training derived"
_SETTINGS = "metric test baseline correction confidence_level"
_PAIR = "a b difference low high statistic pvalue adjusted_pvalue method df"
_ACROSS = (
    "scores dataset_names estimator_names _title _sign _baseline _correction _confidence_level _provenance _versions"
)
_ADDED_IN_VERSION_2 = {"group_names": None, "n_features": None, "is_dummy": False}
_HOLD_ARRAYS = ("responses", "derived", "versions", "_versions")


def save_result(result: Result, path: str | PathLike[str]) -> None:
    if isinstance(result, Evaluation):
        write_archive({"kind": "evaluation", **_dump_evaluation(result)}, path)
    elif isinstance(result, Comparison):
        document = {
            "evaluations": [{"name": name, **_dump_evaluation(one)} for name, one in result._evaluations.items()],
            "settings": _dump(result._settings, _SETTINGS),
            "pairs": [_dump(pair, _PAIR) for pair in result.pairs],
            "notes": _dump_notes(result._test_notes),
        }
        write_archive({"kind": "comparison", **document}, path)
    else:
        write_archive(
            {"kind": "across_datasets", **_dump(result, _ACROSS), "notes": _dump_notes(result._run_notes)}, path
        )


def load_result(path: str | PathLike[str], *, max_bytes: int = 2**30) -> Any:
    """Read a result that ``save`` wrote, in this or any earlier release. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The file.
    max_bytes : int, default=2**30
        The largest unpacked size to accept.

    Returns
    -------
    Evaluation, Comparison, or the result of :func:`compare_across_datasets`
        Estimators and functions among the parameters come back as their descriptions.

    Raises
    ------
    sklearn_evalplus.exceptions.StorageError
        If the file is truncated, foreign, too large, or from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn_evalplus import compare_across_datasets, load_result
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     compare_across_datasets({"a": [0.9, 0.8], "b": [0.7, 0.6]}).save(f"{folder}/ranks.zip")
    ...     load_result(f"{folder}/ranks.zip").mean_ranks
    {'a': 1.0, 'b': 2.0}
    """
    check_count("max_bytes", max_bytes, 1)
    document = read_archive(path, max_bytes)
    try:
        return {"evaluation": _load_evaluation, "comparison": _load_comparison, "across_datasets": _load_across}[
            document["kind"]
        ](document)
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise damaged(path, error) from error


def _dump(source: Any, names: str) -> dict[str, Any]:
    values = {name: getattr(source, name) for name in names.split()}
    return {
        name.lstrip("_"): value if name in _HOLD_ARRAYS or isinstance(value, np.ndarray) else encode_value(value)
        for name, value in values.items()
    }


def _load(document: dict[str, Any], names: str) -> dict[str, Any]:
    values = {name: document[name.lstrip("_")] for name in names.split()}
    return {name: value if name in _HOLD_ARRAYS else decode_value(value) for name, value in values.items()}


def _dump_notes(notes: tuple[Note, ...]) -> list[list[str]]:
    return [[note.code, note.message] for note in notes]


def _load_notes(notes: list[list[str]]) -> tuple[Note, ...]:
    return tuple(Note(*note) for note in notes)


def _dump_rows(rows: RowSet) -> Array:
    return np.frombuffer(rows.data, dtype=np.uint8 if rows.is_bitmask else "<u4")


def _load_rows(stored: Array, n: int) -> RowSet:
    rows = RowSet(stored.tobytes(), stored.dtype == np.uint8, 0).array()
    if not len(rows) or rows.max() >= n:
        raise ValueError("a split has rows that the target lacks")
    return RowSet.of(rows)


def _dump_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    record, notes = evaluation._record.described(), evaluation.notes
    scored = [one.detached() for one in evaluation._scored.values()]
    return {
        **_dump(record, _RECORD),
        "y": record.target.y,
        "is_classification": record.target.is_classification,
        "groups": record.target.groups,
        "group_names": record.target.group_names,
        "splits": [[_dump_rows(rows) for rows in pair] for pair in record.pairs],
        "is_stratified": record.design.is_stratified,
        "splitter": record.design.source,
        "tuning": record.tuning and _dump(record.tuning, _TUNING),
        "run_notes": _dump_notes(record.notes),
        "notes": _dump_notes(notes),
        "main_metric": evaluation._main,
        "metrics": [{**_dump(s.metric, _METRIC), "weights": s.metric.weights, **_dump(s, _SCORED)} for s in scored],
    }


def _load_evaluation(document: dict[str, Any]) -> Evaluation:
    document = _ADDED_IN_VERSION_2 | document
    target = Target(document["y"], document["is_classification"], document["groups"], None, document["group_names"])
    n = len(target.y)
    pairs = [Pair(*(_load_rows(rows, n) for rows in pair)) for pair in document["splits"]]
    record = Record(
        target=target,
        pairs=pairs,
        design=Design.read(pairs, target, document["is_stratified"], document["splitter"]),
        tuning=document["tuning"] and Tuning(**_load(document["tuning"], _TUNING)),
        notes=_load_notes(document["run_notes"]),
        **_load(document, _RECORD),
    )
    scored = {}
    for entry in document["metrics"]:
        weights = {} if entry["weights"] is None else {"sample_weight": entry["weights"]}
        metric = Metric(scorer=None, slot=entry["name"], metadata=weights, **_load(entry, _METRIC))
        scored[metric.name] = Scored(record, metric, **_load(entry, _SCORED))
    _check_shapes(record, list(scored.values()))
    return Evaluation(record, scored, scored[document["main_metric"]].metric.name, [_load_notes(document["notes"])])


def _check_shapes(record: Record, scored: list[Scored]) -> None:
    by_row = [record.target.groups, record.sample_weight, *(one.metric.weights for one in scored)]
    by_split: list[Any] = [record.responses, record.best_params, record.fit_times, *(one.by_split for one in scored)]
    is_sound = (
        all(column is None or len(column) == len(record.target.y) for column in by_row)
        and all(len(column) == len(record.pairs) for column in by_split)
        and all(
            len(response) == part.size
            for part, responses in zip(record.parts, record.responses, strict=True)
            for response in (responses["predict"], *responses.values())
        )
    )
    if not is_sound:
        raise ValueError("its arrays do not fit together")


def _load_comparison(document: dict[str, Any]) -> Comparison:
    return Comparison(
        {entry["name"]: _load_evaluation(entry) for entry in document["evaluations"]},
        Settings(**_load(document["settings"], _SETTINGS)),
        tuple(PairResult(**_load(pair, _PAIR)) for pair in document["pairs"]),
        _load_notes(document["notes"]),
        {},
    )


def _load_across(document: dict[str, Any]) -> DatasetComparison:
    result = DatasetComparison(**_load(document, _ACROSS), _run_notes=_load_notes(document["notes"]))
    if result.scores.shape != (len(result.dataset_names), len(result.estimator_names)):
        raise ValueError("its arrays do not fit together")
    return result
