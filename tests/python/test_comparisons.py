import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit

import recallx
from recallx import compare_conditions, compare_expansion
from recallx.pl import comparison

SHARES = np.array([0.35, 0.25, 0.2, 0.1, 0.07, 0.03])


def study(per_side, seed=0, fold=1.0, cells=(400, 400)):
    """Samples differ by chance. In "treated", cluster 3 is `fold` times as common, and so is expansion."""
    rng, treated = np.random.default_rng(seed), np.repeat([0, 1], per_side)
    sizes = (np.array(cells)[treated] * rng.lognormal(0, 0.3, 2 * per_side)).astype(int)
    shares = SHARES * fold ** np.outer(treated, np.arange(6) == 3) * rng.lognormal(0, 0.35, (2 * per_side, 6))
    counts = rng.multinomial(sizes, shares / shares.sum(1, keepdims=True))
    sample = np.repeat(np.arange(2 * per_side), sizes)
    odds = -2 + np.log(fold) * treated + rng.normal(0, 0.35, 2 * per_side)
    columns = {
        "cluster": np.tile(np.arange(6), 2 * per_side).repeat(counts.ravel()),
        "sample": sample,
        "pair": sample % per_side,
        "condition": pd.Categorical.from_codes(treated[sample], ["control", "treated"]),
        "expansion": rng.random(len(sample)) < expit(odds)[sample],
    }
    return ad.AnnData(obs=pd.DataFrame(columns, np.arange(len(sample)).astype(str)))


def abundance(adata, **options):
    return compare_conditions(adata, "cluster", "condition", verbose=False, **options)


def expansion(adata, **options):
    return compare_expansion(adata, "condition", verbose=False, **options)


@pytest.mark.parametrize("compare", [abundance, expansion])
def test_chance_is_seldom_reported_and_a_threefold_change_mostly(compare):
    assert np.mean([(compare(study(3 + seed % 8, seed))["p_adjusted"] < 0.05).any() for seed in range(80)]) < 0.125
    row = "3" if compare is abundance else "overall"
    found = pd.DataFrame([compare(study(6, seed, 3)).loc[row] for seed in range(30)])
    assert (found["p_adjusted"] < 0.05).mean() >= 0.8
    assert ((found["low"] < 3) & (found["high"] > 3)).mean() >= 0.8


@pytest.mark.parametrize("test", [stats.ttest_ind, stats.ttest_rel])
def test_expansion_is_a_t_test_of_the_samples_log_odds(test):
    adata = study(5, fold=2)
    result = expansion(adata, patient_key="pair" if test is stats.ttest_rel else None).loc["overall"]
    shares, added = adata.obs.groupby("sample")["expansion"].mean(), (0.5 / adata.obs["sample"].value_counts()).mean()
    odds = np.log((shares + added) / (1 - shares + added)).to_numpy()
    expected = test(odds[5:], odds[:5])
    assert result[["p_value", "low", "high"]].tolist() == pytest.approx(
        [expected.pvalue, *np.exp(expected.confidence_interval())]
    )
    assert (result["share_treated"], result["paired"]) == (pytest.approx(shares[5:].mean()), test is stats.ttest_rel)


def test_more_samples_of_the_same_patients_are_no_more_replicates():
    adata = study(4)
    expected = abundance(adata)
    adata.obs = adata.obs.assign(donor=adata.obs["sample"], sample=np.arange(adata.n_obs) % 3)
    pd.testing.assert_frame_equal(abundance(adata), expected)
    assert len(pd.DataFrame(abundance(adata).attrs["samples"])) == 8 * 3 * 6


def test_one_sample_a_side_has_shares_and_no_p_value():
    with pytest.warns(recallx.RecallxWarning, match="no p-values"):
        result = abundance(adata := study(1, fold=9))
    np.testing.assert_allclose(
        result.filter(like="share_"), pd.crosstab(adata.obs["cluster"], adata.obs["condition"], normalize="columns")
    )
    assert result[["p_value", "p_adjusted", "low", "high"]].isna().all(axis=None)


def test_a_cluster_that_is_nearly_absent_does_not_follow_the_samples_sizes():
    adata = study(8, cells=(100, 3000))
    adata.obs.loc[adata.obs_names[-1], "cluster"] = 6
    assert abundance(adata).loc["6", "odds_ratio"] == pytest.approx(1, abs=0.05)


