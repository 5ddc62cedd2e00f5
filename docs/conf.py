"""Sphinx's settings. scripts/build_site.py gathers the pages."""

import recallx

project, author, release = "recallx", "The recallx developers", recallx.__version__
html_theme, html_show_copyright = "furo", False
extensions = ["myst_nb", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
nb_execution_timeout, nb_execution_raise_on_error, nb_output_stderr = 600, True, "remove"
autodoc_typehints, autodoc_default_options = "none", {"members": True}
napoleon_use_ivar = True
default_role = "literal"
suppress_warnings = ["misc.highlighting_failure"]  # Pygments does not know CSV
