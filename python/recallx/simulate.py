"""Simulated counts whose truth is known, for the demo, tests, vignettes and benchmarks."""

from collections.abc import Callable, Sequence

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

from .compute.threads import each, spans, using_threads
from .data.ownership import write_columns
from .errors import check_between, check_whole


def simulate_counts(
    cells: int = 1000,
    genes: int = 2000,
    groups: int | Sequence[float] = 3,
    *,
    depth: float = 2000,
    depth_sd: float = 0.3,
    marker_share: float = 0.06,
    log_fold: float = 1.2,
    programmes: int = 0,
    programme_sd: float = 0.4,
    programme_skew: float = 0.0,
    batches: int = 1,
    batch_sd: float = 0.25,
    seed: int = 0,
) -> ad.AnnData:
    """Negative binomial counts of cells in known groups.

    Parameters
    ----------
    cells, genes
        The size of the matrix.
    groups
        The number of equal groups, or their relative sizes.
    depth, depth_sd
        The median library size, and the standard deviation of its logarithm.
    marker_share, log_fold
        The share of genes that each group shifts, and the mean shift in natural-log units.
    programmes, programme_sd, programme_skew
        Continuous gene programmes that run through every group, the spread of their effects on a gene, and how
        log-normal their activity is: 0 is normal, and 1 is high in a few cells only.
    batches, batch_sd
        The number of batches, and the spread of their log effects on every gene.
    seed
        The same seed gives the same cells.

    Returns
    -------
    Counts in `X`, `obs["truth"]`, `obs["batch"]`, and each group's true log shifts in `varm["log_fold"]`.

    Examples
    --------
    >>> simulate_counts(300, 500, groups=2).shape
    (300, 500)
    """
    for name, value in {"cells": cells, "genes": genes, "batches": batches}.items():
        check_whole(name, value, 1)
    shares = np.ones(groups) if isinstance(groups, int) else np.asarray(groups, float)
    check_between("groups", shares.min() if len(shares) else 0, 0)
    rng = np.random.default_rng(seed)
    base = rng.normal(0, 1.5, genes)
    shape = (len(shares), genes)
    shifts = (rng.random(shape) < marker_share) * rng.choice([-1, 1], shape) * rng.gamma(9, log_fold / 9, shape)
    batch_shifts = rng.normal(0, batch_sd * (batches > 1), (batches, genes))
    effects = rng.normal(0, programme_sd, (programmes, genes)) * (rng.random((programmes, genes)) < 0.08)
    truth, batch = rng.choice(len(shares), cells, p=shares / shares.sum()), rng.integers(batches, size=cells)
    activity = rng.standard_normal((cells, programmes))
    if programme_skew:
        activity = np.expm1(programme_skew * activity) / programme_skew

    counts = _draw_counts(
        lambda rows: base + shifts[truth[rows]] + batch_shifts[batch[rows]] + activity[rows] @ effects,
        rng.lognormal(np.log(depth), depth_sd, cells),
        genes,
        rng,
    )
    obs = pd.DataFrame({"truth": _named("group", truth), "batch": _named("batch", batch)}, _numbered("cell", cells))
    return ad.AnnData(counts, obs, pd.DataFrame(index=_numbered("gene", genes)), varm={"log_fold": shifts.T})


_T_CELL_GENES = {
    "lineage": "CD3D CD3E CD3G TRAC CD2 CD5 CD6 LCK IL32",
    "CD8": "CD8A CD8B",
    "CD4": "CD4 CD40LG",
    "Treg": "FOXP3 IL2RA IKZF2",
    "effector": "NKG7 GZMA GZMB GZMH GZMK PRF1 GNLY CCL4 CCL5 CST7 CTSW KLRG1 CX3CR1 IFNG FGFBP2 KLRD1",
    "exhaustion": "PDCD1 LAG3 HAVCR2 TIGIT ENTPD1 CTLA4 TOX CXCL13",
    "naive": "CCR7 SELL TCF7 LEF1 IL7R",
    "NK": "TYROBP FCER1G KLRF1 SH2D1B NCAM1",
    "B": "MS4A1 CD79A CD79B BANK1",
    "monocyte": "LYZ CST3 FCN1 AIF1 S100A9",
}
_T_TYPES, _OTHER_TYPES = ["CD4", "CD8", "Treg"], ["NK", "B", "monocyte"]


