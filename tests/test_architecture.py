import ast
import inspect
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_evalplus
from sklearn_evalplus import metrics, plot, results, stats
from sklearn_evalplus._scoring import aggregation

ROOT = Path(sklearn_evalplus.__file__).parent
# A file's layer is that of the longest of these names that its path starts with.
LAYERS = [
    "_data _estimators _validation _version exceptions _public _report/format _report/__init__",
    "_splitters metrics stats _scoring _io/archive",
    "_io _analyses/regrouping _analyses/__init__",
    "_inference",
    "_report",
    "_results _analyses/breakdown _analyses/subgroups _analyses/sites _analyses/margins _analyses/sample_size",
    "_engine",
    "_search",
    "_api",
    "_analyses",
    "results plot _report/html _io/old_pickles __init__",
]
FITTING = ("_engine/fitting/", "_search/decision", "_search/decided", "_search/early_stopping")  # and meta-estimators
LAYER_OF = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
FILES = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def imports_of(file):
    package = ".".join(["sklearn_evalplus", *file.split("/")[:-1]])
    for node in ast.walk(FILES[file]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def module_of(name):
    """The file that an imported name lies in."""
    path = name.split(".")[1:]
    files = ("/".join([*path[:n], "__init__"][:m]) + ".py" for n in range(len(path), -1, -1) for m in (n, n + 1))
    return next(file for file in files if file in FILES)


IMPORTS = {
    file: {module_of(name) for name in imports_of(file) if name.startswith("sklearn_evalplus.")} for file in FILES
}


def layer_of(file):
    return LAYER_OF[max((name for name in LAYER_OF if file.startswith(name)), key=len)]


def test_imports_point_only_downward():
    assert [(file, one) for file in FILES for one in IMPORTS[file] if layer_of(one) > layer_of(file)] == []


def test_there_is_no_import_circle_even_inside_functions():
    assert "_data/arrays.py" in IMPORTS["_scoring/scores.py"]
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_there_are_few_rooms():
    assert len({file.split("/")[0] for file in FILES if file.startswith("_")} - {"__init__.py"}) <= 15


def attributes_read_in(file):
    return (node for node in ast.walk(FILES[file]) if isinstance(node, ast.Attribute))


def test_readers_get_weights_groups_and_seeds_from_the_view_alone():
    readers = [file for file in FILES if file.startswith(("_inference/", "_analyses/", "plot/"))]
    readers.remove("_analyses/regrouping.py")  # it makes new predictions, of which there are then views
    raw = {"groups", "sample_weight", "seeds"}
    found = ((file, ast.unparse(node)) for file in readers for node in attributes_read_in(file) if node.attr in raw)
    assert {one for one in found if one != ("plot/_scores.py", "self.groups")} == set()  # those are of ranks


def test_only_its_own_module_knows_the_kinds_of_aggregation():
    kinds = set(aggregation._WORDS) - {"mean", "pooled", "rebalanced", "undefined"}  # these are also plain words
    for file in FILES.keys() - {"_scoring/aggregation.py", "_io/upgrades.py"}:
        assert not kinds & {node.value for node in ast.walk(FILES[file]) if isinstance(node, ast.Constant)}, file
        owners = {ast.unparse(node.value) for node in attributes_read_in(file) if node.attr == "kind"}
        assert not any("aggregation" in owner for owner in owners), file


def test_no_two_classes_share_a_name_since_old_pickles_find_them_by_it():
    names = [node.name for tree in FILES.values() for node in tree.body if isinstance(node, ast.ClassDef)]
    assert len(names) == len(set(names))


def test_every_class_says_what_it_is_for():
    classes = (node for tree in FILES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [node.name for node in classes if not ast.get_docstring(node)] == []


def test_only_one_private_name_of_scikit_learn_is_imported():
    private = [
        (file, name) for file in FILES for name in imports_of(file) if name.startswith("sklearn.") and "._" in name
    ]
    assert private == [("_data/arrays.py", "sklearn.utils._safe_indexing")]


def test_only_the_engine_fits_or_runs_in_parallel():
    for file, tree in FILES.items():
        calls = {
            getattr(node.func, "attr", getattr(node.func, "id", ""))
            for node in ast.walk(tree)
            if isinstance(node, ast.Call)
        }
        assert "Parallel" not in calls or file == "_engine/parallel.py"
        assert not calls & {"fit", "fit_transform"} or file.startswith(FITTING), file


@pytest.mark.parametrize("module", [sklearn_evalplus, metrics, results, stats, plot])
def test_every_public_name_is_documented_in_the_reference(module):
    reference = (Path(__file__).parents[1] / "doc" / "reference.md").read_text()
    listed = {line.strip().rpartition(".")[2] for line in reference.splitlines()}
    assert {name for name in module.__all__ if callable(getattr(module, name))} <= listed
    assert all(inspect.getdoc(getattr(module, name)) for name in module.__all__)


def test_importing_loads_no_extra_beyond_what_scikit_learn_does():
    script = (
        "import sys, sklearn.model_selection; before = set(sys.modules); import sklearn_evalplus.plot;"
        "print({'pandas', 'matplotlib', 'distributed'} & (set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_notes_are_made_only_where_the_guide_says():
    guide = (Path(__file__).parents[1] / "doc" / "contributing.md").read_text()
    for file, tree in FILES.items():
        calls = (
            node for node in ast.walk(tree) if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Note"
        )
        if any(call.args and isinstance(call.args[0], ast.Constant) for call in calls):
            assert file.startswith(("_analyses/", "_results/")) or f"`{file}`" in guide, file
