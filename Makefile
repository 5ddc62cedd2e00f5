# `make demo` needs only Python. The other targets use one conda environment with R and Python, built on first use.

CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
SPEC ?= environment.yml
# Named by these files' content, so that a change gets a fresh environment. It lies outside the checkout, which
# R CMD build copies.
ENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/recallx-dev/$(firstword $(shell cat $(SPEC) requirements-test.txt | cksum))
BUILD := $(ENV)/build/$(firstword $(shell echo "$(CURDIR)" | cksum))
RUN := env PATH="$(ENV)/bin:$$PATH" CONDA_PREFIX="$(ENV)" RETICULATE_PYTHON="$(ENV)/bin/python" \
	R_LIBS="$(BUILD)" PYTHONPATH="$(CURDIR)/python" NUMBA_CACHE_DIR="$(BUILD)/numba"
RELEASE := $(shell cat .python-version)
# Succeeds if the Python that it is given is that release.
fits = $(1) -c 'import sys; sys.exit(not sys.version.startswith("$(RELEASE)."))' 2>/dev/null
PYTHON ?= python$(RELEASE) python3 python

.PHONY: demo venv test test-python test-r test-seurat4 test-install lint check site document benchmark r-package

demo: venv
	.venv/bin/python -m pip install --quiet --editable .
	.venv/bin/python -m recallx demo --report demo-report.html --force

venv:
	@$(call fits,.venv/bin/python) && .venv/bin/python -m pip --version >/dev/null 2>&1 || { \
	for python in $(PYTHON); do $(call fits,$$python) && exec $$python -m venv --clear .venv; done; \
	echo "recallx needs Python $(RELEASE): install it, as with 'uv python install $(RELEASE)', or name it with PYTHON=path." >&2; \
	exit 1; }

test: test-python test-r

test-python: r-package
	$(RUN) pytest --numprocesses=2

test-r: r-package
	$(RUN) Rscript -e 'testthat::test_dir("tests/testthat", package = "recallx", load_package = "installed", reporter = "check")'

# The R package on the oldest Seurat that it supports.
test-seurat4:
	$(MAKE) test-r SPEC=environment-seurat4.yml

test-install: $(ENV)/ready
	$(RUN) bash scripts/test_install.sh

lint: r-package
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) actionlint .github/workflows/*.yml
	$(RUN) Rscript -e 'lints <- lintr::lint_dir(); print(lints); quit(status = length(lints) > 0)'

# `make test` has run the tests. R CMD check exits with 0 after a warning, so its log decides.
check: $(ENV)/ready
	mkdir -p "$(BUILD)/check" && cd "$(BUILD)/check" && rm -rf recallx* && $(RUN) R CMD build "$(CURDIR)" && \
	$(RUN) R CMD check --no-manual --no-tests --no-build-vignettes --no-vignettes recallx_*.tar.gz && \
	! grep -E '^Status:.*(WARNING|ERROR)' recallx.Rcheck/00check.log

site: r-package
	$(RUN) python scripts/build_site.py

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
