#' Load, save and inspect models of clonal expansion
#'
#' A model is a plain R list, so it survives [saveRDS()]. Its folder holds no pickles, and opens in Python too.
#'
#' @param model A model; `"gene_sets"` or `"baseline"`, which are built in; the name of a published model, which is
#'   downloaded once; or a folder or zip saved by recallx or trained by scxpand. No code in a model's files is ever
#'   run.
#' @param path The folder to write.
#' @param overwrite Replace a model that is already there.
#' @param n The number of genes.
#' @param verbose Say when a download starts.
#' @return
#' * `LoadExpansionModel()`: a model, with `name`, `kind`, `genes`, `settings`, `history`, `metrics` and `trials`.
#' * `SaveExpansionModel()`: `path`, invisibly.
#' * `ListExpansionModels()`: the known names, and whether each is `ready` without a download.
#' * `TopExpansionGenes()`: the genes that drive the predictions most, with their `symbol` and signed `effect`. That
#'   is the change in log-odds for one standard deviation of the gene, or for trees the gene's share of the gain.
#' @examplesIf recallx:::python_is_chosen()
#' ListExpansionModels()
#' folder <- SaveExpansionModel("gene_sets", tempfile())
#' TopExpansionGenes(LoadExpansionModel(folder), 5)
#' @export
LoadExpansionModel <- function(model, verbose = TRUE) {
  as_model(call_core("load_model", name_or_path = hold_model(model, verbose)))
}

#' @rdname LoadExpansionModel
#' @export
SaveExpansionModel <- function(model, path, overwrite = FALSE) {
  call_core("save_model", model = hold_model(model), path = path, overwrite = overwrite)
  invisible(path)
}

#' @rdname LoadExpansionModel
#' @export
ListExpansionModels <- function() {
  call_core("list_models")
}

#' @rdname LoadExpansionModel
#' @export
TopExpansionGenes <- function(model, n = 20) {
  call_core("model_genes", model = hold_model(model), n = n)
}

#' See cells as a model sees them
#'
#' Aligns the genes, scales each cell, takes log1p, then z-scores and clips, with the model's own statistics.
#'
#' @inheritParams PredictExpansion
#' @param seurat_obj A Seurat object with raw counts.
#' @return A dense matrix of cells by the model's genes, so give it few cells.
#' @examplesIf recallx:::python_is_chosen()
#' ExpansionInput(SimulateTCells(100))[1:3, 1:3]
#' @export
ExpansionInput <- function(seurat_obj, model = "gene_sets", assay = NULL) {
  seurat_obj <- current_object(seurat_obj)
  model <- LoadExpansionModel(model)
  values <- call_core("model_input", model = hold_model(model), data = for_expansion(seurat_obj, assay))
  `dimnames<-`(values, list(cells_of(seurat_obj), model$genes))
}

#' @exportS3Method base::print
print.recallx_model <- function(x, ...) {
  writeLines(x$description)
  invisible(x)
}

as_model <- function(parts) {
  structure(parts, class = "recallx_model")
}

# The Python model, for use within one call.
hold_model <- function(model, verbose = TRUE) {
  if (inherits(model, "recallx_model")) {
    model <- model$files
  } else if (!is.character(model) || length(model) != 1) {
    fail("`model` is a ", class(model)[1], ". Give a model, or the name or path of one.")
  }
  call_core("hold_model", model = model, verbose = verbose)$model
}
