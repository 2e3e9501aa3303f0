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
  home_page_in_navbar: true

sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon]
  local_extensions:
    dashboard_tag: _support
  config:
    autodoc_typehints: none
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
