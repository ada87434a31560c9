"""Every public function, class and method documents its arguments and its result."""

import inspect
import re

import pytest

import sklearn_evalplus
from sklearn_evalplus import metrics, plot, results, stats

PUBLISHED = """bootstrap_score compare_across_datasets bayesian_t_test cochran_q_test corrected_t_test delong_test
    diebold_mariano_test five_by_two_f_test five_by_two_t_test friedman_test guarded_t_test marginal_homogeneity_test
    mcnemar_test proportion_interval wilcoxon_test fleiss_kappa_score gwet_ac1_score scott_pi_score
    permutation_test feature_importance calibration_slope calibration_intercept net_benefit_score"""
# These are only ever returned, so their fields are documented in place of their constructors.
RESULTS = ("Evaluation", "Comparison", "Interval", "Result", "Note", "Subgroups")
AS_IN_SCIKIT_LEARN = (
    r"\.(predict\w*|decision_function|\w*transform|score_samples|split\w*|get_n_splits)$|^(Nested|Early).*\.score$"
)


def public_callables():
    found = {}
    for module in (sklearn_evalplus, metrics, results, stats, plot):
        for name in module.__all__:
            member = getattr(module, name)
            if callable(member):
                found[name] = member
            for base in inspect.getmro(member) if inspect.isclass(member) else ():
                for attribute, value in vars(base).items() if base.__module__.startswith("sklearn_evalplus") else ():
                    method = getattr(value, "fn", None) or getattr(
                        value, "__func__", value
                    )  # available_if, classmethod
                    if inspect.isfunction(method) and not attribute.startswith("_"):
                        found.setdefault(f"{name}.{attribute}", method)
    return found


def section(doc, title):
    pieces = re.split(r"^([A-Z][a-z]+)\n-+\n", doc, flags=re.M)
    return "".join(text for head, text in zip(pieces[1::2], pieces[2::2], strict=True) if head in title.split("|"))


CALLABLES = public_callables()


@pytest.mark.parametrize("name", CALLABLES)
def test_parameters_and_returns(name):
    member = CALLABLES[name]
    doc, signature = inspect.cleandoc(member.__doc__ or ""), inspect.signature(member)
    assert doc
    if (inspect.isclass(member) and name.endswith((*RESULTS, "Display"))) or re.search(AS_IN_SCIKIT_LEARN, name):
        return
    heads = re.findall(r"^(\S[^:\n]*)", section(doc, "Parameters"), re.M)
    documented = {word.strip("* ") for head in heads for word in head.split(",")}
    assert documented == signature.parameters.keys() - {"self", "cls"}
    if not inspect.isclass(member) and signature.return_annotation is not None and "Display." not in name:
        assert section(doc, "Returns|Yields")


@pytest.mark.parametrize("name", PUBLISHED.split())
def test_a_published_method_has_references(name):
    assert re.search(r"\w, [A-Z]\..*\((19|20)\d\d\)", section(inspect.getdoc(CALLABLES[name]), "References"))
