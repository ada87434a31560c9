"""The default variance against plain computations, and its edges: perfect scores, heavy tails and few seeds."""

import math

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from support import codes, evaluate

import sklearn_evalplus as ev
from sklearn_evalplus import plot
from sklearn_evalplus._inference.defaults import default_estimate

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = make_classification(200, 5, weights=[0.8], flip_y=0.2, random_state=0)
MSE = "neg_mean_squared_error"


def variance_of(evaluation, metric=None):
    return default_estimate(evaluation._metric(metric)).variance


def jackknife(by_row, size=1):
    """A, for the mean of one value for each row."""
    sums = ((by_row - by_row.mean()) / (len(by_row) - 1)).reshape(-1, size).sum(axis=1)
    return len(sums) / (len(sums) - 1) * (sums**2).sum()


@pytest.mark.parametrize(("n_repeats", "size"), [(1, 1), (3, 1), (3, 4)])
def test_a_difference_in_our_run_has_the_variance_of_the_formula(n_repeats, size):
    pair, groups = {"a": KNeighborsClassifier(1), "b": LogisticRegression(C=0.01)}, np.arange(200) // size
    cv = ev.NestedKFold(5, n_repeats=n_repeats, stratify=False)
    comparison = ev.compare_estimators(pair, X, Y, cv=cv, groups=groups if size > 1 else None)
    splits = comparison.evaluations["a"].splits
    right = [[model.fit(X[train], Y[train]).predict(X) == Y for train, _ in splits] for model in pair.values()]
    lead, tested = np.subtract(*right, dtype=float), np.zeros(200)
    for own, (_, test) in zip(lead, splits, strict=True):
        tested[test] += own[test] / n_repeats
    training = 4 * lead.mean(axis=1).reshape(n_repeats, 5).var(axis=1).mean()
    found = comparison.pairs[0]
    assert (found.difference / found.statistic) ** 2 == pytest.approx(1.25 * (jackknife(tested, size) + training))
    assert (found.method, found.df) == ("influence_t", 200 // size - 1)
    assert comparison.bayesian("a", "b", rope=0).p_worse == pytest.approx(stats.t.cdf(-found.statistic, found.df))
    assert "scores on all rows" in comparison.methods_text()


def test_a_table_of_folds_allows_for_the_level_of_the_log_odds():
    risks, fold = special.expit(X[:, 0] + 0.5), np.arange(200) % 5
    scoring = {"loss": "neg_log_loss", "accuracy": "accuracy"}
    scoring["own"] = sk.make_scorer(
        lambda y, p: np.mean(np.log(np.where(y, p, 1 - p))), response_method="predict_proba"
    )
    table = ev.evaluate_predictions(Y, y_proba=risks, fold=fold, scoring=scoring)
    expected = 2 * (jackknife(np.log(np.where(Y, risks, 1 - risks))) + np.mean(risks - Y) ** 2 / Y.sum())
    assert [variance_of(table, name) for name in ("loss", "own")] == pytest.approx([expected] * 2, rel=0.05)
    flagged = [np.mean(risks[label == Y] > 0.5) for label in (0, 1)]
    slope = Y.mean() * flagged[1] * (1 - flagged[1]) - (1 - Y.mean()) * flagged[0] * (1 - flagged[0])
    expected = 2 * (jackknife(1.0 * ((risks > 0.5) == Y)) + slope**2 / Y.sum())
    assert variance_of(table, "accuracy") == pytest.approx(expected, rel=0.05)
    errors = ev.evaluate_predictions(X[:, 0], X[:, 1], fold=fold, scoring="neg_mean_absolute_error")
    assert variance_of(errors) == pytest.approx(2 * jackknife(np.abs(X[:, 0] - X[:, 1])))


@pytest.mark.parametrize(
    "name", ["f1", "jaccard", "uar", "f1_macro", "jaccard_macro", "matthews_corrcoef", "cohen_kappa"]
)
def test_intervals_near_a_perfect_score_cover_by_enumeration(name):
    """The model raises no false alarm, and misses each of 30 positives with some chance."""
    y = (np.arange(800) < 30).astype(int)
    results = [ev.evaluate_predictions(y, y * (np.arange(800) >= missed), scoring=name) for missed in range(16)]
    lows, highs, scores = np.transpose([(one.interval().low, one.interval().high, one.score()) for one in results])
    for chance in np.linspace(0.005, 0.2, 40):
        truth = np.interp(30 * chance, np.arange(16), scores)
        assert stats.binom.pmf(np.arange(16), 30, chance)[(lows <= truth) & (truth <= highs)].sum() > 0.93


def test_a_scorer_that_wraps_roc_auc_gets_the_interval_of_the_named_one():
    own = sk.make_scorer(lambda y, risks: sk.roc_auc_score(y, risks), response_method="predict_proba")
    rare = Y * (np.arange(200) < 50)
    evaluation = evaluate(GaussianNB(), X[:100], rare[:100], cv=None, scoring={"named": "roc_auc", "own": own})
    named, wrapped = (one.high - one.low for one in map(evaluation.interval, evaluation.scores))
    assert wrapped == pytest.approx(named, rel=0.1)


def test_a_scorer_that_needs_the_model_allows_for_the_class_shares(tmp_path):
    evaluation = evaluate(GaussianNB(), X, Y, scoring=lambda model, X, y: y.mean() + 1e-3 * model.theta_[0, 0])
    assert variance_of(evaluation) == pytest.approx(Y.var() / 200, rel=0.1)
    evaluation.save(tmp_path / "saved")
    assert ev.load_result(tmp_path / "saved").interval() == evaluation.interval()
    assert "fixed_class_shares" not in codes(evaluation)


def test_the_unseen_squared_error_follows_hills_index():
    errors = stats.t(3).ppf((np.arange(400) + 0.5) / 400)
    losses = np.sort(errors**2)
    index = np.log(losses[-20:] / losses[-21]).mean()
    mean, unseen = losses.mean(), 10**index * (losses[-1] - losses.mean()) / 399
    variance = jackknife(losses) * (stats.t.ppf(0.975, 399) / stats.norm.ppf(0.975)) ** 2 + unseen**2
    high = stats.gamma.ppf(0.975, (mean + unseen) ** 2 / variance, scale=variance / (mean + unseen))
    assert -ev.evaluate_predictions(errors, 0 * errors, scoring=MSE).interval().low == pytest.approx(high)


def test_a_tail_that_the_sample_cannot_bound_gives_an_infinite_end_and_no_verdict(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    wild, tame = (ev.evaluate_predictions(y, y + one, scoring=MSE) for one in (rng.standard_cauchy(500), y / 2))
    assert wild.interval().low == -math.inf < tame.interval().low
    assert "cannot bound their mean" in " ".join(str(wild).split())
    comparison = ev.compare_evaluations({"wild": wild, "tame": tame})
    assert math.isnan(comparison.pairs[0].pvalue)
    comparison.save(tmp_path / "saved")
    assert str(ev.load_result(tmp_path / "saved")) == str(comparison)
    ev.write_report(tmp_path / "report.html", comparison)
    assert np.isfinite(plot.ScoresDisplay.from_result(comparison).ax_.get_xlim()).all()


@pytest.mark.parametrize("n", [15, 40, 100, 1000])
def test_normal_errors_seldom_get_an_infinite_end(n):
    samples = np.random.default_rng(n).normal(size=(100, n))
    assert sum(math.isinf(ev.evaluate_predictions(one, 0 * one, scoring=MSE).interval().low) for one in samples) <= 2


def test_fold_models_with_unlike_slopes_are_averaged_and_not_pooled():
    rng, fold = np.random.default_rng(0), np.arange(3000) % 5
    logits = rng.normal(size=3000)
    y, risks = rng.random(3000) < special.expit(logits), special.expit(np.where(fold < 4, 0.1, 2) * logits)
    result = ev.evaluate_predictions(y, y_proba=risks, fold=fold, scoring="calibration_slope")
    slopes = [ev.metrics.calibration_slope(y[fold == k], risks[fold == k]) for k in range(5)]
    assert result.score() == pytest.approx(np.mean(slopes))
    assert result.interval().low < 8.1 < result.interval().high


def test_a_site_without_events_counts_by_the_events_that_were_expected():
    rng, site = np.random.default_rng(0), np.arange(500) // 100
    y = np.rec.fromarrays([(rng.random(500) < 0.5) & (site > 0), np.ones(500)])
    scorer = ev.metrics.make_horizon_scorer("observed_over_expected", 1)
    pooled = ev.evaluate_predictions(y, y_proba=np.full(500, 0.5), scoring=scorer).by_site(site).pooled()
    assert pooled.estimate == pytest.approx(y["f0"].mean() / 0.5, abs=0.03)


def leaderboard(rng, skills, unsteadiness):
    difficulty, (seed, row) = rng.normal(size=300), np.indices((3, 300)).reshape(2, -1)
    systems = {}
    for name, (skill, spread) in enumerate(zip(skills, unsteadiness, strict=True)):
        marks = rng.normal(skill + spread * rng.normal(size=(3, 1)), 0.6, (3, 300)) > difficulty
        systems[str(name)] = ev.evaluate_scores(marks.ravel(), row=row, seed=seed)
    return ev.compare_evaluations(systems)


def test_systems_share_what_they_show_of_the_seeds_and_keep_the_false_alarms():
    rng = np.random.default_rng(0)
    board = leaderboard(rng, np.linspace(0.2, 1, 6), [0] * 6)
    assert board.ranks["low"][board.ranks["name"].index("0")] > 1
    alarms = [leaderboard(rng, [0.5] * 4, [0.3, 0, 0, 0]).pair("0", "1").pvalue < 0.05 for _ in range(100)]
    assert sum(alarms) <= 9


def test_unequal_weights_are_no_heavy_tail_and_seeds_do_not_hide_one():
    rng = np.random.default_rng(0)
    errors, weights = rng.normal(size=400), rng.lognormal(0, 2, 400)
    assert math.isfinite(ev.evaluate_predictions(errors, 0 * errors, sample_weight=weights, scoring=MSE).interval().low)
    wild, (seed, row) = rng.standard_cauchy(400), np.indices((3, 400)).reshape(2, -1)
    seeded = ev.evaluate_predictions(wild[row], rng.normal(size=1200), row=row, seed=seed, scoring=MSE)
    assert seeded.interval().low == -math.inf
    with pytest.raises(ValueError, match="cannot bound"):
        seeded.sample_size(width=1)


def test_a_table_of_folds_with_several_outputs_has_an_interval():
    result = ev.evaluate_predictions(X[:, :2], X[:, :2] + X[:, 3:], fold=np.arange(200) % 5)
    assert result.interval().low < result.score() < result.interval().high
