"""Rank small networks that were each trained with five seeds, from a long table with a line for each answer.

The data is scikit-learn's copy of the UCI handwritten digits. This needs the ``examples`` extra, and writes two figures
into the current folder.
"""

import pandas as pd
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from sklearn_evalplus import compare_evaluations, evaluate_scores, plot

X, y = load_digits(return_X_y=True)
X, train, test = X / 16, slice(900), slice(900, None)


def answers(layers, seed):
    network = MLPClassifier(layers, learning_rate_init=0.01, random_state=seed)
    for _ in range(15):
        network.partial_fit(X[train], y[train], classes=range(10))
    system, is_right = " x ".join(map(str, layers)) + " units", network.predict(X[test]) == y[test]
    return pd.DataFrame({"system": system, "seed": seed, "image": range(len(is_right)), "is_right": is_right})


shapes = [(4,), (8,), (16,), (64,), (256,), (8, 8), (64, 64)]
table = pd.concat(answers(layers, seed) for layers in shapes for seed in range(5))

systems = {
    system: evaluate_scores(lines["is_right"], row=lines["image"], seed=lines["seed"], metric="accuracy")
    for system, lines in table.groupby("system")
}
leaderboard = compare_evaluations(systems)
print(leaderboard, leaderboard.equivalence("64 units", "256 units", margin=0.02), sep="\n\n")
plot.RanksDisplay.from_result(leaderboard).figure_.savefig("leaderboard.png", dpi=110)
plot.ScoresDisplay.from_result(leaderboard).figure_.savefig("seeds.png", dpi=110)
