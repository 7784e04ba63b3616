// The photo with its outlines, and the view on it. Its units are pixels of the full-size photo.

import { $, setAttributes, shape } from "./dom.js";
import { loadPicture } from "./server.js";

const MAX_ZOOM = 16, DETAIL_DELAY_MS = 250;

export class Stage {
  size = [1, 1];
  view = { x: 0, y: 0, zoom: 1 }; // its middle, and screen pixels to one of the photo

  constructor() {
    new ResizeObserver(() => (this.isFitted ? this.fit() : this.look({}))).observe($("stage"));
    $("stage").addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), this.pointAt(event));
    }, { passive: false });
    $("zoom-in").onclick = () => this.zoomBy(1.6);
    $("zoom-out").onclick = () => this.zoomBy(1 / 1.6);
    $("fit").onclick = () => this.fit();
    $("full").onclick = () => this.zoomBy(1 / this.view.zoom);
  }

  get screen() {
    const { width, height } = $("stage").getBoundingClientRect();
    return [width, height];
  }

  get fittedZoom() {
    return Math.min(...this.screen.map((side, axis) => side / this.size[axis]));
  }

  // The part of the photo that is on screen: x, y, width and height.
  get visible() {
    const middle = [this.view.x, this.view.y], reach = this.screen.map((side) => side / 2 / this.view.zoom);
    const [left, top] = middle.map((own, axis) => Math.max(0, Math.floor(own - reach[axis])));
    const [right, bottom] = middle.map((own, axis) => Math.min(this.size[axis], Math.ceil(own + reach[axis])));
    return [left, top, right - left, bottom - top];
  }

  show(size, image, detailAddress) {
    Object.assign(this, { size, detailAddress, previewWidth: image?.naturalWidth ?? Infinity });
    setAttributes($("picture"), { href: image?.src ?? "", width: size[0], height: size[1] });
    $("detail").setAttribute("width", 0);
    this.fit();
  }

  outline(state, colourOf) {
    const [across, down] = state ? state.size.map((side, axis) => side / state.outline_size[axis]) : [1, 1];
    const leaves = state?.leaf_outlines ?? [];
    setAttributes($("outlines"), { transform: `scale(${across} ${down})` }).replaceChildren(
      ...(state?.lesion_outlines ?? []).map(([name, d]) => shape("path", { d, stroke: colourOf(name), class: "lesions" })),
      ...leaves.map(({ path }, index) => shape("path", { d: path, stroke: colourOf("leaf"), class: state.leaves[index].review ?? "" })),
      ...(leaves.length > 1 ? leaves : []).map(({ centre: [x, y] }, index) =>
        Object.assign(shape("text", { x, y, "font-size": state.outline_size[0] / 35 }), { textContent: index + 1 })),
    );
  }

  pointAt({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform($("stage").getScreenCTM().inverse());
    return [x, y];
  }

  fit() {
    this.look({ x: this.size[0] / 2, y: this.size[1] / 2, zoom: this.fittedZoom });
    this.isFitted = true;
  }

  zoomBy(factor, [x, y] = this.cursor ?? [this.view.x, this.view.y]) {
    const zoom = Math.min(MAX_ZOOM, Math.max(Math.min(1, this.fittedZoom), this.view.zoom * factor)), kept = this.view.zoom / zoom;
    this.look({ x: x + (this.view.x - x) * kept, y: y + (this.view.y - y) * kept, zoom });
  }

  look(changes) {
    const { x, y, zoom } = { ...this.view, ...changes }, [width, height] = this.screen.map((side) => side / zoom);
    this.view = { x: Math.max(0, Math.min(x, this.size[0])), y: Math.max(0, Math.min(y, this.size[1])), zoom };
    this.isFitted = false;
    if (width && height) $("stage").setAttribute("viewBox", [this.view.x - width / 2, this.view.y - height / 2, width, height].join(" "));
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.sharpen(), DETAIL_DELAY_MS);
  }

  async sharpen() {
    const scale = Math.min(1, this.view.zoom * devicePixelRatio), [x, y, width, height] = this.visible, addressOf = this.detailAddress;
    if (!addressOf || scale * this.size[0] <= this.previewWidth) return;
    const side = Math.ceil(scale * Math.max(width, height));
    const image = await loadPicture(addressOf({ x, y, width, height, side })).catch(() => null);
    if (image && addressOf === this.detailAddress) setAttributes($("detail"), { href: image.src, x, y, width, height });
  }
}
