"""recallx demo."""

import recallx

from .job import Force, Report, Seed, job


def demo(report: Report = None, force: Force = False, seed: Seed = 0) -> None:
    """Cluster simulated blood cells, and predict the expansion of their T cells."""
    with job(locals()) as this:
        print("The first run compiles the kernels, which takes about a minute.")
        cells = recallx.simulate_t_cells(3000, 1500, 4, patient_sd=0, other_cells=0.3, seed=seed)
        clusters = recallx.find_clusters(cells, batch_key="tissue_type", seed=seed)
        table = cells.obs.groupby(["recall_clusters", "imputed_labels"], observed=False).size().unstack()
        print(f"\n{clusters}\n{table.rename_axis(index='cluster', columns='true type')}\n")
        predictions = recallx.predict_expansion(cells)
        evaluation = recallx.evaluate_expansion(cells, strata="imputed_labels", seed=seed, verbose=False)
        print(f"\n{evaluation}")
        this.write_report(
            lambda sections: [
                sections.cluster_section(clusters, cells),
                sections.prediction_section(cells, predictions.attrs),
                sections.evaluation_section(evaluation),
            ]
        )
        if report:
            print(f"\nThe report is in {report}")
