"""The core's messages in the command line's words."""

import re

_WORDS = {
    "`adata`": "The input",
    "`data`": "The input",
    "`query`": "The input",
    "`find_clusters`": "recallx cluster",
    "`check_clusters`": "recallx check",
    "`make_reference`": "recallx reference",
    "`X`": "X",
    " in `read_counts`": "",
    "`groupby`": "The column to group by",
    "`group`": "GROUP",
    "`reference`": "REFERENCE",
    "`contigs`": "CONTIGS",
    "`label_expansion`": "recallx label",
    "`predict_expansion`": "recallx predict",
    "`recalibrate_expansion`": "recallx recalibrate",
    '`include_training="patients"`': "--include-patients",
    "`condition_key`": "CONDITION",
    "`overwrite=True`": "--force",
    "`redraw=False`": "--no-redraw",
}


def in_options(text: str) -> str:
    for word, ours in _WORDS.items():
        text = text.replace(word, ours)

    def option(found: re.Match[str]) -> str:
        value = (found[2] or "").strip('"')
        return f"--{found[1].replace('_', '-')}" + (f" {value}" if value not in ("", "True") else "")

    return re.sub(r"`([a-z][a-z_0-9]*)(?:=([^`]*))?`", option, text)
