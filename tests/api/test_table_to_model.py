"""From a table with text labels to a shipped model: the positive class, sampled searches, the design and the report."""

import pickle
import re

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score, fbeta_score, make_scorer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, ParameterSampler, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_evalplus as ev

X, IS_CASE = make_classification(300, 5, weights=[0.8], class_sep=0.7, random_state=0)
Y = np.where(IS_CASE, "case", "control")  # the positive class sorts first
METRICS = ["f1", "sensitivity", "npv", "average_precision", "neg_brier_score", "roc_auc", "observed_over_expected"]
SPLITS = list(ev.NestedKFold(3).split(X, IS_CASE))


def numbers(evaluation):
    return [(one.estimate, one.low, one.high) for one in map(evaluation.interval, evaluation.scores)]


@pytest.mark.parametrize("threshold", [None, "f1", {"sensitivity": 0.8}])
def test_pos_label_equals_labels_of_zero_and_one(threshold, tmp_path):
    options = {"scoring": METRICS, "cv": SPLITS, "inner_cv": 3, "threshold": threshold}
    ours = ev.NestedCrossValidator(GaussianNB(), pos_label="case", **options).fit(X, Y)
    plain = ev.NestedCrossValidator(GaussianNB(), **options).fit(X, IS_CASE)
    np.testing.assert_allclose(numbers(ours.evaluation_), numbers(plain.evaluation_), 1e-6)
    assert np.array_equal(ours.predict(X) == "case", plain.predict(X) == 1)
    assert ours.score(X, Y) == pytest.approx(plain.score(X, IS_CASE))
    np.testing.assert_allclose(
        numbers(ev.evaluate_fitted(ours, X, Y)), numbers(ev.evaluate_fitted(plain, X, IS_CASE)), 1e-6
    )
    ours.evaluation_.save(tmp_path / "saved")
    for stored in (ev.load_result(tmp_path / "saved"), pickle.loads(pickle.dumps(ours)).evaluation_):
        assert stored.rescore("precision").score() == pytest.approx(plain.evaluation_.rescore("precision").score())
        assert list(stored.subgroups(X[:, 0] > 0).to_frame()["n_events"]) == list(np.bincount(X[:, 0] > 0, IS_CASE))


def test_a_scorers_own_pos_label_wins():
    scoring = {"run": "f1", "own": make_scorer(f1_score, pos_label="control")}
    guess = np.where(X[:, 0] > 0, "case", "control")
    result = ev.evaluate_predictions(Y, guess, scoring=scoring, pos_label="case")
    assert [result.score(name) for name in scoring] == [
        f1_score(Y, guess, pos_label=one) for one in ("case", "control")
    ]


def test_a_single_column_is_of_the_positive_class_also_by_group():
    risks, groups = np.clip(0.2 + 0.3 * IS_CASE + 0.1 * X[:, 0], 0.01, 0.99), np.arange(300) // 10 * 2 + IS_CASE
    ours = ev.evaluate_predictions(Y, y_proba=risks, groups=groups, scoring=METRICS, pos_label="case")
    plain = ev.evaluate_predictions(IS_CASE, y_proba=risks, groups=groups, scoring=METRICS)
    np.testing.assert_allclose(numbers(ours), numbers(plain), 1e-6)
    assert ours.score("observed_over_expected") == pytest.approx(IS_CASE.sum() / risks.sum())
    assert ours.by_group().rescore("recall").score() == plain.by_group().rescore("recall").score()


def test_a_metric_of_both_classes_needs_no_positive_one():
    model = ev.NestedCrossValidator(GaussianNB(), scoring=["neg_brier_score", "roc_auc"], cv=SPLITS)
    np.testing.assert_allclose(numbers(model.fit(X, Y).evaluation_), numbers(model.fit(X, IS_CASE).evaluation_))


