import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recallx
from recallx.io.contigs import read_contigs

# The median of the distinct clones is 2 in A, where that of the cells would be 4, and 1 in B.
SIZES = {"A": [1, 1, 2, 2, 3, 4, 9], "B": [1, 1, 1, 2, 5]}
SHARED_BARCODE = "ACGTACGTACGTACGT"


def contigs_of(sample):
    clones = np.repeat(np.arange(len(SIZES[sample])), SIZES[sample])
    barcodes = ["".join(row) for row in np.random.default_rng(ord(sample)).choice(list("ACGT"), (len(clones), 16))]
    cells = pd.DataFrame(
        {"barcode": [f"{x}-1" for x in [SHARED_BARCODE, *barcodes[1:]][:: -1 if sample == "B" else 1]]}
    )
    cells = cells.assign(raw_clonotype_id=[f"clonotype{n}" for n in clones], productive="True")
    return pd.concat(
        [cells.assign(chain=chain, cdr3_nt=[f"{chain}{n}" for n in clones]) for chain in ("TRA", "TRB")],
        ignore_index=True,
    )


TABLES = {sample: contigs_of(sample) for sample in SIZES}
EXPECTED = [
    [size, median] for sample, median in [("A", 2), ("B", 1)] for size in np.repeat(SIZES[sample], SIZES[sample])
]


def cells_named(pattern, **columns):
    rows = [(sample, barcode[:-2]) for sample, table in TABLES.items() for barcode in table["barcode"].unique()]
    names = [pattern.format(sample=sample, number=" AB".index(sample), barcode=barcode) for sample, barcode in rows]
    return ad.AnnData(obs=pd.DataFrame({name: [row[0] for row in rows] for name in columns}, names))


def label(adata, contigs=None, **options):
    return recallx.label_expansion(adata, contigs, verbose=False, **options)


def sizes(table):
    return table[["clone_id_size", "median_clone_size"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "pattern", ["{sample}_{barcode}", "{barcode}-{number}", "{barcode}-1_{number}", "x_{sample}:{barcode}-1"]
)
@pytest.mark.parametrize(
    "tables", [TABLES, list(TABLES.values())[::-1], pd.concat(TABLES, names=["sample"]).reset_index(0)]
)
def test_barcodes_match_through_prefixes_and_suffixes(pattern, tables):
    table = label(adata := cells_named(pattern), tables)
    assert sizes(table) == EXPECTED
    assert list(adata.obs["expansion"] == "expanded") == [size > 1.5 * median for size, median in EXPECTED]


def test_a_table_of_the_second_sample_does_not_label_the_first():
    table = label(cells_named("{barcode}-{number}"), TABLES["B"])
    assert table.iloc[:22].isna().all(axis=None)
    assert sizes(table)[22:] == EXPECTED[22:]


def test_cells_lost_to_quality_control_still_count_and_cells_without_a_tcr_stay_unlabelled():
    tables = TABLES | {
        "A": TABLES["A"].assign(productive=lambda x: np.where(x["raw_clonotype_id"] == "clonotype4", "False", "True"))
    }
    table = label(cells_named("{sample}_{barcode}", sample=1)[:15].copy(), {"A": tables["A"]})
    assert table["clone_id_size"].fillna(0).tolist() == [1, 1, 2, 2, 2, 2, 0, 0, 0, 4, 4, 4, 4, 9, 9]
    assert table["expansion"].isna().sum() == 3


def test_airr_tables_of_one_chain_each_are_joined():
    names = {"barcode": "cell_id", "chain": "locus", "cdr3_nt": "junction"}
    airr = TABLES["A"].rename(columns=names).drop(columns="raw_clonotype_id").assign(productive="T")
    airr.loc[airr["locus"] == "TRA", "junction"] = "the same in every clone"
    assert (
        sizes(label(cells_named("{sample}_{barcode}")[:22].copy(), [part for _, part in airr.groupby("locus")]))
        == EXPECTED[:22]
    )


def test_clones_of_two_runs_of_one_sample_are_joined_by_sequence():
    adata = cells_named("{barcode}-{number}")
    adata.obs["sample"] = "one"
    other = TABLES["B"].assign(raw_clonotype_id=lambda x: x["raw_clonotype_id"].str.replace("4", "6"))
    assert label(adata, [TABLES["A"], other])["clone_id_size"].iloc[[0, 21, -1]].tolist() == [2, 9, 8]


def test_barcodes_that_are_numbers_go_by_sample():
    tables = {sample: table.assign(barcode=pd.factorize(table["barcode"])[0]) for sample, table in TABLES.items()}
    adata = cells_named("{sample}{barcode}", sample=1)
    adata.obs_names = [f"{sample}_{n}" for sample, sizes in SIZES.items() for n in range(sum(sizes))]
    assert sizes(label(adata, tables)) == EXPECTED


@pytest.mark.parametrize("column", ["clone_id", "CTstrict"])
@pytest.mark.parametrize("columns", [{}, {"sample": 1}])
def test_a_column_of_clones(column, columns):
    adata = cells_named("{sample}_{barcode}-1", **columns)
    adata.obs[column] = [
        clone for table in TABLES.values() for clone in table.query("chain == 'TRA'")["raw_clonotype_id"]
    ]
    assert sizes(label(adata)) == EXPECTED
    adata.obs.loc[adata.obs_names[:2], column] = [None, "NA"]
    assert label(adata)["expansion"].isna().sum() == 2


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(",\t;"),
    st.sampled_from(["\n", "\r\n"]),
    st.sets(st.sampled_from(["gzip", "bom", "blank", "title", "upper"])),
)
def test_a_contig_table_is_the_same_however_it_was_saved(tmp_path_factory, separator, newline, quirks):
    table = TABLES["A"].assign(productive="TRUE").rename(columns=str.upper) if "upper" in quirks else TABLES["A"]
    lines = ["Contigs of run 3"] * ("title" in quirks) + table.to_csv(sep=separator, index=False).splitlines()
    content = (newline * (1 + ("blank" in quirks))).join(lines).encode("utf-8-sig" if "bom" in quirks else "utf-8")
    path = tmp_path_factory.mktemp("contigs") / ("table.csv.gz" if "gzip" in quirks else "table.csv")
    path.write_bytes(gzip.compress(content) if "gzip" in quirks else content)
    pd.testing.assert_frame_equal(read_contigs(path), read_contigs(TABLES["A"]))


