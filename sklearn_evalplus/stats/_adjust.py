"""Adjusting p-values for the number of comparisons."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from .._data import Array

CORRECTIONS = {"tukey": "Tukey", "holm": "Holm", "bonferroni": "Bonferroni", "fdr_bh": "Benjamini-Hochberg", None: ""}


def adjust_pvalues(pvalues: Sequence[float], correction: str | None) -> Array:
    """Adjust p-values for their number. A NaN counts as 1 among them, and stays NaN."""
    undefined = np.isnan(pvalues)
    adjusted = np.where(undefined, 1.0, pvalues)
    if correction == "holm":
        order = np.argsort(adjusted)
        adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1))
    elif correction == "bonferroni":
        adjusted = adjusted * len(adjusted)
    elif correction == "fdr_bh":
        adjusted = np.atleast_1d(stats.false_discovery_control(adjusted))
    return np.where(undefined, np.nan, np.minimum(adjusted, 1.0))


def adjusted_levels(pvalues: Sequence[float], correction: str | None, confidence_level: float) -> Array:
    """Return the level of each interval at which it excludes 0 exactly when its adjusted p-value is significant."""
    alpha, n = 1 - confidence_level, len(pvalues)
    n_rejected = int((adjust_pvalues(pvalues, correction) < alpha).sum())
    divisors: Any = {None: 1, "bonferroni": n, "fdr_bh": n / max(n_rejected, 1)}.get(correction)
    if correction == "holm":  # that of the step at which the pair was rejected, or at which the procedure stopped
        steps = stats.rankdata(np.nan_to_num(pvalues, nan=1.0), method="min") - 1
        divisors = n - np.minimum(steps, n_rejected)
    return np.asarray(1 - alpha / divisors * np.ones(n))


def tukey_pvalue(pvalue: float, statistic: float, df: float, n_estimators: int) -> float:
    """Return the p-value of Tukey's range test. Far in the tail SciPy's integral is only noise, so it is held within
    known bounds.
    """
    bonferroni = min(1.0, pvalue * n_estimators * (n_estimators - 1) / 2)
    if bonferroni <= 1e-9 or n_estimators == 2 or pvalue == 1 or math.isnan(pvalue):
        return pvalue if math.isnan(pvalue) else bonferroni
    return float(np.clip(stats.studentized_range.sf(abs(statistic) * 2**0.5, n_estimators, df), pvalue, bonferroni))


@functools.lru_cache(maxsize=64)
def tukey_level(confidence_level: float, df: float, n_estimators: int) -> float:
    """Return the level at which a plain t interval is as wide as Tukey's."""
    if n_estimators == 2:
        return confidence_level
    critical = stats.studentized_range.ppf(confidence_level, n_estimators, df) / 2**0.5
    return float(1 - 2 * stats.t.sf(critical, df))
