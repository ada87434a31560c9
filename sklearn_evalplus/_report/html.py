"""One HTML file for any results, with the figures that suit each. It needs no script and no network."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from .._analyses.across_datasets import DatasetComparison
from .._analyses.breakdown import Breakdown, LabelsResult
from .._analyses.importance import ImportanceResult
from .._analyses.learning_curve import LearningCurveResult
from .._analyses.permutation import PermutationResult
from .._data.targets import SURVIVAL, VALUES
from .._io.archive import replacing
from .._results.base import Result
from .._results.comparison import Comparison
from .._results.evaluation import Evaluation
from .._scoring.predictions import library_versions
from .._splitters._design import FINISHED_MODEL
from .._validation import import_extra
from ..exceptions import ReliabilityWarning
from ..plot._base import GREY, Display, evaluations_in, label, line_style
from ..plot._classification import ConfusionDisplay, PrecisionRecallDisplay, RocDisplay
from ..plot._questions import ImportanceDisplay, LearningCurveDisplay, PermutationDisplay
from ..plot._scores import CriticalDifferenceDisplay, DifferencesDisplay, RanksDisplay, ScoresDisplay
from ..plot._usefulness import CalibrationCurveDisplay, DecisionCurveDisplay, PredictionErrorDisplay
from .format import PARAGRAPH, TextTable, join_words
from .wording import leading

_MOST_CURVES, _MOST_ROWS, _MOST_CLASSES = 6, 100, 20
_BINS = 10
_RARE = 0.25  # of the rows
_DOTS_PER_INCH = 130
_LEAST_WITH_CONTENTS = 3  # results
_HEADINGS = {
    "across_datasets": "Comparison across data sets",
    "equivalence": "Non-inferiority and equivalence",
    "importance": "Importance of the features",
    "labels": "Each label or output",
    "permutation": "Test against chance",
}
_STYLE = """
body { font: 1rem/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 68rem; margin: 0 auto;
  padding: 0.5rem 1rem 2rem; overflow-wrap: anywhere }