def simulate_t_cells(
    cells: int = 2000,
    genes: int = 1000,
    patients: int = 12,
    *,
    depth: float = 2000,
    effect: float = 0.3,
    patient_sd: float = 0.2,
    other_cells: float = 0.0,
    seed: int = 0,
) -> ad.AnnData:
    """A cohort of T cells with clones, in which larger clones lean towards an effector state.

    Each patient has a blood and a tumour sample. About 60 marker genes carry their real symbols, so that the built-in
    models apply. The data show how the functions work, and say nothing of accuracy on real cells.

    Parameters
    ----------
    cells, genes, patients
        The size of the cohort. There must be at least 100 genes.
    depth
        The median library size.
    effect
        How far the effector state shifts its genes, in natural-log units.
    patient_sd
        The spread of each patient's log effects on every gene.
    other_cells
        The share of NK cells, B cells and monocytes, which have no clone and no label.
    seed
        The same seed gives the same cells.

    Returns
    -------
    Counts in `X`, and in `obs` the columns `study`, `patient`, `cancer_type`, `sample`, `tissue_type`,
    `imputed_labels`, `clone_id`, `clone_id_size`, `median_clone_size` and `expansion`. `var["effect"]` has each gene's
    true response to the effector state.

    Examples
    --------
    >>> sorted(simulate_t_cells(500, 200).obs["expansion"].unique())
    ['expanded', 'non-expanded']
    """
    for name, value, least in [("cells", cells, 1), ("genes", genes, 100), ("patients", patients, 1)]:
        check_whole(name, value, least)
    check_between("other_cells", other_cells, 0, 1, or_low=True)
    rng = np.random.default_rng(seed)
    obs, state = _t_cell_cohort(cells, patients, other_cells, rng)

    roles = [role for role, symbols in _T_CELL_GENES.items() for _ in symbols.split()]
    names = " ".join(_T_CELL_GENES.values()).split() + _numbered("gene", genes - len(roles))
    role = np.array(roles + [""] * (genes - len(roles)))
    base = rng.normal(0, 1.5, genes)
    # Markers get about one count a cell, and lineage genes three, at any number of genes.
    base[role != ""] = (
        np.log(np.exp(base).sum() / depth) + rng.normal(0, 0.3, len(roles)) + (role[role != ""] == "lineage")
    )
    response = effect * rng.normal(0, 0.7, genes) * ((rng.random(genes) < 60 / genes) & (role == ""))
    response += effect * (np.isin(role, ["effector", "exhaustion"]) * 1.0 - (role == "naive"))

    def shifts(count: int) -> np.ndarray:
        return rng.normal(0, 0.7, (count, genes)) * (rng.random((count, genes)) < 0.05) * (role == "")

    types = _T_TYPES + _OTHER_TYPES
    by_type, by_tissue, by_patient = shifts(len(types)), shifts(2), rng.normal(0, patient_sd, (patients, genes))
    for row, name in zip(by_type, types, strict=True):
        row -= 5 * (np.isin(role, types) & (role != name)) + 5 * ((role == "lineage") & (name in _OTHER_TYPES))
        row += (role == name) * (name in _OTHER_TYPES) + (role == "effector") * {"NK": 1.5, "CD8": 0.3}.get(name, 0)
    kind, tissue, patient = (obs[name].cat.codes.to_numpy() for name in ("imputed_labels", "tissue_type", "patient"))

    def log_profile(rows: slice) -> np.ndarray:
        groups = by_type[kind[rows]] + by_tissue[tissue[rows]] + by_patient[patient[rows]]
        return base + groups + state[rows, None] * response

    counts = _draw_counts(log_profile, rng.lognormal(np.log(depth), 0.3, cells), genes, rng)
    obs["imputed_labels"] = obs["imputed_labels"].cat.remove_unused_categories()
    adata = ad.AnnData(counts, obs, pd.DataFrame({"effect": response}, names))
    write_columns(adata, obs[["clone_id_size", "median_clone_size", "expansion"]])  # `label_expansion` may replace them
    return adata


