import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import TRANSFORMER_FITS, CountingTransformer, Log, codes, evaluate

from sklearn_evalplus import EarlyStopping, NestedCrossValidator

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
RNG = np.random.default_rng(0)
GROUPS = np.arange(200) // 4
Y = (GROUPS % 3 == 0).astype(int)
X = np.column_stack([np.arange(200), RNG.normal(size=(200, 4)) + 0.7 * Y[:, None]])
SEEN = Log()


class DropsRowNumber(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        SEEN.append(X[:, 0].astype(int))
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return X[:, 1:]


def fitted(learner, y=Y, weights=None, **options):
    model = EarlyStopping(make_pipeline(DropsRowNumber(), learner), patience=4, **options)
    model.fit(X, y, groups=GROUPS, sample_weight=weights)
    return model, SEEN[-1], np.setdiff1d(np.arange(200), SEEN[-1])


def test_validation_rows_are_stratified_whole_groups_that_no_step_is_fitted_on():
    _, train, validation = fitted(SGDClassifier(random_state=0))
    assert (len(validation), Y[validation].mean()) == (40, pytest.approx(Y.mean(), abs=0.07))
    assert not set(GROUPS[train]) & set(GROUPS[validation])
    assert len(fitted(SGDClassifier(), validation_size=80)[2]) == 80
    assert set(fitted(SGDClassifier(), random_state=1)[2]) != set(validation)
    assert fitted(SGDClassifier(), max_epochs=1)[0].best_iteration_ == 1


@pytest.mark.parametrize(
    ("learner", "rounds"),
    [
        (xgboost.XGBClassifier(n_jobs=1), "n_estimators"),
        (lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, learning_rate=0.3), "n_estimators"),
        (HistGradientBoostingClassifier(learning_rate=0.3), "max_iter"),
    ],
)
@pytest.mark.parametrize("weights", [None, 1.0 + GROUPS % 2])
@pytest.mark.filterwarnings("error::FutureWarning", "error::DeprecationWarning")
def test_boosting_equals_a_plain_loop(learner, rounds, weights):
    model, train, validation = fitted(learner, np.where(Y, "yes", "no"), weights)
    on_train, on_validation = (None if weights is None else weights[rows] for rows in (train, validation))
    models, losses = [], []
    while len(losses) - 1 - np.argmin(losses or [0]) < 4:
        models.append(
            clone(learner).set_params(**{rounds: len(models) + 1}).fit(X[train, 1:], Y[train], sample_weight=on_train)
        )
        losses.append(log_loss(Y[validation], models[-1].predict_proba(X[validation, 1:]), sample_weight=on_validation))
    assert model.best_iteration_ == np.argmin(losses) + 1
    np.testing.assert_allclose(model.predict_proba(X), models[np.argmin(losses)].predict_proba(X[:, 1:]), rtol=1e-6)
    assert model.score(X, np.where(Y, "yes", "no")) == np.mean((model.predict(X) == "yes") == Y)


def test_epochs_equal_a_plain_loop():
    y = X[:, 1] + Y
    model, train, validation = fitted(SGDRegressor(random_state=0), y)
    plain, scores, coefficients = SGDRegressor(random_state=0), [], []
    while len(scores) - 1 - np.argmax(scores or [0]) < 4:
        scores.append(plain.partial_fit(X[train, 1:], y[train]).score(X[validation, 1:], y[validation]))
        coefficients.append(plain.coef_.copy())
    assert model.best_iteration_ == np.argmax(scores) + 1
    np.testing.assert_array_equal(model.estimator_[-1].coef_, coefficients[np.argmax(scores)])


def test_in_a_run_it_gets_the_groups_sees_no_test_row_and_is_reported():
    SEEN.clear()
    model = EarlyStopping(make_pipeline(DropsRowNumber(), xgboost.XGBClassifier(n_jobs=1)), patience=2)
    evaluation = evaluate(model, X, Y, groups=GROUPS, cv=3, scoring="roc_auc")
    for seen, (train, _) in zip(SEEN, evaluation.splits, strict=True):
        assert set(seen) < set(train)
        assert not set(GROUPS[seen]) & set(GROUPS[np.setdiff1d(train, seen)])
    assert codes(evaluation) <= {"no_better_than_constant"}
    assert "Iterations kept by early stopping" in str(evaluation)
    assert "XGBClassifier (stopped early on 20% of the training rows" in evaluation.methods_text()


def test_the_steps_before_it_are_shared():
    TRANSFORMER_FITS.clear()
    pipeline = make_pipeline(CountingTransformer(), EarlyStopping(SGDClassifier(random_state=0)))
    NestedCrossValidator(pipeline, {"earlystopping__estimator__alpha": [0.1, 1]}, cv=3).fit(X, Y)
    assert len(TRANSFORMER_FITS) == 7


@pytest.mark.parametrize(
    "learner",
    [RandomForestClassifier(), xgboost.XGBClassifier(booster="dart"), lightgbm.LGBMClassifier(num_iterations=5)],
)
def test_an_estimator_that_cannot_stop_early_is_refused_before_any_fit(learner):
    TRANSFORMER_FITS.clear()
    with pytest.raises(ValueError, match=r"cannot|overrule"):
        evaluate(make_pipeline(CountingTransformer(), EarlyStopping(learner)), X, Y)
    assert not TRANSFORMER_FITS


def depends_on_the_split(estimator):
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": "copies of rows are split" for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        EarlyStopping(SGDClassifier(random_state=0), patience=5, max_epochs=20),
        EarlyStopping(HistGradientBoostingRegressor(min_samples_leaf=2, learning_rate=0.4), patience=2, max_epochs=6),
    ],
    expected_failed_checks=depends_on_the_split,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_class_of_one_group_stays_among_the_training_rows():
    y = np.where(GROUPS == 0, 2, Y)
    for seed in range(8):
        model = EarlyStopping(make_pipeline(StandardScaler(), SGDClassifier()), validation_size=0.6, random_state=seed)
        assert model.fit(X, y, groups=GROUPS).classes_.tolist() == [0, 1, 2]


def test_a_limit_that_equals_a_default_is_still_a_limit():
    learner = SGDClassifier(max_iter=1500, n_iter_no_change=4)
    assert EarlyStopping(learner)._limits() == (4, 1500)
    assert EarlyStopping(learner, max_epochs=1000)._limits() == (4, 1000)
    with pytest.raises(ValueError, match="Set one"):
        EarlyStopping(learner, patience=10)._limits()


def test_settings_are_read_in_any_spelling_that_their_library_accepts():
    y = (np.arange(200) % 8 == 0).astype(int)
    X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None]

    def stopped(**settings):
        return EarlyStopping(lightgbm.LGBMClassifier(verbose=-1, **settings)).fit(X, y).best_iteration_

    assert stopped(is_unbalance="False") == stopped() != stopped(is_unbalance="+") == stopped(is_unbalance=True)
    with pytest.raises(ValueError, match="earlier round"):
        stopped(boosting_type="DART")


def test_catboost_stops_on_the_weighted_auc():
    catboost = pytest.importorskip("catboost")
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    is_heavy = rng.random(400) < 0.2  # in these few rows the feature points the other way
    X = (np.where(is_heavy, -y, y) + 0.2 * rng.normal(size=400) + is_heavy)[:, None]
    learner = catboost.CatBoostClassifier(eval_metric="AUC", verbose=0, allow_writing_files=False)
    model = EarlyStopping(learner, max_epochs=3).fit(X, y, sample_weight=1 + 50.0 * is_heavy).estimator_
    assert model.get_best_score()["validation"]["AUC:use_weights=true"] > 0.75
