"use strict";
// Narrows the event table. The rest of the page needs no script.
(() => {
  const MAX_HIGHLIGHTS = 2000;
  const SPAN_ID = /^\d+-\d+$/;
  const panel = document.getElementById("search");
  if (!panel) return;
  const ids = ["query", "level", "thread", "count", "table"];
  const [query, level, thread, count, table] = ids.map((id) => document.getElementById(id));
  const fold = (text) => text.normalize("NFKC").toLowerCase();
  const rows = Array.from(table.querySelectorAll("tr[data-level]"), (row) => {
    const cells = row.querySelectorAll("td:not(.time, .id)");
    return {
      row,
      time: row.querySelector(".time").textContent,
      text: fold(Array.from(cells, (cell) => cell.textContent).join(" ")),
      thread: row.querySelector(".thread").textContent,
      fields: row.dataset.fields ? fold(row.dataset.fields).split("\n") : [],
      // The span that the row is or lies in, and for a span, its parent.
      spans: [row.querySelector(".id").textContent, row.dataset.parent],
    };
  });
  const fieldNames = new Set(rows.flatMap((it) => it.fields.map((field) => field.split("=")[0])));
  const spanIds = new Set(rows.flatMap((it) => it.spans));
  for (const name of [...new Set(rows.map((it) => it.thread))].filter(Boolean).sort()) {
    thread.add(new Option(name, name));
  }

  // Finds text as it was typed, but a number never inside a longer one.
  function pattern(text) {
    const before = /^\d/.test(text) ? "(?<!\\d)" : text.includes("=") ? "(?<!\\w)" : "";
    const after = /\d$/.test(text) ? "(?!\\d)" : "";
    return new RegExp(before + text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + after);
  }

  // A word, or a phrase in straight or curly quotes, which may follow `name=`.
  function term([whole, name = "", phrase]) {
    const text = phrase === undefined ? whole : name + phrase;
    const words = pattern(text);
    const field = text.match(/^([^=]+)=(.*)$/);
    let test = (it) => words.test(it.text);
    if (field && fieldNames.has(field[1])) {
      // Until a value is typed, any will do.
      test = (it) => it.fields.some((own) => (field[2] ? own === text : own.startsWith(text)));
    } else if (spanIds.has(text)) {
      test = (it) => it.spans.includes(text);
    } else if (/\d:/.test(text) && phrase === undefined) {
      test = (it) => it.time.includes(text) || words.test(it.text);
    }
    return { text, words, test };
  }

  function highlight(shown, terms) {
    if (!CSS.highlights) return;
    const found = new Highlight();
    for (const { row } of terms.length ? shown : []) {
      const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
      while (found.size < MAX_HIGHLIGHTS && walker.nextNode()) {
        const node = walker.currentNode;
        const text = node.data.toLowerCase();
        for (const term of text.length === node.length ? terms : []) {
          const at = text.search(term.words);
          if (at < 0) continue;
          const ends = { startContainer: node, endContainer: node };
          found.add(new StaticRange({ ...ends, startOffset: at, endOffset: at + term.text.length }));
        }
      }
    }
    CSS.highlights.set("found", found);
  }

  function update() {
    const typed = fold(query.value).matchAll(/([^\s"“”=]+=)?["“”]([^"“”]+)["“”]?|[^\s"“”]+/g);
    const terms = Array.from(typed, term);
    for (const it of rows) {
      it.row.hidden = !(
        Number(it.row.dataset.level) <= Number(level.value) &&
        (!thread.value || it.thread === thread.value) &&
        terms.every((term) => term.test(it))
      );
    }
    const shown = rows.filter((it) => !it.row.hidden);
    const span = terms.find((term) => SPAN_ID.test(term.text) && (spanIds.has(term.text) || !shown.length));
    count.textContent =
      `${shown.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows` +
      (span ? `; for all of the span: ringtape cat --span ${span.text}` : "");
    highlight(shown, terms);
    // The end of a run matters most.
    table.scrollTop = table.scrollHeight;
  }

  // Any id of a span that has rows leads to them.
  for (const cell of document.querySelectorAll(".id, .in-flight td:nth-child(2)")) {
    const id = cell.textContent;
    if (!id || !spanIds.has(id)) continue;
    const link = Object.assign(document.createElement("a"), { href: "#events", textContent: id });
    link.addEventListener("click", () => {
      query.value = id;
      level.selectedIndex = thread.selectedIndex = 0;
      update();
    });
    cell.replaceChildren(link);
  }

  panel.addEventListener("input", update);
  // After Back, a browser fills in the controls again once the page has loaded, and fires no `input`.
  addEventListener("pageshow", () => setTimeout(update));
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== query) {
      event.preventDefault();
      query.focus();
    }
  });
  panel.hidden = false;
  update();
})();
