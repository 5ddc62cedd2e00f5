#' Plot a clustering
#'
#' These plots show the record that [FindClustersRecall()], [CheckClusters()] or [FindClustersCountsplit()] stored in
#' the object.
#'
#' * `PlotTree()`: the tree, with each split in the colour of its verdict and with its number of markers.
#' * `PlotMarkers()`: a dot plot of the top markers.
#' * `PlotCells()`: the cells in two dimensions.
#' * `PlotGap()`: the cells of one pair, along the axis that best parts them.
#' * `PlotComposition()`: the share of each cluster in each sample.
#'
#' @param seurat_obj A clustered Seurat object.
#' @param level `"type"` or `"state"`.
#' @param within A type whose states to show. By default, the types are shown.
#' @param color `"type"`, `"state"` or `"confidence"`.
#' @param reduction The reduction to draw. By default the object's UMAP or t-SNE, or else a new UMAP of about 4,000
#'   cells.
#' @param pair The names of two clusters that were tested. By default, the closest call that stood.
#' @param sample The metadata column of the samples.
#' @param key The name of the record, such as `"checked_clusters"`.
#' @return A ggplot.
#' @examplesIf recallx:::python_is_chosen()
#' cells <- FindClustersRecall(SimulateCounts(300, batches = 2), batch = "batch", verbose = FALSE)
#' PlotTree(cells)
#' PlotMarkers(cells)
#' PlotCells(cells, "confidence")
#' PlotGap(cells)
#' PlotComposition(cells, "batch")
#' @export
PlotTree <- function(seurat_obj, level = "state", key = "recall_clusters") {
  nodes <- figure("tree_nodes", seurat_obj, key, level = level)
  leaves <- nodes[nodes$leaf, ]
  branches <- nodes[-1, ]
  branches$verdict[!nzchar(branches$verdict)] <- NA
  from_parent <- function(...) ggplot2::geom_segment(aes(.data$parent_x, colour = .data$verdict, ...), branches)
  ggplot(nodes, aes(.data$x, .data$y)) +
    ggplot2::geom_segment(aes(xend = Inf, yend = .data$y), leaves, colour = inks$grey, linetype = "dotted") +
    from_parent(y = .data$parent_y, xend = .data$parent_x, yend = .data$y) +
    from_parent(xend = .data$x, yend = .data$y) +
    ggplot2::geom_point(data = nodes[nodes$level == "type", ]) +
    ggplot2::geom_text(
      aes(.data$parent_x, .data$parent_y, label = .data$support), branches[!duplicated(branches$parent), ],
      hjust = -0.4, size = 2.2, colour = "#555555"
    ) +
    list(if (any(!is.na(branches$verdict))) ggplot2::scale_colour_manual(values = verdict_inks)) +
    ggplot2::scale_y_reverse(breaks = leaves$y, labels = strtrim(leaves$label, 60), position = "right") +
    labs(colour = NULL, caption = "Dots are types. Numbers are markers.") +
    ggplot2::theme_void() +
    ggplot2::theme(axis.text.y = fitted_text(nrow(leaves), hjust = 0), legend.position = "top")
}

#' @rdname PlotTree
#' @export
PlotMarkers <- function(seurat_obj, within = NULL, key = "recall_clusters") {
  dots <- figure("marker_dots", seurat_obj, key, within = within)
  genes <- unique(dots$gene)
  ggplot(dots, aes(.data$gene, .data$cluster, size = .data$detected, colour = .data$scaled)) +
    ggplot2::geom_point() +
    ggplot2::scale_x_discrete(limits = genes) +
    ggplot2::scale_y_discrete(limits = rev(unique(dots$cluster))) +
    ggplot2::scale_size_area(max_size = min(6, 160 / length(genes)), limits = c(0, 1), labels = as_percent) +
    ggplot2::scale_colour_distiller(palette = "Blues", direction = 1, limits = c(0, 1)) +
    labs(x = NULL, y = NULL, size = "Detected in", colour = "Relative\nexpression") +
    plain_theme(turn_names = TRUE) +
    ggplot2::theme(axis.text = fitted_text(length(genes)))
}

