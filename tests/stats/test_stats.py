import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from sklearn.metrics import roc_auc_score
from statsmodels.stats import contingency_tables, multitest, proportion

from sklearn_evalplus import stats
from sklearn_evalplus.exceptions import ReliabilityWarning
from sklearn_evalplus.stats._types import adjust_pvalues

A = np.array([17, 16, 18, 15, 17, 16, 18, 17, 14, 18, 17, 17, 15, 19, 16]) / 20
B = np.array([15, 16, 16, 14, 17, 15, 15, 17, 14, 16, 14, 17, 15, 17, 16]) / 20
SIZES = {"n_train": 80, "n_test": 20}
ALTERNATIVES = st.sampled_from(["two-sided", "greater", "less"])
ON_SCORES = [
    stats.paired_t_test,
    stats.two_sample_t_test,
    stats.wilcoxon_test,
    stats.sign_test,
    stats.randomization_test,
    stats.five_by_two_t_test,
    stats.five_by_two_f_test,
    stats.diebold_mariano_test,
    lambda a, b: stats.guarded_t_test(a, b, **SIZES),
    lambda a, b: stats.corrected_t_test(a, b, **SIZES),
]


def labels_of(table):
    return np.divmod(np.repeat(np.arange(np.size(table)), np.ravel(table)), len(table))


def mcnemar(table, **options):
    first, second = labels_of(table)
    return stats.mcnemar_test(np.zeros_like(first), first, second, **options)


def test_vectors_on_fold_scores():
    guarded, corrected = stats.guarded_t_test(A, B, **SIZES), stats.corrected_t_test(A, B, **SIZES)
    interval = guarded.confidence_interval()
    found = [guarded.difference, guarded.standard_error, guarded.statistic, guarded.pvalue, interval.low, interval.high]
    assert found == approx([0.053333, 0.039005, 1.367329, 0.193075, -0.030325, 0.136992], abs=1e-6)
    assert [corrected.statistic, corrected.pvalue, corrected.df] == approx([1.629964, 0.125394, 14], abs=1e-6)
    assert stats.guarded_t_test(A, B, alternative="greater", **SIZES).pvalue == approx(guarded.pvalue / 2)
    bayes = stats.bayesian_t_test(A, B, rope=0.01, variance="corrected", **SIZES)
    assert [bayes.p_better, bayes.p_equivalent, bayes.p_worse] == approx([0.896699, 0.066612, 0.036689], abs=1e-6)
    assert stats.bayesian_t_test(A, B, rope=0, **SIZES).p_worse == approx(guarded.pvalue / 2)
    t, f = (
        stats.five_by_two_t_test(A[:10], B[:10]),
        stats.five_by_two_f_test(A[:10].reshape(5, 2), B[:10].reshape(5, 2)),
    )
    assert [t.statistic, t.pvalue, f.statistic, f.pvalue] == approx([1.450953, 0.206496, 1.210526, 0.441152], abs=1e-6)


@pytest.mark.parametrize(
    ("x", "n", "method", "expected"),
    [
        (11, 50, "wald", [0.10518, 0.33482]),
        (11, 50, "wilson", [0.12754, 0.35242]),
        (11, 50, "clopper_pearson", [0.11527, 0.35961]),
        (20, 20, "wilson", [0.83887, 1]),
        # Newcombe 1998, Statistics in Medicine 17:857, method 3
        (81, 263, "wilson", [0.2553, 0.3662]),
        (15, 148, "wilson", [0.0624, 0.1605]),
        (0, 20, "wilson", [0, 0.1611]),
        (1, 29, "wilson", [0.0061, 0.1718]),
    ],
)
def test_proportion_vectors(x, n, method, expected):
    interval = stats.proportion_interval(x, n, method=method)
    assert [interval.low, interval.high] == approx(expected, abs=5e-5)


