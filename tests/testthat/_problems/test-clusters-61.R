# Extracted from test-clusters.R:61

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "recallx", path = "..")
attach(test_env, warn.conflicts = FALSE)

# test -------------------------------------------------------------------------
sct <- quietly(SCTransform(three, variable.features.n = 400, verbose = FALSE))
found <- FindClustersRecall(sct, verbose = FALSE)
expect_same_groups(found$recall_clusters, three$truth)
expect_setequal(Misc(found, "recall_clusters")$genes, VariableFeatures(sct))
expect_identical(DefaultAssay(found), "SCT")
integrated <- three
integrated[["integrated"]] <- CreateAssayObject(data = log1p(counts_of(three)) - 0.1)
