"""What is known of each metric function: its name in ``scoring=``, its range and its fast formula."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from sklearn import metrics as sklearn_metrics

from .. import metrics
from ..metrics import _counts
from . import formulas

_RANKED = ("decision_function", "predict_proba")

# Name -> function, and the arguments of make_scorer.
_OWN_SCORERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "uar": (metrics.uar_score, {}),
    "f_alpha": (metrics.f_alpha_score, {}),
    "sensitivity": (sklearn_metrics.recall_score, {}),
    "specificity": (metrics.specificity_score, {}),
    "neg_error_rate": (sklearn_metrics.zero_one_loss, {"greater_is_better": False}),
    "cost_weighted_accuracy": (metrics.cost_weighted_accuracy_score, {}),
    "cohen_kappa": (sklearn_metrics.cohen_kappa_score, {}),
    "scott_pi": (metrics.scott_pi_score, {}),
    "gwet_ac1": (metrics.gwet_ac1_score, {}),
    "specific_agreement": (metrics.specific_agreement_score, {}),
    "lift": (metrics.lift_score, {"response_method": _RANKED}),
}

CLASS_RATIOS = {
    "precision_score": "precision",
    "recall_score": "recall",
    "specificity_score": "specificity",
    "jaccard_score": "jaccard",
    "f1_score": "f",
    "fbeta_score": "f",
    "f_alpha_score": "f",
    "specific_agreement_score": "f",
}
_WHOLE_TABLE = {
    "uar_score": _counts.uar,
    "balanced_accuracy_score": _counts.uar,
    "matthews_corrcoef": _counts.matthews,
    "cohen_kappa_score": _counts.cohen_kappa,
    "scott_pi_score": _counts.scott_pi,
    "gwet_ac1_score": _counts.gwet_ac1,
}
_PLAIN_FORMULAS: dict[bool, dict[str, formulas.Formula]] = {
    True: {
        "accuracy_score": formulas.LabelMean(formulas.is_right),
        "zero_one_loss": formulas.LabelMean(formulas.is_wrong),
        "log_loss": formulas.RowMean(formulas.log_loss),
        "brier_score_loss": formulas.RowMean(formulas.brier),
    },
    False: {
        "mean_squared_error": formulas.RowMean(formulas.squared_error),
        "root_mean_squared_error": formulas.RowMean(formulas.squared_error, root=True),
        "mean_absolute_error": formulas.RowMean(formulas.absolute_error),
        "r2_score": formulas.RSquared(),
    },
}

ACCURACIES = {"accuracy_score", "zero_one_loss"}
ROW_MEANS = ACCURACIES | {
    "hamming_loss",
    "log_loss",
    "brier_score_loss",
    "mean_squared_error",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_squared_log_error",
    "mean_poisson_deviance",
    "mean_gamma_deviance",
    "mean_pinball_loss",
}
_LOSSES = ROW_MEANS | {"root_mean_squared_error", "root_mean_squared_log_error", "median_absolute_error", "max_error"}
SKILL_SCORES = {
    "r2_score",
    "explained_variance_score",
    "d2_absolute_error_score",
    "d2_log_loss_score",
    "d2_brier_score",
}
_SHARES = {
    *ACCURACIES,
    *CLASS_RATIOS,
    "hamming_loss",
    "uar_score",
    "balanced_accuracy_score",
    "cost_weighted_accuracy_score",
    "roc_auc_score",
    "average_precision_score",
    "top_k_accuracy_score",
}
RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys([*_LOSSES, "lift_score"], (0.0, math.inf)),
    **dict.fromkeys(SKILL_SCORES, (-math.inf, 1.0)),
    **dict.fromkeys(_WHOLE_TABLE, (-1.0, 1.0)),
    **dict.fromkeys(_SHARES, (0.0, 1.0)),
}


def scorer_names() -> list[str]:
    return [*_OWN_SCORERS, *sklearn_metrics.get_scorer_names()]


def named_scorer(name: str, classes: list[Any]) -> Any:
    if name not in _OWN_SCORERS:
        return sklearn_metrics.get_scorer(name)
    function, options = _OWN_SCORERS[name]
    if name == "gwet_ac1":  # it counts the labels, which must not depend on the fold
        options = {"labels": classes}
    return sklearn_metrics.make_scorer(function, **options)


def formula_for(function: str | None, options: Mapping[str, Any], n_classes: int) -> formulas.Formula | None:
    """``options`` are the metric's keyword arguments, with the position of its positive class as ``positive``."""
    if function is None or options.get("unusual"):
        return None
    if function in _PLAIN_FORMULAS[n_classes > 0]:
        return _PLAIN_FORMULAS[n_classes > 0][function]
    if not n_classes:
        return None
    if function in _WHOLE_TABLE:
        return formulas.FromCounts(_WHOLE_TABLE[function], n_classes)
    if function in CLASS_RATIOS:
        measure = partial(
            _counts.class_ratio,
            measure=CLASS_RATIOS[function],
            average=options.get("average", "binary"),
            positive=options["positive"],
            beta=options.get("beta", options.get("alpha", 1.0)),
            zero_division=options.get("zero_division", "warn"),
        )
        return formulas.FromCounts(measure, n_classes)
    if function == "roc_auc_score" and n_classes == 2:
        return formulas.RocAuc(1)
    if function == "roc_auc_score" and options.get("multi_class") == "ovr" and "average" not in options:
        return formulas.OneVsRestAuc()
    if function == "average_precision_score" and n_classes == 2:
        return formulas.AveragePrecision(options["positive"])
    return None
