test_that("only the columns that recallx wrote may be replaced, also after a conversion", {
  labels <- factor(rep(c("0", "1"), length.out = ncol(three)))
  written <- recallx:::write_columns(three, list(types = labels, score = seq_along(labels) / 2))
  for (object in list(written, written[, 1:30], AnnDataToSeurat(SeuratToAnnData(written)))) {
    expect_no_error(recallx:::check_writable(object, c("types", "score", "new"), "key_added"))
    expect_error(recallx:::check_writable(object, "truth", "key_added"), '`seurat_obj` has the column "truth"')
  }
  levels(written$types) <- c("B cells", "1")
  written@misc$mine <- list(1, sum)
  expect_error(recallx:::check_writable(written, "types"), '"types"', class = "recallx_error")
  expect_error(recallx:::check_writable(written, "mine", "key_added"), 'the record "mine"')
})

test_that("clustering is shown every gene of a dense matrix, and any metadata columns", {
  dense <- three
  VariableFeatures(dense) <- rownames(dense)[1:50]
  if (inherits(dense[["RNA"]], "Assay5")) {
    dense@assays$RNA@layers$counts <- as.matrix(dense@assays$RNA@layers$counts)
  }
  shown <- recallx:::for_clustering(dense, "RNA", list(batch = c("batch", "truth"), covariates = "nCount_RNA"))
  back <- AnnDataToSeurat(shown)
  expect_identical(counts_of(back), counts_of(three))
  expect_identical(VariableFeatures(back), rownames(dense)[1:50])
  expect_identical(back$truth, three$truth)
  expect_error(recallx:::for_clustering(dense, "RNA", list(covariates = "age")), '`covariates` is "age"')
})
