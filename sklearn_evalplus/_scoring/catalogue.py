"""One record for each known metric function, and this package's names for ``scoring=``."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn import metrics as sk

from .. import metrics
from .._data.arrays import Array
from ..metrics import _counts
from ..metrics._survival import MEASURES, SurvivalScorer
from ..metrics._usefulness import benefits, observed_over_expected
from . import formulas, ranking
from .columns import ByColumn
from .formulas import Formula, Ratio, RowMean
from .risks import Censored, CensoredRanking, LogisticSlope, Recalibration, RiskMean

# From a metric's options and the number of classes (0 in a regression) to its fast formula, if it has one there.
FormulaFactory: TypeAlias = Callable[[Mapping[str, Any], int], Formula | None]

UNBOUNDED = (-math.inf, math.inf)
_SHARE, _COEFFICIENT, _POSITIVE, _SKILL = (0.0, 1.0), (-1.0, 1.0), (0.0, math.inf), (-math.inf, 1.0)
_TITLES = {
    "roc_auc": "ROC AUC",
    "uar": "UAR",
    "npv": "NPV",
    "f1": "F1",
    "f_alpha": "F-score",
    "fbeta": "F-score",
    "jaccard": "Jaccard index",
    "matthews_corrcoef": "MCC",
    "cohen_kappa": "Cohen's kappa",
    "scott_pi": "Scott's pi",
    "gwet_ac1": "Gwet's AC1",
    "brier_score": "Brier score",
    "brier_score_loss": "Brier score",
    "zero_one_loss": "error rate",
    "cost_weighted_accuracy": "cost-weighted accuracy",
    "r2": "R²",
    "mean_squared_error": "MSE",
    "root_mean_squared_error": "RMSE",
    "mean_absolute_error": "MAE",
    "mean_absolute_percentage_error": "MAPE",
    "pearson": "Pearson's r",
    "spearman": "Spearman's rho",
    "regression_slope": "calibration slope",
    "mean_error": "calibration intercept",
    "concordance_index": "C-index",
    "horizon_roc_auc": "AUC",
    "horizon_brier": "Brier score",
    "horizon_observed_over_expected": "O/E ratio",
    "observed_over_expected": "O/E ratio",
}
_VARIANTS = {
    "macro": "macro",
    "micro": "micro",
    "weighted": "weighted",
    "samples": "by row",
    "ovr": "one against the rest",
    "ovo": "one against one",
}
SPELT_OUT = {
    "ROC AUC": "the area under the ROC curve",
    "UAR": "the unweighted average recall",
    "NPV": "the negative predictive value",
    "MCC": "Matthews' correlation coefficient",
    "MSE": "the mean squared error",
    "RMSE": "the root mean squared error",
    "MAE": "the mean absolute error",
    "MAPE": "the mean absolute percentage error",
    "C-index": "Harrell's concordance index",
}


@dataclass(frozen=True)
class Traits:
    """What is known of a metric. The defaults are what is assumed of a function that the catalogue lacks."""

    function: Any = None
    range: tuple[float, float] = UNBOUNDED
    formula: FormulaFactory | None = None
    targets: str = ""  # the kind of target that it scores: the name of a ``TargetKind``
    is_row_mean: bool = False  # the mean of one value for each row
    is_accuracy: bool = False  # the share of rows that are right, or wrong
    counts_errors: bool = False  # the share that is wrong
    ratio: str | None = None  # "precision", "recall", "specificity", "jaccard" or "f": a ratio of one class's counts
    is_ranking: bool = False  # it compares the scores of different rows
    reads_risks: bool = False  # it needs probabilities or margins, without being a ranking
    has_positive_class: bool = False
    averages_recalls: bool = False
    follows_class_shares: bool = False  # strongly, so that its interval has to allow for them
    is_skill: bool = False  # it is measured against a constant guess, as R² is
    is_of_negatives: bool = False  # its ratio is that of the class that is not the positive one
    ideal: float | None = None  # if neither more nor less is better
    is_sum: bool = False  # it adds up its rows' values, so it grows with their number
    is_share: bool = False  # it is the mean of marks that are 0 or 1
    is_unusual: bool = False  # an argument leaves its range and meaning as they are, but not its formula
    may_favour_a_class: bool = False  # by costs, or by weights of the classes
    has_columns: bool = False  # it scores several labels or outputs

    @property
    def needs_scores(self) -> bool:
        return self.targets == "classes" and (self.is_ranking or self.reads_risks)


def _of_classes(formula: Formula) -> FormulaFactory:
    return lambda options, n_classes: formula if n_classes else None


def _of_values(formula: Formula) -> FormulaFactory:
    return lambda options, n_classes: None if n_classes else formula


def _of_counts(measure: Callable[[_counts.Counts], Any]) -> FormulaFactory:
    return lambda options, n_classes: formulas.FromCounts(measure, n_classes) if n_classes else None


def _ranking(kind: type[ranking.Ranking]) -> FormulaFactory:
    def formula(options: Mapping[str, Any], n_classes: int) -> Formula | None:
        if n_classes == 2:
            return kind(1 if kind is ranking.RocAuc else options["positive"])
        average, is_by_pairs = options.get("average", "macro"), options.get("multi_class") == "ovo"
        return ByColumn(kind(1), average, is_by_pairs) if n_classes and average != "samples" else None

    return formula


def _observed_over_expected(options: Mapping[str, Any], n_classes: int) -> Formula | None:
    observed = RiskMean(lambda truth, _: truth * 1.0, positive=options["positive"])
    return Ratio(observed, lambda truth, risks, weights: risks) if n_classes == 2 else None


def _top_two(options: Mapping[str, Any], n_classes: int) -> Formula | None:
    if not n_classes:
        return None
    return RowMean(formulas.is_in_top_two if n_classes > 2 else lambda truth, _: np.ones(len(truth)))


def _pinball(options: Mapping[str, Any], n_classes: int) -> RowMean | None:
    return None if n_classes else RowMean(partial(formulas.pinball_loss, alpha=options.get("alpha", 0.5)))


def _deviance(power: float) -> FormulaFactory:
    def formula(options: Mapping[str, Any], n_classes: int) -> Formula | None:
        own = options.get("power", power)
        if n_classes or own < 1:
            return None if n_classes or own else RowMean(formulas.squared_error)
        return RowMean(partial(formulas.deviance, power=own), above=(-1e-300 if own < 2 else 0, 0))

    return formula


def _skill(function: Any, loss: FormulaFactory, by_quantile: bool = False, **traits: Any) -> Traits:
    """Return the record of a D² score, whose best constant guess is the mean, a quantile or the classes' shares."""

    def formula(options: Mapping[str, Any], n_classes: int) -> Formula | None:
        def best_guess(truth: Array, response: Array, weights: Array) -> Any:
            if by_quantile:
                return formulas.quantile(truth, weights, options.get("alpha", 0.5))
            return (np.bincount(truth, weights, n_classes) if n_classes else truth @ weights) / weights.sum()

        mean = loss(options, n_classes)
        return Ratio.skill(mean, best_guess) if isinstance(mean, RowMean) else None

    return Traits(function, _SKILL, formula, is_skill=True, **traits)


