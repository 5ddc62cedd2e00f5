#' Plot the tests behind a clustering
#'
#' These plots need only the record that [FindClustersRecall()], [CheckClusters()] or [FindClustersCountsplit()]
#' stored in the object.
#'
#' * `PlotCalibrationPath()`: the number of clusters after each round or step.
#' * `PlotVerdicts()`: the verdict on each tested pair of types, with its number of markers. Blank pairs were not
#'   neighbours.
#' * `PlotW()`: W of every gene for one pair, with the threshold.
#' * `PlotKnockoffs()`: each gene's evidence against its knockoff's. Null genes fall evenly about the diagonal.
#'
#' @inheritParams PlotTree
#' @return A ggplot.
#' @examplesIf recallx:::python_is_chosen()
#' cells <- FindClustersRecall(SimulateCounts(300), verbose = FALSE)
#' PlotCalibrationPath(cells)
#' PlotVerdicts(cells)
#' PlotW(cells)
#' PlotKnockoffs(cells)
#' @export
PlotCalibrationPath <- function(seurat_obj, key = "recall_clusters") {
  history <- stored_record(seurat_obj, key)$history
  column <- intersect(c("step", "resolution", "k"), names(history))
  ticks <- if (column == "step") history$step else signif(history[[column]], 2)
  ggplot(history, aes(seq_along(ticks), .data$n_clusters)) +
    list(if (nrow(history) > 1) ggplot2::geom_line(colour = inks$blue), ggplot2::geom_point(colour = inks$blue)) +
    ggplot2::scale_x_continuous(breaks = seq_along(ticks), labels = ticks) +
    ggplot2::scale_y_continuous(limits = c(0, NA), breaks = function(limits) unique(round(pretty(limits)))) +
    labs(title = "Calibration path", x = tools::toTitleCase(column), y = "Clusters") +
    plain_theme(turn_names = nrow(history) > 10)
}

#' @rdname PlotCalibrationPath
#' @export
PlotVerdicts <- function(seurat_obj, key = "recall_clusters") {
  tiles <- figure("verdict_tiles", seurat_obj, key)
  names <- levels(tiles$x)
  ink <- ifelse(tiles$verdict == "distinct", "white", "black")
  counts <- ggplot2::geom_text(aes(label = .data$markers), colour = ink, size = min(3.5, 32 / length(names)))
  few <- any(nzchar(tiles$markers))
  ggplot(tiles, aes(.data$x, .data$y, fill = .data$verdict)) +
    list(ggplot2::geom_tile(colour = "white"), if (few) list(counts)) +
    list(if (nrow(tiles)) ggplot2::scale_fill_manual(values = verdict_inks)) +
    ggplot2::scale_x_discrete(limits = names) +
    ggplot2::scale_y_discrete(limits = rev(names)) +
    ggplot2::coord_fixed() +
    labs(title = if (few) "Verdicts and marker counts" else "Verdicts", x = NULL, y = NULL, fill = NULL) +
    plain_theme(turn_names = sum(nchar(names)) > 30) +
    ggplot2::theme(axis.text = ggplot2::element_text(size = min(9, max(240 / length(names), 5))))
}

#' @rdname PlotCalibrationPath
#' @export
PlotW <- function(seurat_obj, pair = NULL, key = "recall_clusters") {
  genes <- figure("pair_genes", seurat_obj, key, pair = pair)
  threshold <- attr(genes, "threshold")
  line <- ggplot2::geom_hline(yintercept = threshold, colour = inks$red, linetype = "dashed")
  gene_scatter(genes, aes(seq_along(.data$W), .data$W)) +
    list(if (is.finite(threshold)) list(line, labs(subtitle = sprintf("Threshold %.2f", threshold)))) +
    labs(x = "Genes, by rank", y = "W")
}

#' @rdname PlotCalibrationPath
#' @export
PlotKnockoffs <- function(seurat_obj, pair = NULL, key = "recall_clusters") {
  if (stored_record(seurat_obj, key)$strategy == "countsplit") {
    fail("Count splitting draws no knockoffs. Plot a result of FindClustersRecall().")
  }
  gene_scatter(figure("pair_genes", seurat_obj, key, pair = pair), aes(.data$knockoff, .data$real)) +
    ggplot2::geom_abline(linewidth = 0.3) +
    labs(x = "Knockoff, -log10 p", y = "Gene, -log10 p")
}

stored_record <- function(seurat_obj, key) {
  record <- current_object(seurat_obj)@misc[[key]]
  if (is.null(record$format_version)) {
    fail("`seurat_obj` has no clustering under `key` \"", key, "\". Run FindClustersRecall() first.")
  }
  record
}

gene_scatter <- function(genes, mapping) {
  ggplot(genes, mapping) +
    ggplot2::geom_point(aes(colour = .data$selected), size = 1) +
    ggplot2::scale_colour_manual(values = c("FALSE" = inks$grey, "TRUE" = inks$blue)) +
    labs(title = attr(genes, "title")) +
    plain_theme()
}
