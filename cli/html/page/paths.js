// One function: its paths, drawn beside its source, with their values and conditions.
"use strict";

const LANE_WIDTH = 14;

/** @param {Value} value */
function histogram(value) {
  const top = value.top.slice(0, 5);
  const rest = 1 - top.reduce((sum, { share }) => sum + share, 0);
  const bars = rest > 1e-6 ? [...top, { value: "others", share: rest }] : top;

  return el("div", { class: "histogram" },
    el("p", {}, el("b", {}, value.name),
      value.min === value.max ? "" : ` ${value.min} … ${value.max}`,
      ` · ${value.samples.toLocaleString("en-US")} ${value.samples === 1 ? "sample" : "samples"}`),
    ...bars.map((bar) => el("div", {}, el("code", { title: bar.value }, bar.value), meter(bar.share))));
}

/**
 * The condition of the one route that holds this path. A path that several routes share has none.
 * @param {Func} func
 * @param {Path} path
 */
function conditionOf(func, path) {
  const table = profile.tables.find(({ view }) => view === "why");
  const routes = /** @type {Why[]} */ (table ? table.rows : []).filter((why) =>
    why.function === func.function && path.lines.every((line) => why.lines.includes(line)));
  return path.lines.length && routes.length === 1 ? routes[0].condition : null;
}

/**
 * A lane through the lines of a path, with a stop at each.
 * @param {Path} path
 * @param {number} lane
 */
function drawLane(path, lane) {
  const top = Math.min(...path.steps);
  const rows = Math.max(...path.steps) - top;
  const place = `left:${8 + lane * LANE_WIDTH}px;top:${(top + 0.5) * ROW_HEIGHT}px`;

  return el("div", { class: `lane colour${lane}`, style: `${place};height:${rows * ROW_HEIGHT}px` },
    ...[...new Set(path.steps)].map((step) => el("i", { style: `top:${(step - top) * ROW_HEIGHT}px` })));
}

/**
 * @param {Func} func
 * @param {Path} path
 * @param {number} lane
 */
function pathButton(func, path, lane) {
  const condition = conditionOf(func, path);

  return el("button", { class: `path colour${lane}`, type: "button" },
    el("div", { class: "toolbar" },
      el("b", {}, `${formatCount(path.count)} ×`), meter(path.share / func.self_share)),
    el("code", { class: "route" }, path.route),
    condition ? el("p", { class: "when" }, "when ", el("code", {}, condition)) : null,
    ...(path.values || []).map(histogram));
}

/**
 * @param {Func} func
 * @param {Detail} detail
 */
function pathsOverSource(func, detail) {
  const lines = detail.listing.map(([label, text, count]) => el("div", { class: "line" },
    el("span", { class: "count" }, count ? formatRounded(count) : ""),
    el("span", { class: "label" }, label || "⋮"), el("code", {}, text)));
  const lanes = detail.paths.map(drawLane);
  const buttons = detail.paths.map((path, lane) => pathButton(func, path, lane));
  const listing = el("div", { class: "listing", tabindex: "0", "aria-label": "Code", style: `--lanes:${lanes.length * LANE_WIDTH + 6}px` },
    el("div", {}, ...lines, ...lanes));

  /** @param {number} chosen */
  const choose = (chosen) => {
    const { steps } = detail.paths[chosen];
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", String(i === chosen)));
    lanes.forEach((lane, i) => lane.classList.toggle("chosen", i === chosen));
    lines.forEach((line, i) => (line.className = steps.includes(i) ? `line taken colour${chosen}` : "line"));
    const top = Math.min(...steps) * ROW_HEIGHT;
    if (top < listing.scrollTop || top > listing.scrollTop + listing.clientHeight / 2)
      listing.scrollTop = top - 3 * ROW_HEIGHT;
  };
  buttons.forEach((button, i) => {
    for (const type of ["click", "focus"]) button.addEventListener(type, () => choose(i));
  });
  if (buttons.length) queueMicrotask(() => choose(0));

  const shown = buttons.length < detail.path_count ? `The ${buttons.length} costliest of ${detail.path_count.toLocaleString("en-US")} paths` : "Paths, by share of its own cost";
  return el("div", { class: "split" },
    el("div", { class: "paths" }, el("h3", {}, shown), ...buttons),
    el("div", { class: "source" }, el("h3", {}, detail.file || "Machine code"),
      detail.warning ? el("p", { class: "note warning" }, detail.warning) : null, listing));
}

/** @param {Func} func */
function functionPanel(func) {
  const { detail } = func;
  const total = profile.summary.instructions;

  return el("section", { class: "card", id: "function" },
    el("h2", { class: "name", title: func.function }, func.label),
    el("p", { class: "facts" }, [func.module, `${formatCount(func.calls)} ${func.calls === 1 ? "call" : "calls"}`,
      `${formatRounded(func.self)} instructions of its own (${formatShare(func.self / total)})`,
      `${formatRounded(func.total)} with callees (${formatShare(func.total / total)})`].join(" · ")),
    detail ? pathsOverSource(func, detail)
      : el("p", { class: "note" }, "The page holds the paths of the costliest functions only. For this one, run ",
        el("code", {}, `vtrace report paths --function '${func.function}'`)));
}

class FunctionBrowser {
  constructor() {
    this.chosen = 0;
    this.search = el("input", { type: "search", placeholder: "Find a function", "aria-label": "Find a function" });
    this.list = el("div", { class: "choices" });
    this.panel = el("div", {});
    this.element = el("div", { class: "browser" }, el("aside", { class: "card" }, this.search, this.list), this.panel);

    this.search.addEventListener("input", () => this.fill());
    onKeys(this.search, { Enter: () => this.step(-1, 1), ArrowDown: () => this.step(-1, 1) });
    onKeys(this.list, {
      ArrowDown: () => this.step(this.position(), 1),
      ArrowUp: () => this.step(this.position(), -1),
    });
  }

  position() {
    return [...this.list.children].findIndex((link) => link === document.activeElement);
  }

  /**
   * @param {number} position
   * @param {number} step
   */
  step(position, step) {
    const link = this.list.children[position + step];
    if (!(link instanceof HTMLAnchorElement)) return;
    link.focus();
    link.click();
  }

  fill() {
    const sought = this.search.value.toLowerCase();
    const found = [...profile.functions.entries()].filter(([, func]) => func.function.toLowerCase().includes(sought));

    this.list.replaceChildren(...found.slice(0, 200).map(([index, func]) =>
      el("a", { href: `#functions/${index}`, title: func.function, tabindex: "-1" },
        el("span", { class: "name" }, func.label), formatShare(func.self_share))));
    this.mark();
  }

  mark() {
    for (const link of this.list.querySelectorAll("a"))
      link.setAttribute("aria-current", String(link.hash === `#functions/${this.chosen}`));
  }

  /** @param {string} argument  the function's index */
  draw(argument) {
    this.chosen = Number(argument) || 0;
    if (!this.list.children.length) this.fill();
    this.mark();
    if (profile.functions[this.chosen]) this.panel.replaceChildren(functionPanel(profile.functions[this.chosen]));
  }
}
