name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
        shell: bash -el {0}
      - uses: actions/upload-artifact@v4
        with:
          name: manual
          path: site

  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version-file: .python-version
      - if: runner.os == 'macOS'
        run: brew install libomp # for LightGBM
      - run: python -m pip install . -r requirements-test.txt
      - run: python -m pytest tests/python python
      - uses: r-lib/actions/setup-r@v2
        with:
          use-public-rspm: true
      - uses: r-lib/actions/setup-r-dependencies@v2
      - run: R CMD INSTALL .
      - run: Rscript -e "testthat::test_dir('tests/testthat', package = 'recallx', load_package = 'installed')"
        env:
          RETICULATE_PYTHON: ${{ steps.python.outputs.python-path }}
