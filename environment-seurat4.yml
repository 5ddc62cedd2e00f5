# The oldest Seurat that is supported: `make test-seurat4`.
name: recallx-seurat4
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.14.*
  - micromamba  # reticulate refuses a conda-style Python without a conda executable
  - r-base
  - r-seurat 4.4.*
  - r-seuratobject 4.1.*
  - r-matrix 1.6_1.*  # later ones break FindNeighbors in Seurat 4
  - r-reticulate
  - r-testthat
  - r-withr
  - pip
  - pip:
      - -r requirements-test.txt
