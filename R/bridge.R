# Moving counts to Python.

other_genes <- "(other genes)"
block_values <- 2e7

# An AnnData of the `needed` genes, or of all. The rest cross as one sum for each cell, which keeps its library size.
# With `all_names` they stay in `var`, empty, since the meaning of an old symbol depends on the other names.
cross_bridge <- function(seurat_obj, assay, obs, var, needed = NULL, obsm = list(), uns = list(), all_names = FALSE) {
  genes <- rownames(var)
  partial <- length(needed) > 0 && !all(genes %in% needed)
  if (partial) {
    var <- var[c(which(all_names | genes %in% needed), NA), , drop = FALSE]
    genes <- c(genes[all_names | genes %in% needed], other_genes)
  }
  gatherer <- core()$Gatherer(length(genes))
  for (layer in count_layers(seurat_obj@assays[[assay]])) {
    rows <- match(layer$genes, genes)
    rows[partial & !layer$genes %in% needed] <- NA
    cells <- match(layer$cells, cells_of(seurat_obj))
    for (columns in column_blocks(layer$matrix)) {
      block <- if (length(columns) == length(cells)) layer$matrix else layer$matrix[, columns, drop = FALSE]
      send_block(gatherer, as_sparse(block), rows, cells[columns])
    }
  }
  tables <- list(obs = encode_table(obs, cells_of(seurat_obj)), var = encode_table(var, genes))
  gatherer$anndata(c(tables, list(obsm = obsm, uns = uns)))
}

as_sparse <- function(block) {
  if (is.matrix(block) || inherits(block, "Matrix")) {
    block <- methods::as(methods::as(methods::as(block, "CsparseMatrix"), "generalMatrix"), "dMatrix")
  }
  methods::as(block, "dgCMatrix")
}

column_blocks <- function(counts) {
  values <- if (inherits(counts, "CsparseMatrix")) counts@p[-1] else seq_len(ncol(counts)) * as.double(nrow(counts))
  split(seq_len(ncol(counts)), as.integer(values %/% block_values))
}

send_block <- function(gatherer, block, rows, cells) {
  rest <- NULL
  if (anyNA(rows)) {
    totals <- colSums(block)
    block <- block[!is.na(rows), , drop = FALSE]
    rest <- as_array(unname(totals - colSums(block)))
  }
  places <- list(as_array(rows[!is.na(rows)] - 1L), as_array(cells - 1L))
  gatherer$add(as_array(block@x), as_array(block@i), as_array(block@p), places[[1]], places[[2]], rest)
}

# What clustering needs: the variable genes, the named metadata columns and one reduction.
for_clustering <- function(seurat_obj, assay, batch = NULL, reduction = NULL, labels = list()) {
  genes <- rownames(seurat_obj@assays[[assay]])
  chosen <- variable_genes(seurat_obj, assay)
  obs <- seurat_obj@meta.data[if (!is.null(batch)) check_choice(batch, "batch", names(seurat_obj@meta.data))]
  obs[names(labels)] <- labels
  obsm <- lapply(structure(as.list(reduction), names = reduction), embedding_of, seurat_obj = seurat_obj)
  cross_bridge(seurat_obj, assay, obs, data.frame(highly_variable = genes %in% chosen, row.names = genes), chosen, obsm)
}

# A path stays a path. With a model, only the genes that it reads get their counts.
for_expansion <- function(seurat_obj, assay, model = NULL, columns = TRUE) {
  if (is.character(seurat_obj) && length(seurat_obj) == 1) {
    if (!is.null(assay)) {
      fail("`assay` needs a Seurat object. A file's raw counts are found in X, a counts layer or .raw.")
    }
    return(seurat_obj)
  }
  seurat_obj <- current_object(seurat_obj)
  assay <- counts_assay(seurat_obj, assay)
  var <- gene_table(seurat_obj, assay)
  var <- var[vapply(var, function(column) is.character(column) || is.factor(column), logical(1))]
  needed <- if (!is.null(model)) rownames(var)[call_core("needed_by_model", model = model, var = var)]
  if (2 * length(needed) > nrow(var)) {
    needed <- NULL # cutting out the few others would cost more than it saves
  }
  cross_bridge(seurat_obj, assay, text_as_factors(seurat_obj@meta.data[columns]), var, needed, all_names = TRUE)
}

metadata_only <- function(seurat_obj) {
  call_core("cells_only", obs = text_as_factors(seurat_obj@meta.data))
}

# Factors cross much faster than text.
text_as_factors <- function(table) {
  text <- vapply(table, function(column) is.character(column) && is.null(dim(column)), logical(1))
  table[text] <- lapply(table[text], factor)
  table
}
