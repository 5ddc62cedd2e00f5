random_column <- function(n) {
  values <- switch(sample(6, 1),
    rnorm(n),
    sample(-5:5, n, TRUE),
    runif(n) > 0.5,
    sample(c("NA", "", "\u00e9", "1"), n, TRUE),
    factor(sample(c("b", "a"), n, TRUE), c("b", "unused", "a")),
    ordered(rep("only", n))
  )
  values[sample(n, sample(0:3, 1))] <- NA
  values
}

test_that("counts and metadata of every type survive the round trip", {
  withr::local_seed(1)
  for (trial in 1:5) {
    object <- three[sample(nrow(three), 50), sample(ncol(three), 30)]
    object@meta.data[paste("column", 1:12)] <- replicate(12, random_column(30), simplify = FALSE)
    Idents(object) <- "truth"
    back <- AnnDataToSeurat(SeuratToAnnData(object))
    expect_identical(counts_of(back), counts_of(object))
    expect_identical(back@meta.data, object@meta.data)
    expect_identical(Idents(back), Idents(object))
  }
})

test_that("variable features and reductions survive, also through a file", {
  object <- SeuratObject::pbmc_small
  path <- withr::local_tempfile(fileext = ".h5ad")
  SeuratToAnnData(object)$write_h5ad(path)
  for (back in list(AnnDataToSeurat(SeuratToAnnData(object)), AnnDataToSeurat(path))) {
    expect_identical(VariableFeatures(back), VariableFeatures(object))
    expect_identical(Embeddings(back, "tsne"), Embeddings(object, "tsne"))
    expect_identical(Loadings(back, "pca"), Loadings(object, "pca"))
    expect_identical(Stdev(back, "pca"), Stdev(object, "pca"))
    expect_equal(counts_of(back), counts_of(object))
  }
})

test_that("a converted object is the one that Seurat itself would build", {
  counts <- counts_of(three)
  for (version in c("v3", if (inherits(three[["RNA"]], "Assay5")) "v5")) {
    withr::local_options(Seurat.object.assay.version = version)
    expect_identical(seurat_around(counts, "cells", "RNA"), SeuratObject::CreateSeuratObject(counts, project = "cells"))
  }
})
