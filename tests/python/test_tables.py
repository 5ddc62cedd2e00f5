"""Counts and metadata in delimited text, as people and programs write them."""

import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recallx
from recallx import InputError, RecallxWarning, read_counts
from recallx.data.merging import add_metadata
from recallx.data.sources import find_counts
from recallx.genes.identifiers import _table
from recallx.io.columns import typed
from recallx.io.metadata import read_metadata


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
        (";a;b\nx;1;2\ny;1.200;4\n", "plain digits"),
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


@pytest.mark.parametrize(
    "text",
    [
        pytest.param('"a" "b"\n"CD4" 1 2\n"CD8A" 0 4\n', id="write.table"),
        pytest.param("a b\nCD4 1 2\nCD8A 0 4\n", id="write.table without quotes"),
        pytest.param("a\tb\nCD4\t1\t2\nCD8A\t0\t4\n", id="write.table with tabs"),
        pytest.param(
            '# Program:featureCounts v2; Command:"featureCounts" "-a", "x.gtf"\n'
            "Geneid\tChr\tStart\tEnd\tStrand\tLength\ta\tb\n"
            "CD4\tchr12;chr12\t1;5\t4;9\t+;+\t700\t1\t2\nCD8A\t2\t10\t20\t-\t900\t0\t4\n",
            id="featureCounts",
        ),
        pytest.param(",a,b\nCD4,1,2\nCD8A,0,4\n__no_feature,9,9\n__ambiguous,3,3\n", id="HTSeq"),
        pytest.param(",a,b\nN_unmapped,9,9\nN_noFeature,3,3\nCD4,1,2\nCD8A,0,4\n", id="STAR"),
        pytest.param("#1.2\n2\t2\nName\tDescription\ta\tb\nCD4\tone\t1\t2\nCD8A\tna\t0\t4\n", id="GCT"),
        pytest.param("## run\n" * 60 + "#gene,a,b\nCD4,1,2\nCD8A,0,4\n", id="many comments"),
        pytest.param("Counts, run 3\n,a,b\nCD4,1,2\nCD8A,0,4\n", id="a title with a comma"),
        pytest.param(",T,T\ngene,a,b\nCD4,1,2\nCD8A,0,4\n", id="groups above the names"),
        pytest.param("gene,a,b\nkind,T,B\ncluster,3,7\nCD4,1,2\nCD8A,0,4\n", id="annotations below the names"),
        pytest.param(",gene,a,b\n0,CD4,1,2\n1,CD8A,0,4\n", id="numbered rows"),
        pytest.param("id,start_position,Length (bp),a,b\nCD4,5,700,1,2\nCD8A,9,900,0,4\n", id="BioMart"),
        pytest.param("cell,a,b\ngene,,\nCD4,1,2\nCD8A,0,4\n# the end\n", id="a heading and a last comment"),
        pytest.param("gene,a,b,\nCD4,1,2,\nCD8A,0,4,\n", id="a separator ends each line"),
    ],
)
def test_only_cells_and_genes_are_read(tmp_path, text):
    (path := tmp_path / "counts.txt").write_text(text)
    assert read_counts(path, cells_in="columns").to_df().to_dict() == {
        "CD4": {"a": 1, "b": 2},
        "CD8A": {"a": 0, "b": 4},
    }


def test_annotations_of_cells_become_metadata(tmp_path):
    (path := tmp_path / "counts.csv").write_text(",kind,nCount_RNA,CD4,CD8A\na,T,1,1,0\nb,B,6,2,4\n")
    cells = read_counts(path, cells_in="rows")
    assert list(cells.var_names) == ["CD4", "CD8A"]
    assert cells.obs.to_dict("list") == {"kind": ["T", "B"], "nCount_RNA": [1, 6]}


def test_totals_are_known_by_their_values_and_cells_keep_any_name(tmp_path):
    cells = ["sample_ACGTTG", "patient_1", "day 3", "plate_TTGACA"]
    counts = pd.DataFrame(np.arange(20).reshape(5, 4), list("VWXYZ"), cells)
    table = counts.assign(all4=counts.sum(axis=1))
    table.loc["Gesamt"] = table.sum()
    table.to_csv(path := tmp_path / "counts.csv")
    assert read_counts(path, cells_in="columns").to_df().T.to_dict() == counts.to_dict()


