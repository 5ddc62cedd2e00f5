# Showing counts to Python.

other_genes <- "(other genes)"
block_values <- 2e7

# Python reads a dgCMatrix in place. Any other kind of matrix is converted in blocks, of the `needed` genes only if they
# are named. The rest then cross as one sum for each cell, which keeps its library size.
cross_bridge <- function(seurat_obj, assay, obs, var, needed = NULL, obsm = list(), uns = list()) {
  layers <- count_layers(seurat_obj@assays[[assay]])
  in_place <- vapply(layers, function(layer) inherits(layer$matrix, "dgCMatrix"), logical(1))
  partial <- !all(in_place) && length(needed) > 0
  genes <- c(rownames(var), if (partial) other_genes)
  joined <- core()$Layers(length(cells_of(seurat_obj)), length(genes), r_library())
  for (at in seq_along(layers)) {
    layer <- layers[[at]]
    cells <- match(layer$cells, cells_of(seurat_obj))
    if (in_place[at]) {
      lend(joined, layer$matrix, match(layer$genes, genes), cells)
      next
    }
    kept <- !partial | layer$genes %in% needed
    for (columns in column_blocks(layer$matrix)) {
      block <- as_sparse(layer$matrix[, columns, drop = FALSE])
      if (partial) {
        block <- as_sparse(rbind(block[kept, , drop = FALSE], colSums(block[!kept, , drop = FALSE])))
      }
      lend(joined, block, match(c(layer$genes[kept], if (partial) other_genes), genes), cells[columns])
    }
  }
  var <- var[match(genes, rownames(var)), , drop = FALSE]
  tables <- list(obs = encode_table(obs, cells_of(seurat_obj)), var = encode_table(var, genes))
  joined$annotated(c(tables, list(obsm = obsm, uns = uns)))
}

lend <- function(joined, counts, rows, cells) {
  if (anyNA(c(rows, cells)) || !identical(dim(counts), c(length(rows), length(cells)))) {
    fail("The counts of `seurat_obj` do not match its genes and cells. Build it again with CreateSeuratObject().")
  }
  call_core(
    "add_layer",
    joined = joined, x = as_numpy(joined, counts@x), i = as_numpy(joined, counts@i), p = as_array(counts@p),
    genes = as_array(rows - 1L), cells = as_array(cells - 1L)
  )
}

# A view of a vector, which the function keeps alive for as long as Python holds it; or else a copy.
as_numpy <- function(joined, values) {
  if (!reticulate::py_to_r(joined$reads_in_place) || !is.numeric(values) || !length(values)) {
    return(as_array(values))
  }
  joined$view(rlang::obj_address(values), length(values), is.double(values), function() values)
}

# NULL, if R is not built as a library, stands for the running program.
r_library <- function() {
  paths <- c(file.path(R.home("lib"), c("libR.so", "libR.dylib")), file.path(R.home("bin"), "R.dll"))
  Find(file.exists, paths)
}

as_sparse <- function(block) {
  if (is.matrix(block) || inherits(block, "Matrix")) {
    block <- methods::as(methods::as(methods::as(block, "CsparseMatrix"), "generalMatrix"), "dMatrix")
  }
  methods::as(block, "dgCMatrix")
}

# Matrix trusts a sparse matrix's slots, and would end the session if they did not fit.
check_valid <- function(counts) {
  if (inherits(counts, "sparseMatrix") && !isTRUE(fault <- methods::validObject(counts, test = TRUE))) {
    fail("The counts of `seurat_obj` are damaged (", fault[1], "). Read them again from their source.")
  }
}

column_blocks <- function(counts) {
  check_valid(counts)
  values <- if (inherits(counts, "CsparseMatrix")) counts@p[-1] else seq_len(ncol(counts)) * as.double(nrow(counts))
  split(seq_len(ncol(counts)), as.integer(values %/% block_values))
}

# What clustering needs: every gene, with the variable ones marked, some metadata, a reduction and stored records.
# `columns` lists the names of metadata columns under the argument that gave them. `labels` are further columns.
for_clustering <- function(seurat_obj, assay, columns = list(), reduction = NULL, labels = list(), records = NULL) {
  var <- text_columns(gene_table(seurat_obj, assay))
  var$highly_variable <- rownames(var) %in% variable_genes(seurat_obj, assay)
  obs <- named_columns(seurat_obj, columns)
  obs[names(labels)] <- labels
  obsm <- lapply(structure(as.list(reduction), names = reduction), embedding_of, seurat_obj = seurat_obj)
  cross_bridge(seurat_obj, assay, obs, var, obsm = obsm, uns = encode_records(seurat_obj, records))
}

named_columns <- function(seurat_obj, columns) {
  columns <- as.list(columns)
  for (at in seq_along(columns)) {
    lapply(columns[[at]], check_choice, c(names(columns)[at], "batch")[1], names(seurat_obj@meta.data))
  }
  seurat_obj@meta.data[unique(as.character(unlist(columns)))]
}

# What expansion needs: the metadata, and the genes under all their names. A path stays a path.
for_expansion <- function(seurat_obj, assay, model = NULL, columns = TRUE) {
  if (is.character(seurat_obj) && length(seurat_obj) == 1) {
    if (!is.null(assay)) {
      fail("`assay` needs a Seurat object. A file's raw counts are found in X, a counts layer or .raw.")
    }
    return(seurat_obj)
  }
  seurat_obj <- current_object(seurat_obj)
  assay <- counts_assay(seurat_obj, assay)
  var <- text_columns(gene_table(seurat_obj, assay))
  cross_bridge(
    seurat_obj, assay, text_as_factors(seurat_obj@meta.data[columns]), var,
    # Antibodies cross as themselves, or they would be summed with the other genes.
    needed = if (!is.null(model)) {
      rownames(var)[call_core("needed_by_model", model = model, var = var) | !call_core("which_are_genes", var = var)]
    }
  )
}

# For calls that read no counts.
metadata_only <- function(seurat_obj, columns = TRUE, records = NULL) {
  obs <- encode_table(text_as_factors(seurat_obj@meta.data[columns]), cells_of(seurat_obj))
  core()$cells_only(obs, encode_records(seurat_obj, records))
}

# Factors cross much faster than text.
text_as_factors <- function(table) {
  text <- vapply(table, function(column) is.character(column) && is.null(dim(column)), logical(1))
  table[text] <- lapply(table[text], factor)
  table
}
