// The flame graph: callers above their callees, each as wide as its cost.
"use strict";

/** A taller canvas would not be drawn at all. */
const FLAME_ROWS = 500;

/**
 * @typedef {object} Frame
 * @property {number} func  -1 for the root
 * @property {number} depth
 * @property {number} start
 * @property {number} cost
 * @property {number} calls
 * @property {Frame | null} parent
 * @property {Frame[]} children
 */

/** @returns {Frame} */
function buildFrames() {
  /** @type {Frame} */
  const root = { func: -1, depth: 0, start: 0, cost: 0, calls: 0, parent: null, children: [] };
  const stack = [root];

  for (let i = 0; i < profile.tree.length; i += 4) {
    const [func, depth, cost, calls] = profile.tree.slice(i, i + 4);
    const parent = stack[depth];
    const before = parent.children[parent.children.length - 1];
    const start = before ? before.start + before.cost : parent.start;

    stack[depth + 1] = { func, depth: depth + 1, start, cost, calls, parent, children: [] };
    parent.children.push(stack[depth + 1]);
    if (parent === root) root.cost += cost;
  }
  return root;
}

class FlameGraph {
  constructor() {
    this.root = buildFrames();
    this.zoomed = this.selected = this.root;
    /** @type {Frame[]} */
    this.visible = [];
    this.status = el("p", { class: "status", "aria-live": "polite" });
    this.search = el("input", { type: "search", placeholder: "Highlight functions", "aria-label": "Highlight functions" });
    this.canvas = el("canvas", { id: "frames", tabindex: "0", role: "application", "aria-label": "Flame graph" });
    this.element = el("section", { class: "card" },
      el("div", { class: "toolbar pinned" }, this.status, this.search),
      keyHints([["click / Enter", "zoom"], ["arrows", "move"], ["double-click / O", "open the function"], ["Esc", "reset"]]),
      moduleLegend([]), this.canvas);

    this.search.addEventListener("input", () => this.draw());
    this.canvas.addEventListener("mousemove", (event) => this.select(this.frameAt(event)));
    this.canvas.addEventListener("click", (event) => this.zoom(this.frameAt(event)));
    this.canvas.addEventListener("dblclick", () => this.open());
    onKeys(this.canvas, {
      ArrowUp: () => this.select(this.selected.parent),
      ArrowDown: () => this.select(this.selected.children[0]),
      ArrowLeft: () => this.select(this.neighbour(-1)),
      ArrowRight: () => this.select(this.neighbour(1)),
      Enter: () => this.zoom(this.selected),
      Escape: () => this.zoom(this.root),
      o: () => this.open(),
    });
  }

  /** @param {MouseEvent} event */
  frameAt(event) {
    const at = this.zoomed.start + (event.offsetX / this.canvas.clientWidth) * this.zoomed.cost;
    const depth = Math.floor(event.offsetY / ROW_HEIGHT);
    return this.visible.find((frame) =>
      frame.depth === depth && frame.start <= at && at < frame.start + frame.cost);
  }

  /** @param {number} step */
  neighbour(step) {
    const row = this.visible.filter((frame) => frame.depth === this.selected.depth);
    row.sort((a, b) => a.start - b.start);
    return row[row.indexOf(this.selected) + step];
  }

  /** @param {Frame | null | undefined} frame */
  select(frame) {
    if (!frame || frame === this.selected || frame.depth >= FLAME_ROWS) return;
    this.selected = frame;
    if (!this.visible.includes(frame)) this.zoomed = frame;
    this.draw();
  }

  /** @param {Frame | undefined} frame */
  zoom(frame) {
    if (!frame) return;
    this.zoomed = this.selected = frame;
    this.draw();
  }

  open() {
    if (this.selected.parent) location.hash = `functions/${this.selected.func}`;
  }

  describe() {
    const { func, cost, calls, parent } = this.selected;
    const amount = profile.cost === "instructions" ? `${formatCount(cost)} instructions`
      : `${formatTime(cost)} ${profile.cost === "wait" ? "waiting" : "of wall time"}`;
    this.status.replaceChildren(parent ? functionLink(func) : el("b", {}, "all"),
      el("span", {}, `${formatShare(cost / this.root.cost)} · ${amount}`
        + (parent ? ` · ${formatCount(calls)} ${calls === 1 ? "call" : "calls"}` : "")));
  }

  draw() {
    const { start, cost } = this.zoomed;
    const narrowest = cost / (2 * this.canvas.clientWidth);
    const sought = this.search.value.toLowerCase();

    this.visible = [this.root];
    for (const frame of this.visible)
      for (const child of frame.children)
        if (child.depth < FLAME_ROWS && child.cost >= narrowest && child.start < start + cost && child.start + child.cost > start)
          this.visible.push(child);

    const rows = this.visible[this.visible.length - 1].depth + 1;
    const painter = new Painter(this.canvas, rows * ROW_HEIGHT);
    const faded = painter.variable("--faint");
    for (const frame of this.visible) {
      const name = frame.parent ? profile.functions[frame.func].label : "all";
      const lit = frame.parent && (sought ? name.toLowerCase().includes(sought) : frame.depth >= this.zoomed.depth);
      painter.box((frame.start - start) / cost, (frame.start + frame.cost - start) / cost,
        frame.depth, lit ? painter.colour(frame.func) : faded, name, frame === this.selected);
    }
    this.describe();
  }
}
