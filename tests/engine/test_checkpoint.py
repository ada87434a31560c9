import math
import operator
import re
import shutil
import site
import sqlite3
import subprocess
import sys
import threading
import warnings
from abc import ABCMeta
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from support import FITS, Counting, assert_same_run

from sklearn_evalplus import NestedCrossValidator, compare_estimators
from sklearn_evalplus._engine.checkpoint import CheckpointFile
from sklearn_evalplus._engine.fingerprint import Fingerprinter
from sklearn_evalplus.exceptions import StorageError

GRID = {"shift": [-1, 0, 1]}
ALL = 3 * 6 + 1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.sqlite"


def fits_of(path, X, y, learner=None, grid=GRID, sample_weight=None, **options):
    FITS.clear()
    NestedCrossValidator(learner or Counting(), grid, **{"cv": 3, **options}, checkpoint=path).fit(
        X, y, sample_weight=sample_weight
    )
    return len(FITS)


@pytest.mark.parametrize(
    "options",
    [{}, {"aggregate": "pooled", "scoring": ["f1", "roc_auc"], "return_train_score": True}, {"share_work": False}],
)
def test_a_repeated_run_only_refits_and_gives_the_same(data, path, options):
    first, second = (NestedCrossValidator(Counting(), GRID, cv=3, checkpoint=path, **options) for _ in range(2))
    first.fit(*data)
    FITS.clear()
    assert_same_run(first, second.fit(*data))
    assert FITS == [60]
    assert second.evaluation_.to_frame().equals(first.evaluation_.to_frame())


def test_only_a_new_candidate_or_estimator_is_computed(data, path):
    assert fits_of(path, *data) == ALL
    assert fits_of(path, *data, grid={"shift": [9, -1, 0, 1]}) == 6 + 1
    FITS.clear()
    compare_estimators({"new": Counting(0.5), "old": (Counting(), GRID)}, *data, cv=3, checkpoint=path)
    assert len(FITS) == 3


def test_nothing_stale_is_reused(data, path, monkeypatch):
    X, y = data
    fits_of(path, X, y)
    edited = X.copy()
    edited[31, 2] += 1e-9
    assert fits_of(path, edited, y) == fits_of(path, X, 1 - y) == ALL
    assert fits_of(path, X, y, sample_weight=y + 1) == fits_of(path, X, y, sample_weight=y + 2) == ALL
    assert fits_of(path, X, y, random_state=1) == fits_of(path, X, y, scoring="uar") == ALL
    assert (
        fits_of(path, X, y, scoring=make_scorer(lambda a, b: 1.0))
        == fits_of(path, X, y, scoring=make_scorer(lambda a, b: 2.0))
        == ALL
    )
    scaled = [
        make_pipeline(FunctionTransformer(f), Counting()) for f in (lambda X: X * 2, lambda X: X * 3, lambda X: X * 2)
    ]
    assert [fits_of(path, X, y, learner, None) for learner in scaled] == [4, 4, 1]
    monkeypatch.setattr(sklearn, "__version__", "99")
    assert fits_of(path, X, y) == ALL


CELL = """
import functools
import numpy as np
from sklearn.base import BaseEstimator
SCALE, COLUMNS, LOG, TALLY = 2, [0, 1], [], {"n": 0}
@functools.lru_cache
def helper(x, power=1):
    return abs(x) ** power
def make(offset):
    return lambda x: x + offset
shift = make(3)
class Base(BaseEstimator):
    limit = 4
    calls = 0
    @property
    def extra(self):
        return 5
class Model(Base):
    seen = 0
    def fit(self, X, y):
        LOG.append(1)
        TALLY["n"] += 1
        Model.seen += 1
        return [shift(helper(np.sqrt(x))) * SCALE for x in X[:, COLUMNS]]
"""


def digest_of_cell(source):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return Fingerprinter(durable=True)(scope["Model"]())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 2,", "= 3,"),
        ("[0, 1]", "[0, 2]"),
        ("abs(x)", "x"),
        ("power=1", "power=2"),
        ("make(3)", "make(4)"),
        ("x + o", "x - o"),
        ("limit = 4", "limit = 5"),
        ("return 5", "return 6"),
        ("sqrt", "exp"),
        ("[], {", "[1], {"),
        ('"n": 0', '"n": 7'),
        ("seen = 0", "seen = 7"),
    ],
)
def test_the_key_covers_the_code_of_a_notebook_cell(old, new):
    assert digest_of_cell(CELL.replace(old, new)) != digest_of_cell(CELL)


