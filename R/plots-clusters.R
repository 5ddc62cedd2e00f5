#' Plot a clustering
#'
#' These plots need only the record that [FindClustersRecall()], [CheckClusters()] or [FindClustersCountsplit()]
#' stored in the object.
#'
#' * `PlotCalibrationPath()`: the number of clusters after each round or step.
#' * `PlotVerdicts()`: the verdict on each tested pair, with its number of markers. Blank pairs were not neighbours.
#' * `PlotW()`: W of every gene for one pair, with the threshold.
#' * `PlotKnockoffs()`: each gene's evidence against its knockoff's. Null genes fall evenly about the diagonal.
#'
#' @param seurat_obj A clustered Seurat object.
#' @param pair The names of two clusters that were tested. By default, the closest call that stood.
#' @param key The name of the record, such as `"checked_clusters"`.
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
  pairs <- stored_record(seurat_obj, key)$pairs
  names <- unique(c(levels(seurat_obj@meta.data[[key]]), pairs$cluster_1, pairs$cluster_2))
  names <- names[order(suppressWarnings(as.numeric(sub("[_+].*", "", names))), names)]
  tiles <- data.frame(
    x = c(pairs$cluster_1, pairs$cluster_2), y = c(pairs$cluster_2, pairs$cluster_1),
    verdict = rep(pairs$verdict, 2), markers = rep(pairs$n_markers, 2)
  )
  ink <- ifelse(tiles$verdict == "distinct", "white", "black")
  counts <- ggplot2::geom_text(aes(label = .data$markers), colour = ink, size = 3)
  fills <- c(distinct = inks$blue, gradient = inks$orange, noise = inks$grey)
  few <- length(names) <= 16 && nrow(tiles) > 0
  ggplot(tiles, aes(.data$x, .data$y, fill = .data$verdict)) +
    list(ggplot2::geom_tile(colour = "white", show.legend = TRUE), if (few) counts) +
    ggplot2::scale_fill_manual(values = fills, limits = names(fills)) +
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
  test <- pair_test(stored_record(seurat_obj, key), pair)
  line <- ggplot2::geom_hline(yintercept = test$threshold, colour = inks$red, linetype = "dashed")
  gene_scatter(test, aes(seq_along(.data$W), .data$W)) +
    list(if (is.finite(test$threshold)) list(line, labs(subtitle = sprintf("Threshold %.2f", test$threshold)))) +
    labs(x = "Genes, by rank", y = "W")
}

#' @rdname PlotCalibrationPath
#' @export
PlotKnockoffs <- function(seurat_obj, pair = NULL, key = "recall_clusters") {
  record <- stored_record(seurat_obj, key)
  if (record$strategy == "countsplit") {
    fail("Count splitting draws no knockoffs. Plot a result of FindClustersRecall().")
  }
  gene_scatter(pair_test(record, pair), aes(.data$knockoff, .data$real)) +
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

pair_test <- function(record, pair) {
  pairs <- record$pairs
  found <- call_core("pair_row", pairs = pairs, pair = pair)
  row <- found$row
  genes <- data.frame(W = record$W[row, ], real = record$gene_evidence[row, ])
  genes$knockoff <- record$knockoff_evidence[row, ]
  genes <- genes[order(-genes$W), ]
  genes$selected <- seq_len(nrow(genes)) <= pairs$n_markers[row]
  list(genes = genes, threshold = pairs$threshold[row], title = found$title)
}

gene_scatter <- function(test, mapping) {
  ggplot(test$genes, mapping) +
    ggplot2::geom_point(aes(colour = .data$selected), size = 1) +
    ggplot2::scale_colour_manual(values = c("FALSE" = inks$grey, "TRUE" = inks$blue)) +
    labs(title = test$title) +
    plain_theme()
}
