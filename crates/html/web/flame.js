// The flame graph panel: zoom, pointer and keys.

import { changeOfNode, describeChange } from "./change.js";
import { byId, make, typed } from "./dom.js";
import { OWNERS, formatCount, formatPlace, formatShare, formatTime } from "./format.js";
import { Layout } from "./layout.js";
import { ROW_HEIGHT, nodeName, paintFlames } from "./paint.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { Tree } from "./tree.js";

/** @import { Box } from "./layout.js" */
/** @import { Store } from "./store.js" */
/** @import { FlameNode, ZoomPath } from "./tree.js" */

export class FlamePanel {
  #viewport = byId("flames");
  #canvas = typed("flame-canvas", HTMLCanvasElement);
  /** @type {ZoomPath} */
  #path = [];
  /** @type {Box | undefined} The box under the pointer, or the one that the arrow keys are on. */
  #cursor;

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    this.layout = this.#build();
    store.watch(["inverted", "byLine", "folded", "baselineWidths"], () => this.zoom([]));
    store.watch(["filter"], () => this.zoom(this.#path));
    store.watch(["query", "selected", "dark"], () => this.#paint());
    new ResizeObserver(() => this.#paint()).observe(this.#viewport);
    this.#viewport.addEventListener("scroll", () => this.#paint());
    this.#viewport.addEventListener("keydown", (event) => this.#press(event));
    this.#viewport.addEventListener("blur", () => this.#point(undefined, null));
    this.#canvas.addEventListener("pointermove", (event) => this.#point(this.#under(event), event));
    this.#canvas.addEventListener("pointerleave", () => this.#point(undefined, null));
    this.#canvas.addEventListener("click", (event) => this.#choose(this.#under(event)));
    byId("unzoom").addEventListener("click", () => this.zoom([]));
  }

  /** @param {ZoomPath} path */
  zoom(path) {
    this.#path = path;
    this.layout = this.#build();
    const { node, row } = this.layout.zoomed;
    byId("unzoom").hidden = row === 0;
    byId("zoomed").textContent = row === 0 ? "" : nodeName(this.store, node);
    this.#point(undefined, null);
    this.#viewport.scrollTop = (row - 2) * ROW_HEIGHT;
  }

  #build() {
    const { now, baseline, view } = this.store;
    const [widths, other] = baseline && view.baselineWidths ? [baseline, now] : [now, baseline];
    const tree = new Tree(this.store, widths.weights, other?.weights);
    return new Layout(tree, tree.find(this.#path));
  }

  #paint() {
    const { scrollTop, clientHeight } = this.#viewport;
    this.layout.extend((scrollTop + 2 * clientHeight) / ROW_HEIGHT);
    byId("flame-extent").style.height = `${this.layout.rows.length * ROW_HEIGHT}px`;
    paintFlames(this.#canvas, this.#viewport, this.store, this.layout, this.#cursor);
  }

  /** @param {MouseEvent} event */
  #under({ offsetX, offsetY }) {
    const { scrollTop, clientWidth } = this.#viewport;
    return this.layout.at(Math.floor((offsetY + scrollTop) / ROW_HEIGHT), offsetX / clientWidth);
  }

  /**
   * @param {Box | undefined} box
   * @param {{clientX: number, clientY: number} | null} point
   */
  #point(box, point) {
    if (box && point) showTooltip(point, this.#describe(box.node));
    else hideTooltip();
    this.#canvas.style.cursor = box ? "pointer" : "";
    if (point && box === this.#cursor) return;
    this.#cursor = box;
    this.#paint();
  }

  /** @param {Box | undefined} box */
  #choose(box) {
    if (!box) return;
    if (box.node.parent) this.store.update({ selected: box.node.func });
    this.zoom(this.layout.tree.pathTo(box.node));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const from = this.#cursor ?? this.layout.zoomed;
    if (event.key === "Enter") this.#choose(from);
    else if (event.key === "Backspace") this.zoom(this.#path.slice(0, -1));
    else if (event.key.startsWith("Arrow"))
      this.#step(this.layout.neighbour(from, event.key) ?? from);
    else return;
    event.preventDefault();
  }

  /** @param {Box} box */
  #step(box) {
    const viewport = this.#viewport;
    const bottom = (box.row + 1) * ROW_HEIGHT;
    viewport.scrollTop = Math.max(
      Math.min(viewport.scrollTop, bottom - ROW_HEIGHT),
      bottom - viewport.clientHeight,
    );
    if (box.node.parent) this.store.update({ selected: box.node.func });
    const { left, top } = viewport.getBoundingClientRect();
    this.#point(box, {
      clientX: left + box.left * viewport.clientWidth,
      clientY: top + bottom - viewport.scrollTop - 10,
    });
  }

  /** @param {FlameNode} node */
  #describe(node) {
    const { store } = this;
    const place = formatPlace(store.data, node.func, node.line);
    const owner = OWNERS[store.data.functions[node.func].owner];
    const lines = [
      node.parent ? [owner, place].filter(Boolean).join(" · ") : "",
      store.baseline
        ? describeChange(changeOfNode(store, node))
        : `${formatTime(node.time)} · ${formatShare(node.time, this.layout.tree.root.time)} of the time shown`,
      node.hidden
        ? `${formatCount(node.hidden.size, "library function")} folded in. Click to unfold.`
        : "",
    ];
    return [
      make("strong", "", nodeName(store, node)),
      ...lines.filter(Boolean).map((line) => make("div", "", line)),
    ];
  }
}
