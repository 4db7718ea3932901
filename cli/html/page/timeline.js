// Each thread's calls, waits and gaps along one time axis.
"use strict";

const TIMELINE_ROWS = 200;

class Timeline {
  constructor() {
    const { threads, shortest } = profile.timeline;

    this.length = 1;
    this.lanes = threads.map((thread) => this.addLane(thread));
    this.start = 0;
    this.span = this.length;
    this.axis = el("div", { class: "axis" });
    this.status = el("p", { class: "status", "aria-live": "polite" },
      shortest ? `Calls shorter than ${this.format(shortest)} are left out: --time A-B shows more of a stretch.` : "Every call is shown.");
    const area = el("div", { id: "lanes", tabindex: "0", role: "application", "aria-label": "Timeline" },
      this.axis, ...this.lanes.map(({ thread, canvas }) => el("div", {},
        el("h3", {}, thread.name, el("span", {}, `thread ${thread.tid} · ${formatRounded(thread.instructions)} instructions`)),
        canvas)));
    this.element = el("section", { class: "card" }, el("div", { class: "toolbar pinned" }, this.status),
      keyHints([["click", "zoom to a call"], ["Ctrl-wheel / + −", "zoom"], ["drag / ← →", "pan"], ["double-click", "open the function"], ["Esc", "reset"]]),
      moduleLegend([["var(--wait)", "waiting (top row)"], ["var(--bad)", "gap"]]), area, el("p", { class: "facts" }, sentence(profile.time_note)));
    onKeys(area, {
      "+": () => this.zoom(0.5, 0.5),
      "=": () => this.zoom(0.5, 0.5),
      "-": () => this.zoom(2, 0.5),
      ArrowLeft: () => this.show(this.start - this.span / 5, this.span),
      ArrowRight: () => this.show(this.start + this.span / 5, this.span),
      Escape: () => this.show(0, this.length),
    });
  }

  /**
   * The first row of a lane holds its waits and gaps.
   * @param {Thread} thread
   */
  addLane(thread) {
    const canvas = el("canvas", {});
    let dragged = 0;
    let clicked = -1;

    for (let i = 0; i < thread.slices.length; i += 4)
      this.length = Math.max(this.length, thread.slices[i + 2] + thread.slices[i + 3]);
    canvas.addEventListener("mousedown", () => (dragged = 0));
    canvas.addEventListener("mousemove", (event) => {
      if (!event.buttons) return this.describe(thread, event);
      dragged += Math.abs(event.movementX);
      return this.show(this.start - (event.movementX / canvas.clientWidth) * this.span, this.span);
    });
    canvas.addEventListener("click", (event) => {
      if (dragged > 3 || event.detail > 1) return;
      clicked = this.sliceAt(thread, event);
      if (clicked >= 0) this.show(thread.slices[clicked + 2], thread.slices[clicked + 3]);
    });
    canvas.addEventListener("dblclick", () => {
      if (clicked >= 0) location.hash = `functions/${thread.slices[clicked]}`;
    });
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(event.deltaY > 0 ? 1.25 : 0.8, event.offsetX / canvas.clientWidth);
    }, { passive: false });
    return { thread, canvas };
  }

  /**
   * @param {number} time
   * @param {number} digits
   */
  format(time, digits = 3) {
    return profile.timeline.timed ? formatTime(time, digits) : `${formatRounded(Math.round(time))} instructions`;
  }

  /** @param {MouseEvent} event */
  timeAt(event) {
    return this.start + (event.offsetX / this.axis.clientWidth) * this.span;
  }

  /**
   * The position of a call in the thread's slices, or -1.
   * @param {Thread} thread
   * @param {MouseEvent} event
   */
  sliceAt({ slices }, event) {
    const time = this.timeAt(event);
    const depth = Math.floor(event.offsetY / ROW_HEIGHT) - 1;
    for (let i = 0; i < slices.length; i += 4)
      if (slices[i + 1] === depth && slices[i + 2] <= time && time < slices[i + 2] + slices[i + 3]) return i;
    return -1;
  }

  /**
   * @param {Thread} thread
   * @param {MouseEvent} event
   */
  describe(thread, event) {
    const time = this.timeAt(event);
    const at = this.sliceAt(thread, event);
    const gap = thread.gaps.find(({ start }) => Math.abs(start - time) < this.span / 300);
    const wait = thread.waits.find(({ start, duration }) => start <= time && time < start + duration);

    if (at >= 0)
      this.status.replaceChildren(functionLink(thread.slices[at]),
        el("span", {}, `${this.format(thread.slices[at + 3])}, from ${this.format(thread.slices[at + 2], 6)}`));
    else if (gap) this.status.replaceChildren(`Gap in the trace: ${gap.cause}`);
    else if (wait) this.status.replaceChildren(`Waiting in ${wait.name} for ${this.format(wait.duration)}`);
  }

  /**
   * @param {number} factor
   * @param {number} anchor  the share of the width that stays in place
   */
  zoom(factor, anchor) {
    this.show(this.start + this.span * anchor * (1 - factor), this.span * factor);
  }

  /**
   * @param {number} start
   * @param {number} span
   */
  show(start, span) {
    this.span = Math.min(Math.max(span, 10), this.length);
    this.start = Math.min(Math.max(start, 0), this.length - this.span);
    this.draw();
  }

  /**
   * Rows that hold only slivers would push the other threads off the screen.
   * @param {Thread} thread
   */
  rowsInView({ slices }) {
    let depth = 0;
    for (let i = 0; i < slices.length; i += 4)
      if (Math.min(slices[i + 2] + slices[i + 3], this.start + this.span) - Math.max(slices[i + 2], this.start) > this.span / 250)
        depth = Math.max(depth, slices[i + 1]);
    return Math.min(depth + 3, TIMELINE_ROWS);
  }

  drawAxis() {
    const decade = 10 ** Math.floor(Math.log10(this.span / 4));
    const step = decade * ([1, 2, 5].find((times) => this.span / (decade * times) <= 9) || 10);

    this.axis.replaceChildren();
    for (let tick = Math.ceil(this.start / step) * step; tick < this.start + 0.94 * this.span; tick += step)
      this.axis.append(el("span", { style: `left:${(100 * (tick - this.start)) / this.span}%` },
        tick ? this.format(tick, 10) : "0"));
  }

  draw() {
    this.drawAxis();
    for (const { thread, canvas } of this.lanes) {
      const painter = new Painter(canvas, this.rowsInView(thread) * ROW_HEIGHT);
      const { slices } = thread;
      /** @type {(start: number, duration: number, row: number, colour: string, label: string) => void} */
      const box = (start, duration, row, colour, label) => {
        const left = (start - this.start) / this.span;
        const right = left + duration / this.span;
        if (right >= 0 && left <= 1) painter.box(left, right, row, colour, label);
      };

      box(0, this.length, 0, painter.variable("--page"), "");
      for (const { start, duration, name } of thread.waits) box(start, duration, 0, painter.variable("--wait"), name);
      for (const { start } of thread.gaps) box(start, this.span / 400, 0, painter.variable("--bad"), "");
      for (let i = 0; i < slices.length; i += 4)
        box(slices[i + 2], slices[i + 3], slices[i + 1] + 1, painter.colour(slices[i]), profile.functions[slices[i]].label);
    }
  }
}
