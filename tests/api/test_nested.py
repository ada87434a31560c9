import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import loguniform
from sklearn import config_context
from sklearn import model_selection as ms
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, SGDClassifier
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import Counting, Spy, assert_equals_grid_search, assert_same_run, codes, evaluate, texts

from sklearn_evalplus import FoldEnsembleClassifier, HoldoutSplit, NestedCrossValidator, NestedKFold
from sklearn_evalplus.exceptions import CandidateFailedWarning, EvaluationError

GRID = {"shift": [-1.0, 0.0, 1.0]}
C_GRID = {"C": [0.001, 0.1, 10]}
PREFIXES = st.sampled_from(
    [
        ("passthrough", {}),
        (StandardScaler(), {"pre__with_mean": [True, False]}),
        (SelectKBest(), {"pre__k": [1, 3]}),
        (StandardScaler(), {"pre": [MinMaxScaler(), "passthrough"]}),
        (make_pipeline(StandardScaler(copy=False), PCA()), {"pre__pca__n_components": [1, 2]}),
    ]
)
MODELS = st.sampled_from(
    [
        (LogisticRegression(), {"model__C": [0.01, 1]}, "neg_log_loss"),
        (SVC(), {"model__C": [0.1, 10]}, "roc_auc"),
        (KNeighborsClassifier(), {"model__n_neighbors": [1, 4]}, "f1_macro"),
        (SGDClassifier(random_state=0), {"model__alpha": [0.1, 1]}, None),
        (GaussianNB(), {"model": [GaussianNB(), DecisionTreeClassifier(random_state=0)]}, "average_precision"),
        (Ridge(), {"model__alpha": [0.1, 30]}, "neg_mean_absolute_error"),
    ]
)
SPLITTERS = st.sampled_from([NestedKFold(3), NestedKFold(2, inner=2), NestedKFold(3, inner="single"), HoldoutSplit()])


