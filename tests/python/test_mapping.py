"""New samples in a reference."""

import json

import anndata as ad
import numpy as np
import pytest
import safetensors.numpy

import recallx
from recallx.studies import mapping


@pytest.fixture(scope="module")
def _samples():
    """A reference, and a query from another batch at a third of the depth."""
    options = {"groups": 4, "batches": 2, "batch_sd": 0.4, "log_fold": 2.2, "marker_share": 0.04, "depth": 5000}
    cells = recallx.simulate_counts(1600, 1200, **options)
    reference, query = (cells[cells.obs["batch"] == name].copy() for name in ("batch1", "batch2"))
    query.X = np.random.default_rng(0).binomial(query.X.toarray().astype(int), 1 / 3)
    return query, reference


@pytest.fixture
def query(_samples):
    return _samples[0].copy()


@pytest.fixture
def reference(_samples):
    return _samples[1].copy()


def place(query, reference, groupby="truth", **options):
    return recallx.map_cells(query, reference, groupby, verbose=False, **options)


def right(query, mapped):
    return mapped.labels.astype(str) == query.obs["truth"].astype(str)


def test_cells_get_the_references_names_and_it_is_left_alone(query, reference):
    before = list(reference.obs.columns), list(reference.uns)
    mapped = place(query, reference)
    assert right(query, mapped).mean() > 0.98
    assert list(query.obs["mapped_clusters"]) == list(mapped.labels)
    assert query.obs["mapped_clusters_confidence"].between(0, 1).all()
    assert mapped.new.empty
    assert (list(reference.obs.columns), list(reference.uns)) == before


@pytest.mark.parametrize("sampled", [300, 8000])
def test_a_type_that_the_reference_lacks_is_new(query, reference, sampled, monkeypatch):
    monkeypatch.setattr(mapping, "_MOST_SAMPLED", sampled)
    mapped, absent = place(query, reference[reference.obs["truth"] != "group1"]), query.obs["truth"] == "group1"
    assert (mapped.fine_labels[absent] == "new.1").mean() > 0.95
    assert right(query, mapped)[~absent].mean() > 0.98
    [group] = mapped.new.itertuples()
    assert (group.verdict, group.n_cells) == ("distinct", (mapped.labels == "new").sum())
    folds = query[:, group.markers.split(", ")].varm["log_fold"]
    assert (folds[:, 0] > folds[:, int(group.nearest[-1]) - 1]).all()


def test_a_sample_of_one_type_keeps_it_or_is_new_as_a_whole(query, reference):
    sorted_cells = query[query.obs["truth"] == "group2"].copy()
    assert right(sorted_cells, place(sorted_cells, reference)).mean() > 0.98
    mapped = place(sorted_cells, reference[reference.obs["truth"] != "group2"])
    assert (mapped.labels == "new").all()
    assert list(mapped.new["verdict"]) == ["untested"]


def test_states_are_carried_over(query, reference):
    reference.obs["kind"] = np.where(reference.obs["truth"].isin(["group1", "group2"]), "T", reference.obs["truth"])
    reference.obs["kind_fine"] = reference.obs["truth"]
    mapped = place(query, reference, "kind")
    assert (mapped.fine_labels.astype(str) == query.obs["truth"]).mean() > 0.98
    assert set(mapped.labels[mapped.fine_labels == "group2"]) == {"T"}


def test_genes_are_matched_by_name_or_id_in_any_order(query, reference):
    expected = place(query, reference).labels
    ids = [f"ENSG{number:011d}" for number in range(query.n_vars)]
    reference.var["gene_ids"], query.var_names = ids, [f"{gene}.3" for gene in ids]
    shuffled = query[:, np.random.default_rng(0).permutation(query.n_vars)].copy()
    assert list(place(shuffled, reference).labels) == list(expected)
    assert right(query, place(query[:, :800].copy(), reference)).mean() > 0.95
    query.var_names = [f"other{number}" for number in range(query.n_vars)]
    with pytest.raises(recallx.InputError, match="The query has 0 of the reference's genes"):
        place(query, reference)


def test_a_saved_reference_holds_no_cells_and_gives_the_same(query, reference, tmp_path):
    recallx.find_clusters(reference, verbose=False)
    made, path = recallx.make_reference(reference, verbose=False), tmp_path / "atlas.safetensors"
    made.save(path)
    expected, found = (place(query, own, None) for own in (reference, path))
    assert found.fine_labels.equals(expected.fine_labels)
    assert found.confidence.equals(expected.confidence)
    tensors = safetensors.numpy.load_file(path)
    assert not any(reference.n_obs in tensor.shape for tensor in tensors.values())
    with pytest.raises(recallx.InputError, match="exists"):
        made.save(path)
    safetensors.numpy.save_file(tensors, path, {"recallx": json.dumps({"format_version": 9, "written_by": "9.0"})})
    with pytest.raises(recallx.InputError, match="Upgrade recallx"):
        place(query, path, None)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(recallx.InputError, match="cannot be read as a reference"):
        place(query, path, None)


@pytest.mark.parametrize("name", ["baron_human", "pbmc_3chem"])
def test_each_batch_of_a_real_study_finds_its_types_in_the_others(shared, name):
    cells = ad.read_h5ad(shared / "data" / "atlas" / f"{name}.h5ad")
    for batch in cells.obs["batch"].unique():
        query = cells[cells.obs["batch"] == batch].copy()
        assert right(query, place(query, cells[cells.obs["batch"] != batch])).mean() >= 0.9
