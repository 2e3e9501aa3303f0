// Fits the tables to the page. book.css lays out a stacked one, with a line for each cell.
"use strict";
addEventListener("DOMContentLoaded", () => {
  const LONG_WORD = 24; // Three such words of code fill a laptop's page.
  const TALL_ROW = 0.4; // Of the table's width. Such a row has only a word or two on a line.

  for (const table of document.querySelectorAll(".bd-article table.table:has(thead)")) {
    const headings = table.tHead.rows[0].cells;
    for (const cell of table.querySelectorAll("td")) {
      cell.dataset.label = headings[cell.cellIndex].textContent.trim();
    }
    for (const word of table.querySelectorAll("code .pre")) {
      if (word.textContent.length <= LONG_WORD) continue;
      word.innerHTML = word.innerHTML.replace(/[_(]+/g, "$&<wbr>");
      word.style.whiteSpace = "normal";
    }

    const fit = () => {
      table.classList.remove("stacked");
      const room = table.parentElement.clientWidth;
      const tallest = Math.max(...Array.from(table.rows, (row) => row.offsetHeight));
      const cramped = headings.length > 2 && tallest > TALL_ROW * room;
      table.classList.toggle("stacked", cramped || table.offsetWidth > room);
    };
    fit(); // Now, or the page would move after the browser has scrolled to an anchor.
    new ResizeObserver(() => requestAnimationFrame(fit)).observe(table.parentElement);
  }
});
