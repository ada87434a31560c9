"""The formulas of the less common metrics, and of several columns, against scikit-learn's own functions."""

import re

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import LeaveOneOut
from sklearn.tree import ExtraTreeClassifier

import sklearn_evalplus as ev
from sklearn_evalplus._data.targets import Target
from sklearn_evalplus._scoring.resolve import make_metric, name_scorers

N = 60
pytestmark = pytest.mark.filterwarnings("ignore")
OWN = {
    "pinball": sk.make_scorer(sk.mean_pinball_loss, greater_is_better=False, alpha=0.8),
    "tweedie": sk.make_scorer(sk.mean_tweedie_deviance, greater_is_better=False, power=1.5),
    "d2_tweedie": sk.make_scorer(sk.d2_tweedie_score, power=1),
    "d2_pinball": sk.make_scorer(sk.d2_pinball_score, alpha=0.5),
    "micro_auc": sk.make_scorer(sk.roc_auc_score, response_method="predict_proba", average="micro"),
    "hamming": sk.make_scorer(sk.hamming_loss, greater_is_better=False),
    "f2_macro": sk.make_scorer(sk.fbeta_score, beta=2, average="macro"),
}
OF_OUTPUTS = """r2 explained_variance neg_mean_squared_error neg_root_mean_squared_error neg_mean_absolute_error pinball
    neg_mean_absolute_percentage_error neg_mean_squared_log_error neg_root_mean_squared_log_error
    neg_median_absolute_error d2_absolute_error_score"""
NAMES = {
    "values": f"{OF_OUTPUTS} neg_mean_poisson_deviance neg_mean_gamma_deviance tweedie d2_tweedie d2_pinball",
    "outputs": OF_OUTPUTS,
    "two classes": """observed_over_expected d2_log_loss_score d2_brier_score hamming cost_weighted_accuracy
        top_k_accuracy positive_likelihood_ratio neg_negative_likelihood_ratio""",
    "classes": """roc_auc_ovr roc_auc_ovr_weighted roc_auc_ovo roc_auc_ovo_weighted average_precision top_k_accuracy
        d2_log_loss_score d2_brier_score""",
    "labels": """f1_macro f1_micro f1_weighted f1_samples precision_macro recall_weighted jaccard_samples jaccard_micro
        f2_macro accuracy neg_error_rate hamming roc_auc roc_auc_ovr_weighted average_precision micro_auc""",
}
CASES = [(kind, name) for kind, names in NAMES.items() for name in names.split()]
TO_FIRST_ORDER = ("f1_micro", "jaccard_micro", "micro_auc", "d2_")