ANALYSES = {
    "bootstrap": lambda **given: ev.bootstrap_score(GaussianNB(), X, Y, n_resamples=20, **given).estimate,
    "stability": lambda **given: ev.resampling_stability(GaussianNB(), X, Y, n_resamples=3, **given).mean,
    "permutation": lambda **given: ev.permutation_test(GaussianNB(), X, Y, n_permutations=2, **given).score,
    "ensemble": lambda **given: ev.FoldEnsembleClassifier(GaussianNB(), **given).fit(X, Y).scores_.mean(),
    "curve": lambda **given: (
        ev.evaluate_learning_curve(GaussianNB(), X, Y, train_sizes=[0.5], cv=3, **given).evaluations[0].score()
    ),
    "across": lambda **given: ev.compare_across_datasets(
        [GaussianNB(), RidgeClassifier()], {"a": (X, Y), "b": (X[:200], Y[:200])}, cv=3, **given
    ).scores.mean(),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_every_analysis_takes_the_positive_class(name):
    by_scorer = ANALYSES[name](scoring=make_scorer(f1_score, pos_label="case"))
    assert (
        ANALYSES[name](scoring="f1", pos_label="case") == by_scorer != ANALYSES[name](scoring="f1", pos_label="control")
    )
    with pytest.raises(ValueError, match="pos_label="):
        ANALYSES[name](scoring="f1")


@pytest.mark.parametrize("scoring", ["recall", ["recall", "precision"]])
def test_a_search_that_is_fitted_whole_tunes_for_the_positive_class(scoring):
    weights = [{"case": 1, "control": 9}, {"case": 9, "control": 1}]
    search = GridSearchCV(RidgeClassifier(), {"class_weight": weights}, scoring=scoring, refit="recall", cv=2)
    run = ev.NestedCrossValidator(make_pipeline(StandardScaler(), search), scoring="f1", pos_label="case", cv=2)
    assert run.fit(X, Y).best_estimator_[-1].best_params_ == {"class_weight": weights[1]}
    assert search.scoring == scoring


TUNED_INSIDE = {
    "ensemble": ev.FoldEnsembleClassifier(GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 3]}, scoring="f1"), cv=2),
    "threshold": make_pipeline(ev.NestedCrossValidator(GaussianNB(), scoring="f1", refit="f1", threshold="f1", cv=2)),
    "scikit-learn's threshold": TunedThresholdClassifierCV(GaussianNB(), scoring="f1", cv=KFold(2)),
}


@pytest.mark.parametrize("model", TUNED_INSIDE.values(), ids=TUNED_INSIDE)
def test_the_positive_class_reaches_a_model_that_tunes_itself(model):
    named = ev.NestedCrossValidator(model, scoring="f1", pos_label="case", cv=SPLITS).fit(X, Y)
    plain = ev.NestedCrossValidator(model, scoring="f1", cv=SPLITS).fit(X, IS_CASE)
    assert named.evaluation_.score() == pytest.approx(plain.evaluation_.score())


def test_an_ensemble_and_its_run_share_the_positive_class():
    own, bare = (ev.FoldEnsembleClassifier(GaussianNB(), scoring="f1", pos_label=one) for one in ("case", None))
    runs = (
        ev.NestedCrossValidator(own, scoring="f1", cv=2),
        ev.NestedCrossValidator(bare, scoring="f1", pos_label="case", cv=2),
    )
    assert runs[0].fit(X, Y).evaluation_.score() == runs[1].fit(X, Y).evaluation_.score()
    assert ev.evaluate_fitted(own.fit(X, Y), X, Y, scoring="f1").score() == f1_score(
        Y, own.predict(X), pos_label="case"
    )


def test_the_summary_has_the_choices_of_the_model_that_ships(tmp_path):
    entry = ev.NestedCrossValidator(GaussianNB(), {"var_smoothing": [1e-9, 1.0]}, threshold="f1", pos_label="case")
    result = ev.compare_estimators({"nb": entry, "ridge": RidgeClassifier()}, X, Y, cv=3, refit=True)
    model = result.estimators["nb"]
    result.save(tmp_path / "saved")
    expected = f"var_smoothing={model.estimator_.var_smoothing:.4g}, threshold={model.threshold_:.4g}."
    for text in (str(result), str(ev.load_result(tmp_path / "saved")), result.methods_text()):
        assert f"The final model, tuned on all rows, has {expected}" in " ".join(text.split())
    assert f"Threshold: {model.threshold_:.4g}." in str(ev.evaluate_fitted(model, X, Y))


def test_an_unknown_positive_class_is_refused():
    with pytest.raises(ValueError, match="'Case'"):
        ev.NestedCrossValidator(GaussianNB(), pos_label="Case").fit(X, Y)


