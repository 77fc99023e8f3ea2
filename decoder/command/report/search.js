"use strict";
// Narrows the event table. The rest of the page needs no script.
(() => {
  const MAX_HIGHLIGHTS = 2000;
  const panel = document.getElementById("search");
  if (!panel) return;
  const ids = ["query", "level", "thread", "count", "table"];
  const [query, level, thread, count, table] = ids.map((id) => document.getElementById(id));
  const fold = (text) => text.normalize("NFKC").toLowerCase();
  const rows = Array.from(table.querySelectorAll("tr[data-level]"), (row) => ({
    row,
    text: fold(Array.from(row.cells, (cell) => cell.textContent).join(" ")),
    thread: row.querySelector(".thread").textContent,
  }));
  for (const name of [...new Set(rows.map((it) => it.thread))].filter(Boolean).sort()) {
    thread.add(new Option(name, name));
  }

  // Words, or phrases in straight or curly quotes.
  const terms = () =>
    Array.from(fold(query.value).matchAll(/["“”]([^"“”]+)["“”]?|[^\s"“”]+/g), (it) => it[1] ?? it[0]);

  function highlight(shown, wanted) {
    if (!CSS.highlights) return;
    const found = new Highlight();
    for (const { row } of wanted.length ? shown : []) {
      const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
      while (found.size < MAX_HIGHLIGHTS && walker.nextNode()) {
        const node = walker.currentNode;
        const text = node.data.toLowerCase();
        for (const term of text.length === node.length ? wanted : []) {
          const at = text.indexOf(term);
          if (at < 0) continue;
          const ends = { startContainer: node, endContainer: node };
          found.add(new StaticRange({ ...ends, startOffset: at, endOffset: at + term.length }));
        }
      }
    }
    CSS.highlights.set("found", found);
  }

  function update() {
    const wanted = terms();
    for (const it of rows) {
      it.row.hidden = !(
        Number(it.row.dataset.level) <= Number(level.value) &&
        (!thread.value || it.thread === thread.value) &&
        wanted.every((term) => it.text.includes(term))
      );
    }
    const shown = rows.filter((it) => !it.row.hidden);
    count.textContent = `${shown.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
    highlight(shown, wanted);
    // The end of a run matters most.
    table.scrollTop = table.scrollHeight;
  }

  panel.addEventListener("input", update);
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== query) {
      event.preventDefault();
      query.focus();
    }
  });
  panel.hidden = false;
  update();
})();
