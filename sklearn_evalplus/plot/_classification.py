"""A classifier's confusion matrix and curves, from stored predictions."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import metrics as sklearn_metrics

from .._data.targets import CLASSES, SURVIVAL
from .._inference.curves import Band, Ranked, at_horizon, ranked, roc_band
from .._report.format import format_level, join_words
from .._report.wording import positive_class
from .._results.evaluation import Evaluation
from .._validation import check_confidence_level, check_flag, check_option, warn_caller
from ..exceptions import ReliabilityWarning
from ..metrics import ConfusionMatrix, lift_curve
from ._base import GREY, Display, evaluations_in, label, line_style, one_evaluation

_MANY_CLASSES = 8


class ConfusionDisplay(Display):
    """A confusion matrix, as counts or with each true class scaled to 1.

    Parameters
    ----------
    result : Evaluation, fitted NestedCrossValidator or ConfusionMatrix
        What to draw.
    normalize : bool, default=False
        Scale each true class to 1.
    """

    def __init__(self, result: Any, normalize: bool = False) -> None:
        check_flag("normalize", normalize)
        matrix = result if isinstance(result, ConfusionMatrix) else one_evaluation(result).confusion_matrix()
        self.matrix = matrix.normalized() if normalize else matrix
        self._is_normalized = normalize
        self._label_width = 60 if len(matrix.labels) > _MANY_CLASSES else 24  # a crowd has no room for second lines

    def _size(self) -> tuple[float, float]:
        longest = min(self._label_width, max(len(str(name)) for name in self.matrix.labels))
        side = max(3.4, 1.2 + 0.4 * len(self.matrix.labels)) + 0.06 * longest
        return side + 1, side

    def _draw(self, ax: Any) -> None:
        counts, names = self.matrix.counts, [label(name, self._label_width) for name in self.matrix.labels]
        is_crowded = len(names) > _MANY_CLASSES
        count_format = "d" if counts.dtype.kind == "i" else ".1f"
        drawn = sklearn_metrics.ConfusionMatrixDisplay(counts, display_labels=names).plot(
            ax=ax,
            cmap="Blues",
            colorbar=False,
            values_format=".2f" if self._is_normalized else count_format,
            im_kw={"vmin": 0, "vmax": 1 if self._is_normalized else None},
            text_kw={"fontsize": "x-small" if is_crowded else "medium"},
        )
        for text, count in zip(drawn.text_.ravel(), counts.ravel(), strict=True):
            text.set_visible(bool(count) or not is_crowded)
        if max(map(len, names)) * len(names) > 30 and max(map(len, names)) > 3:
            ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        ax.spines[:].set_visible(True)
        unit = "rows" if counts.dtype.kind == "i" else "rows (weighted, or averaged over repeats)"
        unit = "share of the true class" if self._is_normalized else unit
        ax.figure.colorbar(drawn.im_, ax=ax, shrink=0.8, label=unit)


class CurveDisplay(Display):
    """One curve for each estimator, from its scores for one class."""

    _least_sides = 2  # of positive and negative rows
    _function, _abbreviation = "", ""  # of the metric that the legend shows

    def __init__(self, result: Any, pos_label: Any = None) -> None:
        evaluations = evaluations_in(result)
        is_survival = next(iter(evaluations.values()))._predictions.target.kind == SURVIVAL
        if is_survival:
            timed = {name: at_horizon([one._metric(None), *one._scores.values()]) for name, one in evaluations.items()}
            evaluations = {name: Evaluation(one.predictions, {"": one}, "") for name, one in timed.items()}
        first = next(iter(evaluations.values()))
        target = first._predictions.target
        target.require("This curve", CLASSES)
        classes = target.classes.tolist()
        if pos_label is None and len(classes) == 2:
            pos_label = classes[positive_class([first._metric(None), *first._scores.values()])]
        if pos_label not in classes:
            raise ValueError(
                f"pos_label must name the class to draw against the rest, one of {classes}; got {pos_label!r}."
            )
        event = first._metric(None).metric.description if is_survival else pos_label
        self._positive, self._is_grouped = label(f"positive: {event}"), first._rows.is_grouped
        positive = classes.index(pos_label)
        self._curves = {name: self._read(name, one, positive) for name, one in self._drawable(evaluations, positive)}
        self._in_table = {name: _score_in_table(one, self._function, positive) for name, one in evaluations.items()}
        self._is_pooled = len(first._predictions.splits_of_one_seed) > 1
        self._level: float | None = None

    def _drawable(self, evaluations: dict[str, Evaluation], positive: int) -> list[tuple[str, Evaluation]]:
        """Return the evaluations that have a curve. The others, such as a small subgroup, get a warning."""
        lacking = [name for name, one in evaluations.items() if _sides_tested(one, positive) < self._least_sides]
        if lacking:
            rows = "positive and negative test rows" if self._least_sides == 2 else "test rows"
            message = f"There is no curve for {join_words(lacking)}: it needs {rows} with a weight above zero."
            if len(lacking) == len(evaluations):
                raise ValueError(message)
            warn_caller(ReliabilityWarning(message))
        return [(name, one) for name, one in evaluations.items() if name not in lacking]

    def _read(self, name: str, evaluation: Evaluation, positive: int) -> Ranked:
        ranking = ranked(evaluation._metric(None), positive)
        if ranking is None:
            raise ValueError(f"{name} has no predict_proba or decision_function in every split, so it has no curve.")
        return ranking

    def _size(self) -> tuple[float, float]:
        return 7.4, 4.4

    def _draw(self, ax: Any) -> None:
        # Curves that are already on the axes keep their look and their place in the legend.
        lines = [line for line in ax.lines if line.get_gid() == "curve" or not line.get_label().startswith("_")]
        for name, ranking in self._curves.items():
            style = line_style(len(lines))
            line, area = self._curve(ax, ranking, style["color"])
            score = np.nan_to_num(self._in_table[name], nan=area)
            summary = f" ({self._abbreviation} {score:.2f})" if self._function else ""
            line.set(**style, label=label(name + summary, 30), gid="curve")
            lines.append(line)
        names = [line.get_label() for line in lines]
        shares = [float(np.average(one.is_positive, weights=one.weights)) for one in self._curves.values()]
        for name, (x, y) in self._references(shares[0] if np.allclose(shares, shares[0]) else None).items():
            dashes = ":" if name == "treat all" else "-"
            lines += ax.plot(x, y, dashes, color=GREY, linewidth=1.4 if name == "treat all" else 0.8, zorder=1)
            names.append(name)
        # Only a layout engine makes room beside the axes.
        beside = {"loc": "center left", "bbox_to_anchor": (1.02, 0.5), "frameon": False}
        place = beside if ax.figure.figure.get_layout_engine() else {"loc": "best"}
        ax.legend(lines, names, title="\n".join(self._legend_title()), fontsize="small", alignment="left", **place)
        ax.set_aspect("auto")

    def _legend_title(self) -> Iterator[str]:
        yield self._positive
        if self._is_pooled:
            yield "all splits combined"
        if any(ranking.mixes_scales for ranking in self._curves.values()):
            yield "(pooled: may be too low)"
        if self._level is not None:
            yield label(f"{format_level(self._level)} pointwise bands" + ", by groups" * self._is_grouped, 40)

    @abstractmethod
    def _curve(self, ax: Any, ranking: Ranked, colour: str) -> tuple[Any, float]:
        """Draw one estimator's curve, and return its line and the area that it stands for, if any."""

    @abstractmethod
    def _references(self, prevalence: float | None) -> dict[str, tuple[Any, Any]]:
        """Return the grey lines, by name. There is no prevalence if the curves differ in it, as subgroups do."""


