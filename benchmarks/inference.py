"""The speed of DeLong's test and of the bootstrap."""

from functools import partial

import numpy as np
from harness import peak_megabytes, print_machine, timed
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB

from sklearn_evalplus import HoldoutSplit, NestedCrossValidator, stats
from sklearn_evalplus._inference.bootstrap import N_RESAMPLES

LOOPED = 100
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
