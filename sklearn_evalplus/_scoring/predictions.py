"""The facts of one estimator's evaluation, from which every score, interval and note is derived."""

import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy
import sklearn

from .._data.arrays import Array, Responses, RowSet, Split
from .._data.targets import Target
from .._io.archive import described
from .._splitters._design import Design
from .._version import __version__
from .metric import Metric
from .rows import Outputs, TestRows


@dataclass(frozen=True)
class Note:
    """What a careful reviewer would say of a result: a stable ``code``, and a ``message`` with the remedy."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, eq=False)
class Tuning:
    """What the inner loops found. The tables are outer splits by candidates, and hold signed scores."""

    params: list[dict[str, Any]]
    is_sampled: bool
    metric: str  # its name, if it is also one of the evaluation's metrics; otherwise empty
    title: str
    sign: int
    inner: str  # the inner splits, in words
    selection: str
    merge_validation: bool
    winners: Array
    means: Array
    deviations: Array
    train_means: Array  # NaN unless training scores were asked for
    fit_times: Array
    predict_times: Array
    distributions: dict[str, str] | None = None  # in words, by the name of a sampled parameter, after any family's

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for params in self.params for name in params))


@dataclass(frozen=True, eq=False)
class FitLog:
    """What a run of ours knows of the fits behind its predictions."""

    best_params: list[dict[str, Any]]  # by split, as are the times
    tuning: Tuning | None
    fit_times: Array
    predict_times: Array
    n_fits: int
    are_fits_weighted: bool
    n_features: int | None = None
    is_dummy: bool = False  # a baseline that is meant to be poor
    has_failed_candidates: bool = False
    has_frozen_part: bool = False
    splits_without_groups: bool = False  # only in results of releases before 0.4.0: a step's folds parted groups
    shortcuts: Sequence[Sequence[Any]] = ()  # the rows of ``Evaluation.shortcuts``
    is_approximate: bool = False  # whether the tuning took a shortcut that is not exact
    models: dict[str, str] | None = None  # the steps of each family in words; one estimator has the name ""
    stopped_at: Sequence[int | None] = ()  # by split, the best iteration of an early stopping
    calibration: str | None = None
    threshold_aim: str = ""
    is_shuffled: bool = False  # whether the rows are known to have been dealt to the folds at random
    final_params: dict[str, Any] | None = None  # of the model that was refitted on all rows, if there is one
    final_threshold: float | None = None

    @property
    def families(self) -> list[str]:
        return [name for name in self.models or () if name]

    def of_splits(self, positions: Sequence[int]) -> "FitLog":
        def picked(source: Any, names: str) -> Any:
            return replace(source, **{name: _picked(getattr(source, name), positions) for name in names.split()})

        tuning = self.tuning and picked(self.tuning, "winners means deviations train_means fit_times predict_times")
        log: FitLog = picked(replace(self, tuning=tuning), "best_params fit_times predict_times stopped_at")
        return log

    def described(self) -> "FitLog":
        """Return a copy with descriptions in place of the estimators and functions among the parameters."""
        candidates = self.tuning.params if self.tuning else []
        *settings, final = described([*candidates, *self.best_params, self.final_params or {}])
        tuning = self.tuning and replace(self.tuning, params=settings[: len(candidates)])
        return replace(
            self, tuning=tuning, best_params=settings[len(candidates) :], final_params=self.final_params and final
        )


@dataclass(frozen=True, eq=False)
class Predictions:
    """What one estimator gave on the test rows of each split."""

    estimator: str  # its name
    target: Target
    sample_weight: Array | None
    splits: list[Split]
    design: Design
    aggregate: str
    outputs: Outputs
    versions: dict[str, str]
    notes: tuple[Note, ...] = ()  # those that only the run could see
    log: FitLog | None = None
    thresholds: Array | None = None  # by split, if the labels came from known ones
    threshold_class: int = 1  # the position of the class whose score they are compared with
    row_names: Array | None = None
    entry_rows: Array | None = None  # the row of each line of the user's table, if that is not its position
    index: Array | None = None  # a hash of each line's entry in a pandas index, if the data had one
    combined_by: str = ""  # "mean", "vote" or "mean and vote", if each row stands for a group
    subgroup: str | None = None  # the label, if only its rows are kept in the test parts
    run_has_one_scale: bool = False  # for a subgroup: whether the whole run's models score on one scale
    has_labels: bool = True  # if not, "predict" has only the signs of scores that are all on one side of 0

    @property
    def responses(self) -> Sequence[Responses]:
        return self.outputs.on_test_rows

    @cached_property
    def _views(self) -> dict[int, tuple[Array | None, TestRows]]:
        return {}

    def test_rows(self, sample_weight: Array | None) -> TestRows:
        """Return the view of the test rows under a metric's weights."""
        if id(sample_weight) not in self._views:
            view = TestRows.of(self.target, self.splits, sample_weight, self.outputs, self.design)
            self._views[id(sample_weight)] = sample_weight, view
        return self._views[id(sample_weight)][1]

    def rows_for(self, metric: Metric) -> TestRows:
        return self.test_rows(metric.sample_weight)

    def take(self, places: Mapping[int, Array | slice], design: Design) -> "Predictions":
        """Return only some splits, in this order. ``places`` has the positions to keep in each one's test part."""
        splits = [Split(self.splits[i].train, RowSet.of(self.splits[i].test.array()[own])) for i, own in places.items()]
        thresholds, log = _picked(self.thresholds, list(places)), self.log and self.log.of_splits(list(places))
        return replace(
            self, splits=splits, design=design, outputs=self.outputs.take(places), thresholds=thresholds, log=log
        )

    def mapped(self, function: Callable[[int, Any, Responses], Responses], target: Target) -> "Predictions":
        """Return the predictions of another target. The function gets a split's position, rows and their responses."""
        return replace(self, target=target, outputs=self.outputs.map(function, self.parts))

    @property
    def described_rows(self) -> Array:
        """The rows that the printed text counts: all labelled rows of a run of ours, and otherwise the tested ones."""
        is_whole_run = self.log is not None and self.subgroup is None
        return np.flatnonzero(self.target.is_labelled) if is_whole_run else self.test_rows(self.sample_weight).distinct

    def require_labels(self, what: str) -> None:
        if not self.has_labels:
            raise ValueError(
                f"{what} needs predicted labels, and y_score gives none, since all of it lies on one side of 0. Pass "
                'your labels as y_pred, or probabilities as y_proba; or use a metric of scores, such as "roc_auc".'
            )

    @property
    def row_word(self) -> str:
        return "groups" if self.combined_by else self.target.kind.row_word

    @property
    def unit_word(self) -> str:
        if self.target.periods is not None and self.target.periods.max() + 1 < len(self.target.y):
            return "periods"
        return self.row_word if self.target.groups is None else self.group_word

    @property
    def group_word(self) -> str:
        return "distinct rows" if self.target.groups_are_copies else "groups"

    def thresholds_by_scale(self) -> dict[str, Array]:
        """Return the thresholds by the name of their scale. Splits whose model has the other scale get NaN."""
        if self.thresholds is None:
            return {}
        is_probability = np.array(["predict_proba" in responses for responses in self.responses])
        if is_probability.all() or not is_probability.any():
            return {"": self.thresholds}
        return {
            " on probabilities": np.where(is_probability, self.thresholds, np.nan),
            " on decision values": np.where(is_probability, np.nan, self.thresholds),
        }

    @property
    def tuning(self) -> Tuning | None:
        return self.log.tuning if self.log else None

    @property
    def best_params(self) -> list[dict[str, Any]]:
        return self.log.best_params if self.log else [{} for _ in self.splits]

    @property
    def final_params(self) -> dict[str, Any] | None:
        return self.log.final_params if self.log else None

    @property
    def is_tuned(self) -> bool:
        return self.tuning is not None or any(self.best_params)

    def with_tuning_metric(self, name: str, title: str | None = None) -> "Predictions":
        """Return a copy that names the metric which tuned; an empty name means that the result does not report it."""
        if self.log is None or self.log.tuning is None:
            return self
        tuning = replace(self.log.tuning, metric=name, title=title or self.log.tuning.title)
        return replace(self, log=replace(self.log, tuning=tuning))

    def described(self) -> "Predictions":
        return replace(self, log=self.log and self.log.described())

    @property
    def parts(self) -> list[RowSet]:
        return [split.test for split in self.splits]

    @property
    def splits_of_one_seed(self) -> list[Split]:
        return self.splits[: len(self.splits) // max(len(self.design.seeds), 1)]


def _picked(by_split: Any, positions: Sequence[int]) -> Any:
    if by_split is None or not len(by_split):
        return by_split
    return by_split[list(positions)] if isinstance(by_split, np.ndarray) else [by_split[i] for i in positions]


def library_versions() -> dict[str, str]:
    return {
        "sklearn_evalplus": __version__,
        "scikit-learn": sklearn.__version__,
        "NumPy": np.__version__,
        "SciPy": scipy.__version__,
        "Python": platform.python_version(),
    }
