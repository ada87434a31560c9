"""With ``time``, nothing looks ahead, the order of the rows changes nothing, and errors may persist."""

import datetime
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import fft, signal, stats
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingRegressor, StackingClassifier, VotingClassifier
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC
from support import FITS, Counting

import sklearn_evalplus as ev
from sklearn_evalplus import plot

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
DAY = RNG.permutation(np.repeat(np.arange(96), RNG.integers(3, 8, 96)))
DATES = np.datetime64("2024-01-01") + DAY.astype("timedelta64[D]")
X = np.column_stack([DAY, RNG.normal(size=(len(DAY), 2))])
VALUES = X[:, 1] + RNG.normal(size=len(DAY)) + RNG.normal(size=96)[DAY]
Y = 1 * (VALUES > 0)
MAE, GAPPED, GRID = "neg_mean_absolute_error", TimeSeriesSplit(3, gap=2), {"scale": [1.0, 2.0]}
LEADS = []  # for each prediction: its first day, less the last day of the training rows


class Spy(ClassifierMixin, BaseEstimator):
    def __init__(self, scale=1.0):
        self.scale = scale

    def fit(self, X, y):
        self.classes_, self.last_ = np.arange(2), np.asarray(X)[:, 0].max()
        return self

    def partial_fit(self, X, y, classes=None):
        return self.fit(X, y)

    def predict_proba(self, X):
        LEADS.append(np.asarray(X)[:, 0].min() - self.last_)
        return stats.norm.cdf(self.scale * np.outer(np.asarray(X)[:, 1], [-1, 1]))

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


STOPPING = ev.EarlyStopping(Spy(), max_epochs=2)
ENTRIES = {
    "grid": {"estimator": Spy(), "param_grid": GRID},
    "int": {"estimator": Spy(), "param_grid": GRID, "inner_cv": 2},
    "search": {"estimator": GridSearchCV(Spy(), GRID, cv=2)},
    "search without a gap": {"estimator": GridSearchCV(Spy(), GRID, cv=TimeSeriesSplit(2))},
    "search in a vote": {"estimator": VotingClassifier([("a", GridSearchCV(Spy(), GRID, cv=2))], voting="soft")},
    "decision": {"estimator": Spy(), "threshold": "uar", "calibration": "sigmoid", "inner_cv": 2},
    "own threshold": {"estimator": TunedThresholdClassifierCV(Spy(), cv=0.3, thresholds=3)},
    "ours as a step": {
        "estimator": make_pipeline(ev.NestedCrossValidator(Spy(), GRID, cv=TimeSeriesSplit(2, test_size=2), inner_cv=2))
    },
    "stopping": {"estimator": STOPPING},
    "stopping as a step": {"estimator": make_pipeline("passthrough", STOPPING)},
}


def evaluate(estimator=None, X=X[:, 1:], y=VALUES, time=DATES, groups=None, **options):
    model = ev.NestedCrossValidator(Ridge() if estimator is None else estimator, **options)
    return model.fit(X, y, time=time, groups=groups).evaluation_


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("design", ["default", "gapped", "listed", "holdout"])
def test_no_model_is_asked_about_a_period_that_is_not_after_its_own_and_the_gap(entry, design):
    listed = [(np.flatnonzero(end > DAY), np.flatnonzero((end + 2 <= DAY) & (end + 22 > DAY))) for end in (50, 70)]
    cv = {"default": None, "gapped": GAPPED, "listed": listed, "holdout": ev.HoldoutSplit(shuffle=False)}[design]
    LEADS.clear()
    model = ev.NestedCrossValidator(**ENTRIES[entry], cv=cv).fit(X, Y, time=DATES)
    assert min(LEADS) == (3 if design in ("gapped", "listed") else 1)
    assert b"_outer_rule" not in pickle.dumps(model.best_estimator_)
    order = np.argsort(-DAY, kind="stable")
    if design != "listed":
        again = clone(model).fit(X[order], Y[order], time=DATES[order]).evaluation_.interval()
        assert (again.low, again.high) == pytest.approx(
            (model.evaluation_.interval().low, model.evaluation_.interval().high)
        )


