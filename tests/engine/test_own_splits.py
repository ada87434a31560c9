"""No group, and no copy of a row, is on both sides of a split that a step makes for itself."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context, ensemble
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeCV, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import RegressorChain
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.svm import SVC
from support import FITS, Counting, CountingTransformer, SpyingBooster, Witness, evaluate

import sklearn_evalplus as ev

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
GROUPS = RNG.permutation(np.repeat(np.arange(40), 3))
Y = GROUPS % 2
X = np.column_stack([GROUPS, RNG.normal(size=(120, 2)) + Y[:, None]])
COPIES = X[np.unique(GROUPS, return_index=True)[1]][GROUPS]
CALIBRATED = CalibratedClassifierCV(Witness(), cv=3)
STOPPING = SpyingBooster(max_iter=3, early_stopping=True, validation_fraction=0.3, min_samples_leaf=2)
GRID = {"shift": [0, 1]}
MODELS = {
    "calibrator": CALIBRATED,
    "calibrator of pooled folds": CalibratedClassifierCV(Witness(), ensemble=False),
    "stack": ensemble.StackingClassifier([("a", Witness())], cv=3),
    "threshold": ms.TunedThresholdClassifierCV(Witness(), cv=2, thresholds=3),
    "threshold on a holdout": ms.TunedThresholdClassifierCV(Witness(), cv=0.3, thresholds=3),
    "search as a step": make_pipeline(CountingTransformer(), ms.GridSearchCV(Witness(), GRID, error_score="raise")),
    "booster": STOPPING,
    "in a vote": ensemble.VotingClassifier([("a", CALIBRATED), ("b", STOPPING)], voting="soft"),
    "one against the rest": OneVsRestClassifier(CALIBRATED),
    "in a stack": ensemble.StackingClassifier([("a", CALIBRATED), ("b", STOPPING)], cv=3),
    "in a calibrator": CalibratedClassifierCV(ms.GridSearchCV(Witness(), GRID, cv=2, error_score="raise"), cv=2),
    "in a halving search": ms.HalvingGridSearchCV(
        CALIBRATED,
        {"estimator__shift": [0, 1], "cv": [2]},
        cv=2,
        min_resources=60,
        error_score="raise",
        return_train_score=False,
    ),
    "early stopping in a stack": ensemble.StackingClassifier(
        [("a", ev.EarlyStopping(SpyingBooster(min_samples_leaf=2), max_epochs=2))], cv=2
    ),
}


@pytest.mark.parametrize("share_work", [True, False])
@pytest.mark.parametrize(("X", "groups"), [(X, GROUPS), (COPIES, None)], ids=["groups", "copies"])
@pytest.mark.parametrize("name", MODELS)
def test_no_step_is_asked_about_a_subject_that_it_trained_on(name, X, groups, share_work):
    before = pickle.dumps(MODELS[name])
    model = ev.NestedCrossValidator(MODELS[name], cv=3, share_work=share_work).fit(X, Y, groups=groups)
    shipped = pickle.loads(pickle.dumps(model.best_estimator_))
    assert shipped.predict(X + np.array([100, 0, 0])).shape == Y.shape
    assert repr(shipped) == repr(MODELS[name])
    assert b"sklearn_evalplus._" not in pickle.dumps(shipped)
    assert pickle.dumps(MODELS[name]) == before


@pytest.mark.parametrize("name", [name for name in MODELS if name != "early stopping in a stack"])
def test_the_spies_do_see_a_leak_without_the_groups(name):
    with pytest.raises((AssertionError, ValueError), match="a leak"):
        clone(MODELS[name]).fit(X, Y)


@pytest.mark.parametrize("name", ["calibrator", "in a stack", "in a calibrator", "early stopping in a stack"])
def test_with_metadata_routing_and_in_other_processes(name):
    with config_context(enable_metadata_routing=True):
        assert evaluate(MODELS[name], X, Y, groups=GROUPS, cv=2).score() > 0.5
    parallel = clone(MODELS[name]).set_params(n_jobs=2)
    assert evaluate(parallel, X, Y, groups=GROUPS, cv=2).score() > 0.5


def test_the_copies_that_a_bootstrap_makes_stay_together():
    rows = np.column_stack([np.arange(120), X[:, 1:]])
    assert ev.bootstrap_score(MODELS["in a stack"], rows, Y, method="oob", n_resamples=3).estimate > 0.5


@pytest.mark.parametrize("make", [LassoCV, RidgeCV, lambda cv: RFECV(Ridge(), cv=cv)])
@pytest.mark.parametrize("cv", [None, 3, ms.GroupKFold(3)])
def test_it_equals_a_plain_loop_over_grouped_splits(make, cv):
    features, target = X[:, 1:], X[:, 1] + GROUPS % 5
    evaluation = evaluate(make(cv=cv), features, target, groups=GROUPS, cv=3)
    splitter = cv if hasattr(cv, "split") else ev.NestedKFold(cv or 5, shuffle=False, stratify=False)
    for (train, test), score in zip(evaluation.splits, evaluation.scores["score"], strict=True):
        plain = make(cv=list(splitter.split(train, None, GROUPS[train]))).fit(features[train], target[train])
        assert score == pytest.approx(plain.score(features[test], target[test]))


def test_selectors_and_chains():
    selector = SequentialFeatureSelector(Witness(), n_features_to_select=2, direction="backward", cv=2)
    assert evaluate(make_pipeline(selector, Counting()), X[:, [0, 0, 1]], Y, groups=GROUPS, cv=2).score() >= 0
    chain = RegressorChain(LassoCV(cv=2))  # its cv of None means that it has no folds
    model = ev.NestedCrossValidator(chain, cv=2).fit(X, X[:, 1:], groups=GROUPS)
    assert model.score(X, X[:, 1:]) > 0.99


def test_a_target_encoder_in_a_column_transformer_cannot_read_a_subjects_own_label():
    table = pd.DataFrame({"subject": GROUPS.astype(str), "x": X[:, 1]})
    encoder = make_column_transformer((TargetEncoder(), ["subject"]), remainder="passthrough")
    model = ev.NestedCrossValidator(make_pipeline(encoder, LogisticRegression()), cv=3)
    if TargetEncoder().shuffle is True:  # before scikit-learn 1.9
        with pytest.raises(ValueError, match="Upgrade"):
            model.fit(table, Y, groups=GROUPS)
        return
    assert abs(model.fit(table, Y, groups=GROUPS).best_estimator_[-1].coef_[0, 0]) < 0.5
    assert clone(model.estimator).fit(table, Y)[-1].coef_[0, 0] > 2


def test_a_default_booster_stops_on_other_subjects_and_keeps_its_best_iteration():
    groups = np.arange(15_000) // 30
    features = np.column_stack([groups, np.random.default_rng(0).normal(size=(500, 2))[groups]])
    y = np.random.default_rng(1).integers(2, size=500)[groups]
    model = ev.NestedCrossValidator(SpyingBooster(random_state=0), cv=ev.HoldoutSplit(), scoring="neg_log_loss")
    shipped = model.fit(features, y, groups=groups).best_estimator_
    assert -model.evaluation_.score() < 0.75
    assert shipped.early_stopping == "auto"
    assert len(list(shipped.staged_predict(features[:2]))) == np.argmax(shipped.validation_score_[1:]) + 1


def test_a_step_that_takes_groups_gets_them_wherever_it_stands():
    class ByGroup(CountingTransformer):
        def fit(self, X, y=None, groups=None):
            np.testing.assert_array_equal(groups, X[:, 0])
            return super().fit(X, y)

    pipeline = make_pipeline(make_column_transformer((ByGroup(), [0, 1, 2])), LogisticRegression())
    assert evaluate(ensemble.StackingClassifier([("a", pipeline)]), X, Y, groups=GROUPS, cv=2).score() > 0.5


def test_a_checkpoint_does_not_serve_a_step_under_other_groups(tmp_path):
    model, cv = CalibratedClassifierCV(Counting(), cv=2), [(np.flatnonzero(GROUPS < 30), np.flatnonzero(GROUPS >= 30))]
    options = {"cv": cv, "scoring": "neg_log_loss"}
    scores = [
        evaluate(model, X, Y, groups=one, checkpoint=tmp_path / "run", **options).score() for one in (None, GROUPS)
    ]
    assert scores[0] != scores[1] == evaluate(model, X, Y, groups=GROUPS, **options).score()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CalibratedClassifierCV(Counting(), cv=ms.StratifiedKFold(3)), "cv of CalibratedClassifierCV .* both sides"),
        (ensemble.BaggingClassifier(CalibratedClassifierCV(Counting())), "inside BaggingClassifier"),
        (ensemble.GradientBoostingClassifier(n_iter_no_change=2), "Set n_iter_no_change=None"),
        (SGDClassifier(loss="log_loss", early_stopping=True), "wrap it in EarlyStopping"),
        (make_pipeline(CountingTransformer(), MLPClassifier(early_stopping=True)), "wrap it in EarlyStopping"),
        (SVC(probability=True), "CalibratedClassifierCV"),
        (OneVsRestClassifier(SVC(probability=True)), "CalibratedClassifierCV"),
        (ensemble.VotingClassifier([("a", SVC(probability=True))], voting="soft"), "CalibratedClassifierCV"),
    ],
)
def test_what_cannot_follow_the_groups_is_refused_before_any_fit(model, message):
    FITS.clear()
    with pytest.raises(ValueError, match=message):
        ev.compare_estimators([CalibratedClassifierCV(Counting()), model], X, Y, groups=GROUPS, scoring="neg_log_loss")
    assert not FITS
    assert evaluate(model, X, Y, groups=np.arange(120), cv=2, scoring="neg_log_loss").score() < 0


def test_the_remedy_for_a_learners_own_stopping_works():
    model = ev.EarlyStopping(SGDClassifier(early_stopping=True, random_state=0), max_epochs=3)
    assert evaluate(model, X[:, 1:], Y, groups=GROUPS, cv=2).score() > 0.55


def test_after_a_sampler_the_groups_are_lost():
    imblearn = pytest.importorskip("imblearn")
    model = imblearn.pipeline.make_pipeline(imblearn.over_sampling.RandomOverSampler(), CALIBRATED)
    with pytest.raises(ValueError, match="after a sampler"):
        evaluate(model, X, Y, groups=GROUPS)


def test_a_frozen_model_is_left_alone():
    search = ms.GridSearchCV(LogisticRegression(), {"C": [1]}, cv=ms.KFold(2)).fit(X, Y)
    before = pickle.dumps(search)
    assert evaluate(FrozenEstimator(search), X, Y, groups=GROUPS, scoring="roc_auc").score() > 0.7
    assert pickle.dumps(search) == before


def test_a_stack_around_steps_with_their_own_folds_loses_no_rows():
    def score(final):
        stack = ensemble.StackingRegressor([("a", Ridge())], final, cv=ms.LeaveOneGroupOut())
        return evaluate(stack, X[:, 1:2], X[:, 2], groups=GROUPS, cv=3, aggregate="mean").score()

    assert score(RidgeCV(alphas=[1.0])) == pytest.approx(score(Ridge(1.0)))
    order = np.lexsort((GROUPS, Y))  # so that several folds have the same targets
    stack = ensemble.StackingClassifier([("a", CALIBRATED)], cv=ms.LeaveOneGroupOut())
    assert evaluate(stack, X[order][::2], Y[order][::2], groups=GROUPS[order][::2], cv=2).score() >= 0


def test_a_pipeline_with_a_cache_gives_the_same_as_one_without(tmp_path):
    plain, cached = (
        evaluate(make_pipeline(RFECV(Ridge(), cv=2), Ridge(), memory=one), X, Y, groups=GROUPS, cv=2, share_work=False)
        for one in (None, str(tmp_path))
    )
    assert plain.score() == cached.score()


def test_the_copies_of_a_bootstrap_sample_and_the_small_sizes_of_a_curve_are_checked_too():
    with pytest.raises(ValueError, match="CalibratedClassifierCV"):
        ev.bootstrap_score(SVC(probability=True), X, Y, scoring="neg_log_loss")
    with pytest.raises(ValueError, match="Start train_sizes higher"):
        ev.evaluate_learning_curve(LassoCV(), X, X[:, 1], groups=GROUPS // 4)


def test_a_booster_that_would_stop_early_only_after_upsampling_is_refused():
    pytest.importorskip("imblearn")
    from imblearn import over_sampling, pipeline

    model = pipeline.make_pipeline(over_sampling.RandomOverSampler(), ensemble.HistGradientBoostingClassifier())
    groups = np.arange(9000) // 30
    with pytest.raises(ValueError, match="early stopping of HistGradientBoostingClassifier"):
        evaluate(model, RNG.normal(size=(9000, 2)), groups % 10 == 0, groups=groups, cv=5)
