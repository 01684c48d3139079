"""Sphinx's settings for the manual as a site. `contents.rst` gives the order of the pages."""

project = html_title = "salsa-dr"
project_copyright = "2027, the salsa_dr authors"
root_doc = "contents"
extensions = ["myst_parser"]
myst_heading_anchors = 3
html_theme = "furo"
