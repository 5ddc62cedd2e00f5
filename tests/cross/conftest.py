"""These tests need R with Seurat and this package installed, as `make test` arranges. They never skip."""

import subprocess
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from embedded_r import evaluate


@pytest.fixture(scope="session")
def r():
    """Evaluates R through rpy2. Vectors come back as arrays, and lists as dicts."""
    worker = ProcessPoolExecutor(1, get_context("spawn"))

    def run(code):
        return worker.submit(evaluate, code).result()

    run("suppressPackageStartupMessages({library(Seurat); library(recallx)}); NULL")
    yield run
    worker.kill_workers()


@pytest.fixture(scope="session")
def rscript():
    def run(code):
        done = subprocess.run(["Rscript", "-e", f"library(recallx); {code}"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "leaked semaphore" not in done.stderr
        return done.stdout

    return run
