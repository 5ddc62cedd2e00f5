import os
import subprocess
import sys
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy
import scipy.io
import scipy.sparse as sp

import recallx
from recallx import InputError
from recallx.data import by_cell
from recallx.io.gzipped import quickly_sliced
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
    monkeypatch.setattr(by_cell, "_TRANSPOSED_AT_ONCE", 100_000)
    adata, path = ad.AnnData(store(cells[0].X), cells[0].obs, cells[0].var), tmp_path / "cells"
    if way == "layer":
        adata.layers["counts"] = adata.X
    if way == "raw":
        adata.raw = adata.copy()
    if way in ("layer", "raw"):
        adata.X = adata.X / 3
    adata.write_zarr(path) if way == "zarr" else adata.write_h5ad(path, compression="gzip" if way == "gzip" else None)
    np.testing.assert_array_equal(cluster(ad.read_h5ad(path, "r") if way == "backed" else path).W, cells[1].W)


@pytest.mark.parametrize("more", [{}, {"shuffle": True}, {"fletcher32": True}])
@pytest.mark.parametrize("kind", ["<f4", ">i4", "<u2", "<f8"])
def test_a_gzipped_vector_is_sliced_as_hdf5_slices_it(tmp_path, kind, more):
    values = np.random.default_rng(0).integers(0, 60_000, 1000).astype(kind)
    with h5py.File(tmp_path / "vector.h5", "w") as file:
        vector = quickly_sliced(file.create_dataset("x", data=values, chunks=64, compression="gzip", **more))
        for span in (slice(None), slice(5, 5), slice(64, 128), slice(63, 129), slice(70, 80), slice(990, 2000)):
            np.testing.assert_array_equal(vector[span], values[span])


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
        for name in ("data", "indices"):
            file["X"].create_dataset(name, (2**31,), "i4", chunks=True, fillvalue=1)
        pointers = np.append(file["X"].pop("indptr")[:-1], 2**31)
        file["X/indptr"] = pointers
    with pytest.raises(InputError, match=r"at most 2,147,483,647\. Convert a subset"):
        objects.seurat_parts(path)


def test_the_non_zeros_of_a_dense_matrix_are_counted_for_r(monkeypatch):
    monkeypatch.setattr(objects, "MOST_NON_ZEROS", 1000)
    assert objects.seurat_parts(ad.AnnData(np.eye(1000)))["slots"].take("p").max() == 1000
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


@pytest.mark.parametrize("name", ["out.csv", "out.h5ad"])
def test_a_full_disk_leaves_the_earlier_output_and_says_so(cells, tmp_path, name):
    """A limit on the size of files stands in for the disk."""
    cells[0].write_zarr(tmp_path / "cells.zarr")
    (tmp_path / name).write_text("earlier")
    code = f"""
import resource
from pathlib import Path
from recallx import read_counts
from recallx.io.atomic import replacing
from recallx.io.gzipped import quickly_sliced
from recallx.io.results import write_csv, write_h5ad
cells, path = read_counts("cells.zarr"), Path("{name}")
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    if path.suffix == ".csv":
        write_csv(cells.to_df(), path)
    else:
        with replacing(path) as scratch:
            write_h5ad(cells, scratch)
except OSError as fault:
    print(fault)"""
    environment = os.environ | {"PYTHONPATH": str(Path(recallx.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f'"{name}" was not written, as there is no room for it.')
    assert (tmp_path / name).read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"cells.zarr", name}


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (private := tmp_path / "private.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(private)
    write_csv(pd.DataFrame({"a": [1]}), link)
    assert (link.is_symlink(), private.read_text(), private.stat().st_mode & 0o777) == (True, "a\n1\n", 0o600)
