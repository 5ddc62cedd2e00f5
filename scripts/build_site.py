"""Build the manual into site/. The tutorials are run, so both packages must be installed: use `make site`."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import recallx

ROOT = Path(__file__).parents[1]
RUN = ("python", "mapping")  # pages whose code is run, for its pictures
NOTEBOOK = "---\nfile_format: mystnb\nkernelspec:\n  name: python3\n---\n"
SECTIONS = {
    "Tutorials": "vignettes/recallx docs/python vignettes/methodology vignettes/integration vignettes/expansion "
    "docs/study",
    "Methods": "docs/methods docs/markers docs/mapping docs/comparisons docs/expansion docs/models docs/performance",
    "Reference": "api/python api/r docs/cli docs/input docs/migrating docs/architecture CHANGELOG LICENSE",
}


def toctree(pages: list[str], caption: str = "") -> str:
    return "\n".join(
        ["", "```{toctree}", f":caption: {caption}\n:hidden:" if caption else ":maxdepth: 1", *pages, "```\n"]
    )


def gather_pages(source: Path) -> None:
    shutil.copytree(ROOT / "docs", source / "docs")
    for name in ("CHANGELOG.md", "CITATION.cff"):
        shutil.copy(ROOT / name, source)
    (source / "LICENSE.md").write_text("# Licence\n\n" + (ROOT / "LICENSE.md").read_text().replace("# ", "## "))
    for name in RUN:
        page = source / "docs" / f"{name}.md"
        page.write_text(NOTEBOOK + page.read_text().replace("```python", "```{code-cell}"))
    contents = "".join(toctree(pages.split(), caption) for caption, pages in SECTIONS.items())
    (source / "index.md").write_text(re.sub(r"\.Rmd\)", ".md)", (ROOT / "README.md").read_text()) + contents)


def write_references(source: Path) -> None:
    (source / "api").mkdir()
    names = [*recallx.__all__, *(f"pl.{name}" for name in recallx.pl.__all__)]
    heading = ["Python", "======", "", ".. currentmodule:: recallx", "", ".. autosummary::"]
    entries = [":toctree: python", ":signatures: none", "", *names]
    (source / "api" / "python.rst").write_text("\n".join([*heading, *(f"   {entry}" for entry in entries)]))
    subprocess.run(["Rscript", ROOT / "scripts" / "site_pages.R", ROOT, source], check=True)
    topics = sorted(f"r/{page.stem}" for page in (source / "api" / "r").glob("*.md"))
    (source / "api" / "r.md").write_text("# R\n" + toctree(topics))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "source"
        gather_pages(source)
        write_references(source)
        shutil.move(source / "docs" / "conf.py", source)
        shutil.rmtree(ROOT / "site", ignore_errors=True)
        options = ["--fail-on-warning", "--quiet", "--doctree-dir", f"{folder}/doctrees"]
        subprocess.run([sys.executable, "-m", "sphinx", *options, source, f"{folder}/site"], check=True)
        shutil.move(f"{folder}/site", ROOT / "site")
    print(f"The manual is in {ROOT / 'site' / 'index.html'}")


if __name__ == "__main__":
    main()
