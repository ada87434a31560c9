import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels.stats.inter_rater import fleiss_kappa
from support import FITS, Counting, codes

from sklearn_evalplus import NestedCrossValidator, feature_importance, plot

X, Y = make_classification(150, 6, n_informative=3, n_redundant=0, shuffle=False, random_state=0)
NAMES = list("abcdef")


def fitted(estimator, X=X, y=Y, cv=3, scoring=None, **fit):
    return NestedCrossValidator(estimator, cv=cv, scoring=scoring, return_estimator=True).fit(X, y, **fit)


def by_the_model(model, X, y):
    return model.score(X, y)


@pytest.mark.parametrize(
    ("scoring", "weights"), [("roc_auc", None), ("neg_log_loss", np.linspace(0.1, 3, 150)), (by_the_model, None)]
)
def test_it_equals_scikit_learns_on_each_test_part(scoring, weights):
    model = fitted(GaussianNB(), scoring=scoring, sample_weight=weights)
    theirs = [
        permutation_importance(
            one,
            X[test],
            Y[test],
            scoring=scoring,
            n_repeats=60,
            random_state=0,
            sample_weight=None if weights is None else weights[test],
        )
        for one, (_, test) in zip(model.estimators_, model.evaluation_.splits, strict=True)
    ]
    means, error = (
        [one.importances_mean for one in theirs],
        np.max([one.importances_std for one in theirs], axis=0) / 60**0.5,
    )
    table = feature_importance(pickle.loads(pickle.dumps(model)), X, Y, n_repeats=60).table
    assert (np.abs(table["importance"] - np.mean(means, axis=0)) <= 3 * error).all()
    assert (np.abs(table["std"] - np.std(means, axis=0)) <= 3 * error).all()


@pytest.mark.parametrize(
    "container",
    [
        lambda X: pd.DataFrame(X, columns=NAMES, index=np.arange(150) % 7),
        lambda X: pl.DataFrame(X, schema=NAMES),
        sparse.csr_matrix,
        sparse.csc_array,
        np.ndarray.tolist,
    ],
)
def test_every_container_gives_the_same_and_is_left_unchanged(container):
    given, ridge = container(X.copy()), RidgeClassifier(solver="lsqr", tol=1e-12)
    before = pickle.dumps(given)
    result = feature_importance(fitted(ridge, given), given, Y)
    assert result.table["importance"] == pytest.approx(feature_importance(fitted(ridge), X, Y).table["importance"])
    assert result.table["feature"][0] == ("a" if hasattr(given, "columns") else "x0")
    assert pickle.dumps(given) == before


def test_it_fits_nothing_and_follows_its_options():
    model = fitted(Counting())
    FITS.clear()

    def importance(**options):
        return feature_importance(model, X, Y, **options).table["importance"].tolist()

    assert importance() == importance(n_jobs=2)
    for options in ({"random_state": 1}, {"n_repeats": 2}, {"scoring": "roc_auc"}):
        assert importance(**options) != importance()
    assert importance(scoring=by_the_model) == pytest.approx(importance())
    assert not FITS


def test_columns_that_cancel_out_are_shuffled_together():
    pair = np.column_stack([X[:, 0] + 9 * X[:, 4], 9 * X[:, 4], X[:, 1]])
    model = fitted(Ridge(), pair, X[:, 0])
    table = feature_importance(model, pair, X[:, 0], features={"both": [0, "x1"], "one": 0}).table
    assert table["importance"][0] == pytest.approx(2, abs=0.3)  # R² falls from 1 to -1
    assert table["importance"][1] > 50


def test_the_selection_is_traced_to_a_tables_columns_and_its_stability_is_the_published_index():
    table = pd.DataFrame(X, columns=NAMES).assign(site=pd.Categorical(np.where(X[:, 5] + 3 * Y > 1, "$n$", "<s>")))
    columns = ColumnTransformer([("site", OneHotEncoder(), ["site"]), ("rest", StandardScaler(), NAMES[::-1])])
    model = fitted(make_pipeline(columns, SelectKBest(k=5), GaussianNB()), table, cv=8)
    kept = [{name.split("_")[2] for name in one[:-1].get_feature_names_out()} for one in model.estimators_]
    counts = np.array([sum(name in own for own in kept) for name in table])
    result = feature_importance(model, table, Y)
    assert result.table["feature"].tolist() == list(table)
    assert result.table["selected"] == pytest.approx(counts / 8)
    assert (result.table["importance"][counts == 0] == 0).all()
    assert 0 < result.stability < 1
    assert result.stability == pytest.approx(fleiss_kappa(np.column_stack([counts, 8 - counts])))  # the same index
    assert "Nogueira" in result.methods_text()
    assert len(plot.ImportanceDisplay.from_result(result, max_features=3).ax_.patches) == 3
    awkward = feature_importance(model, table, Y, features={r"<b>$\bad{$": "a"}, n_repeats=1)
    plot.ImportanceDisplay.from_result(awkward).figure_.canvas.draw()
    assert "<b>" not in awkward._repr_html_()


def test_a_selection_is_reported_only_where_it_can_be_traced():
    assert feature_importance(fitted(RFE(RidgeClassifier())), X, Y).table["selected"].sum() == pytest.approx(3)
    assert "selected" not in feature_importance(fitted(GaussianNB()), X, Y).table
    result = feature_importance(fitted(make_pipeline(PCA(), SelectKBest(k=2), GaussianNB())), X, Y)
    assert "selected" not in result.table
    assert "untraced_selection" in codes(result)


@pytest.mark.parametrize("cv", [LeaveOneGroupOut(), LeaveOneOut()])
def test_a_feature_that_is_constant_within_a_test_part_still_counts(cv):
    groups = np.arange(60) // 3
    y = groups % 2
    features = np.column_stack([y + np.sin(groups) / 4, X[:60, 5]])
    model = fitted(GaussianNB(), features, y, cv, "roc_auc", groups=groups if "Group" in repr(cv) else None)
    with pytest.raises(ValueError, match='Pass scoring="neg_log_loss" or "uar"'):
        feature_importance(model, features, y)
    result = feature_importance(model, features, y, scoring="uar")
    assert result.table["importance"] == pytest.approx([0.5, 0], abs=0.12)
    assert "shuffled_across_parts" in codes(result)


def test_refusals():
    model = fitted(GaussianNB())
    with pytest.raises(ValueError, match="return_estimator=True"):
        feature_importance(NestedCrossValidator(GaussianNB(), cv=2).fit(X, Y), X, Y)
    for other in ((X[1:], Y[1:]), (X, Y[::-1]), (X[::-1], Y), (X[:, ::-1], Y)):
        with pytest.raises(ValueError, match="Pass the X and y that the model was fitted on"):
            feature_importance(model, *other)
    with pytest.raises(ValueError, match="neither the name nor the position"):
        feature_importance(model, X, Y, features={"late": [6]})
    with pytest.raises(TypeError, match="must have columns"):
        feature_importance(model, ["a text"] * 150, Y)