def _t_cell_cohort(
    cells: int, patients: int, other_cells: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """The cells' annotations, and how far each is in the effector state."""
    sample = np.arange(cells) * 2 * patients // cells
    patient, tissue = sample // 2, sample % 2
    is_t = rng.random(cells) >= other_cells
    # Some cells of each sample share a few clones of skewed sizes, and the others have one each.
    shared = rng.random(cells) < rng.uniform(0.3, 0.4, patients)[patient] + 0.15 * tissue
    within = np.where(shared, rng.geometric(min(1, 16 * patients / cells), cells), cells + np.arange(cells))
    _, clone = np.unique(sample * 4 * cells + within, return_inverse=True)
    size = np.bincount(clone, is_t)[clone]
    clones = pd.DataFrame({"sample": sample, "clone": clone, "size": size})[is_t].drop_duplicates("clone")
    median = clones.groupby("sample")["size"].median().reindex(sample).to_numpy()
    expanded = size > 1.5 * median

    odds = np.where(expanded, 0.6, 0.35)
    draw = rng.random(cells)[clone]
    kind = np.where(is_t, np.where(draw < odds, 1, 2 * (draw > 0.88)), rng.integers(3, 6, cells))
    state = is_t * (expanded * (1 + 0.15 * np.log(size.clip(1, 50))) + rng.normal(-0.5, 0.7, cells))
    names = np.array(_numbered("patient", patients))
    samples = [f"{name}_{place}" for name in names for place in ("blood", "tumour")]
    columns = {
        "study": _named("study", patient % 3),
        "patient": _named("patient", patient),
        "cancer_type": pd.Categorical.from_codes(patient % 2, ["lung", "melanoma"]),
        "sample": pd.Categorical.from_codes(sample, samples),
        "tissue_type": pd.Categorical.from_codes(tissue, ["blood", "tumour"]),
        "imputed_labels": pd.Categorical.from_codes(kind, _T_TYPES + _OTHER_TYPES),
        "clone_id": _named("clone", np.where(is_t, clone, -1)),
        "clone_id_size": np.where(is_t, size, np.nan),
        "median_clone_size": np.where(is_t, median, np.nan),
        "expansion": pd.Categorical.from_codes(np.where(is_t, expanded, -1), ["non-expanded", "expanded"]),
    }
    return pd.DataFrame(columns, _numbered("cell", cells)), state


def _draw_counts(
    log_profile: Callable[[slice], np.ndarray], library: np.ndarray, genes: int, rng: np.random.Generator
) -> sp.csr_matrix:
    size = rng.lognormal(1.3, 0.7, genes)

    def draw(job: tuple[slice, np.random.Generator]) -> sp.csr_matrix:
        rows, own_rng = job
        mean = np.exp(log_profile(rows))
        mean *= (library[rows] / mean.sum(1))[:, None]
        return sp.csr_matrix(own_rng.negative_binomial(size, size / (size + mean)).astype(np.int32))

    blocks = spans(len(library), 500)
    with using_threads(None):
        return sp.vstack(each(draw, zip(blocks, rng.spawn(len(blocks)), strict=True)), format="csr")


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(1, count + 1)]


def _named(stem: str, codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, _numbered(stem, codes.max() + 1)).remove_unused_categories()
