import ast
import inspect
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_evalplus
from sklearn_evalplus import metrics, plot, results, stats

ROOT = Path(sklearn_evalplus.__file__).parent
LAYERS = [
    "_data _responses _target_kinds _names _estimators _validation _version exceptions _format _public",
    "_splitters metrics stats _scoring",
    "_store",
    "_inference",
    "_report",
    "_results",
    "_engine",
    "_tuning",
    "_nested_cv",
    "_api",
    "_analyses",
    "results plot _html_report _legacy __init__",
]
FITTING = (
    "_engine/fitting/",
    "_tuning/decision",
    "_tuning/decided",
    "_tuning/early_stopping",
    "_tuning/stopping",
)  # and meta-estimators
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


def test_imports_point_only_downward():
    for file in FILES:
        ours = [name.split(".")[1] for name in imports_of(file) if name.startswith("sklearn_evalplus.")]
        assert all(LAYER_OF[name] <= LAYER_OF[file.split("/")[0].removesuffix(".py")] for name in ours), file


def module_of(name):
    """The file that an imported name lies in."""
    path = name.split(".")[1:]
    files = ("/".join([*path[:n], "__init__"][:m]) + ".py" for n in range(len(path), -1, -1) for m in (n, n + 1))
    return next(file for file in files if file in FILES)


def test_there_is_no_import_circle_even_inside_functions():
    graph = {
        file: {module_of(name) for name in imports_of(file) if name.startswith("sklearn_evalplus.")} for file in FILES
    }
    assert "_data.py" in graph["_store/scores.py"]
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_the_folders_of_one_layer_form_no_circle():
    graph = defaultdict(set)
    for file in FILES:
        ours = {name.split(".")[1] for name in imports_of(file) if name.startswith("sklearn_evalplus.")}
        folder = file.split("/")[0].removesuffix(".py")
        graph[folder] |= ours - {folder}
    assert set(TopologicalSorter(graph).static_order()) == set(LAYER_OF)


def test_every_class_says_what_it_is_for():
    classes = (node for tree in FILES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [node.name for node in classes if not ast.get_docstring(node)] == []


def test_only_one_private_name_of_scikit_learn_is_imported():
    private = [
        (file, name) for file in FILES for name in imports_of(file) if name.startswith("sklearn.") and "._" in name
    ]
    assert private == [("_data.py", "sklearn.utils._safe_indexing")]


def test_only_the_engine_fits_or_runs_in_parallel():
    for file, tree in FILES.items():
        calls = {
            getattr(node.func, "attr", getattr(node.func, "id", ""))
            for node in ast.walk(tree)
            if isinstance(node, ast.Call)
        }
        assert "Parallel" not in calls or file == "_engine/parallel/backends.py"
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
