"""Time the default clustering on real and on dirty simulated tissues, beside scranpy if it is installed.

RECALLX_TEST_DATA names the folder that holds scoreboard/ and data/. Times are the best of warm calls.
"""

import argparse
import os
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import anndata as ad
import numpy as np
import scipy.sparse as sp

import recallx

SHARED = Path(os.environ["RECALLX_TEST_DATA"])
sys.path.append(str(SHARED / "scoreboard"))
from tissues import LARGE, simulate  # noqa: E402


def with_scranpy(adata: ad.AnnData, threads: int = 2) -> None:
    import scranpy

    factors = scranpy.center_size_factors(np.asarray(adata.X.sum(1), float).ravel().clip(1))
    expression = scranpy.normalize_counts(adata.X.T, factors)
    variances = scranpy.model_gene_variances(expression, num_threads=threads)["statistics"]
    genes = scranpy.choose_highly_variable_genes(np.asarray(variances["residual"]), top=2000)
    components = scranpy.run_pca(expression[genes, :], number=25, num_threads=threads)["components"]
    scranpy.cluster_graph(scranpy.build_snn_graph(components, num_threads=threads))


def with_droplets(adata: ad.AnnData) -> ad.AnnData:
    """Ten for each cell, with 25 ambient molecules on average, in random order."""
    rng, soup, count = np.random.default_rng(0), np.asarray(adata.X.sum(0), float).ravel(), 10 * adata.n_obs
    rows = np.repeat(np.arange(count), rng.geometric(0.04, count))
    places = rows, rng.choice(adata.n_vars, len(rows), p=soup / soup.sum())
    droplets = sp.csr_matrix((np.ones(len(rows), adata.X.dtype), places), (count, adata.n_vars))
    return ad.AnnData(sp.vstack([adata.X, droplets], "csr")[rng.permutation(count + adata.n_obs)], var=adata.var)


def report(name: str, run: Callable[[ad.AnnData], object], sets: list[ad.AnnData], repeats: int) -> None:
    def seconds(adata: ad.AnnData) -> float:
        start = time.perf_counter()
        run(adata)
        return time.perf_counter() - start

    print(f"{sum(min(seconds(adata) for _ in range(repeats)) for adata in sets):6.1f} s  {name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["real", "large"])
    kind, ours = parser.parse_args().kind, partial(recallx.find_clusters, n_jobs=2, verbose=False)
    warnings.simplefilter("ignore")
    ours(recallx.simulate_counts(600, batches=2, programmes=1), batch_key="batch")
    if kind == "real":
        sets = [ad.read_h5ad(path) for path in sorted((SHARED / "data" / "atlas").glob("*.h5ad"))]
        report("recallx", ours, sets, 3)
        report("recallx, one thread", partial(ours, n_jobs=1), sets, 2)
    else:
        sets = [simulate(LARGE["atlas_100k"], 0)]
        report("recallx", ours, sets, 2)
        report("recallx, with batches", partial(ours, batch_key="batch"), sets, 2)
        report("recallx, with ten droplets to a cell", ours, [with_droplets(sets[0])], 2)
    if find_spec("scranpy"):
        report("scranpy", with_scranpy, sets, 3 if kind == "real" else 1)


if __name__ == "__main__":
    main()
