"""A clone is a receptor within a person, whatever its ID says."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import recallx


def sequences(count, seed):
    """In frame, and without a stop codon."""
    codons = np.random.default_rng(seed).choice(["GCC", "AGC", "CTG", "GGA", "TAC", "CAG"], (count, 12))
    return np.array(["TGT" + "".join(row) for row in codons], object)


def cells_with(count=12, **columns):
    return ad.AnnData(obs=pd.DataFrame(columns, [f"cell{n}" for n in range(count)]))


def sizes(adata, contigs=None, **options):
    return recallx.label_expansion(adata, contigs, verbose=False, **options).iloc[:, 0].fillna(0).tolist()


def contigs_of(alpha, beta, **columns):
    names = [f"cell{n}" for n in range(len(alpha))]
    return pd.DataFrame(
        {"cell_id": names * 2, "locus": np.repeat(["TRA", "TRB"], len(names)), "junction": [*alpha, *beta], **columns}
    )


ALPHA, BETA = sequences(12, 0), sequences(12, 1)
TWO_RUNS = [f"clonotype{n}" for n in (1, 1, 2, 3, 4, 5)] * 2
RUN = np.repeat(["a", "b"], 6)
BY_RUN = [2, 2, 1, 1, 1, 1] * 2


@pytest.mark.parametrize("name", ["orig.ident", "gex:sample", "Sample_ID", "sample.name"])
def test_the_sample_is_found_under_its_usual_names(name):
    assert sizes(cells_with(**{name: RUN, "airr:clone_id": TWO_RUNS})) == BY_RUN


@pytest.mark.parametrize("person", ["patient", "gex:donor_id"])
def test_two_people_never_share_a_clone(person):
    assert sizes(cells_with(sample="tumour", clone_id=TWO_RUNS, **{person: RUN})) == BY_RUN


@pytest.mark.parametrize(
    "columns",
    [
        *({name: RUN} for name in ("batch", "patient", "Sample_Tag", "hash.ID", "participant_code")),
        {"orig.ident": "SeuratProject", "tissue": RUN},
        {"sample": "x", "lane": RUN},
    ],
)
def test_unclear_samples_are_refused(columns):
    adata = cells_with(raw_clonotype_id=TWO_RUNS, **columns)
    with pytest.raises(recallx.InputError, match=r"several .*`sample_key`"):
        sizes(adata)
    assert sizes(adata, sample_key=list(columns)[-1]) == BY_RUN


def numbered_runs(seed, sizes):
    """In each run the clones are numbered from 1 by size, and the barcodes are sorted."""
    rng, ids, barcodes = np.random.default_rng(seed), [], []
    for size in sizes:
        clones = pd.Series(np.where(rng.random(size) < 0.4, rng.geometric(0.03, size), 1000 + np.arange(size)))
        ids += list(1 + clones.value_counts().index.get_indexer(clones))
        barcodes += sorted("".join(row) + "-1" for row in rng.choice(list("ACGT"), (size, 16)))
    columns = {"clone_id": ids, "state": rng.integers(0, 4, len(ids)), "origin": np.repeat(range(len(sizes)), sizes)}
    return ad.AnnData(obs=pd.DataFrame(columns, barcodes))


@pytest.mark.parametrize("seed", range(3))
def test_ids_that_begin_again_show_runs_under_any_name_or_none(seed):
    adata = numbered_runs(seed, [400, 150])
    with pytest.raises(recallx.InputError, match='Judging by the column "origin"'):
        sizes(adata)
    del adata.obs["origin"]
    with pytest.raises(recallx.InputError, match="Judging by the order of the barcodes"):
        sizes(adata)
    one_run = numbered_runs(seed, [500])
    one_run = one_run[one_run.obs["state"].argsort(kind="stable").to_numpy()].copy()
    assert sizes(one_run) == one_run.obs.groupby("clone_id")["clone_id"].transform("size").tolist()


def test_barcodes_that_were_made_unique_show_pooled_runs():
    adata = cells_with(clone_id=TWO_RUNS)
    adata.obs_names = [f"{barcode}-1" for barcode in ALPHA[:11]] + [f"{ALPHA[0]}-1-1"]
    with pytest.raises(recallx.InputError, match="some barcodes occur twice"):
        sizes(adata)


@pytest.mark.parametrize(
    "word", ["No", "no TCR", "not_detected", "-", "NA_NA", "P1_None", "-1", "0", "unassigned", "FALSE"]
)
def test_placeholders_are_no_clone(word):
    ids, expected = TWO_RUNS[:6] + [word] * 6, BY_RUN[:6] + [0] * 6
    assert sizes(cells_with(clone_id=ids)) == expected
    assert sizes(cells_with(), pd.DataFrame({"barcode": cells_with().obs_names, "raw_clonotype_id": ids})) == expected


@pytest.mark.parametrize("ids", [[0, 0, 1], ["A", "A", "B"], ["CAVSDLEPF_NA", "CAVSDLEPF_NA", "NA_CASSLGQF"]])
def test_unusual_ids_are_still_clones(ids):
    assert sizes(cells_with(3, clone_id=ids)) == [2, 2, 1]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("has_junctions", [True, False])
def test_ids_of_single_chains_are_not_clones(direction, has_junctions):
    table = contigs_of(ALPHA[[0, 0, 0, 0, *range(4, 12)]], BETA[[0, 0, *range(2, 12)]])
    table["clone_id"] = 500 + direction * pd.factorize(table["junction"])[0]
    assert sizes(cells_with(), table if has_junctions else table.drop(columns="junction")) == [2, 2] + [1] * 10


def test_sequences_part_and_join_what_the_ids_do_not():
    own = [0, 0, *range(2, 11), 2]  # the runs share one receptor, under two IDs
    expected = [2, 2, 2] + [1] * 8 + [2]
    in_column = cells_with(clone_id=TWO_RUNS, CTnt=ALPHA[own] + "_" + BETA[own])
    for arguments in [(in_column,), (cells_with(), contigs_of(ALPHA[own], BETA[own], clone_id=TWO_RUNS * 2))]:
        with pytest.warns(recallx.RecallxWarning, match="5 clone IDs have receptors with no chain in common"):
            assert sizes(*arguments) == expected


def test_a_cell_that_lacks_a_chain_stays_in_its_clone():
    table = contigs_of(ALPHA[[0, 0, 0, 1]], BETA[[0, 0, 0, 1]], clone_id=[1, 1, 1, 2] * 2).drop(index=[0, 5])
    assert sizes(cells_with(4), table) == [3, 3, 3, 1]


@pytest.mark.parametrize(
    "columns",
    [
        {"CTstrict": ["TRAV1;TGT1_TRBV2;TGC1"] * 2 + ["IGH:Cluster.1.IGHV3-23_IGLC:Cluster.1.IGKV1-5"] * 2},
        {"CTaa": ["CAVSDLEPF_CASSLGQF"] * 2 + ["CARDYYGW_CQQYNSF"] * 2, "CTgene": ["TRAV1"] * 2 + ["IGHV1-2.NA"] * 2},
        {"airr:clone_id": [0, 0, 1, 1], "airr:receptor_type": ["TCR", "TCR", "BCR", "BCR"]},
        {"CTaa": ["CAVSDLEPF_CASSLGQF"] * 2 + ["NA_CASS*GQF"] * 2},
    ],
)
def test_b_cells_and_broken_receptors_in_columns_get_no_label(columns):
    assert sizes(cells_with(4, **columns)) == [2, 2, 0, 0]


@pytest.mark.parametrize(
    "fault",
    [
        {"junction": "TGTGCCTGAAGCTTC"},
        {"junction_aa": "CASS*GQF", "productive": "T"},
        {"junction_aa": "CASS_GQF"},
        {"stop_codon": "T"},
        {"vj_in_frame": "F"},
    ],
)
def test_a_chain_that_is_not_productive_does_not_part_a_clone(fault):
    table = contigs_of(ALPHA[[0, 0, 1]], BETA[[0, 0, 1]])
    extra = pd.DataFrame([{"cell_id": "cell0", "locus": "TRA", "junction": ALPHA[5]} | fault])
    table = pd.concat([table.assign(productive="T") if "productive" in fault else table, extra])
    assert sizes(cells_with(3), table) == [2, 2, 1]


def test_a_users_own_labels_are_never_replaced():
    adata = cells_with(sample=RUN, clone_id=TWO_RUNS, expansion="mine")
    with pytest.raises(recallx.InputError, match="another `key_added`"):
        sizes(adata)
    assert sizes(adata, key_added="tcr") == sizes(adata, key_added="tcr") == adata.obs["tcr_clone_id_size"].tolist()
    assert (adata.obs["expansion"] == "mine").all()
