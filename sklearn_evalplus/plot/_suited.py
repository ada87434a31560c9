"""The figures that suit each result, for a report."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._analyses.across_datasets import DatasetComparison
from .._analyses.importance import ImportanceResult
from .._analyses.learning_curve import LearningCurveResult
from .._analyses.permutation import PermutationResult
from .._results.base import Result
from .._results.breakdown import Breakdown
from .._results.comparison import Comparison
from .._results.evaluation import Evaluation
from .._results.labels import LabelsResult
from .._target_kinds import SURVIVAL, VALUES
from ._base import GREY, Display, evaluations_in, label, line_style
from ._classification import ConfusionDisplay, PrecisionRecallDisplay, RocDisplay
from ._questions import ImportanceDisplay, LearningCurveDisplay, PermutationDisplay
from ._ranks import CriticalDifferenceDisplay, RanksDisplay
from ._regression import PredictionErrorDisplay
from ._scores import DifferencesDisplay, ScoresDisplay
from ._usefulness import CalibrationCurveDisplay, DecisionCurveDisplay

_MOST_CURVES, _MOST_ROWS, _MOST_CLASSES = 6, 100, 20
_BINS = 10


class _BinnedErrors(PredictionErrorDisplay):
    """The observed values in each tenth of the predictions, which shows no single row."""

    def _size(self) -> tuple[float, float]:
        return 6.4, 4.4

    def _draw(self, ax: Any) -> None:
        for position, (truth, predicted) in enumerate(self._points.values()):
            bins = np.array_split(np.argsort(predicted), np.clip(len(truth) // 10, 1, _BINS))
            x, y = (np.array([values[rows].mean() for rows in bins]) for values in (predicted, truth))
            style = line_style(position)
            ax.plot(x, y, marker="o", **style)
            ax.vlines(
                x, *np.transpose([np.quantile(truth[rows], [0.25, 0.75]) for rows in bins]), style["color"], alpha=0.4
            )
        ax.axline((x[0], x[0]), slope=1, color=GREY, linewidth=0.8)
        ax.legend(ax.lines, [*map(label, self._points), "ideal"], fontsize="small")
        ax.set(xlabel="predicted", ylabel="observed (mean, and middle half)")


def suited_figures(result: Result) -> Iterator[tuple[str, Callable[[], Display]]]:
    """Yield each figure's caption, and a call that makes it. That raises ValueError if the result lacks what it
    needs."""
    own: dict[type, tuple[str, Any]] = {
        PermutationResult: ("The score beside those on permuted targets", PermutationDisplay),
        LearningCurveResult: ("The score by the number of training rows", LearningCurveDisplay),
        ImportanceResult: ("The features that it relies on most", ImportanceDisplay),
        DatasetComparison: ("Mean ranks over the data sets", CriticalDifferenceDisplay),
    }
    if type(result) in own:
        yield own[type(result)][0], partial(own[type(result)][1], result)
    if not isinstance(result, Evaluation | Comparison | Breakdown):
        return
    evaluations = evaluations_in(result)
    first = next(iter(evaluations.values()))
    target, metrics = first._predictions.target, [one.metric for one in first._scores.values()]
    if len(evaluations) <= _MOST_ROWS and (len(evaluations) > 1 or len(first._predictions.splits) > 1):
        yield "Scores with their intervals", partial(ScoresDisplay, result)
    if isinstance(result, Comparison) and result._shows_ranks:
        yield "Ranks with their bounds", partial(RanksDisplay, result)
    elif isinstance(result, Comparison) and 1 < len(result.pairs) <= _MOST_ROWS:
        yield "The difference of each pair", partial(DifferencesDisplay, result)
    if len(evaluations) > _MOST_CURVES or isinstance(result, LabelsResult):
        return
    if target.kind == VALUES:
        yield "Observed against predicted values", partial(_BinnedErrors, result, subsample=None)
    if (
        isinstance(result, Evaluation)
        and 0 < target.n_classes <= _MOST_CLASSES
        and any(one.reads_labels for one in metrics)
    ):
        yield "The confusion matrix", partial(ConfusionDisplay, result)
    if target.n_classes == 2 or target.kind == SURVIVAL:
        functions = {one.function for one in metrics}
        yield "ROC curves", partial(RocDisplay, result)
        if "average_precision_score" in functions:
            yield "Precision against recall", partial(PrecisionRecallDisplay, result)
        if any(one.horizon or one.methods == ("predict_proba",) for one in metrics):
            yield "Calibration", partial(CalibrationCurveDisplay, result)
        if "net_benefit_score" in functions:
            yield "Net benefit at each threshold", partial(DecisionCurveDisplay, result)
