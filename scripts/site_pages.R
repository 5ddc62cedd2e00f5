# The vignettes and the help pages as Markdown, for scripts/build_site.py.

root <- commandArgs(TRUE)[1]
source <- commandArgs(TRUE)[2]

knit_vignette <- function(path) {
  name <- tools::file_path_sans_ext(basename(path))
  knitr::opts_chunk$set(fig.path = paste0(name, "-"), dpi = 110, fig.cap = "", error = FALSE)
  lines <- readLines(path)
  body <- lines[-seq_len(which(lines == "---")[2])]
  title <- paste("#", rmarkdown::yaml_front_matter(path)$title, "(R)")
  page <- knitr::knit(text = c(title, body), quiet = TRUE, envir = new.env())
  writeLines(page, paste0(name, ".md"))
}

write_topic <- function(path) {
  name <- tools::file_path_sans_ext(basename(path))
  aliases <- sub("^.alias[{](.*)[}]", "\\1", grep("^.alias", readLines(path), value = TRUE))
  html <- utils::capture.output(tools::Rd2HTML(path, standalone = FALSE))
  writeLines(c(paste("#", toString(aliases)), "", "````{raw} html", html, "````"), paste0(name, ".md"))
}

in_folder <- function(folder, write, paths) {
  dir.create(file.path(source, folder))
  withr::with_dir(file.path(source, folder), invisible(lapply(paths, write)))
}

in_folder("vignettes", knit_vignette, Sys.glob(file.path(root, "vignettes", "*.Rmd")))
in_folder("api/r", write_topic, Sys.glob(file.path(root, "man", "*.Rd")))
