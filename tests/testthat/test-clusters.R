test_that("clusters, identities, record and command are written", {
  for (strategy in c("merge", "resolution")) {
    found <- FindClustersRecall(three, null_method = "NB", strategy = strategy, verbose = FALSE)
    expect_same_groups(found$recall_clusters, three$truth)
    expect_identical(Idents(found), found$recall_clusters)
    record <- Misc(found, "recall_clusters")
    expect_identical(record$strategy, strategy)
    expect_identical(dim(record$W), c(nrow(record$pairs), length(record$genes)))
    expect_identical(nrow(record$markers), sum(record$pairs$n_markers))
    expect_identical(Command(found, "FindClustersRecall.RNA", "null_method"), "NB")
    expect_true(methods::validObject(found))
  }
})

test_that("recall's arguments come first, in recall's order", {
  found <- FindClustersRecall(three, 0.6, 0.2, 20, 1:8, "leiden", "ZIP", "RNA", 1, 8000 * 1024^2, FALSE)
  settings <- Misc(found, "recall_clusters")$settings
  expected <- list(resolution = 0.6, dims = 1:8, algorithm = "leiden")
  expect_identical(settings[names(expected)], expected)
})

test_that("one population has an empty but well-formed record", {
  found <- FindClustersRecall(SimulateCounts(200, 500, 1), strategy = "resolution", verbose = FALSE)
  expect_identical(levels(found$recall_clusters), "0")
  expect_identical(nrow(Misc(found, "recall_clusters")$markers), 0L)
})

test_that("the object's variable features are used", {
  chosen <- FindVariableFeatures(three, nfeatures = 300, verbose = FALSE)
  record <- Misc(FindClustersRecall(chosen, verbose = FALSE), "recall_clusters")
  expect_setequal(record$genes, VariableFeatures(chosen))
})

test_that("split layers and both assay classes give the same clusters", {
  skip_if(packageVersion("SeuratObject") < "5")
  chosen <- FindVariableFeatures(three, nfeatures = 600, verbose = FALSE)
  for (object in list(three, chosen)) {
    expected <- Misc(FindClustersRecall(object, verbose = FALSE), "recall_clusters")
    apart <- old <- object
    apart[["RNA"]] <- split(apart[["RNA"]], apart$batch)
    old@assays$RNA <- CreateAssayObject(counts_of(object))
    old@assays$RNA@var.features <- as.character(VariableFeatures(object))
    expect_identical(Misc(FindClustersRecall(apart, verbose = FALSE), "recall_clusters"), expected)
    expect_identical(Misc(FindClustersRecall(old, verbose = FALSE), "recall_clusters"), expected)
  }
})

test_that("dense counts cross in blocks, and give the same clusters", {
  skip_if_not(inherits(three[["RNA"]], "Assay5"))
  sparse <- dense <- FindVariableFeatures(three, nfeatures = 400, verbose = FALSE)
  dense@assays$RNA@layers$counts <- as.matrix(dense@assays$RNA@layers$counts)
  local_mocked_bindings(block_values = 5e4)
  expect_gt(length(column_blocks(counts_of(dense))), 2)
  records <- lapply(list(dense, sparse), function(x) Misc(FindClustersRecall(x, verbose = FALSE), "recall_clusters"))
  expect_identical(records[[1]], records[[2]])
})

test_that("SCT and integrated default assays lend their features and not their values", {
  sct <- quietly(SCTransform(three, variable.features.n = 400, verbose = FALSE))
  found <- FindClustersRecall(sct, verbose = FALSE)
  expect_same_groups(found$recall_clusters, three$truth)
  expect_setequal(Misc(found, "recall_clusters")$genes, VariableFeatures(sct))
  expect_identical(DefaultAssay(found), "SCT")

  integrated <- three
  integrated[["integrated"]] <- CreateAssayObject(data = as.matrix(log1p(counts_of(three))) - 0.1)
  DefaultAssay(integrated) <- "integrated"
  expect_identical(clusters_of(integrated), clusters_of(three))
  expect_error(clusters_of(integrated, assay = "integrated"), 'no raw counts. Use `assay = "RNA"`')
})

test_that("objects saved by old versions work, or say that they have no counts", {
  saved <- function(name) get(load(shared_file("data", "formats", "seurat", name)))
  old <- saved("presto_object_seurat.rda")
  expect_error(clusters_of(old), "not a whole number")
  old@assays$RNA@counts@x <- round(10 * old@assays$RNA@counts@x)
  expect_length(clusters_of(old), 300)
  expect_error(clusters_of(saved("screp_example_no_counts.rda")), "has no raw counts", class = "recallx_error")
  skip_if(packageVersion("SeuratObject") < "5")
  expect_length(clusters_of(readRDS(shared_file("data", "formats", "seurat", "skin_192565SKN.rds"))), 97)
})

