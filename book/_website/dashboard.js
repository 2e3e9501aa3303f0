// With no repository to link to, show commits as plain text. The prefix is dashboard.py's.
"use strict";
{
  const NO_COMMIT_URL = "#no-commit/";
  const open = window.open;
  window.open = (url, ...rest) => (url.startsWith(NO_COMMIT_URL) ? null : open(url, ...rest));
  new MutationObserver(() => {
    for (const link of document.querySelectorAll(`a[href^="${NO_COMMIT_URL}"]`)) {
      link.replaceWith(link.textContent);
    }
  }).observe(document.documentElement, { childList: true, subtree: true });
}

// asv draws the legend over the graph, where it hides the highest points. Put it underneath.
{
  const plot = jQuery.plot;
  const withLegendBelow = (placeholder, data, options) => {
    if (jQuery(placeholder).is("#main-graph")) {
      const container = jQuery("#legend").empty();
      options = { ...options, legend: { ...options.legend, container } };
    }
    return plot(placeholder, data, options);
  };
  jQuery.plot = Object.assign(withLegendBelow, plot);
  jQuery(() => jQuery("#graph").after('<div id="legend"></div>'));
}
