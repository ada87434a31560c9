"""Margins, the test of subgroups, sites and sample sizes, against plain computations and published values."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.naive_bayes import GaussianNB
from statsmodels.stats.weightstats import ttost_paired
from support import bounds, codes, evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import plot
from sklearn_evalplus.stats._independent import RandomEffects

rng = np.random.default_rng(0)
N = 900
Y, SITES = 1 * (rng.random(N) < 0.3), np.repeat(list("abcdef"), [300, 200, 150, 100, 100, 50])
RISK = special.expit(rng.normal(size=N) + Y * (1 + (SITES < "c")) - 1.5)
A, B = rng.normal(size=(2, 80)) + rng.normal(size=80)
# The 23 cohorts of EuroSCORE II in R's metamisc: the logit of each AUC, and its standard error.
LOGITS = """1.4468 1.8747 1.45 1.3249 1.4371 1.7346 0.9445 1.5029 0.7082 0.9445 0.9445 1.6582 1.2083 0.9445 1.2083
    0.5841 1.2066 1.3863 1.5163 1.5856 1.1527 1.7825 1.2083"""
ERRORS = """0.0896 0.3339 0.2414 0.0603 0.0516 0.0784 0.253 0.047 0.1345 0.0744 0.4486 0.174 0.3783 0.1687 0.3444 0.3089
    0.2396 0.0938 0.1355 0.085 0.307 0.2677 0.0565"""


def risks(scoring="roc_auc", **options):
    return ev.evaluate_predictions(Y, y_proba=RISK, scoring=scoring, **options)


def marks(**options):
    return ev.compare_evaluations({"a": ev.evaluate_scores(A, **options), "b": ev.evaluate_scores(B, **options)})


@pytest.mark.parametrize("margin", [0.05, 0.3, 0.6])
@pytest.mark.parametrize("sign", [1, -1])
def test_equivalence_is_two_one_sided_tests(margin, sign):
    result = marks(greater_is_better=sign > 0).equivalence("a", "b", margin=margin)
    both, lower, _ = ttost_paired(sign * A, sign * B, -margin, margin)
    assert (result.noninferiority_pvalue, result.equivalence_pvalue) == pytest.approx((lower[1], both))
    assert (result.is_noninferior, result.is_equivalent) == (lower[1] < 0.025, both < 0.025)


@pytest.mark.parametrize("test", ["mcnemar", "bootstrap", "influence_t"])
def test_the_verdict_turns_at_the_pairs_own_bound(test):
    entries = {name: ev.evaluate_predictions(Y, 1 * (cut < RISK)) for name, cut in {"a": 0.3, "b": 0.5}.items()}
    comparison = ev.compare_evaluations(entries, test=test, confidence_level=0.9)
    edge = -comparison.pair("a", "b").low
    narrow, wide = (comparison.equivalence("a", "b", margin=edge * factor) for factor in (0.9999, 1.0001))
    assert (narrow.is_noninferior, wide.is_noninferior) == (False, True)
    assert wide.noninferiority_pvalue == pytest.approx(0.05, abs=1e-3)


def test_a_margin_needs_an_interval():
    X, models = RISK[:, None], {"a": GaussianNB(), "b": GaussianNB(priors=[0.2, 0.8])}
    with pytest.raises(ValueError, match=r"gives none.*retest"):
        ev.compare_estimators(models, X, Y, cv=5, test="sign").equivalence("a", "b", margin=0.1)


@pytest.mark.parametrize("value", [0, -0.1, np.nan, "0.1"])
def test_what_must_be_positive_is_refused(value):
    for name, call in {"margin": marks().equivalence, "difference": marks().sample_size}.items():
        with pytest.raises(ValueError, match=f"{name} must be a positive"):
            call("a", "b", **{name: value})
    with pytest.raises(ValueError, match="width must be a positive"):
        risks().sample_size(width=value)


def test_two_subgroups_of_one_size_and_spread_get_welchs_test():
    values = np.append(A, A[::-1] + 0.4)
    subgroups = ev.evaluate_scores(values).subgroups(np.repeat(["x", "y"], 80))
    expected = stats.ttest_ind(values[:80], values[80:], equal_var=False)
    assert (subgroups.pvalue, subgroups.pair("x", "y").statistic) == pytest.approx(
        (expected.pvalue, expected.statistic)
    )
    assert subgroups.pair("y", "x").difference == pytest.approx(0.4)


def test_a_subject_in_both_subgroups_is_paired():
    second = B / B.std() * A.std()
    subgroups = ev.evaluate_scores(np.append(A, second), groups=np.tile(range(80), 2)).subgroups(np.repeat([1, 2], 80))
    assert subgroups.pair(1, 2).statistic == pytest.approx(stats.ttest_rel(A, second).statistic)


def test_the_overall_pvalue_is_tukeys_least():
    subgroups = risks().subgroups(SITES)
    pairs = [subgroups.pair(a, b) for a in "abcdef" for b in "abcdef" if a < b]
    assert subgroups.pvalue == pytest.approx(min(pair.adjusted_pvalue for pair in pairs))
    assert pairs[0].adjusted_pvalue == pytest.approx(
        stats.studentized_range.sf(abs(pairs[0].statistic) * 2**0.5, 6, pairs[0].df)
    )
    assert subgroups.to_frame()["n_events"].tolist() == pd.Series(Y).groupby(SITES).sum().tolist()


def test_a_small_perfect_subgroup_is_no_alarm():
    assert ev.evaluate_scores([1] * 6 + [1, 1, 1, 0] * 100).subgroups([0] * 6 + [1] * 400).pvalue > 0.05


def test_what_is_too_small_is_named_and_left_out():
    sites = np.where(np.isin(np.arange(N), np.flatnonzero(Y == 0)[:3]), "tiny", SITES)
    subgroups, by_site = risks().subgroups(sites), risks().by_site(sites)
    assert ("tiny" in subgroups.notes[0].message, "tiny" in by_site.notes[0].message) == (True, True)
    assert np.isfinite([subgroups.pvalue, by_site.pooled().low]).all()
    with pytest.raises(ValueError, match="leaves out tiny"):
        subgroups.pair("a", "tiny")


def test_pooling_gives_the_published_euroscore_figures():
    model = RandomEffects(np.array(LOGITS.split(), float), np.array(ERRORS.split(), float) ** 2)
    assert special.expit([model.mean, *model.bounds_of_mean(0.95)]) == pytest.approx(
        [0.78886, 0.76488, 0.811], abs=3e-4
    )
    assert special.expit(model.bounds_of_new_site(0.95)) == pytest.approx([0.6747, 0.8698], abs=2e-4)


def test_sites_are_pooled_on_the_logit_scale():
    values, variances = [], []
    for site in "abcdef":
        y, risk = Y[site == SITES], RISK[site == SITES]
        left_out = [roc_auc_score(np.delete(y, i), np.delete(risk, i)) for i in range(len(y))]
        auc = roc_auc_score(y, risk)
        values.append(special.logit(auc))
        variances.append(len(y) * np.var(left_out, ddof=1) / (auc * (1 - auc)) ** 2)
    model, result = RandomEffects(np.array(values), np.array(variances)), risks().by_site(SITES)
    assert bounds(result.pooled()) == pytest.approx(special.expit([model.mean, *model.bounds_of_mean(0.95)]))
    assert result.new_site().low < result.pooled().low < result.pooled(confidence_level=0.8).low
    assert result.to_frame()["roc_auc_tau"][0] == pytest.approx(model.tau_squared**0.5)
    own = risks(make_scorer(lambda y, p: roc_auc_score(y, p), response_method="predict_proba")).by_site(SITES)
    assert bounds(own.pooled()) == pytest.approx(bounds(result.pooled()), abs=0.04)
    assert plot.ScoresDisplay.from_result(result).ax_.get_yticklabels()[-1].get_text() == "a new site"


def test_a_loss_is_pooled_as_it_is_and_signed():
    pooled = risks("neg_brier_score").by_site(SITES).pooled()
    assert pooled.low < -np.mean((Y - RISK) ** 2) < pooled.high < 0


def test_left_out_sites_get_intervals_over_their_rows_or_subjects():
    run = evaluate(GaussianNB(), RISK[:, None], Y, groups=SITES, cv=LeaveOneGroupOut(), scoring="roc_auc")
    by_rows, by_subjects = run.by_site(SITES), run.by_site(SITES, groups=np.arange(N) // 50)
    assert run.to_frame()["group"].tolist() == list("abcdef")
    assert "sites_in_training" not in codes(by_rows)
    assert by_rows.to_frame()["roc_auc_low"].notna().all()
    assert by_subjects.to_frame()["n_groups"].tolist() == [6, 4, 3, 2, 2, 1]
    assert "by_site" in run.subgroups(SITES).notes[0].message


def test_what_sites_refuse():
    run = evaluate(GaussianNB(), RISK[:, None], Y)
    assert "sites_in_training" in codes(run.by_site(SITES))
    with pytest.raises(ValueError, match="both sides of a split"):
        run.by_site(SITES, groups=np.arange(N) // 10)
    with pytest.raises(ValueError, match="subject 0 is in two sites, 'a' and 'b'"):
        risks(groups=np.arange(N) % 300).by_site(SITES)
    with pytest.raises(ValueError, match="needs three"):
        risks().by_site(SITES == "a").new_site()
    with pytest.raises(ValueError, match="sites has 3 labels"):
        risks().by_site([1, 2, 3])


def test_sample_size_is_millers():
    differences = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
    entries = {
        "a": ev.evaluate_scores(differences / differences.std(ddof=1) / 3),
        "b": ev.evaluate_scores(0 * differences),
    }
    comparison = ev.compare_evaluations(entries)
    found = comparison.sample_size("a", "b", difference=0.03)
    assert found.low < found.n == 969 < found.high < comparison.sample_size("a", "b", difference=0.03, power=0.9).n


def test_sample_size_is_near_rileys():
    """Theirs is 4,252, from an approximate variance. That of normal scores gives about 4,550."""
    y = np.arange(50_000) < 900
    scores = np.concatenate([stats.norm.ppf((np.arange(n) + 0.5) / n) for n in (900, 49_100)]) + 1.19 * y
    assert ev.evaluate_predictions(y, y_score=scores, scoring="roc_auc").sample_size(width=0.1).n == pytest.approx(
        4252, rel=0.08
    )


def test_sample_size_counts_groups():
    plain, copied = ev.evaluate_scores(A), ev.evaluate_scores(np.repeat(A, 3), groups=np.repeat(range(80), 3))
    expected = np.ceil(A.var(ddof=1) * (2 * stats.norm.ppf(0.975) / 0.2) ** 2)
    assert plain.sample_size(width=0.2).n == copied.sample_size(width=0.2).n == expected
    assert "groups" in str(copied.sample_size(width=0.2))


def test_a_gap_between_subgroups_allows_for_the_seeds():
    n, own = 300, np.random.default_rng(74)
    values = (
        own.normal(size=n)
        + own.normal(0, 0.05, (5, 2, 1))
        + own.normal(0, 0.1, (5, 2, n))
        + np.arange(5)[:, None, None]
    )
    row = np.tile(np.arange(2 * n), 5)
    lines = {"row": row, "seed": np.repeat(range(5), 2 * n), "groups": row % n}
    pair = ev.evaluate_scores(values.ravel(), **lines).subgroups(row // n).pair(0, 1)
    gaps = values[:, 0].mean(axis=1) - values[:, 1].mean(axis=1)
    assert pair.high - pair.difference == pytest.approx(stats.t.ppf(0.975, 4) * stats.sem(gaps), rel=0.05)


def test_many_small_sites_do_not_bias_the_mean():
    losses = np.random.default_rng(0).normal(size=900) ** 2
    sites = ev.evaluate_scores(losses, greater_is_better=False).by_site(np.arange(900) // 30)
    assert (sites.pooled().estimate, codes(sites)) == (pytest.approx(-losses.mean()), {"pooled_by_size"})
    assert sites.new_site().low <= sites.pooled().low


def test_perfect_sites_count():
    y, predicted = np.arange(120) % 2, np.arange(120) % 2
    predicted[60::4] = 1
    sites = ev.evaluate_predictions(y, predicted, scoring="matthews_corrcoef").by_site(np.arange(120) // 20)
    assert sites.pooled().estimate == pytest.approx((1 + 3**-0.5) / 2, abs=0.05)


def test_marks_are_compared_as_accuracy_is():
    b = np.arange(2000) < 1600
    a = b ^ np.isin(np.arange(2000), np.r_[:14, 1994:2000])
    marked = ev.compare_evaluations({"a": ev.evaluate_scores(a), "b": ev.evaluate_scores(b)})
    labelled = {
        name: ev.evaluate_predictions(np.arange(2000) % 2, (np.arange(2000) + ~one) % 2)
        for name, one in {"a": a, "b": b}.items()
    }
    assert marked.pairs == ev.compare_evaluations(labelled).pairs
    assert marked.sample_size("a", "b", difference=0.03).n == np.ceil(0.97 / 0.03 * 2.8016**2)


def test_a_plan_does_not_depend_on_the_pilots_folds():
    sizes = {
        ev.evaluate_predictions(A + B, A, fold=fold, scoring="r2").sample_size(width=0.1).n
        for fold in (None, np.arange(80) % 10)
    }
    assert len(sizes) == 1


def test_sites_that_agree_too_well_are_pooled_no_surer_than_by_fixed_effects():
    variances = np.array([0.1, 0.2, 0.4])
    assert RandomEffects(np.array([1.0, 1.01, 0.99]), variances).variance == pytest.approx(1 / (1 / variances).sum())


def test_the_range_of_a_size_from_light_tailed_scores_is_that_of_a_variance():
    scores = np.linspace(0, 1, 50)
    result = ev.evaluate_scores(scores).sample_size(width=0.001)
    expected = 50 / stats.chi2.ppf([0.975, 0.025], 50)
    assert np.array([result.low, result.high]) / result.n == pytest.approx(expected, rel=1e-4)


def test_a_size_is_for_one_fitted_model_and_not_for_the_mean_of_the_repeats():
    right, (repeat, row) = np.random.default_rng(0).random((3, N)) < 0.7, np.indices((3, N)).reshape(2, -1)
    design = {"row": row, "repeat": repeat, "fold": row // (1 + repeat) % 5, "scoring": "accuracy"}
    pilot = ev.evaluate_predictions(Y[row], np.where(right.ravel(), Y[row], 1 - Y[row]), **design)
    assert pilot.sample_size(width=0.02).n == pytest.approx(right.var() * (1.96 / 0.01) ** 2, rel=0.01)


def test_models_that_trained_on_the_sites_say_nothing_of_a_new_one():
    y, sites = np.arange(200) % 2, np.arange(200) // 50
    result = ev.evaluate_predictions(y, y ^ (np.arange(200) % 7 == 0), fold=np.arange(200) % 5).by_site(sites)
    with pytest.raises(ValueError, match="LeaveOneGroupOut"):
        result.new_site()
    assert "new site" not in str(result) + result.methods_text()
    assert result.pooled().estimate == pytest.approx(6 / 7, abs=0.01)