def test_a_shipped_thresholded_model_looks_back_as_a_step_of_another_run():
    shipped = ev.NestedCrossValidator(Spy(), threshold="uar", inner_cv=2).fit(X, Y).best_estimator_
    LEADS.clear()
    evaluate(make_pipeline("passthrough", shipped), X, Y, cv=GAPPED)
    assert min(LEADS) == 3


def test_the_scores_are_scikit_learns_on_the_sorted_periods():
    def by_day(days):
        return [
            (np.flatnonzero(np.isin(DAY, days[a])), np.flatnonzero(np.isin(DAY, days[b])))
            for a, b in GAPPED.split(days)
        ]

    expected = cross_val_score(Ridge(), X[:, 1:], VALUES, cv=by_day(np.arange(96)), scoring=MAE)
    assert evaluate(cv=GAPPED, scoring=MAE).scores[MAE] == pytest.approx(expected)
    search = GridSearchCV(Ridge(), {"alpha": [1, 300]}, cv=GAPPED, scoring=MAE)
    ours = evaluate(search, time=None, cv=GAPPED).scores[MAE]
    assert ours == pytest.approx(cross_val_score(search, X[:, 1:], VALUES, cv=GAPPED))


@pytest.mark.parametrize(
    "form",
    [
        lambda dates: DAY * 0.5,
        lambda dates: dates.astype(str).tolist(),
        lambda dates: dates.tolist(),
        lambda dates: pl.Series(dates),
        lambda dates: pd.Series(dates).dt.to_period("D"),
        lambda dates: pd.Series(dates).dt.tz_localize("Europe/Berlin"),
        lambda dates: pd.Series(dates.astype(str), dtype="category"),
        lambda dates: pd.read_csv(io.StringIO(pd.Series(dates).dt.tz_localize("UTC").to_csv())).iloc[:, 1],
    ],
)
def test_time_is_read_in_any_form(form):
    assert evaluate(time=form(DATES)).interval() == evaluate().interval()


