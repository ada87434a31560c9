"""The table of pair tests, and the choice among them. That needs no predictions, so it is made before any fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import stats
from .._data import Array, Target
from .._scoring.metric import Metric
from .._scoring.ranking import RocAuc
from .._splitters._design import Design
from .._store.predictions import Note
from .._store.scores import Scores
from .._validation import check_option
from . import pair_statistics as run
from .bootstrap import is_too_large_to_resample
from .influence import lacks_influence
from .pair_statistics import Finding, t_bounds


def _needs_splits(design: Design, metric: Metric) -> str | None:
    return "the scores of several splits, and a holdout has one" if design.kind == "holdout" else None


def _needs_five_by_two(design: Design, metric: Metric) -> str | None:
    is_met = (design.n_folds, design.n_repeats) == (2, 5)
    return None if is_met else "five repeats of two folds, cv=NestedKFold(2, n_repeats=5)"


def _needs_rows_once(design: Design, metric: Metric) -> str | None:
    return None if design.tests_rows_once else "one prediction for each row, as with cv=HoldoutSplit()"


def _needs_accuracy(design: Design, metric: Metric) -> str | None:
    is_met = metric.is_accuracy and metric.formula and metric.weights is None
    return None if is_met else f"unweighted accuracy or error rate as the metric, not {metric.title}"


def _needs_auc(design: Design, metric: Metric) -> str | None:
    is_met = isinstance(metric.formula, RocAuc) and metric.weights is None
    return None if is_met else f"unweighted binary ROC AUC as the metric, not {metric.title}"


def _needs_ordered_losses(design: Design, metric: Metric) -> str | None:
    if not design.is_ordered:
        return "time-ordered splits, as with cv=TimeSeriesSplit()"
    return None if metric.is_row_mean else f"a metric that is a mean of per-row losses, not {metric.title}"


def _splits_overlap(design: Design, target: Target) -> str | None:
    return "it takes the splits as independent, but their training sets overlap"


def _models_differ(design: Design, target: Target) -> str | None:
    if design.kind == "holdout":
        return None
    return "it takes the pooled predictions of several models as one model's, and gives their pooled difference"


def _rows_are_grouped(design: Design, target: Target) -> str | None:
    return None if target.groups is None else "it takes the rows of one group as independent"


@dataclass(frozen=True)
class PairTest:
    """All that the package knows of one value of ``test=``."""

    title: str
    run: Callable[[Scores, Scores], Finding]
    needs: tuple[Callable[[Design, Metric], str | None], ...] = (_needs_splits,)  # each says what is lacking
    flaws: tuple[Callable[[Design, Target], str | None], ...] = ()  # each says why it is too liberal
    compares: str = "the procedures"
    bounds: Callable[[stats.TestResult, float], tuple[float, float]] = t_bounds
    lead: Callable[[Array, Array], float] | None = None  # its direction, if that can go against the mean difference
    run_as_default: Callable[[Scores, Scores], Finding] | None = None  # if test="auto" improves on it
    is_directed: bool = True  # whether its statistic changes sign when the estimators change places
    resamples: bool = False  # so the scorer must work on stored predictions

    def obstacle(self, design: Design, metric: Metric) -> str | None:
        return next(filter(None, (need(design, metric) for need in self.needs)), None)


def _on_independent_splits(title: str, function: Any, lead: Any = None) -> PairTest:
    return PairTest(
        title, partial(run.on_split_scores, function), flaws=(_splits_overlap,), lead=lead, is_directed=lead is None
    )


def _five_by_two(title: str, function: Any, is_directed: bool = True) -> PairTest:
    return PairTest(title, partial(run.on_split_scores, function), needs=(_needs_five_by_two,), is_directed=is_directed)


PAIR_TESTS = {
    "influence_t": PairTest("influence t-test", run.by_influence, needs=(lacks_influence,)),
    "guarded_t": PairTest(
        "guarded t-test", partial(run.resampled_t, "guarded"), run_as_default=run.guarded_with_shares
    ),
    "corrected_t": PairTest("corrected t-test", partial(run.resampled_t, "corrected")),
    "paired_t": _on_independent_splits("paired t-test", stats.paired_t_test),
    "wilcoxon": _on_independent_splits("Wilcoxon signed-rank test", stats.wilcoxon_test, run.lead_in_ranks),
    "sign": _on_independent_splits("sign test", stats.sign_test, run.lead_in_signs),
    "randomization": _on_independent_splits("randomisation test", stats.randomization_test),
    "5x2cv_t": _five_by_two("5x2cv t-test", stats.five_by_two_t_test),
    "5x2cv_f": _five_by_two("5x2cv F-test", stats.five_by_two_f_test, is_directed=False),
    "mcnemar": PairTest(
        "exact McNemar test",
        partial(run.on_test_rows, stats.mcnemar_test),
        needs=(_needs_rows_once, _needs_accuracy),
        flaws=(_models_differ, _rows_are_grouped),
        compares="these fitted models",
        bounds=run.mcnemar_bounds,
        is_directed=False,
    ),
    "delong": PairTest(
        "DeLong test",
        partial(run.on_test_rows, stats.delong_test),
        needs=(_needs_rows_once, _needs_auc),
        flaws=(_models_differ, _rows_are_grouped),
        compares="these fitted models",
    ),
    "bootstrap": PairTest(
        "paired bootstrap test",
        run.by_bootstrap,
        needs=(_needs_rows_once,),
        flaws=(_models_differ,),
        compares="these fitted models",
        run_as_default=partial(run.by_bootstrap, is_default=True),
        resamples=True,
    ),
    "diebold_mariano": PairTest(
        "Diebold-Mariano test",
        run.on_forecasts,
        needs=(_needs_rows_once, _needs_ordered_losses),
        compares="these forecasts, not the algorithms",
    ),
}


def choose_test(name: str, design: Design, metric: Metric, target: Target) -> tuple[str, list[Note]]:
    check_option("test", name, ["auto", *PAIR_TESTS])
    metric.require_direction("decide a comparison")
    if name == "auto":
        name = _default(design, metric, target)
    test = PAIR_TESTS[name]
    if obstacle := test.obstacle(design, metric):
        raise ValueError(f'The {name!r} test cannot apply here: it needs {obstacle}. Use test="auto", or change that.')
    for flaw in filter(None, (find(design, target) for find in test.flaws)):
        message = f'The {test.title} is too liberal here: {flaw}. Its p-values are too small; use test="auto".'
        return name, [Note("liberal_test", message)]
    return name, []


def _default(design: Design, metric: Metric, target: Target) -> str:
    """The first test that applies, of those that suit the design."""
    is_holdout, is_grouped = design.kind == "holdout", target.groups is not None
    # The labelled rows of a holdout may just be in file order.
    names = [] if is_grouped or (is_holdout and target.is_classification) else ["diebold_mariano"]
    if not is_holdout:
        names += ["influence_t", "guarded_t"]
    elif not is_grouped:
        names += ["mcnemar", "delong"]
    if is_too_large_to_resample(design):
        names += ["influence_t"]
    return next((name for name in names if not PAIR_TESTS[name].obstacle(design, metric)), "bootstrap")
