"""The model "baseline": mean effector and exhaustion expression, less mean naive expression."""

from functools import cache

import numpy as np
import pandas as pd

from ..genes.identifiers import identify
from .data_format import DataFormat
from .model import ExpansionModel
from .models.linear import Linear

EFFECTOR = "NKG7 GZMA GZMB GZMH GZMK PRF1 GNLY CCL4 CCL5 CST7 CTSW KLRG1 CX3CR1 IFNG FGFBP2 KLRD1"
EXHAUSTION = "PDCD1 LAG3 HAVCR2 TIGIT ENTPD1 CTLA4 TOX CXCL13"
NAIVE = "CCR7 SELL TCF7 LEF1 IL7R"
CALIBRATION = (1.015, -0.325)  # fitted to 2,324 T cells of three studies


@cache
def baseline() -> ExpansionModel:
    up, down = f"{EFFECTOR} {EXHAUSTION}".split(), NAIVE.split()
    weight = np.repeat([1 / len(up), -1 / len(down)], [len(up), len(down)])
    genes, ones = identify(pd.DataFrame(index=up + down)), np.ones(len(weight), np.float32)
    steps = DataFormat(genes, 0 * ones, ones, up + down, zscore=False, whole_library=True)
    scorer = Linear({"weight": weight, "bias": np.zeros(1)}, steps.zero_row)
    return ExpansionModel("baseline", "logistic", steps, scorer, CALIBRATION)