h2 { border-top: 1px solid #bbb; margin-top: 2rem; padding-top: 1rem }
p, li { max-width: 52rem }
h3 { font-size: 1rem; margin-bottom: 0.2rem }
.verdict { font-size: 1.1rem; font-weight: 600; border-left: 4px solid #0072b2; padding-left: 0.7rem }
.table { overflow-x: auto; overflow-wrap: normal; font-size: 0.92rem }
.methods, figcaption, footer { font-size: 0.9rem; color: #444 }
footer { border-top: 1px solid #bbb; margin-top: 2rem }
figure { margin: 1.2rem 0; break-inside: avoid }
img { max-width: 100%; height: auto }
@media print {
  body { max-width: none; font-size: 10pt }
  h2, h3, .verdict { break-after: avoid }
  tr { break-inside: avoid }
  .table { overflow: visible; font-size: 8pt }
  td { white-space: normal !important }
  img { max-height: 9cm; width: auto }
}
"""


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
            quartiles = np.transpose([np.quantile(truth[rows], [0.25, 0.75]) for rows in bins])
            ax.vlines(x, *quartiles, style["color"], alpha=0.4)
        ax.axline((x[0], x[0]), slope=1, color=GREY, linewidth=0.8)
        ax.legend(ax.lines, [*map(label, self._points), "ideal"], fontsize="small")
        ax.set(xlabel="predicted", ylabel="observed (mean, and middle half)")


def suited_figures(result: Result) -> Iterator[tuple[str, Callable[[], Display]]]:
    """Yield each figure's caption, and a call that makes it, or raises ValueError if the result cannot be drawn."""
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
    has_matrix = target.n_classes <= _MOST_CLASSES and any(one.reads_labels for one in metrics)
    if isinstance(result, Evaluation) and has_matrix:
        yield "The confusion matrix", partial(ConfusionDisplay, result)
    if target.n_classes == 2 or target.kind == SURVIVAL:
        functions = {one.function for one in metrics}
        yield "ROC curves", partial(RocDisplay, result)
        if "average_precision_score" in functions:
            yield "Precision against recall", partial(PrecisionRecallDisplay, result)
        is_rare = target.n_classes == 2 and target.class_counts().min() <= _RARE * len(target.y)
        if is_rare or any(one.horizon or one.methods == ("predict_proba",) for one in metrics):
            yield "Calibration", partial(CalibrationCurveDisplay, result)
        if is_rare or "net_benefit_score" in functions:
            yield "Net benefit at each threshold", partial(DecisionCurveDisplay, result)


def write_report(path: str | PathLike[str], *results: Any, title: str | None = None) -> None:
    """Write one self-contained HTML file, to hand to a colleague.

    For each result it has the verdict, the table, the figures that suit it, the notes and the methods text. It holds
    no row of your data, but it does name the classes, the features, and any subgroups or sites. The figures need the
    ``plot`` extra.

    Parameters
    ----------
    path : str or path
        The file. If writing fails, an earlier file of that name is left as it was.
    *results : Result or fitted NestedCrossValidator
        Any results of this package, in the order in which they are to appear.
    title : str, optional
        The heading of the report.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn_evalplus import evaluate_scores, write_report
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(f"{folder}/report.html", evaluate_scores([1, 0, 1, 1]), title="Four questions")
    """
    given = [getattr(result, "evaluation_", result) for result in results]
    if not isinstance(path, str | PathLike) or not given or not all(isinstance(result, Result) for result in given):
        got = ", ".join(type(one).__name__ for one in (path, *results))
        raise TypeError(f"Pass the path of the file, and then one or more results, such as a Comparison; got {got}.")
    heading = html.escape("Evaluation report" if title is None else str(title))
    try:
        canvas, remark = import_extra("matplotlib.figure", "plot").Figure, ""
    except ImportError as error:
        canvas, remark = None, _tagged("p", f"This report has no figures. {error}")
    versions = ", ".join(f"{name} {version}" for name, version in library_versions().items())
    headings = _headings(given)
    page = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{heading}</title><style>{_STYLE}</style></head><body><h1>{heading}</h1>{remark}",
        _contents(headings) if len(given) >= _LEAST_WITH_CONTENTS else "",
        *(line for i, result in enumerate(given) for line in _section(result, i + 1, headings[i], canvas)),
        f"<footer>{_tagged('p', f'Written with {versions}.')}</footer></body></html>\n",
    ]
    with replacing(path, "write the report") as file:
        file.write("\n".join(page).encode(errors="replace"))


def _tagged(tag: str, text: str, style: str = "") -> str:
    return f"<{tag}{f' class={style}' if style else ''}>{html.escape(text)}</{tag}>"


def _heading(result: Result) -> str:
    heading = _HEADINGS.get(result._kind, result._kind.replace("_", " ").capitalize())
    if not isinstance(result, Evaluation | Comparison):
        return heading
    evaluations = evaluations_in(result)
    predictions = leading([one._predictions for one in evaluations.values()])
    heading += f" of {join_words(evaluations, 4)}"
    heading += f" by {result._all_scores[0].metric.title}" if isinstance(result, Comparison) else ""
    heading += "" if predictions.subgroup is None else f", in {predictions.subgroup}"
    if predictions.log is not None:
        return f"{heading}: internal validation"
    return f"{heading}: external validation" if predictions.design.source == FINISHED_MODEL else heading


def _headings(results: list[Result]) -> list[str]:
    """Return a heading for each result. Equal ones are numbered."""
    plain = list(map(_heading, results))
    return [one + f" ({plain[: i + 1].count(one)})" * (plain.count(one) > 1) for i, one in enumerate(plain)]


def _contents(headings: list[str]) -> str:
    links = (f'<a href="#result{number}">{html.escape(one)}</a>' for number, one in enumerate(headings, 1))
    return f"<nav><ol>{''.join(f'<li>{link}</li>' for link in links)}</ol></nav>"


def _section(result: Result, number: int, heading: str, canvas: Any) -> Iterator[str]:
    verdict = result._verdict()
    yield f'<section id="result{number}">' + _tagged("h2", heading)
    yield _tagged("p", verdict, "verdict")
    for block in (block for block in result._summary() if block not in ("", verdict)):
        yield f"<div class=table>{block.to_html()}</div>" if isinstance(block, TextTable) else _tagged("p", block)
    for caption, make in suited_figures(result) if canvas else ():
        yield _figure(caption, make, canvas)
    if result.notes:
        yield f"<h3>Notes</h3><ul>{''.join(_tagged('li', note.message) for note in result.notes)}</ul>"
    paragraphs = (_tagged("p", text, "methods") for text in result.methods_text().split(PARAGRAPH))
    yield f"<h3>Methods</h3>{''.join(paragraphs)}</section>"


def _figure(caption: str, make: Callable[[], Display], canvas: Any) -> str:
    """Return a figure with any cautions in its caption, or "" if the result lacks what it needs, such as scores."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ReliabilityWarning)
        try:
            display = make()
        except ValueError:
            return ""
        figure, picture = canvas(figsize=display._size(), layout="constrained"), io.BytesIO()
        display.plot(figure.subplots())
        figure.savefig(picture, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    cautions = dict.fromkeys(str(one.message) for one in caught if one.category is ReliabilityWarning)
    source = base64.b64encode(picture.getvalue()).decode()
    image = f'<img alt="{caption}" width="{100 * display._size()[0]:.0f}" src="data:image/png;base64,{source}">'
    return f"<figure>{image}{_tagged('figcaption', ' '.join([f'{caption}.', *cautions]))}</figure>"
