test_that("records of format 1 still open", {
  stored <- readRDS(repository_file("records", "v1", "r.rds"))
  cells <- SimulateCounts(150, 120)
  cells@meta.data <- stored$meta.data
  cells@misc <- stored$misc
  expect_length(stored$misc, 4)
  for (key in names(stored$misc)) {
    expect_equal(nrow(PlotVerdicts(cells, key = key)$data), 2 * nrow(stored$misc[[key]]$pairs))
    expect_equal(PlotCalibrationPath(cells, key = key)$data, stored$misc[[key]]$history)
    expect_true(sum(PlotW(cells, key = key)$data$selected) %in% stored$misc[[key]]$pairs$n_markers)
  }
})