def _sides_tested(evaluation: Evaluation, positive: int) -> int:
    rows = evaluation._rows
    return len(np.unique(rows.target.codes[rows.distinct] == positive))


def _score_in_table(evaluation: Evaluation, function: str, positive: int) -> float:
    """Return the evaluation's own score by this function for this class, or NaN if it has none."""
    for one in evaluation._scores.values():
        if (one.metric.function, one.metric.n_classes) == (function, 2) and one.metric.positive in (None, positive):
            return one.value
    return math.nan


class BandDisplay(CurveDisplay):
    """Curves with pointwise confidence bands."""

    def __init__(self, result: Any, pos_label: Any = None, confidence_level: float | None = 0.95) -> None:
        if confidence_level is not None:
            check_confidence_level(confidence_level)
        super().__init__(result, pos_label)
        has_seeds = any(one._rows.n_seeds for one in evaluations_in(result).values())
        self._level = None if has_seeds else confidence_level  # a band holds the models fixed, and seeds do not

    @staticmethod
    def _shade(ax: Any, band: Band, colour: str) -> None:
        if not np.isnan(band.low).all():
            ax.fill_between(band.x, band.low, band.high, color=colour, alpha=0.16, linewidth=0)


class RocDisplay(BandDisplay):
    """ROC curves of the test predictions of all splits. The legend has the AUC of the result's table, if any.

    Parameters
    ----------
    result : Comparison, Evaluation, Subgroups or fitted NestedCrossValidator
        Each estimator or subgroup gets a curve.
    pos_label : label, optional
        The class to draw against the rest. By default the result's positive class, or the second of two.
    confidence_level : float or None, default=0.95
        Of the pointwise bands, from resampling rows or groups with the models held fixed. ``None`` draws none.
    """

    _function, _abbreviation = "roc_auc_score", "AUC"

    def _curve(self, ax: Any, ranking: Ranked, colour: str) -> tuple[Any, float]:
        truth, scores, weights = ranking.is_positive, ranking.scores, ranking.weights
        drawn = sklearn_metrics.RocCurveDisplay.from_predictions(truth, scores, sample_weight=weights, ax=ax)
        ax.set(xlabel="false positive rate", ylabel="true positive rate")
        if self._level is not None:
            self._shade(ax, roc_band(ranking, self._level), colour)
        return drawn.line_, drawn.roc_auc

    def _references(self, prevalence: float | None) -> dict[str, tuple[Any, Any]]:
        return {"chance": ([0, 1], [0, 1])}


