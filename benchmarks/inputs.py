"""The inputs of the benchmarks, written once into a folder."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp

import recallx
from recallx.compute.threads import spans, using_threads
from recallx.io.atomic import replacing
from recallx.nulls.design import Design
from recallx.nulls.marginals import Marginals
from recallx.nulls.sampling import draw

GENES, DEPTH = 6000, 2500  # about 1,200 non-zeros a cell
SHAPES = ("dense", "csc", "gzip", "reads", "clusters60", "batches50", "split", "one", "atlas", "panel")


def make(folder: Path, cells: int, shape: str = "plain") -> Path:
    path = folder / f"{shape}-{cells}.h5ad"
    if not path.exists():
        with ProcessPoolExecutor(1) as apart:  # a timed process inherits its parent's peak memory
            apart.submit(write, path, cells, shape).result()
    return path


def models(folder: Path) -> Path:
    """A model of each kind, trained on other cells with the same genes."""
    if not (folder / "models" / "autoencoder").exists():
        with ProcessPoolExecutor(1) as apart:
            apart.submit(write_models, folder / "models").result()
    return folder / "models"


def write_models(folder: Path) -> None:
    cells = recallx.simulate_t_cells(5000, GENES, depth=DEPTH, seed=1)
    for kind in ("logistic", "svm", "lightgbm", "mlp", "autoencoder"):
        recallx.train_expansion(cells, kind, verbose=False).save(folder / kind, overwrite=True)


def write(path: Path, cells: int, shape: str) -> None:
    with replacing(path) as scratch:
        if shape in ("tcells", "panel"):  # a panel has the same metadata, and a twentieth of the counts
            write_t_cells(scratch, cells, GENES if shape == "tcells" else GENES // 20)
        elif shape == "clustered":
            write_in_blocks(scratch, cells, 10)
            recallx.find_clusters(adata := ad.read_h5ad(scratch), verbose=False)
            adata.write_h5ad(scratch)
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


def write_t_cells(path: Path, cells: int, genes: int) -> None:
    """Past 20,000 cells, the same patients again and again with their counts thinned afresh, never all in memory."""
    rng, some = np.random.default_rng(1), recallx.simulate_t_cells(min(cells, 20_000), GENES, 30, depth=1.25 * DEPTH)
    some = some[:, :genes].copy()
    obs = some.obs.iloc[np.arange(cells) % some.n_obs].set_axis([f"cell{n}" for n in range(cells)])

    def thinned(rows: slice) -> sp.csr_matrix:
        block = some.X[: rows.stop - rows.start]
        block.data = rng.binomial(block.data, 0.8).astype(np.float32)
        block.eliminate_zeros()
        return block

    write_blocks(path, obs, some.var, thinned)


def write_blocks(path: Path, obs: pd.DataFrame, var: pd.DataFrame, block: Callable[[slice], sp.csr_matrix]) -> None:
    ad.AnnData(obs=obs, var=var).write_h5ad(path)
    with h5py.File(path, "a") as file, using_threads(None):
        first, *others = spans(len(obs), 20_000)
        ad.io.write_elem(file, "X", block(first), dataset_kwargs={"indptr_dtype": "int64"})
        for rows in others:
            ad.io.sparse_dataset(file["X"]).append(block(rows))


def write_in_blocks(path: Path, cells: int, groups: int) -> None:
    """Negative binomial cells from the profiles of a small simulation, never all in memory."""
    rng, small = np.random.default_rng(1), recallx.simulate_counts(500 * groups, GENES, groups, depth=DEPTH)
    profiles = small.to_df().groupby(small.obs["truth"], observed=True).mean().to_numpy().T.copy()
    fit = Marginals(profiles, rng.lognormal(1.3, 0.7, GENES), np.zeros(GENES))
    truth = rng.integers(groups, size=cells)
    obs = pd.DataFrame(
        {"truth": pd.Categorical([f"group{group + 1}" for group in truth])}, [f"cell{n}" for n in range(cells)]
    )

    def drawn(rows: slice) -> sp.csr_matrix:
        depth = rng.lognormal(0, 0.35, rows.stop - rows.start)
        return sp.csr_matrix(draw(fit, Design.of(depth, truth[rows]), rng))

    write_blocks(path, obs, small.var, drawn)