@pytest.mark.filterwarnings("ignore")
@given(st.integers(1, 300), st.floats(0, 1), st.floats(0.5, 0.999))
def test_proportions_equal_statsmodels(n, share, level):
    for ours, theirs in (("wilson", "wilson"), ("clopper_pearson", "beta"), ("wald", "normal")):
        interval = stats.proportion_interval(round(share * n), n, confidence_level=level, method=ours)
        assert (interval.low, interval.high) == approx(
            proportion.proportion_confint(round(share * n), n, 1 - level, theirs), abs=1e-9
        )


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 9999), st.sampled_from([4, 9, 70]), ALTERNATIVES)
def test_tests_on_scores_equal_scipy_and_statsmodels(seed, n, alternative):
    a, b = np.random.default_rng(seed).normal(size=(2, n))
    side = {"alternative": alternative}
    cases = [
        (stats.paired_t_test(a, b, **side), scipy.stats.ttest_rel(a, b, **side)),
        (stats.two_sample_t_test(a, b[1:], **side), scipy.stats.ttest_ind(a, b[1:], equal_var=False, **side)),
        (stats.two_sample_t_test(a, b[1:], equal_var=True, **side), scipy.stats.ttest_ind(a, b[1:], **side)),
        (stats.wilcoxon_test(a, b, **side), scipy.stats.wilcoxon(a, b, **side)),
    ]
    for ours, theirs in cases:
        assert (ours.statistic, ours.pvalue) == approx((theirs.statistic, theirs.pvalue))
    assert stats.sign_test(a, b, **side).pvalue == approx(scipy.stats.binomtest(int((a > b).sum()), n, **side).pvalue)
    permuted = scipy.stats.permutation_test((a - b,), np.mean, permutation_type="samples", random_state=0, **side)
    assert stats.randomization_test(a, b, **side).pvalue == approx(permuted.pvalue, abs=1e-9 if n < 70 else 0.04)
    for lag in (int(4 * (n / 100) ** (2 / 9)), 2):
        hac = sm.OLS(a - b, np.ones(n)).fit(cov_type="HAC", cov_kwds={"maxlags": lag})
        result = stats.diebold_mariano_test(a, b, max_lag=lag)
        assert (result.statistic, result.pvalue) == approx((hac.tvalues[0], hac.pvalues[0]))


def test_randomisation_is_seeded_and_never_zero():
    a = np.random.default_rng(0).normal(size=30)
    assert stats.randomization_test(a + 9, 0 * a, n_resamples=99).pvalue == 0.01
    pvalues = [stats.randomization_test(a, 0 * a, random_state=seed).pvalue for seed in (1, 1, 2)]
    assert pvalues[0] == pvalues[1] != pvalues[2]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.sampled_from(["holm", "bonferroni", "fdr_bh"]))
def test_adjustments_equal_statsmodels(pvalues, correction):
    assert adjust_pvalues(pvalues, correction) == approx(multitest.multipletests(pvalues, method=correction)[1])


def test_holm_vector_and_nan():
    assert adjust_pvalues([0.01, 0.04, 0.03], "holm") == approx([0.03, 0.06, 0.06])
    assert adjust_pvalues([0.01, np.nan], "holm") == approx([0.02, np.nan], nan_ok=True)


def test_mcnemar():
    assert mcnemar([[5, 12], [3, 1]]).pvalue == approx(0.035156, abs=1e-6)
    assert mcnemar([[5, 12], [3, 1]], method="midp").pvalue == approx(0.021271, abs=1e-6)
    assert mcnemar([[5, 12], [3, 1]], alternative="greater").pvalue == approx(0.035156 / 2, abs=1e-6)
    assert mcnemar([[5, 1], [1, 1]], method="midp").pvalue == approx(0.75)
    agresti = [[794, 150], [86, 570]]  # Agresti 1990, p. 350
    assert mcnemar(agresti).pvalue == approx(3.715936e-05)
    corrected, plain = mcnemar(agresti, method="chi2"), mcnemar(agresti, method="chi2", correction=False)
    assert [corrected.statistic, corrected.pvalue, plain.statistic, plain.pvalue] == approx(
        [16.818, 4.115e-05, 17.3559, 3.099e-05], rel=2e-4
    )
    for table in ([[5, 0], [0, 2]], [[5, 1], [1, 2]]):
        assert mcnemar(table).pvalue == mcnemar(table, method="chi2").pvalue == 1


