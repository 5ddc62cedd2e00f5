# Reading the parts of a Seurat object of any version, and writing results back.

# SCT and integrated assays hold corrected values, so RNA comes first whatever the default assay is.
counts_assay <- function(seurat_obj, assay) {
  with_counts <- names(Filter(has_counts, seurat_obj@assays))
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

# Records the call as Seurat's own functions do, from the arguments of the calling function, and returns the
# kind of object that was given.
log_command <- function(seurat_obj, name, assay, frame = parent.frame()) {
  params <- mget(setdiff(names(formals(get(name))), c("seurat_obj", "model", "contigs", "cells")), frame)
  seurat_obj@commands[[paste(name, assay, sep = ".")]] <- methods::new(
    "SeuratCommand",
    name = paste(name, assay, sep = "."), time.stamp = Sys.time(), assay.used = assay,
    call.string = paste0(name, "(seurat_obj)"), params = Filter(Negate(is.null), params)
  )
  as_given(seurat_obj)
}

idents_of <- function(seurat_obj) {
  unname(seurat_obj@active.ident[cells_of(seurat_obj)])
}

gene_table <- function(seurat_obj, assay) {
  assay <- seurat_obj@assays[[assay]]
  table <- list2DF(as.list(if (inherits(assay, "StdAssay")) assay@meta.data else assay@meta.features), nrow(assay))
  rownames(table) <- rownames(assay)
  # The row names are tied to the counts, and the table is not.
  text <- text_columns(table)
  example <- if (ncol(text)) call_core("gene_contradiction", var = text)
  if (!is.null(example)) {
    caution(
      "The table of genes contradicts their names, and is ignored: ", example, ". Subsetting an assay can scramble ",
      "it. If the names are what is wrong, build the object again."
    )
    table <- table[0]
  }
  if (length(others <- other_features_of(assay))) {
    table$feature_types <- factor(ifelse(rownames(table) %in% others, "Antibody Capture", "Gene Expression"))
  }
  table
}

# Seurat's notes on variable features say nothing of which genes they are.
text_columns <- function(table) {
  text <- vapply(table, function(column) is.character(column) || is.factor(column), logical(1))
  table[text & names(table) != "var.features"]
}

# A list of one named column.
labels_of <- function(seurat_obj, group.by) {
  if (is.null(group.by) || (identical(group.by, "ident") && !"ident" %in% names(seurat_obj@meta.data))) {
    return(list(ident = idents_of(seurat_obj)))
  }
  as.list(seurat_obj@meta.data[check_choice(group.by, "group.by", names(seurat_obj@meta.data))])
}
