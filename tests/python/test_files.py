import gzip

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import recallx
from recallx import InputError
from recallx.data import sources
from recallx.io.count_tables import read_metadata
from recallx.io.matrices import read_counts
from recallx.io.results import write_csv
from recallx.r_api import objects


def cluster(data, **options):
    return recallx.find_clusters(data, verbose=False, **options)


@pytest.fixture(scope="module")
def cells():
    adata = recallx.simulate_counts(1300, 600, groups=4, log_fold=0.9)
    return adata, cluster(adata.copy())


@pytest.mark.parametrize("store", [sp.csr_matrix, sp.csc_matrix, lambda x: x.toarray()])
@pytest.mark.parametrize("way", ["h5ad", "gzip", "backed", "zarr", "layer", "raw"])
def test_files_give_what_memory_gives(cells, tmp_path, monkeypatch, store, way):
    monkeypatch.setattr(sources, "_TRANSPOSED_AT_ONCE", 100_000)
    adata, path = ad.AnnData(store(cells[0].X), cells[0].obs, cells[0].var), tmp_path / "cells"
    if way == "layer":
        adata.layers["counts"] = adata.X
    if way == "raw":
        adata.raw = adata.copy()
    if way in ("layer", "raw"):
        adata.X = adata.X / 3
    adata.write_zarr(path) if way == "zarr" else adata.write_h5ad(path, compression="gzip" if way == "gzip" else None)
    np.testing.assert_array_equal(cluster(ad.read_h5ad(path, "r") if way == "backed" else path).W, cells[1].W)


def test_unreadable_input_is_explained(cells, tmp_path):
    cells[0].write_h5ad(path := tmp_path / "cut.h5ad")
    path.write_bytes(path.read_bytes()[:50_000])
    (tmp_path / "object.rds").write_bytes(b"X\n")
    for name, words in {"cut.h5ad": "damaged or incomplete", "none.h5ad": "no file", "object.rds": "R package"}.items():
        with pytest.raises(InputError, match=words):
            cluster(tmp_path / name)


def test_matrix_folder_with_a_prefix_and_antibodies(tmp_path):
    scipy.io.mmwrite(tmp_path / "GSM1_matrix.mtx", sp.coo_array(np.array([[1, 0], [2, 3], [90, 80]])))
    (tmp_path / "GSM1_barcodes.tsv").write_text("AA-1\nCC-1\n")
    (tmp_path / "GSM1_features.tsv").write_text(
        "E1\tNA\tGene Expression\nE2\tNA\tGene Expression\nP\tCD3\tAntibody Capture\n"
    )
    assert read_counts(tmp_path).to_df().to_dict("list") == {"NA": [1, 0], "NA-1": [2, 3]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    ["v2_mtx_small", "v3_mtx_small", "v2_small.h5", "v3_small.h5"]
    + [f"cellranger6_multi/count/sample_feature_bc_matrix{ending}" for ending in ("", ".h5")],
)
def test_tenx_files_match_scanpy(shared, name):
    path = shared / "data" / "formats" / "10x" / name
    ours, theirs = read_counts(path), (scanpy.read_10x_mtx if path.is_dir() else scanpy.read_10x_h5)(path)
    assert (ours.X != theirs.X).nnz == 0
    assert (list(ours.obs_names), list(ours.var["gene_ids"])) == (list(theirs.obs_names), list(theirs.var["gene_ids"]))