@pytest.mark.parametrize(
    ("contigs", "words"),
    [
        (TABLES["A"].assign(barcode=lambda x: x["barcode"].str[::-1]), "do not match the cells"),
        (TABLES["A"].assign(chain="IGH"), "not the BCR one"),
        (TABLES["A"][["barcode"]], "not a table of contigs"),
        ([TABLES["A"], TABLES["A"]], "several cells or several tables"),
        (None, "no column of clones"),
    ],
)
def test_mistakes_are_named_and_write_nothing(contigs, words):
    with pytest.raises(recallx.InputError, match=words):
        label(adata := cells_named("{sample}_{barcode}"), contigs)
    assert "expansion" not in adata.obs


def test_the_skin_labels_are_reproduced(shared):
    adata = ad.read_h5ad(shared / "data" / "tcr_combined.h5ad")
    expected, skin = adata.obs.copy(), adata.obs["study"] == "GSE169440_skin"
    adata.obs = adata.obs[["sample", "patient"]]
    table = label(adata, sorted((shared / "data" / "formats" / "vdj").glob("skin_*")))
    assert (table["expansion"].astype(str) == expected["expansion"].astype(str))[skin].mean() >= 0.99
    assert table["expansion"][~skin].isna().all()


def test_real_cell_ranger_and_airr_files(shared):
    folder = shared / "data" / "formats" / "10x" / "cellranger6_multi"
    tables = [next(folder.glob(f"vdj_t/*{name}*")) for name in ("filtered_contig_annotations", "airr")]
    adata = ad.AnnData(obs=pd.DataFrame(index=pd.Index(read_contigs(folder)["barcode"].unique())))
    first, second = (label(adata, table) for table in tables)
    assert first["expansion"].notna().mean() > 0.9
    pd.testing.assert_frame_equal(first, second)
    for path in (shared / "data" / "formats" / "vdj").glob("rearrangement_*"):
        assert (read_contigs(path)["junction"] != "").all()
