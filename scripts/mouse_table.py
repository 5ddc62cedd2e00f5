"""Write the table of one-to-one mouse orthologues that ships in the package.

    Rscript -e 'write.csv(subset(babelgene:::orthologs_df, taxon_id == 10090), "hcop.csv")'
    python scripts/mouse_table.py hcop.csv

The predictions are those of HGNC's HCOP, by way of babelgene 22.9 (MIT), which counts the databases behind each pair.
"""

import sys
from pathlib import Path

import pandas as pd

TABLE = Path(__file__).parents[1] / "python" / "recallx" / "genes" / "mouse.tsv.gz"
LEAST_SUPPORT = 5  # of 12 databases


def main(path: str) -> None:
    pairs = pd.read_csv(path).dropna(subset=["human_ensembl", "ensembl", "symbol"])
    kept = pairs["support_n"] >= LEAST_SUPPORT
    for side in ("human_ensembl", "ensembl"):  # each gene is the other's best match, with no tie
        kept &= pairs.groupby(side)["support_n"].rank(method="max", ascending=False) == 1
    table = pairs.loc[kept, ["ensembl", "symbol", "human_ensembl"]].set_axis(["id", "symbol", "human"], axis=1)
    table.sort_values("id").to_csv(TABLE, sep="\t", index=False, compression={"method": "gzip", "mtime": 0})


if __name__ == "__main__":
    main(*sys.argv[1:])