def formula_of_columns(traits: Traits, options: Mapping[str, Any]) -> Formula | None:
    """Return a metric's formula for several labels or outputs."""
    assert traits.formula is not None
    if traits.targets == "values":
        one = traits.formula(options, 0)
        return one if one is None or (isinstance(one, RowMean) and not one.root) else ByColumn(one)
    if traits.function is sk.hamming_loss:
        return RowMean(formulas.is_wrong)
    if traits.is_accuracy:
        return RowMean(lambda truth, predicted: 1.0 * ((truth == predicted).all(axis=1) != traits.counts_errors))
    one, average = traits.formula({**options, "average": "binary", "positive": 1}, 2), options.get("average", "macro")
    if isinstance(one, formulas.FromCounts) and traits.ratio and options.get("zero_division", 0) in ("warn", 0, 1):
        return RowMean(one.of_each_row) if average == "samples" else ByColumn(one, average)
    return ByColumn(one, average) if isinstance(one, ranking.Ranking) and average != "samples" else None


def _class_ratio(function: Any, ratio: str) -> Traits:
    def formula(options: Mapping[str, Any], n_classes: int) -> Formula | None:
        measure = partial(
            _counts.class_ratio,
            measure=ratio,
            average=options.get("average", "binary"),
            positive=options["positive"],
            beta=options.get("beta", options.get("alpha", 1.0)),
            zero_division=options.get("zero_division", "warn"),
        )
        return _of_counts(measure)(options, n_classes)

    return Traits(
        function,
        _SHARE,
        formula,
        ratio=ratio,
        has_positive_class=True,
        averages_recalls=ratio == "recall",
        follows_class_shares=ratio in ("f", "jaccard"),
    )