def test_the_key_ignores_positions():
    assert digest_of_cell(CELL.replace("import f", "\n\n# moved\nimport f")) == digest_of_cell(CELL)


@pytest.mark.parametrize(
    "body",
    ["x[SETTINGS.column] = 0", "x[SETTINGS.column] *= 2", "x += SETTINGS.column", "return SETTINGS.append(x)"],
)
def test_the_key_covers_a_setting_that_is_used_in_an_assignment(body):
    cell = f"import types\nSETTINGS = types.SimpleNamespace(column=1)\ndef f(x):\n    {body}\nModel = lambda: f"
    assert digest_of_cell(cell) != digest_of_cell(cell.replace("column=1", "column=2"))
    assert digest_of_cell(cell + "\nf.k = 1") != digest_of_cell(cell + "\nf.k = 2")


@pytest.mark.parametrize(
    "cell",
    [
        "def f(x):\n    from project import features\n    return features.make(x)",
        "def f(x):\n    from project.features import make\n    return make(x)",
        "import project.features\ndef f(x):\n    return project.features.make(x)",
    ],
)
def test_the_key_covers_the_users_own_package(tmp_path, monkeypatch, cell):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "features.py").write_text("from .tools import tool\ndef make(x): return tool(x)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    digests = []
    for factor in (1, 22, 1):
        (tmp_path / "project" / "tools.py").write_text(f"def tool(x): return x * {factor}")
        digests.append(digest_of_cell(cell + "\nModel = lambda: f"))
        for name in ("project", "project.features", "project.tools"):
            del sys.modules[name]
    assert digests[0] == digests[2] != digests[1]


def test_the_key_covers_a_tables_names_types_and_cells():
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    variants = [frame, frame.rename(columns={"a": "c"}), frame.astype({"b": "category"}), frame.assign(b=["x", "z"])]
    assert len({Fingerprinter(durable=True)(table) for table in [*variants, frame.copy()]}) == 4


def test_the_file_holds_no_copy_of_x(data, path):
    fits_of(path, *data)
    assert data[0][0, 0].tobytes() not in path.read_bytes()


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("my notes"), "not a checkpoint"),
        (lambda path: (path.unlink(), run_sql(path, "CREATE TABLE mine (x)")), "not a checkpoint"),
        (lambda path: run_sql(path, "PRAGMA user_version = 2"), "newer"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b'"score": 0.', b'"score": 1.')), "checksum"),
    ],
)
def test_a_bad_file_is_refused_and_left_untouched(data, path, spoil, message):
    fits_of(path, *data)
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=message):
        fits_of(path, *data)
    assert not FITS
    assert path.read_bytes() == before


def test_a_missing_folder_is_refused_before_any_fit(data, path):
    with pytest.raises(StorageError, match="folder exists"):
        fits_of(path / "deeper", *data)
    assert not FITS


