"""Fit the baseline's CALIBRATION, and measure it on each study with a calibration from the other two.

RECALLX_TEST_DATA names the folder that holds data/tcr_combined.h5ad and data/tcr_bd_targeted.h5ad.
"""

import os
from dataclasses import replace
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy.special import expit, logit

import recallx
from recallx.expansion.metrics import METRICS, measure
from recallx.expansion.training.fitting import calibrate


def main() -> None:
    plain, tables = replace(recallx.load_model("baseline"), calibration=(1.0, 0.0)), []
    for name in ("tcr_combined", "tcr_bd_targeted"):
        adata = ad.read_h5ad(Path(os.environ["RECALLX_TEST_DATA"]) / "data" / f"{name}.h5ad")
        recallx.predict_expansion(adata, plain, cells="all", verbose=False)
        tables.append(adata.obs)
    cells = pd.concat(tables)
    scores, labels = (
        logit(cells["expansion_probability"].to_numpy()),
        (cells["expansion"] == "expanded").to_numpy(float),
    )
    print("CALIBRATION = ({:.3f}, {:.3f})".format(*calibrate(scores, labels, np.arange(len(cells)))))
    rows = {}
    for study, own in cells.groupby("study").indices.items():
        slope, intercept = calibrate(*(np.delete(x, own) for x in (scores, labels, np.arange(len(cells)))))
        rows[study] = [len(own), labels[own].mean(), *measure(labels[own], expit(slope * scores[own] + intercept))[0]]
    print(pd.DataFrame(rows, ["cells", "expanded", *METRICS]).round(3).to_string())


if __name__ == "__main__":
    main()
