#' Convert between Seurat and AnnData
#'
#' The other functions convert for you. These two are for moving a whole object between R and Python. They carry
#' raw counts, cell and gene metadata (with factors and `NA`), identities, variable features, reductions and
#' recallx's records. Normalised layers, graphs and features that are not genes are left behind, and columns of other
#' classes, such as dates, become text.
#'
#' @param seurat_obj A Seurat object of any version. Layers split by sample are joined.
#' @param assay The assay of raw counts: by default `"RNA"`, or the default assay if there is none of that name.
#'   For `AnnDataToSeurat()`, the name to give it.
#' @param adata A Python AnnData object, or the path of a file or folder of counts. Several paths, a named list of
#'   them or the path of a sample sheet are joined into one object, with the column `sample`.
#' @param layer The layer of raw counts. By default the first of `X`, a `counts` layer and `.raw` that holds them.
#' @return `SeuratToAnnData()` returns a Python AnnData object, in which reduction `pca` is `obsm["X_pca"]` and the
#'   identities are `obs["active_ident"]`. `AnnDataToSeurat()` returns a Seurat object. Its identities are those, or the
#'   clusters that recallx has found since.
#' @examplesIf recallx:::python_is_chosen()
#' adata <- SeuratToAnnData(SeuratObject::pbmc_small)
#' AnnDataToSeurat(adata)
#' @export
SeuratToAnnData <- function(seurat_obj, assay = NULL) {
  seurat_obj <- current_object(seurat_obj)
  assay <- counts_assay(seurat_obj, assay)
  var <- gene_table(seurat_obj, assay)
  var$highly_variable_rank <- as.double(match(rownames(var), variable_genes(seurat_obj, assay)))
  var$highly_variable <- !is.na(var$highly_variable_rank)
  obs <- seurat_obj@meta.data
  obs$active_ident <- idents_of(seurat_obj)
  obsm <- lapply(names(seurat_obj@reductions), embedding_of, seurat_obj = seurat_obj)
  names(obsm) <- sprintf("X_%s", names(seurat_obj@reductions))
  details <- list(project = seurat_obj@project.name)
  if (length(obsm)) {
    details$reductions <- lapply(seurat_obj@reductions, reduction_details)
  }
  uns <- c(list(seurat = details), lapply(encode_records(seurat_obj, names(seurat_obj@misc)), as_kept_in_python))
  adata <- call_core("as_anndata", view = cross_bridge(seurat_obj, assay, obs, var, obsm = obsm, uns = uns))
  reticulate::r_to_py(adata, convert = FALSE)
}

reduction_details <- function(reduction) {
  details <- list(key = reduction@key, stdev = encode_column(reduction@stdev))
  if (nrow(reduction@feature.loadings)) {
    details$loadings <- unname(reduction@feature.loadings)
    details$genes <- encode_column(rownames(reduction@feature.loadings))
  }
  details
}

#' @rdname SeuratToAnnData
#' @export
AnnDataToSeurat <- function(adata, layer = NULL, assay = "RNA") {
  seurat_from_parts(call_core("seurat_parts", adata = adata, layer = layer, reword = identity), assay)
}

seurat_from_parts <- function(parts, assay = "RNA") {
  obs <- parts$obs
  genes <- seurat_names(rownames(parts$var))
  counts <- methods::new("dgCMatrix")
  for (name in c("x", "i", "p")) {
    methods::slot(counts, name, check = FALSE) <- `dim<-`(parts$slots$take(name), NULL)
  }
  counts@Dim <- c(length(genes), nrow(obs))
  counts@Dimnames <- list(genes, rownames(obs))
  seurat_obj <- seurat_around(counts, c(parts$seurat$project, "SeuratProject")[1], assay)
  made <- seurat_obj@meta.data[setdiff(names(seurat_obj@meta.data), names(obs))]
  seurat_obj@meta.data <- cbind(made, obs)
  if (!is.null(parts$identities)) {
    seurat_obj@active.ident <- structure(as.factor(parts$identities), names = rownames(obs))
  }
  seurat_obj@misc[names(parts$records)] <- lapply(parts$records, as_kept_in_r, assay)
  seurat_obj <- with_gene_table(seurat_obj, assay, `rownames<-`(parts$var, genes))
  for (key in names(parts$obsm)) {
    name <- sub("^X_", "", key)
    embedding <- `rownames<-`(parts$obsm[[key]], rownames(obs))
    seurat_obj[[name]] <- as_reduction(embedding, name, parts$seurat$reductions[[name]], assay)
  }
  seurat_obj
}

# A clustering's record names the place of its counts and of its embedding, and those have other names on each side.
as_kept_in_r <- function(record, assay) {
  if (is.null(record[["tree"]])) {
    return(record)
  }
  record$settings$layer <- NULL
  record$settings$use_rep <- if (!is.null(record$settings$use_rep)) sub("^X_", "", record$settings$use_rep)
  as_clustering_record(record, assay)
}

as_kept_in_python <- function(record) {
  if (!is.null(record[["tree"]]) && !is.null(record$settings$use_rep)) {
    record$settings$use_rep <- paste0("X_", record$settings$use_rep)
  }
  record
}

with_gene_table <- function(seurat_obj, assay, var) {
  rank <- if (is.null(var[["highly_variable_rank"]])) seq_len(nrow(var)) else var$highly_variable_rank
  chosen <- rownames(var)[order(rank)][var$highly_variable[order(rank)]]
  var <- var[setdiff(names(var), c("highly_variable", "highly_variable_rank"))]
  if (ncol(var)) {
    seurat_obj@assays[[assay]] <- SeuratObject::AddMetaData(seurat_obj[[assay]], var) # `[[<-` sums the counts again
  }
  if (length(chosen)) {
    SeuratObject::VariableFeatures(seurat_obj) <- chosen
  }
  seurat_obj
}

as_reduction <- function(embedding, name, details, assay) {
  key <- c(details$key, paste0(if (name == "pca") "PC" else gsub("[^[:alnum:]]", "", name), "_"))[1]
  colnames(embedding) <- paste0(key, seq_len(ncol(embedding)))
  loadings <- matrix(numeric(), 0, 0)
  if (identical(ncol(details$loadings), ncol(embedding))) {
    loadings <- `dimnames<-`(details$loadings, list(details$genes, colnames(embedding)))
  }
  SeuratObject::CreateDimReducObject(embedding, loadings, stdev = as.double(details$stdev), key = key, assay = assay)
}

#' Simulate a Seurat object with known groups
#'
#' Negative binomial counts, for examples and for trying the methods where the truth is known.
#'
#' @param cells,genes The size of the matrix.
#' @param groups The number of equal groups, or their relative sizes.
#' @param ... `depth`, `depth_sd`, `marker_share`, `log_fold`, `programmes`, `programme_sd`, `programme_skew`,
#'   `batches` and `batch_sd`, as in Python's `recallx.simulate_counts`.
#' @param seed The same seed gives the same cells, in R and in Python.
#' @return A Seurat object with the metadata columns `truth` and `batch`.
#' @examplesIf recallx:::python_is_chosen()
#' table(SimulateCounts(300, groups = c(3, 1))$truth)
#' @export
SimulateCounts <- function(cells = 1000, genes = 2000, groups = 3, ..., seed = 0) {
  AnnDataToSeurat(call_core("simulate_counts", cells = cells, genes = genes, groups = groups, ..., seed = seed))
}
