"""The screens for forgotten subjects and telltale columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import KFold

import sklearn_evalplus as ev

SCREENS = ("dependent_rows", "telltale_column")
CONTAINERS = {
    "array": np.asarray,
    "list": np.ndarray.tolist,
    "sparse": sparse.csr_matrix,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}


def found(X, y, model=None, cv=5, **given):
    model = ev.NestedCrossValidator(model or DummyClassifier(), cv=cv, refit=False).fit(X, y, **given)
    return {note.code: note.message for note in model.evaluation_.notes if note.code in SCREENS}


def subjects(seed=0):
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(40), 10)
    return rng.normal(size=(40, 8))[groups] + 0.3 * rng.normal(size=(400, 8)), rng.integers(2, size=40)[groups], groups


def independent(seed=0, n=400):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8))
    return X, 1 * (X[:, 0] + rng.normal(size=n) > 0)


@pytest.mark.parametrize("container", CONTAINERS)
def test_forgotten_subjects_are_found_in_any_container(container):
    X, y, groups = subjects()
    assert "groups=subject" in found(CONTAINERS[container](X), y)["dependent_rows"]
    assert not found(CONTAINERS[container](X), y, groups=groups)


def test_splits_that_keep_neighbours_together_get_no_note():
    X, y, _ = subjects()
    assert not found(X, y, cv=KFold(5))
    assert not found(X, y, time=np.arange(400))


def test_a_regression_is_screened_too():
    X, _, groups = subjects()
    assert "dependent_rows" in found(X, np.random.default_rng(1).normal(size=40)[groups], DummyRegressor())


@pytest.mark.parametrize("ids", [lambda groups: groups * 7 % 41, lambda groups: [f"p{one}" for one in groups]])
def test_a_column_of_ids_is_named_in_a_shuffled_table(ids):
    _, y, groups = subjects()
    table = (
        pd.DataFrame(independent()[0]).add_prefix("x").assign(patient=ids(groups), y=y).sample(frac=1, random_state=0)
    )
    assert "column 'patient'" in found(table.drop(columns="y"), table["y"])["dependent_rows"]


def test_a_row_number_in_a_table_sorted_by_class_is_named():
    X, y = independent()
    table = pd.DataFrame(X[np.argsort(y)]).add_prefix("x").assign(line=np.arange(400))
    assert found(table, np.sort(y)).keys() == {"telltale_column"}
    assert "'line' counts the rows" in found(table, np.sort(y))["telltale_column"]
    assert not found(table.assign(line=np.arange(400)), y)


@pytest.mark.parametrize("width", [8, 300])
@pytest.mark.parametrize("leak", [lambda y: 3.5 * y, lambda y: np.where(y, "discharged", "stayed")])
def test_a_column_that_gives_the_target_away_is_named(leak, width):
    y = independent()[1]
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(400, width))).add_prefix("x").assign(status=leak(y))
    assert "'status' alone gives the target away" in found(table, y)["telltale_column"]


@pytest.mark.parametrize("seed", range(10))
def test_independent_rows_get_no_note_in_any_order_or_type(seed):
    (X, y), rng = independent(seed), np.random.default_rng(seed)
    table = pd.DataFrame(X).add_prefix("x").mask(rng.random(X.shape) < 0.1)
    table["town"] = pd.Categorical(rng.choice(["a", "b", None], 400))
    table["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=400), "D")
    table["age"] = pd.array(rng.integers(20, 80, 400), dtype="Int64")
    order = np.argsort(y) if seed % 2 else np.arange(400)
    assert not found(table.iloc[order], y[order])


@pytest.mark.parametrize("X", [[f"text {i}" for i in range(60)], np.arange(240.0).reshape(60, 2, 2), [{"a": 1}] * 60])
def test_what_is_no_table_passes_quietly(X):
    assert not found(X, np.arange(60) % 2)


def test_the_note_is_shown_before_the_first_fit(capsys):
    class Failing(DummyClassifier):
        def fit(self, X, y):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ev.NestedCrossValidator(Failing(), progress=True).fit(*subjects()[:2])
    assert "pass groups=subject" in capsys.readouterr().err


def test_a_remedy_names_only_arguments_that_the_call_has():
    X, y, _ = subjects()
    assert "time=" in found(X, y)["dependent_rows"]
    models = {"a": DummyClassifier(), "b": DummyClassifier(strategy="uniform", random_state=0)}
    for result in (
        ev.bootstrap_score(DummyClassifier(), X, y, n_resamples=20),
        ev.compare_across_datasets(models, {"one": (X, y), "two": subjects(1)[:2]}, cv=3),
    ):
        (note,) = (note for note in result.notes if note.code == "dependent_rows")
        assert "time=" not in note.message


def test_a_column_that_is_named_like_ids_needs_less_evidence():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(100), 5)
    y = rng.random(500) < rng.choice([0.15, 0.85], 100)[patient]
    table = pd.DataFrame({"x": rng.normal(size=500), "patient_id": patient})
    assert "'patient_id'" in found(table, y)["dependent_rows"]
    assert not found(table, rng.permutation(y))


def test_a_lag_of_the_target_asks_for_time_in_any_order_of_the_rows():
    series = np.random.default_rng(0).normal(size=303)
    table = pd.DataFrame({"lag": series[:-3], "y": series[3:]}).sample(frac=1, random_state=0)
    assert "pass time=" in found(table[["lag"]], table["y"], DummyRegressor())["dependent_rows"]
    assert not found(table[["lag"]], table["y"], DummyRegressor(), time=table.index)


def test_a_table_that_is_sorted_by_a_measurement_seldom_gets_a_note():
    rng, codes = np.random.default_rng(0), []
    for _ in range(30):
        income = np.sort(rng.choice(100_000, 60, replace=False))
        codes += found(np.c_[income, rng.normal(size=60)], income / 3e4 + rng.normal(size=60), DummyRegressor())
    assert "telltale_column" not in codes
    assert len(codes) <= 3


@pytest.mark.parametrize("cell", [lambda i: [i], lambda i: "é".encode() * i, lambda i: 10**400 + i, lambda i: i * 1j])
def test_an_odd_column_does_not_hide_the_others(cell):
    y = independent(n=100)[1]
    table = pd.DataFrame({"odd": pd.Series(map(cell, range(100)), dtype=object), "copy": y})
    assert "'copy'" in found(table, y)["telltale_column"]


@pytest.mark.parametrize("n_flags", [0, 1, 3])
def test_copies_are_found_by_a_single_measurement(n_flags):
    rng = np.random.default_rng(0)
    X, rows = (
        np.c_[rng.normal(size=200), rng.integers(2, size=(200, n_flags))],
        np.r_[:160, rng.integers(160, 200, 160)],
    )
    run = ev.NestedCrossValidator(DummyClassifier(), cv=3).fit(X[rows], rows >= 160)
    assert "copies kept together" in str(run.evaluation_)


def test_a_single_measurement_with_heaps_has_no_copies():
    rng = np.random.default_rng(0)
    income = rng.lognormal(9, 1, 1000)
    income = np.where(rng.random(1000) < 0.6, income.round(-3), income)
    run = ev.NestedCrossValidator(DummyClassifier(), cv=3).fit(income[:, None], rng.random(1000) < 0.07)
    assert "copies" not in str(run.evaluation_)


@pytest.mark.parametrize("name", ["Patient Age", "patient.age"])
def test_a_measurement_of_the_patient_is_no_id(name):
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, 300)
    assert not found(pd.DataFrame({name: age}), age + 15 * rng.normal(size=300), DummyRegressor())


def test_ranks_are_no_lags():
    ranks = np.random.default_rng(0).normal(size=(100, 4)).argsort(axis=0) * 1.0
    assert not found(ranks[:, 1:], ranks[:, 0], DummyRegressor())


def test_a_column_of_dates_is_named():
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300).date})
    y = np.arange(300) / 50 + np.random.default_rng(0).normal(size=300)
    assert "'day' counts the rows" in found(table, y, DummyRegressor())["telltale_column"]
