# Runs while the package is installed. Copying needs no shell and no symbolic link, so it works wherever R does.
local({
  target <- Sys.getenv("R_PACKAGE_DIR")
  if (nzchar(target) && Sys.getenv("R_PACKAGE_NAME") == "recallx") {
    stopifnot(file.copy("python", target, recursive = TRUE, copy.date = TRUE))
  }
})
