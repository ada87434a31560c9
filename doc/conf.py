"""Build with ``sphinx-build -W doc doc/_build``."""

import sklearn_evalplus

project = "sklearn_evalplus"
release = sklearn_evalplus.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
add_module_names = False
html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "exclude-members": "set_fit_request, set_score_request, set_split_request"}
# Names that share a description, as in "low, high : float", stay on one line.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # or the underscore that ends a fitted attribute is lost


def without_private_fields(app, what, name, value, options, signature, returned):
    """Results are returned, not built by the user, so their constructors are not shown."""
    return ("", None) if what == "class" and issubclass(value, sklearn_evalplus.results.Result) else None


def setup(app):
    app.connect("autodoc-process-signature", without_private_fields)