@settings(max_examples=settings().max_examples // 2)
@given(PREFIXES, MODELS, SPLITTERS, st.booleans(), st.integers(0, 99))
def test_drawn_pipelines_equal_grid_search_however_they_are_run(prefix, final, cv, is_grouped, seed):
    y, groups = np.arange(60) % 2, np.arange(60) // 3 if is_grouped else None
    X = np.random.default_rng(seed).normal(size=(60, 4)) + 0.7 * y[:, None]
    pipeline = Pipeline([("pre", prefix[0]), ("model", final[0])])
    model = assert_equals_grid_search(pipeline, prefix[1] | final[1], X, y, cv, final[2], groups)
    for change in ({"share_work": False}, {"n_jobs": 2}):
        assert_same_run(model, clone(model).set_params(**change).fit(X, y, groups=groups), 1e-9)


def test_text_equals_grid_search():
    grid = {"tfidfvectorizer__min_df": [1, 3], "linearsvc__C": [0.1, 1]}
    assert_equals_grid_search(
        make_pipeline(TfidfVectorizer(), LinearSVC(random_state=0)), grid, *texts(), NestedKFold(3)
    )


def test_a_list_of_grids_that_swap_the_model_equals_grid_search(data):
    grid = [{"model": [SVC()], "model__C": [0.1, 1]}, {"model": [GaussianNB()]}]
    assert_equals_grid_search(
        Pipeline([("pre", StandardScaler()), ("model", SVC())]), grid, *data, NestedKFold(3), "roc_auc"
    )
    model = NestedCrossValidator(Pipeline([("model", "passthrough")]), grid, cv=3)
    assert is_classifier(model)
    assert model.fit(*data).evaluation_.confusion_matrix().counts.sum() == 60


@pytest.mark.parametrize("scoring", [None, "r2", "neg_root_mean_squared_error", "neg_median_absolute_error"])
def test_weighted_regression_equals_grid_search(data, scoring):
    X, weights = data[0], np.linspace(0.1, 3, 60)
    assert_equals_grid_search(
        Ridge(), {"alpha": [1, 30, 900]}, X[:, 1:], X[:, 0], NestedKFold(3), scoring, weights=weights
    )


def test_an_own_score_method_and_a_scorer_of_the_model_are_honoured(data):
    assert_equals_grid_search(PoissonRegressor(), {"alpha": [0.01, 9]}, *data, NestedKFold(3))
    assert_equals_grid_search(
        LogisticRegression(), C_GRID, *data, NestedKFold(3), lambda m, X, y: -abs(m.coef_).sum() / len(X)
    )


def test_a_sampler_pipeline_equals_grid_search(data):
    sampler = pytest.importorskip("imblearn.over_sampling").RandomOverSampler(random_state=0)
    pipeline = pytest.importorskip("imblearn.pipeline").make_pipeline(sampler, LogisticRegression())
    y = data[1] * (np.arange(60) < 30)
    assert_equals_grid_search(pipeline, {"logisticregression__C": [0.01, 1]}, data[0], y, NestedKFold(3), "f1")


@pytest.mark.parametrize(
    "cv",
    [
        ms.StratifiedKFold(3, shuffle=True, random_state=0),
        ms.ShuffleSplit(3, test_size=0.3, random_state=0),
        ms.TimeSeriesSplit(3),
    ],
)
def test_a_foreign_splitter_is_applied_again_inside(data, cv):
    learner, grid = SGDClassifier(random_state=0), {"alpha": [0.01, 0.1, 1]}  # it depends on the order of the rows
    expected = ms.cross_val_score(ms.GridSearchCV(learner, grid, cv=cv), *data, cv=cv)
    np.testing.assert_allclose(evaluate(learner, *data, grid, cv=cv).scores["score"], expected)


def test_searches_lists_and_inner_cv(data):
    pairs = list(NestedKFold(3).split(*data))
    search = ms.GridSearchCV(SVC(), C_GRID, scoring="roc_auc")
    expected = ms.cross_val_score(search, *data, cv=pairs)
    for evaluation in (
        evaluate(search, *data, cv=3),
        evaluate(SVC(), *data, C_GRID, cv=pairs, scoring="roc_auc"),
        evaluate(SVC(), *data, C_GRID, cv=3, inner_cv=5, scoring="roc_auc"),
        evaluate(SVC(), *data, C_GRID, cv=3, inner_cv=ms.StratifiedKFold(5), scoring="roc_auc"),
    ):
        np.testing.assert_allclose(evaluation.scores["roc_auc"], expected)
    tuned_by_its_own = NestedCrossValidator(search, cv=3, scoring="accuracy").fit(*data)
    np.testing.assert_allclose(
        tuned_by_its_own.evaluation_.scores["accuracy"], ms.cross_val_score(search, *data, cv=pairs, scoring="accuracy")
    )
    assert tuned_by_its_own.best_score_ == clone(search).fit(*data).best_score_


def test_sampled_candidates_are_those_of_randomized_search(data):
    space = {"C": loguniform(0.01, 100)}
    search = ms.RandomizedSearchCV(SVC(), space, n_iter=3, random_state=4, cv=2)
    expected = clone(search).fit(*data).cv_results_["params"]
    for model in (
        NestedCrossValidator(SVC(), space, n_iter=3, random_state=4, cv=3),
        NestedCrossValidator(search, cv=3),
    ):
        assert model.fit(*data).cv_results_["params"] == expected


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (Spy(), {"grid": GRID, "cv": None}),
        (Spy(), {"grid": GRID, "cv": HoldoutSplit(), "inner_cv": 3}),
        (Spy(), {"grid": GRID, "cv": NestedKFold(4, inner="single"), "merge_validation": False}),
        (Spy(), {"grid": GRID, "cv": ms.GroupKFold(3)}),
        (ms.GridSearchCV(Spy(), GRID, cv=3), {}),
        (ms.GridSearchCV(Spy(), GRID, cv=3, error_score="raise", refit=lambda results: 0), {}),
        (make_pipeline("passthrough", ms.GridSearchCV(Spy(), GRID, error_score="raise")), {}),
        (FoldEnsembleClassifier(Spy(), cv=3), {"cv": HoldoutSplit()}),
    ],
)
@pytest.mark.parametrize("is_routed", [False, True])
def test_no_group_is_scored_by_a_model_that_trained_on_it(data, learner, options, is_routed):
    groups = np.arange(60) % 15
    X = np.column_stack([groups, data[0]])
    with config_context(enable_metadata_routing=is_routed):
        assert evaluate(learner, X, data[1], groups=groups, error_score="raise", **options).score() >= 0.5


