#' Predict T-cell clonal expansion
#'
#' Predicts which T cells belong to expanded clones, from their raw counts alone (the scXpand method). Genes may be
#' named by symbol or Ensembl ID.
#'
#' @param seurat_obj A Seurat object with raw counts, or the path of an `.h5ad` file or Zarr store, which is streamed.
#' @param model A model, or whatever [LoadExpansionModel()] takes. `"gene_sets"` is small and built in;
#'   `"pan_cancer_autoencoder"` is the published model.
#' @param cells,idents The cells to score, by name, position or logical vector, or `"all"`; and the identities to
#'   score. By default, the cells that their own markers, or their neighbours', show to be T cells.
#' @param threshold Cells with a higher probability are called expanded.
#' @param min_overlap Refuse data with less than this share of the model's genes, weighted by their part in its
#'   score.
#' @param assay The assay of raw counts. By default `"RNA"`.
#' @param cores The number of threads. By default, every core.
#' @param verbose Show progress.
#' @param device For a network, a torch device such as `"cuda"`. By default the CPU, which needs no torch.
#' @param species `"mouse"` applies a human model to mouse genes, through their one-to-one orthologues.
#' @param key_added How the names of the columns and the record begin, so that two models' results can stand side by
#'   side. Columns that recallx did not write are never replaced.
#' @return The object, with the metadata columns `expansion_probability` and `expansion_prediction`, which are `NA` for
#'   cells that were not scored. `Misc(object, "expansion_prediction")` gives the model's name and checksum, the
#'   version, the choice of cells and the overlap of genes. For a path, a data frame of the two columns.
#' @examplesIf recallx:::python_is_chosen()
#' cells <- PredictExpansion(SimulateTCells(500, other_cells = 0.2))
#' table(cells$imputed_labels, cells$expansion_prediction, useNA = "ifany")
#' @export
PredictExpansion <- function(seurat_obj, model = "gene_sets", cells = NULL, idents = NULL, threshold = 0.5,
                             min_overlap = 0.5, assay = NULL, cores = NULL, verbose = TRUE, device = NULL,
                             species = "human", key_added = "expansion") {
  from_file <- is.character(seurat_obj)
  if (!from_file) {
    seurat_obj <- current_object(seurat_obj)
    columns <- call_core("columns_written", of = "predict_expansion", key_added = key_added)
    check_writable(seurat_obj, columns, "key_added")
  }
  cells <- chosen_cells(seurat_obj, cells, idents)
  if (!is.null(device) && !identical(device, "cpu")) {
    py_require("torch")
  }
  held <- hold_model(model, verbose)
  table <- call_core(
    "predict_expansion",
    data = for_expansion(seurat_obj, assay, held, columns = NULL), model = held,
    cells = cells, threshold = threshold, min_overlap = min_overlap, species = species, key_added = key_added,
    device = device, n_jobs = cores, verbose = verbose
  )
  if (from_file) {
    return(table)
  }
  seurat_obj <- write_columns(seurat_obj, table)
  record <- attributes(table)
  seurat_obj@misc[[names(table)[2]]] <- record[setdiff(names(record), c("names", "class", "row.names"))]
  log_command(seurat_obj, "PredictExpansion", counts_assay(seurat_obj, assay))
}

#' Explain each cell's score
#'
#' A gene's effect is what it adds to the cell's log-odds, beside the average training cell, by the model's own
#' arithmetic. So a gene can count by being absent.
#'
#' @inheritParams PredictExpansion
#' @param n_genes The number of genes for each cell.
#' @return A data frame by cell of `expansion_probability`, then `gene_1`, `effect_1`, `gene_2` and so on, strongest
#'   first, and `other_effects`, the sum over the remaining genes. All are `NA` for cells that were not scored.
#' @examplesIf recallx:::python_is_chosen()
#' head(ExplainExpansion(SimulateTCells(200), n_genes = 2))
#' @export
ExplainExpansion <- function(seurat_obj, model = "gene_sets", n_genes = 5, cells = NULL, idents = NULL,
                             min_overlap = 0.5, species = "human", assay = NULL, cores = NULL, verbose = TRUE) {
  held <- hold_model(model, verbose)
  call_core(
    "explain_expansion",
    data = for_expansion(seurat_obj, assay, held, columns = NULL), model = held, n_genes = n_genes,
    cells = chosen_cells(seurat_obj, cells, idents), min_overlap = min_overlap, species = species, n_jobs = cores,
    verbose = verbose
  )
}

