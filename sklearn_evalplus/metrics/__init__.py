"""Measures that scikit-learn lacks, with its argument conventions."""

from .._public import publish
from ._classification import (
    cost_weighted_accuracy_score,
    f_alpha_score,
    fleiss_kappa_score,
    gwet_ac1_score,
    make_f_alpha_scorer,
    make_uar_scorer,
    scott_pi_score,
    specific_agreement_score,
    specificity_score,
    uar_score,
)
from ._confusion import ConfusionMatrix
from ._survival import make_horizon_scorer
from ._usefulness import (
    calibration_intercept,
    calibration_slope,
    lift_curve,
    lift_score,
    make_net_benefit_scorer,
    net_benefit_score,
    npv_score,
)

__all__ = [
    "ConfusionMatrix",
    "calibration_intercept",
    "calibration_slope",
    "cost_weighted_accuracy_score",
    "f_alpha_score",
    "fleiss_kappa_score",
    "gwet_ac1_score",
    "lift_curve",
    "lift_score",
    "make_f_alpha_scorer",
    "make_horizon_scorer",
    "make_net_benefit_scorer",
    "make_uar_scorer",
    "net_benefit_score",
    "npv_score",
    "scott_pi_score",
    "specific_agreement_score",
    "specificity_score",
    "uar_score",
]
publish(__name__)
