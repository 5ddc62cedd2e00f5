import ast
import subprocess
import sys
from pathlib import Path

import recallx

PACKAGE = Path(recallx.__file__).parent
LAYERS = [
    "errors", "threads", "lanes", "progress", "blocks", "counts", "io", "genes", "simulate", "preprocess", "nulls",
    "knockoffs", "clustering", "expansion", "pl", "report", "cli", "r_api", "__main__", "__init__",
]  # fmt: skip


def imported_parts(path):
    depth = len(path.relative_to(PACKAGE).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.split(".")[0]] if node.module else [alias.name for alias in node.names]


def test_modules_import_only_from_layers_above():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for part in set(imported_parts(path)) - {"__version__"}:
            assert LAYERS.index(part) < LAYERS.index(own), f"{path} imports {part}"
            assert {own, part} != {"clustering", "expansion"}


def test_importing_loads_nothing_heavy():
    code = "import sys, recallx; print({'numpy', 'numba', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent, text=True) == "set()\n"


def test_every_public_name_has_help():
    assert all(getattr(recallx, name).__doc__ for name in recallx.__all__)
