import subprocess
import sys

import anndata as ad
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.metrics import roc_auc_score

import recallx
from recallx.expansion import baseline

REFERENCE_MODELS = [
    "logistic", "svm", "logistic_nolog_averaged", "lightgbm", "lightgbm_nozscore", "mlp", "autoencoder_standard",
    "autoencoder_standard_nb_nodropout", "autoencoder_fork",
]  # fmt: skip


def probability(data, model="gene_sets", **options):
    return recallx.predict_expansion(data, model, verbose=False, **options)["expansion_probability"]


@pytest.mark.parametrize("name", REFERENCE_MODELS)
def test_scxpand_models_reproduce_their_predictions(reference, name):
    expected = pd.read_csv(reference / "predictions" / f"{name}.csv", index_col=0)["probability"]
    expected[["cell00003", "cell00004"]] = np.nan
    model = recallx.load_model(reference / "models" / name)
    assert model.kind == name.split("_")[0]
    for data in (reference / "query.h5ad", ad.read_h5ad(reference / "query.h5ad")):
        np.testing.assert_allclose(probability(data, model), expected, atol=1e-6)


def test_the_baseline_is_its_formula(cohort):
    counts = cohort.to_df()
    logged = np.log1p(1e4 * counts.div(counts.sum(axis=1), axis=0))
    score = logged[f"{baseline.EFFECTOR} {baseline.EXHAUSTION}".split()].mean(axis=1) - logged[
        baseline.NAIVE.split()
    ].mean(axis=1)
    expected = 1 / (1 + np.exp(-baseline.CALIBRATION[0] * score - baseline.CALIBRATION[1]))
    table = recallx.predict_expansion(cohort, "baseline", cells="all", threshold=0.4, verbose=False)
    np.testing.assert_allclose(cohort.obs["expansion_probability"], expected, atol=1e-6)
    assert list(table["expansion_prediction"]) == list(np.where(expected > 0.4, "expanded", "non-expanded"))
    assert table.attrs["model"] == cohort.uns["expansion_prediction"]["model"] == "baseline"


def test_the_baseline_on_real_t_cells(shared):
    both = [ad.read_h5ad(shared / "data" / f"{name}.h5ad") for name in ("tcr_combined", "tcr_bd_targeted")]
    for adata in both:
        assert probability(adata).notna().mean() > 0.98
        probability(adata, "baseline", cells="all")
    cells = pd.concat([adata.obs for adata in both]).assign(truth=lambda obs: obs["expansion"] == "expanded")
    for study in ("Zhao2021_COVID", "BD_RhapVDJDemo"):
        assert (
            roc_auc_score(
                *cells.loc[cells["study"] == study, ["truth", "expansion_probability"]].T.values.astype(float)
            )
            >= 0.9
        )
    assert cells["expansion_probability"].mean() == pytest.approx(cells["truth"].mean(), abs=0.002)


def test_only_t_cells_are_scored(shared, capsys):
    adata = ad.read_h5ad(shared / "data" / "pbmc.h5ad")
    scored = recallx.predict_expansion(adata)["expansion_probability"].notna()
    is_t = adata.obs["truth"].str.endswith(" T")
    assert scored[is_t].mean() >= 0.95
    assert scored[~is_t].mean() <= 0.1
    said = capsys.readouterr().err
    assert all(words in said for words in (f"{(~scored).sum():,} cells without evidence", "47 of the 47", "pan_cancer"))


def test_dropout_of_cd3_excludes_no_cell():
    adata = recallx.simulate_t_cells(1000, 300, other_cells=0.3)
    adata.X = adata.X.multiply(~adata.var_names.str.match("CD3|TRAC")).tocsr()
    scored, is_t = probability(adata).notna(), adata.obs["expansion"].notna()
    assert scored[is_t].mean() > 0.99
    assert scored[~is_t].mean() < 0.05


def test_cells_are_chosen_by_name_or_mask(cohort):
    mask = cohort.obs["imputed_labels"] == "CD8"
    expected = probability(cohort, cells="all").where(mask)
    for cells in (mask, mask[::-1], mask.to_numpy(), list(mask), cohort.obs_names[mask]):
        pd.testing.assert_series_equal(probability(cohort, cells=cells), expected)


