"""Sphinx's settings. Building the manual also runs the notebooks."""

from sphinx.application import Sphinx

import jaxite

project = "jaxite"
release = jaxite.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.typer"]
html_theme = "furo"
html_show_copyright = False

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_output_stderr = "remove"  # Progress lines.


def setup(app: Sphinx) -> None:
    def skip_bare_fields(
        app: Sphinx, what: str, name: str, member: object, *_: object
    ) -> bool | None:
        """A record's `Attributes` describe its fields, where Python's own note does not."""
        return (member.__doc__ or "").startswith("Alias for field number") or None

    app.connect("autodoc-skip-member", skip_bare_fields)
