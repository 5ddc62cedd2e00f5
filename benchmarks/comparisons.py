"""How often the comparisons report a difference where there is none, and find a threefold one, at an adjusted 0.05.

Each sample has about 1,000 cells in eight clusters. By chance, its log-share of each cluster and its log-odds of
expansion in each vary around those of the study, and so, in paired studies, do each patient's.
"""

import argparse
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

import recallx

SHARES = np.array([0.3, 0.22, 0.16, 0.12, 0.09, 0.06, 0.04, 0.01])
CHANGED, EXPANDED = 5, 0.12


def study(rng: np.random.Generator, per_side: int, fold: float, paired: bool, sd: float) -> ad.AnnData:
    """The fold change is of the share of the cluster CHANGED, and of the share of expanded cells in every cluster."""
    treated = np.repeat([0, 1], per_side)
    patient = np.arange(2 * per_side) % (per_side if paired else 2 * per_side)

    def chance(width: int) -> np.ndarray:
        return rng.normal(0, sd, (2 * per_side, width)) + paired * rng.normal(0, sd, (2 * per_side, width))[patient]

    shares = np.tile(SHARES, (2, 1))
    shares[1] *= (1 - fold * SHARES[CHANGED]) / (1 - SHARES[CHANGED])
    shares[1, CHANGED] = fold * SHARES[CHANGED]
    sizes = rng.lognormal(np.log(1000), 0.3, 2 * per_side).astype(int)
    counts = rng.multinomial(sizes, softmax(np.log(shares[treated]) + chance(len(SHARES)), axis=1))
    sample, cluster = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(SHARES))
    odds = logit(EXPANDED * fold**treated)[:, None] + chance(1) + chance(len(SHARES))
    columns = {
        **{"cluster": cluster, "sample": sample, "patient": patient[sample], "condition": treated[sample]},
        "expansion": rng.random(len(sample)) < expit(odds[sample, cluster]),
    }
    return ad.AnnData(obs=pd.DataFrame(columns, np.arange(len(sample)).astype(str)))


def reported(adata: ad.AnnData, changed: bool) -> dict[str, bool]:
    """Whether the changed row is reported or, if there is none, any row."""
    abundance = recallx.compare_conditions(adata, "cluster", "condition", verbose=False)["p_adjusted"] < 0.05
    expansion = recallx.compare_expansion(adata, "condition", groupby="cluster", verbose=False)["p_adjusted"] < 0.05
    if changed:
        return {"compare_conditions": abundance[str(CHANGED)], "compare_expansion": expansion["overall"]}
    return {"compare_conditions": abundance.any(), "compare_expansion": expansion.any()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=500, help="without a change; with one, a fifth as many")
    parser.add_argument("--sd", type=float, default=0.4, help="of the chance variation")
    parser.add_argument("--seed", type=int, default=0)
    options, rows = parser.parse_args(), {}
    warnings.filterwarnings("ignore", ".*More cells alone")  # these labels do not depend on the number of cells
    rng = np.random.default_rng(options.seed)
    for design, paired in [("unpaired", False), ("paired", True)]:
        same = [reported(study(rng, 3 + run % 8, 1, paired, options.sd), False) for run in range(options.runs)]
        changed = [reported(study(rng, 6, 3, paired, options.sd), True) for _ in range(options.runs // 5)]
        rows[design, "no change, 3 to 10 a side"] = pd.DataFrame(same).mean()
        rows[design, "threefold, 6 a side"] = pd.DataFrame(changed).mean()
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
