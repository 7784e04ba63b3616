// One photo's figures, and the verdicts on it.

import { $, ask, element, percent, say, words } from "./dom.js";

export class Panel {
  constructor(act, preview, goOn) {
    this.act = act;
    $("accept").onclick = () => {
      act({ action: "accept" });
      goOn();
    };
    $("exclude").onclick = () => this.exclude(this.row.review === "excluded");
    $("undo").onclick = () => act({ action: "undo" });
    $("reset").onclick = () => act({ action: "reset" });
    $("threshold").oninput = ({ target }) => {
      $("threshold-value").value = target.valueAsNumber.toFixed(2);
      preview(target.valueAsNumber);
    };
    $("threshold").onchange = ({ target }) => act({ action: "threshold", threshold: target.valueAsNumber });
    $("rate").onsubmit = (event) => {
      event.preventDefault();
      const text = $("percent").value.replace("%", "").replace(",", ".").trim(), value = Number(text);
      if (!(value >= 0 && value <= 100)) return say("Type a percent from 0 to 100, or nothing to take it back.");
      act({ action: "rate", severity_pct: text ? value : null });
      $("stage").focus();
    };
  }

  async exclude(isExcluded, leaf = null) {
    const reason = isExcluded ? null : await ask(`Why is ${leaf ? `leaf ${leaf}` : "this photo"} left out?`);
    if (isExcluded || reason) this.act({ action: "exclude", reason, leaf });
  }

  showFigures({ row }) {
    const model = row.review && row.review !== "accepted" ? `The model said ${percent(row.model_severity_pct)}.` : "";
    const count = row.lesion_count == null ? "" : `${row.lesion_count} lesion${row.lesion_count === 1 ? "" : "s"}`;
    const area = row.lesion_area_px == null ? "" : `${row.lesion_area_px.toLocaleString("en")} px`;
    $("severity").textContent = percent(row.severity_pct);
    $("figures").textContent = [row.status === "no_leaf" ? "No leaf" : row.stage, count, area, model].filter(Boolean).join(" · ");
  }

  show(state, flags, run) {
    const { row, leaves } = state;
    this.row = row;
    this.showFigures(state);
    $("name").textContent = row.photo;
    $("verdict").textContent = [row.review, row.review_reason].filter(Boolean).join(": ");
    $("exclude").textContent = row.review === "excluded" ? "Include" : "Exclude";
    $("undo").disabled = !state.can_undo;
    $("reset").disabled = !row.review;
    $("percent").value = state.rating_pct ?? "";
    $("threshold").disabled = run.threshold == null;
    if (!$("threshold").matches(":focus, :active")) $("threshold").value = state.threshold ?? run.threshold;
    $("threshold-value").value = run.threshold == null ? "needs the model" : $("threshold").valueAsNumber.toFixed(2);
    $("leaves").replaceChildren(...(leaves.length > 1 ? leaves : []).map((leaf) => {
      const isExcluded = leaf.review === "excluded";
      const button = element("button", { onclick: () => this.exclude(isExcluded, leaf.leaf) }, isExcluded ? "Include" : "Exclude");
      return element("li", { className: "row" }, `Leaf ${leaf.leaf}: ${isExcluded ? leaf.review_reason : percent(leaf.severity_pct)}`, button);
    }));
    const advice = (flag) => run.advice[flag] ?? "The model found none. Paint the leaf, type its percent, or exclude the photo.";
    $("flags").replaceChildren(...flags.map((flag) => element("li", {}, element("b", {}, `${words(flag)}. `), advice(flag))));
  }
}
