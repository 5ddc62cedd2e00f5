# Extracted from test-clusters.R:69

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "recallx", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
saved <- function(name) get(load(shared_file("data", "formats", "seurat", name)))
expect_length(clusters_of(saved("presto_object_seurat.rda")), 300)
