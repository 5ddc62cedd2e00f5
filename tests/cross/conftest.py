"""These tests need R with Seurat and this package installed, as `make test` arranges. They never skip."""

import subprocess

import pytest


@pytest.fixture(scope="session")
def r():
    from rpy2 import robjects

    robjects.r("suppressPackageStartupMessages({library(Seurat); library(recallx)})")
    return robjects.r


@pytest.fixture(scope="session")
def rscript():
    def run(code):
        done = subprocess.run(["Rscript", "-e", f"library(recallx); {code}"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
