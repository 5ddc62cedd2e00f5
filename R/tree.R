#' Cut the stored tree elsewhere
#'
#' Gives coarser or finer clusters without computing anything again. Every cut is made of splits that passed.
#'
#' @param seurat_obj A clustered Seurat object.
#' @param n_clusters How many clusters, from 1 to the number of fine ones. Types part first, and then states, the
#'   least linked first. By default, the types.
#' @param split One name or several. A type is replaced by its states, and a branch of several types by those types.
#' @param key The name of the record, such as `"checked_clusters"`.
#' @param key_added The new metadata column. By default, `key` followed by `_cut`.
#' @return The object, with the clusters in `Idents()` and in `key_added`. They have the names of their nodes: `"0+3"`
#'   holds the types 0 and 3.
#' @examplesIf recallx:::python_is_chosen()
#' cells <- FindClustersRecall(SimulateCounts(600, groups = 3), verbose = FALSE)
#' table(CutClusters(cells, 2)$recall_clusters_cut)
#' @export
CutClusters <- function(seurat_obj, n_clusters = NULL, split = NULL, key = "recall_clusters", key_added = NULL) {
  seurat_obj <- current_object(seurat_obj)
  key_added <- if (is.null(key_added)) paste0(key, "_cut") else key_added
  check_writable(seurat_obj, key_added, "key_added")
  labels <- call_core(
    "cut_clusters",
    adata = stored_clustering(seurat_obj, key), n_clusters = n_clusters, split = split, key = key, key_added = key_added
  )
  seurat_obj <- with_idents(write_columns(seurat_obj, structure(list(labels), names = key_added)), labels)
  log_command(seurat_obj, "CutClusters", DefaultAssay(seurat_obj))
}

#' Measure how well each cluster comes back
#'
#' Clusters again with the stored settings, each time with another seed and a random share of the cells. A cluster's
#' stability is its mean Jaccard overlap with the closest cluster of each run. Above 0.75 it is stable, and under 0.5
#' it dissolves.
#'
#' @inheritParams CutClusters
#' @inheritParams FindClustersRecall
#' @param n_runs The number of runs.
#' @param share The share of the cells in each.
#' @return The object, with `stability` in `Misc(seurat_obj, key)$clusters`.
#' @examplesIf recallx:::python_is_chosen()
#' cells <- FindClustersRecall(SimulateCounts(600, groups = 3), verbose = FALSE)
#' SeuratObject::Misc(ClusterStability(cells, n_runs = 2), "recall_clusters")$clusters$stability
#' @export
ClusterStability <- function(seurat_obj, key = "recall_clusters", n_runs = 5, share = 0.8, seed = 0, cores = NULL,
                             verbose = TRUE) {
  seurat_obj <- current_object(seurat_obj)
  seurat_obj@misc[[key]]$clusters$stability <- call_core(
    "stability",
    adata = clustered_counts(seurat_obj, key, seurat_obj@misc[[key]]$settings$use_rep), key = key, n_runs = n_runs,
    share = share, seed = seed, n_jobs = cores, verbose = verbose
  )
  log_command(seurat_obj, "ClusterStability", DefaultAssay(seurat_obj))
}

#' @exportS3Method base::print
print.recallx_record <- function(x, ...) {
  types <- x$clusters[x$clusters$level == "type", c("n_cells", "flag", "markers", "nearest", "verdict")]
  cat(sprintf(
    "A recallx clustering (strategy \"%s\", %s null): %d types and %d states.\n",
    x$strategy, x$settings$null_method, nrow(types), nrow(x$clusters) - nrow(types)
  ))
  types$markers <- strtrim(types$markers, 36)
  print(utils::head(types, 12))
  cat(if (nrow(types) > 12) "...", strwrap(paste("Parts:", toString(names(x)))), sep = "\n")
  invisible(x)
}

# The record and its columns, without counts.
stored_clustering <- function(seurat_obj, key, columns = NULL) {
  metadata_only(seurat_obj, intersect(c(cluster_columns(key), columns), names(seurat_obj@meta.data)), key)
}

# The record with all that it was made from.
clustered_counts <- function(seurat_obj, key, reduction = NULL, columns = NULL, records = key) {
  settings <- seurat_obj@misc[[key]]$settings
  columns <- intersect(c(cluster_columns(key), settings$batch_key, settings$covariates, columns), names(seurat_obj[[]]))
  assay <- counts_assay(seurat_obj, settings$assay)
  for_clustering(seurat_obj, assay, list(key = columns), reduction, records = records)
}
