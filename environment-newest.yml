# `make test-newest` installs everything else from PyPI.
name: recallx-newest
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.14.*
  - pip
  - pytorch-cpu
