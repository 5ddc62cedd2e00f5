name: recallx
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.14.*
  - micromamba  # reticulate refuses a conda-style Python without a conda executable
  - rpy2
  - pandoc
  - actionlint
  - r-base
  - r-seurat >=5
  - r-ggplot2 >=4
  - r-reticulate
  - r-testthat
  - r-lintr
  - r-roxygen2
  - r-remotes
  - r-knitr
  - r-rmarkdown
  - r-withr
  - pip
  - pip:
      - -r requirements-test.txt