chosen_cells <- function(seurat_obj, cells, idents) {
  if (is.character(seurat_obj)) {
    if (!is.null(idents)) {
      fail("`idents` needs a Seurat object. For a file, choose by name with `cells`.")
    }
    return(cells)
  }
  seurat_obj <- current_object(seurat_obj)
  names <- cells_of(seurat_obj)
  if (is.logical(cells) && length(cells) == length(names)) {
    cells <- which(cells)
  }
  if (is.numeric(cells)) {
    cells <- names[cells]
  }
  if (!is.null(idents)) {
    lapply(as.character(idents), check_choice, "idents", levels(seurat_obj@active.ident))
    others <- names[!idents_of(seurat_obj) %in% idents]
    cells <- setdiff(if (is.null(cells) || identical(cells, "all")) names else cells, others)
  }
  cells
}

#' Label expansion from T-cell receptors
#'
#' A cell is expanded if its clone is over 1.5 times the median size of its sample's distinct clones. A clone is a
#' receptor within a person: wherever there are sequences, the clones' IDs are checked against them.
#'
#' @inheritParams PredictExpansion
#' @param seurat_obj A Seurat object.
#' @param contigs 10x contig tables or AIRR tables: files, Cell Ranger folders or data frames, alone or in a vector or
#'   list, which may be named by sample. Barcodes may carry prefixes or suffixes on either side. Clone sizes count every
#'   cell in the table, including those that the object has lost to quality control.
#' @param clone_key Without `contigs`, the metadata column of the clones. By default the one that scRepertoire or scirpy
#'   left.
#' @param sample_key The metadata column of the samples, within which clones are counted. By default `sample` or
#'   `orig.ident`, or else each table or each prefix and suffix of the barcodes is a sample. Two values of a column
#'   `patient` or `donor` are never one sample.
#' @param key_added The column of the labels. Another name also goes before those of the two sizes.
#' @return The object, with the metadata columns `clone_id_size`, `median_clone_size` and `expansion`. They are `NA` for
#'   cells without a TCR.
#' @examplesIf recallx:::python_is_chosen()
#' table(LabelExpansion(SimulateTCells(500), clone_key = "clone_id")$expansion)
#' @export
LabelExpansion <- function(seurat_obj, contigs = NULL, clone_key = NULL, sample_key = NULL, verbose = TRUE,
                           key_added = "expansion") {
  seurat_obj <- current_object(seurat_obj)
  columns <- call_core("columns_written", of = "label_expansion", key_added = key_added)
  check_writable(seurat_obj, columns, "key_added")
  table <- call_core(
    "label_expansion",
    adata = metadata_only(seurat_obj, setdiff(names(seurat_obj@meta.data), columns)),
    contigs = if (is.character(contigs)) as.list(contigs) else contigs,
    clone_key = clone_key, sample_key = sample_key, key_added = key_added, verbose = verbose
  )
  seurat_obj <- write_columns(seurat_obj, table)
  log_command(seurat_obj, "LabelExpansion", DefaultAssay(seurat_obj))
}