class PrecisionRecallDisplay(CurveDisplay):
    """Precision-recall curves of the test predictions of all splits, with their average precision.

    It takes ``result`` and ``pos_label`` as :class:`RocDisplay` does.
    """

    _function, _abbreviation = "average_precision_score", "AP"

    def _curve(self, ax: Any, ranking: Ranked, colour: str) -> tuple[Any, float]:
        truth, scores, weights = ranking.is_positive, ranking.scores, ranking.weights
        drawn = sklearn_metrics.PrecisionRecallDisplay.from_predictions(truth, scores, sample_weight=weights, ax=ax)
        ax.set(xlabel="recall", ylabel="precision")
        return drawn.line_, drawn.average_precision

    def _references(self, prevalence: float | None) -> dict[str, tuple[Any, Any]]:
        return {} if prevalence is None else {"chance": ([0, 1], [prevalence, prevalence])}


class LiftDisplay(CurveDisplay):
    """Lift curves, or gain curves, of the test predictions of all splits.

    Parameters
    ----------
    result, pos_label
        As in :class:`RocDisplay`.
    kind : {"lift", "gain"}, default="lift"
        ``"gain"`` shows the share of the positives that is found.
    """

    def __init__(self, result: Any, pos_label: Any = None, kind: str = "lift") -> None:
        check_option("kind", kind, ["lift", "gain"])
        super().__init__(result, pos_label)
        self._is_gain = kind == "gain"

    def _curve(self, ax: Any, ranking: Ranked, colour: str) -> tuple[Any, float]:
        truth, scores, weights = ranking.is_positive, ranking.scores, ranking.weights
        depth, lift, gain = lift_curve(truth, scores, sample_weight=weights)
        y, title = ([0, *gain], "share of positives found") if self._is_gain else ([lift[0], *lift], "lift")
        ax.set(xlabel="share of rows, from the highest score", ylabel=title)
        return ax.plot([0, *depth], y)[0], math.nan

    def _references(self, prevalence: float | None) -> dict[str, tuple[Any, Any]]:
        return {"chance": ([0, 1], [0 if self._is_gain else 1, 1])}
