"""A confusion matrix and the measures that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.arrays import Array, as_column, read_only
from .._report.format import TextTable
from . import _counts
from ._classification import check_alpha
from ._counts import count_all_labels, is_labelled_table


@dataclass(frozen=True, eq=False, init=False, repr=False)
class ConfusionMatrix:
    """Counts of true against predicted classes. Print it to see raw and normalised measures side by side.

    Measures by class are arrays in the order of ``labels``.

    Parameters
    ----------
    counts : array-like of shape (n_classes, n_classes)
        True classes in rows, predicted classes in columns. A pandas table is read by its labels.
    labels : array-like of shape (n_classes,), optional
        The names of the classes; 0, 1, ... by default.

    Examples
    --------
    >>> from sklearn_evalplus.metrics import ConfusionMatrix
    >>> matrix = ConfusionMatrix([[700, 300], [10, 90]])
    >>> round(matrix.accuracy, 3), round(matrix.uar, 3), matrix.normalized().precision
    (0.718, 0.8, array([0.875, 0.75 ]))
    """

    counts: Array
    labels: Array

    def __init__(self, counts: Any, labels: Any = None) -> None:
        if is_labelled_table(counts):
            named = list(dict.fromkeys([*counts.index, *counts.columns]))
            labels = as_column(named if labels is None else labels, "labels")
            if not set(named) <= set(labels.tolist()):
                raise ValueError(f"labels must hold the table's own labels, {named}; got {labels.tolist()}.")
            counts = counts.reindex(index=labels, columns=labels, fill_value=0)
        matrix = np.array(counts, dtype=float)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"counts must be a square matrix; got shape {matrix.shape}.")
        if not np.isfinite(matrix).all() or (matrix < 0).any() or not matrix.any():
            raise ValueError("counts must be finite, not negative, and not all zero.")
        labels = np.arange(len(matrix)) if labels is None else as_column(labels, "labels")
        if len(labels) != len(matrix) or len(set(labels.tolist())) != len(matrix):
            raise ValueError(f"labels must name each of the {len(matrix)} classes once; got {labels.tolist()}.")
        whole = (matrix == matrix.round()).all()
        object.__setattr__(self, "counts", read_only(matrix.astype(np.int64) if whole else matrix))
        object.__setattr__(self, "labels", read_only(labels))

    @classmethod
    def from_predictions(
        cls, y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None
    ) -> "ConfusionMatrix":
        """Count true against predicted labels. ``labels`` sets their order, and may add absent classes.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
            True and predicted labels.
        labels : array-like, optional
            Every class; by default the sorted labels of the data.
        sample_weight : array-like of shape (n_samples,), optional
            Row weights.

        Returns
        -------
        ConfusionMatrix
        """
        return cls(*count_all_labels(y_true, y_pred, labels, sample_weight))

    @property
    def _tally(self) -> _counts.Counts:
        return _counts.Counts.from_matrix(self.counts.astype(float))

    @property
    def accuracy(self) -> float:
        """The classification rate, which is the share of rows predicted rightly."""
        return float(_counts.accuracy(self._tally))

    @property
    def error(self) -> float:
        """The share of rows predicted wrongly."""
        return 1 - self.accuracy

    @property
    def uar(self) -> float:
        """The mean recall of the classes that have rows."""
        return float(_counts.uar(self._tally))

    @property
    def tp(self) -> Array:
        """Each class's true positives."""
        return self.counts.diagonal()

    @property
    def fp(self) -> Array:
        """Each class's false positives."""
        return np.asarray(self.counts.sum(axis=0) - self.tp)

    @property
    def fn(self) -> Array:
        """Each class's false negatives."""
        return np.asarray(self.counts.sum(axis=1) - self.tp)

    @property
    def tn(self) -> Array:
        """Each class's true negatives."""
        return np.asarray(self.counts.sum() - self.tp - self.fp - self.fn)

    @property
    def recall(self) -> Array:
        """Each class's ``TP / (TP + FN)``; NaN for a class without rows."""
        return _counts.divide(*_counts.ratio_terms(self._tally, "recall"))

    @property
    def precision(self) -> Array:
        """Each class's ``TP / (TP + FP)``; 0, as in scikit-learn, for a class that has rows but is never predicted."""
        tally = self._tally
        return np.where(tally.present, _counts.divide(*_counts.ratio_terms(tally, "precision"), 0.0), np.nan)

    @property
    def specificity(self) -> Array:
        """Each class's ``TN / (TN + FP)``."""
        return _counts.divide(*_counts.ratio_terms(self._tally, "specificity"))

    def f_alpha(self, alpha: float = 1.0) -> Array:
        """Return each class's F-alpha; ``alpha`` is how many times as much recall counts as precision.

        Parameters
        ----------
        alpha : float, default=1.0
            The weight of recall.

        Returns
        -------
        ndarray of shape (n_classes,)
            NaN for a class that is neither present nor predicted.
        """
        check_alpha(alpha)
        tally = self._tally
        return np.where(tally.present, _counts.divide(*_counts.ratio_terms(tally, "f", alpha), 0.0), np.nan)

    def normalized(self) -> "ConfusionMatrix":
        """Return the matrix with each row scaled to sum to 1.

        Its precision and F-alpha describe a population with equally large classes, not the real one.

        Returns
        -------
        ConfusionMatrix
            A new matrix of shares.
        """
        return ConfusionMatrix(_counts.divide(self.counts, self.counts.sum(axis=1, keepdims=True), 0.0), self.labels)

    def __repr__(self) -> str:
        return f"ConfusionMatrix({self.counts.tolist()}, labels={self.labels.tolist()})"

    def __str__(self) -> str:
        names = [str(label) for label in self.labels]
        digits = 0 if self.counts.dtype.kind == "i" else 1 if self.counts.max() > 1 else 3
        cells = [[name, *(f"{count:.{digits}f}" for count in self.counts[i])] for i, name in enumerate(names)]
        balanced = self.normalized()
        columns = [(m.recall, m.precision, m.specificity, m.f_alpha()) for m in (self, balanced)]
        by_class = [
            [name, *(f"{raw[i]:.3f} / {even[i]:.3f}" for raw, even in zip(*columns, strict=True))]
            for i, name in enumerate(names)
        ]
        counts = TextTable(["true \\ predicted", *names], cells).to_text(align_right=True)
        measures = TextTable(["raw / normalised", "recall", "precision", "specificity", "F1"], by_class).to_text()
        return (
            f"{counts}\n\n{measures}\n"
            f"accuracy {self.accuracy:.3f} / {balanced.accuracy:.3f}, "
            f"error {self.error:.3f} / {balanced.error:.3f}, UAR {self.uar:.3f}\n"
            "Normalised measures describe equally large classes, not the real population."
        )
