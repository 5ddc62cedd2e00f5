#' Write a report, or the methods for a paper
#'
#' `WriteReport()` writes one HTML page, with no outside files, on the clustering and on any predicted expansion.
#' `MethodsParagraph()` gives the methods of both, with versions, settings and references.
#'
#' @inheritParams PlotTree
#' @param path The file to write.
#' @param sample The metadata column whose make-up is drawn. By default, the batch, or one with a usual name.
#' @param overwrite Replace a file that exists.
#' @return `WriteReport()` returns `path`, invisibly. `MethodsParagraph()` returns one string.
#' @examplesIf recallx:::python_is_chosen()
#' cells <- FindClustersRecall(SimulateCounts(300), verbose = FALSE)
#' WriteReport(cells, tempfile(fileext = ".html"))
#' cat(MethodsParagraph(cells))
#' @export
WriteReport <- function(seurat_obj, path, key = "recall_clusters", sample = NULL, reduction = NULL, overwrite = FALSE) {
  seurat_obj <- current_object(seurat_obj)
  reduction <- flat_reduction(seurat_obj, reduction)
  call_core(
    "write_report",
    adata = clustered_counts(seurat_obj, key, reduction, names(seurat_obj[[]]), names(seurat_obj@misc)), path = path,
    key = key, sample_key = sample, basis = reduction, overwrite = overwrite
  )
  invisible(path)
}

#' @rdname WriteReport
#' @export
MethodsParagraph <- function(seurat_obj, key = "recall_clusters") {
  seurat_obj <- current_object(seurat_obj)
  columns <- intersect(cluster_columns(key), names(seurat_obj@meta.data))
  call_core("methods_paragraph", result = metadata_only(seurat_obj, columns, names(seurat_obj@misc)), key = key)
}
