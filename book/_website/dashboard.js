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
