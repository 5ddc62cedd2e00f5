t_cells <- SimulateTCells(900, 300, other_cells = 0.1)

probability_of <- function(object, ...) {
  unname(PredictExpansion(object, ..., verbose = FALSE)$expansion_probability)
}

test_that("every scxpand model reproduces its predictions, in memory and streamed", {
  folder <- repository_file("scxpand")
  query <- AnnDataToSeurat(file.path(folder, "query.h5ad"))
  names <- list.files(file.path(folder, "models"))
  expect_length(names, 9)
  for (name in names) {
    model <- file.path(folder, "models", name)
    expected <- replace(read.csv(file.path(folder, "predictions", paste0(name, ".csv")))$probability, 4:5, NA)
    streamed <- PredictExpansion(file.path(folder, "query.h5ad"), model, verbose = FALSE)$expansion_probability
    for (found in list(probability_of(query, model), streamed)) {
      expect_identical(is.na(found), is.na(expected))
      expect_lt(max(abs(found - expected), na.rm = TRUE), 1e-6)
    }
  }
})

test_that("a prediction adds its columns and record, leaves other lineages out, and changes nothing else", {
  expect_match(toString(capture_messages(scored <- PredictExpansion(t_cells))), "pan_cancer_autoencoder")
  expect_gt(mean(is.na(scored$expansion_prediction) == is.na(t_cells$expansion)), 0.98)
  expect_identical(levels(scored$expansion_prediction), c("non-expanded", "expanded"))
  expect_identical(Misc(scored, "expansion_prediction")$model, "gene_sets")
  expect_identical(counts_of(scored), counts_of(t_cells))
  expect_identical(scored@meta.data[names(t_cells@meta.data)], t_cells@meta.data)
})

test_that("cells are chosen by identity, name, position or mask", {
  Idents(t_cells) <- "imputed_labels"
  chosen <- unname(t_cells$imputed_labels %in% c("CD8", "NK"))
  expected <- ifelse(chosen, probability_of(t_cells, cells = "all"), NA)
  expect_identical(probability_of(t_cells, idents = c("CD8", "NK")), expected)
  for (cells in list(chosen, which(chosen), colnames(t_cells)[chosen])) {
    expect_identical(probability_of(t_cells, cells = cells), expected)
  }
  expect_error(probability_of(t_cells, idents = "CD9"), "`idents`", class = "recallx_error")
})

test_that("split layers give the same predictions", {
  skip_if(packageVersion("SeuratObject") < "5")
  parted <- t_cells
  parted[["RNA"]] <- split(parted[["RNA"]], parted$study)
  expect_identical(probability_of(parted), probability_of(t_cells))
})

test_that("dense counts, which cross in blocks of the needed genes, give the same results", {
  skip_if(packageVersion("SeuratObject") < "5")
  local_mocked_bindings(block_values = 50000)
  dense <- t_cells
  dense@assays$RNA@layers$counts <- as.matrix(dense@assays$RNA@layers$counts)
  expect_identical(probability_of(dense), probability_of(t_cells))
  VariableFeatures(dense) <- VariableFeatures(t_cells) <- rownames(dense)[1:200]
  expect_identical(clusters_of(dense), clusters_of(t_cells))
})

test_that("counts that Python holds outlive their object in R", {
  expected <- probability_of(t_cells, cells = "all")
  view <- recallx:::for_expansion(unserialize(serialize(t_cells, NULL)), NULL)
  gc()
  replicate(20, rep(-1, length(counts_of(t_cells)@x)))
  found <- recallx:::call_core("predict_expansion", data = view, cells = "all", verbose = FALSE)
  expect_identical(found$expansion_probability, expected)
})

test_that("a model survives saveRDS and its own folder", {
  model <- TrainExpansion(t_cells, "lightgbm", n_trees = 10, verbose = FALSE)
  folder <- withr::local_tempdir()
  file <- file.path(folder, "model.rds")
  saveRDS(model, file)
  SaveExpansionModel(model, folder)
  expect_identical(probability_of(t_cells, readRDS(file)), probability_of(t_cells, model))
  expect_identical(LoadExpansionModel(folder), model)
  expect_error(SaveExpansionModel(model, folder), "`overwrite = TRUE`", class = "recallx_error")
  expect_identical(capture.output(model), strsplit(model$description, "\n")[[1]])
  expect_identical(ListExpansionModels()["baseline", "ready"], TRUE)
})

