# What the plots share. python/recallx/pl/style.py uses the same colours.

#' @importFrom ggplot2 .data aes ggplot labs
NULL

inks <- list(blue = "#0072B2", orange = "#E69F00", grey = "#B0B0B0", red = "#D55E00")
verdict_inks <- c(
  distinct = inks$blue, gradient = inks$orange, confounded = inks$red, noise = inks$grey, untested = "#E4E4E4"
)

plain_theme <- function(turn_names = FALSE) {
  upright <- if (turn_names) ggplot2::theme(axis.text.x = ggplot2::element_text(angle = 90, hjust = 1, vjust = 0.5))
  list(ggplot2::theme_classic(), upright)
}