@pytest.mark.parametrize("kind", ["logistic", "lightgbm", "mlp"])
def test_storage_and_threads_change_nothing(cohort, tmp_path, kind):
    model = recallx.train_expansion(cohort, kind, verbose=False)
    expected = probability(cohort, model, n_jobs=1)
    cohort.write_h5ad(tmp_path / "cells.h5ad"), cohort.write_zarr(tmp_path / "cells.zarr")
    for data in (tmp_path / "cells.h5ad", tmp_path / "cells.zarr", ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")):
        pd.testing.assert_series_equal(probability(data, model, n_jobs=2), expected, check_exact=True)
    for form in (np.array, sp.csr_matrix, sp.csc_array):
        for dtype in (np.int64, np.float32):
            adata = ad.AnnData(form(dense := cohort.X.toarray().astype(dtype)), cohort.obs[[]], cohort.var)
            np.testing.assert_array_equal(probability(adata, model), expected)
            np.testing.assert_array_equal(sp.csr_array(adata.X).toarray(), dense)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_duplicate_genes_are_summed_and_normalised_values_passed_over(cohort):
    expected, half = probability(cohort.copy()), sp.csr_matrix(cohort.X.toarray() // 2)
    doubled = ad.AnnData(sp.hstack([half, cohort.X - half], "csr"), cohort.obs, pd.concat([cohort.var] * 2))
    np.testing.assert_allclose(probability(doubled), expected, atol=1e-6)
    cohort.layers["counts"], cohort.X = cohort.X, cohort.X.log1p()
    np.testing.assert_array_equal(probability(cohort), expected)


def test_empty_cells_get_no_score(cohort):
    cohort.X = cohort.X.multiply((np.arange(cohort.n_obs) != 7)[:, None]).tocsr()
    table = recallx.predict_expansion(cohort, cells="all", verbose=False)
    assert table.isna().sum().tolist() == [1, 1]
    assert table.iloc[7].isna().all()


def test_the_overlap_is_weighted_by_the_genes_part_in_the_score(cohort):
    model = recallx.train_expansion(cohort, "lightgbm", n_top_genes=20, n_trees=20, n_jobs=1, verbose=False)
    with pytest.raises(recallx.InputError, match=r"only 2\d\d of the 300 genes.*\(0% of its weight"):
        probability(cohort[:, ~cohort.var_names.isin(model.top_genes(300)["symbol"])], model)
    with pytest.warns(recallx.RecallxWarning, match=r"\(76% of its weight"):
        probability(cohort[:, ~cohort.var_names.isin(["CCR7", "SELL", "TOX", "LAG3"])].copy(), "baseline")
    assert "expansion_probability" not in cohort.obs


def test_mouse_genes_go_through_their_orthologues(cohort):
    human = cohort[:, ~cohort.var_names.isin(["GZMH", "GNLY", "FGFBP2"])].copy()  # which mice lack
    mouse = human.copy()
    mouse.var_names = human.var_names.str.capitalize().str.replace("Cd8b", "Cd8b1")
    with pytest.raises(recallx.InputError, match='species="mouse"'):
        probability(mouse, "baseline")
    with pytest.warns(recallx.RecallxWarning, match="is of human T cells"):
        found = probability(mouse, "baseline", species="mouse")
    assert found.notna().mean() > 0.99
    np.testing.assert_allclose(found.dropna(), probability(human, "baseline", cells="all")[found.notna()])


def test_two_models_stand_side_by_side_and_no_column_of_the_users_is_replaced(cohort, tmp_path):
    first, second = probability(cohort), recallx.predict_expansion(cohort, "baseline", cells="all", key_added="old")
    pd.testing.assert_series_equal(cohort.obs["expansion_probability"], first)
    assert list(second) == ["old_probability", "old_prediction"]
    records = [cohort.uns[f"{key}_prediction"] for key in ("expansion", "old")]
    assert [(x["cells"], x["recallx_version"]) for x in records] == [
        (x, recallx.__version__) for x in ("T cells", "all")
    ]
    recallx.load_model("baseline").save(tmp_path)
    assert records[0]["model_checksum"] != records[1]["model_checksum"] == recallx.load_model(tmp_path).checksum
    cohort.obs["mine_prediction"] = "mine"
    with pytest.raises(recallx.InputError, match="another `key_added`"):
        recallx.predict_expansion(cohort, key_added="mine")
    assert "mine_probability" not in cohort.obs


@pytest.mark.parametrize("name", ["lightgbm", "lightgbm_nozscore"])
def test_imported_trees_split_as_scxpands_do_on_many_cells(reference, name):
    model, train = recallx.load_model(reference / "models" / name), ad.read_h5ad(reference / "train.h5ad")
    steps, counts = model.data_format, train[:, model.data_format.genes].X.toarray()
    counts = np.vstack([counts, np.random.default_rng(0).poisson(counts.repeat(3, 0))]).astype(np.float32)
    values = np.log1p(counts * (np.float32(1e4) / counts.sum(1, keepdims=True)))
    values = np.clip((values - steps.mean) / (steps.sd + np.float32(1e-10)), -6, 6) if steps.zscore else values
    expected = lightgbm.Booster(model_str=model.scorer.text).predict(values, num_threads=1)
    found = probability(ad.AnnData(counts, var=pd.DataFrame(index=steps.genes)), model, cells="all")
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("value", [np.nan, -1, 0.5])
def test_values_that_are_not_counts_are_refused(cohort, value):
    cohort.X = cohort.X.toarray().astype(float)
    cohort.X[1200, 4] = value
    with pytest.raises(recallx.InputError, match='cell "cell1201"'):
        probability(cohort)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cells": [True, False]}, "2 values for 1,500 cells"),
        ({"cells": ["nobody"]}, "nobody"),
        ({"cells": []}, "chooses no cell"),
        ({"threshold": 2}, "`threshold`"),
        ({"model": "autoencoder"}, "pan_cancer_autoencoder"),
        ({"model": 3}, "is a int"),
    ],
)
def test_mistakes_are_named(cohort, options, words):
    with pytest.raises(recallx.InputError, match=words):
        probability(cohort, **options)