def test_a_file_from_an_old_anndata(shared):
    assert read_counts(shared / "data" / "formats" / "h5ad" / "wu2020_200_v0_6.h5ad").n_obs == 200


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.sampled_from(",\t;"),
    st.sampled_from(["\n", "\r\n"]),
    st.sets(st.sampled_from(["bom", "gzip", "title", "blank", "short", "turned"])),
)
def test_a_count_table_is_the_same_however_it_was_saved(tmp_path_factory, separator, newline, quirks):
    barcodes = [f"{base * 16}-1" for base in "ACGT"]
    table = pd.DataFrame(np.arange(20).reshape(4, 5) % 7, barcodes, ["CD3E", "NA", "007", "1-Mar", "TRUE"])
    lines = (table.T if "turned" in quirks else table).to_csv(sep=separator).splitlines()
    lines[0] = lines[0].removeprefix(separator) if "short" in quirks else lines[0]
    lines = ["Counts of run 3"] * ("title" in quirks) + lines[:2] + [""] * ("blank" in quirks) + lines[2:]
    data = newline.join(lines).encode("utf-8-sig" if "bom" in quirks else "utf-8")
    path = tmp_path_factory.mktemp("table") / ("counts.csv.gz" if "gzip" in quirks else "counts.csv")
    path.write_bytes(gzip.compress(data) if "gzip" in quirks else data)
    assert read_counts(path).to_df().to_dict() == table.to_dict()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (",a,b\nx,1,2\ny,3,4\n", "cells or genes"),
        (",a,b\nx,1,2\ny,,4\n", 'row "y", column "a"'),
        (";a;b\nx;1;2\ny;1.000;4\n", "plain digits"),
    ],
)
def test_an_ambiguous_count_table_is_refused(tmp_path, text, words):
    (path := tmp_path / "counts.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        read_counts(path)


def test_a_spreadsheet_s_totals_are_not_genes_or_cells(tmp_path):
    (path := tmp_path / "counts.csv").write_text(",a,b,Total\nCD4,1,2,3\nCD8A,0,4,4\nTOTAL,1,6,7\n")
    assert recallx.read_counts(path, cells_in="columns").to_df().to_dict("list") == {"CD4": [1, 2], "CD8A": [0, 4]}


def test_metadata_is_matched_by_barcode_and_typed(tmp_path):
    (path := tmp_path / "cells.csv").write_text("Donor,Cell,Keep,Size\n007,b,TRUE,2\n07,a,false,\n")
    table = read_metadata(path, pd.Index(["a", "b", "c"]), ["donor"]).astype(object)
    assert table.where(table.notna(), None).to_dict("list") == {
        "donor": ["07", "007", None],
        "Keep": [False, True, None],
        "Size": [None, 2, None],
    }


def test_names_cannot_become_formulas(tmp_path):
    table = pd.DataFrame(
        {"=head": ["+1", "a=b", None], "value": [-1.5, 0, 1]}, pd.Index(["=A1", "@x", "-y"], name="gene")
    )
    write_csv(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "gene,'=head,value\n'=A1,'+1,-1.5\n'@x,a=b,0.0\n'-y,,1.0\n"


@pytest.mark.parametrize("store", [sp.csr_matrix, sp.csc_matrix])
def test_more_non_zeros_than_r_can_hold_are_refused_unread(cells, tmp_path, store):
    ad.AnnData(store(cells[0].X)).write_h5ad(path := tmp_path / "huge.h5ad", compression="gzip")
    with h5py.File(path, "a") as file:
        del file["X/data"], file["X/indices"]
        file["X"].create_dataset("data", (2**31,), "f4", chunks=True, fillvalue=1)
    with pytest.raises(InputError, match=r"at most 2,147,483,647\. Convert a subset"):
        objects.seurat_parts(path)


def test_the_non_zeros_of_a_dense_matrix_are_counted_for_r(monkeypatch):
    monkeypatch.setattr(objects, "MOST_NON_ZEROS", 1000)
    assert objects.seurat_parts(ad.AnnData(np.eye(1000)))["p"].max() == 1000
    with pytest.raises(InputError, match="at most 1,000"):
        objects.seurat_parts(ad.AnnData(np.eye(1001)))


def test_a_backed_file_without_x_is_read_from_its_counts_layer(cells, tmp_path):
    ad.AnnData(obs=cells[0].obs, var=cells[0].var, layers={"counts": cells[0].X}).write_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(cluster(ad.read_h5ad(tmp_path / "cells.h5ad", "r")).W, cells[1].W)


@pytest.mark.parametrize("version", [2, 3])
def test_cell_rangers_h5_layouts(cells, tmp_path, version):
    counts, ids = cells[0].X, [f"ENSG{number:011}" for number in range(cells[0].n_vars)]
    features = {"genes": ids, "gene_names": cells[0].var_names}
    if version == 3:
        kinds = ["Gene Expression"] * (len(ids) - 1) + ["Antibody Capture"]
        features = {"features/id": ids, "features/name": cells[0].var_names, "features/feature_type": kinds}
    with h5py.File(tmp_path / "matrix.h5", "w") as file:
        group = file.create_group("matrix" if version == 3 else "GRCh38")
        group.update(data=counts.data, indices=counts.indices, indptr=counts.indptr, shape=counts.shape[::-1])
        group.update(
            {name: np.array(list(text), "S") for name, text in (features | {"barcodes": cells[0].obs_names}).items()}
        )
    found, genes = read_counts(tmp_path / "matrix.h5"), slice(-1 if version == 3 else None)
    assert found.to_df().equals(cells[0][:, genes].to_df())
    assert list(found.var["gene_ids"]) == ids[genes]


def test_the_layout_of_anndata_0_6(cells, tmp_path):
    """Its tables are record arrays, and nothing has an encoding."""
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = cells[0].X.toarray()
        for name, index in (("obs", cells[0].obs_names), ("var", cells[0].var_names)):
            file[name] = np.rec.fromarrays([np.array(list(index), "S")], names="index")
    np.testing.assert_array_equal(cluster(tmp_path / "old.h5ad").W, cells[1].W)
