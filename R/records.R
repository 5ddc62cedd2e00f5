# What recallx keeps in an object: its records in `misc`, and the metadata columns that it wrote.

is_record <- function(value) {
  is.list(value) && !is.data.frame(value) && "format_version" %in% names(value)
}

as_clustering_record <- function(record, assay) {
  for (part in c("W", "gene_evidence", "knockoff_evidence")) {
    record[[part]] <- matrix(record[[part]], ncol = length(record$genes), dimnames = list(NULL, record$genes))
  }
  record$settings$assay <- assay
  structure(record, class = "recallx_record")
}

encode_records <- function(seurat_obj, keys) {
  encode_record(Filter(is_record, seurat_obj@misc[intersect(keys, names(seurat_obj@misc))]))
}

# Call it before the work. `argument`, if there is one, names these columns and their record.
check_writable <- function(seurat_obj, columns, argument = NULL) {
  uns <- lapply(seurat_obj@misc, function(value) if (is_record(value)) value["format_version"] else TRUE)
  uns$recallx <- seurat_obj@misc[["recallx"]]
  obs <- text_as_factors(seurat_obj@meta.data[intersect(columns, names(seurat_obj@meta.data))])
  call_core(
    "check_columns",
    obs = `rownames<-`(obs, NULL), uns = uns[nzchar(names(uns))], columns = as.list(columns), argument = argument
  )
}

# `columns` is a data frame or a named list, in the order of the cells.
write_columns <- function(seurat_obj, columns) {
  columns <- as.list(columns)[names(columns)]
  seurat_obj@meta.data[names(columns)] <- columns
  earlier <- Filter(is_record, seurat_obj@misc[intersect("recallx", names(seurat_obj@misc))])
  seurat_obj@misc$recallx <- call_core("note_columns", table = list2DF(columns), uns = earlier)
  seurat_obj
}
