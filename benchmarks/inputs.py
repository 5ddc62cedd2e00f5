"""The inputs of the benchmarks, written once into a folder."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp

import recallx
from recallx.io.atomic import replacing
from recallx.nulls.design import Design
from recallx.nulls.marginals import Marginals
from recallx.nulls.sampling import draw
from recallx.threads import spans, using_threads

GENES, DEPTH = 6000, 2500  # about 1,200 non-zeros a cell
SHAPES = ("dense", "csc", "gzip", "reads", "clusters60", "batches50", "split", "one", "atlas")


def make(folder: Path, cells: int, shape: str = "plain") -> Path:
    path = folder / f"{shape}-{cells}.h5ad"
    if not path.exists():
        with ProcessPoolExecutor(1) as apart:  # a timed process inherits its parent's peak memory
            apart.submit(write, path, cells, shape).result()
    return path


def write(path: Path, cells: int, shape: str) -> None:
    with replacing(path) as scratch:
        if shape == "tcells":
            recallx.simulate_t_cells(cells, GENES).write_h5ad(scratch)
        elif shape in ("plain", "one", "atlas"):
            write_in_blocks(scratch, cells, {"plain": 10, "one": 1, "atlas": 20}[shape])
        else:
            unusual(cells, shape).write_h5ad(scratch, compression="gzip" if shape == "gzip" else None)


def unusual(cells: int, shape: str) -> ad.AnnData:
    changes = {"reads": {"depth": 300_000}, "clusters60": {"groups": 60}, "batches50": {"batches": 50}}
    changes["split"] = {"batches": 8, "batch_sd": 0}
    adata = recallx.simulate_counts(cells, GENES, **{"groups": 10, "depth": DEPTH, **changes.get(shape, {})})
    if shape in ("dense", "csc"):
        adata.X = adata.X.toarray().astype(np.float32) if shape == "dense" else adata.X.tocsc()
    return adata


def write_in_blocks(path: Path, cells: int, groups: int) -> None:
    """Negative binomial cells from the profiles of a small simulation, never all in memory."""
    rng, small = np.random.default_rng(1), recallx.simulate_counts(500 * groups, GENES, groups, depth=DEPTH)
    profiles = small.to_df().groupby(small.obs["truth"], observed=True).mean().to_numpy().T.copy()
    fit = Marginals(profiles, rng.lognormal(1.3, 0.7, GENES), np.zeros(GENES))
    truth = rng.integers(groups, size=cells)
    obs = pd.DataFrame(
        {"truth": pd.Categorical([f"group{group + 1}" for group in truth])}, [f"cell{n}" for n in range(cells)]
    )
    ad.AnnData(obs=obs, var=small.var).write_h5ad(path)
    with h5py.File(path, "a") as file, using_threads(None):
        ad.io.write_elem(
            file, "X", sp.csr_matrix((0, GENES), dtype=np.float32), dataset_kwargs={"indptr_dtype": "int64"}
        )
        for rows in spans(cells, 20_000):
            depth = rng.lognormal(0, 0.35, rows.stop - rows.start)
            ad.io.sparse_dataset(file["X"]).append(sp.csr_matrix(draw(fit, Design.of(depth, truth[rows]), rng)))