#' @rdname PlotTree
#' @export
PlotCells <- function(seurat_obj, color = "type", reduction = NULL, key = "recall_clusters") {
  check_choice(color, "color", c("type", "state", "confidence"))
  seurat_obj <- current_object(seurat_obj)
  reduction <- flat_reduction(seurat_obj, reduction)
  adata <- clustered_counts(seurat_obj, key, reduction)
  points <- call_core("figure", name = "cell_points", adata = adata, key = key, basis = reduction)
  size <- min(max(60 / sqrt(nrow(points)), 0.2), 1.6)
  layers <- if (color == "confidence") {
    list(
      ggplot2::geom_point(aes(colour = .data$confidence), points[order(-points$confidence), ], size = size, stroke = 0),
      ggplot2::scale_colour_viridis_c(limits = c(0, 1))
    )
  } else {
    centres <- stats::aggregate(points[c("x", "y")], list(name = points[[color]]), stats::median)
    list(
      ggplot2::geom_point(colour = points[[paste0(color, "_colour")]], size = size, stroke = 0),
      ggplot2::geom_text(aes(label = .data$name), centres, size = min(max(140 / nrow(centres), 2), 3.5))
    )
  }
  ggplot(points, aes(.data$x, .data$y)) +
    layers +
    labs(title = paste0(tools::toTitleCase(color), " (", attr(points, "title"), ")"), x = NULL, y = NULL) +
    plain_theme() +
    ggplot2::theme(axis.text = ggplot2::element_blank(), axis.ticks = ggplot2::element_blank())
}

#' @rdname PlotTree
#' @export
PlotGap <- function(seurat_obj, pair = NULL, key = "recall_clusters") {
  bars <- figure("gap_bars", seurat_obj, key, pair = pair)
  ggplot(bars, aes(.data$position, .data$cells, fill = .data$cluster)) +
    ggplot2::geom_col(width = 1) +
    ggplot2::scale_fill_manual(values = c(inks$blue, inks$orange), limits = unique(bars$cluster)) +
    ggplot2::scale_x_continuous(breaks = NULL) +
    labs(title = attr(bars, "title"), x = "The axis between the two", y = "Cells", fill = NULL) +
    plain_theme()
}

#' @rdname PlotTree
#' @export
PlotComposition <- function(seurat_obj, sample, level = "type", key = "recall_clusters") {
  check_choice(sample, "sample", names(current_object(seurat_obj)@meta.data))
  shares <- figure("sample_shares", seurat_obj, key, sample_key = sample, level = level, columns = sample)
  first <- !duplicated(shares$cluster)
  shares$cluster <- factor(shares$cluster, shares$cluster[first])
  ggplot(shares, aes(.data$sample, .data$share, fill = .data$cluster)) +
    ggplot2::geom_col() +
    ggplot2::scale_fill_manual(values = shares$colour[first]) +
    ggplot2::scale_x_discrete(limits = unique(shares$sample)) +
    ggplot2::scale_y_continuous(labels = as_percent) +
    labs(x = NULL, y = "Cells", fill = NULL) +
    plain_theme(turn_names = sum(nchar(unique(shares$sample))) > 30)
}

# The core lays out each plot, so that both languages show the same.
figure <- function(name, seurat_obj, key, ..., columns = NULL) {
  call_core("figure", name = name, adata = stored_clustering(current_object(seurat_obj), key, columns), key = key, ...)
}

flat_reduction <- function(seurat_obj, reduction) {
  names <- names(seurat_obj@reductions)
  c(reduction, grep("umap", names, TRUE, value = TRUE), grep("tsne", names, TRUE, value = TRUE), list(NULL))[[1]]
}

fitted_text <- function(count, ...) {
  ggplot2::element_text(size = min(9, max(360 / count, 4)), ...)
}

as_percent <- function(shares) {
  paste0(100 * shares, "%")
}
