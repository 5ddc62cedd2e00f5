# Every kind of object that the functions take, as a current Seurat object, and back.

current_object <- function(seurat_obj) {
  if (inherits(seurat_obj, c("Seurat", "seurat"))) {
    if (seurat_obj@version < "4.0.0") {
      seurat_obj <- suppressWarnings(suppressMessages(SeuratObject::UpdateSeuratObject(seurat_obj)))
    }
    return(seurat_obj)
  }
  if (inherits(seurat_obj, "SummarizedExperiment")) {
    return(from_experiment(seurat_obj))
  }
  if (length(dim(seurat_obj)) != 2) {
    fail(
      "`seurat_obj` is a ", class(seurat_obj)[1], ". ",
      "Give a Seurat object, a SingleCellExperiment, or a matrix of counts with genes in its rows."
    )
  }
  counts <- named_counts(seurat_obj)
  rownames(counts) <- seurat_names(rownames(counts))
  seurat_around(counts, "SeuratProject", "RNA")
}

# What CreateSeuratObject() gives. It would copy the counts several times, and parse the cells' names one by one.
seurat_around <- function(counts, project, assay) {
  zeros <- methods::new("dgCMatrix", p = integer(ncol(counts) + 1), Dim = dim(counts), Dimnames = dimnames(counts))
  if (identical(getOption("Seurat.object.assay.version"), "v5")) {
    own <- SeuratObject::CreateAssay5Object(zeros)
    own@layers$counts <- `dimnames<-`(counts, dimnames(own@layers$counts))
  } else {
    own <- SeuratObject::CreateAssayObject(zeros)
    own@counts <- own@data <- `dimnames<-`(counts, dimnames(own@counts))
  }
  own@key <- paste0(gsub("[^[:alnum:]]", "", tolower(assay)), "_")
  prefixes <- sub("_.*", "", colnames(counts))
  are_samples <- length(unique(prefixes)) < min(101, ncol(counts))
  idents <- factor(if (are_samples) prefixes else rep(project, ncol(counts)))
  obs <- data.frame(orig.ident = idents, row.names = colnames(counts))
  obs[paste0(c("nCount_", "nFeature_"), assay)] <- list(unname(colSums(counts)), diff(counts@p))
  seurat_of(structure(list(own), names = assay), obs, idents, project)
}

seurat_of <- function(assays, obs, idents, project) {
  methods::new(
    "Seurat",
    assays = assays, active.assay = names(assays), meta.data = obs, project.name = project,
    active.ident = structure(idents, names = rownames(obs)),
    version = package_version(getNamespaceVersion("SeuratObject")[[1]])
  )
}

# Seurat would change them so too, and warn.
seurat_names <- function(genes) {
  make.unique(gsub("[_|]", "-", genes))
}

named_counts <- function(counts, genes = rownames(counts), cells = colnames(counts)) {
  if (is.data.frame(counts)) {
    counts <- as.matrix(counts)
  }
  if (is.matrix(counts) && !is.numeric(counts)) {
    fail("`seurat_obj` holds ", typeof(counts), " values. Give only counts, with the genes' names as row names.")
  }
  if (is.null(genes)) {
    fail("`seurat_obj` has no row names. Give counts with genes in the rows, and name them.")
  }
  if (mean(grepl("[ACGT]{12}", genes)) > 0.5) {
    fail("The rows of `seurat_obj` are named by barcode. Give counts with genes in the rows: transpose it with t().")
  }
  check_valid(counts)
  cells <- if (is.null(cells)) paste0("cell", seq_len(ncol(counts))) else cells
  names <- lapply(list(genes, cells), function(given) make.unique(as.character(given)))
  `dimnames<-`(as_sparse(counts), names)
}

# Built from its slots, as CreateSeuratObject() would rename genes and copy the counts.
from_experiment <- function(experiment) {
  assays <- SummarizedExperiment::assayNames(experiment)
  if (!length(SummarizedExperiment::assays(experiment, withDimnames = FALSE))) {
    fail("`seurat_obj` has no assay. Put raw counts in one named \"counts\".")
  }
  counts <- SummarizedExperiment::assay(experiment, if ("counts" %in% assays) "counts" else 1, withDimnames = FALSE)
  counts <- named_counts(counts, rownames(experiment), colnames(experiment))
  obs <- plain_table(SummarizedExperiment::colData(experiment), colnames(counts))
  var <- plain_table(SummarizedExperiment::rowData(experiment), rownames(counts))
  assay <- methods::new("Assay", counts = counts, data = counts, meta.features = var, key = "rna_")
  assay@var.features <- rownames(var)[var[["highly_variable"]] %in% TRUE]
  labels <- as.factor(if (is.null(obs[["label"]])) rep("all", nrow(obs)) else obs[["label"]])
  seurat_obj <- seurat_of(list(RNA = assay), obs, labels, "SeuratProject")
  if (inherits(experiment, "SingleCellExperiment")) {
    for (name in SingleCellExperiment::reducedDimNames(experiment)) {
      embedding <- `rownames<-`(as.matrix(SingleCellExperiment::reducedDim(experiment, name)), rownames(obs))
      seurat_obj@reductions[[name]] <- as_reduction(embedding, name, NULL, "RNA")
    }
  }
  seurat_obj@misc <- experiment@metadata
  seurat_obj@tools$recallx_experiment <- experiment
  seurat_obj
}

plain_table <- function(table, rows) {
  columns <- Filter(function(column) is.atomic(column) && is.null(dim(column)), as.list(table))
  `rownames<-`(list2DF(columns, length(rows)), rows)
}

# The experiment that a Seurat object stood for, with the results.
as_given <- function(seurat_obj) {
  experiment <- seurat_obj@tools$recallx_experiment
  if (is.null(experiment)) {
    return(seurat_obj)
  }
  for (name in names(seurat_obj@meta.data)) {
    if (!identical(experiment[[name]], seurat_obj@meta.data[[name]])) {
      experiment[[name]] <- seurat_obj@meta.data[[name]]
    }
  }
  experiment@metadata <- seurat_obj@misc
  experiment
}
