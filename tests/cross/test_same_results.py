"""R and Python are one product."""

import itertools
import re
import signal
import subprocess
import time
import tomllib
from pathlib import Path

import recallx
from recallx.nulls.model import NULL_METHODS

ROOT = Path(__file__).parents[2]
CASES = list(itertools.product(["resolution", "merge"], NULL_METHODS))


def r_labels(source):
    calls = (f'run("{strategy}", "{null}", {cores})' for cores in (1, 2) for strategy, null in CASES)
    return f"""
        o <- {source}
        run <- function(strategy, null, cores) {{
          found <- FindClustersRecall(o, strategy = strategy, null_method = null, cores = cores, verbose = FALSE)
          paste(found$recall_clusters, collapse = ",")
        }}
        labels <- c({", ".join(calls)})"""


def python_labels(adata):
    return [
        ",".join(recallx.find_clusters(adata, strategy=strategy, null_method=null, n_jobs=n_jobs, verbose=False).labels)
        for n_jobs in (1, 2)
        for strategy, null in CASES
    ]


def test_labels_are_identical_from_python_rpy2_and_rscript(r, rscript):
    # Weak groups, so that any difference in the arithmetic would move some cell.
    expected = python_labels(recallx.simulate_counts(700, 1500, groups=4, log_fold=0.7, programmes=2))
    code = r_labels("SimulateCounts(700, 1500, groups = 4, log_fold = 0.7, programmes = 2)")
    assert expected[: len(CASES)] == expected[len(CASES) :]
    assert list(r(code + "; labels")) == expected
    assert rscript(code + "; writeLines(labels)").split() == expected


def test_labels_are_identical_on_real_cells(rscript, shared):
    path = shared / "data" / "pbmc.h5ad"
    assert rscript(r_labels(f'AnnDataToSeurat("{path}")') + "; writeLines(labels)").split() == python_labels(path)


def test_versions_and_requirements_agree(r):
    assert r('as.character(packageVersion("recallx"))')[0] == recallx.__version__
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == recallx.__version__
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert list(r("recallx:::python_requirements")) == project["dependencies"]


def test_ctrl_c_stops_a_long_run_and_r_goes_on():
    code = """
        library(recallx)
        o <- SimulateCounts(3000, 300, groups = 1)
        tryCatch(
          FindClustersRecall(o, 50, 0.01, strategy = "resolution"),
          interrupt = function(condition) cat("interrupted\\n")
        )
        cat(estimate_zi_poisson(c(0, 1))$lambda.hat)"""
    with subprocess.Popen(["Rscript", "-e", code], stdout=subprocess.PIPE, text=True) as process:
        while "Resolution" not in (line := process.stdout.readline()):
            assert line
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith("interrupted\n0.5")
