#!/usr/bin/env bash
# Installs the last commit in each way that users can, and runs the README's examples outside the checkout.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH R_LIBS NUMBA_CACHE_DIR

example() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/p" "$root/README.md" | grep -v '^```'; }

git clone --quiet "$root" clone
python -m venv env
env/bin/python -m pip wheel --quiet --no-deps ./clone
for package in recallx-*.whl "git+file://$root"; do
  env/bin/python -m pip uninstall --quiet --yes recallx
  env/bin/python -m pip install --quiet "$package"
  example python | env/bin/python -W error::UserWarning -
done

mkdir library
R_LIBS=library Rscript -e "remotes::install_git('file://$root', dependencies = FALSE, quiet = TRUE)"
{ echo 'options(warn = 2); stopifnot(basename(dirname(find.package("recallx"))) == "library")'; example r; } > example.R
R_LIBS=library RETICULATE_PYTHON="$scratch/env/bin/python" Rscript example.R
