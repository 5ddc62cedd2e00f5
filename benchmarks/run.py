"""Time every public function through Python, R and the command line, beside the peers that are installed.

Each measurement is a new process. "cold" is its first call, with the loading of the package and, on the command line,
of the files. "warm" is the best of the later calls. "peak" is the whole process, input included.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import inputs
import pandas as pd


class Job(NamedTuple):
    python: str | None
    r: str | None
    cli: str | None = None
    shape: str = "plain"


def clustering(null: str, strategy: str) -> Job:
    arguments = f'null_method="{null}", strategy="{strategy}"'
    cli = f"cluster --null-method {null} --strategy {strategy}"
    return Job(f"find_clusters(data, {arguments}, **own)", f"own(FindClustersRecall, {arguments})", cli)


def t_cells(python: str, r: str | None, cli: str | None) -> Job:
    return Job(python, r, cli, "tcells")


def predicting(kind: str) -> Job:
    model = f"MODELS/{kind}"
    return t_cells(
        f'predict_expansion(data, "{model}", **own)', f'own(PredictExpansion, "{model}")', f"predict --model {model}"
    )


def training(kind: str, source: str, more: str = "") -> Job:
    return t_cells(
        f'train_expansion({source}, "{kind}"{more}, **own)', f'own(TrainExpansion, "{kind}")', f"train --kind {kind}"
    )


KINDS = ("logistic", "svm", "lightgbm", "mlp", "autoencoder")
NULLS = ("ZIP", "NB", "ZIP-copula", "NB-copula")
JOBS = {
    **{f"{strategy}-{null}": clustering(null, strategy) for strategy in ("merge", "resolution") for null in NULLS},
    "from-file": Job("find_clusters(path, **own)", None),
    "batches": Job(
        'find_clusters(data, batch_key="batch", **own)',
        'own(FindClustersRecall, batch="batch")',
        "cluster --batch-key batch",
        "batches50",
    ),
    "countsplit": Job(
        "find_clusters_countsplit(data, **own)", "own(FindClustersCountsplit)", "cluster --method countsplit"
    ),
    "check": Job('check_clusters(data, "truth", **own)', 'own(CheckClusters, "truth")', "check truth"),
    "markers": Job(
        'find_markers(data, "truth", "group1", **own)',
        'own(FindMarkersRecall, "group1", group.by="truth")',
        "markers truth group1",
    ),
    "all-markers": Job('find_all_markers(data, "truth", **own)', 'own(FindAllMarkersRecall, "truth")', "markers truth"),
    "map": Job('map_cells(data, data, "truth", **own)', 'own(MapCells, data, "truth")', "map INPUT truth"),
    "report": Job(
        'write_report(data, tempfile.mktemp(".html"))',
        'WriteReport(data, tempfile(fileext = ".html"))',
        "report",
        "clustered",
    ),
    "cut": Job("cut_clusters(data, 3)", "CutClusters(data, 3)", "cut --n-clusters 3", "clustered"),
    "stability": Job("cluster_stability(data, **own)", "own(ClusterStability)", None, "clustered"),
    "knockoffs": Job('make_knockoffs(data, null_method="NB-copula", **own)', 'own(MakeKnockoffs, "NB-copula")'),
    "fit-zip": Job("estimate_zi_poisson(gene)", "estimate_zi_poisson(gene)"),
    "fit-nb": Job("estimate_negative_binomial(gene)", "estimate_negative_binomial(gene)"),
    "draw-zip": Job("rzipoisson(len(gene), 3, 0.3)", "rzipoisson(length(gene), 3, 0.3)"),
    "convert": Job(None, "AnnDataToSeurat(SeuratToAnnData(data))"),
    "label": t_cells(
        'label_expansion(data, key_added="tcr", verbose=False)',
        'LabelExpansion(data, key_added="tcr", verbose=FALSE)',
        "label",
    ),
    "explain": t_cells("explain_expansion(data, **own)", "own(ExplainExpansion)", "predict --explain"),
    "compare": t_cells(
        'compare_conditions(data, "imputed_labels", "tissue_type", verbose=False)',
        'CompareConditions(data, "imputed_labels", "tissue_type", verbose=FALSE)',
        "compare tissue_type --groupby imputed_labels",
    ),
    "read-only": t_cells("read_alone(path)", None, None),
    "predict": t_cells("predict_expansion(data, **own)", "own(PredictExpansion)", "predict"),
    **{f"predict-{kind}": predicting(kind) for kind in KINDS},
    "predict-streamed": t_cells('predict_expansion(path, "MODELS/logistic", **own)', None, None),
    **{f"train-{kind}": training(kind, "data") for kind in KINDS},
    **{
        f"train-{kind}-streamed": training(kind, "path", ", epochs=1")._replace(r=None, cli=None)
        for kind in KINDS
        if kind != "lightgbm"
    },
    "evaluate": t_cells("evaluate_expansion(data, **own)", "own(EvaluateExpansion)", "evaluate"),
    "tune": t_cells("tune_expansion(data, n_trials=2, **own)", "own(TuneExpansion, n_trials=2)", "tune --n-trials 2"),
    "cross-validate": t_cells(
        "cross_validate_expansion(data, folds=2, **own)",
        "own(CrossValidateExpansion, folds=2)",
        "cross-validate --folds 2",
    ),
    "load-save": t_cells(
        'load_model("MODELS/mlp").save(tempfile.mkdtemp())', 'SaveExpansionModel("MODELS/mlp", tempfile())', None
    ),
}
PEERS = {
    "Seurat": "RunPCA(ScaleData(data, verbose=FALSE), verbose=FALSE) |> "
    "FindNeighbors(dims=1:10, verbose=FALSE) |> FindClusters(verbose=FALSE)",
    "presto-markers": 'FindAllMarkers(data, group.by="truth", verbose=FALSE)',
    "Seurat-map": "FindTransferAnchors(data, data, verbose=FALSE) |> TransferData(data$truth, verbose=FALSE)",
    "recall-ZIP": "suppressWarnings(recall::FindClustersRecall(data, verbose=FALSE))",
    "recall-NB": 'suppressWarnings(recall::FindClustersRecall(data, null_method="NB", verbose=FALSE))',
}
OUTPUTS = {"train": "model", "tune": "model", "report": "report.html"}

PYTHON = """
import time, tempfile
start = time.perf_counter()
import anndata, numpy, recallx
{imports}
started, path, own = time.perf_counter() - start, {path!r}, dict(verbose=False, n_jobs={threads})
def read_alone(path):
    matrix = anndata.read_h5ad(path, backed="r").X
    for first in range(0, matrix.shape[0], 2048):
        matrix[first : first + 2048]
