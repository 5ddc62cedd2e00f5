import ast
import subprocess
import sys
import tomllib
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import packages_distributions, version
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import recallx

ROOT = Path(__file__).parents[2]
PACKAGE = Path(recallx.__file__).parent
LAYERS = [
    "version", "errors", "progress", "compute", "genes", "io", "data", "simulate", "preprocess", "nulls", "knockoffs",
    "evidence", "clustering", "expansion", "studies", "pl", "report", "cli", "r_api", "__main__", "__init__",
]  # fmt: skip


def imports_of(package):
    """For each module, the modules of the package that it imports, inside functions too."""
    paths = {".".join(path.relative_to(package).with_suffix("").parts): path for path in package.rglob("*.py")}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = name.split(".")[: -node.level] + (node.module.split(".") if node.module else [])
                for alias in node.names:
                    candidates = (".".join(source + last) for last in ([alias.name], [], ["__init__"]))
                    graph[name].add(next(candidate for candidate in candidates if candidate in paths))
    return graph


def test_modules_import_only_from_layers_above():
    for name, imported in imports_of(PACKAGE).items():
        own = name.split(".")[0]
        for layer in {other.split(".")[0] for other in imported}:
            assert LAYERS.index(layer) <= LAYERS.index(own), f"{name} imports {layer}"
            assert {own, layer} != {"clustering", "expansion"}


def test_no_modules_import_each_other():
    graph = imports_of(PACKAGE)
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_a_cycle_inside_a_folder_would_be_found(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "model.py").write_text("def save():\n    from .storage import write")
    (tmp_path / "folder" / "storage.py").write_text("from . import model")
    with pytest.raises(CycleError):
        TopologicalSorter(imports_of(tmp_path)).prepare()


def test_every_imported_library_is_declared_and_tested_at_its_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = [
        Requirement(line) for line in chain(project["dependencies"], *project["optional-dependencies"].values())
    ]
    assert not [str(own) for own in required if version(own.name) not in own.specifier]
    imported = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    homes, declared = packages_distributions(), {name for own in required for name in (own.name, *own.extras)}
    for name in imported - sys.stdlib_module_names - {"recallx"}:
        assert declared & {home.lower() for home in homes[name]}, name


def test_importing_loads_nothing_heavy():
    code = "import sys, recallx; print({'numpy', 'numba', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent, text=True) == "set()\n"


def test_every_public_name_has_help():
    assert all(getattr(recallx, name).__doc__ for name in recallx.__all__)
