#' Find markers at a controlled false discovery rate
#'
#' Selects the variable features that tell two groups apart better than their knockoffs do. Unlike p-values, this
#' holds for clusters that were found in the same counts.
#'
#' @inheritParams FindClustersRecall
#' @param ident.1,ident.2 One or more labels each. Without `ident.2`, all other cells.
#' @param group.by The metadata column of the labels. By default, the identities.
#' @param redraw Draw the split again from genes and knockoffs together, as is needed when the labels came from these
#'   counts. Turn it off for labels that did not, such as a treatment.
#' @param all_genes Return every tested gene, and not only the selected ones.
#' @return A data frame by gene, strongest first, with `W`, Seurat's `avg_log2FC`, `pct.1` and `pct.2`, and
#'   `selected`. `p_val` and `p_val_adj` (Bonferroni, over the tested genes) are the usual rank-sum test's, and are
#'   too small for labels that came from these counts. The attribute `threshold` is the cut on `W`.
#' @examplesIf recallx:::python_is_chosen()
#' head(FindMarkersRecall(SimulateCounts(600), "group1", "group2", group.by = "truth"))
#' @export
FindMarkersRecall <- function(seurat_obj, ident.1, ident.2 = NULL, group.by = NULL, null_method = "ZIP", q = 0.05,
                              redraw = TRUE, all_genes = FALSE, n_top_genes = 2000, assay = NULL, batch = NULL,
                              seed = 0, cores = NULL, verbose = TRUE) {
  seurat_obj <- current_object(seurat_obj)
  labels <- labels_of(seurat_obj, group.by)
  markers <- call_core(
    "find_markers",
    adata = for_clustering(seurat_obj, counts_assay(seurat_obj, assay), batch, labels = labels),
    groupby = names(labels), group = ident.1, reference = ident.2, null_method = null_method, q = q, redraw = redraw,
    all_genes = all_genes, n_top_genes = n_top_genes, batch_key = batch, seed = seed, n_jobs = cores, verbose = verbose
  )
  seurat_names <- c(
    log2_fold_change = "avg_log2FC", pct_group = "pct.1", pct_reference = "pct.2", p_value = "p_val",
    p_adjusted = "p_val_adj"
  )
  names(markers)[match(names(seurat_names), names(markers))] <- seurat_names
  markers
}