def test_a_full_disk_loses_nothing_that_was_stored(data, path, monkeypatch):
    connect = sqlite3.connect

    def onto_a_small_disk(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA max_page_count = 5")
        return db

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", onto_a_small_disk)
        with pytest.raises(StorageError, match="full"):
            fits_of(path, *data, cv=5)
    done = len(FITS)
    assert done > 3
    assert fits_of(path, *data, cv=5) == 46 - done + 3


def test_two_runs_share_one_file(data, path):
    models = [NestedCrossValidator(Counting(), {"shift": [0, s]}, cv=3, checkpoint=path) for s in (-1, 1)]
    threads = [threading.Thread(target=model.fit, args=data) for model in models]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert all(hasattr(model, "evaluation_") for model in models)
    assert fits_of(path, *data) == 1


def test_unseeded_splits_get_a_warning(data, path):
    with pytest.warns(UserWarning, match="cannot resume"):
        fits_of(path, *data, cv=KFold(3, shuffle=True))


def test_the_sample_of_format_1_opens_whole(data, path):
    shutil.copy(Path(__file__).parents[1] / "samples" / "checkpoint-v1.sqlite", path)

    def stored():
        with closing(sqlite3.connect(path)) as db:
            keys = [key for (key,) in db.execute("SELECT key FROM answers ORDER BY rowid")]
        with closing(CheckpointFile(path)) as file:
            answers = file.read(keys)
        return [answers[key] for key in keys]

    answers = stored()
    assert len(answers) == 18 + 9 + 3  # inner parts, final tuning, outer tests
    assert all(0 <= answer.scores["score"] <= 1 for answer in answers if not answer.responses)
    assert np.concatenate([answer.responses["predict"] for answer in answers if answer.responses]).shape == (60,)
    fits_of(path, data[0] + 1, data[1])
    assert [answer.scores for answer in stored()[:30]] == [answer.scores for answer in answers]


@pytest.mark.parametrize(
    "values",
    [
        [np.log1p, np.sqrt, special.expit, special.logit, math.sqrt, math.exp, np.add.reduce, np.multiply.reduce],
        [np.mean, np.median, np.vectorize(abs), np.vectorize(round), partial(np.power, 2), partial(np.power, 3)],
        [re.compile("a"), re.compile("b"), operator.itemgetter(0), operator.itemgetter(1)],
        [ABCMeta("Made", (Counting,), {"k": k}) for k in (1, 2)],
        [pd.Series([2**60 + k, None], dtype="Int64") for k in (0, 1)] + [pl.Series([2**60 + k, None]) for k in (0, 1)],
        [pd.Series(pd.Categorical(["a"], order)) for order in (["a", "b"], ["b", "a"])],
        [pd.Series([1]).rename_axis(name) for name in "ab"],
    ],
)
def test_whatever_pickle_can_tell_apart_has_its_own_key(values):
    digests = [Fingerprinter(durable=True)(value) for value in values]
    assert len(set(digests)) == len(values)
    assert digests == [Fingerprinter(durable=True)(value) for value in values]


@pytest.mark.filterwarnings("error")
def test_any_ordinary_table_is_served(data, path):
    days = pd.date_range("2020", periods=60, tz="UTC")
    X = pd.DataFrame({"x": data[0][:, 0], "cut": pd.cut(data[0][:, 1], 3), "day": days, "gap": days - days[0]})
    X = X.assign(text=pd.array(["a", None] * 30), count=pd.array([1, None] * 30)).set_index([days, np.arange(60)])
    learner = make_pipeline(FunctionTransformer(lambda table: table[["x"]].to_numpy()), Counting())
    assert [fits_of(path, X, data[1], learner, None) for _ in range(2)] == [4, 1]


@pytest.mark.parametrize("unreadable", [threading.Lock(), np.frompyfunc(abs, 1, 1)])
def test_what_cannot_be_read_is_never_stored_or_served(data, path, unreadable):
    blind = make_pipeline(FunctionTransformer(lambda X: unreadable and X), Counting())
    for n_fits in (6, 3):
        FITS.clear()
        with pytest.warns(UserWarning, match="cannot read an object of type") as caught:
            compare_estimators({"blind": blind, "plain": Counting(1)}, *data, cv=3, checkpoint=path)
        assert (len(caught), len(FITS)) == (1, n_fits)


def test_the_key_covers_the_version_of_a_distribution(tmp_path, monkeypatch):
    digests = []
    for attempt, version in enumerate((1, 2, 1)):
        site = tmp_path / str(attempt) / "site-packages"
        for name, more in (("feats", "Version: 1\nRequires-Dist: base>=1"), ("base", f"Version: {version}")):
            (site / f"{name}-1.dist-info").mkdir(parents=True)
            (site / f"{name}-1.dist-info" / "METADATA").write_text(f"Name: {name}\n{more}\n")
            (site / f"{name}-1.dist-info" / "top_level.txt").write_text(name)
            (site / f"{name}.py").write_text("")
        with monkeypatch.context() as patch:
            patch.syspath_prepend(site)
            digests.append(digest_of_cell("def f():\n    import feats\nModel = lambda: f"))
    assert digests[0] == digests[2] != digests[1]


def test_a_module_under_the_prefix_is_still_the_users_own(tmp_path, monkeypatch):
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path)])  # as on Windows
    test_the_key_covers_the_users_own_package(
        tmp_path, monkeypatch, "import project.features\nf = project.features.make"
    )


def test_an_unseeded_estimator_gets_a_warning(data, path):
    with pytest.warns(UserWarning, match="DecisionTreeClassifier has no random_state"):
        fits_of(path, *data, make_pipeline(DecisionTreeClassifier()), None)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        compare_estimators(
            [DecisionTreeClassifier(random_state=0), SVC(), LogisticRegression()], *data, checkpoint=path
        )


def test_opening_a_checkpoint_keeps_the_locks_of_this_process(data, path):
    fits_of(path, *data)
    attempt = f"import sqlite3; sqlite3.connect({str(path)!r}, timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(CheckpointFile(path)) as file, file._transaction():
        file._check_header()
        assert b"locked" in subprocess.run([sys.executable, "-c", attempt], capture_output=True).stderr
