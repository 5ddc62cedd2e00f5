import os
from pathlib import Path

import pytest

import recallx


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference values, which is not part of the repository."""
    if not os.environ.get("RECALLX_TEST_DATA"):
        pytest.skip("RECALLX_TEST_DATA is not set")
    return Path(os.environ["RECALLX_TEST_DATA"])


@pytest.fixture(scope="session")
def three_groups():
    return recallx.simulate_counts(450, 1000, groups=3)


@pytest.fixture
def adata(three_groups):
    return three_groups.copy()


@pytest.fixture(scope="session")
def _cohort():
    return recallx.simulate_t_cells(1500, 300)


@pytest.fixture
def cohort(_cohort):
    return _cohort.copy()


@pytest.fixture(scope="session")
def reference():
    """Models that scxpand trained on simulated cells, with its predictions."""
    return Path(__file__).parent / "data" / "scxpand"


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch, tmp_path):
    """Tests neither reach figshare nor touch the user's cache."""
    monkeypatch.setenv("RECALLX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("RECALLX_FIGSHARE_API", "unset:")
    monkeypatch.setenv("RECALLX_FIGSHARE_ZIPS", "unset:")
