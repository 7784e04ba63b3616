// Turning the pointer, or the keyboard's cursor, into strokes.

import { $, ask, setAttributes } from "./dom.js";

const CLICK_REACH_PX = 6, NEW_CLASS = "";

export class Tools {
  classes = [];

  constructor(stage, act) {
    Object.assign(this, { stage, act });
    const node = $("stage"), buttons = [...document.querySelectorAll("button[data-tool]")];
    for (const button of buttons) {
      button.onclick = () => {
        node.dataset.tool = button.dataset.tool;
        for (const other of buttons) other.ariaPressed = other === button;
        this.hover(this.stage.cursor);
      };
    }
    buttons[0].click();
    $("size").oninput = () => this.hover(this.stage.cursor);
    $("class").onchange = () => this.chooseClass();
    node.oncontextmenu = (event) => event.preventDefault();
    node.onpointerdown = (event) => {
      if (!event.isPrimary) return this.cancel();
      node.setPointerCapture(event.pointerId);
      this.press(stage.pointAt(event), event.button ? "move" : node.dataset.tool);
    };
    node.onpointermove = (event) => event.isPrimary && this.move(stage.pointAt(event));
    node.onpointerup = () => this.release();
    node.onpointercancel = () => this.cancel();
    node.onpointerleave = () => this.hover(undefined);
  }

  offer(names) {
    const chosen = $("class").value || names[0];
    this.classes = [...new Set([...this.classes, ...names])];
    $("class").replaceChildren(...[...this.classes, "leaf"].map((name) => new Option(name, name)), new Option("New class…", NEW_CLASS));
    $("class").value = chosen;
  }

  async chooseClass() {
    if ($("class").value !== NEW_CLASS) return;
    const name = await ask("What is the new kind of lesion called?");
    this.offer([name && name.toLowerCase() !== "leaf" ? name : this.classes[0]]);
  }

  nextClass() {
    $("class").selectedIndex = ($("class").selectedIndex + 1) % ($("class").length - 1);
  }

  colourOf = (name) => (name === "leaf" ? this.colours.leaf : this.colours.classes[this.classes.indexOf(name) % this.colours.classes.length]);

  radiusFor(tool) {
    return (["brush", "eraser"].includes(tool) ? Number($("size").value) : CLICK_REACH_PX) / this.stage.view.zoom;
  }

  hover(point) {
    this.stage.cursor = point;
    setAttributes($("cursor"), point ? { cx: point[0], cy: point[1], r: this.radiusFor($("stage").dataset.tool) } : { r: 0 });
  }

  // The keyboard's cursor, in screen pixels. The view follows it.
  nudge(across, down) {
    const { view, size, cursor: [x, y] = [view.x, view.y] } = this.stage;
    const point = [x + across / view.zoom, y + down / view.zoom].map((own, axis) => Math.max(0, Math.min(own, size[axis] - 1)));
    const [left, top, width, height] = this.stage.visible;
    if (point[0] < left || point[1] < top || point[0] > left + width || point[1] > top + height) this.stage.look({ x: point[0], y: point[1] });
    this.move(point);
  }

  press(point = this.stage.cursor ?? [this.stage.view.x, this.stage.view.y], tool = $("stage").dataset.tool) {
    this.drag = { tool, points: [point], radius_px: tool === "box" ? 0 : this.radiusFor(tool) };
    this.move(point);
  }

  move(point) {
    this.hover(point);
    if (!this.drag) return;
    const { tool, points, radius_px } = this.drag, [[x, y]] = points, { view } = this.stage;
    if (tool === "move") return this.stage.look({ x: view.x + x - point[0], y: view.y + y - point[1] });
    if (tool === "box") this.drag.points = [[x, y], [point[0], y], point, [x, point[1]]].map((corner) => corner.map(Math.round));
    else if (["brush", "eraser"].includes(tool)) points.push(point);
    const colour = tool === "eraser" ? "#000" : this.colourOf($("class").value);
    setAttributes($("draft"), { d: `M${this.drag.points.flat().join(" ")}`, stroke: colour, "stroke-width": 2 * radius_px });
    $("draft").style.fill = tool === "box" ? colour : "";
  }

  cancel() {
    this.drag = undefined;
    $("draft").setAttribute("d", "");
  }

  async release() {
    const { tool = "move", points, radius_px } = this.drag ?? {}, class_name = $("class").value;
    this.drag = undefined;
    if (tool === "outline") await this.act({ action: "outline", class_name, point: points[0], view: this.stage.visible });
    else if (tool !== "move") {
      const own = { brush: "paint", box: "paint", eraser: "erase" }[tool] ?? tool;
      await this.act({ action: "draw", stroke: { tool: own, class_name, points, radius_px } });
    }
    if (!this.drag) this.cancel();
  }
}
