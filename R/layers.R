# Which layers of an assay hold its counts of genes.

# CreateSeuratObject() makes a layer of each kind of feature that Read10X() returns.
other_features <- "[.](Antibody|CRISPR|Multiplexing|Antigen|Custom|Peaks|ADT|HTO)\\b"
backup_words <- "[._](raw|backup|bak|orig|original|old|copy)\\b"

has_counts <- function(assay) {
  if (inherits(assay, "StdAssay")) length(count_layer_names(assay)) > 0 else ncol(assay@counts) > 0
}

count_layer_names <- function(assay) {
  grep("^counts($|[.])", names(assay@layers), value = TRUE)
}

# The layers that hold each cell once, with their genes and cells. LayerData() would copy the matrix to name it.
count_layers <- function(assay) {
  if (!inherits(assay, "StdAssay")) {
    return(list(list(matrix = assay@counts, genes = rownames(assay@counts), cells = colnames(assay@counts))))
  }
  lapply(chosen_layers(assay), function(name) {
    list(matrix = assay@layers[[name]], genes = assay@features[[name]], cells = assay@cells[[name]])
  })
}

# Names decide only between layers that share cells, since a sample too may be called "ADT" or "old".
chosen_layers <- function(assay) {
  names <- count_layer_names(assay)
  words <- structure(strsplit(names, ".", fixed = TRUE), names = names)
  rank <- structure(2 * grepl(other_features, names) + grepl(backup_words, names, ignore.case = TRUE), names = names)
  layer_of_cell <- rep(NA_character_, nrow(assay@cells))
  for (name in names[order(rank, lengths(words))]) {
    cells <- assay@cells@.Data[, name]
    rivals <- unique(layer_of_cell[cells])
    if (all(is.na(rivals))) {
      layer_of_cell[cells] <- name
      next
    }
    rivals <- rivals[!is.na(rivals)]
    outranked <- rank[rivals] < rank[name] | vapply(words[rivals], function(own) all(own %in% words[[name]]), TRUE)
    if (!all(outranked) || (rank[name] < 2 && anyNA(layer_of_cell[cells]))) {
      fail(
        "The layers \"", rivals[1], "\" and \"", name, "\" both hold counts of the same cells. ",
        "Remove the one that is not their raw gene counts, or give it a name that does not begin with \"counts\"."
      )
    }
  }
  intersect(names, layer_of_cell)
}

# The features that lie only in layers of antibodies, hashtags or guides.
other_features_of <- function(assay) {
  if (!inherits(assay, "StdAssay") || !any(grepl(other_features, count_layer_names(assay)))) {
    return(character())
  }
  chosen <- chosen_layers(assay)
  others <- setdiff(grep(other_features, count_layer_names(assay), value = TRUE), chosen)
  features_in <- function(layers) rowSums(assay@features@.Data[, layers, drop = FALSE]) > 0
  rownames(assay)[features_in(others) & !features_in(chosen)]
}
