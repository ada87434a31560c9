"""Which test suits a design and a metric. This needs no predictions, so a wrong choice is refused before any fit."""

from .._data import Target
from .._scoring.formulas import RocAuc
from .._scoring.metric import Metric
from .._splitters._design import Design
from .._store.predictions import Note
from .._validation import check_option

TEST_NAMES = {
    "guarded_t": "guarded t-test",
    "corrected_t": "corrected t-test",
    "paired_t": "paired t-test",
    "wilcoxon": "Wilcoxon signed-rank test",
    "sign": "sign test",
    "randomization": "randomisation test",
    "5x2cv_t": "5x2cv t-test",
    "5x2cv_f": "5x2cv F-test",
    "mcnemar": "exact McNemar test",
    "delong": "DeLong test",
    "bootstrap": "paired bootstrap test",
    "diebold_mariano": "Diebold-Mariano test",
}
ON_PREDICTIONS = ("mcnemar", "delong", "bootstrap", "diebold_mariano")
_ASSUME_INDEPENDENT_SPLITS = ("paired_t", "wilcoxon", "sign", "randomization")


def choose_test(test: str, design: Design, metric: Metric, target: Target) -> tuple[str, list[Note]]:
    check_option("test", test, ["auto", *TEST_NAMES])
    if test == "auto":
        test = _default(design, metric, target)
    obstacle = _obstacle(test, design, metric)
    if obstacle:
        raise ValueError(f'The {test!r} test cannot apply here: it needs {obstacle}. Use test="auto", or change that.')
    flaw = _flaw(test, design, target)
    message = f'The {TEST_NAMES[test]} is too liberal here: {flaw}. Its p-values are too small; use test="auto".'
    return test, [Note("liberal_test", message)] if flaw else []


def _default(design: Design, metric: Metric, target: Target) -> str:
    is_forecast = design.is_ordered and design.tests_rows_once and metric.is_row_mean and target.groups is None
    if design.kind != "holdout":
        return "diebold_mariano" if is_forecast else "guarded_t"
    if is_forecast and not target.is_classification:
        return "diebold_mariano"
    fitting = (test for test in ("mcnemar", "delong") if target.groups is None and not _obstacle(test, design, metric))
    return next(fitting, "bootstrap")


def _obstacle(test: str, design: Design, metric: Metric) -> str | None:
    if test.startswith("5x2cv") and (design.n_folds, design.n_repeats) != (2, 5):
        return "five repeats of two folds, cv=NestedKFold(2, n_repeats=5)"
    if test not in ON_PREDICTIONS:
        return "the scores of several splits, and a holdout has one" if design.kind == "holdout" else None
    if not design.tests_rows_once:
        return "one prediction for each row, as with cv=HoldoutSplit()"
    if test == "mcnemar" and not (metric.is_accuracy and metric.formula and metric.weights is None):
        return f"unweighted accuracy or error rate as the metric, not {metric.title}"
    if test == "delong" and not (isinstance(metric.formula, RocAuc) and metric.weights is None):
        return f"unweighted binary ROC AUC as the metric, not {metric.title}"
    if test == "diebold_mariano" and not design.is_ordered:
        return "time-ordered splits, as with cv=TimeSeriesSplit()"
    if test == "diebold_mariano" and not metric.is_row_mean:
        return f"a metric that is a mean of per-row losses, not {metric.title}"
    return None


def _flaw(test: str, design: Design, target: Target) -> str | None:
    if test in _ASSUME_INDEPENDENT_SPLITS:
        return "it takes the splits as independent, but their training sets overlap"
    if test in ("mcnemar", "delong", "bootstrap") and design.kind != "holdout":
        return "it takes the pooled predictions of several models as one model's, and gives their pooled difference"
    if test in ("mcnemar", "delong") and target.groups is not None:
        return "it takes the rows of one group as independent"
    return None
