import re
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from recallx.expansion.training.settings import DEFAULTS

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/mapping.md"])
def test_the_code_runs(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)), names)
    pyplot.close("all")
    assert "recall_clusters" in names["adata"].obs


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "models.md").read_text()
    assert not {name for settings in DEFAULTS.values() for name in settings if f"`{name}`" not in page}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (target := page.parent / path).exists(), (page, path)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), (page, anchor)
