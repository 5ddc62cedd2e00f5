"""Every kind of object and file gives what the clean AnnData gives."""

import gzip

import anndata as ad
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import zarr

import recallx
from recallx import InputError, RecallxWarning
from recallx.data.ownership import write_columns
from recallx.data.sources import find_counts
from recallx.genes.identifiers import identify
from recallx.io.matrices import opened
from recallx.io.results import write_h5ad

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:mudata")


@pytest.fixture(scope="module")
def _clean():
    return recallx.simulate_t_cells(90, 200)


@pytest.fixture
def clean(_clean):
    return _clean.copy()


def scores(data, **options):
    return recallx.predict_expansion(data, cells="all", verbose=False, **options)["expansion_probability"]


def assert_same(data, clean):
    with opened(data) as adata:
        counts = find_counts(adata)
        assert (counts.in_memory() != clean.X).nnz == 0
    assert (list(counts.cells), list(counts.var.index)) == (list(clean.obs_names), list(clean.var_names))
    np.testing.assert_array_equal(scores(data), scores(clean.copy()))


def tags(clean, names=("CD3", "CD19")):
    return ad.AnnData(sp.csr_matrix(np.full((clean.n_obs, 2), 500.5)), clean.obs[[]], pd.DataFrame(index=list(names)))


def lines(path, *columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(dict(enumerate(columns))).to_csv(path, sep="\t", header=False, index=False)


def triplet(clean, folder, name="{}"):
    lines(folder / f"{name.format('barcodes')}.tsv.gz", clean.obs_names)
    lines(folder / f"{name.format('features')}.tsv.gz", identify(clean.var), clean.var_names, "Gene Expression")
    with gzip.open(path := folder / f"{name.format('matrix')}.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, clean.X.T)
    return path


def cell_ranger(clean, folder):
    triplet(clean[:5], folder / "outs" / "raw_feature_bc_matrix")
    triplet(clean, folder / "outs" / "filtered_feature_bc_matrix")
    return folder / "outs"


def cell_ranger_multi(clean, folder):
    triplet(clean, folder / "outs" / "per_sample_outs" / "s1" / "count" / "sample_filtered_feature_bc_matrix")
    return folder


def geo(clean, folder):
    triplet(clean[:5], folder, "GSM2_b_{}")
    return triplet(clean, folder, "GSM1_a_{}")


def geo_with_suffixes(clean, folder):
    return triplet(clean, folder, "GSM1_{}_day3")


def geo_by_hand(clean, folder):
    """As R and pandas write the lists, with headers and row numbers."""
    pd.DataFrame({"x": clean.obs_names}).to_csv(folder / "GSE1.Barcodes.csv")
    pd.DataFrame({"symbol": clean.var_names, "id": identify(clean.var)}).to_csv(folder / "GSE1.genes.tsv", sep="\t")
    scipy.io.mmwrite(folder / "GSE1_raw_counts.mtx", clean.X.T)
    return folder


def kallisto(clean, folder):
    for name, values in {
        "barcodes": clean.obs_names,
        "genes": identify(clean.var),
        "genes.names": clean.var_names,
    }.items():
        lines(folder / "counts_unfiltered" / f"cells_x_genes.{name}.txt", values)
    scipy.io.mmwrite(folder / "counts_unfiltered" / "cells_x_genes.mtx", clean.X)
    return folder


def parse(clean, folder):
    (inner := folder / "all-sample" / "DGE_filtered").mkdir(parents=True)
    clean.obs[["sample"]].to_csv(inner / "cell_metadata.csv", index_label="bc_wells")
    genes = pd.DataFrame({"gene_id": identify(clean.var), "gene_name": clean.var_names, "genome": "hg38"})
    genes.to_csv(inner / "all_genes.csv", index=False)
    scipy.io.mmwrite(inner / "count_matrix.mtx", clean.X)
    return folder


def loom(clean, folder):
    with h5py.File(path := folder / "cells.loom", "w") as file:
        file["matrix"], file["layers/counts"] = np.log1p(clean.X.T.toarray()), clean.X.T.toarray()
        file["row_attrs/Gene"], file["col_attrs/CellID"] = np.array(list(clean.var_names), "S"), list(clean.obs_names)
        file["col_attrs/X_umap"] = np.zeros((clean.n_obs, 2))
    return path


def old_zarr(clean, folder):
    root = zarr.open_group(path := folder / "old.zarr", mode="w", zarr_format=2)
    root["X"] = clean.X.toarray()
    for name in ("obs", "var"):
        ad.io.write_elem(root, name, getattr(clean, name)[[]])
    return path


def write_table(clean, folder):

    text = clean.to_df().T.to_csv(sep=" ", quoting=2).removeprefix('"" ')
    (path := folder / "counts.txt").write_text(text)
    return recallx.read_counts(path, cells_in="columns")


def multimodal(clean, _):
    return mudata.MuData({"prot": tags(clean)[5:].copy(), "rna": clean.copy()})


def h5mu(clean, folder):
    multimodal(clean, folder).write(path := folder / "cells.h5mu")
    return path


def backed_view(clean, folder):
    others = ad.AnnData(clean.X[:7], pd.DataFrame(index=list("abcdefg")), clean.var)
    ad.concat([others, clean]).write_h5ad(path := folder / "cells.h5ad")
    return ad.read_h5ad(path, "r")[clean.obs_names]


def home(clean, folder):
    clean.write_h5ad(folder / "cells.h5ad")
    return "~/cells.h5ad"


FILES = [
    cell_ranger,
    cell_ranger_multi,
    geo,
    geo_with_suffixes,
    geo_by_hand,
    kallisto,
    parse,
    loom,
    old_zarr,
    h5mu,
    home,
]


@pytest.mark.parametrize("make", [*FILES, write_table, multimodal, backed_view])
def test_each_kind_gives_the_clean_result(clean, tmp_path, monkeypatch, make):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    data = make(clean, tmp_path)
    assert_same(data, clean)
    assert recallx.make_knockoffs(data, n_top_genes=20, verbose=False).shape == (clean.n_obs, 20)
    if make in FILES:
        assert_same(recallx.read_counts(data), clean)
        with opened(data) as adata:
            write_columns(adata, {"new": np.arange(clean.n_obs)})
            write_h5ad(adata, tmp_path / "out.h5ad")
        assert_same(written := ad.read_h5ad(tmp_path / "out.h5ad"), clean)
        assert list(written.obs["new"]) == list(range(clean.n_obs))


def test_a_mudata_lends_its_metadata_and_its_rna_gets_the_results(clean, tmp_path):
    both = multimodal(clean, tmp_path)
    both.obs["donor"], both["prot"].obs["gate"] = both.obs_names.str[-1], "T"
    with opened(both) as adata:
        assert list(adata.obs["donor"]) == list(clean.obs_names.str[-1])
        assert adata.obs["prot:gate"].count() == clean.n_obs - 5
        write_columns(adata, {"new": np.arange(clean.n_obs)})
    assert list(both["rna"].obs.columns) == [*clean.obs.columns, "new"]


def test_a_view_of_a_file_gets_the_results_and_its_parent_does_not(clean, tmp_path):
    clean.write_h5ad(tmp_path / "cells.h5ad")
    view = (parent := ad.read_h5ad(tmp_path / "cells.h5ad", "r"))[::2]
    labels = recallx.find_clusters(view, verbose=False).labels
    assert recallx.ClusterResult.from_anndata(view).labels.equals(labels)
    assert "recall_clusters" not in {*parent.obs, *parent.uns}


def test_a_folder_of_several_samples_or_of_raw_droplets_is_refused(clean, tmp_path):
    geo(clean, tmp_path / "geo")
    triplet(clean, tmp_path / "outs" / "raw_feature_bc_matrix")
    for folder, words in {"geo": "several matrices .*GSM1_a_matrix.mtx.gz", "outs": "no filtered matrix"}.items():
        with pytest.raises(InputError, match=words):
            recallx.read_counts(tmp_path / folder)


@pytest.mark.parametrize("store", [sp.csr_matrix, sp.csc_matrix, lambda matrix: matrix.toarray()])
@pytest.mark.parametrize("marked", ["feature_types", "modality", "name"])
def test_other_features_are_left_out_and_named(clean, capsys, store, marked):
    both = ad.concat([tags(clean, ["CD3_TotalSeqB", "HTO_1"] if marked == "name" else ["CD3", "CD19"]), clean], axis=1)
    both.X = store(both.X)
    if marked != "name":
        both.var[marked] = ["Antibody Capture", "CRISPR Guide Capture"] + ["Gene Expression"] * clean.n_vars
    assert_same(both, clean)
    recallx.predict_expansion(both)
    assert "leaving out 2 features" in capsys.readouterr().err
    with pytest.raises(InputError, match="no gene expression"):
        scores(both[:, :2].copy())


@pytest.mark.parametrize(
    ("column", "gene", "other"),
    [("V3", "Gene Expression", "Custom"), ("feature_types-0", b"Gene Expression", b"Peaks"), ("assay", "RNA", "ADT")],
)
def test_the_kinds_of_features_are_found_under_other_headers(clean, column, gene, other):
    both = ad.concat([clean, tags(clean)], axis=1)
    both.var[column] = [gene] * clean.n_vars + [other] * 2
    assert_same(both, clean)


@pytest.mark.parametrize("names", [("CITE_CD3", "IgG1_control"), ("TP53_guide1", "chr1:100-600")])
def test_other_features_are_known_by_their_usual_names(clean, names):
    assert_same(ad.concat([clean, tags(clean, names)], axis=1), clean)


def test_an_empty_x_gives_way_to_the_counts(clean):
    assert_same(ad.AnnData(sp.csr_matrix(clean.shape), clean.obs, clean.var, layers={"counts": clean.X}), clean)


def test_biotypes_are_not_other_features(clean):
    clean.var["feature_type"] = np.resize(["protein_coding", "lncRNA", "TR_V_gene"], clean.n_vars)
    assert len(find_counts(clean).var) == clean.n_vars


def test_an_object_cut_down_to_its_variable_genes_is_read_from_raw(clean):
    few = clean[:, ::3].copy()
    few.raw, few.layers["counts"], few.X = clean.copy(), few.X.copy(), few.X.log1p()
    assert_same(few, clean)
    assert len(find_counts(few, "counts").var) == few.n_vars
    few.layers["counts"] = 2 * few.layers["counts"]
    with pytest.warns(RecallxWarning, match="`.raw` has other counts"):
        assert len(find_counts(few).var) == few.n_vars


def test_a_few_genes_that_were_removed_stay_out(clean):
    most = clean[:, 3:].copy()
    most.raw = clean.copy()
    assert list(find_counts(most).var.index) == list(most.var_names)


@pytest.mark.parametrize("column", ["_index", "features", None])
def test_a_raw_with_numbered_genes_gets_their_names(clean, column):
    var = pd.DataFrame({column: clean.var_names} if column else {}, range(clean.n_vars)).rename(str)
    scaled = clean.copy()
    scaled.raw, scaled.X = ad.AnnData(clean.X, clean.obs[[]], var), clean.X.log1p()
    assert_same(scaled, clean)


@pytest.mark.parametrize("column", ["gene_ids", "symbol"])
def test_a_gene_table_that_contradicts_the_names_is_refused(clean, column):
    clean.var[column] = identify(clean.var) if column == "gene_ids" else clean.var_names
    scores(clean)
    clean.var[column] = np.roll(clean.var[column], 1)
    with pytest.raises(InputError, match="contradicts their names"):
        scores(clean)


@pytest.mark.parametrize("source", ["cells.h5ad", "cells.zarr"])
def test_awkward_columns_are_saved(clean, tmp_path, source):
    clean.write_zarr(tmp_path / source) if "zarr" in source else clean.write_h5ad(tmp_path / source)
    with opened(tmp_path / source) as adata:
        adata.obs["CD4/CD8"], adata.obs["CD4_CD8"], adata.obs["note"] = 1.5, 2, None
        adata.obs["mixed"] = np.resize(np.array([1, "a", None], object), clean.n_obs)
        with pytest.warns(RecallxWarning, match='"CD4/CD8", so it is "CD4_CD8-1"'):
            write_h5ad(adata, tmp_path / "out.h5ad")
    obs = ad.read_h5ad(tmp_path / "out.h5ad").obs
    assert obs.iloc[1, -4:].dropna().to_dict() == {"CD4_CD8-1": 1.5, "CD4_CD8": 2, "mixed": "a"}
    assert obs[["note", "mixed"]].count().tolist() == [0, 60]