def test_an_index_of_dates_serves_under_a_splitter_for_time_and_only_then():
    table = pd.DataFrame(X[:, 1:], index=pd.DatetimeIndex(DATES))
    assert evaluate(X=table, time=None, cv=TimeSeriesSplit()).interval().low == pytest.approx(evaluate().interval().low)
    panel = table.set_index([np.arange(len(DAY)) % 7, table.index.date])
    assert evaluate(X=panel, time=None, cv=TimeSeriesSplit()).score() == pytest.approx(evaluate().score())
    assert evaluate(X=table, time=None, cv=5).score() == pytest.approx(evaluate(time=None, cv=5).score())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time": pd.Series(DATES).dt.strftime("%d/%m/%Y")}, "order is ambiguous"),
        ({"time": pd.Series(DATES).where(DAY > 0)}, "missing"),
        ({"time": [f"{date}T00:00+0{day % 2}:00" for date, day in zip(DATES, DAY, strict=True)]}, "time zones"),
        ({"time": DATES[1:]}, "time"),
        ({"time": DAY // 30}, "4 periods"),
        ({"cv": TimeSeriesSplit(5, gap=20)}, "96 periods"),
        ({"cv": KFold(3)}, "which is no later"),
        ({"cv": ev.BootstrapSplit(3)}, "which is no later"),
        ({"param_grid": {"shift": [0, 1]}, "inner_cv": KFold(3)}, "which is no later"),
        ({"groups": np.arange(len(DAY)) % 7}, "the series of a panel are no groups"),
        ({"estimator": StackingClassifier([("a", Counting())])}, "inside StackingClassifier"),
        ({"estimator": make_pipeline(TargetEncoder(), Counting())}, "inside TargetEncoder"),
        ({"estimator": CalibratedClassifierCV(Counting(), ensemble=False)}, "calibration="),
        ({"estimator": SVC(probability=True), "scoring": "neg_log_loss"}, "ignore groups, copies and time"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, cause):
    FITS.clear()
    with pytest.raises(ValueError, match=cause):
        evaluate(**{"estimator": Counting(), "y": Y, **options})
    assert not FITS


@pytest.mark.parametrize("model", [LassoCV(), HistGradientBoostingRegressor(max_iter=5, early_stopping=True)])
def test_steps_with_their_own_splits_run(model):
    assert np.isfinite(evaluate(make_pipeline(StandardScaler(), model), cv=GAPPED, scoring=MAE).interval().low)


def test_a_difference_has_the_variance_of_the_first_cosines_of_its_daily_sums():
    a, b = (ev.evaluate_predictions(VALUES, X[:, column], time=DATES, scoring=MAE) for column in (1, 2))
    lead = np.abs(VALUES - X[:, 2]) - np.abs(VALUES - X[:, 1])
    squares = 96 * fft.dct(np.bincount(DAY, lead - lead.mean()) / (len(DAY) - 1), norm="ortho")[1:] ** 2
    df = int(0.4 * (96 / max(1, squares[:8].mean() / squares.mean())) ** (2 / 3))
    pair = ev.compare_evaluations([a, b]).pairs[0]
    assert (pair.method, pair.df) == ("diebold_mariano", df)
    assert pair.statistic == pytest.approx(lead.mean() / np.sqrt(squares[:df].mean()))
    undated = ev.evaluate_predictions(VALUES, X[:, 2], scoring=MAE)
    assert ev.compare_evaluations([a, undated]).pairs[0].pvalue == pair.pvalue
    with pytest.raises(ValueError, match="different times"):
        ev.compare_evaluations([a, ev.evaluate_predictions(VALUES, X[:, 2], time=-DAY, scoring=MAE)])
    with pytest.raises(ValueError, match="time order"):
        ev.compare_evaluations([a, b], test="bootstrap")


def test_every_entrance_takes_time_alike():
    model, errors = Ridge().fit(X[:, 1:], VALUES), VALUES - Ridge().fit(X[:, 1:], VALUES).predict(X[:, 1:])
    own = make_scorer(lambda truth, guess: np.mean(np.abs(truth - guess)), greater_is_better=False)
    results = [
        ev.evaluate_fitted(model, X[:, 1:], VALUES, time=DATES, scoring=MAE),
        ev.evaluate_fitted(model, X[:, 1:], pd.Series(VALUES, DATES), scoring=MAE),
        ev.evaluate_predictions(pd.Series(VALUES, DATES), VALUES - errors, scoring=MAE),
        ev.evaluate_scores(np.abs(errors), time=DATES, greater_is_better=False, score_range=(0, np.inf)),
    ]
    assert [one.interval().high for one in results] == pytest.approx([results[0].interval().high] * 4, rel=1e-3)
    by_scorer = ev.evaluate_fitted(model, X[:, 1:], VALUES, time=DATES, scoring=own).interval()
    assert by_scorer.high == pytest.approx(results[0].interval().high, rel=0.02)
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(int(day)) for day in RNG.permutation(50)]
    assert (
        ev.evaluate_scores(X[:50, 1], row=days).interval()
        == ev.evaluate_scores(X[:50, 1], row=days, time=days).interval()
    )


def test_a_table_of_windows_is_never_surer_than_their_spread_and_overlapping_folds_are_refused():
    drifting = ev.evaluate_predictions(VALUES + DAY // 24 % 2, X[:, 1], time=DATES, fold=DAY // 24, scoring=MAE)
    assert drifting.interval().low <= drifting.interval(method="guarded_t").low
    with pytest.raises(ValueError, match="overlap in time"):
        ev.evaluate_predictions(VALUES, X[:, 1], time=DATES, fold=DAY % 4)


def test_the_summary_the_figure_and_a_saved_result_keep_the_dates(tmp_path):
    comparison = ev.compare_estimators(
        {"a": Ridge(), "b": Ridge(1e4)}, X[:, 1:], VALUES, time=DATES, cv=GAPPED, scoring=MAE
    )
    comparison.save(tmp_path / "saved")
    for result in (
        comparison,
        ev.load_result(tmp_path / "saved").retest("auto"),
        pickle.loads(pickle.dumps(comparison)),
    ):
        assert result.pairs == comparison.pairs
        for text in (str(result), result.methods_text()):
            assert "from 2024-01-25 to 2024-04-05 (72 periods, gap 2)" in " ".join(text.split())
            assert "tested periods" in " ".join(text.split())
        assert "Windows won, of 3: a 3." in str(result)
    line = plot.ScoresDisplay.from_result(comparison).ax_.lines[0]
    assert line.get_ydata() == pytest.approx(-comparison.evaluations["a"].scores[MAE])
    assert line.get_xdata().dtype.kind == "M"
    assert comparison.sample_size("a", "b", difference=0.1).to_frame()["unit"][0] == "periods"


def test_a_checkpoint_does_not_serve_a_step_under_other_periods(tmp_path):
    rows, model = np.argsort(DAY, kind="stable"), LassoCV(cv=2)
    cv = [(np.arange((DAY < 70).sum()), np.arange((DAY < 70).sum(), len(DAY)))]
    for time in (DAY[rows], np.where(DAY[rows] < 70, DAY[rows] // 20, 70)):
        kept, fresh = (
            evaluate(model, X[rows], VALUES[rows], time, cv=cv, checkpoint=one) for one in (tmp_path / "c", None)
        )
        assert kept.score() == fresh.score()


def test_a_learning_curve_keeps_the_latest_periods():
    LEADS.clear()
    curve = ev.evaluate_learning_curve((Spy(), GRID), X, Y, time=DATES, cv=GAPPED, train_sizes=[0.7, 1.0])
    for (half, _), (whole, _) in zip(*(one.splits for one in curve.evaluations), strict=True):
        assert set(half) == {row for row in whole if DAY[row] >= DAY[half].min()} != set(whole)
    assert min(LEADS) == 3


def test_a_permutation_is_a_circular_shift():
    x, y = X[:60, 1:], VALUES[:60]
    result = ev.permutation_test(Ridge(), x, y, time=np.arange(60), cv=2, scoring=MAE, n_permutations=19)
    by_shift = [
        cross_val_score(Ridge(), x, np.roll(y, k), cv=TimeSeriesSplit(2), scoring=MAE).mean() for k in range(60)
    ]
    assert np.isclose(result.null_scores[:, None], by_shift).any(axis=1).all()
    assert "circular shifts" in result.methods_text()


def test_shifted_targets_are_not_said_to_move_among_similar_weights():
    options = {"sample_weight": np.linspace(1, 2, 60), "cv": 2, "scoring": MAE, "n_permutations": 3}
    for time, is_said in ((np.arange(60), False), (None, True)):
        result = ev.permutation_test(Ridge(), X[:60, 1:], VALUES[:60], time=time, **options)
        assert ("similar weights" in result.methods_text()) == is_said


def test_bands_widen_where_errors_persist():
    series = signal.lfilter([0.3], [1, -0.95], np.random.default_rng(1).normal(size=(2, 1500)))
    y, risks = series.sum(axis=0) > 0, stats.norm.cdf(series[0])

    def width(time):
        band = plot.RocDisplay.from_result(ev.evaluate_predictions(y, y_proba=risks, time=time)).ax_.collections[0]
        heights = band.get_paths()[0].vertices
        return np.ptp(heights[np.isclose(heights[:, 0], 0.2), 1])

    assert width(np.arange(1500)) > 2 * width(None)


def test_groups_subgroups_and_sites_in_time_order():
    evaluation = evaluate(LogisticRegression(), y=Y, groups=DAY * 2 + Y, cv=3, scoring="roc_auc")
    assert evaluation.interval() == evaluate(LogisticRegression(), y=Y, cv=3, scoring="roc_auc").interval()
    assert "tested from 2024-01-25" in " ".join(str(evaluation.by_group()).split())
    assert 0.01 < evaluation.subgroups(X[:, 2] > 0).pvalue <= 1
    with pytest.raises(ValueError, match="share periods"):
        evaluation.by_site(Y)
    assert len(evaluation.by_site(DAY // 12).evaluations) == 6


def test_groups_that_overlap_in_time_get_no_interval():
    for series in (np.arange(len(DAY)) % 7, np.arange(len(DAY)) % (1 + DAY // 3)):
        result = ev.evaluate_scores(VALUES, time=DATES, groups=series)
        assert np.isnan(result.interval().low)
        assert "series of a panel" in " ".join(str(result).split())


def test_one_listed_split_is_in_time_order_unless_something_says_otherwise():
    listed = {"time": None, "cv": [(np.arange(100), np.arange(300, 400))], "param_grid": {"alpha": [1, 2]}}
    with pytest.raises(ValueError, match=r"say so with inner_cv=KFold\(\)"):
        evaluate(**listed)
    assert "tested from" not in str(evaluate(**listed, inner_cv=KFold()))
    assert "tested from row 300 to 399" in str(evaluate(time=None, cv=listed["cv"]))
