"""Damaged matrices and stores are refused, and never reach a kernel."""

import shutil

import anndata as ad
import dask.array
import h5py
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import recallx
from recallx import InputError
from recallx.compute.blocks import regular_copy
from recallx.io.matrices import opened

CLEAN = recallx.simulate_t_cells(600, 100, depth=200)
CLEAN = ad.AnnData(CLEAN.X, CLEAN.obs[["patient"]], CLEAN.var)
JOBS = (recallx.predict_expansion, recallx.find_clusters)


def seeded(examples):
    return settings(derandomize=True, deadline=None, database=None, max_examples=examples)


@st.composite
def damaged_arrays(draw, kind):
    """The name of one of a compressed matrix's arrays, and values that do not fit the others."""
    matrix = kind(CLEAN.X)
    name = draw(st.sampled_from(["indices", "indices", "indptr", "indptr", "data"]))
    values = getattr(matrix, name).astype(np.int64)
    at = draw(st.integers(0, len(values) - 1))
    limit = matrix.nnz + 1 if name == "indptr" else matrix.shape[kind is sp.csr_matrix]
    harm = draw(st.sampled_from(["short", "long", "flat"] + ["stray", "stray", "one-based"] * (name != "data")))
    if harm == "stray":
        values[at] = draw(st.sampled_from([-1, -(2**31), limit, 2**30, 2**32 + 1]))
    changed = {"short": values[: at or -1], "long": np.append(values, 1), "flat": values[None], "one-based": values + 1}
    return kind, name, changed.get(harm, values)


DAMAGE = st.sampled_from([sp.csr_matrix, sp.csc_matrix]).flatmap(damaged_arrays)


@seeded(100)
@given(DAMAGE, st.sampled_from(JOBS), st.booleans())
def test_a_damaged_matrix_is_refused(damage, job, in_dask):
    kind, name, values = damage
    adata = ad.AnnData(kind(CLEAN.X).copy(), CLEAN.obs, CLEAN.var)
    matrix = adata.X
    if in_dask:
        adata.X = dask.array.from_delayed(dask.delayed(lambda: matrix)(), matrix.shape, meta=kind((0, 0)))
    setattr(matrix, name, values)
    with pytest.raises(InputError, match="damaged"):
        job(adata, verbose=False)


@pytest.fixture(scope="module")
def copy_of(tmp_path_factory):
    """A fresh store, and its root, open for writing."""
    folder = tmp_path_factory.mktemp("stores")

    def copy(kind, suffix):
        clean, path = folder / f"{kind.__name__}.{suffix}", tmp_path_factory.mktemp("copy") / f"cells.{suffix}"
        if not clean.exists():
            adata = ad.AnnData(kind(CLEAN.X), CLEAN.obs, CLEAN.var)
            adata.write_h5ad(clean) if suffix == "h5ad" else adata.write_zarr(clean, consolidate_metadata=False)
        (shutil.copy if suffix == "h5ad" else shutil.copytree)(clean, path)
        return path, h5py.File(path, "a") if suffix == "h5ad" else zarr.open_group(path, mode="a")

    return copy


def assert_refused(path, root, way):
    if isinstance(root, h5py.File):
        root.close()
    with pytest.raises(InputError):  # noqa: PT012
        if way == "load":
            recallx.read_counts(path)
        else:
            with opened(path, dask=way == "dask") as adata:
                recallx.predict_expansion(adata, verbose=False)


SUFFIXES, WAYS = st.sampled_from(["h5ad", "zarr"]), st.sampled_from(["stream", "stream", "load", "dask"])


@seeded(60)
@given(DAMAGE, SUFFIXES, WAYS)
def test_a_store_with_a_damaged_matrix_is_refused(copy_of, damage, suffix, way):
    kind, name, values = damage
    path, root = copy_of(kind, suffix)
    del root["X"][name]
    ad.io.write_elem(root["X"], name, values)
    assert_refused(path, root, way)


HARMS = {
    "few cells": lambda root: ad.io.write_elem(root, "obs", CLEAN.obs[:500]),
    "few genes": lambda root: ad.io.write_elem(root, "var", CLEAN.var[:99]),
    "short column": lambda root: ad.io.write_elem(root["var"], "effect", np.zeros(3)),
    "stray category": lambda root: ad.io.write_elem(root["obs/patient"], "codes", np.full(600, 99)),
    "other shape": lambda root: root["X"].attrs.update({"shape": [600, 101]}),
    "other encoding": lambda root: root["X"].attrs.update({"encoding-type": "coo_matrix"}),
    "turned": lambda root: root["X"].attrs.update({"encoding-type": "csc_matrix"}),
    "no shape": lambda root: root["X"].attrs.pop("shape"),
    "no encoding": lambda root: root["X"].attrs.pop("encoding-type"),
    "no obs": lambda root: root.__delitem__("obs"),
    "no names": lambda root: root.__delitem__("var/_index"),
    "no pointers": lambda root: root.__delitem__("X/indptr"),
    "dense and flat": lambda root: ad.io.write_elem(root, "X", np.ones(600)),
}


@seeded(50)
@given(st.sampled_from(list(HARMS)), SUFFIXES, WAYS)
def test_a_store_whose_parts_do_not_fit_is_refused(copy_of, harm, suffix, way):
    path, root = copy_of(sp.csr_matrix, suffix)
    HARMS[harm](root)
    assert_refused(path, root, way)


@pytest.mark.parametrize("part", ["X/data", "X/indices"])
def test_a_flipped_byte_in_a_gzipped_file_is_refused(tmp_path, part):
    CLEAN.write_h5ad(path := tmp_path / "cells.h5ad", compression="gzip")
    with h5py.File(path) as file:
        chunk = file[part].id.get_chunk_info(1)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 0xFF
    path.write_bytes(content)
    assert_refused(path, None, "stream")


@pytest.mark.parametrize("way", ["stream", "load"])
@pytest.mark.parametrize("part", ["X/data", "X/indices", "X/indptr", "obs/_index", "var/_index"])
@pytest.mark.parametrize("harm", ["lost", "cut"])
def test_a_zarr_store_that_was_not_copied_whole_is_refused(copy_of, part, harm, way):
    path, root = copy_of(sp.csr_matrix, "zarr")
    chunk = max(file for file in (path / part).rglob("*") if file.is_file() and file.name != "zarr.json")
    chunk.unlink() if harm == "lost" else chunk.write_bytes(chunk.read_bytes()[:20])
    assert_refused(path, root, way)


@seeded(300)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(-1, 6), st.sampled_from([1, 2, 3, 4, 0, -1, 0.5, np.inf])), max_size=3),
        max_size=4,
    )
)
def test_only_sorted_counts_pass_the_quick_check(cells):
    block = sp.csr_array((len(cells), 6))
    genes, block.data = np.array([pair for cell in cells for pair in cell], float).reshape(-1, 2).T.copy()
    block.indices, block.indptr = genes.astype(np.int32), np.cumsum([0, *map(len, cells)])
    rising = all([gene for gene, _ in cell] == sorted({gene for gene, _ in cell}) for cell in cells)
    sound = rising and set(genes) <= set(range(6)) and set(block.data) <= {1, 2, 3, 4}
    copy = regular_copy(block)
    assert (copy is not None) == sound
    assert copy is None or np.array_equal(copy.toarray(), block.toarray())
