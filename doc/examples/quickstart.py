"""Tune and compare three pipelines on the breast cancer data, then predict with the one to ship."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_evalplus import compare_estimators

cancer = load_breast_cancer()
X, y = cancer.data, cancer.target_names[cancer.target]

models = {
    "ridge": (make_pipeline(StandardScaler(), RidgeClassifier()), {"ridgeclassifier__alpha": [0.1, 10, 1000]}),
    "svm": (make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.3, 3, 30]}),
    "knn": (make_pipeline(StandardScaler(), KNeighborsClassifier()), {"kneighborsclassifier__n_neighbors": [1, 5, 15]}),
}
comparison = compare_estimators(models, X, y, scoring=["uar", "roc_auc"], refit=True)
print(comparison)

print("\nThe final SVM predicts:", comparison.estimators["svm"].predict(X[18:21]))