def test_a_covariate_explains_what_it_causes_and_a_confounded_one_is_refused():
    adata = study(8, fold=6)
    adata.obs["batch"] = adata.obs["condition"]
    with pytest.raises(recallx.InputError, match="cannot be told from"):
        abundance(adata, covariates="batch")
    adata.obs["condition"] = np.where(adata.obs["sample"].isin([0, *range(9, 16)]), "ill", "healthy")
    assert abundance(adata).loc["3", "p_value"] < 0.05 < abundance(adata, covariates="batch").loc["3", "p_value"]


def test_three_conditions_get_an_analysis_of_variance_or_two_are_chosen():
    adata = study(6, fold=3)
    adata.obs["condition"] = np.array(["a", "b", "c"])[adata.obs["sample"] // 4]
    result = expansion(adata)
    points = pd.DataFrame(result.attrs["samples"])
    added = (0.5 / points["cells"]).mean()
    odds = np.log((points["share"] + added) / (1 - points["share"] + added))
    assert result["p_value"].item() == pytest.approx(stats.f_oneway(*odds.to_numpy().reshape(3, 4)).pvalue)
    forward, backward = (expansion(adata, conditions=list(names))["odds_ratio"].item() for names in ("ac", "ca"))
    assert forward == pytest.approx(1 / backward)
    assert forward > 1.5


def test_labels_are_preferred_unless_predictions_cover_more_samples(cohort):
    recallx.predict_expansion(cohort, verbose=False)
    assert compare_expansion(cohort, "tissue_type", verbose=False).attrs["measure"] == "Share expanded"
    cohort.obs.loc[cohort.obs["study"] == "study1", "expansion"] = np.nan
    result = compare_expansion(cohort, "tissue_type", groupby="imputed_labels", verbose=False)
    means = (
        cohort.obs.query("imputed_labels == 'CD8'").groupby(["tissue_type", "patient"])["expansion_probability"].mean()
    )
    assert result.loc["CD8", "share_blood"] == pytest.approx(means["blood"].mean())


def test_labels_from_unequal_numbers_of_cells_are_flagged():
    with pytest.warns(recallx.RecallxWarning, match="More cells alone"):
        expansion(study(3, cells=(100, 1000)))


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"sample": None}, {}, "cells are no replicates"),
        ({"sample": np.nan}, {}, 'no "sample"'),
        ({"condition": "one"}, {}, "Give from 2"),
        ({"cluster": 1}, {}, "1 cluster"),
        ({}, {"conditions": ["control", "Treated"]}, 'Did you mean "treated"'),
        ({}, {"covariates": "expansion"}, "varies among the cells"),
    ],
)
def test_mistakes_are_named(change, options, words):
    adata = study(3)
    adata.obs = adata.obs.assign(**change).drop(columns=[name for name, value in change.items() if value is None])
    with pytest.raises(recallx.InputError, match=words):
        abundance(adata, **options)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("condition", "Control", 'both "Control" and "control".*`conditions`'),
        ("patient", "p1.", 'both "p1." and "p1"'),
        ("age", "40 y", 'numbers, and also "40 y"'),
    ],
)
def test_one_samples_slip_of_the_pen_is_no_new_group(column, value, words):
    obs = study(4).obs.astype({"condition": object})
    obs = obs.assign(patient="p" + obs["pair"].astype(str), age=(obs["sample"] ** 2).astype(str))
    obs.loc[obs["sample"] == 1, column] = value
    with pytest.raises(recallx.InputError, match=words):
        abundance(ad.AnnData(obs=obs), covariates="age")


def test_the_plot_has_a_point_for_each_sample_and_joins_pairs():
    for patient_key, pairs in [("pair", 8), (None, 0)]:
        result = abundance(study(4), patient_key=patient_key)
        lines, control, _ = comparison(result, ["3", "0"], ax=Figure().subplots()).collections
        assert len(lines.get_segments()) == pairs
        shown = pd.DataFrame(control.get_offsets()).groupby(0)[1].mean()
        np.testing.assert_allclose(shown, result.loc[["3", "0"], "share_control"])


def test_tumour_against_adjacent_tissue(shared):
    path = shared / "data" / "tcr_wu_tumour.h5ad"
    result = compare_expansion(path, "tissue_type", patient_key="patient", conditions=["NAT", "Tumor"], verbose=False)
    assert result.loc["overall", ["paired", "n_NAT", "n_Tumor"]].tolist() == [True, 8, 8]
    assert 0 < result.loc["overall", "low"] < 1 < result.loc["overall", "high"]
