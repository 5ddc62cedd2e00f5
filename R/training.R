#' Train a model of clonal expansion
#'
#' Trains on the cells that have a label. Some patients are held out. They choose when to stop and help to calibrate the
#' probabilities, so the model's own `metrics` are a little optimistic: report [CrossValidateExpansion()], or
#' [EvaluateExpansion()] on new patients.
#'
#' @inheritParams EvaluateExpansion
#' @param kind `"logistic"`, `"svm"`, `"lightgbm"`, `"mlp"` or `"autoencoder"`. The last two need Python's torch.
#' @param ... Settings of the pipeline (`target_sum`, `log`, `zscore`, `clip`), of the augmentation (`mask_rate`,
#'   `noise_sd`, `soft_loss_beta`) and of the kind, such as `epochs`, `hidden`, `auxiliary`, `decoder` and `loss`.
#'   A model's `settings` lists all of its kind's.
#' @param split_by The metadata columns whose groups are never on both sides of the split. By default `patient`, with
#'   `study` if it exists.
#' @param validation The share of those groups to hold out, stratified by `cancer_type` if it exists; or their names,
#'   such as `"study1:patient4"`.
#' @param genes The model's genes, or `"all"`. By default, all but TCR segments and mitochondrial genes.
#' @param checkpoint For the networks, a file that is written after each epoch. The same call then resumes from it.
#' @param device For the networks, a torch device. By default a CUDA GPU if there is one.
#' @return A model, as from [LoadExpansionModel()].
#' @examplesIf recallx:::python_is_chosen()
#' model <- TrainExpansion(SimulateTCells(1000, 300))
#' model$metrics[, c("cells", "AUROC")]
#' @export
TrainExpansion <- function(seurat_obj, kind = "logistic", ..., label_key = "expansion", split_by = NULL,
                           validation = 0.2, genes = NULL, assay = NULL, checkpoint = NULL, device = NULL, seed = 0,
                           cores = NULL, verbose = TRUE) {
  as_model(call_training("train_expansion", environment(), checkpoint = checkpoint, ...))
}

#' Tune a model of clonal expansion
#'
#' Searches with Optuna for the settings that do best on the validation patients. The first trial is the defaults. The
#' search makes the model's own `metrics` optimistic, so judge it on new patients.
#'
#' @inheritParams TrainExpansion
#' @param ... Settings to hold fixed, as in [TrainExpansion()]. The kind's others are searched.
#' @param n_trials The number of trials in all, counting those already in `storage`.
#' @param storage A file, or the URL of a database, that keeps the trials. The same call then resumes, and several
#'   processes can share the search.
#' @return The best model, with its `trials`.
#' @examplesIf recallx:::python_is_chosen()
#' TuneExpansion(SimulateTCells(600, 200), n_trials = 3, verbose = FALSE)$trials
#' @export
TuneExpansion <- function(seurat_obj, kind = "logistic", ..., n_trials = 20, storage = NULL, label_key = "expansion",
                          split_by = NULL, validation = 0.2, genes = NULL, assay = NULL, device = NULL, seed = 0,
                          cores = NULL, verbose = TRUE) {
  py_require("optuna")
  as_model(call_training("tune_expansion", environment(), n_trials = n_trials, storage = storage, ...))
}

#' Cross-validate a model of clonal expansion
#'
#' Scores every labelled cell with a model that never saw its patient, or its study. Each fold repeats all of
#' [TrainExpansion()] on the other cells. Every metric is taken within each fold and then averaged, and the `metrics`
#' also have a row for each fold and each patient.
#'
#' @inheritParams TrainExpansion
#' @inheritParams EvaluateExpansion
#' @param leave_out The metadata columns whose groups are left out together, such as `"study"`. By default, those of
#'   `split_by`.
#' @param folds The number of folds, or of groups if there are fewer.
#' @return An evaluation, as from [EvaluateExpansion()].
#' @examplesIf recallx:::python_is_chosen()
#' CrossValidateExpansion(SimulateTCells(1000, 300), leave_out = "study", verbose = FALSE)
#' @export
CrossValidateExpansion <- function(seurat_obj, kind = "logistic", ..., leave_out = NULL, folds = 5,
                                   label_key = "expansion", split_by = NULL, validation = 0.2, genes = NULL,
                                   n_bootstrap = 200, assay = NULL, device = NULL, seed = 0, cores = NULL,
                                   verbose = TRUE) {
  as_evaluation(call_training(
    "cross_validate_expansion", environment(),
    leave_out = leave_out, folds = folds, n_bootstrap = n_bootstrap, ...
  ))
}

#' Recalibrate a model on your own labelled cells
#'
#' The share of expanded cells differs between tissues and with the number of cells sequenced, so a few samples with
#' TCRs can set the scale for the rest of a study. The ranking of cells stays as it was.
#'
#' @inheritParams EvaluateExpansion
#' @return A model, as from [LoadExpansionModel()]. [EvaluateExpansion()] counts these patients as its training ones.
#' @examplesIf recallx:::python_is_chosen()
#' RecalibrateExpansion(SimulateTCells(600))
#' @export
RecalibrateExpansion <- function(seurat_obj, model = "gene_sets", label_key = "expansion", include_training = FALSE,
                                 min_overlap = 0.5, species = "human", assay = NULL, cores = NULL, verbose = TRUE) {
  held <- hold_model(model, verbose)
  as_model(call_core(
    "recalibrate_expansion",
    data = for_expansion(seurat_obj, assay, held), model = held, label_key = label_key,
    include_training = include_training, min_overlap = min_overlap, species = species, n_jobs = cores, verbose = verbose
  ))
}

# `given` holds the arguments that the three functions share.
call_training <- function(job, given, ...) {
  if (!all(nzchar(names(list(named = 0, ...))))) {
    fail("Every argument after `kind` needs a name, as in `epochs = 20`.")
  }
  if (any(given$kind %in% c("mlp", "autoencoder"))) {
    py_require("torch")
  }
  call_core(
    job,
    data = for_expansion(given$seurat_obj, given$assay), kind = given$kind, label_key = given$label_key,
    split_by = given$split_by, validation = given$validation, genes = given$genes, device = given$device,
    seed = given$seed, n_jobs = given$cores, verbose = given$verbose, ...
  )
}
