"""The interpreter, its threads, and the way in for a newcomer."""

import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import recallx

ROOT = Path(__file__).parents[2]


def test_workers_that_inherit_their_context_do_not_deadlock():
    code = """
from recallx.compute.threads import each, running
from recallx.progress import say
def nested(number):
    say("from a worker")
    return sum(each(abs, range(number)))
with running(2, True):
    print(each(nested, range(2, 8)))"""
    command = [sys.executable, "-X", "thread_inherit_context=1", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("[1, 3, 6, 10, 15, 21]\n", "")


def test_a_warning_points_at_the_users_line(adata):
    adata.X.data[: adata.X.indptr[1]] = 0
    with warnings.catch_warnings(record=True, action="always") as caught:
        recallx.make_knockoffs(adata, verbose=False)
    assert [warning.filename for warning in caught] == [__file__]


def test_the_vector_kernels_are_right_on_a_processor_without_wide_vectors(tmp_path):
    code = """
import numpy as np, scipy.sparse as sp
from numba.core.registry import cpu_target
from scipy.spatial import KDTree
from recallx.compute import sparse
from recallx.compute.banded import Banded, as_panels, from_panels
from recallx.compute.rows import Rows
from recallx.preprocess.neighbours import nearest
assert cpu_target.target_context.codegen().magic_tuple()[1:] == ("generic", "")
rng = np.random.default_rng(0)
counts = sp.csr_array(rng.poisson(0.3, (200, 90)).astype(np.float32))
by_gene, by_cell = (rng.random((rows, 20), np.float32) for rows in (90, 200))
banded = Banded(Rows.of(counts), 90)
for found in (sparse.times(counts.tocsc(), by_gene), from_panels(banded.times(as_panels(by_gene)), 20)):
    np.testing.assert_allclose(found, counts @ by_gene, 1e-5)
from_bands = from_panels(banded.transposed_times(as_panels(by_cell)), 20)
for found in (sparse.transposed_times(counts.tocsc(), by_cell), from_bands):
    np.testing.assert_allclose(found, counts.T @ by_cell, 1e-5)
np.testing.assert_array_equal(np.sort(nearest(by_cell, 5)), np.sort(KDTree(by_cell).query(by_cell, 5)[1]))"""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(ROOT / "python")}
    subprocess.run([sys.executable, "-c", code], env=os.environ | generic, check=True)


@pytest.fixture
def checkout(tmp_path):
    for name in ("Makefile", ".python-version", "environment.yml", "requirements-test.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv" / "bin").mkdir(parents=True)
    (other := tmp_path / ".venv" / "bin" / "python").write_text("#!/bin/sh\nexit 1\n")
    other.chmod(0o755)
    return tmp_path


def make_venv(folder, python):
    return subprocess.run(["make", "-s", "venv", f"PYTHON={python}"], cwd=folder, capture_output=True, text=True)


def test_the_demo_says_which_python_to_install(checkout):
    done = make_venv(checkout, "false")
    assert done.returncode
    assert done.stderr.startswith("recallx needs Python 3.14: install it")


def test_the_demo_replaces_the_environment_of_another_python(checkout):
    assert make_venv(checkout, f"false {sys.executable}").returncode == 0
    assert subprocess.check_output([checkout / ".venv" / "bin" / "python", "-V"]).startswith(b"Python 3.14.")