def test_no_gene_is_taken_for_an_annotation_or_an_antibody(tmp_path):
    symbols = [symbol for symbol in _table()["symbol"].unique() if symbol]
    pd.DataFrame({"a": 1}, symbols).to_csv(path := tmp_path / "counts.csv")
    assert list(find_counts(read_counts(path, cells_in="columns")).var.index) == symbols


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("CD3E\t5\t7\nCD4\t1\t2\nCD8A\t0\t4\n", "first row .* looks like counts"),
        ("CD3E\t5\nCD4\t1\nCD8A\t0\n", "first row .* looks like counts"),
        ("gene1\t5\ngene2\t1\n", "first row .* looks like counts"),
        (",GC,s1,s2,s3\nCD4,41,2,3,7\n", 'but for "GC"'),
        ("a,b,c\n1,2,3\n0,4,5\n", "first column .* looks like counts"),
        (f",{'A' * 16},{'C' * 16},{'G' * 16},mystery\nCD4,1,2,3,700\n", 'but for "mystery"'),
        (",a,b\nCD4,1,2\nCD8A,NA,NA\n", 'row "CD8A"'),
        (",a,b\nCD4,1,2\nCD8A,1\n", "Line 3"),
        ("Chr,a\nchr1,1\nchr1,2\nchr1,0\n", "keeps repeating"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, words):
    (path := tmp_path / "counts.txt").write_text(text)
    with pytest.raises(InputError, match=words):
        read_counts(path, cells_in="columns")


@pytest.fixture
def three_cells():
    obs = pd.DataFrame({"patient": pd.Categorical(["p", "p", None]), "age": [30, 30, 41]}, ["a", "b", "c"])
    return ad.AnnData(obs=obs)


def add(cells, tmp_path, text):
    (path := tmp_path / "cells.csv").write_text(text)
    add_metadata(cells, read_metadata(path, cells.obs_names), "The table")
    return cells.obs.astype(object).where(cells.obs.notna(), None).to_dict("list")


def test_a_table_fills_gaps_and_its_own_gaps_erase_nothing(three_cells, tmp_path):
    found = add(three_cells, tmp_path, "barcode,patient,age\nb,,30.0\nc,q,\n")
    assert found == {"patient": ["p", "p", "q"], "age": [30, 30, 41]}


def test_a_correction_keeps_the_earlier_values(three_cells, tmp_path):
    with pytest.warns(RecallxWarning, match="for 1 cell. The earlier values are in"):
        found = add(three_cells, tmp_path, "barcode,patient,age\na,7,31\n")
    assert (found["patient"], found["patient_original"]) == (["7", "p", None], ["p", "p", None])
    assert (found["age"], found["age_original"]) == ([31, 30, 41], [30, 30, 41])


@pytest.mark.parametrize(
    ("text", "words"),
    [("barcode,patient\na,x\nb,y\nc,z\n", 'replace the whole column "patient"'), ("a,x\nb,y\n", "Add a header")],
)
def test_metadata_that_would_lose_something_is_refused(three_cells, tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        add(three_cells, tmp_path, text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0,5|1200|2,25", [0.5, 1200, 2.25]),
        ("1,200.5|3", [1200.5, 3]),
        ("1.200,5|1 300", [1200.5, 1300]),
        ("1.125|2.250", [1.125, 2.25]),
        ("2|n/a|#N/A|1e3", [2, 1000]),
        ("3.1|3.10", ["3.1", "3.10"]),
        ("None|IFN|NA", ["None", "IFN"]),
    ],
)
def test_numbers_are_read_as_each_country_writes_them(text, values):
    assert typed(pd.Series(text.split("|"), dtype=object)).dropna().tolist() == values


@pytest.mark.parametrize("text", ["1,200", "1.200"])
def test_a_number_with_two_readings_stays_text(text):
    with pytest.warns(RecallxWarning, match="thousands or decimals"):
        assert typed(pd.Series([text, "31"], dtype=object)).tolist() == [text, "31"]


def test_typeset_numbers_are_numbers():
    assert list(typed(pd.Series(["\N{MINUS SIGN}1.5", "\N{FULLWIDTH DIGIT TWO}"]))) == [-1.5, 2]


@pytest.mark.parametrize("stray", ["(1.25)", "1.25-", "about 0.5", "<0.1", "#DIV/0!", "12 mg"])
def test_a_measurement_that_must_stay_text_is_remarked_on(stray):
    with pytest.warns(RecallxWarning, match="read as text"):
        assert list(typed(pd.Series(["0.5", "3", stray]))) == ["0.5", "3", stray]
