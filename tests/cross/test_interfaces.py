"""Python, R and the command line have the same defaults, and give the same results."""

import inspect
import subprocess
import sys

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import typer

import recallx
from recallx.cli import app

JOBS = [
    ("find_clusters", "FindClustersRecall", "cluster"),
    ("find_clusters_countsplit", "FindClustersCountsplit", "cluster"),
    ("check_clusters", "CheckClusters", "check"),
    ("find_markers", "FindMarkersRecall", "markers"),
    ("find_all_markers", "FindAllMarkersRecall", "markers"),
    ("cut_clusters", "CutClusters", "cut"),
    ("cluster_stability", "ClusterStability", None),
    ("map_cells", "MapCells", "map"),
    ("make_knockoffs", "MakeKnockoffs", None),
    ("predict_expansion", "PredictExpansion", "predict"),
    ("label_expansion", "LabelExpansion", "label"),
    ("train_expansion", "TrainExpansion", "train"),
    ("tune_expansion", "TuneExpansion", "tune"),
    ("cross_validate_expansion", "CrossValidateExpansion", "cross-validate"),
    ("evaluate_expansion", "EvaluateExpansion", "evaluate"),
]
R_NAMES = {"n_jobs": "cores", "layer": "assay", "use_rep": "reduction", "batch_key": "batch", "reference": "ident.2"}
R_NAMES |= {"groupby": "group.by", "only_positive": "only.pos", "min_pct": "min.pct"}
R_NAMES |= {"min_log2_fold_change": "logfc.threshold"}
# Dask has no R side, and R takes the identities where Python takes a column, and has no use for scanpy's ranking.
UNLIKE = {"tune_expansion": {"client"}, "find_all_markers": {"groupby", "key_added"}}


def command(line, folder):
    return subprocess.check_output([sys.executable, "-m", "recallx", *line.split()], cwd=folder, text=True)


@pytest.mark.parametrize(("python", "r_name", "verb"), JOBS)
def test_defaults_agree(r, python, r_name, verb):
    parameters = inspect.signature(getattr(recallx, python)).parameters.items()
    defaults = {name: given.default for name, given in parameters if given.default is not given.empty}
    defaults = {name: default for name, default in defaults.items() if name not in UNLIKE.get(python, ())}
    in_r = r(f"lapply(Filter(Negate(is.symbol), as.list(formals({r_name}))), eval)")
    for name, default in defaults.items():
        given = in_r["sample" if name == "sample_key" and "sample" in in_r else R_NAMES.get(name, name)]
        assert (None if given is None else given[0]) == default, name
    if verb:
        options = {option.name: option.default for option in typer.main.get_command(app).commands[verb].params}
        # An option that defaults to None is not passed on.
        for name in defaults.keys() - {"verbose"} - ({"layer"} if verb == "label" else set()):
            assert options[name] in (None, defaults[name]), name


def test_the_command_line_has_the_same_version(tmp_path):
    assert command("--version", tmp_path).strip() == recallx.__version__


def test_clustering_jobs_agree(rscript, tmp_path):
    adata = recallx.simulate_counts(500, 1000, groups=3, log_fold=0.8)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    rscript(f"""
        setwd("{tmp_path}"); o <- AnnDataToSeurat("cells.h5ad")
        write.csv(CheckClusters(FindClustersCountsplit(FindClustersRecall(o)), "truth")[[]], "r.csv")
        write.csv(FindMarkersRecall(o, "group1", group.by = "truth"), "r_markers.csv")""")
    in_r = pd.read_csv(tmp_path / "r.csv", dtype=str)
    for line, labels in [
        ("cluster cells.h5ad", recallx.find_clusters(adata).labels),
        ("cluster cells.h5ad --method countsplit", recallx.find_clusters_countsplit(adata).labels),
        ("check cells.h5ad truth", recallx.check_clusters(adata, "truth").labels),
    ]:
        command(f"{line} -o out.csv --force", tmp_path)
        assert (
            list(pd.read_csv(tmp_path / "out.csv", dtype=str)[labels.name]) == list(in_r[labels.name]) == list(labels)
        )
    command("markers cells.h5ad truth group1 -o markers.csv", tmp_path)
    for name in ("markers.csv", "r_markers.csv"):
        found = pd.read_csv(tmp_path / name, index_col=0)["W"].to_dict()
        assert found == pytest.approx(recallx.find_markers(adata, "truth", "group1")["W"].to_dict())


