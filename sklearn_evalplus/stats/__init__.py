"""Intervals and tests: arrays in, results out. Nothing here fits a model."""

from .._public import publish
from ._folds import (
    bayesian_t_test,
    corrected_t_test,
    diebold_mariano_test,
    five_by_two_f_test,
    five_by_two_t_test,
    guarded_t_test,
)
from ._independent import friedman_test, paired_t_test, randomization_test, sign_test, two_sample_t_test, wilcoxon_test
from ._test_set import cochran_q_test, delong_test, marginal_homogeneity_test, mcnemar_test, proportion_interval
from ._types import BayesianResult, FriedmanResult, Interval, TestResult

__all__ = [
    "BayesianResult",
    "FriedmanResult",
    "Interval",
    "TestResult",
    "bayesian_t_test",
    "cochran_q_test",
    "corrected_t_test",
    "delong_test",
    "diebold_mariano_test",
    "five_by_two_f_test",
    "five_by_two_t_test",
    "friedman_test",
    "guarded_t_test",
    "marginal_homogeneity_test",
    "mcnemar_test",
    "paired_t_test",
    "proportion_interval",
    "randomization_test",
    "sign_test",
    "two_sample_t_test",
    "wilcoxon_test",
]
publish(__name__)