def _npv(options: Mapping[str, Any], n_classes: int) -> Formula | None:
    of_negatives = _class_ratio(None, "precision").formula
    assert of_negatives is not None
    return of_negatives({**options, "positive": 1 - options["positive"]}, n_classes) if n_classes == 2 else None


def _net_benefit(options: Mapping[str, Any], n_classes: int) -> Formula | None:
    if n_classes != 2 or "threshold" not in options:
        return None
    return RiskMean(partial(benefits, threshold=options["threshold"]), positive=options["positive"])


def _likelihood_ratio(name: str, predicted: int) -> Traits:
    """Return the record of how much more often the second class than the first gets this predicted class."""

    def measure(counts: _counts.Counts) -> Array:
        rates = _counts.divide(
            np.where(np.arange(2) == predicted, counts.hits, counts.actual - counts.hits), counts.actual
        )
        # scikit-learn's scorer says 1 for 0/0, which suits a prediction that is never made, but also for x/0.
        return np.where(rates[..., 0] + rates[..., 1] == 0, 1, _counts.divide(rates[..., 1], rates[..., 0], np.inf))

    function = next(filter(callable, vars(sk.get_scorer(name)).values()))  # it has no public name
    return Traits(function, _POSITIVE, _of_counts(measure))


def _recalibration(with_slope: bool) -> FormulaFactory:
    kind = LogisticSlope if with_slope else Recalibration
    return lambda options, n_classes: kind(options["positive"], with_slope) if n_classes == 2 else None


def _mean_loss(function: Any, formula: FormulaFactory | None = None, **traits: Any) -> Traits:
    return Traits(function, _POSITIVE, formula, is_row_mean=True, **traits)


def _share_of_rows(function: Any, mark: Callable[[Array, Array], Array], **traits: Any) -> Traits:
    return Traits(function, _SHARE, _of_classes(formulas.LabelMean(mark)), is_row_mean=True, **traits)


def _of_one_risk(function: Any, bounds: tuple[float, float], formula: FormulaFactory, **traits: Any) -> Traits:
    return Traits(function, bounds, formula, reads_risks=True, has_positive_class=True, **traits)


def _of_a_line(function: Any, **traits: Any) -> Traits:
    return Traits(function, formula=_of_values(ranking.FORMULAS[function.__name__]), **traits)


def _of_times(name: str, bounds: tuple[float, float], **traits: Any) -> Traits:
    kind = CensoredRanking if traits.get("is_ranking") else Censored
    return Traits(MEASURES[name], bounds, lambda options, _: kind(MEASURES[name], options.get("horizon")), **traits)


