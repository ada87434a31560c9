import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import Counting, evaluate

from sklearn_evalplus import (
    HoldoutSplit,
    compare_across_datasets,
    compare_estimators,
    compare_evaluations,
    evaluate_scores,
    load_result,
    write_report,
)
from sklearn_evalplus.exceptions import StorageError

SAMPLES = Path(__file__).parents[1] / "samples"
OWN = make_scorer(lambda y_true, y_pred: np.mean(y_true == y_pred))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.zip"


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 3, "scoring": ["uar", "roc_auc"], "groups": np.arange(60) // 3, "sample_weight": np.arange(60)},
        {"cv": 3, "scoring": OWN, "aggregate": "pooled"},
        {"cv": HoldoutSplit(), "scoring": {"own": OWN, "uar": "uar"}},
        {"cv": TimeSeriesSplit(3), "scoring": "accuracy"},
    ],
)
def test_a_loaded_comparison_is_like_the_original(data, path, options):
    X, y = data[0], np.where(data[1], "é", "no")
    tuned = (
        make_pipeline(StandardScaler(), LogisticRegression()),
        {"standardscaler": [StandardScaler(), None], "logisticregression__C": [np.float64(0.1), 9]},
    )
    original = compare_estimators({"tuned": tuned, "plain": Counting(1)}, X, y, **options)
    original.save(path)
    load_result(path).save(path)
    loaded = load_result(path)
    for view in ("to_latex", "methods_text"):
        assert getattr(loaded, view)() == getattr(original, view)()
    assert loaded.pairs == loaded.retest().pairs == original.pairs
    assert loaded.retest(metric="f1_macro").pairs == original.retest(metric="f1_macro").pairs
    ours, theirs = loaded.evaluations["tuned"], original.evaluations["tuned"]
    assert compare_evaluations({"tuned": ours, "plain": original.evaluations["plain"]}).pairs == original.pairs
    np.testing.assert_equal(ours.predictions, theirs.predictions)
    np.testing.assert_equal(ours.inner_results["mean_score"], theirs.inner_results["mean_score"])
    assert str(ours) == str(theirs) == str(pickle.loads(pickle.dumps(ours)))


def test_an_evaluation_and_a_ranking(data, path):
    evaluation = evaluate(Ridge(), *data, {"alpha": [1, 9]}, scoring="neg_mean_squared_error", return_train_score=True)
    for result in (compare_across_datasets({"a": [1, 2, 3], "b": [2, 1, 0]}, greater_is_better=False), evaluation):
        result.save(path)
        assert str(load_result(path)) == str(result)
    assert load_result(path).to_frame().equals(evaluation.to_frame())


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["result.json"])
    change(document, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**members, "result.json": json.dumps(document)}.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-200]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_bytes(pickle.dumps({})), "not a result"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "not a result"),
        (lambda path: rewrite(path, lambda document, _: document.update(version=99)), "newer"),
        (lambda path: rewrite(path, lambda document, _: document["responses"].pop()), "fit together"),
        (
            lambda path: rewrite(path, lambda _, files: files.update({"arrays/0.npy": files["arrays/0.npy"][:-8]})),
            "damaged",
        ),
        (lambda path: rewrite(path, lambda _, files: files.update(padding=bytes(10**6))), "too large"),
    ],
)
def test_a_bad_file_gets_a_clear_error(data, path, spoil, message):
    evaluate(Counting(), *data).save(path)
    spoil(path)
    with pytest.raises(StorageError, match=message):
        load_result(path, max_bytes=10**6)


def test_a_failed_save_leaves_the_earlier_file(data, path, monkeypatch):
    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match="No space"):
        evaluate(Counting(), *data).save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_the_samples_of_format_1_open_whole(data):
    expected = json.loads((SAMPLES / "results-v1.json").read_text())
    comparison = load_result(SAMPLES / "comparison-v1.zip")
    tuned = comparison.evaluations["tuned"]
    assert (tuned.best_params, tuned.scores["uar"].tolist()) == (expected["best_params"], expected["uar"])
    assert tuned.rescore("uar").scores["uar"] == pytest.approx(expected["uar"])
    assert [comparison.pairs[0].pvalue, comparison.retest().pairs[0].pvalue] == pytest.approx([expected["pvalue"]] * 2)
    assert tuned.predictions["y_true"].tolist() == data[1][tuned.predictions["row"]].tolist()
    assert "20 groups" in comparison.methods_text()
    holdout = load_result(SAMPLES / "evaluation-v1.zip")
    low = holdout.interval(method="bootstrap").low
    assert [low, holdout.train_scores["score"][0]] == pytest.approx(expected["holdout"])
    assert load_result(SAMPLES / "across-datasets-v1.zip").mean_ranks == {"a": 1.25, "b": 1.75}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
@pytest.mark.parametrize(
    "write", [lambda result, path: result.save(path), lambda result, path: write_report(path, result)]
)
def test_writing_over_a_file_keeps_its_permissions_and_follows_a_link(write, tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    write(evaluate_scores([1, 0, 1]), tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "private").stat().st_size > 0
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