def made(kind, name, weighted):
    if name.startswith("d2_") and name not in (*OWN, *sk.get_scorer_names()):
        pytest.skip("this scikit-learn has no such name")
    rng = np.random.default_rng(0)
    if kind in ("values", "outputs"):
        y = rng.gamma(3, size=N if kind == "values" else (N, 3))
        responses = {"predict": y * rng.lognormal(0, 0.4, y.shape)}
    elif kind == "labels":
        y = (rng.random((N, 4)) < [0.2, 0.3, 0.5, 0.6]).astype(int)
        risks = (0.3 * y + 0.7 * rng.random(y.shape)).round(1)
        responses = {"predict": (risks > 0.5).astype(int), "predict_proba": risks}
    else:
        y = np.arange(N) % 7 % (2 if kind == "two classes" else 4)
        odds = rng.integers(1, 6, (N, y.max() + 1)) + np.eye(y.max() + 1)[y]
        responses = {"predict": odds.argmax(axis=1), "predict_proba": odds / odds.sum(axis=1, keepdims=True)}
    target = Target(y, kind not in ("values", "outputs"))
    metric = make_metric(name, OWN.get(name) or name_scorers(name, target.classes.tolist())[name], target, {}, [])
    return (
        metric,
        target,
        responses,
        rng.uniform(0.5, 2, N) if weighted and not re.search("ovo|likelihood", name) else None,
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_formula_and_its_jackknife_equal_the_scorer(kind, name, weighted):
    metric, target, responses, weights = made(kind, name, weighted)
    rows = np.arange(N)
    inputs = metric.read(target, rows, responses)
    whole = metric.replay(target, rows, responses, weights)
    assert metric.sign * metric.formula.one(*inputs, weights) == pytest.approx(whole, rel=1e-9)
    if "median" not in name:
        kept = (np.delete(rows, row) for row in rows)
        expected = [
            metric.replay(
                target, k, {m: r[k] for m, r in responses.items()}, weights if weights is None else weights[k]
            )
            for k in kept
        ]
        found = metric.sign * metric.formula.left_out(*inputs, np.ones(N) if weights is None else weights)
        assert found == pytest.approx(
            expected, abs=(0.4 if name.startswith(TO_FIRST_ORDER) else 1e-7) * np.std(expected)
        )


@pytest.mark.parametrize("decimals", [0, 6])
def test_the_interval_of_a_lift_follows_its_spread_over_samples(decimals):
    rng, intervals = np.random.default_rng(0), []
    for _ in range(200):
        y = 1 * (rng.random(1000) < 0.2)
        scores = (y + rng.normal(size=1000)).round(decimals)
        intervals.append(ev.evaluate_predictions(y, y_score=scores, scoring="lift").interval())
    width = np.mean([one.high - one.low for one in intervals])
    assert width == pytest.approx(2 * 1.96 * np.std([one.estimate for one in intervals]), rel=0.15)


def test_the_interval_of_a_median_error_has_the_known_width():
    errors = np.random.default_rng(0).exponential(size=20_000)  # the density at the median is 1/2
    found = ev.evaluate_predictions(errors, np.zeros(20_000), scoring="neg_median_absolute_error").interval()
    assert found.high - found.low == pytest.approx(2 * 1.96 / np.sqrt(20_000), rel=0.1)


@pytest.mark.parametrize("name", ["neg_mean_poisson_deviance", "neg_mean_gamma_deviance", "neg_mean_squared_log_error"])
def test_a_prediction_outside_the_domain_is_still_refused(name):
    with pytest.raises(ValueError, match="cannot be computed"):
        ev.evaluate_predictions([1.0, 2.5, 3.0], [1.0, -2.0, 3.0], scoring=name)


def test_saving_a_named_metric_computes_no_interval(tmp_path):
    _, target, responses, _ = made("labels", "f1_macro", False)
    result = ev.evaluate_predictions(target.y, responses["predict"], scoring="f1_macro", fold=np.arange(N) % 3)
    result.save(tmp_path / "result")
    assert not result._metric(None).remembered
    assert str(ev.load_result(tmp_path / "result")) == str(result)


def test_a_likelihood_ratio_is_never_one_for_infinite():
    y, guess = np.arange(200) % 2, np.arange(200) % 2
    guess[[0, 10, 1, 3]] = [1, 1, 0, 0]  # both false alarms are in one fold
    result = ev.evaluate_predictions(y, guess, fold=np.arange(200) % 5, scoring="positive_likelihood_ratio")
    assert result.score() == pytest.approx(49)
    assert result.interval().method == "influence_log_t"
    perfect = ev.evaluate_predictions(y, y, scoring="positive_likelihood_ratio")
    assert np.isnan(perfect.score())
    assert "it is infinite" in str(perfect)


def test_an_infinite_likelihood_ratio_wins_the_tuning():
    y = np.arange(90) % 2
    X = np.c_[np.random.default_rng(0).normal(size=90), y]
    grid = {"max_features": [1, 2], "random_state": [1]}
    run = ev.NestedCrossValidator(ExtraTreeClassifier(max_depth=1), grid, scoring="positive_likelihood_ratio", cv=3)
    assert run.fit(X, y).best_score_ == np.inf
    assert run.best_estimator_.score(X, y) == 1


def test_weights_count_in_a_tuning_by_leave_one_out():
    y, weights = np.repeat([0.0, 10.0], [8, 2]) + np.arange(10) / 100, np.repeat([1, 50], [8, 2])
    model, scoring = DummyRegressor(strategy="constant"), "neg_mean_absolute_error"
    run = ev.NestedCrossValidator(model, {"constant": [0, 10]}, scoring=scoring, cv=LeaveOneOut())
    expected = [-np.average(abs(y - constant), weights=weights) for constant in (0, 10)]
    assert run.fit(y[:, None], y, sample_weight=weights).cv_results_["mean_test_score"] == pytest.approx(expected)


def test_weights_count_under_leave_one_out():
    y, weights = np.random.default_rng(1).gamma(3, size=40), 1 + np.arange(40) % 5
    result = ev.evaluate_predictions(y, 0 * y, fold=range(40), sample_weight=weights, scoring="neg_mean_absolute_error")
    assert -result.score() == pytest.approx(np.average(y, weights=weights))


def test_average_precision_on_small_folds_finds_no_skill_in_noise():
    rng, y, alarms = np.random.default_rng(0), 1 * (np.arange(300) < 20), 0
    options = {"fold": np.arange(300) % 10, "scoring": "average_precision"}
    constant = ev.evaluate_predictions(y, y_proba=np.full(300, 0.1), **options)
    for _ in range(40):
        noise = ev.evaluate_predictions(y, y_proba=rng.random(300), **options)
        alarms += ev.compare_evaluations([noise, constant]).pairs[0].pvalue < 0.05
    assert alarms <= 3


def test_a_loss_that_counts_as_a_gain_gets_a_note():
    for sign in (True, False):
        scorer = sk.make_scorer(sk.mean_pinball_loss, greater_is_better=sign)
        notes = ev.evaluate_predictions([1.5, 2.5, 4.0], [1.0, 2.0, 3.0], scoring=scorer).notes
        assert ("maximised_loss" in [note.code for note in notes]) == sign
