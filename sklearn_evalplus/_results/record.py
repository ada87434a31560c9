"""The facts of one estimator's evaluation, from which every score, interval and note is derived."""

import platform
from dataclasses import dataclass
from typing import Any

import numpy
import scipy
import sklearn

from .._data import Array, Pair, Responses, RowSet, Target
from .._splitters._design import Design
from .._version import __version__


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


@dataclass(frozen=True, eq=False)
class Record:
    estimator: str
    target: Target
    sample_weight: Array | None
    pairs: list[Pair]
    design: Design
    aggregate: str
    responses: list[Responses]
    best_params: list[dict[str, Any]]
    tuning: Tuning | None
    fit_times: Array
    predict_times: Array
    n_fits: int
    notes: tuple[Note, ...]  # those that only the run could see
    versions: dict[str, str]

    @property
    def parts(self) -> list[RowSet]:
        return [pair.test for pair in self.pairs]

    @property
    def tested_rows(self) -> Array:
        tested = numpy.zeros(len(self.target.y), dtype=bool)
        for part in self.parts:
            tested[part.array()] = True
        return numpy.flatnonzero(tested)


def library_versions() -> dict[str, str]:
    return {
        "sklearn_evalplus": __version__,
        "scikit-learn": sklearn.__version__,
        "NumPy": numpy.__version__,
        "SciPy": scipy.__version__,
        "Python": platform.python_version(),
    }
