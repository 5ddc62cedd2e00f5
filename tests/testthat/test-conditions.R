test_that("errors name R's arguments", {
  refuses <- function(call, words) expect_error(call, words, fixed = TRUE, class = "recallx_error")
  refuses(clusters_of(three, algorithm = "Louvain"), 'Did you mean "louvain"?')
  refuses(clusters_of(three, reduction_percentage = 0), "`reduction_percentage` is 0")
  refuses(clusters_of(three, cores = 0), "`cores` is 0")
  refuses(clusters_of(three, cores = NA), "`cores` is NA")
  refuses(clusters_of(three, batch = "donor"), '`batch` is "donor"')
  refuses(clusters_of(three, reduction = "harmony"), '`reduction` is "harmony"')
  refuses(clusters_of(three, keep_gradients = TRUE, strategy = "resolution"), 'or use `strategy = "merge"`')
  refuses(clusters_of(three[, 1:10]), "`seurat_obj` has 10 cells")
  refuses(clusters_of(list(three)), "`seurat_obj` is a list")
  refuses(FindMarkersRecall(three, "T", group.by = "truth", verbose = FALSE), '`ident.1` is "T"')
  refuses(clusters_of(CreateSeuratObject(log1p(counts_of(three)))), "The counts layer holds")
})

test_that("a warning is an R condition, and catching it leaves Python usable", {
  counts <- counts_of(three)
  counts[, 2] <- 0
  emptied <- CreateSeuratObject(counts)
  expect_s3_class(tryCatch(clusters_of(emptied), warning = identity), "recallx_warning")
  expect_warning(found <- clusters_of(emptied), "1 cell with no counts")
  expect_identical(which(is.na(found)), c(cell2 = 2L))
})

test_that("progress is shown on request", {
  expect_match(toString(capture_messages(FindClustersRecall(three))), "3 (clusters|types)")
  expect_silent(suppressMessages(FindClustersRecall(three)))
  expect_s3_class(tryCatch(FindClustersRecall(three), message = identity), "message")
  expect_silent(FindClustersRecall(three, verbose = FALSE))
})

test_that("options and the random state are left alone", {
  set.seed(1)
  before <- list(options(), .Random.seed)
  clusters_of(three, algorithm = "leiden")
  MakeKnockoffs(three, verbose = FALSE)
  AnnDataToSeurat(SeuratToAnnData(three))
  expect_identical(list(options(), .Random.seed), before)
})

test_that("an old Python is refused by name, with the remedy", {
  old <- list(version = numeric_version("3.12"), python = "envs/old/bin/python")
  expect_error(recallx:::check_python_version(old), "old/bin/python is version 3.12.*needs 3.14.*managed")
  expect_no_error(recallx:::check_python_version(reticulate::py_config()))
})
