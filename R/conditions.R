fail <- function(...) {
  stop(errorCondition(paste0(...), class = "recallx_error"))
}

caution <- function(...) {
  warning(warningCondition(paste0(...), class = "recallx_warning"))
}

# The core puts its own names in backticks.
r_words <- c(
  "`X` holds" = "The counts layer holds",
  "`X` cannot" = "The counts layer cannot",
  "`X` has" = "The counts layer has",
  "`adata`" = "`seurat_obj`",
  "`data`" = "`seurat_obj`",
  "`find_clusters`" = "FindClustersRecall()",
  "`check_clusters`" = "CheckClusters()",
  "`label_expansion`" = "LabelExpansion()",
  "`predict_expansion`" = "PredictExpansion()",
  "`recalibrate_expansion`" = "RecalibrateExpansion()",
  "Install it with: pip install" = "Install it in the Python that R uses: pip install",
  "`layer`" = "`assay`",
  "`use_rep`" = "`reduction`",
  "`batch_key`" = "`batch`",
  "`n_jobs`" = "`cores`",
  "`groupby`" = "`group.by`",
  "`group`" = "`ident.1`",
  "`reference`" = "`ident.2`",
  "`lam`" = "`lambda`",
  "`prop_zero`" = "`prop.zero`",
  "=True`" = "=TRUE`",
  "=False`" = "=FALSE`",
  " is None." = " is NULL.",
  " is True." = " is TRUE.",
  " is False." = " is FALSE."
)

in_r_words <- function(text) {
  for (word in names(r_words)) {
    text <- gsub(word, r_words[[word]], text, fixed = TRUE)
  }
  gsub("(`[a-z_]+)=", "\\1 = ", text)
}

check_choice <- function(value, name, choices) {
  if (!is.character(value) || length(value) != 1 || !value %in% choices) {
    given <- if (is.character(value)) toString(dQuote(value, FALSE)) else paste("a", class(value)[1])
    listed <- if (length(choices)) toString(dQuote(choices, FALSE), width = 200) else "none"
    fail("`", name, "` is ", given, ", which is not among the choices: ", listed, ".")
  }
  value
}