def test_summaries_count_only_scored_cells(cohort):
    probability(cohort, cells=cohort.obs["imputed_labels"] != "Treg")
    table = recallx.summarize_expansion(cohort, ["tissue_type", "study"]).set_index(["tissue_type", "study"])
    cells = cohort.obs.query("tissue_type == 'blood' and study == 'study2'")
    own, means = cells["expansion_probability"], cells.groupby("patient")["expansion_probability"].mean()
    calls, interval = (own > 0.5).sum(), stats.ttest_1samp(means, 0).confidence_interval()
    expected = [len(own), own.count(), calls, calls / own.count(), own.mean(), 4, means.mean(), *interval]
    assert table.loc["blood", "study2"].tolist() == pytest.approx(expected)


def test_labels_alone_are_summarised_and_one_sample_is_no_group(cohort):
    row = recallx.summarize_expansion(cohort).iloc[0]
    interval = stats.binomtest(row["expanded"], row["scored"]).proportion_ci(method="wilson")
    assert row["expanded"] == (cohort.obs.query("sample == 'patient1_blood'")["expansion"] == "expanded").sum()
    assert row[["estimate", "low", "high"]].tolist() == pytest.approx([row["expanded_share"], *interval])
    assert recallx.summarize_expansion(cohort[cohort.obs["patient"] == "patient1"], "tissue_type")["low"].isna().all()
    del cohort.obs["expansion"]
    with pytest.raises(recallx.InputError, match="predict_expansion"):
        recallx.summarize_expansion(cohort)


def test_prediction_imports_neither_training_nor_its_libraries(request):
    code = f"""
import pathlib, sys, recallx
data = pathlib.Path({str(request.path.parents[1] / "data")!r})
for model in ["gene_sets", *data.glob("models/v*/*/")]:
    recallx.predict_expansion(recallx.simulate_t_cells(50, 100), model, verbose=False)
recallx.explain_expansion(data / "scxpand/query.h5ad", data / "scxpand/models/lightgbm", verbose=False)
print({{"torch", "lightgbm", "sklearn", "recallx.expansion.training"}} & set(sys.modules))
recallx.train_expansion(recallx.simulate_t_cells(300, 100), verbose=False)
print(bool({{"torch", "lightgbm"}} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["set()", "False"]
