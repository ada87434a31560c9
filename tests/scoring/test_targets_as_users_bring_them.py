"""Survival curves, lists of probabilities and quantiles, in the forms that other libraries give them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multioutput import MultiOutputClassifier
from support import evaluate

import sklearn_evalplus as ev
from sklearn_evalplus.metrics import make_horizon_scorer

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 2))
HAZARD = 0.2 * np.exp(X[:, 0])
TIME = RNG.exponential(1 / HAZARD)
Y = np.rec.fromarrays([TIME <= 6, np.minimum(TIME, 6)], names=["died", "years"])
BRIER, AUC = make_horizon_scorer("brier", 5), make_horizon_scorer("roc_auc", 5)


class Risks(BaseEstimator):
    def fit(self, X, y):
        self.unique_times_ = np.arange(1.0, np.ceil(y["years"].max()) + 1)
        return self

    def predict(self, X):
        return X[:, 0]


class Curves(Risks):
    def __init__(self, form=np.asarray):
        self.form = form

    def predict_survival_function(self, X):
        return self.form(pd.DataFrame(np.exp(-np.outer(self.unique_times_, 0.2 * np.exp(X[:, 0]))), self.unique_times_))


@pytest.mark.parametrize("form", [pd.DataFrame, lambda table: table.to_numpy().T])
def test_curves_as_a_table_or_an_array(form):
    right = np.mean(((TIME <= 5) - (1 - np.exp(-5 * HAZARD))) ** 2)
    assert -evaluate(Curves(form), X, Y, cv=KFold(3), scoring=BRIER).score() == pytest.approx(right)
    with pytest.raises(ValueError, match="predict_survival_function must give"):
        evaluate(Curves(lambda table: table.T), X, Y, cv=3, scoring=BRIER)


def test_a_horizon_beyond_a_models_follow_up_is_refused():
    short = np.rec.fromarrays([TIME <= 2, np.minimum(TIME, 2)], names=["died", "years"])
    with pytest.raises(ValueError, match="beyond the model's follow-up"):
        ev.evaluate_fitted(Curves(pd.DataFrame).fit(X, short), X, Y, scoring=BRIER)
    with pytest.raises(ValueError, match="follow-up of a training set"):
        evaluate(Curves(pd.DataFrame), X, np.concatenate([short[:100], Y[100:]]), cv=KFold(3), scoring=BRIER)


def test_the_auc_at_a_horizon_takes_a_risk_score(tmp_path):
    right = roc_auc_score(TIME <= 5, HAZARD)
    table = ev.evaluate_predictions(Y, X[:, 0], scoring=AUC)
    fitted = Risks().fit(X, Y)
    assert [table.score(), ev.evaluate_fitted(fitted, X, Y, scoring=AUC).score(), AUC(fitted, X, Y)] == pytest.approx(
        [right] * 3
    )
    assert evaluate(Risks(), X, Y, cv=3, scoring=AUC).score() == pytest.approx(right, abs=0.03)
    x, y = ev.plot.RocDisplay.from_result(table).ax_.lines[0].get_data()
    assert (np.diff(x) * y[1:]).sum() == pytest.approx(right, abs=0.01)


@pytest.mark.parametrize("scoring", ["concordance_index", AUC, BRIER])
def test_a_reversed_score_is_pointed_out(scoring):
    assert "reversed" in str(ev.evaluate_predictions(Y, y_proba=np.exp(-5 * HAZARD), scoring=scoring).notes)
    assert not ev.evaluate_predictions(Y, y_proba=1 - np.exp(-5 * HAZARD), scoring=scoring).notes


def test_an_own_scorer_gets_the_users_field_names(tmp_path):
    scorer = make_scorer(lambda y, risk: np.mean(risk[y["died"]]) - np.mean(y["years"]))
    ev.evaluate_predictions(Y, HAZARD).save(tmp_path / "saved")
    for found in (
        ev.evaluate_predictions(Y, HAZARD, scoring=scorer),
        ev.load_result(tmp_path / "saved").rescore(scorer),
    ):
        assert found.score() == pytest.approx(HAZARD[Y["died"]].mean() - Y["years"].mean())


def test_a_model_of_times_is_recognised_inside_wrappers():
    pytest.importorskip("sksurv")
    from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
    from sksurv.meta import Stacking

    stack = Stacking(IPCRidge(), [("cox", CoxPHSurvivalAnalysis())], probabilities=False)
    for model in (stack, GridSearchCV(stack, {"meta_estimator__alpha": [1]}, cv=2, refit=lambda results: 0)):
        assert evaluate(model, X, Y, cv=2, scoring="concordance_index").score() > 0.65


def test_several_labels_take_a_list_of_probabilities_and_errors_name_the_label():
    labels = pd.DataFrame(1 * (X + RNG.normal(size=X.shape) > 0), columns=["edema", "mass"])
    model = MultiOutputClassifier(LogisticRegression())
    listed = model.fit(X, labels).predict_proba(X)
    found = ev.evaluate_predictions(labels, y_proba=listed, scoring="roc_auc")
    assert found.score() == pytest.approx(roc_auc_score(labels, np.array(listed)[:, :, 1].T))
    for call in (
        lambda: ev.evaluate_predictions(labels.assign(mass=0), y_proba=listed, scoring="roc_auc"),
        lambda: ev.evaluate_predictions(labels, y_proba=[listed[0], listed[1][:, :1]]),
        lambda: evaluate(model, X, labels.assign(mass=0)),
    ):
        with pytest.raises(ValueError, match="label 'mass'"):
            call()


@pytest.mark.parametrize("options", [{"cv": 3, "groups": np.arange(150) // 3}, {"cv": ev.HoldoutSplit(shuffle=False)}])
def test_a_model_of_several_quantiles_prints_and_reports(options, tmp_path):
    class Bounds(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return X[:, :1] + np.array([-1, 1])

    scorer = make_scorer(lambda y, bounds: np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1])))
    result = evaluate(Bounds(), X, X.sum(axis=1), scoring=scorer, **options)
    table = pd.DataFrame(result.predictions)
    assert result.score() == pytest.approx(
        table["y_true"].between(table["y_pred_0"], table["y_pred_1"]).mean(), abs=0.005
    )
    ev.write_report(tmp_path / "report.html", result)
    assert f"{result.score():.3f}" in (tmp_path / "report.html").read_text()
