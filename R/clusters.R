#' Find the types and states that real genes support
#'
#' Clustering cells and then testing genes between the clusters uses the data twice, so even clusters cut out of
#' noise seem to have markers. This function gives artificial null genes (knockoffs) the same chance to shape the
#' clusters, and keeps two clusters apart only if real genes beat them. One run gives a tree: types, which have
#' markers and are discrete, and within them states, which have markers.
#'
#' It needs raw counts only. It uses the object's variable features if there are any, and finds them otherwise. Empty
#' droplets and very shallow cells shape no cluster. They are placed afterwards, or get `NA`.
#'
#' @param seurat_obj A Seurat object of any version. Its layers may be split.
#' @param resolution_start The resolution of the first Louvain or Leiden clustering. By default 3 for `"merge"`,
#'   which then joins the pieces, and 0.8 for `"resolution"` or with `keep_gradients`.
#' @param reduction_percentage The share by which each round of the `"resolution"` strategy lowers the resolution.
#' @param num_clusters_start The first number of clusters for k-means. Each round of the `"resolution"` strategy
#'   takes one fewer.
#' @param dims The components to use, such as `1:10`; one number means the first so many. By default `"merge"` takes
#'   those above the noise, from 40 (30 in small data) to 128, or all of `reduction`; `"resolution"` takes 10, or
#'   20 with a copula.
#' @param algorithm `"louvain"`, `"leiden"` or `"kmeans"`.
#' @param null_method The model of the knockoffs: `"ZIP"`, `"NB"`, `"ZIP-copula"` or `"NB-copula"`.
#' @param assay The assay of raw counts: by default `"RNA"`, even when SCT or an integrated assay is the default
#'   assay. Without an RNA assay, the default assay.
#' @param cores The number of threads. By default, every core. The result does not depend on it.
#' @param shared_memory_max Has nothing to limit, since threads share memory. It is here so that calls written for
#'   recall run unchanged.
#' @param verbose Show progress.
#' @param strategy `"merge"` finds types and states. `"resolution"` is the published recall procedure, which lowers one
#'   resolution until every pair has markers.
#' @param q The false discovery rate of the knockoff filter.
#' @param n_top_genes How many variable features to find, if the object has none.
#' @param reduction A reduction, such as `"harmony"`, to propose clusters from. Tests still use the counts.
#' @param batch A metadata column, or several, whose effect must not become clusters. Each combination is a batch.
#' @param covariates Likewise numeric columns, such as a cell-cycle score.
#' @param keep_gradients Count as types also the clusters that have markers but no gap, such as naive and memory T
#'   cells.
#' @param key_added The name of the metadata column and of the record.
#' @param seed The same data, arguments and seed give the same result as in Python. R's random state is not used.
#' @return The object, with the types in `Idents()` and in the metadata column `key_added`. The columns that add
#'   `_fine` and `_confidence` to that name have the states, such as `"3.1"`, and how firmly each cell belongs to its
#'   type, from 0 to 1. `Misc(seurat_obj, key_added)` has the record:
#'   * `tree`, a row for each node, with its `parent`, `n_cells` and the evidence for its split;
#'   * `clusters`, a row for each type and state, with its `flag` (empty, doublets, between or low_quality), top
#'     `markers`, `nearest` cluster and the `verdict` against it, `depth`, `mitochondrial` share and mix of batches;
#'   * `pairs`, a row for each tested pair, with its sizes, `n_markers`, `threshold`, `verdict` (distinct, gradient,
#'     confounded, noise or untested), `separation`, `link` and whether it is `confounded` with batch;
#'   * `markers`, the genes selected for each pair;
#'   * `W`, `gene_evidence` and `knockoff_evidence`, matrices of pairs by `genes`;
#'   * `strategy`, `settings` (with the final `resolution`), `warnings`, and `history`, a row for each round or step.
#' @examplesIf recallx:::python_is_chosen()
#' cells <- FindClustersRecall(SimulateCounts(600, groups = 3), null_method = "NB-copula")
#' table(cells$recall_clusters, cells$truth)
#' SeuratObject::Misc(cells, "recall_clusters")$clusters
#' @export
FindClustersRecall <- function(seurat_obj, resolution_start = NULL, reduction_percentage = 0.2,
                               num_clusters_start = 20, dims = NULL, algorithm = "louvain", null_method = "ZIP",
                               assay = NULL, cores = NULL, shared_memory_max = NULL, verbose = TRUE,
                               strategy = "merge", q = 0.05, n_top_genes = 2000, reduction = NULL, batch = NULL,
                               keep_gradients = FALSE, key_added = "recall_clusters", seed = 0, covariates = NULL) {
  seurat_obj <- current_object(seurat_obj)
  assay <- counts_assay(seurat_obj, assay)
  check_cluster_key(seurat_obj, key_added)
  result <- call_core(
    "find_clusters",
    adata = for_clustering(seurat_obj, assay, list(batch = batch, covariates = covariates), reduction),
    null_method = null_method, strategy = strategy, q = q, resolution_start = resolution_start,
    reduction_percentage = reduction_percentage, num_clusters_start = num_clusters_start, dims = dims,
    algorithm = algorithm, n_top_genes = n_top_genes, use_rep = reduction, batch_key = batch, covariates = covariates,
    keep_gradients = keep_gradients, key_added = key_added, seed = seed, n_jobs = cores, verbose = verbose
  )
  log_command(with_clusters(seurat_obj, result, key_added, assay), "FindClustersRecall", assay)
}

