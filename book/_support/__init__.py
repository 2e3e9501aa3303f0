"""What the pages' hidden cells use. Importing it sets up the notebook's output."""

from IPython import get_ipython

if shell := get_ipython():
    shell.run_line_magic("xmode", "Minimal")  # An error shows as its message alone.
    shell.run_line_magic("config", "InlineBackend.figure_formats = ['svg']")