_LOG_LOSS, _BRIER = (_of_classes(formulas.ProbabilityMean(loss)) for loss in (formulas.log_loss, formulas.brier))
_LOG_ERROR = RowMean(formulas.squared_log_error, above=(-1, -1))
_OF_CLASSES = [
    _share_of_rows(sk.accuracy_score, formulas.is_right, is_accuracy=True),
    _share_of_rows(sk.zero_one_loss, formulas.is_wrong, is_accuracy=True, counts_errors=True),
    _share_of_rows(sk.hamming_loss, formulas.is_wrong),
    _class_ratio(sk.precision_score, "precision"),
    _class_ratio(sk.recall_score, "recall"),
    _class_ratio(metrics.specificity_score, "specificity"),
    _class_ratio(sk.jaccard_score, "jaccard"),
    _class_ratio(sk.f1_score, "f"),
    _class_ratio(sk.fbeta_score, "f"),
    _class_ratio(metrics.f_alpha_score, "f"),
    _class_ratio(metrics.specific_agreement_score, "f"),
    Traits(metrics.uar_score, _SHARE, _of_counts(_counts.uar), averages_recalls=True),
    Traits(sk.balanced_accuracy_score, _SHARE, _of_counts(_counts.uar), averages_recalls=True),
    Traits(metrics.npv_score, _SHARE, _npv, ratio="precision", has_positive_class=True, is_of_negatives=True),
    _of_one_risk(metrics.net_benefit_score, (-math.inf, 1.0), _net_benefit, is_row_mean=True),
    _of_one_risk(observed_over_expected, _POSITIVE, _observed_over_expected, ideal=1),
    _of_one_risk(metrics.calibration_intercept, UNBOUNDED, _recalibration(with_slope=False), ideal=0),
    Traits(metrics.calibration_slope, formula=_recalibration(with_slope=True), ideal=1, reads_risks=True),
    Traits(metrics.cost_weighted_accuracy_score, _SHARE, _of_counts(_counts.accuracy)),
    Traits(sk.top_k_accuracy_score, _SHARE, _top_two, is_row_mean=True, reads_risks=True),
    _likelihood_ratio("positive_likelihood_ratio", 1),
    _likelihood_ratio("neg_negative_likelihood_ratio", 0),
    Traits(sk.matthews_corrcoef, _COEFFICIENT, _of_counts(_counts.matthews)),
    Traits(sk.cohen_kappa_score, _COEFFICIENT, _of_counts(_counts.cohen_kappa)),
    Traits(metrics.scott_pi_score, _COEFFICIENT, _of_counts(_counts.scott_pi)),
    Traits(metrics.gwet_ac1_score, _COEFFICIENT, _of_counts(_counts.gwet_ac1)),
    Traits(sk.roc_auc_score, _SHARE, _ranking(ranking.RocAuc), is_ranking=True),
    Traits(
        sk.average_precision_score,
        _SHARE,
        _ranking(ranking.AveragePrecision),
        is_ranking=True,
        has_positive_class=True,
        follows_class_shares=True,
    ),
    Traits(metrics.lift_score, _POSITIVE, _ranking(ranking.Lift), is_ranking=True, has_positive_class=True),
    _mean_loss(sk.log_loss, _LOG_LOSS, reads_risks=True),
    _mean_loss(sk.brier_score_loss, _BRIER, reads_risks=True),
    _skill(sk.d2_log_loss_score, _LOG_LOSS, reads_risks=True),
]
_OF_VALUES = [
    _mean_loss(sk.mean_squared_error, _of_values(RowMean(formulas.squared_error))),
    _mean_loss(sk.mean_absolute_error, _of_values(RowMean(formulas.absolute_error))),
    _mean_loss(sk.mean_absolute_percentage_error, _of_values(RowMean(formulas.relative_error))),
    _mean_loss(sk.mean_squared_log_error, _of_values(_LOG_ERROR)),
    _mean_loss(sk.mean_poisson_deviance, _deviance(1)),
    _mean_loss(sk.mean_gamma_deviance, _deviance(2)),
    _mean_loss(sk.mean_tweedie_deviance, _deviance(0)),
    _mean_loss(sk.mean_pinball_loss, _pinball),
    Traits(sk.root_mean_squared_error, _POSITIVE, _of_values(RowMean(formulas.squared_error, root=True))),
    Traits(sk.root_mean_squared_log_error, _POSITIVE, _of_values(replace(_LOG_ERROR, root=True))),
    Traits(sk.median_absolute_error, _POSITIVE, _of_values(formulas.MedianError())),
    Traits(sk.max_error, _POSITIVE),
    Traits(sk.r2_score, _SKILL, _of_values(formulas.RSquared()), is_skill=True),
    Traits(sk.explained_variance_score, _SKILL, _of_values(formulas.RSquared(ignores_bias=True)), is_skill=True),
    _skill(sk.d2_absolute_error_score, _pinball, by_quantile=True),
    _skill(sk.d2_pinball_score, _pinball, by_quantile=True),
    _skill(sk.d2_tweedie_score, _deviance(0)),
    _of_a_line(ranking.pearson, range=_COEFFICIENT),
    _of_a_line(ranking.spearman, range=_COEFFICIENT),
    _of_a_line(ranking.regression_slope, ideal=1),
    _of_a_line(ranking.mean_error, ideal=0, is_row_mean=True),
]
_OF_SURVIVAL = [
    _of_times("concordance_index", _SHARE, is_ranking=True),
    _of_times("horizon_roc_auc", _SHARE, is_ranking=True),
    _of_times("horizon_brier", _SHARE),
    _of_times("horizon_observed_over_expected", _POSITIVE, ideal=1),
]
# By the function's name, under which results are saved. scikit-learn 1.7 can load a result of a function that it lacks.
KNOWN_METRICS = {
    record.function.__name__: replace(record, targets=targets)
    for targets, records in {"classes": _OF_CLASSES, "values": _OF_VALUES, "survival": _OF_SURVIVAL}.items()
    for record in records
}
_D2_BRIER, _ITEM_MEAN = getattr(sk, "d2_brier_score", None), _of_values(formulas.ItemMean(formulas.as_scored))
KNOWN_METRICS["d2_brier_score"] = _skill(_D2_BRIER, _BRIER, targets="classes", reads_risks=True)
KNOWN_METRICS["score"] = Traits(formula=_ITEM_MEAN, targets="scores", is_row_mean=True)
UNKNOWN_METRIC = Traits()

