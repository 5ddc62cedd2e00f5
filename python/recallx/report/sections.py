"""What the report shows of each result."""

from functools import partial
from typing import Any

import pandas as pd

from ..expansion.evaluate import Evaluation
from ..expansion.loading import BUILT_IN
from ..expansion.model import ExpansionModel
from ..expansion.predict import prediction_columns
from ..expansion.summary import USUAL_GROUPS, summarize_expansion
from ..pl import predictions
from ..progress import counted
from .clusters import cluster_section as cluster_section
from .clusters import marker_section as marker_section
from .page import Section


def prediction_section(adata: Any, record: dict[str, Any], groupby: list[str] | None = None) -> Section:
    summary = (
        f'The model "{record["model"]}" scored {counted(record["scored"], "cell")}. It left out '
        f"{record['not_t_cells']:,} without evidence of being T cells, and found {record['genes_found']:,} of its "
        f"{record['model_genes']:,} genes."
    )
    if record["model"] in BUILT_IN:
        summary += " The built-in models are small; the published pan-cancer models were trained on many more cells."
    probability, call = prediction_columns(record["key_added"])
    tables = {"Calls": adata.obs[call].value_counts(sort=False).rename_axis("call").reset_index(name="cells")}
    groupby = groupby or [name for name in USUAL_GROUPS if name in adata.obs]
    if not groupby:
        return Section("Predicted expansion", summary, tables=tables)
    plots = {
        "Blank groups have under 5 scored cells.": partial(
            predictions.expansion, adata, groupby[:2], expansion_key=probability
        )
    }
    return Section(
        "Predicted expansion",
        summary,
        plots,
        tables | {"By group": summarize_expansion(adata, groupby, expansion_key=probability)},
    )


def evaluation_section(evaluation: Evaluation) -> Section:
    overall = evaluation.metrics.loc["overall"]
    summary = f'"{evaluation.model}" has an AUROC of {overall["AUROC"]:.3f} on {overall["cells"]:,.0f} labelled cells.'
    draws = {
        "How well it ranks cells.": predictions.roc,
        "How many calls are right, for the share of expanded cells found.": predictions.precision_recall,
        "A calibrated model follows the diagonal.": predictions.calibration,
    }
    plots = {caption: partial(draw, evaluation) for caption, draw in draws.items() if len(evaluation.curves)}
    tables = {"Metrics": evaluation.metrics.reset_index(), "95% intervals over patients": evaluation.intervals}
    return Section("Evaluation", summary, plots, tables)


def model_section(model: ExpansionModel) -> Section:
    plots = {
        "Training stops when the validation patients stop improving.": partial(predictions.training_curve, model),
        "Red genes point to expansion.": partial(predictions.top_genes, model),
    }
    tables = {
        "On the validation patients, who also chose and calibrated the model": model.metrics.reset_index(),
        "Top genes": model.top_genes().reset_index(),
        "Model settings": pd.DataFrame({"setting": list(model.settings), "value": map(str, model.settings.values())}),
    }
    return Section("Model", f"{model}.", plots, tables | ({"Trials": model.trials} if len(model.trials) else {}))
