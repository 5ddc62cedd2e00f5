#' Compare conditions, with samples as the replicates
#'
#' * `CompareConditions()` finds the types or states that are more common in one condition.
#' * `CompareExpansion()` compares the share of expanded T cells, overall and within each cluster.
#'
#' Each is a linear model of the replicates' log-odds, as in propeller. Cells are never the replicates.
#'
#' @param seurat_obj A Seurat object. Only its metadata are read.
#' @param group.by The metadata column of the clusters, or `"ident"`. For `CompareExpansion()`, by default
#'   `recall_clusters` if there is one.
#' @param condition_key The metadata column of the conditions.
#' @param sample_key The column of the samples. By default `sample` or `orig.ident`.
#' @param patient_key The column of the donors, by default `patient` or `donor` if there is one. Their samples are
#'   paired across conditions, and count once within one.
#' @param expansion_key The column of labels or of probabilities. By default `expansion`, unless
#'   `expansion_probability` covers more samples.
#' @param conditions The conditions to compare, with the reference first. By default all, in the order of their levels.
#' @param covariates Columns to allow for, such as age or batch. Numbers enter as a slope, and the levels of a factor
#'   each by themselves.
#' @param min_cells Replicates with fewer cells are left out.
#' @param verbose Say what was compared.
#' @return A data frame with a row for each cluster: its mean share and the number of replicates in each condition
#'   (`share_*`, `n_*`), whether they were `paired`, the `odds_ratio` to the reference with its 95% interval from `low`
#'   to `high`, the `p_value`, and `p_adjusted` by Benjamini and Hochberg. A test needs two replicates in each
#'   condition. With three or more conditions it is of any difference, and has no ratio. `attr(result, "samples")` has
#'   each sample's shares.
#' @seealso [PlotComparison()]
#' @examplesIf recallx:::python_is_chosen()
#' cells <- SimulateTCells(1200, 100)
#' CompareConditions(cells, "imputed_labels", "tissue_type")
#' CompareExpansion(cells, "tissue_type", group.by = "imputed_labels")
#' @export
CompareConditions <- function(seurat_obj, group.by, condition_key, sample_key = NULL, patient_key = NULL,
                              conditions = NULL, covariates = NULL, min_cells = 10, verbose = TRUE) {
  call_comparison("compare_conditions", environment())
}

#' @rdname CompareConditions
#' @export
CompareExpansion <- function(seurat_obj, condition_key, patient_key = NULL, sample_key = NULL, group.by = NULL,
                             expansion_key = NULL, conditions = NULL, covariates = NULL, min_cells = 5,
                             verbose = TRUE) {
  call_comparison("compare_expansion", environment(), expansion_key = expansion_key)
}

# `given` holds the arguments that the two functions share.
call_comparison <- function(job, given, ...) {
  call_core(
    "comparison",
    of = job, adata = metadata_with_idents(given$seurat_obj, given$group.by), groupby = given$group.by,
    condition_key = given$condition_key, sample_key = given$sample_key, patient_key = given$patient_key,
    conditions = if (!is.null(given$conditions)) as.character(given$conditions), covariates = given$covariates,
    min_cells = given$min_cells, verbose = given$verbose, ...
  )
}

#' Plot a comparison of conditions
#'
#' A point for each sample's share, with each patient's samples joined, under the adjusted p-values.
#'
#' @param result From [CompareConditions()] or [CompareExpansion()].
#' @param clusters The rows to show. By default, all.
#' @return A ggplot.
#' @examplesIf recallx:::python_is_chosen()
#' PlotComparison(CompareExpansion(SimulateTCells(1200, 100), "tissue_type", group.by = "imputed_labels"))
#' @export
PlotComparison <- function(result, clusters = NULL) {
  points <- attr(result, "samples")
  if (!is.data.frame(points)) {
    fail("`result` is not a comparison. Give the table from CompareConditions() or CompareExpansion().")
  }
  names <- unique(as.character(if (is.null(clusters)) rownames(result) else clusters))
  lapply(names, check_choice, "clusters", rownames(result))
  conditions <- attr(result, "conditions")
  points <- points[points$cluster %in% names, ]
  points$condition <- factor(points$condition, conditions)
  points$x <- match(points$cluster, names) + 0.7 * ((as.integer(points$condition) - 0.5) / length(conditions) - 0.5)
  paired <- points[points$cluster %in% rownames(result)[result$paired], ]
  pairs <- if (nrow(paired)) {
    ends <- stats::aggregate(share ~ cluster + patient + x, paired, mean)
    ggplot2::geom_line(aes(group = paste(.data$cluster, .data$patient)), ends, colour = inks$grey, linewidth = 0.3)
  }
  p_values <- result$p_adjusted[match(names, rownames(result))]
  above <- ggplot2::dup_axis(name = "Adjusted p-values", labels = ifelse(is.na(p_values), "", signif(p_values, 2)))
  colours <- if (length(conditions) == 2) c(inks$blue, inks$red) else grDevices::palette.colors(10, "Tableau 10")
  ggplot(points, aes(.data$x, .data$share)) +
    list(pairs, ggplot2::geom_point(aes(colour = .data$condition))) +
    ggplot2::scale_colour_manual(NULL, values = rep_len(unname(colours), length(conditions)), drop = FALSE) +
    ggplot2::scale_x_continuous(
      NULL, seq_along(names),
      labels = names, limits = c(0.5, length(names) + 0.5), sec.axis = above
    ) +
    ggplot2::scale_y_continuous(attr(result, "measure"), limits = c(0, NA)) +
    plain_theme(turn_names = sum(nchar(names)) > 30)
}
