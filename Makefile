# `make demo` needs only Python. The other targets use one conda environment with R and Python, built on first use.

CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
SPEC ?= environment.yml
# Named by the file's content, so that a changed file gets a fresh environment. It lies outside the checkout, which
# R CMD build copies.
ENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/recallx-dev/$(firstword $(shell cksum $(SPEC)))
BUILD := $(ENV)/build/$(firstword $(shell echo "$(CURDIR)" | cksum))
RUN := env PATH="$(ENV)/bin:$$PATH" CONDA_PREFIX="$(ENV)" RETICULATE_PYTHON="$(ENV)/bin/python" \
	R_LIBS="$(BUILD)" PYTHONPATH="$(CURDIR)/python" NUMBA_CACHE_DIR="$(BUILD)/numba"
PYTHON ?= python3

.PHONY: demo test test-python test-r test-oldest test-newest lint check document benchmark r-package newest-from-pypi

demo:
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable .
	.venv/bin/python -m recallx demo --report demo-report.html --force

test: test-python test-r

test-python: r-package
	$(RUN) pytest

test-r: r-package
	$(RUN) Rscript -e 'testthat::test_dir("tests/testthat", package = "recallx", load_package = "installed", reporter = "check")'

# Python 3.11 with pandas 2, and Seurat 4.4.
test-oldest:
	$(MAKE) test SPEC=environment-oldest.yml

# The newest Python, with every dependency from PyPI.
test-newest:
	$(MAKE) newest-from-pypi SPEC=environment-newest.yml

newest-from-pypi: $(ENV)/ready
	$(RUN) python -m pip install --quiet ".[torch,tune,dask]" pytest hypothesis scanpy statsmodels xarray
	$(RUN) python -m pytest tests/python python

lint: r-package
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) Rscript -e 'lints <- lintr::lint_dir(); print(lints); quit(status = length(lints) > 0)'

# `make test` has run the tests. R CMD check exits with 0 after a warning, so its log decides.
check: $(ENV)/ready
	mkdir -p "$(BUILD)/check" && cd "$(BUILD)/check" && rm -rf recallx* && $(RUN) R CMD build "$(CURDIR)" && \
	$(RUN) R CMD check --no-manual --no-tests --no-build-vignettes --no-vignettes recallx_*.tar.gz && \
	! grep -E '^Status:.*(WARNING|ERROR)' recallx.Rcheck/00check.log

document: $(ENV)/ready
	$(RUN) Rscript -e 'roxygen2::roxygenise(load_code = "source")'

benchmark: r-package
	$(RUN) python benchmarks/run.py $(ARGS)

r-package: $(ENV)/ready
	mkdir -p "$(BUILD)"
	$(RUN) R CMD INSTALL --library="$(BUILD)" .

$(ENV)/ready:
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first."; exit 1; }
	"$(CONDA)" env $(if $(wildcard $(ENV)/conda-meta),update,create --yes) --quiet --prefix "$(ENV)" --file $(SPEC)
	touch "$@"