#' Find clusters by count splitting
#'
#' Thins the counts into two independent halves, clusters one, and lowers the resolution until the other half tells
#' every pair of clusters apart (Neufeld et al. 2022). It is the method that recall is compared with.
#'
#' @inheritParams FindClustersRecall
#' @param null_method `"NB"` or `"Poisson"`: the distribution under which the halves are independent.
#' @param q A pair differs if some gene's Bonferroni-adjusted rank-sum p-value is at most this.
#' @return The object, as from [FindClustersRecall()]. In the record, `W` is -log10 p.
#' @examplesIf recallx:::python_is_chosen()
#' table(FindClustersCountsplit(SimulateCounts(600, groups = 3))$countsplit_clusters)
#' @export
FindClustersCountsplit <- function(seurat_obj, resolution_start = 0.8, reduction_percentage = 0.2,
                                   num_clusters_start = 20, dims = NULL, algorithm = "louvain", null_method = "NB",
                                   assay = NULL, cores = NULL, shared_memory_max = NULL, verbose = TRUE, q = 0.05,
                                   n_top_genes = 2000, key_added = "countsplit_clusters", seed = 0) {
  seurat_obj <- current_object(seurat_obj)
  assay <- counts_assay(seurat_obj, assay)
  check_cluster_key(seurat_obj, key_added)
  result <- call_core(
    "find_clusters_countsplit",
    adata = for_clustering(seurat_obj, assay), null_method = null_method, q = q, resolution_start = resolution_start,
    reduction_percentage = reduction_percentage, num_clusters_start = num_clusters_start, dims = dims,
    algorithm = algorithm, n_top_genes = n_top_genes, key_added = key_added, seed = seed, n_jobs = cores,
    verbose = verbose
  )
  log_command(with_clusters(seurat_obj, result, key_added, assay), "FindClustersCountsplit", assay)
}

#' Test clusters that you already have
#'
#' Gives a verdict on each neighbouring pair of clusters, and merges those that fail. One weak cluster does not
#' affect the others. Clusters too small to test are left as they are. Where a cluster hides distinct groups, those
#' are its states.
#'
#' @inheritParams FindClustersRecall
#' @param group.by The metadata column of the clusters. By default, the identities.
#' @param reduction A reduction in which to find the neighbouring clusters.
#' @return The object, with merged labels such as `"1+4"` in the column `key_added`, and a record as from
#'   [FindClustersRecall()]. The identities stay as they were.
#' @examplesIf recallx:::python_is_chosen()
#' cells <- SimulateCounts(600, groups = 2)
#' cells$too_many <- paste0(cells$truth, c("a", "b"))
#' SeuratObject::Misc(CheckClusters(cells, "too_many"), "checked_clusters")$pairs
#' @export
CheckClusters <- function(seurat_obj, group.by = NULL, null_method = "ZIP", q = 0.05, dims = NULL, n_top_genes = 2000,
                          assay = NULL, reduction = NULL, batch = NULL, keep_gradients = FALSE,
                          key_added = "checked_clusters", seed = 0, cores = NULL, verbose = TRUE, covariates = NULL) {
  seurat_obj <- current_object(seurat_obj)
  assay <- counts_assay(seurat_obj, assay)
  check_cluster_key(seurat_obj, key_added)
  labels <- labels_of(seurat_obj, group.by)
  result <- call_core(
    "check_clusters",
    adata = for_clustering(seurat_obj, assay, list(batch = batch, covariates = covariates), reduction, labels),
    groupby = names(labels), null_method = null_method, q = q, dims = dims, n_top_genes = n_top_genes,
    use_rep = reduction, batch_key = batch, covariates = covariates, keep_gradients = keep_gradients,
    key_added = key_added, seed = seed, n_jobs = cores, verbose = verbose
  )
  log_command(with_clusters(seurat_obj, result, key_added, assay, idents = FALSE), "CheckClusters", assay)
}

cluster_columns <- function(key) {
  paste0(key, c("", "_fine", "_confidence"))
}

check_cluster_key <- function(seurat_obj, key) {
  columns <- if (is.character(key) && length(key) == 1) cluster_columns(key) else list(key)
  check_writable(seurat_obj, columns, "key_added")
}

with_clusters <- function(seurat_obj, result, key, assay, idents = TRUE) {
  seurat_obj <- write_columns(seurat_obj, result$columns)
  seurat_obj@misc[[key]] <- as_clustering_record(result$record, assay)
  if (idents) with_idents(seurat_obj, result$columns[[key]]) else seurat_obj
}

with_idents <- function(seurat_obj, labels) {
  seurat_obj@active.ident <- structure(labels, names = cells_of(seurat_obj))
  seurat_obj
}