# Name in scoring= -> function, and the arguments of make_scorer.
_OWN_SCORERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "uar": (metrics.uar_score, {}),
    "f_alpha": (metrics.f_alpha_score, {}),
    "sensitivity": (sk.recall_score, {}),
    "specificity": (metrics.specificity_score, {}),
    "npv": (metrics.npv_score, {}),
    "calibration_slope": (metrics.calibration_slope, {"response_method": "predict_proba"}),
    "calibration_intercept": (metrics.calibration_intercept, {"response_method": "predict_proba"}),
    "observed_over_expected": (observed_over_expected, {"response_method": "predict_proba"}),
    "neg_error_rate": (sk.zero_one_loss, {"greater_is_better": False}),
    "cost_weighted_accuracy": (metrics.cost_weighted_accuracy_score, {}),
    "cohen_kappa": (sk.cohen_kappa_score, {}),
    "scott_pi": (metrics.scott_pi_score, {}),
    "gwet_ac1": (metrics.gwet_ac1_score, {}),
    "specific_agreement": (metrics.specific_agreement_score, {}),
    "pearson": (ranking.pearson, {}),
    "spearman": (ranking.spearman, {}),
    "lift": (metrics.lift_score, {"response_method": ("decision_function", "predict_proba")}),
}


_OF_A_REGRESSION = {"calibration_slope": ranking.regression_slope, "calibration_intercept": ranking.mean_error}
USUAL_NAMES = {
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    "auc": "roc_auc",
    "auroc": "roc_auc",
    "auprc": "average_precision",
    "brier": "neg_brier_score",
    "mcc": "matthews_corrcoef",
    "ppv": "precision",
    "c_index": "concordance_index",
    "cindex": "concordance_index",
    "correlation": "pearson",
}


def name_of(function: Any) -> str | None:
    """Return the name of this very function in the catalogue. Another function of the same name is not known."""
    return next((name for name, record in KNOWN_METRICS.items() if record.function is function), None)


SCORER_NAMES = (*_OWN_SCORERS, "concordance_index", *sk.get_scorer_names())


def named_scorer(name: str, classes: list[Any] | None) -> Any:
    """Return the scorer for a target with these classes: empty if it has none, and None if they are not known."""
    if name == "concordance_index":
        return SurvivalScorer(name)
    if name in _OF_A_REGRESSION and classes == []:
        return sk.make_scorer(_OF_A_REGRESSION[name])
    classes = classes or []
    if name not in _OWN_SCORERS:
        return sk.get_scorer(name)
    function, options = _OWN_SCORERS[name]
    if function is metrics.gwet_ac1_score:  # it counts the labels, which must not depend on the fold
        options = {"labels": classes}
    if function is metrics.calibration_slope and len(classes) == 2:  # it is the same for either class
        options = {**options, "pos_label": classes[1]}
    return sk.make_scorer(function, **options)


def title_of(name: str) -> str:
    """Return the title for a name in ``scoring=``, or for that of a known function."""
    name = name.removeprefix("neg_")
    variants = re.findall(rf"_({'|'.join(_VARIANTS)})(?=_(?:macro|micro|weighted)$|$)", name)
    base = name.removesuffix("".join(f"_{variant}" for variant in variants))
    title = _TITLES.get(base) or _TITLES.get(base := base.removesuffix("_score"), base.replace("_", " "))
    return f"{title} ({', '.join(map(_VARIANTS.__getitem__, variants))})" if variants else title