test_that("labels may be logical, and mistakes are in R's words", {
  expected <- EvaluateExpansion(t_cells, verbose = FALSE)$metrics
  t_cells$expansion <- t_cells$expansion == "expanded"
  expect_identical(EvaluateExpansion(t_cells, verbose = FALSE)$metrics, expected)
  expect_error(TrainExpansion(three), "`seurat_obj` has no column.*LabelExpansion", class = "recallx_error")
  expect_error(TrainExpansion(t_cells, "svm", 3), "needs a name", class = "recallx_error")
  expect_error(PredictExpansion(three), "0 of the 47 genes", class = "recallx_error")
})

test_that("contigs come as data frames or files", {
  with_tcr <- t_cells@meta.data[!is.na(t_cells$clone_id), ]
  tables <- split(data.frame(barcode = rownames(with_tcr), raw_clonotype_id = with_tcr$clone_id), with_tcr$sample)
  file <- withr::local_tempfile(fileext = ".csv")
  write.csv(do.call(rbind, tables), file)
  bare <- t_cells
  bare$expansion <- NULL
  for (contigs in list(tables, file)) {
    expect_identical(LabelExpansion(bare, contigs, verbose = FALSE)$expansion, t_cells$expansion)
  }
})

test_that("plots show the stored values, and Seurat's own plots work", {
  model <- TrainExpansion(t_cells, verbose = FALSE)
  evaluation <- EvaluateExpansion(t_cells, verbose = FALSE)
  scored <- PredictExpansion(t_cells, model, verbose = FALSE)
  drawn <- function(plot, layer) ggplot2::layer_data(plot, layer)
  expect_equal(length(unique(drawn(PlotROC(evaluation, "tissue_type"), 2)$colour)), 3)
  expect_equal(length(unique(drawn(PlotPrecisionRecall(evaluation), 1)$colour)), 7)
  expect_true(all(drawn(PlotCalibration(evaluation), 3)$y %in% evaluation$curves$y))
  expect_equal(drawn(PlotTraining(model), 2)$y, c(model$history$loss, model$history$AUROC))
  bars <- drawn(PlotTopGenes(model, 5), 1)
  expect_equal(bars$xmin + bars$xmax, TopExpansionGenes(model, 5)$effect)
  of_patients <- tapply(scored$expansion_probability, scored[[c("study", "patient")]], mean, na.rm = TRUE)
  means <- rowMeans(of_patients, na.rm = TRUE)
  expect_equal(drawn(PlotExpansion(scored, "study"), 1)$y, as.vector(means))
  expect_equal(nrow(drawn(PlotExpansion(scored, c("study", "tissue_type")), 1)), 6)
  points <- matrix(sin(seq_len(1800)), 900, dimnames = list(colnames(scored), c("map_1", "map_2")))
  scored[["map"]] <- CreateDimReducObject(points, key = "map_", assay = "RNA")
  expect_s3_class(FeaturePlot(scored, "expansion_probability", reduction = "map"), "ggplot")
  expect_s3_class(DimPlot(scored, group.by = "expansion_prediction", reduction = "map"), "ggplot")
})

test_that("two models stand side by side, and no column of the user's is replaced", {
  both <- PredictExpansion(PredictExpansion(t_cells, verbose = FALSE), "baseline", key_added = "old", verbose = FALSE)
  expect_identical(unname(both$old_probability), probability_of(both, "baseline"))
  expect_identical(unname(both$expansion_probability), probability_of(t_cells))
  expect_identical(Misc(both, "old_prediction")$model, "baseline")
  both$mine_prediction <- both$mine <- "mine"
  expect_error(PredictExpansion(both, key_added = "mine"), "`key_added`", class = "recallx_error")
  expect_error(LabelExpansion(both, key_added = "mine"), "`key_added`", class = "recallx_error")
})

test_that("scores are explained and recalibrated", {
  genes <- ExplainExpansion(t_cells, n_genes = 2, verbose = FALSE)
  expect_identical(genes$expansion_probability, probability_of(t_cells))
  rest <- stats::qlogis(genes$expansion_probability) - rowSums(genes[c("effect_1", "effect_2", "other_effects")])
  expect_lt(diff(range(rest, na.rm = TRUE)), 1e-5)
  model <- RecalibrateExpansion(t_cells, verbose = FALSE)
  labelled <- !is.na(t_cells$expansion)
  found <- mean(probability_of(t_cells, model, cells = "all")[labelled])
  expect_equal(found, mean(t_cells$expansion[labelled] == "expanded"), tolerance = 0.01)
})
