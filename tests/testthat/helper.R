suppressPackageStartupMessages(library(Seurat))

three <- SimulateCounts(450, 1000, groups = 3, batches = 2, batch_sd = 0)

counts_of <- function(object) {
  if (packageVersion("SeuratObject") >= "5") {
    return(SeuratObject::LayerData(object, "counts", assay = "RNA"))
  }
  SeuratObject::GetAssayData(object, "counts", "RNA")
}

clusters_of <- function(object, ...) {
  FindClustersRecall(object, ..., verbose = FALSE)$recall_clusters
}

expect_same_groups <- function(found, truth) {
  testthat::expect_gt(sum(apply(table(found, truth), 2, max)) / length(truth), 0.97)
  testthat::expect_equal(length(unique(found)), length(unique(truth)))
}

shared_file <- function(...) {
  testthat::skip_if(Sys.getenv("RECALLX_TEST_DATA") == "", "RECALLX_TEST_DATA is not set")
  file.path(Sys.getenv("RECALLX_TEST_DATA"), ...)
}

quietly <- function(code) {
  suppressWarnings(suppressMessages(code))
}

# Fixtures that both languages use. R's source package leaves them out.
repository_file <- function(...) {
  path <- testthat::test_path("..", "data", ...)
  testthat::skip_if_not(file.exists(path), "The tests are not in the repository")
  path
}
