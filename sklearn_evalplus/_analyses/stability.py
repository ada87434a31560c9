"""How much does a score depend on which training rows were drawn?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.arrays import Array, Split, Table, read_only
from .._data.targets import Dataset, Target
from .._report.format import Block, format_estimate
from .._report.methods import resampling_sentences
from .._report.wording import directed_title
from .._results.base import Result
from .._scoring.predictions import Note
from .._search.collect import collect, run_all
from .._search.prepare import prepare
from .._search.search import RANDOM_STATE, Search
from .._splitters._base import Layout, assign_holdout, check_sizes
from .._splitters._draw import check_split_count
from .._splitters._kfold import BootstrapSplit
from .._validation import check_count, check_option
from ..exceptions import EvaluationError

_LEFT_OUT = 0.2


@dataclass(frozen=True, eq=False, repr=False)
class StabilityResult(Result, kind="stability"):
    """The spread over training sets, from :func:`resampling_stability`.

    Scores are signed so that greater is better.

    Attributes
    ----------
    scores : ndarray of shape (n_resamples,)
        Each model's score on the one test part.
    mean, std : float
        Their mean and sample standard deviation. That leaves out the test part's own noise, so it shows stability
        and is not a standard error.
    test_rows : ndarray
        The positions of the test part.
    """

    scores: Array
    mean: float
    std: float
    method: str
    test_rows: Array
    notes: tuple[Note, ...]
    _title: str
    _sign: int
    _procedure: tuple[str, ...] = ()  # sentences on the data and the tuning

    def _summary(self) -> list[Block]:
        return [
            f"{len(self.scores)} training sets by {self.method}, {len(self.test_rows)} test rows: {self._title} "
            f"{format_estimate(self._sign * self.mean)}, standard deviation {format_estimate(self.std)}"
        ]

    def _frame(self) -> Table:
        return {"resample": np.arange(len(self.scores)), "score": self.scores}

    def _methods(self) -> list[str]:
        return [
            f"We set {len(self.test_rows)} test rows aside, drew {len(self.scores)} training sets from the rest (by "
            f"{self.method}), and report the mean and standard deviation of their models' {self._title} on those rows.",
            *self._procedure,
        ]


def resampling_stability(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    method: str = "bootstrap",
    n_resamples: int = 100,
    test_size: float = 0.2,
    scoring: Any = None,
    pos_label: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = RANDOM_STATE,
) -> StabilityResult:
    """Set one test part aside, retrain on many training sets drawn from the rest, and score each model on that part.

    Parameters
    ----------
    estimator : estimator, (estimator, param_grid) pair, search object or NestedCrossValidator
        Tuning is repeated inside each training set, with the copies of a row kept on one side.
    X, y, groups, sample_weight
        As in ``NestedCrossValidator.fit``.
    method : {"bootstrap", "subsample", "downsample", "upsample"}, default="bootstrap"
        Draw with replacement, leave a random fifth out, or make the classes equally large by dropping or copying
        rows. The first two draw whole groups.
    n_resamples : int, default=100
        The number of training sets.
    test_size : float or int, default=0.2
        A fraction or a row count. The test part is never resampled.
    scoring : str or scorer, optional
        One metric.
    pos_label, n_jobs, random_state
        As in :class:`NestedCrossValidator`. ``random_state`` seeds the draws.

    Returns
    -------
    StabilityResult

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import resampling_stability
    >>> resampling_stability(GaussianNB(), *load_iris(return_X_y=True), n_resamples=20).scores.shape
    (20,)
    """
    check_option("method", method, ["bootstrap", "subsample", "downsample", "upsample"])
    check_count("n_resamples", n_resamples, 2)
    check_sizes(test_size=test_size)
    search = Search.of(estimator)

    def resample(data: Dataset, seed: int) -> list[Split]:
        check_split_count(n_resamples, 8 * data.n, "Resampling")  # a drawn row takes more room than a mask
        target, rng = data.target, np.random.default_rng(seed)
        if method in ("downsample", "upsample") and not target.n_classes:
            raise ValueError(
                f'method={method!r} balances classes, so it needs a classifier. Use "bootstrap" or "subsample".'
            )
        layout = Layout.of(target)
        is_test = assign_holdout(layout, {"test_size": test_size}, rng) == 1
        rest, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
        return [Split.of(rest[rows], test) for rows in _training_sets(method, n_resamples, layout.subset(rest), rng)]

    settings = {"pos_label": pos_label, "n_jobs": n_jobs, "random_state": random_state}
    run = prepare(search, X, y, groups, sample_weight, scoring, resample=resample, **settings)
    test = run.procedures[0].outer.splits[0].test.array()
    _check_test_part(run.data.target, test, run.only_metric.is_class_wise)
    evaluation = collect(run, run_all(run))[search.name]
    scores = next(iter(evaluation._scores.values()))
    if np.isnan(scores.by_split).any():
        raise EvaluationError(f"{scores.metric.name!r} is undefined for some of the models. Use another metric.")
    caution = Note(
        "not_a_standard_error",
        "The spread shows stability only: it leaves out the test part's own noise. "
        "For an interval, use NestedCrossValidator.",
    )
    values, notes = read_only(scores.by_split), (caution, *scores.predictions.notes)
    words = directed_title(scores.metric), scores.metric.sign, resampling_sentences(scores.predictions)
    return StabilityResult(
        values, float(values.mean()), float(values.std(ddof=1)), method, read_only(test), notes, *words
    )


def _check_test_part(target: Target, test: Array, is_class_wise: bool) -> None:
    if is_class_wise and not target.class_counts(test).all():
        label = target.classes[target.class_counts(test).argmin()].item()
        raise ValueError(f"The test part has no rows of class {label!r}, which the metric needs. Raise test_size.")


def _training_sets(method: str, count: int, layout: Layout, rng: np.random.Generator) -> Iterator[Array]:
    if method == "bootstrap":
        splitter = BootstrapSplit(count, random_state=int(rng.integers(2**31)))
        yield from (drawn for drawn, _ in splitter.split(*layout.as_arguments()))
    elif method == "subsample":
        yield from (np.flatnonzero(assign_holdout(layout, {"left out": _LEFT_OUT}, rng) == 0) for _ in range(count))
    else:
        assert layout.strata is not None
        classes = [np.flatnonzero(layout.strata == code) for code in range(layout.strata.max() + 1)]
        size = (min if method == "downsample" else max)(map(len, classes))
        for _ in range(count):
            drawn = [
                np.append(rng.permutation(rows)[:size], rng.choice(rows, max(size - len(rows), 0))) for rows in classes
            ]
            yield np.sort(np.concatenate(drawn))
