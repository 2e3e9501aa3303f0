title: cykernels
author: the cykernels developers
copyright: ""
only_build_toc_files: true
exclude_patterns: [_build]

execute:
  execute_notebooks: force
  timeout: 120

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

html:
  favicon: _static/favicon.svg
  home_page_in_navbar: true

sphinx:
  local_extensions:
    _website.extension: .
  config:
    # In place of Jupyter Book's list, whose sphinx_thebe puts a script error on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
      - _website.extension
    autodoc_typehints: none
    # From an example with prompts, copy only the code.
    copybutton_prompt_is_regexp: true
    copybutton_prompt_text: '>>> |\.\.\. '
    default_role: py:obj
    toc_object_entries_show_parents: hide
    html_show_copyright: false
    html_theme_options:
      navbar_persistent: []  # The sidebar has a search box already.
      use_download_button: false
    myst_heading_anchors: 3
    napoleon_google_docstring: false
    napoleon_use_rtype: false
    nb_execution_show_tb: true
    nb_merge_streams: true
    nb_render_markdown_format: myst
    # A link to a function must resolve. The docstrings' parameters and types need not.
    nitpicky: true
    nitpick_ignore_regex: [["py:(obj|class)", ".*"]]
