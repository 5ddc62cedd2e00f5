"""Comparisons agree between the three front ends, and with a fit that R makes by itself."""

import subprocess
import sys

import numpy as np
import pandas as pd

import recallx
from recallx.studies.comparisons import compare_conditions, compare_expansion

INDEPENDENT = """
fit_one <- function(hit, cells) {
  d <- aggregate(cbind(hit, n = 1) ~ patient + tissue_type + age, cbind(cells, hit = hit), sum)
  added <- mean(0.5 / d$n)
  d$y <- log((d$hit / d$n + added) / (1 - d$hit / d$n + added))
  fit <- lm(y ~ tissue_type + age + patient, d)
  c(coef(summary(fit))[2, c(1, 2, 4)], confint(fit)[2, ], sigma(fit)^2, plogis(mean(d$y)), df.residual(fit))
}
cells <- o[[]]
overall <- with(list(own = cells[!is.na(cells$expansion), ]), fit_one(own$expansion == "expanded", own))
fits <- sapply(levels(cells$imputed_labels), function(name) fit_one(cells$imputed_labels == name, cells))
df <- fits[8, 1]
expected <- 1 / sqrt(fits[7, ] * (1 - fits[7, ]))
z <- log(fits[6, ] / expected) - digamma(df / 2) + log(df / 2)
gap <- function(d0) trigamma(d0 / 2) + trigamma(df / 2) - var(z)
d0 <- if (gap(2 * df) >= 0) 2 * df else uniroot(gap, c(1e-3, 2 * df), tol = 1e-12)$root
drawn <- (d0 * expected * exp(mean(z) + digamma(d0 / 2) - log(d0 / 2)) + df * fits[6, ]) / (d0 + df)
p <- 2 * pt(-abs(fits[1, ] / fits[2, ]) * sqrt(fits[6, ] / drawn), df + d0 / 2)
write.csv(data.frame(odds_ratio = exp(fits[1, ]), p_adjusted = p.adjust(p, "BH")), "lm_conditions.csv")
own <- c(odds_ratio = exp(overall[[1]]), p_value = overall[[3]], low = exp(overall[[4]]), high = exp(overall[[5]]))
write.csv(rbind(overall = own), "lm_expansion.csv")
"""


def test_comparisons_agree(rscript, tmp_path):
    adata = recallx.simulate_t_cells(3000, 100, 6, other_cells=0.3)
    adata.obs["age"] = adata.obs["sample"].cat.codes ** 2 % 7 + 40.5
    adata.write_h5ad(tmp_path / "cells.h5ad")
    rscript(f"""
        setwd("{tmp_path}"); o <- AnnDataToSeurat("cells.h5ad")
        write.csv(CompareConditions(o, "imputed_labels", "tissue_type", covariates = "age"), "r_conditions.csv")
        write.csv(CompareExpansion(o, "tissue_type", covariates = "age"), "r_expansion.csv")
        {INDEPENDENT}""")
    for name, options, expected in [
        (
            "conditions",
            "--groupby=imputed_labels",
            compare_conditions(adata, "imputed_labels", "tissue_type", covariates="age"),
        ),
        ("expansion", "--expansion", compare_expansion(adata, "tissue_type", covariates="age")),
    ]:
        line = f"compare cells.h5ad tissue_type {options} --covariates age -o cli_{name}.csv"
        subprocess.run([sys.executable, "-m", "recallx", *line.split()], cwd=tmp_path, check=True)
        for side in ("r", "cli", "lm"):
            found = pd.read_csv(tmp_path / f"{side}_{name}.csv", index_col=0).loc[expected.index]
            np.testing.assert_allclose(found.astype(float), expected[found.columns].astype(float), rtol=1e-7)
