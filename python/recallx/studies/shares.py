"""Tests of shares between conditions: a linear model of each replicate's log-odds, as in propeller (Phipson 2022)."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import orth
from scipy.optimize import brentq
from scipy.special import digamma, expit, polygamma
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import multipletests

from ..errors import InputError, listing
from .design import Design

_LEAST_TO_MODERATE = 4  # clusters. The shares of fewer say much the same thing, as they add up to 1.
_MOST_PRIOR = 2
_NO_VARIANCE = 1e-12


@dataclass(frozen=True)
class _Fit:
    """The conditions' log odds ratios to the first, whose covariance is `variance * unscaled`."""

    effects: np.ndarray
    unscaled: np.ndarray
    variance: float
    df: float
    typical_share: float


def compare_shares(
    design: Design, hits: pd.DataFrame, cells: pd.DataFrame, min_cells: int, moderate: bool
) -> pd.DataFrame:
    """A row for each column of `hits` and `cells`, which have a row for each sample."""
    replicates = design.samples.drop_duplicates("replicate").set_index("replicate")
    hits, cells = (table.groupby(design.samples["replicate"]).sum() for table in (hits, cells))
    rows, fits = {}, {}
    for name in hits:
        used, paired = _pair(replicates[cells[name] >= min_cells])
        shares = (hits[name] / cells[name])[used.index]
        by_condition = shares.groupby(used["condition"], observed=False)
        rows[name] = {f"share_{level}": value for level, value in by_condition.mean().items()}
        rows[name] |= {f"n_{level}": count for level, count in by_condition.size().items()} | {"paired": paired}
        if by_condition.size().min() >= 2:
            fits[name] = _fit(_log_odds(shares, cells[name][used.index]), used, paired, design.covariates)
    tested = {name: fit for name, fit in fits.items() if fit}
    if fits and not tested and design.covariates.shape[1]:
        raise InputError(
            f"The condition cannot be told from {listing(design.covariates, 3)} with these samples. Give fewer "
            "`covariates`, or more samples."
        )
    if moderate and len(tested) >= _LEAST_TO_MODERATE:
        tested = dict(zip(tested, _moderated(list(tested.values())), strict=True))
    tests = pd.DataFrame(
        [_test(fit) for fit in tested.values()], list(tested), ["odds_ratio", "low", "high", "p_value"]
    )
    p_values = tests["p_value"].dropna()
    tests["p_adjusted"] = pd.Series(
        multipletests(p_values, method="fdr_bh")[1] if len(p_values) else [], p_values.index
    )
    return pd.DataFrame.from_dict(rows, orient="index").join(tests.astype(float))


def _pair(replicates: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """The patients who are in several conditions, if they are two or more and half of the smallest condition."""
    repeated = replicates[replicates["patient"].duplicated(keep=False)]
    least = max(2, replicates["condition"].value_counts().min() / 2)
    paired = bool(repeated["condition"].value_counts().min() >= least)
    return repeated if paired else replicates, paired


def _log_odds(shares: pd.Series, cells: pd.Series) -> pd.Series:
    """Half a cell is added, as the same share in every replicate, or an absent cluster would follow their sizes."""
    added = (0.5 / cells).mean()
    return np.log((shares + added) / (1 - shares + added))


def _fit(log_odds: pd.Series, replicates: pd.DataFrame, paired: bool, covariates: pd.DataFrame) -> _Fit | None:
    """None if the conditions are confounded with the rest, or nothing is left to estimate the variance from."""
    baseline = pd.get_dummies(replicates["patient"], dtype=float) if paired else np.ones(len(replicates))
    others = orth(np.column_stack([baseline, covariates.loc[replicates.index]]))  # pairing absorbs a patient's age
    conditions = pd.get_dummies(replicates["condition"], drop_first=True, dtype=float)
    matrix, count = np.column_stack([conditions, others]), conditions.shape[1]
    if not np.linalg.matrix_rank(matrix, rtol=1e-8) == matrix.shape[1] < len(matrix):
        return None
    fit = OLS(log_odds.to_numpy(), matrix, hasconst=True).fit()
    unscaled = fit.normalized_cov_params[:count, :count]
    return _Fit(fit.params[:count], unscaled, fit.scale, fit.df_resid, expit(log_odds.mean()))


def _moderated(fits: list[_Fit]) -> list[_Fit]:
    """Each variance drawn towards the others' by empirical Bayes (Smyth 2004). The fits share one design.

    limma's own rule is made for thousands of genes. Here rare clusters are expected to vary more, the prior is worth at
    most twice the data, and only half of it adds to the degrees of freedom, as it was estimated from a few clusters.
    """
    df, shares = fits[0].df, np.array([fit.typical_share for fit in fits])
    expected = 1 / np.sqrt(shares * (1 - shares))
    variances = np.array([fit.variance for fit in fits]) / expected
    variances = np.maximum(variances, max(1e-5 * np.median(variances), _NO_VARIANCE**2))
    logs = np.log(variances) - digamma(df / 2) + np.log(df / 2)
    excess = logs.var(ddof=1) - polygamma(1, df / 2)
    most = _MOST_PRIOR * df
    prior_df = most if excess <= polygamma(1, most / 2) else brentq(lambda x: polygamma(1, x / 2) - excess, 1e-3, most)
    prior = np.exp(logs.mean() + digamma(prior_df / 2) - np.log(prior_df / 2))
    drawn = expected * (prior_df * prior + df * variances) / (prior_df + df)
    return [replace(fit, variance=own, df=df + prior_df / 2) for fit, own in zip(fits, drawn, strict=True)]


def _test(fit: _Fit) -> list[float]:
    """The odds ratio and its interval, if there are two conditions, and the p-value of any difference."""
    if fit.variance < _NO_VARIANCE:  # as when no cell of a cluster is expanded
        return [np.nan] * 4
    statistic = fit.effects @ np.linalg.solve(fit.unscaled, fit.effects) / (len(fit.effects) * fit.variance)
    p_value = stats.f.sf(statistic, len(fit.effects), fit.df)
    if len(fit.effects) > 1:
        return [np.nan] * 3 + [p_value]
    margin = stats.t.ppf(0.975, fit.df) * np.sqrt(fit.variance * fit.unscaled[0, 0])
    return [*np.exp(fit.effects[0] + np.array([0, -margin, margin])), p_value]
