# Extracted from test-clusters.R:90

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "recallx", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
Idents(three) <- paste0(three$truth, ifelse(three$truth == "group1", c("a", "b"), ""))
checked <- CheckClusters(three, verbose = FALSE)
expect_same_groups(checked$checked_clusters, three$truth)
expect_identical(Idents(checked), Idents(three))
expect_true("noise" %in% Misc(checked, "checked_clusters")$pairs$verdict)
expect_same_groups(FindClustersCountsplit(three, verbose = FALSE)$countsplit_clusters, three$truth)
