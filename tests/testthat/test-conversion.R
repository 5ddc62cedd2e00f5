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
    for (cells in list(colnames(counts), paste0(c("b_", "a_"), colnames(counts)))) {
      named <- `colnames<-`(counts, cells)
      expect_identical(seurat_around(named, "cells", "RNA"), SeuratObject::CreateSeuratObject(named, project = "cells"))
    }
  }
})

test_that("awkward columns can be saved, and come back under their names", {
  object <- three
  object@meta.data[c("note", "CD4/CD8")] <- list(NA_character_, 1.5)
  path <- withr::local_tempfile(fileext = ".h5ad")
  expect_warning(SeuratToAnnData(object)$write_h5ad(path), '"CD4/CD8", so it is "CD4_CD8"')
  back <- AnnDataToSeurat(path)@meta.data
  expect_identical(back[["CD4/CD8"]], rep(1.5, ncol(three)))
  expect_true("note" %in% names(back) && all(is.na(back$note)))
})

test_that("any record crosses both ways, also through a file", {
  record <- list(
    format_version = 2L, name = "a", share = 1, flag = TRUE, one = array("only"), none = character(),
    genes = c("x", "y"), W = matrix(1:6 / 2, 2), empty = matrix(0, 0, 3),
    inner = list(
      table = data.frame(n = c(1L, NA), kind = factor(c("b", "a"), c("b", "a")), row.names = c("0", "1.1")),
      rowless = data.frame(gene = character(), W = double())
    )
  )
  object <- three
  object@misc <- list(ours = record, theirs = sum)
  path <- withr::local_tempfile(fileext = ".h5ad")
  SeuratToAnnData(object)$write_h5ad(path)
  for (back in list(AnnDataToSeurat(SeuratToAnnData(object)), AnnDataToSeurat(path))) {
    expect_named(back@misc, "ours")
    expect_mapequal(back@misc$ours$inner, record$inner)
    expect_mapequal(back@misc$ours[names(back@misc$ours) != "inner"], record[names(record) != "inner"])
  }
})

test_that("a clustering made in Python sets the identities and can be plotted, and renamed identities stay", {
  adata <- SeuratToAnnData(three)
  reticulate::import("recallx", convert = FALSE)$find_clusters(adata, verbose = FALSE)
  back <- AnnDataToSeurat(adata)
  own <- FindClustersRecall(three, verbose = FALSE)
  expect_identical(Idents(back), Idents(own))
  expect_equal(PlotVerdicts(back)$data, PlotVerdicts(own)$data)
  renamed <- RenameIdents(own, "0" = "B cells")
  expect_identical(Idents(AnnDataToSeurat(SeuratToAnnData(renamed))), Idents(renamed))
  stored <- reticulate::import("recallx")$ClusterResult$from_anndata(SeuratToAnnData(renamed))
  expect_equal(stored$n_clusters, 3)
})

test_that("a record keeps working on the other side, whose layers and reductions have other names", {
  recallx <- reticulate::import("recallx", convert = FALSE)
  object <- three
  noise <- withr::with_seed(1, matrix(rnorm(3 * ncol(three), sd = 0.1), ncol = 3))
  embedding <- `rownames<-`(diag(3)[as.integer(three$truth), ] + noise, colnames(three))
  object[["harmony"]] <- as_reduction(embedding, "harmony", NULL, "RNA")
  own <- FindClustersRecall(object, reduction = "harmony", batch = "batch", verbose = FALSE)
  stability <- ClusterStability(own, n_runs = 1, verbose = FALSE)@misc$recall_clusters$clusters$stability
  path <- withr::local_tempfile(fileext = ".h5ad")
  SeuratToAnnData(own)$write_h5ad(path)
  in_python <- recallx$cluster_stability(path, n_runs = 1L, verbose = FALSE)
  expect_equal(unlist(reticulate::py_to_r(in_python$stability$tolist())), stability)

  adata <- SeuratToAnnData(object)
  reticulate::py_set_item(adata$layers, "umis", adata$X)
  recallx$find_clusters(adata, layer = "umis", use_rep = "X_harmony", batch_key = "batch", verbose = FALSE)
  recallx$find_all_markers(adata, verbose = FALSE)
  adata$write_h5ad(path)
  back <- AnnDataToSeurat(path)
  expect_setequal(names(back@misc), c("recallx", "recall_clusters"))
  expect_identical(capture.output(back@misc$recall_clusters)[1:5], capture.output(own@misc$recall_clusters)[1:5])
  expect_identical(back@misc$recall_clusters$W, own@misc$recall_clusters$W)
  expect_equal(ClusterStability(back, n_runs = 1, verbose = FALSE)@misc$recall_clusters$clusters$stability, stability)
})

test_that("several files or a sample sheet become one object", {
  withr::local_dir(withr::local_tempdir())
  SeuratToAnnData(three[, 1:30])$write_h5ad("a.h5ad")
  SeuratToAnnData(three[, 21:60])$write_h5ad("b.h5ad")
  writeLines(c("sample,counts", "a,a.h5ad", "b,b.h5ad"), "sheet.csv")
  for (given in list(c("a.h5ad", "b.h5ad"), list(a = "a.h5ad", b = "b.h5ad"), "sheet.csv")) {
    study <- suppressMessages(AnnDataToSeurat(given))
    expect_identical(unname(study$sample), factor(rep(c("a", "b"), c(30, 40))))
    expect_equal(unname(as.matrix(counts_of(study))), unname(as.matrix(counts_of(three))[, c(1:30, 21:60)]))
  }
})
