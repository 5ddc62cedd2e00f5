#' Plot an evaluation
#'
#' ROC, precision-recall and calibration curves, of all cells and of each stratum.
#'
#' @param evaluation From [EvaluateExpansion()] or [CrossValidateExpansion()].
#' @param by One column of the strata, such as `"tissue_type"`. By default they are all crossed.
#' @return A ggplot.
#' @examplesIf recallx:::python_is_chosen()
#' evaluation <- EvaluateExpansion(SimulateTCells(600), verbose = FALSE)
#' PlotROC(evaluation)
#' PlotPrecisionRecall(evaluation, "tissue_type")
#' PlotCalibration(evaluation, "tissue_type")
#' @export
PlotROC <- function(evaluation, by = NULL) {
  plot_curves(evaluation, "roc", "AUROC", by) + labs(title = "ROC", x = "False positive rate", y = "True positive rate")
}

#' @rdname PlotROC
#' @export
PlotPrecisionRecall <- function(evaluation, by = NULL) {
  plot_curves(evaluation, "precision-recall", "AUPRC", by) +
    labs(title = "Precision and recall", x = "Recall", y = "Precision")
}

#' @rdname PlotROC
#' @export
PlotCalibration <- function(evaluation, by = NULL) {
  plot_curves(evaluation, "calibration", "calibration_error", by) +
    ggplot2::geom_point(size = 0.8) +
    labs(title = "Calibration", x = "Predicted probability", y = "Share expanded")
}

plot_curves <- function(evaluation, curve, metric, by) {
  if (!inherits(evaluation, "recallx_evaluation")) {
    fail("`evaluation` is a ", class(evaluation)[1], ". Give the result of EvaluateExpansion().")
  }
  points <- evaluation$curves[evaluation$curves$curve == curve, ]
  if (!nrow(points)) {
    fail("There are no curves, as all cells have the same label. Evaluate cells of both classes.")
  }
  strata <- setdiff(points$stratum, "overall")
  columns <- sub(": .*", "", strata)
  strata <- strata[columns == if (is.null(by)) rev(columns)[1] else check_choice(by, "by", unique(columns))]
  values <- evaluation$metrics[c(strata, "overall"), metric]
  names <- sprintf("%s (%.2f)", c(sub("^.*?: ", "", strata), "All cells"), values)
  points$stratum <- factor(points$stratum, c(strata, "overall"), names)
  named <- length(strata) <= 10
  colours <- rep_len(if (named) grDevices::palette.colors(10, "Tableau 10") else inks$grey, length(strata))
  ggplot(points[!is.na(points$stratum), ], aes(.data$x, .data$y, colour = .data$stratum)) +
    list(if (curve != "precision-recall") ggplot2::geom_abline(colour = inks$grey, linetype = "dotted")) +
    ggplot2::geom_path() +
    ggplot2::scale_colour_manual(
      sub("_", " ", metric),
      values = structure(c(colours, "black"), names = names), breaks = if (named) names else rev(names)[1]
    ) +
    ggplot2::coord_cartesian(c(0, 1), c(0, 1)) +
    plain_theme()
}

#' Plot a model of clonal expansion
#'
#' * `PlotTraining()`: the training loss and validation AUROC after each epoch or tree, and the step that was kept.
#' * `PlotTopGenes()`: the genes that drive the predictions most. Red ones point to expansion.
#'
#' @inheritParams LoadExpansionModel
#' @return A ggplot.
#' @examplesIf recallx:::python_is_chosen()
#' model <- TrainExpansion(SimulateTCells(600, 200), verbose = FALSE)
#' PlotTraining(model)
#' PlotTopGenes(model)
#' @export
PlotTraining <- function(model) {
  model <- LoadExpansionModel(model)
  history <- model$history
  if (!nrow(history)) {
    fail("The model \"", model$name, "\" has no training history. Give one from TrainExpansion().")
  }
  curves <- rep(c("Training loss", "Validation AUROC"), each = nrow(history))
  points <- data.frame(step = history$step, value = c(history$loss, history$AUROC), curve = curves)
  ggplot(points, aes(.data$step, .data$value, colour = .data$curve)) +
    ggplot2::geom_vline(xintercept = history$step[history$kept], colour = inks$grey, linetype = "dashed") +
    list(if (nrow(history) > 1) ggplot2::geom_line(), if (nrow(history) < 50) ggplot2::geom_point()) +
    ggplot2::scale_colour_manual(NULL, values = c(inks$red, inks$blue)) +
    ggplot2::scale_x_continuous(breaks = function(limits) unique(round(pretty(limits)))) +
    labs(title = "Training", x = if (model$kind == "lightgbm") "Tree" else "Epoch", y = NULL) +
    plain_theme()
}

#' @rdname PlotTraining
#' @export
PlotTopGenes <- function(model, n = 20) {
  model <- LoadExpansionModel(model)
  genes <- TopExpansionGenes(model, n)
  genes$gene <- factor(rownames(genes), rev(rownames(genes)))
  unit <- if (model$kind == "lightgbm") "Share of the gain, signed" else "Log-odds for one standard deviation"
  ggplot(genes, aes(.data$effect, .data$gene)) +
    ggplot2::geom_col(fill = ifelse(genes$effect > 0, inks$red, inks$blue)) +
    ggplot2::scale_y_discrete(labels = rev(genes$symbol)) +
    labs(title = "Top genes", x = unit, y = NULL) +
    plain_theme()
}

#' Plot expansion
#'
#' The `estimate` of [SummarizeExpansion()] by one metadata column, as bars with intervals, or by two, as tiles. Groups
#' with under 5 scored cells are blank.
#'
#' @inheritParams SummarizeExpansion
#' @return A ggplot.
#' @examplesIf recallx:::python_is_chosen()
#' PlotExpansion(PredictExpansion(SimulateTCells(600), verbose = FALSE), c("sample", "imputed_labels"))
#' @export
PlotExpansion <- function(seurat_obj, group.by = NULL, expansion_key = NULL) {
  table <- SummarizeExpansion(seurat_obj, group.by, expansion_key)
  keys <- names(table)[seq_len(match("scored", names(table)) - 2)]
  if (length(keys) > 2) {
    fail("`group.by` names ", length(keys), " columns. Give one or two.")
  }
  table[keys] <- lapply(table[keys], as.factor)
  table[table$scored < 5, c("estimate", "low", "high")] <- NA
  predicted <- !all(is.na(table$mean_probability))
  measure <- if (predicted) "Mean probability of expansion" else "Share expanded"
  layers <- if (length(keys) == 1) {
    list(
      ggplot2::geom_col(aes(y = .data$estimate), fill = inks$blue, na.rm = TRUE),
      ggplot2::geom_linerange(aes(ymin = .data$low, ymax = .data$high), na.rm = TRUE),
      ggplot2::scale_y_continuous(measure, limits = c(0, 1))
    )
  } else {
    tiles <- ggplot2::geom_tile(aes(y = .data[[keys[2]]], fill = .data$estimate))
    list(tiles, ggplot2::scale_fill_viridis_c(gsub(" ", "\n", measure), limits = c(0, 1), na.value = "white"))
  }
  ggplot(table, aes(.data[[keys[1]]])) +
    layers +
    labs(title = if (predicted) "Predicted expansion" else "Expansion") +
    plain_theme(turn_names = sum(nchar(levels(table[[1]]))) > 30)
}