#' Summarise expansion, predicted or measured
#'
#' @param seurat_obj An object from [PredictExpansion()] or [LabelExpansion()].
#' @param group.by Metadata columns, or `"ident"`. By default `sample` and `recall_clusters`, where they exist.
#' @param expansion_key The metadata column of probabilities or of labels. By default `expansion_probability`, or else
#'   `expansion`.
#' @return A data frame with a row for each group. Over its pooled `cells`: how many were `scored` or labelled, how many
#'   are `expanded`, their `expanded_share` and the `mean_probability`. Then the figures to report: the number of
#'   `replicates`, which are its patients or else its samples; the `estimate`, which is the mean of their shares or mean
#'   probabilities; and its 95% interval from `low` to `high`.
#' @seealso [CompareExpansion()]
#' @examplesIf recallx:::python_is_chosen()
#' SummarizeExpansion(PredictExpansion(SimulateTCells(500), verbose = FALSE), "tissue_type")
#' @export
SummarizeExpansion <- function(seurat_obj, group.by = NULL, expansion_key = NULL) {
  call_core(
    "summarize_expansion",
    data = metadata_with_idents(seurat_obj, group.by), groupby = group.by, expansion_key = expansion_key
  )
}

metadata_with_idents <- function(seurat_obj, group.by) {
  seurat_obj <- current_object(seurat_obj)
  if ("ident" %in% group.by) {
    seurat_obj@meta.data["ident"] <- labels_of(seurat_obj, "ident")
  }
  metadata_only(seurat_obj)
}

#' Evaluate a model of clonal expansion
#'
#' Compares a model's predictions with the labels of the cells that have one.
#'
#' @inheritParams PredictExpansion
#' @param label_key The metadata column of the labels: `"expanded"` and `"non-expanded"` in any letter case, logical,
#'   or 1 and 0.
#' @param strata The metadata columns to report by. By default `tissue_type` and `imputed_labels`, where they exist.
#' @param include_training By default the model's training cells, and all other cells of their patients, are left out.
#'   `"patients"` takes those other cells in, as when new patients bear old names. `TRUE` takes in all.
#' @param n_bootstrap How many times to resample the patients (`study` and `patient`) for the intervals.
#' @param seed The same seed gives the same result, in R and in Python.
#' @return A list of data frames. `metrics` has AUROC, AUPRC, F1, the Brier score, error rates and the calibration
#'   error, overall, for each stratum and as means over the strata. `intervals` has their 95% intervals, `curves` the
#'   points of the plots, and `predictions` each cell's probability and label.
#' @seealso [PlotROC()]
#' @examplesIf recallx:::python_is_chosen()
#' EvaluateExpansion(SimulateTCells(600))
#' @export
EvaluateExpansion <- function(seurat_obj, model = "gene_sets", label_key = "expansion", strata = NULL,
                              include_training = FALSE, threshold = 0.5, n_bootstrap = 200, min_overlap = 0.5,
                              assay = NULL, seed = 0, cores = NULL, verbose = TRUE, species = "human") {
  held <- hold_model(model, verbose)
  as_evaluation(call_core(
    "evaluate_expansion",
    data = for_expansion(seurat_obj, assay, held), model = held, label_key = label_key, strata = strata,
    include_training = include_training, threshold = threshold, n_bootstrap = n_bootstrap, min_overlap = min_overlap,
    species = species, seed = seed, n_jobs = cores, verbose = verbose
  ))
}

as_evaluation <- function(parts) {
  structure(parts, class = "recallx_evaluation")
}

#' @exportS3Method base::print
print.recallx_evaluation <- function(x, ...) {
  writeLines(x$description)
  invisible(x)
}

#' Simulate a cohort of T cells
#'
#' Larger clones lean towards an effector state, and each patient has a blood and a tumour sample. About 60 markers
#' carry their real symbols, so that the built-in models apply. The cells say nothing of accuracy on real ones.
#'
#' @param cells,genes,patients The size of the cohort.
#' @param ... `depth`, `effect`, `patient_sd` and `other_cells`, as in Python's `recallx.simulate_t_cells`.
#' @param seed The same seed gives the same cells, in R and in Python.
#' @return A Seurat object with every metadata column that [TrainExpansion()] can use, and `clone_id`.
#' @examplesIf recallx:::python_is_chosen()
#' table(SimulateTCells(300)$expansion)
#' @export
SimulateTCells <- function(cells = 2000, genes = 1000, patients = 12, ..., seed = 0) {
  AnnDataToSeurat(call_core("simulate_t_cells", cells = cells, genes = genes, patients = patients, ..., seed = seed))
}
