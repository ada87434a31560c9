"""Build with ``sphinx-build -W doc doc/_build``."""

import sklearn_evalplus

project = "sklearn_evalplus"
release = sklearn_evalplus.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
add_module_names = False
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "exclude-members": "set_fit_request, set_score_request, set_split_request"}
napoleon_use_ivar = True
