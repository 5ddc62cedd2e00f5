"""Fit the default model, "gene_sets", and judge it on each study with a fit to the others.

RECALLX_TEST_DATA names the folder that holds data/tcr_*.h5ad. With --write, the model in the package is replaced.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize
from scipy.special import expit

import recallx
from recallx.expansion.metrics import auroc
from recallx.expansion.models.linear import Linear
from recallx.genes.identifiers import identify

FOLDER = Path(__file__).parents[1] / "python" / "recallx" / "expansion" / "gene_sets"
SETS = {
    "cytotoxic": "NKG7 GZMA GZMB GZMH GZMK PRF1 GNLY CST7 CTSW FGFBP2 CX3CR1 KLRD1 KLRG1 CCL5 CCL4 IFNG",
    "CD8": "CD8A CD8B",
    "exhausted": "PDCD1 LAG3 HAVCR2 TIGIT ENTPD1 CTLA4 TOX CXCL13",
    "resident": "ZNF683 ITGAE ITGA1 CXCR6 HOPX",
    "cycling": "MKI67 TOP2A STMN1 TYMS UBE2C",
    "activated": "HLA-DRA HLA-DRB1 HLA-DPA1 HLA-DPB1 HLA-DQB1 CD74",
    "naive": "CCR7 SELL TCF7 LEF1 IL7R",
}
SYMBOLS = " ".join(SETS.values()).split()
MEMBERS = np.array([[gene in genes.split() for genes in SETS.values()] for gene in SYMBOLS], float)
LOADINGS = MEMBERS / np.sqrt(MEMBERS.sum(0))
# Below a T cell's real depth, log1p is close to linear in the first few counts, so depth hardly moves its mean.
# At the usual 10,000 it mostly records whether a gene was detected, which does.
TARGET_SUM = 1000
# Five small studies cannot settle seven weights, so each is drawn towards the direction that the literature gives it.
PRIOR, PENALTY = np.array([-0.3 if name == "naive" else 0.3 for name in SETS]), 0.05
PROFILE_GENES, TRANSCRIPTOME = 3000, 10_000


def read_studies() -> dict[str, ad.AnnData]:
    files = sorted((Path(os.environ["RECALLX_TEST_DATA"]) / "data").glob("tcr_*.h5ad"))
    return {
        study: adata[cells].copy()
        for adata in map(ad.read_h5ad, files)
        for study, cells in adata.obs.groupby("study").indices.items()
    }


def labels_of(adata: ad.AnnData) -> np.ndarray:
    return (adata.obs["expansion"] == "expanded").to_numpy(float)


def profile_of(studies: list[ad.AnnData]) -> dict[str, float]:
    totals = [pd.Series(np.ravel(x.X.sum(0)), identify(x.var)) for x in studies if x.n_vars > TRANSCRIPTOME]
    shares = pd.concat([own.groupby(level=0).sum() / own.sum() for own in totals], axis=1).fillna(0).mean(axis=1)
    top = shares[shares.index.str.startswith("ENSG")].nlargest(PROFILE_GENES)
    return {gene: float(f"{share:.3g}") for gene, share in top.items()}


def fit(studies: list[ad.AnnData]) -> recallx.ExpansionModel:
    """Studies count equally. Each has its own intercept while the weights are fitted, so only its own cells compare."""
    genes, zeros = identify(pd.DataFrame(index=SYMBOLS)), np.zeros(len(SYMBOLS), np.float32)
    options = {"zscore": False, "whole_library": True, "profile": profile_of(studies)}
    steps = recallx.DataFormat(genes, zeros, zeros, SYMBOLS, TARGET_SUM, **options)
    inputs = np.vstack([steps.transform(adata) for adata in studies]).astype(float)
    labels = np.concatenate([labels_of(adata) for adata in studies])
    study = np.repeat(np.arange(len(studies)), [adata.n_obs for adata in studies])
    shares = 1 / (len(studies) * np.bincount(study)[study])
    design = np.column_stack([inputs @ LOADINGS, np.eye(len(studies))[study]])

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        odds, away = design @ coefficients, np.append(coefficients[: len(SETS)] - PRIOR, np.zeros(len(studies)))
        value = shares @ (np.logaddexp(0, odds) - labels * odds) + PENALTY * away @ away / 2
        return value, (shares * (expit(odds) - labels)) @ design + PENALTY * away

    weight = (LOADINGS @ minimize(loss, np.zeros(design.shape[1]), jac=True, tol=1e-10).x[: len(SETS)]).round(4)
    bias = round(brentq(lambda bias: shares @ (expit(inputs @ weight + bias) - labels), -10, 10), 4)
    mean = shares @ inputs
    sd = np.sqrt(shares @ (inputs - mean) ** 2)
    steps = replace(steps, mean=mean.astype(np.float32), sd=sd.astype(np.float32))
    scorer = Linear({"weight": weight, "bias": np.array([bias])}, steps.zero_row)
    return recallx.ExpansionModel("gene_sets", "logistic", steps, scorer)


def judge(adata: ad.AnnData, model: recallx.ExpansionModel) -> dict[str, float]:
    halved = adata.copy()
    halved.X.data = np.random.default_rng(0).binomial(adata.X.data, 0.5)
    whole, half, baseline = (
        recallx.predict_expansion(data, own, cells="all", verbose=False)["expansion_probability"].to_numpy()
        for data, own in [(adata, model), (halved, model), (adata, "baseline")]
    )
    labels = labels_of(adata)
    return {
        **{"cells": adata.n_obs, "expanded": labels.mean(), "AUROC": auroc(labels, whole)},
        **{"baseline's AUROC": auroc(labels, baseline), "mean probability": whole.mean()},
        **{"at half the depth": np.nanmean(half), "called": (whole > 0.5).mean()},
    }


def left_out(studies: dict[str, ad.AnnData]) -> pd.DataFrame:
    others = {name: [adata for other, adata in studies.items() if other != name] for name in studies}
    return pd.DataFrame({name: judge(adata, fit(others[name])) for name, adata in studies.items()}).T


def main() -> None:
    studies = read_studies()
    print(left_out(studies).round(3).to_string())
    if "--write" in sys.argv:
        fit(list(studies.values())).save(FOLDER, overwrite=True)


if __name__ == "__main__":
    main()
