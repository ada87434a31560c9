"""What the displays share: the axes, colours that survive colour blindness, and safe labels."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar

from .._analyses.breakdown import Breakdown
from .._data.names import shown_name
from .._report.format import escape_latex, one_line
from .._results.comparison import Comparison
from .._results.evaluation import Evaluation
from .._validation import import_extra

# Okabe and Ito's palette, without its yellow, which is faint on paper.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
BLUE, ORANGE = COLOURS[:2]
GREY = "#8C8C8C"
_DASHES = ("-", "--", "-.", ":")

R = TypeVar("R")
D = TypeVar("D", bound="Display")


def pyplot() -> Any:
    return import_extra("matplotlib.pyplot", "plot")


def line_style(position: int) -> dict[str, str]:
    """Return a line's colour and dash. They change together, so that neither has to be told apart alone."""
    return {"color": COLOURS[position % len(COLOURS)], "linestyle": _DASHES[position % len(_DASHES)]}


def label(text: object, width: int = 32) -> str:
    """Return a user's text, wrapped, which matplotlib will not read as mathematics."""
    wrapped = textwrap.wrap(one_line(str(text)), width, break_on_hyphens=False)
    uses_tex = pyplot().rcParams["text.usetex"]
    return "\n".join(escape_latex(line) if uses_tex else line.replace("$", r"\$") for line in wrapped)


def height_for(labels: list[str]) -> float:
    """Return the inches that a figure with one row for each label needs."""
    return 1.1 + len(labels) * (0.16 + 0.16 * max(text.count("\n") + 1 for text in labels))


def evaluations_in(result: Any) -> dict[str, Evaluation]:
    if isinstance(result, Comparison):
        return {name: result.evaluations[name] for name in result._ranked()}
    if isinstance(result, Breakdown):
        return {shown_name(name): evaluation for name, evaluation in result.evaluations.items()}
    evaluation = one_evaluation(result)
    return {evaluation._predictions.estimator: evaluation}


def one_evaluation(result: Any) -> Evaluation:
    evaluation = getattr(result, "evaluation_", result)
    if not isinstance(evaluation, Evaluation):
        hint = " Pass one of its evaluations: comparison.evaluations[name]." if isinstance(result, Comparison) else ""
        raise TypeError(f"Expected an Evaluation or a fitted NestedCrossValidator; got {type(result).__name__}.{hint}")
    return evaluation


class Display(ABC):
    """A figure of a result, with its axes in ``ax_`` and the figure itself in ``figure_``."""

    ax_: Any
    figure_: Any

    @classmethod
    def from_result(cls: type[D], *result: Any, ax: Any = None, **options: Any) -> D:
        """Draw a result, and return the display.

        Parameters
        ----------
        *result, **options
            The result and the options, as this display's class lists them.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.
        """
        return cls(*result, **options).plot(ax)

    def plot(self: D, ax: Any = None) -> D:
        """Draw on ``ax``, or on a new figure of a fitting size, and return this display.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        self
            This display, with ``ax_`` and ``figure_``.
        """
        if ax is None:
            _, ax = pyplot().subplots(figsize=self._size(), layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        ax.spines[["top", "right"]].set_visible(False)
        self._draw(ax)
        return self

    def _size(self) -> tuple[float, float]:
        return 6.4, 4.2

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...


def checked(result: Any, kind: type[R], maker: str) -> R:
    if not isinstance(result, kind):
        raise TypeError(f"Expected the result of {maker}; got {type(result).__name__}.")
    return result


def beside(ax: Any, texts: Sequence[str], title: str = "") -> None:
    """Write a text to the right of each of the first rows."""
    side = ax.secondary_yaxis("right")
    side.set_yticks(range(len(texts)), [label(text) for text in texts])
    side.tick_params(length=0)
    side.spines["right"].set_visible(False)
    side.set_ylabel(title)