def test_marginal_homogeneity():
    labels = labels_of([[20, 10, 5], [3, 30, 15], [0, 5, 40]])
    result = stats.marginal_homogeneity_test(*labels)
    assert (result.statistic, result.pvalue) == approx((13.764706, 0.001026), abs=1e-6)
    assert stats.marginal_homogeneity_test(*labels, method="bhapkar").statistic == approx(15.423275)
    result = stats.marginal_homogeneity_test(*labels_of([[20, 6, 0], [0, 20, 0], [0, 0, 20]]))
    assert (result.statistic, result.df, result.pvalue) == approx((6, 1, 0.0143), abs=1e-4)
    assert stats.marginal_homogeneity_test([0, 1], [0, 1]).pvalue == 1


def test_cochran():
    right = np.repeat([[1, 1, 0], [1, 0, 0], [0, 1, 1], [1, 1, 1]], [6, 4, 2, 8], axis=0)
    result = stats.cochran_q_test(np.ones(20), *right.T)
    assert (result.statistic, result.pvalue) == approx((8.666667, 0.013124), abs=1e-6)
    assert result.pvalue == approx(contingency_tables.cochrans_q(right).pvalue)
    assert stats.cochran_q_test([0, 1], [0, 0], [0, 0]).pvalue == 1


def test_delong_vector():
    y, a, b = [1] * 4 + [0] * 5, [9, 8, 6, 4, 7, 4, 3, 2, 1], [7, 9, 3, 5, 8, 6, 5, 1, 2]
    result = stats.delong_test(y, a, b)
    assert (result.difference, result.standard_error**2, result.pvalue) == approx((0.2, 0.013854, 0.089285), abs=1e-6)
    assert stats.delong_test(y, a, np.zeros(9)).standard_error ** 2 == approx(0.015)
    assert stats.delong_test(y, a, b, pos_label=0).difference == approx(-0.2)
    assert stats.delong_test(y, a, np.exp(a)).pvalue == 1


@given(st.integers(0, 9999))
def test_delong_equals_the_full_matrix(seed):
    y, (a, b) = np.arange(30) % 3 == 0, np.random.default_rng(seed).integers(6, size=(2, 30))
    h = (np.sign(a[y, None] - a[~y]) - np.sign(b[y, None] - b[~y])) / 2
    result = stats.delong_test(y, a, b)
    assert result.difference == approx(roc_auc_score(y, a) - roc_auc_score(y, b))
    assert result.standard_error**2 == approx(h.mean(axis=1).var(ddof=1) / 10 + h.mean(axis=0).var(ddof=1) / 20)


# Demsar 2006, JMLR 7:1-30, Table 6
DEMSAR_AUC = np.array([
    [0.763, 0.768, 0.771, 0.798], [0.599, 0.591, 0.59, 0.569], [0.954, 0.971, 0.968, 0.967],
    [0.628, 0.661, 0.654, 0.657], [0.882, 0.888, 0.886, 0.898], [0.936, 0.931, 0.916, 0.931],
    [0.661, 0.668, 0.609, 0.685], [0.583, 0.583, 0.563, 0.625], [0.775, 0.838, 0.866, 0.875],
    [1.0, 1.0, 1.0, 1.0], [0.94, 0.962, 0.965, 0.962], [0.619, 0.666, 0.614, 0.669],
    [0.972, 0.981, 0.975, 0.975], [0.957, 0.978, 0.946, 0.97],
])  # fmt: skip


def test_friedman():
    result = stats.friedman_test(
        [[0.9, 0.8, 0.7], [0.8, 0.8, 0.6], [0.7, 0.75, 0.6], [0.95, 0.9, 0.92], [0.85, 0.8, 0.7]]
    )
    assert (result.chi2, result.statistic, result.pvalue) == approx((6, 6, 0.0256))
    assert stats.friedman_test(DEMSAR_AUC).chi2 == approx(scipy.stats.friedmanchisquare(*DEMSAR_AUC.T).statistic)
    as_ranked = DEMSAR_AUC.copy()
    as_ranked[12, 2] += 1e-4  # the paper ranks this printed tie as 2 and 3
    published = stats.friedman_test(as_ranked, tie_correction=False)
    assert published.mean_ranks == approx([3.143, 2, 2.893, 1.964], abs=5e-4)
    assert (published.chi2, published.statistic) == approx((9.28, 3.69), abs=0.01)
    assert stats.friedman_test(np.ones((4, 3))).pvalue == 1
    assert stats.friedman_test([[3, 2, 1]] * 4).pvalue == approx(scipy.stats.chi2.sf(8, 2))


