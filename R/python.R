#' @keywords internal
#' @importFrom Matrix colSums
#' @importFrom SeuratObject DefaultAssay
#' @importFrom reticulate py_require
"_PACKAGE"

# The dependencies in pyproject.toml. A test compares the two lists.
python_requirements <- c(
  "anndata>=0.14", "filelock>=4.7", "h5py>=3.16", "igraph>=1.0", "isal>=1.9", "jinja2>=3.1.6", "leidenalg>=0.12",
  "lightgbm>=4.7", "llvmlite>=0.50", "matplotlib>=3.11", "numba>=0.68.1", "numpy>=2.5", "pandas>=3.1", "pooch>=1.9",
  "requests>=2.34", "safetensors>=0.8", "scikit-learn>=1.10", "scipy>=1.18", "statsmodels>=0.15", "threadpoolctl>=3.8",
  "tqdm>=4.70", "typer>=0.37", "zarr>=3.5"
)
python_release <- "3.14" # h5py has no build for 3.15 yet

state <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  if (!reticulate::py_available()) {
    py_require(python_requirements, python_version = ">=3.14,<3.15")
  }
}

package_names <- function(requirements) {
  sub("[][<>=!~ ].*", "", requirements)
}

# Once its Python runs, reticulate refuses a whole request that names a package which it has already, such as numpy.
require_the_rest <- function() {
  rest <- python_requirements[!package_names(python_requirements) %in% package_names(py_require()$packages)]
  if (length(rest)) {
    py_require(rest)
  }
}

# Python starts on the first call that needs it.
core <- function() {
  if (is.null(state$core)) {
    prefer_active_conda()
    check_python_version(reticulate::py_config())
    require_the_rest()
    state$core <- import_core()
  }
  state$core
}

# Examples and vignettes run only where that cannot set off a download of Python.
python_is_chosen <- function() {
  interactive() || nzchar(Sys.getenv("RETICULATE_PYTHON"))
}

# reticulate overlooks an active conda environment. One that cannot run the core is passed over here too.
prefer_active_conda <- function() {
  prefix <- Sys.getenv("CONDA_PREFIX")
  python <- file.path(prefix, if (.Platform$OS.type == "windows") "python.exe" else "bin/python")
  if (!nzchar(prefix) || nzchar(Sys.getenv("RETICULATE_PYTHON")) || reticulate::py_available()) {
    return(invisible())
  }
  probe <- paste(
    "from importlib.metadata import version; import sys; [version(name) for name in sys.argv[2:]];",
    "sys.exit(not sys.version.startswith(sys.argv[1]))"
  )
  arguments <- c("-c", shQuote(probe), paste0(python_release, "."), package_names(python_requirements))
  if (file.exists(python) && system2(python, arguments, stdout = FALSE, stderr = FALSE) == 0) {
    reticulate::use_python(python, required = FALSE)
  }
}

# An older Python would stop at the core's syntax, or at a name in an annotation.
check_python_version <- function(config) {
  if (numeric_version(as.character(config$version)) < python_release) {
    fail(
      "The Python at ", config$python, " is version ", config$version, ", and recallx needs ", python_release, ". ",
      managed_python_remedy
    )
  }
}

managed_python_remedy <- paste(
  'Restart R with Sys.setenv(RETICULATE_PYTHON = "managed"), and load recallx before anything starts Python.',
  "reticulate will then install what is needed."
)

import_core <- function() {
  module <- tryCatch(
    reticulate::import_from_path("recallx.r_api", system.file("python", package = "recallx"), convert = FALSE),
    python.builtin.ImportError = function(fault) {
      fail(
        "The Python at ", reticulate::py_exe(), " cannot run recallx (", sub("\n.*", "", conditionMessage(fault)),
        "). Install these there: ", toString(python_requirements), ". Or: ", managed_python_remedy
      )
    }
  )
  found <- reticulate::py_to_r(module$version)
  if (found != getNamespaceVersion("recallx")) {
    fail(
      "Python has already imported recallx ", found, ", but this R package is ", getNamespaceVersion("recallx"),
      ". Restart R, and call this package before importing recallx in Python."
    )
  }
  module
}

# Calls a function of the core with named arguments, and raises its conditions once Python has returned.
call_core <- function(job, ..., reword = in_r_words) {
  arguments <- list(...)
  arguments <- Map(as_argument, arguments, names(arguments))
  show <- function(text) message(reword(as.character(text)), appendLF = FALSE)
  outcome <- reticulate::py_to_r(core()$run(job, arguments, show))
  for (text in outcome$warnings) {
    caution(reword(text))
  }
  if (!is.null(outcome$error)) {
    fail(reword(outcome$error))
  }
  from_core(outcome$value)
}

# In Python 5 is a float and NA is lost, so both are settled here.
as_argument <- function(value, name) {
  if (is.data.frame(value)) {
    return(encode_table(value))
  }
  if (is.list(value) && !is.object(value)) {
    return(lapply(value, as_argument, name))
  }
  if (is.null(value) || !is.atomic(value) || is.array(value)) {
    return(value)
  }
  if (anyNA(value)) {
    fail(in_r_words(paste0("`", name, "` is NA. Give a value, or leave it out.")))
  }
  if (is.factor(value)) {
    return(as.character(value))
  }
  whole <- is.numeric(value) && all(value == round(value) & abs(value) <= .Machine$integer.max)
  unname(if (whole) as.integer(value) else value)
}
