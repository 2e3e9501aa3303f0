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

// asv throws on an address that names no benchmark, such as an old link. Show all, and say why.
{
  const PAGES = ["", "summarylist", "regressions"];
  const isKnown = (benchmarks) => {
    try {
      const path = jQuery.asv.parse_hash_string(location.hash).location;
      return PAGES.includes(path.join()) || Object.hasOwn(benchmarks, path[0]);
    } catch {
      return false; // A broken % escape.
    }
  };
  const leaveIfUnknown = (benchmarks) => {
    jQuery("#unknown").remove();
    if (isKnown(benchmarks)) return;
    const name = location.hash.replace(/^#\/?|\?.*/g, "");
    jQuery('<p id="unknown" class="alert alert-warning" role="alert">')
      .text(`There is no benchmark "${name}". These are the ones that were measured.`)
      .insertAfter("#notice");
    history.replaceState(null, "", "#/");
  };
  // A prefilter's callback runs before asv's own, which reads the address.
  jQuery.ajaxPrefilter(({ url }, _, request) => {
    if (!url.startsWith("index.json")) return;
    request.done(({ benchmarks }) => {
      leaveIfUnknown(benchmarks);
      addEventListener("hashchange", () => leaveIfUnknown(benchmarks));
    });
  });
}
