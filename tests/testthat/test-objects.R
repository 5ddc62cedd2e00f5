t_cells <- SimulateTCells(120, 200)
counts <- counts_of(t_cells)

scores_of <- function(object) {
  unname(PredictExpansion(object, cells = "all", verbose = FALSE)$expansion_probability)
}
clean <- scores_of(t_cells)

with_layers <- function(..., cells = colnames(counts)) {
  testthat::skip_if(packageVersion("SeuratObject") < "5")
  SeuratObject::CreateSeuratObject(lapply(list(...), function(layer) layer[, intersect(cells, colnames(layer))]))
}

test_that("a plain matrix gives what a Seurat object gives", {
  for (given in list(counts, as.matrix(counts), as.data.frame(as.matrix(counts)), as(counts, "TsparseMatrix"))) {
    expect_identical(scores_of(given), clean)
  }
  expect_identical(clusters_of(counts_of(three)), clusters_of(three))
  expect_error(scores_of(unname(as.matrix(counts))), "no row names")
  expect_error(scores_of(`rownames<-`(counts, paste0(strrep("ACGT", 4), 1:200))), "transpose")
})

test_that("a SingleCellExperiment gets the same results, and stays one", {
  skip_if_not_installed("SingleCellExperiment")
  as_experiment <- function(object) {
    given <- `colnames<-`(counts_of(object), NULL)
    SingleCellExperiment::SingleCellExperiment(
      list(logcounts = log1p(given), counts = given),
      colData = `rownames<-`(object@meta.data, NULL), metadata = list(mine = 1),
      reducedDims = list(PCA = matrix(seq_len(2 * ncol(given)) / 2, ncol = 2))
    )
  }
  expect_identical(scores_of(as_experiment(t_cells)), clean)
  experiment <- as_experiment(three)
  rownames(experiment) <- sub("gene", "gene_", rownames(experiment))
  clustered <- FindClustersRecall(experiment, batch = "batch", verbose = FALSE)
  expect_s4_class(clustered, "SingleCellExperiment")
  expect_identical(clustered$recall_clusters, unname(clusters_of(three, batch = "batch")))
  expect_identical(clustered@metadata$mine, 1)
  expect_s3_class(PlotW(clustered), "ggplot")
  expect_match(rownames(FindMarkersRecall(clustered, "group1", group.by = "truth", verbose = FALSE))[1], "^gene_")
})

test_that("a layer of antibodies is left out, and a sample with such a name is not", {
  tags <- as(matrix(500, 2, 120, dimnames = list(c("CD3-tag", "CD19-tag"), colnames(counts))), "CsparseMatrix")
  both <- with_layers("Gene Expression" = counts, "Antibody Capture" = tags)
  expect_identical(scores_of(both), clean)
  expect_match(toString(capture_messages(PredictExpansion(both))), "leaving out 2 features")
  expect_warning(converted <- SeuratToAnnData(both), "2 other features")
  expect_identical(counts_of(AnnDataToSeurat(converted)), counts)
  expect_identical(scores_of(with_layers(ADT = counts[, 1:50], old = counts[, 51:120])), clean)
  dense <- with_layers(both = rbind(counts, `rownames<-`(tags, c("CD3-TotalSeqB", "HTO-1"))))
  dense@assays$RNA@layers[[1]] <- as.matrix(dense@assays$RNA@layers[[1]])
  expect_identical(scores_of(dense), clean)
})

test_that("a second layer of the same cells is never added to the first", {
  split <- with_layers(a = counts[, 1:50], b = counts[, 51:120])
  for (name in c("counts.raw", "counts.soupx.a", "counts.other")) {
    object <- split
    cells <- if (name == "counts.soupx.a") 1:50 else 1:120
    SeuratObject::LayerData(object, name) <- 2 * counts[, cells]
    if (name == "counts.other") {
      expect_error(scores_of(object), '"counts.a" and "counts.other" both hold', class = "recallx_error")
    } else {
      expect_identical(counts_of(AnnDataToSeurat(SeuratToAnnData(object))), counts)
    }
  }
})

test_that("a scrambled table of genes is ignored, with a warning", {
  identifiers <- reticulate::import("recallx.genes.identifiers")
  ids <- unlist(identifiers$identify(data.frame(n = 1:200, row.names = rownames(counts))))
  object <- t_cells
  object[["RNA"]] <- AddMetaData(object[["RNA"]], data.frame(gene_ids = ids[c(2:200, 1)], row.names = rownames(counts)))
  expect_warning(found <- scores_of(object), "contradicts their names", class = "recallx_warning")
  expect_identical(found, clean)
})

test_that("damaged slots are refused, and the session lives", {
  harms <- list(
    i = function(i) replace(i, 500, 2L^30), i = function(i) replace(i, 500, -1), i = function(i) i + 1,
    i = function(i) i[1:10], p = function(p) replace(p, 5, 2L^30), p = function(p) replace(p, 5, NA),
    p = function(p) p * 1000, p = function(p) p[-1], x = function(x) x[1:10]
  )
  for (at in seq_along(harms)) {
    damaged <- counts
    slot(damaged, names(harms)[at], check = FALSE) <- as.integer(harms[[at]](slot(counts, names(harms)[at])))
    object <- t_cells
    if (inherits(object[["RNA"]], "Assay5")) {
      object@assays$RNA@layers$counts <- damaged
    } else {
      object@assays$RNA@counts <- damaged
    }
    expect_error(scores_of(object), "damaged", class = "recallx_error")
    expect_error(SeuratToAnnData(object), "damaged", class = "recallx_error")
    expect_error(scores_of(damaged), "damaged", class = "recallx_error")
  }
})

test_that("counts stored as integers are read as such", {
  skip_if(packageVersion("SeuratObject") < "5")
  whole <- t_cells
  whole@assays$RNA@layers$counts@x <- as.integer(counts@x)
  expect_identical(scores_of(whole), clean)
})

test_that("counts are copied where R's C interface cannot be loaded", {
  local_mocked_bindings(r_library = function() "no such library")
  expect_identical(scores_of(t_cells), clean)
})

test_that("once Python runs, only packages that reticulate lacks are asked for", {
  asked <- NULL
  local_mocked_bindings(py_require = function(packages) {
    if (missing(packages)) list(packages = c("numpy", "pandas>=2")) else asked <<- packages
  })
  recallx:::require_the_rest()
  expect_setequal(asked, grep("^(numpy|pandas)>", recallx:::python_requirements, value = TRUE, invert = TRUE))
})
