study <- SimulateTCells(1200, 100, 6)

test_that("a comparison takes identities, and gives each sample's shares", {
  Idents(study) <- "imputed_labels"
  result <- CompareConditions(study, "ident", "tissue_type", conditions = c("tumour", "blood"), verbose = FALSE)
  shares <- prop.table(table(study$sample, study$imputed_labels), 1)
  samples <- attr(result, "samples")
  expect_identical(rownames(result), colnames(shares))
  expect_identical(names(result)[1:2], c("share_tumour", "share_blood"))
  expect_equal(samples$share, shares[cbind(samples$sample, samples$cluster)])
  expect_error(CompareConditions(study, "type", "tissue_type"), "`group.by`", class = "recallx_error")
})

test_that("the plot has a point for each sample, and joins pairs", {
  paired <- CompareExpansion(study, "tissue_type", group.by = "imputed_labels", verbose = FALSE)
  plot <- PlotComparison(paired, c("overall", "CD8"))
  expect_length(unique(ggplot2::layer_data(plot, 1)$group), 12)
  expect_equal(ggplot2::layer_data(plot, 2)$y, subset(attr(paired, "samples"), cluster %in% c("overall", "CD8"))$share)
  apart <- CompareExpansion(study, "tissue_type", patient_key = "sample", verbose = FALSE)
  expect_identical(nrow(ggplot2::layer_data(PlotComparison(apart), 1)), 12L)
  expect_error(PlotComparison(study[[]]), "not a comparison", class = "recallx_error")
})
