// The photos in their order, and the filters on them.

import { $, element, percent, words } from "./dom.js";

const DRAWN_ROWS = 120; // round the current one, since thousands would take too long to lay out
const MARKS = { accepted: "✓", corrected: "✎", rated: "✎", excluded: "✕" };
const VALUES = {
  flags: (row) => (row.flags.length ? row.flags : ["none"]),
  plot: (row) => [row.plot ?? "none"],
  stage: (row) => [row.stage ?? "none"],
  review: (row) => [row.review ?? "not reviewed"],
};

export class PhotoList {
  rows = [];
  shown = [];
  index = 0;

  constructor(onChoice) {
    this.onChoice = onChoice;
    $("filters").onchange = () => this.filter();
    $("previous").onclick = () => this.go(this.index - 1);
    $("next").onclick = () => this.go(this.index + 1);
  }

  get current() {
    return this.shown[this.index];
  }

  load(rows, stages, wanted) {
    this.rows = rows;
    const known = { stage: stages, review: ["not reviewed", ...Object.keys(MARKS)] };
    for (const [column, valuesOf] of Object.entries(VALUES)) {
      const select = $(`filter-${column}`), chosen = select.value;
      const found = [...new Set(rows.flatMap(valuesOf))].sort(new Intl.Collator(undefined, { numeric: true }).compare);
      const values = [...new Set([...(known[column] ?? []), ...found])];
      select.replaceChildren(select.options[0], ...values.map((value) => new Option(column === "plot" ? value : words(value), value)));
      select.value = values.includes(chosen) ? chosen : "";
    }
    this.filter(wanted);
  }

  filter(wanted) {
    const chosen = Object.keys(VALUES).map((column) => [column, $(`filter-${column}`).value]);
    this.shown = this.rows.filter((row) => chosen.every(([column, value]) => !value || VALUES[column](row).includes(value)));
    this.go(this.shown.findIndex((row) => row.photo === wanted));
  }

  go(index) {
    this.index = Math.max(0, Math.min(index, this.shown.length - 1));
    this.draw();
    this.onChoice(this.current, [1, 2, -1].map((step) => this.shown[this.index + step]).filter(Boolean));
  }

  update({ photo, severity_pct, stage, review }) {
    Object.assign(this.rows.find((row) => row.photo === photo) ?? {}, { severity_pct, stage, review });
    this.draw();
  }

  draw() {
    const first = Math.max(0, this.index - DRAWN_ROWS / 2);
    const items = this.shown.slice(first, first + DRAWN_ROWS).map((row, offset) => {
      const mark = MARKS[row.review] ?? (row.flags.length ? "⚠" : "");
      const properties = { ariaCurrent: first + offset === this.index, onclick: () => this.go(first + offset) };
      return element("li", properties, element("span", {}, row.photo), `${mark} ${percent(row.severity_pct)}`);
    });
    $("list").replaceChildren(...items);
    items[this.index - first]?.scrollIntoView({ block: "nearest" });
    $("place").textContent = this.current ? `${this.index + 1} of ${this.shown.length}` : "No photo matches";
    $("reviewed").textContent = `${this.rows.filter((row) => row.review).length} of ${this.rows.length} reviewed`;
  }
}
