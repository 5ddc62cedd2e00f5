clustered <- FindClustersRecall(three, verbose = FALSE)

test_that("plots show the record", {
  record <- Misc(clustered, "recall_clusters")
  plots <- list(
    tree = PlotTree(clustered), markers = PlotMarkers(clustered), cells = PlotCells(clustered),
    confidence = PlotCells(clustered, "confidence"), gap = PlotGap(clustered),
    shares = PlotComposition(clustered, "batch"), verdicts = PlotVerdicts(clustered)
  )
  withr::local_pdf(NULL)
  for (plot in plots) {
    expect_no_warning(ggplot2::ggplotGrob(plot))
  }
  expect_identical(plots$tree$data$node, record$tree$node)
  expect_equal(plots$markers$data$detected, record$expression$detected)
  expect_identical(plots$cells$data$type, unname(clustered$recall_clusters))
  expect_equal(plots$shares$data$share, as.vector(t(prop.table(table(clustered$batch, Idents(clustered)), 1))))
})

test_that("the user's UMAP is used", {
  umap <- matrix(seq_len(2 * ncol(clustered)), ncol = 2, dimnames = list(colnames(clustered), c("u_1", "u_2")))
  clustered[["umap"]] <- CreateDimReducObject(umap + 0.5, key = "u_", assay = "RNA")
  expect_equal(PlotCells(clustered)$data$y, unname(umap[, 2]) + 0.5)
})

test_that("the record outlives new names and subsets, and says when merging ends it", {
  expected <- PlotTree(clustered)$data
  expect_identical(PlotTree(RenameIdents(clustered, "0" = "T"))$data, expected)
  expect_identical(PlotTree(subset(clustered, idents = c("0", "2")))$data, expected)
  levels(clustered@meta.data$recall_clusters) <- c("T", "B", "NK")
  expect_setequal(PlotMarkers(clustered)$data$cluster, c("T", "B", "NK"))
  expect_error(PlotTree(quietly(merge(clustered, clustered))), "[Mm]erging objects", class = "recallx_error")
})

test_that("the report and the methods are written", {
  path <- withr::local_tempfile(fileext = ".html")
  WriteReport(clustered, path)
  expect_true(any(grepl("3 clusters in", readLines(path), fixed = TRUE)))
  expect_match(MethodsParagraph(clustered), "zero-inflated Poisson knockoffs .*DenAdel")
})