if "(data" in {call!r} or "gene)" in {call!r}:
    data = anndata.read_h5ad(path)
    gene = numpy.random.default_rng(0).negative_binomial(1, 0.3, data.n_obs)
for repeat in range({repeats}):
    start = time.perf_counter()
    result = {call}
    print(time.perf_counter() - start + started * (repeat == 0))
if hasattr(result, "labels"):
    with recallx.io.matrices.opened(path) as stored:
        from sklearn.metrics import adjusted_rand_score
        ari = adjusted_rand_score(stored.obs["truth"], result.labels.cat.codes)
        print(f"# {{result.labels.nunique()}} clusters, ARI {{ari:.3f}}")
"""
R = """
suppressPackageStartupMessages(library(Seurat)); data <- readRDS("{path}"); {setup}
gene <- rnbinom(ncol(data), 1, 0.3); own <- function(job, ...) job(data, ..., cores = {threads}, verbose = FALSE)
for (time in seq_len({repeats})) cat(system.time({{ {call} }})[["elapsed"]], "\\n")
"""
FOR_PEERS = "data <- FindVariableFeatures(NormalizeData(data, verbose = FALSE), verbose = FALSE)"


def measure(command: list[str], *, whole: bool = False) -> dict[str, float | str]:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = process.stdout.read().splitlines()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        return {"note": "failed"}
    seconds = [time.perf_counter() - start] if whole else [float(line) for line in lines if line[0] != "#"]
    note = " ".join(line[2:] for line in lines if line.startswith("#"))
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"cold s": seconds[0], "warm s": min(seconds[1:], default=None), "peak MB": round(megabytes), "note": note}


def as_seurat(path: Path, folder: Path) -> Path:
    saved = folder / f"{path.stem}.rds"
    if not saved.exists():
        split = 'data[["RNA"]] <- split(data[["RNA"]], data$batch)' if path.stem.startswith("split") else ""
        code = f'data <- recallx::AnnDataToSeurat("{path}"); {split}\nsaveRDS(data, "{saved}", compress = FALSE)'
        subprocess.run(["Rscript", "-e", code], check=True)
    return saved


def commands(name: str, path: Path, threads: int, options: argparse.Namespace, scratch: str) -> dict[str, list[str]]:
    values = {"threads": threads, "repeats": options.repeats}

    def in_r(rscript: str, call: str, setup: str = "") -> list[str]:
        code = R.format(path=as_seurat(path, options.folder), call=call, setup=setup, **values)
        return [*shlex.split(rscript), "-e", code]

    if name in PEERS:
        package = name.split("-")[0]
        probe = [
            *shlex.split(options.peer_rscript),
            "-e",
            f'quit(status = !nzchar(system.file(package = "{package}")))',
        ]
        values["repeats"] = min(options.repeats, 2 if name == "Seurat" else 1)
        return {} if subprocess.run(probe).returncode else {"peer": in_r(options.peer_rscript, PEERS[name], FOR_PEERS)}
    job, found = JOBS[name], {}
    if "MODELS" in str(job):
        job = Job(*(text and text.replace("MODELS", str(inputs.models(options.folder))) for text in job))
    function = (job.python or "").split("(")[0]
    imports = "" if function == "read_alone" else f"from recallx import {function}"
    if job.python and "python" in options.interfaces:
        found["python"] = [
            sys.executable,
            "-c",
            PYTHON.format(path=str(path), call=job.python, imports=imports, **values),
        ]
    if job.r and "r" in options.interfaces:
        found["r"] = in_r("Rscript", f"library(recallx); {job.r}")
    if job.cli and "cli" in options.interfaces:
        verb, *arguments = (str(path) if word == "INPUT" else word for word in job.cli.split())
        output = ["--output", f"{scratch}/{OUTPUTS.get(verb, 'out.csv')}", "--force"]
        found["cli"] = [
            sys.executable,
            "-m",
            "recallx",
            verb,
            str(path),
            *arguments,
            *output,
            "--quiet",
            *[f"--n-jobs={threads}"] * (verb not in ("label", "cut", "report", "compare")),
        ]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", type=int, nargs="*", default=[2000, 20_000, 200_000])
    parser.add_argument("--shapes", nargs="+", default=[None], choices=inputs.SHAPES, help="unusual inputs")
    parser.add_argument("--files", type=Path, nargs="+", default=[], help='your own .h5ad files, with obs["truth"]')
    parser.add_argument("--jobs", nargs="+", default=[*JOBS, *PEERS], choices=[*JOBS, *PEERS])
    parser.add_argument("--interfaces", nargs="+", default=["python", "r", "cli"], choices=["python", "r", "cli"])
    parser.add_argument("--threads", type=int, nargs="+", default=[os.cpu_count()])
    parser.add_argument("--repeats", type=int, default=3, help="calls in each process")
    parser.add_argument("--peer-rscript", default="Rscript", help="the command of an R that has the peers")
    parser.add_argument("--peer-cells", type=int, default=20_000, help="the largest simulation that the peers get")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "recallx-benchmark")
    options, rows = parser.parse_args(), []
    options.folder.mkdir(exist_ok=True)
    for source in [*options.files, *((cells, shape) for cells in options.cells for shape in options.shapes)]:
        for name in options.jobs:
            path = source
            if isinstance(source, tuple):
                if name in PEERS and source[0] > options.peer_cells:
                    continue
                path = inputs.make(
                    options.folder, source[0], source[1] or (JOBS[name].shape if name in JOBS else "plain")
                )
            for threads in options.threads:
                with tempfile.TemporaryDirectory() as scratch:
                    for interface, command in commands(name, path, threads, options, scratch).items():
                        labels = {"input": path.stem, "job": name, "interface": interface, "threads": threads}
                        rows.append(labels | measure(command, whole=interface == "cli"))
                        print(*pd.DataFrame(rows[-1:]).round(2).iloc[0], file=sys.stderr, flush=True)
    print(pd.DataFrame(rows).round(2).astype(object).fillna("").to_string(index=False))


if __name__ == "__main__":
    main()
