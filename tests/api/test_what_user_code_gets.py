"""Estimators, scorers and splitters get y, groups, weights and the metric as scikit-learn would give them."""

import datetime
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn import metrics as sk
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import Counting, CountingTransformer, codes, evaluate

from sklearn_evalplus import NestedCrossValidator, NestedKFold, load_result

CV = ms.KFold(3)
GROUPS = np.arange(60) // 4
Grade = enum.Enum("Grade", {"A1": "grade-1", "A2": "grade-2"}, type=str)


@pytest.mark.parametrize(
    "convert", [list, pl.Series, lambda y: y[:, None], lambda y: pd.DataFrame({"y": y}), pd.Categorical, pd.Series]
)
def test_y_arrives_in_its_container_and_shape(data, convert):
    seen = set()

    class Watching(DecisionTreeClassifier):
        def fit(self, X, y):
            seen.add((type(y), np.ndim(y)))
            return super().fit(X, y)

    def own(y_true, y_pred):
        seen.add((type(y_true), np.ndim(y_true)))
        return 1.0

    y = convert(data[1])
    NestedCrossValidator(Watching(), {"max_depth": [1, 2]}, cv=3, scoring=sk.make_scorer(own)).fit(data[0], y)
    # A single column is also tried flat, to see whether the scorer can be pooled on the stored predictions.
    assert seen - ({(np.ndarray, 1)} if np.ndim(y) == 2 else set()) == {(type(y), np.ndim(y))}


@pytest.mark.parametrize("learner", [LinearRegression(), DecisionTreeRegressor(random_state=0)])
def test_a_scorer_sees_the_shape_in_which_the_model_predicts(data, learner):
    X, y = data[0][:, 1:], data[0][:, :1]
    scorer = sk.make_scorer(lambda y_true, y_pred: np.mean(np.abs(y_true - y_pred)))
    expected = ms.cross_val_score(learner, X, y, cv=CV, scoring=scorer)
    np.testing.assert_allclose(evaluate(learner, X, y, cv=CV, scoring=scorer).scores["score"], expected)


def test_labels_that_are_members_of_an_enum(data):
    X, y = data[0], pd.Series([list(Grade)[code] for code in data[1]], dtype=object)
    by_name = sk.make_scorer(
        lambda truth, labels: np.mean([a.name == b.name for a, b in zip(truth, labels, strict=True)])
    )
    tree = DecisionTreeClassifier(random_state=0)
    scores = evaluate(tree, X, y, scoring={"own": by_name, "uar": "uar", "auc": "roc_auc"}).scores
    plain = evaluate(tree, *data, scoring={"own": "accuracy", "uar": "uar", "auc": "roc_auc"}).scores
    np.testing.assert_allclose(list(scores.values()), list(plain.values()))
    assert evaluate(tree, X, list(y)).score() == pytest.approx(plain["own"].mean())
    with pytest.raises(ValueError, match="misread the members of an Enum"):
        evaluate(RidgeClassifier(), X, y)


def test_a_sparse_target(data):
    Y = sparse.csr_matrix(np.column_stack([data[1], data[0][:, 0] > 0]).astype(int))
    learner = OneVsRestClassifier(LogisticRegression())
    expected = ms.cross_val_score(learner, data[0], Y.toarray(), cv=CV, scoring="f1_micro")
    np.testing.assert_allclose(evaluate(learner, data[0], Y, cv=CV, scoring="f1_micro").scores["f1_micro"], expected)


class FirstSeen(BaseEstimator):
    """It has no tags, and takes any target."""

    def fit(self, X, y):
        self.first_ = np.asarray(y)[:1]
        return self

    def predict(self, X):
        return self.first_.repeat(len(X))

    def score(self, X, y):
        return np.mean(self.predict(X) == np.asarray(y))


@pytest.mark.parametrize("make", [lambda i: datetime.date(2020, 1, 1 + i % 3), lambda i: Decimal(i) / 7])
def test_a_run_on_any_target_can_be_saved(data, tmp_path, make):
    evaluation = evaluate(FirstSeen(), data[0], np.array([make(i) for i in range(60)]), cv=CV)
    evaluation.save(tmp_path / "result.zip")
    assert str(load_result(tmp_path / "result.zip")) == str(evaluation)


@pytest.mark.parametrize("scoring", ["uar", "f1_macro", ["accuracy"]])
def test_the_metric_shows_that_an_estimator_without_tags_classifies(data, scoring):
    assert evaluate(FirstSeen(), data[0], np.arange(60) % 3, scoring=scoring).confusion_matrix().counts.shape == (3, 3)