def test_a_comparison_samples_distributions_and_keeps_the_final_choices(tmp_path):
    space, grid = {"alpha": loguniform(0.1, 1000)}, {"n_neighbors": [1, 3, 5, 7, 9]}
    entries = {"ridge": (RidgeClassifier(), space), "knn": (KNeighborsClassifier(), grid), "nb": GaussianNB()}
    result = ev.compare_estimators(entries, X, Y, n_iter=3, cv=3, refit=True)
    assert result.evaluations["ridge"].candidates["params"] == list(ParameterSampler(space, 3, random_state=0))
    assert len(result.evaluations["knn"].candidates["params"]) == 5
    shipped = result.estimators
    chosen = {"ridge": {"alpha": shipped["ridge"].alpha}, "knn": {"n_neighbors": shipped["knn"].n_neighbors}, "nb": {}}
    result.save(tmp_path / "saved")
    assert result.best_params == ev.load_result(tmp_path / "saved").best_params == chosen
    assert ev.compare_estimators(entries, X, Y, n_iter=3, cv=3).best_params == {}
    with pytest.raises(ValueError, match="n_iter"):
        ev.compare_estimators([GaussianNB(), RidgeClassifier()], X, Y, n_iter=3)


def test_on_a_holdout_a_search_tunes_as_its_rivals_do():
    model, grid = KNeighborsClassifier(), {"n_neighbors": [1, 5, 15]}
    entries = {"pair": (model, grid), "search": GridSearchCV(model, grid), "own": GridSearchCV(model, grid, cv=3)}
    found = ev.compare_estimators(entries, X, Y, cv=ev.HoldoutSplit()).evaluations
    pair, search, own = (list(found[name].inner_results["mean_score"]) for name in entries)
    assert search == pair != own


@pytest.mark.parametrize(
    ("n", "n_rare", "size_of_group", "n_repeats"),
    [
        (1999, 999, 1, 5),
        (2000, 1000, 1, 1),
        (2000, 999, 1, 5),
        (4000, 2000, 4, 5),
        (20_000, 100, 1, 1),
        (2000, 0, 1, 1),
    ],
)
def test_the_default_design_repeats_only_small_data(n, n_rare, size_of_group, n_repeats):
    rng = np.random.default_rng(0)
    model, y = (DummyClassifier(), np.arange(n) < n_rare) if n_rare else (DummyRegressor(), rng.normal(size=n))
    run = ev.NestedCrossValidator(model, refit=False).fit(rng.random((n, 1)), y, groups=np.arange(n) // size_of_group)
    assert len(run.evaluation_.splits) == 5 * n_repeats
    assert ("5 folds x 5 repeats" in str(run.evaluation_)) == (n_repeats == 5)


def subjects_in_sites(seed):
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(32), 4)
    features = rng.normal(size=(32, 5))[subject] + 0.2 * rng.normal(size=(128, 5))
    y, site = rng.permuted(np.tile([0, 1], (4, 4)), axis=1).ravel()[subject], subject // 8
    return features, y, site, {"groups": subject, "cv": list(LeaveOneGroupOut().split(features, y, site))}


def test_subjects_within_sites_are_permuted_whole_and_pooled_by_site():
    pvalues = []
    for features, y, site, design in map(subjects_in_sites, range(20)):  # noqa: B007
        result = ev.permutation_test(RidgeClassifier(), features, y, n_permutations=19, **design)
        pvalues.append(result.pvalue)
    assert sum(p <= 0.05 for p in pvalues) <= 3
    assert "whole groups as exchangeable" in " ".join(str(result).split())
    by_site = result.evaluation.by_site(site)
    assert list(by_site.to_frame()["n_groups"]) == [8] * 4
    assert by_site.new_site().low < by_site.pooled().estimate


def test_f2_prints_as_f2():
    assert "\nF2 " in str(ev.evaluate_predictions(IS_CASE, 1 * (X[:, 0] > 0), scoring=make_scorer(fbeta_score, beta=2)))


def test_the_report_of_a_rare_outcome(tmp_path):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 2))
    y = rng.random(3000) < 0.02 * np.exp(0.5 * features[:, 0])
    model = ev.NestedCrossValidator(GaussianNB(), scoring="roc_auc", cv=3).fit(features[:2000], y[:2000])
    ev.write_report(tmp_path / "report.html", model, ev.evaluate_fitted(model, features[2000:], y[2000:]))
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r"(\w+) validation</h2>", page) == ["internal", "external"]
    assert page.count('alt="Net benefit') == 2
    highest = model.evaluation_.predictions["proba_True"].max()
    for display in (ev.plot.CalibrationCurveDisplay, ev.plot.DecisionCurveDisplay):
        assert highest / 3 < display.from_result(model).ax_.get_xlim()[1] < 2 * highest < 1
