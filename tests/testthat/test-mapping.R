test_that("new cells get the labels of an object or of a saved reference", {
  reference <- three[, seq(1, ncol(three), 2)]
  query <- three[, seq(2, ncol(three), 2)]
  mapped <- MapCells(query, reference, "truth", verbose = FALSE)
  expect_gt(mean(as.character(Idents(mapped)) == query$truth), 0.97)
  expect_identical(nrow(Misc(mapped, "mapped_clusters")$new), 0L)
  path <- withr::local_tempfile(fileext = ".safetensors")
  Idents(reference) <- "truth"
  SaveReference(reference, path, verbose = FALSE)
  expect_identical(MapCells(query, path, verbose = FALSE)[[]], mapped[[]])
})