def test_expansion_jobs_agree_and_models_cross_both_ways(rscript, tmp_path):
    adata = recallx.simulate_t_cells(900, 300, other_cells=0.1)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    models = {kind: recallx.train_expansion(adata, kind) for kind in ("logistic", "lightgbm", "mlp")}
    models["tuned"] = recallx.tune_expansion(adata, n_trials=2)
    models["mlp"].save(tmp_path / "python")
    rscript(f"""
        setwd("{tmp_path}"); o <- SimulateTCells(900, 300, other_cells = 0.1)
        for (kind in c("logistic", "lightgbm", "mlp")) SaveExpansionModel(TrainExpansion(o, kind), paste0("r_", kind))
        SaveExpansionModel(TuneExpansion(o, n_trials = 2), "r_tuned")
        write.csv(LabelExpansion(PredictExpansion(o))[[]], "r_baseline.csv")
        write.csv(PredictExpansion(o, "python")[[]], "r_mlp.csv")
        write.csv(EvaluateExpansion(o)$metrics, "r_metrics.csv")
        write.csv(CrossValidateExpansion(o)$metrics, "r_folds.csv")""")
    for line in [
        "train cells.h5ad -o cli_logistic",
        "tune cells.h5ad -o cli_tuned --n-trials 2",
        "predict cells.h5ad -o cli_baseline.csv",
        "predict cells.h5ad -o cli_mlp.csv --model r_mlp",
        "label cells.h5ad -o labelled.h5ad",
        "evaluate cells.h5ad -o cli_metrics.csv",
        "cross-validate cells.h5ad -o cli_folds.csv",
    ]:
        command(line, tmp_path)
    for name in ("r_logistic", "r_lightgbm", "r_tuned", "cli_logistic", "cli_tuned"):
        assert recallx.load_model(tmp_path / name).to_files() == models[name.split("_")[1]].to_files(), name
    # Inside R, torch binds to R's BLAS, whose sums differ in the last digits.
    for name, weights in recallx.load_model(tmp_path / "r_mlp").scorer.tensors.items():
        np.testing.assert_allclose(weights, models["mlp"].scorer.tensors[name], atol=1e-5)
    tables = {
        "baseline": recallx.predict_expansion(adata).iloc[:, :1],
        "mlp": recallx.predict_expansion(adata, models["mlp"]).iloc[:, :1],
        "metrics": recallx.evaluate_expansion(adata).metrics,
        "folds": recallx.cross_validate_expansion(adata).metrics,
    }
    for name, expected in tables.items():
        for side in ("r", "cli"):
            found = pd.read_csv(tmp_path / f"{side}_{name}.csv", index_col=0)
            np.testing.assert_allclose(
                found.loc[expected.index, expected.columns],
                expected,
                rtol=1e-12,
                atol=1e-5 * ((side, name) == ("cli", "mlp")),
            )
    for found in (pd.read_csv(tmp_path / "r_baseline.csv"), ad.read_h5ad(tmp_path / "labelled.h5ad").obs):
        np.testing.assert_array_equal(found["clone_id_size"], recallx.label_expansion(adata)["clone_id_size"])


def test_the_readme_runs_in_r(rscript, request):
    code = (request.config.rootpath / "README.md").read_text().split("```r\n")[1].split("```")[0]
    assert "non-expanded expanded <NA>" in rscript("options(warn = 2); " + code)
