# Extracted from test-clusters.R:40

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "recallx", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
skip_if(packageVersion("SeuratObject") < "5")
chosen <- FindVariableFeatures(three, nfeatures = 600, verbose = FALSE)
for (object in list(three, chosen)) {
    expected <- Misc(FindClustersRecall(object, verbose = FALSE), "recall_clusters")
    apart <- old <- object
    apart[["RNA"]] <- split(apart[["RNA"]], apart$batch)
    quietly(old[["RNA"]] <- as(old[["RNA"]], "Assay"))
    expect_identical(Misc(FindClustersRecall(apart, verbose = FALSE), "recall_clusters"), expected)
    expect_identical(Misc(FindClustersRecall(old, verbose = FALSE), "recall_clusters"), expected)
  }
