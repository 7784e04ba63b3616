// The keyboard. Most keys press the control that names them in its data-key.

import { $ } from "./dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const STEP_PX = 8;

export function bindKeys(tools) {
  const hide = (isHidden) => $("stage").classList.toggle("plain", isHidden);
  const resize = (step) => {
    $("size").stepUp(step);
    $("size").dispatchEvent(new Event("input"));
  };
  const others = {
    h: () => hide(true),
    l: () => tools.nextClass(),
    X: () => $("leaves").querySelector("button")?.focus(),
    "[": () => resize(-2),
    "]": () => resize(2),
    " ": (event) => event.repeat || tools.press(),
  };

  addEventListener("keydown", (event) => {
    const { target, shiftKey } = event, key = event.key.length === 1 && !shiftKey ? event.key.toLowerCase() : event.key;
    if (document.querySelector("dialog[open]")) return;
    if (key === "Escape") return $("stage").focus();
    const isTheirs = target.matches("#percent, select") || (target.matches("input") && key.length > 1 && key !== "Enter")
      || (target.matches("button, a") && ["Enter", " "].includes(key));
    if (isTheirs || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
    const control = [...document.querySelectorAll("[data-key]")].find((own) => own.dataset.key.split(" ").includes(key));
    if (key in ARROWS && (shiftKey || tools.drag)) tools.nudge(...ARROWS[key].map((step) => step * STEP_PX));
    else if (key in others) others[key](event);
    else if (!control) return;
    else if (!control.matches("button")) control.focus();
    else if (!event.repeat || control.id !== "accept") control.click(); // a held key would accept photos unseen
    event.preventDefault();
  });
  addEventListener("keyup", ({ key }) => {
    if (key.toLowerCase() === "h") hide(false);
    if (key === " ") tools.release();
  });
  addEventListener("blur", () => hide(false));

  // After the mouse has used a control, the keys go back to the photo.
  addEventListener("click", ({ detail, target }) => detail && target.closest("main button, nav button, aside button") && !document.querySelector("dialog[open]") && $("stage").focus());
  addEventListener("pointerup", ({ target }) => target.matches("[type=range]") && setTimeout(() => $("stage").focus()));
  $("hide").onpointerdown = () => hide(true);
  $("hide").onpointerup = $("hide").onpointerleave = () => hide(false);
  $("help").onclick = () => $("keys").showModal();
  for (const button of document.querySelectorAll("button[data-key]")) button.title ||= `Key: ${button.dataset.key.split(" ")[0]}`;
}