def test_the_spy_does_see_a_leak(data):
    with pytest.raises(AssertionError, match="a leak"):
        evaluate(Spy(), np.column_stack([np.arange(60) % 15, data[0]]), data[1], GRID, error_score="raise")


def test_another_search_is_fitted_whole(data):
    search = ms.HalvingGridSearchCV(SVC(), C_GRID, cv=2, min_resources=20, random_state=0)
    model = NestedCrossValidator(search, cv=3).fit(*data)
    np.testing.assert_allclose(model.evaluation_.scores["score"], ms.cross_val_score(search, *data, cv=NestedKFold(3)))
    assert model.best_params_ == model.best_estimator_.best_params_
    assert all("C" in params for params in model.evaluation_.best_params)


@pytest.mark.parametrize("fold", range(4))
def test_a_folds_labels_never_change_its_choice(data, fold):
    X, y = data
    splits = list(NestedKFold(4).split_nested(X, y))

    class Fixed:
        def split(self, *arguments):
            return [(split.train, split.test) for split in splits]

        def split_nested(self, *arguments):
            return splits

    def inner_scores(labels):
        table = evaluate(Counting(), X, labels, GRID, cv=Fixed(), scoring="uar").inner_results
        return table["mean_score"][table["split"] == fold].tolist(), table["chosen"][table["split"] == fold].tolist()

    in_fold = np.isin(np.arange(60), splits[fold].test)
    assert inner_scores(y) == inner_scores(np.where(in_fold, 1 - y, y)) == inner_scores(np.where(in_fold, 0, y))


@pytest.mark.parametrize("merge", [True, False])
def test_the_holdout_procedure(data, merge):
    X, y = data
    model = NestedCrossValidator(
        LogisticRegression(),
        C_GRID,
        scoring="neg_log_loss",
        cv=HoldoutSplit(),
        merge_validation=merge,
        return_estimator=True,
    ).fit(X, y)
    train, validation, test = HoldoutSplit().split_three_way(X, y)
    rows = np.union1d(train, validation) if merge else train
    expected = LogisticRegression(**model.best_params_).fit(X[rows], y[rows])
    np.testing.assert_allclose(model.estimators_[0].coef_, expected.coef_)
    assert model.evaluation_.score() == pytest.approx(get_scorer("neg_log_loss")(expected, X[test], y[test]))
    np.testing.assert_allclose(model.best_estimator_.coef_, clone(expected).fit(X, y).coef_)
    assert model.evaluation_.n_fits == 3 + merge + 1


def test_several_metrics_and_the_one_that_tunes(data):
    options = {"scoring": ["accuracy", "neg_log_loss"], "return_train_score": True}
    for refit in ("accuracy", "neg_log_loss"):
        model = NestedCrossValidator(
            LogisticRegression(), C_GRID, cv=3, refit=refit == "accuracy" or refit, **options
        ).fit(*data)
        search = ms.GridSearchCV(LogisticRegression(), C_GRID, cv=NestedKFold(3), refit=refit, **options).fit(*data)
        assert model.cv_results_.keys() == search.cv_results_.keys()
        for key in (key for key in search.cv_results_ if "_test_" in key or "_train_" in key):
            np.testing.assert_allclose(model.cv_results_[key], search.cv_results_[key], err_msg=key)
        assert (model.best_score_, model.score(*data)) == pytest.approx((search.best_score_, search.score(*data)))
        assert model.evaluation_.score() == model.evaluation_.score(refit)


def test_a_scorer_that_returns_a_dict(data):
    def both(model, X, y):
        return {"wrong": np.mean(model.predict(X) != y), "right": np.mean(model.predict(X) == y)}

    model = NestedCrossValidator(Counting(), GRID, scoring=both, refit="right", cv=3).fit(*data)
    plain = NestedCrossValidator(Counting(), GRID, cv=3).fit(*data)
    assert model.evaluation_.score() == plain.evaluation_.score() == pytest.approx(1 - model.evaluation_.score("wrong"))
    assert model.cv_results_["mean_test_right"].tolist() == plain.cv_results_["mean_test_score"].tolist()
    assert model.score(*data) == plain.score(*data)