def test_wilcoxon_and_sign_see_ties():
    result = stats.wilcoxon_test(DEMSAR_AUC[:, 0], DEMSAR_AUC[:, 1])
    counts = np.rint(1000 * (DEMSAR_AUC[:, 0] - DEMSAR_AUC[:, 1]))
    ranks = (np.sign(counts[counts != 0]) * scipy.stats.rankdata(np.abs(counts[counts != 0])),)
    exact = scipy.stats.permutation_test(ranks, np.sum, permutation_type="samples")
    assert (result.statistic, result.pvalue) == approx((6.5, exact.pvalue))
    assert stats.sign_test(np.arange(14), np.full(14, 2.5)).pvalue == approx(0.057373046875)
    a, b = np.array([[18, 15, 14, 19, 16, 14, 12, 12], [16, 16, 12, 18, 14, 13, 11, 11]]) / 20
    assert stats.wilcoxon_test(a, b).pvalue == 0.046875


@pytest.mark.parametrize("test", ON_SCORES)
def test_equal_scores_swapped_scores_and_a_missing_one(test):
    a, b = A[:10], B[:10] + np.arange(10) / 999
    assert test(a, a).pvalue == test(a, np.nextafter(a, 2)).pvalue == 1
    forward, backward = test(a, b), test(b, a)
    assert (forward.pvalue, forward.difference) == approx((backward.pvalue, -backward.difference))
    with pytest.raises(ValueError, match=r"b has a missing .* row 3"):
        test(a, np.where(np.arange(10) == 3, np.nan, b))


@pytest.mark.parametrize(
    "call",
    [
        lambda: stats.paired_t_test([0.85, 0.9], [0.8, 0.85]),
        lambda: stats.guarded_t_test(A, A - 0.05, **SIZES),
        lambda: stats.five_by_two_f_test(A[:10], A[:10] - 0.05),
        lambda: stats.delong_test([0, 0, 1], [1, 2, 3], [3, 2, 1]),
        lambda: stats.delong_test([0, 0, 1, 1], [1, 2, 3, 4], [0, 0, 0, 0]),
        lambda: stats.marginal_homogeneity_test([0, 0], [1, 1], method="bhapkar"),
    ],
)
def test_no_variance_gives_nan_and_a_warning_never_zero(call):
    with pytest.warns(ReliabilityWarning):
        result = call()
    assert np.isnan(result.pvalue)
    assert result.degenerate


def test_other_warnings():
    with pytest.warns(ReliabilityWarning, match="Wald"):
        stats.proportion_interval(1, 100, method="wald")
    with pytest.warns(ReliabilityWarning, match="0.0625"):
        stats.wilcoxon_test(A[:5], B[:5] - 1)
    with pytest.warns(ReliabilityWarning, match="do not vary"):
        assert stats.bayesian_t_test(A, A, rope=0.01, **SIZES).p_equivalent == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.proportion_interval(0, 0), "n must"),
        (lambda: stats.proportion_interval(6, 5), "exceed"),
        (lambda: stats.proportion_interval(1, 5, confidence_level=95), "such as 0.95"),
        (lambda: stats.paired_t_test(A, B[1:]), "same length"),
        (lambda: stats.paired_t_test(A, B, alternative="two_sided"), "Did you mean"),
        (lambda: stats.guarded_t_test(A, B, n_train=0, n_test=1), "n_train"),
        (lambda: stats.five_by_two_t_test(A, B), "ten scores"),
        (lambda: stats.bayesian_t_test(A, B, rope=-1, **SIZES), "rope"),
        (lambda: stats.mcnemar_test(["0", "1"], [0, 1], [0, 1]), "string and number"),
        (lambda: stats.delong_test([0, 1, 2], [0, 1, 2], [0, 1, 2]), "two labels"),
        (lambda: stats.friedman_test([[1, 2], [1, np.nan]]), "row 1, column 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
