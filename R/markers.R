#' Find markers at a controlled false discovery rate
#'
#' Tests every expressed gene, on the labels as given. Knockoffs decide whether the split is more than a cut through
#' noise, and if it is not, no gene is selected. Unlike p-values, this holds for clusters that were found in the same
#' counts.
#'
#' @inheritParams FindClustersRecall
#' @param ident.1,ident.2 One or more labels each. Without `ident.2`, all other cells.
#' @param group.by The metadata column of the labels. By default, the identities.
#' @param redraw Ask the knockoffs, as is needed when the labels came from these counts. Turn it off for labels that
#'   did not, such as a sort gate.
#' @param all_genes Return every tested gene, and not only the selected ones.
#' @param n_top_genes How many variable features get knockoffs.
#' @param sample The metadata column of the donors. With it, each donor's cells are pooled and the donors are the
#'   replicates, as a comparison between conditions needs. The test is paired if most donors are on both sides.
#' @return A data frame by gene, with the raised markers first and each kind from the strongest: the calibrated
#'   evidence `W`, Seurat's `avg_log2FC`, `pct.1` and `pct.2`, and `selected`. `z`, `p_val` and `p_val_adj`
#'   (Bonferroni) are the usual rank-sum test's, and are too strong for labels that came from these counts. With
#'   `sample` they are the pooled test's, adjusted by Benjamini-Hochberg. The attribute `threshold` is the cut on `W`.
#' @examplesIf recallx:::python_is_chosen()
#' head(FindMarkersRecall(SimulateCounts(600), "group1", "group2", group.by = "truth"))
#' @export
FindMarkersRecall <- function(seurat_obj, ident.1, ident.2 = NULL, group.by = NULL, null_method = "ZIP", q = 0.05,
                              redraw = TRUE, all_genes = FALSE, n_top_genes = 2000, assay = NULL, batch = NULL,
                              seed = 0, cores = NULL, verbose = TRUE, sample = NULL) {
  seurat_obj <- current_object(seurat_obj)
  labels <- labels_of(seurat_obj, group.by)
  columns <- list(batch = batch, sample = sample)
  markers <- call_core(
    "find_markers",
    adata = for_clustering(seurat_obj, counts_assay(seurat_obj, assay), columns, labels = labels),
    groupby = names(labels), group = ident.1, reference = ident.2, null_method = null_method, q = q, redraw = redraw,
    all_genes = all_genes, n_top_genes = n_top_genes, batch_key = batch, sample_key = sample, seed = seed,
    n_jobs = cores, verbose = verbose
  )
  seurat_names <- c(
    log2_fold_change = "avg_log2FC", pct_group = "pct.1", pct_reference = "pct.2", p_value = "p_val",
    p_adjusted = "p_val_adj"
  )
  names(markers)[match(names(seurat_names), names(markers))] <- seurat_names
  markers
}

#' Find the markers of every cluster
#'
#' Tests each cluster against the rest, or each state against its siblings, as [FindMarkersRecall()] does.
#'
#' @inheritParams FindMarkersRecall
#' @param only.pos Keep only raised genes.
#' @param min.pct Keep only genes that are detected in this share of either side.
#' @param logfc.threshold Keep only genes whose log2 fold change is this large, either way.
#' @param within A metadata column of broader clusters. A cluster is then set against the others in its own, if it has
#'   any. For a `group.by` that ends in `_fine`, the default is the column without that ending.
#' @return A row for each marker, with the columns of Seurat's `FindAllMarkers()`, and with `W` and the `reference`.
#'   Each cluster's raised genes come first.
#' @examplesIf recallx:::python_is_chosen()
#' head(FindAllMarkersRecall(SimulateCounts(600), "truth", only.pos = TRUE))
#' @export
FindAllMarkersRecall <- function(seurat_obj, group.by = NULL, only.pos = FALSE, min.pct = 0.01, logfc.threshold = 0.1,
                                 within = NULL, null_method = "ZIP", q = 0.05, redraw = TRUE, n_top_genes = 2000,
                                 assay = NULL, batch = NULL, sample = NULL, seed = 0, cores = NULL, verbose = TRUE) {
  seurat_obj <- current_object(seurat_obj)
  labels <- labels_of(seurat_obj, group.by)
  types <- intersect(sub("_fine$", "", names(labels)), names(seurat_obj@meta.data))
  columns <- list(batch = batch, sample = sample, within = c(within, types))
  markers <- call_core(
    "find_all_markers",
    adata = for_clustering(seurat_obj, counts_assay(seurat_obj, assay), columns, labels = labels),
    groupby = names(labels), within = within, only_positive = only.pos, min_pct = min.pct,
    min_log2_fold_change = logfc.threshold, null_method = null_method, q = q, redraw = redraw,
    n_top_genes = n_top_genes, batch_key = batch, sample_key = sample, key_added = NULL, seed = seed, n_jobs = cores,
    verbose = verbose
  )
  seurat_names <- c(
    pvals = "p_val", logfoldchanges = "avg_log2FC", pct_nz_group = "pct.1", pct_nz_reference = "pct.2",
    pvals_adj = "p_val_adj", group = "cluster", names = "gene", W = "W", reference = "reference"
  )
  structure(markers[names(seurat_names)], names = unname(seurat_names), row.names = make.unique(markers$names))
}