def test_one_standard_error_prefers_the_first_good_candidate(data):
    grid = {"C": [1e-4, 0.05, 0.1, 0.3, 1]}
    best, simple = (
        NestedCrossValidator(LogisticRegression(), grid, scoring="neg_log_loss", cv=5, selection=rule).fit(*data)
        for rule in ("best", "one_se")
    )
    means, error = best.cv_results_["mean_test_score"], best.cv_results_["std_test_score"][best.best_index_] / 2
    assert 0 < simple.best_index_ == np.argmax(means >= means.max() - error) < best.best_index_


def test_tuning_diagnostics(data):
    evaluation = evaluate(Counting(), *data, GRID, return_train_score=True)
    table, split = evaluation.inner_results, next(NestedKFold().split_nested(*data))
    search = ms.GridSearchCV(Counting(), GRID, cv=split.inner, return_train_score=True).fit(*data)
    for ours, theirs in (("mean_score", "mean_test_score"), ("std_score", "std_test_score"), ("mean_train_score",) * 2):
        np.testing.assert_allclose(table[ours][:3], search.cv_results_[theirs])
    assert evaluation.candidates["times_chosen"].tolist() == [
        evaluation.best_params.count({"shift": s}) for s in GRID["shift"]
    ]
    assert evaluation.optimism == pytest.approx(table["mean_score"][table["chosen"]].mean() - evaluation.score())
    X, y = data[0][split.train], data[1][split.train]
    assert evaluation.train_scores["score"][0] == Counting(**evaluation.best_params[0]).fit(X, y).score(X, y)
    assert (evaluation.candidates["fit_time"] > 0).all()


def test_pooling_scores_each_repeat_as_a_whole(data):
    evaluation = evaluate(Counting(), *data, cv=NestedKFold(3, n_repeats=2), scoring="f1", aggregate="pooled")
    table, f1 = evaluation.predictions, get_scorer("f1")._score_func
    repeats = [table["split"] // 3 == repeat for repeat in range(2)]
    assert evaluation.score() == pytest.approx(np.mean([f1(table["y_true"][r], table["y_pred"][r]) for r in repeats]))
    model = NestedCrossValidator(Counting(), GRID, cv=3, scoring="f1", aggregate="pooled").fit(*data)
    expected = [f1(data[1], ms.cross_val_predict(Counting(s), *data, cv=NestedKFold(3))) for s in GRID["shift"]]
    np.testing.assert_allclose(model.cv_results_["mean_test_score"], expected)


def test_a_metric_that_predictions_leave_undefined_is_pooled(data):
    scorer = make_scorer(lambda y_true, y_pred: np.mean(y_true == y_pred) if len(y_true) > 30 else np.nan)
    evaluation = evaluate(Counting(), *data, GRID, scoring=scorer)
    assert evaluation.score() == pytest.approx(evaluate(Counting(), *data, GRID, aggregate="pooled").score())
    assert "pooled_tuning" in codes(evaluation)
    assert "The plain mean is" in " ".join(str(evaluation).split())
    with pytest.raises(EvaluationError, match="Counting on split 0"):
        evaluate(Counting(), *data, scoring=scorer, aggregate="mean")
    with pytest.raises(EvaluationError, match="NaN for each"):
        evaluate(Counting(), *data, GRID, scoring=scorer, aggregate="mean")


def test_a_failed_candidate_never_wins(data):
    model = NestedCrossValidator(Counting(), {"shift": ["fail", 0]}, scoring="neg_error_rate", error_score=0, cv=3)
    with pytest.warns(CandidateFailedWarning, match="6 fits: ArithmeticError: this candidate") as caught:
        model.fit(*data)
    assert len(caught) == 1
    assert model.evaluation_.best_params == [model.best_params_] * 3 == [{"shift": 0}] * 3
    assert (model.cv_results_["mean_test_score"][0], model.cv_results_["rank_test_score"].tolist()) == (0, [2, 1])
    assert "failed_candidates" in codes(model.evaluation_)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(("grid", "message"), [({"shift": ["fail"]}, "no usable candidate"), (None, "outer split 0")])
def test_fit_raises_with_the_original_error_chained(data, grid, message, n_jobs):
    with pytest.raises(EvaluationError, match=message) as caught:
        evaluate(Counting("fail"), *data, grid, n_jobs=n_jobs)
    assert isinstance(caught.value.__cause__, ArithmeticError)


def test_weights_and_other_fit_parameters_reach_their_steps(data):
    X, y = data
    weights, pipeline = np.linspace(0.1, 5, 60), make_pipeline(StandardScaler(), LogisticRegression())
    params = {"standardscaler__sample_weight": weights[::-1]}
    model = NestedCrossValidator(pipeline, cv=3).fit(X, y, sample_weight=weights, **params)
    expected = clone(pipeline).fit(X, y, logisticregression__sample_weight=weights, **params)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(("fits", "scores"), [(True, False), (False, True), ("other", True)])
def test_with_routing_the_requests_decide(data, fits, scores):
    params = {"sample_weight": np.linspace(0.1, 5, 60)} | (
        {"other": np.linspace(9, 0.1, 60)} if fits == "other" else {}
    )
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            LogisticRegression().set_fit_request(sample_weight=fits),
        )
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=scores)
        expected = ms.cross_validate(pipeline, *data, cv=NestedKFold(3), scoring=scorer, params=params)["test_score"]
        model = NestedCrossValidator(pipeline, cv=3, scoring=scorer).fit(*data, **params)
    np.testing.assert_allclose(model.evaluation_.scores["score"], expected)


