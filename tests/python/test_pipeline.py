"""Gene alignment and the steps from counts to a model's input."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import recallx
from recallx.genes.alignment import Catalogue
from recallx.genes.identifiers import identify

CD8A, HLA_A, SEPTIN7 = "ENSG00000153563", "ENSG00000206503", "ENSG00000122545"


def cells(counts, genes):
    return ad.AnnData(np.atleast_2d(counts), var=pd.DataFrame(index=list(genes)))


def test_the_worked_example():
    cell = cells([50, 7, 100, 8, 9], ["C", "X1", "A", "X2", "X3"])
    mean, sd = np.array([1.0, 2.0, 3.0, 4.0]), np.array([4.0, 1.0, 2.0, 0.5])
    aligned = recallx.DataFormat(list("ABCD"), mean, sd, target_sum=150, log=False, zscore=False).transform(cell)
    assert aligned.to_numpy().tolist() == [[100, 0, 50, 0]]
    expected = [(np.log1p(1e4 * 2 / 3) - 1) / 4, -2, (np.log1p(1e4 / 3) - 3) / 2, -3]
    np.testing.assert_allclose(recallx.DataFormat(list("ABCD"), mean, sd).transform(cell).iloc[0], expected, 1e-6)


def test_preprocessing_matches_scxpand(reference):
    expected = pd.read_csv(reference / "preprocessed_20_cells.csv", index_col=0)
    found = recallx.load_model(reference / "models" / "mlp").data_format.transform(reference / "query.h5ad")
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.sampled_from("abcdefgh"), min_size=1, max_size=12),
    st.lists(st.sampled_from("abcdef"), min_size=1, unique=True),
    st.integers(0, 99),
)
def test_alignment_sums_duplicates_drops_extras_and_fills_zeros(have, want, seed):
    have, want = [f"gene_{name}" for name in have], [f"gene_{name}" for name in want]
    counts = np.random.default_rng(seed).poisson(0.8, (5, len(have))).astype(np.float32)
    expected = pd.DataFrame(counts.T, have).groupby(level=0).sum().reindex(want, fill_value=0).T
    aligned = Catalogue(want).align(pd.DataFrame(index=have)).apply(sp.csr_array(counts))
    np.testing.assert_array_equal(aligned.matrix(len(want)).toarray(), expected)


@pytest.mark.parametrize(
    "var",
    [
        pd.DataFrame(index=["CD8A", "HLA-A", "SEPTIN7"]),
        pd.DataFrame(index=["CD8A.1", "HLA.A", "SEPT7"]),
        pd.DataFrame(index=["CD8A", "HLA_A", "SEPT7"]),
        pd.DataFrame(index=[f"{CD8A}.15", HLA_A, f"{SEPTIN7}.3"]),
        pd.DataFrame({"gene_ids": [CD8A, HLA_A, SEPTIN7]}, ["a", "b", "c"]),
        pd.DataFrame({"feature_name": ["CD8A", "HLA-A", "SEPTIN7"]}, ["0", "1", "2"]),
    ],
)
def test_every_way_of_naming_a_gene(var):
    assert identify(var) == [CD8A, HLA_A, SEPTIN7]
    assert Catalogue([SEPTIN7, CD8A, HLA_A]).align(var).targets.tolist() == [1, 2, 0]


def test_a_model_trained_on_ids_scores_symbols_alike(cohort):
    by_id = ad.AnnData(cohort.X, cohort.obs, pd.DataFrame(index=identify(cohort.var)))
    assert by_id.var_names.str.startswith("ENSG").sum() > 29
    model = recallx.train_expansion(by_id, verbose=False)
    found, expected = (recallx.predict_expansion(x, model, verbose=False).iloc[:, 0] for x in (cohort, by_id))
    np.testing.assert_array_equal(found, expected)


def test_symbols_and_ids_give_the_same_predictions(shared):
    adata = ad.read_h5ad(shared / "data" / "tcr_combined.h5ad")
    with pytest.warns(recallx.RecallxWarning, match="hardly better than chance"):  # one skin patient validates
        model = recallx.train_expansion(adata, verbose=False)
    by_symbol = ad.AnnData(
        adata.X,
        adata.obs[[]],
        pd.DataFrame(index=ad.utils.make_index_unique(pd.Index(adata.var["symbol"].astype(str).to_numpy()), ".")),
    )
    by_symbol.var_names = by_symbol.var_names.str.replace("_", "-")
    found, expected = (
        recallx.predict_expansion(x, model, cells="all", verbose=False).iloc[:, 0] for x in (by_symbol, adata)
    )
    assert np.abs(found.to_numpy() - expected.to_numpy()).max() < min(0.01, expected.std() / 5)
