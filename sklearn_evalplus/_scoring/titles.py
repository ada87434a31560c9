"""The names of metrics as a journal prints them."""

import re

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


def title_of(name: str) -> str:
    """Return the title for a name in ``scoring=``, or for that of a known function."""
    name = name.removeprefix("neg_")
    variants = re.findall(rf"_({'|'.join(_VARIANTS)})(?=_(?:macro|micro|weighted)$|$)", name)
    base = name.removesuffix("".join(f"_{variant}" for variant in variants))
    title = _TITLES.get(base) or _TITLES.get(base := base.removesuffix("_score"), base.replace("_", " "))
    return f"{title} ({', '.join(map(_VARIANTS.__getitem__, variants))})" if variants else title
