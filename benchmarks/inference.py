"""The speed of inference: DeLong's test, the bootstrap, many models, classes and rows, and the permutation test."""

from dataclasses import replace
from functools import partial

import numpy as np
from harness import peak_megabytes, print_machine, timed
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, LeaveOneOut, StratifiedKFold, cross_val_score, permutation_test_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_evalplus import (
    HoldoutSplit,
    NestedCrossValidator,
    compare_evaluations,
    evaluate_predictions,
    permutation_test,
    stats,
)
from sklearn_evalplus._api.elsewhere import evaluate_scores
from sklearn_evalplus._data.targets import Dataset
from sklearn_evalplus._splitters._draw import OuterSplits

LOOPED, N_RESAMPLES = 100, 2000
rng = np.random.default_rng(0)


def loop(y_true, y_pred):
    for _ in range(LOOPED):
        drawn = rng.integers(len(y_true), size=len(y_true))
        f1_score(y_true[drawn], y_pred[drawn])


print_machine()
for n in (100_000, 1_000_000):
    y = rng.random(n) < 0.3
    test = partial(stats.delong_test, y, *(rng.normal(size=(2, n)) + y))
    print(f"DeLong on {n:,} rows: {timed(test)[0]:.2f} s, {peak_megabytes(test):.0f} MB.")

for n in (5_000, 100_000):
    y = (rng.random(n) < 0.3).astype(int)
    X = rng.normal(size=(n, 2)) + y[:, None]
    for kind, extra in {
        "plain": {},
        "groups of 5": {"groups": np.arange(n) // 5},
        "weights": {"sample_weight": rng.random(n)},
    }.items():
        evaluation = NestedCrossValidator(GaussianNB(), cv=HoldoutSplit(), scoring="f1").fit(X, y, **extra).evaluation_
        ours, _ = timed(partial(evaluation.interval, method="bootstrap"))
        theirs = timed(partial(loop, evaluation.predictions["y_true"], evaluation.predictions["y_pred"]))[0] / LOOPED
        print(
            f"Bootstrap of F1 on {n // 5:,} test rows, {kind}: {theirs * N_RESAMPLES / ours:.0f}x a loop over f1_score."
        )


def printed_holdout(n_models, n_classes, n):
    y = np.arange(n) % n_classes
    tables = {
        str(model): evaluate_predictions(y, np.where(rng.random(n) < 0.7, y, rng.permutation(y)), scoring="f1_macro")
        for model in range(n_models)
    }
    return timed(lambda: str(compare_evaluations(tables) if n_models > 1 else tables["0"]))[0]


print(f"30 models on 1,000 test rows, compared and printed: {printed_holdout(30, 2, 1000):.1f} s.")
for n_classes in (75, 150, 300):
    print(f"{n_classes} classes on 3,000 test rows, printed: {printed_holdout(1, n_classes, 3000):.2f} s.")

for n in (250, 500, 1000, 2000):
    y = np.arange(n) % 2
    model = NestedCrossValidator(GaussianNB(), cv=LeaveOneOut(), scoring="roc_auc", refit=False, progress=False)
    fitting, _ = timed(partial(model.fit, rng.normal(size=(n, 2)) + y[:, None], y))
    printing, _ = timed(partial(str, model.evaluation_))
    print(f"Leave-one-out AUC on {n:,} rows: {fitting:.1f} s, and {printing:.2f} s to print.")


def printed_table(**columns):
    return str(evaluate_predictions(**columns, scoring=["roc_auc", "f1", "neg_log_loss", "calibration_slope"]))


for n in (100_000, 1_000_000):
    risks, rows = rng.random(n), rng.permutation(n)
    for kind, extra in {
        "one test set": {},
        "5 folds of groups": {"row": rows, "groups": rows // 4, "fold": rows // 4 % 5},
    }.items():
        call = partial(printed_table, y_true=rng.random(n) < risks, y_proba=risks, **extra)
        print(f"{n:,} predictions, {kind}, four metrics: {timed(call)[0]:.1f} s, {peak_megabytes(call):.0f} MB.")

X, y = load_breast_cancer(return_X_y=True)
folds = StratifiedKFold(5, shuffle=True, random_state=0)
neighbours = make_pipeline(StandardScaler(), KNeighborsClassifier())
search = GridSearchCV(neighbours, {"kneighborsclassifier__n_neighbors": [1, 3, 5, 9, 15, 25]}, cv=StratifiedKFold(4))
once = timed(partial(cross_val_score, search, X, y, cv=folds), 3)[0]
once /= timed(partial(NestedCrossValidator(search, cv=folds, refit=False, progress=False).fit, X, y), 3)[0]
permuted = partial(permutation_test, search, X, y, cv=folds, progress=False)
many = timed(partial(permutation_test_score, search, X, y, cv=folds, n_permutations=19))[0]
many /= timed(partial(permuted, n_permutations=19))[0]
print(f"A tuned k-NN: one run is {once:.1f}x scikit-learn, and a permutation test {many:.1f}x permutation_test_score.")
print(*(f"{n} permutations: {peak_megabytes(partial(permuted, n_permutations=n)):.1f} MB." for n in (5, 40)))


n = 1_000_000
site, risks = rng.integers(100, size=n), rng.random(n)
for kind, extra in {"one test set": {}, "each left out": {"groups": site, "fold": site}}.items():
    evaluation = evaluate_predictions(rng.random(n) < risks, y_proba=risks, scoring="roc_auc", **extra)
    print(f"{n:,} predictions in 100 sites, {kind}, printed: {timed(lambda: str(evaluation.by_site(site)))[0]:.1f} s.")  # noqa: B023


def leaderboard(n_items, n_systems=50, n_seeds=5):
    lines = {"row": np.tile(np.arange(n_items), n_seeds), "seed": np.repeat(np.arange(n_seeds), n_items)}
    marks = (rng.random(n_items * n_seeds) < 0.6 + system / 1000 for system in range(n_systems))
    return str(compare_evaluations([evaluate_scores(one, **lines) for one in marks]))


for n in (10_000, 100_000):
    call = partial(leaderboard, n)
    print(f"50 systems, 5 seeds, {n:,} items, printed: {timed(call)[0]:.1f} s, {peak_megabytes(call):.0f} MB.")


def concordance(y, risks):
    return evaluate_predictions(y, risks).interval()


for n in (10_000, 100_000, 1_000_000):
    risks = rng.normal(size=n)
    y = np.rec.fromarrays([rng.random(n) < 0.6, rng.exponential(np.exp(-risks))])
    print(f"Harrell's C with its interval, {n:,} rows: {timed(partial(concordance, y, risks))[0]:.2f} s.")

dates = rng.integers(2000, size=1_000_000).astype("datetime64[D]")
X, y = rng.normal(size=(len(dates), 2)), rng.normal(size=len(dates))
data = Dataset.check(X, y, None, None, False)
splitting, _ = timed(lambda: OuterSplits.draw(None, replace(data, target=data.target.with_time(dates)), 0))
dated, plain = (
    timed(
        lambda time=time: str(evaluate_predictions(y, X[:, 0], time=time, scoring=["r2", "neg_mean_squared_error"])), 2
    )[0]
    for time in (dates, None)
)
print(
    f"A million rows on 2,000 dates: split in {splitting:.1f} s; printed in {dated / plain:.1f} times the undated time."
)