@pytest.mark.parametrize("is_routed", [False, True])
def test_it_is_a_step_in_a_pipeline(data, is_routed):
    with config_context(enable_metadata_routing=is_routed):
        pipeline = Pipeline([("pre", StandardScaler()), ("tuned", NestedCrossValidator(SVC(), C_GRID, cv=3))])
        pipeline.fit(*data, **{"groups" if is_routed else "tuned__groups": np.arange(60) // 4})
        assert pipeline.score(*data) == accuracy_score(data[1], pipeline.predict(data[0]))
    assert "15 groups" in str(pipeline[-1].evaluation_)


def test_it_behaves_as_the_final_model(data):
    model = NestedCrossValidator(SVC(), C_GRID, cv=3).fit(*data)
    assert not hasattr(model, "predict_proba")
    assert is_regressor(NestedCrossValidator(Ridge()))
    again = pickle.loads(pickle.dumps(model))
    assert again.decision_function(data[0]).tolist() == model.best_estimator_.decision_function(data[0]).tolist()
    assert str(again.evaluation_) == str(model.evaluation_)
    model.set_params(refit=False).fit(*data)
    assert not any(hasattr(model, name) for name in ("predict", "best_params_", "cv_results_"))


def test_default_splits_follow_the_seed(data):
    splits = evaluate(DummyClassifier(), *data, cv=None, random_state=7).splits
    expected = NestedKFold(5, n_repeats=5, random_state=7).split(*data)
    assert [test.tolist() for _, test in splits] == [test.tolist() for _, test in expected]


def expected_failures(estimator):
    if not is_classifier(estimator) or not isinstance(estimator, NestedCrossValidator):
        return {}
    return {"check_fit2d_1feature": "its ten rows leave an inner training set with one class"}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        NestedCrossValidator(LogisticRegression(), {"C": [1.0]}, cv=2),
        NestedCrossValidator(Ridge(), {"alpha": [0.1, 1.0]}, cv=2),
        FoldEnsembleClassifier(LogisticRegression(), cv=2),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cv", [None, 3, ms.StratifiedKFold(2, shuffle=True, random_state=1), ms.TimeSeriesSplit(3)])
def test_a_ported_search_ships_the_model_that_it_shipped_before(data, cv):
    search = ms.RandomizedSearchCV(SVC(), {"C": np.logspace(-2, 2, 20)}, n_iter=6, cv=cv, random_state=0)
    model = NestedCrossValidator(search, cv=4).fit(*data)
    assert model.best_params_ == search.fit(*data).best_params_
    np.testing.assert_allclose(model.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])
