"""Two questions that repeat a whole procedure: is it above chance, and would more data help?"""

from os import PathLike
from typing import Any

import numpy as np

from .._data import as_column
from .._nested_cv.prepare import prepare
from .._nested_cv.procedure import Goals
from .._nested_cv.search import Search
from .._nested_cv.variations import Shuffle, run_permutations, run_sizes
from .._report.permutation import permutation_notes
from .._results.learning_curve import LearningCurveResult
from .._results.permutation import PermutationResult
from .._splitters._draw import check_plan_size
from .._validation import check_count, check_option


def permutation_test(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    n_permutations: int = 999,
    scoring: Any = None,
    cv: Any = "auto",
    shuffle: str = "auto",
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: bool | str = "auto",
    checkpoint: str | PathLike[str] | None = None,
) -> PermutationResult:
    """Test whether a procedure scores above chance, by repeating all of it on permuted targets.

    A target that is constant within each group is permuted between whole groups; any other, within each group. The
    mean weight of the rows with each target moves with that target, so weights may balance the classes.

    Parameters
    ----------
    estimator : estimator, pair, search or dict
        Anything that :func:`compare_estimators` takes as an entry. Its tuning is repeated for each permutation.
    X, y, groups, sample_weight
        As in ``NestedCrossValidator.fit``.
    n_permutations : int, default=999
        The least possible p-value is ``1 / (n_permutations + 1)``.
    scoring : str or callable, optional
        The metric. By default a search's own, or else the estimator's ``score``. Of several, the main one is tested.
    cv : int, splitter or list of splits, default="auto"
        As in :class:`NestedCrossValidator`. ``"auto"`` is the estimator's own ``cv`` if it is one of those and has one,
        and otherwise 5 folds.
    shuffle : {"auto", "free", "within_folds"}, default="auto"
        ``"free"`` shuffles across the folds, and draws stratified splits again; ready-made splits move with the
        targets. ``"within_folds"`` keeps the splits and shuffles inside each fold. ``"auto"`` takes that for ready-made
        splits, if it leaves enough distinct permutations.
    n_jobs, random_state, progress, checkpoint
        As in :class:`NestedCrossValidator`. ``random_state`` also seeds the permutations.

    Returns
    -------
    PermutationResult
        With ``score``, ``null_scores``, ``pvalue``, ``evaluation`` and ``notes``.

    References
    ----------
    Ojala, M. and Garriga, G. C. (2010). Permutation tests for studying classifier performance. Journal of Machine
    Learning Research 11.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import permutation_test
    >>> X, y = load_iris(return_X_y=True)
    >>> permutation_test(GaussianNB(), X, y, n_permutations=19).pvalue
    0.05
    """
    check_count("n_permutations", n_permutations, 1)
    check_option("shuffle", shuffle, ["auto", "free", "within_folds"])
    search, is_default = Search.of(estimator), isinstance(cv, str) and cv == "auto"
    run = prepare(
        {search.name: search},
        X,
        y,
        groups=groups,
        sample_weight=sample_weight,
        scoring=scoring,
        goals=Goals(varies_rows=True),
        default_cv=5 if is_default else None,
        cv=None if is_default else cv,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
        checkpoint=checkpoint,
    )
    (procedure,) = run.procedures
    tuning = procedure.tuning_metric
    next((one for one in run.metrics if one.slot == tuning.slot), run.metrics[0]).require_direction("be tested")
    n_fits = len(procedure.outer.splits) + len(procedure.candidates) * sum(map(len, procedure.inner or []))
    check_plan_size(n_permutations * n_fits, f"A test with {n_permutations:,} permutations")
    chosen = Shuffle.choose(shuffle, run)
    evaluation, null_scores, causes = run_permutations(run, chosen, n_permutations)
    notes = tuple(permutation_notes(chosen.permutations, null_scores, procedure.outer.design, causes))
    return PermutationResult(
        evaluation,
        null_scores,
        chosen.permutations.scheme,
        notes,
        "within_folds" if chosen.permutations.is_within_folds else "free",
    )


def evaluate_learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    train_sizes: Any = (0.1, 0.25, 0.5, 0.75, 1.0),
    groups: Any = None,
    sample_weight: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: bool | str = "auto",
    checkpoint: str | PathLike[str] | None = None,
) -> LearningCurveResult:
    """Evaluate a procedure on nested, stratified subsets of whole groups from each training set. The test rows stay.

    Parameters
    ----------
    estimator : estimator, pair, search or dict
        Anything that :func:`compare_estimators` takes as an entry. Its tuning is repeated for each size.
    X, y, groups, sample_weight
        As in ``NestedCrossValidator.fit``.
    train_sizes : array-like, default=(0.1, 0.25, 0.5, 0.75, 1.0)
        Shares of each training set, or numbers of rows if they are all integers. Each is met as nearly as whole groups
        allow, and sizes that give the same subsets count once.
    scoring, cv
        As in :class:`NestedCrossValidator`. By default the estimator's own, if it is one of those.
    n_jobs, random_state, progress, checkpoint
        As in :class:`NestedCrossValidator`. ``random_state`` also seeds the subsets.

    Returns
    -------
    LearningCurveResult
        With ``sizes``, ``evaluations`` and ``notes``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import evaluate_learning_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> evaluate_learning_curve(GaussianNB(), X, y, train_sizes=[0.25, 1.0], cv=5).sizes
    array([ 30., 120.])
    """
    search = Search.of(estimator)
    run = prepare(
        {search.name: search},
        X,
        y,
        groups=groups,
        sample_weight=sample_weight,
        scoring=scoring,
        goals=Goals(varies_rows=True),
        cv=cv,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
        checkpoint=checkpoint,
    )
    n_train = min(split.train.size for split in run.procedures[0].outer.splits)
    sizes = np.unique(as_column(train_sizes, "train_sizes"))
    check_count("The number of train_sizes", len(sizes), 0, 1000)
    most = 1 if sizes.dtype.kind == "f" else n_train
    if sizes.dtype.kind not in "iuf" or not len(sizes) or sizes[0] <= 0 or sizes[-1] > most:
        raise ValueError(
            f"train_sizes must be shares above 0 and up to 1.0, or integers up to {n_train}, the size of the smallest "
            f"training set; got {train_sizes!r}."
        )
    return LearningCurveResult(tuple(run_sizes(run, sizes)))
