"""The interpreter, its threads, and the way in for a newcomer."""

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
