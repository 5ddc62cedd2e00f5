#' Place new cells in a reference
#'
#' `MapCells()` gives the cells of a new sample the types and states of a clustered or annotated reference, which is
#' left as it is. Genes are matched by ID or name, and the sample's batch and depth are allowed for. Groups of cells
#' that fit no cluster are `"new"`. `SaveReference()` stores what that needs, without any cell's counts.
#'
#' @inheritParams FindClustersRecall
#' @param seurat_obj The new sample.
#' @param reference A Seurat object, or the path of a saved reference or of an `.h5ad` file.
#' @param group.by The reference's metadata column of labels. By default, `"recall_clusters"` if it has one, and
#'   otherwise its identities. States come from the column that adds `_fine` to that name, if there is one.
#' @param batch A metadata column of the new sample, or several. Each batch is aligned on its own.
#' @param path A file name that ends in `.safetensors`.
#' @param overwrite Replace a file that exists.
#' @return The object, with the types in `Idents()` and in the column `key_added`. The columns that add `_fine` and
#'   `_confidence` to that name have the states or the groups of new cells, and how firmly each cell belongs.
#'   `Misc(seurat_obj, key_added)$new` has each group of new cells, with its `nearest` cluster and the `verdict`
#'   against the sample's own cells of that cluster. `SaveReference()` returns `path`, invisibly.
#' @examplesIf recallx:::python_is_chosen()
#' cells <- SimulateCounts(900, groups = 3)
#' mapped <- MapCells(cells[, 601:900], cells[, 1:600], "truth")
#' table(mapped$mapped_clusters, mapped$truth)
#' @export
MapCells <- function(seurat_obj, reference, group.by = NULL, batch = NULL, assay = NULL, null_method = "ZIP", q = 0.05,
                     key_added = "mapped_clusters", seed = 0, cores = NULL, verbose = TRUE) {
  seurat_obj <- current_object(seurat_obj)
  assay <- counts_assay(seurat_obj, assay)
  check_cluster_key(seurat_obj, key_added)
  known <- if (is.character(reference)) list(adata = reference, groupby = group.by) else labelled(reference, group.by)
  result <- call_core(
    "map_cells",
    query = for_clustering(seurat_obj, assay, list(batch = batch)), reference = known$adata, groupby = known$groupby,
    batch_key = batch, null_method = null_method, q = q, key_added = key_added, seed = seed, n_jobs = cores,
    verbose = verbose, reword = function(text) in_r_words(gsub("`reference`", "the reference", text, fixed = TRUE))
  )
  seurat_obj <- with_idents(write_columns(seurat_obj, result$columns), result$columns[[key_added]])
  seurat_obj@misc[[key_added]] <- result$record
  reference <- if (is.character(reference)) reference # the log must not hold a whole object
  log_command(seurat_obj, "MapCells", assay)
}

#' @rdname MapCells
#' @export
SaveReference <- function(reference, path, group.by = NULL, overwrite = FALSE, cores = NULL, verbose = TRUE) {
  known <- labelled(reference, group.by)
  call_core(
    "save_reference",
    adata = known$adata, groupby = known$groupby, path = path, overwrite = overwrite, n_jobs = cores, verbose = verbose
  )
  invisible(path)
}

labelled <- function(reference, group.by) {
  reference <- current_object(reference)
  columns <- names(reference@meta.data)
  clustered <- is.null(group.by) && "recall_clusters" %in% columns
  labels <- labels_of(reference, if (clustered) "recall_clusters" else group.by)
  states <- list(group.by = intersect(paste0(names(labels), "_fine"), columns))
  adata <- for_clustering(reference, counts_assay(reference, NULL), states, labels = labels)
  list(adata = adata, groupby = names(labels))
}
