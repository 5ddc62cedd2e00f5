# Reading the parts of a Seurat object of any version, and writing results back.

current_object <- function(seurat_obj) {
  if (!inherits(seurat_obj, c("Seurat", "seurat"))) {
    fail("`seurat_obj` is a ", class(seurat_obj)[1], ". Give a Seurat object, as from CreateSeuratObject(counts).")
  }
  if (seurat_obj@version < "4.0.0") {
    seurat_obj <- suppressWarnings(suppressMessages(SeuratObject::UpdateSeuratObject(seurat_obj)))
  }
  seurat_obj
}

# Each layer of counts, with its genes and cells. LayerData() would copy the matrix to name it.
count_layers <- function(assay) {
  if (!inherits(assay, "StdAssay")) {
    counts <- assay@counts
    return(if (ncol(counts)) list(list(matrix = counts, genes = rownames(counts), cells = colnames(counts))))
  }
  names <- if ("counts" %in% names(assay@layers)) "counts" else grep("^counts[.]", names(assay@layers), value = TRUE)
  lapply(names, function(name) {
    list(matrix = assay@layers[[name]], genes = assay@features[[name]], cells = assay@cells[[name]])
  })
}

# SCT and integrated assays hold corrected values, so RNA comes first whatever the default assay is.
counts_assay <- function(seurat_obj, assay) {
  with_counts <- names(Filter(function(candidate) length(count_layers(candidate)) > 0, seurat_obj@assays))
  if (is.null(assay)) {
    assay <- c(intersect("RNA", with_counts), DefaultAssay(seurat_obj))[1]
  }
  if (!check_choice(assay, "assay", names(seurat_obj@assays)) %in% with_counts) {
    remedy <- if (length(with_counts)) paste0("Use `assay = \"", with_counts[1], "\"`.") else "Add them to the object."
    fail("`assay` \"", assay, "\" has no raw counts. ", remedy)
  }
  assay
}

# Those of the default assay, such as SCT, are the ones that the user has been working with.
variable_genes <- function(seurat_obj, assay) {
  genes <- rownames(seurat_obj@assays[[assay]])
  for (source in unique(c(if (assay == "RNA") DefaultAssay(seurat_obj), assay))) {
    chosen <- SeuratObject::VariableFeatures(seurat_obj@assays[[source]])
    if (length(chosen) && mean(chosen %in% genes) > 0.5) {
      return(intersect(chosen, genes))
    }
  }
  character()
}

embedding_of <- function(seurat_obj, reduction) {
  embedding <- seurat_obj@reductions[[check_choice(reduction, "reduction", names(seurat_obj@reductions))]]
  unname(embedding@cell.embeddings[match(cells_of(seurat_obj), rownames(embedding@cell.embeddings)), , drop = FALSE])
}

cells_of <- function(seurat_obj) {
  rownames(seurat_obj@meta.data)
}

# Records the call as Seurat's own functions do, from the arguments of the calling function.
log_command <- function(seurat_obj, name, assay, frame = parent.frame()) {
  params <- mget(setdiff(names(formals(get(name))), c("seurat_obj", "model", "contigs", "cells")), frame)
  seurat_obj@commands[[paste(name, assay, sep = ".")]] <- methods::new(
    "SeuratCommand",
    name = paste(name, assay, sep = "."), time.stamp = Sys.time(), assay.used = assay,
    call.string = paste0(name, "(seurat_obj)"), params = Filter(Negate(is.null), params)
  )
  seurat_obj
}

idents_of <- function(seurat_obj) {
  unname(seurat_obj@active.ident[cells_of(seurat_obj)])
}

gene_table <- function(seurat_obj, assay) {
  assay <- seurat_obj@assays[[assay]]
  table <- list2DF(as.list(if (inherits(assay, "StdAssay")) assay@meta.data else assay@meta.features), nrow(assay))
  rownames(table) <- rownames(assay)
  table
}

# A list of one named column.
labels_of <- function(seurat_obj, group.by) {
  if (is.null(group.by) || (identical(group.by, "ident") && !"ident" %in% names(seurat_obj@meta.data))) {
    return(list(ident = idents_of(seurat_obj)))
  }
  as.list(seurat_obj@meta.data[check_choice(group.by, "group.by", names(seurat_obj@meta.data))])
}
