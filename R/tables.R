# Tables cross as columns of plain arrays, with their missing values marked apart.
# python/recallx/r_api/tables.py is the other half.

# A vector with dimensions becomes a NumPy array, and one without becomes a list of Python objects.
as_array <- function(values) {
  dim(values) <- length(values)
  values
}

encode_column <- function(column) {
  missing <- is.na(column)
  if (is.factor(column)) {
    column <- factor(column, levels(column)) # an NA level becomes a missing value
    extra <- list(levels = as.list(levels(column)), ordered = is.ordered(column))
    return(c(list(.type = "factor"), encode_column(as.integer(column))[-1], extra))
  }
  if (is.object(column) || !typeof(column) %in% c("logical", "integer", "double")) {
    column <- as.character(column)
  }
  column <- as.vector(column)
  column[missing] <- vector(typeof(column), 1)
  values <- if (is.character(column)) as.list(column) else as_array(column)
  list(.type = typeof(column), values = values, missing = as_array(missing))
}

encode_table <- function(table, rows = if (.row_names_info(table) > 0) rownames(table)) {
  flat <- vapply(table, function(column) is.null(dim(column)) || length(dim(column)) == 1, logical(1))
  columns <- unname(lapply(table[flat], encode_column))
  list(.type = "table", names = as.list(names(table)[flat]), columns = columns, rows = as.list(rows))
}

# The inverse of from_core(), for nested lists of tables, arrays and scalars.
encode_record <- function(value) {
  if (is.data.frame(value)) {
    return(encode_table(value))
  }
  if (is.list(value)) {
    return(lapply(value, encode_record))
  }
  if (is.null(value) || length(dim(value)) > 1) {
    return(unname(value))
  }
  if (length(value) != 1 || is.object(value) || is.array(value)) {
    return(encode_column(value))
  }
  if (is.double(value) || !is.na(value)) unname(value)
}

from_core <- function(value) {
  if (!is.list(value) || is.object(value)) {
    return(value)
  }
  type <- value[[".type"]]
  if (is.null(type)) {
    return(lapply(value, from_core))
  }
  if (type == "table") {
    return(decode_table(value))
  }
  column <- as.vector(unlist(value$values), if (type == "factor") "integer" else type)
  column[as.vector(value$missing)] <- NA
  if (type != "factor") {
    return(if (isTRUE(value$keep_dim)) as_array(column) else column)
  }
  structure(column, levels = as.character(unlist(value$levels)), class = c(if (value$ordered) "ordered", "factor"))
}

decode_table <- function(value) {
  columns <- lapply(value$columns, from_core)
  names(columns) <- unlist(value$names)
  rows <- as.character(unlist(value$rows))
  table <- list2DF(columns, if (length(columns)) length(columns[[1]]) else length(rows))
  if (length(rows)) {
    rownames(table) <- make.unique(rows)
  }
  for (name in names(value$attributes)) { # `attributes<-` would turn row numbers into names
    attr(table, name) <- from_core(value$attributes[[name]])
  }
  table
}