class WantsGroups(CountingTransformer):
    def fit(self, X, y=None, groups=None):
        assert (groups == X[:, 0]).all()
        return super().fit(X, y)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda pipeline: pipeline,
        lambda pipeline: make_pipeline("passthrough", pipeline),
        lambda pipeline: TransformedTargetRegressor(pipeline),
        lambda pipeline: ms.HalvingGridSearchCV(pipeline, {"ridge__alpha": [1, 2]}, cv=2, error_score="raise"),
    ],
)
@pytest.mark.parametrize("share_work", [True, False])
def test_groups_reach_every_step_that_takes_them(data, wrap, share_work):
    X = np.column_stack([GROUPS, data[0]])
    learner = wrap(make_pipeline(WantsGroups(), Ridge()))
    evaluation = evaluate(learner, X, X[:, 1], groups=GROUPS, share_work=share_work)
    assert evaluation.score() > 0.9
    assert not codes(evaluation) & {"groups_not_passed", "internal_cv_ignores_groups"}


@pytest.mark.filterwarnings("ignore:Since Pipeline")
def test_weights_reach_a_pipeline_inside_a_wrapper(data):
    X, y = data
    weights, pipeline = np.linspace(0.1, 9, 60), make_pipeline(StandardScaler(), GaussianNB())
    calibrated = CalibratedClassifierCV(pipeline, cv=2)
    model = NestedCrossValidator(calibrated, cv=3).fit(X, y, sample_weight=weights)
    expected = clone(calibrated).fit(X, y, sample_weight=weights, gaussiannb__sample_weight=weights)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_rescoring_follows_a_scorers_requests(data, tmp_path):
    names, weights = np.array(list("abcdefghijklmno"))[GROUPS], np.linspace(1, 9, 60)
    evaluate(GaussianNB(), *data, groups=names, sample_weight=weights).save(tmp_path / "result.zip")
    evaluation = load_result(tmp_path / "result.zip")
    with config_context(enable_metadata_routing=True):
        in_a = sk.make_scorer(lambda y, p, groups: np.sum(groups == "a"))
        in_a.set_score_request(groups=True)
        unweighted = sk.get_scorer("accuracy").set_score_request(sample_weight=False)
        unknown = sk.get_scorer("accuracy").set_score_request(sample_weight="other")
    assert evaluate(GaussianNB(), *data, groups=names).rescore(in_a).scores["score"].sum() == 4
    table = evaluation.predictions
    assert evaluation.rescore(unweighted).score() == pytest.approx(np.mean(table["y_true"] == table["y_pred"]))
    with pytest.raises(ValueError, match=r"requests \['other'\]"):
        evaluation.rescore(unknown)


@pytest.mark.parametrize("wrap", [lambda search: search, lambda search: make_pipeline(StandardScaler(), search)])
def test_a_whole_search_without_a_metric_tunes_by_the_runs(wrap):
    X, y = make_classification(600, 8, weights=[0.9], class_sep=0.6, random_state=0)
    search = ms.GridSearchCV(
        LogisticRegression(), {"class_weight": [None, "balanced"]}, refit=lambda r: r["rank_test_score"].argmin()
    )
    for scoring, expected in (("uar", "balanced"), (None, None)):
        assert evaluate(wrap(search), X, y, cv=2, scoring=scoring).best_params == [{"class_weight": expected}] * 2
    assert search.scoring is None


@pytest.mark.parametrize("cv", [[(np.arange(40), np.arange(40, 60))], ms.PredefinedSplit([-1] * 40 + [0] * 20)])
def test_the_test_rows_of_a_single_pair_never_choose_the_final_model(data, cv):
    X, y = data
    runs = [
        NestedCrossValidator(Counting(), {"shift": [-9, 0, 9]}, cv=cv).fit(X, labels)
        for labels in (y, np.where(np.arange(60) < 40, y, 1))
    ]
    assert runs[0].cv_results_["mean_test_score"].tolist() == runs[1].cv_results_["mean_test_score"].tolist()
    assert runs[1].best_params_ == runs[1].evaluation_.best_params[0] == {"shift": 0}


def test_a_splitter_that_holds_a_generator(data):
    class Once:
        def __init__(self):
            self.pairs = NestedKFold(3).split(*data)

        def split(self, X, y):
            return self.pairs

    assert evaluate(GaussianNB(), *data, cv=Once()).score() == evaluate(GaussianNB(), *data, cv=3).score()
    with pytest.raises(ValueError, match="generator"):
        evaluate(Counting(), *data, {"shift": [0, 1]}, cv=Once())