test_that("batches and reductions reach the core", {
  mixed <- SimulateCounts(600, 1000, groups = 2, batches = 2, batch_sd = 0.5)
  expect_same_groups(clusters_of(mixed, batch = "batch"), mixed$truth)
  embedded <- RunPCA(ScaleData(NormalizeData(three, verbose = FALSE), verbose = FALSE),
    features = rownames(three), npcs = 5, verbose = FALSE
  )
  expect_same_groups(clusters_of(embedded, reduction = "pca"), three$truth)
})

test_that("given clusters are checked, and count splitting finds the groups", {
  Idents(three) <- paste0(three$truth, ifelse(three$truth == "group1", c("a", "b"), ""))
  checked <- CheckClusters(three, verbose = FALSE)
  expect_same_groups(checked$checked_clusters, three$truth)
  expect_identical(Idents(checked), Idents(three))
  expect_true("noise" %in% Misc(checked, "checked_clusters")$pairs$verdict)
  expect_same_groups(FindClustersCountsplit(three, verbose = FALSE)$countsplit_clusters, three$truth)
})

test_that("markers have Seurat's columns and values", {
  markers <- FindMarkersRecall(three, "group1", "group2", group.by = "truth", verbose = FALSE)
  seurat <- quietly(FindMarkers(NormalizeData(three, verbose = FALSE),
    ident.1 = "group1", ident.2 = "group2", group.by = "truth", features = rownames(markers),
    logfc.threshold = 0, min.pct = 0, verbose = FALSE
  ))[rownames(markers), ]
  expect_gt(nrow(markers), 50)
  expect_equal(markers$pct.1, seurat$pct.1, tolerance = 2e-3)
  expect_equal(log10(markers$p_val), log10(seurat$p_val), tolerance = 1e-4)
  skip_if(packageVersion("Seurat") < "5")
  expect_equal(markers$avg_log2FC, seurat$avg_log2FC, tolerance = 1e-5)
})

test_that("the tree is stored, can be cut, and prints on a screen", {
  cells <- SimulateCounts(900, 600, groups = 3, programmes = 1, programme_sd = 0.7, log_fold = 1.5)
  cells <- FindClustersRecall(cells, verbose = FALSE)
  record <- Misc(cells, "recall_clusters")
  expect_setequal(setdiff(record$tree$node, record$tree$parent), levels(cells$recall_clusters_fine))
  expect_identical(record$clusters[levels(cells), "n_cells"], as.vector(table(Idents(cells))))
  expect_true(all(cells$recall_clusters_confidence >= 0 & cells$recall_clusters_confidence <= 1))
  expect_length(levels(CutClusters(cells, 2)), 2)
  types <- as.character(Idents(cells))
  expected <- ifelse(types == "0", as.character(cells$recall_clusters_fine), types)
  expect_identical(as.character(CutClusters(cells, split = "0")$recall_clusters_cut), unname(expected))
  expect_lte(length(capture.output(print(record))), 24)
  stable <- Misc(ClusterStability(cells, n_runs = 1, verbose = FALSE), "recall_clusters")$clusters
  expect_gt(min(stable[levels(cells), "stability"]), 0.9)
  states <- FindAllMarkersRecall(cells, "recall_clusters_fine", verbose = FALSE)
  expect_identical(unique(states$reference[startsWith(as.character(states$cluster), "0.")]), "rest of 0")
})

test_that("all markers have the columns and values of Seurat's, and work in its plots", {
  cells <- ScaleData(NormalizeData(three, verbose = FALSE), verbose = FALSE)
  Idents(cells) <- "truth"
  markers <- FindAllMarkersRecall(cells, only.pos = TRUE, min.pct = 0.25, logfc.threshold = 0.5, verbose = FALSE)
  seurat <- quietly(FindAllMarkers(cells, only.pos = TRUE, min.pct = 0.2, logfc.threshold = 0.1, verbose = FALSE))
  expect_identical(names(markers)[1:7], names(seurat))
  both <- merge(markers, seurat, by = c("cluster", "gene"))
  expect_gt(nrow(both), 0.9 * nrow(markers))
  expect_equal(log10(both$p_val.x), log10(both$p_val.y), tolerance = 1e-4)
  expect_true(all(markers$avg_log2FC >= 0.5 & pmax(markers$pct.1, markers$pct.2) >= 0.25))
  top <- unique(unlist(tapply(markers$gene, markers$cluster, head, 2)))
  expect_setequal(quietly(DotPlot(cells, features = top))$data$features.plot, top)
  expect_s3_class(quietly(DoHeatmap(cells, features = top)), "ggplot")
})
