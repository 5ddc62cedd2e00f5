"""Measure the markers, cluster checks and count splitting on the scoreboard's simulations.

RECALLX_TEST_DATA names the folder that holds scoreboard/ and data/. Seurat's clusters come from Rscript.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
from sklearn.metrics import adjusted_rand_score

import recallx

SHARED = Path(os.environ["RECALLX_TEST_DATA"])
sys.path.append(str(SHARED / "scoreboard"))
from scenarios import SCENARIOS, simulate  # noqa: E402

SEEDS = range(3)
SEURAT = """suppressPackageStartupMessages(library(Seurat)); for (path in commandArgs(TRUE)) {
  o <- recallx::AnnDataToSeurat(path) |> NormalizeData(verbose = FALSE) |> FindVariableFeatures(verbose = FALSE)
  o <- ScaleData(o, verbose = FALSE) |> RunPCA(npcs = 10, verbose = FALSE) |> FindNeighbors(verbose = FALSE)
  cat(FindClusters(o, verbose = FALSE)$seurat_clusters, "\\n")
}"""


def with_seurat_clusters(names: list[str]) -> dict[tuple[str, int], ad.AnnData]:
    cases = {(name, seed): simulate(SCENARIOS[name], seed) for name in names for seed in SEEDS}
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{at}.h5ad" for at in range(len(cases))]
        for adata, path in zip(cases.values(), paths, strict=True):
            adata.write_h5ad(path)
        lines = subprocess.check_output(["Rscript", "-e", SEURAT, *paths], text=True).splitlines()
    for adata, line in zip(cases.values(), lines, strict=True):
        adata.obs["seurat"] = line.split()
    return cases


def true_markers(seed: int) -> np.ndarray:
    """Groups by genes. These are the scenario's first draws, made again."""
    scenario, rng = SCENARIOS["five_equal"], np.random.default_rng(seed)
    rng.lognormal(size=2 * scenario.genes)
    return rng.random((5, scenario.genes)) < scenario.marker_share


def main() -> None:
    cut = with_seurat_clusters(["one_flat", "one_depth", "two_subtle"])
    five = [simulate(SCENARIOS["five_equal"], seed) for seed in SEEDS]
    for null in ("ZIP", "NB-copula"):
        options, false, found = {"null_method": null, "verbose": False}, [], []
        for (seed, adata), (a, b) in itertools.product(enumerate(five), itertools.combinations(range(5), 2)):
            table = recallx.find_markers(adata, "truth", f"group{a}", f"group{b}", all_genes=True, seed=seed, **options)
            true = true_markers(seed)[[a, b]].any(0)[adata.var_names.get_indexer(table.index)]
            false.append(1 - true[table["selected"]].mean())
            found.append(table["selected"][true].mean())
        print(
            f"{null}: markers of five_equal, FDR {np.mean(false):.3f}, power {np.mean(found):.3f}, {len(false)} pairs"
        )
        for (name, seed), adata in cut.items():
            pairs = [("1", "2"), ("1", "3"), ("2", "3"), ("3", "4"), ("1", None), ("2", None)] * name.startswith("one")
            sizes = [len(recallx.find_markers(adata, "seurat", *pair, seed=seed, **options)) for pair in pairs]
            checked = recallx.check_clusters(adata, "seurat", seed=seed, **options).n_clusters
            print(f"  {name}: {adata.obs['seurat'].nunique()} clusters checked to {checked}; false markers {sizes}")
        pbmc, kang = (ad.read_h5ad(SHARED / "data" / f"{name}.h5ad") for name in ("pbmc", "kang_ifnb"))
        for seed in SEEDS:
            kept = recallx.find_clusters(pbmc, keep_gradients=True, seed=seed, **options).labels
            mixed = recallx.find_clusters(kang, batch_key="condition", seed=seed, **options).labels
            stimulated = (kang.obs["condition"] == "stim").groupby(mixed, observed=True)
            shares = stimulated.mean()[stimulated.size() >= 50]
            print(f"  pbmc with gradients, ARI {adjusted_rand_score(pbmc.obs['truth'], kept):.2f};", end=" ")
            print(f"kang_ifnb, {mixed.nunique()} clusters, {shares.min():.2f} to {shares.max():.2f} stimulated")
    for name, inputs in {"one_flat": [cut["one_flat", seed] for seed in SEEDS], "five_equal": five}.items():
        counts = [recallx.find_clusters_countsplit(adata, verbose=False).n_clusters for adata in inputs]
        print(f"Count splitting of {name}: {counts}")


if __name__ == "__main__":
    main()
