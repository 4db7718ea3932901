// Boxes on a canvas, as the flame graph and the timeline draw them.
"use strict";

const ROW_HEIGHT = 20;
const CHARACTER_WIDTH = 7.25;
const MODULE_HUES = [24, 205, 150, 275, 48, 335, 180, 95];

/** Each module's hue, the costliest first. */
const hues = new Map(
  [...new Set(profile.functions.map((func) => func.module))]
    .map((module, i) => [module, MODULE_HUES[i % MODULE_HUES.length]]));

class Painter {
  /**
   * Clears the canvas, and sizes it for the width that the layout gives it.
   * @param {HTMLCanvasElement} canvas
   * @param {number} height
   */
  constructor(canvas, height) {
    canvas.style.height = `${height}px`;
    this.width = canvas.clientWidth;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.style = getComputedStyle(canvas);
    this.dark = this.variable("--scheme") === "dark";
    this.ink = this.variable("--ink");
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `12px ${this.variable("--mono")}`;
    this.context.textBaseline = "middle";
    /** @type {number[]} by row, the last pixel that holds a sliver */
    this.slivers = [];
  }

  /** @param {string} name */
  variable(name) {
    return this.style.getPropertyValue(name).trim();
  }

  /**
   * The module sets the hue, and the function the shade.
   * @param {number} index
   */
  colour(index) {
    const shade = (index * 7) % 5;
    const hue = (hues.get(profile.functions[index].module) || 0) + 4 * ((index * 3) % 7) - 12;
    return this.dark ? `hsl(${hue} 46% ${27 + 2 * shade}%)` : `hsl(${hue} 82% ${82 - 2.5 * shade}%)`;
  }

  /**
   * Takes the edges as shares of the width.
   * @param {number} left
   * @param {number} right
   * @param {number} row
   * @param {string} colour
   * @param {string} label
   * @param {boolean} outlined
   */
  box(left, right, row, colour, label, outlined = false) {
    const x = Math.max(left, 0) * this.width;
    const y = row * ROW_HEIGHT;
    const full = Math.min(right, 1) * this.width - x;
    const width = full > 3 ? full - 1 : Math.max(full, 0.7);
    const room = Math.floor((width - 8) / CHARACTER_WIDTH);

    if (full < 1 && !outlined) {
      if (this.slivers[row] === Math.floor(x)) return;
      this.slivers[row] = Math.floor(x);
    }
    this.context.fillStyle = colour;
    this.context.fillRect(x, y, width, ROW_HEIGHT - 1);
    if (room >= 3) {
      this.context.fillStyle = this.ink;
      this.context.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label,
        x + 4, y + ROW_HEIGHT / 2);
    }
    if (outlined) {
      this.context.strokeStyle = this.ink;
      this.context.lineWidth = 1.5;
      this.context.strokeRect(x + 0.75, y + 0.75, width - 1.5, ROW_HEIGHT - 2.5);
    }
  }
}

/** @param {[colour: string, meaning: string][]} others */
function moduleLegend(others) {
  const modules = [...hues].slice(0, MODULE_HUES.length).map(([module, hue]) => [`hsl(${hue} 70% 60%)`, module]);
  return el("p", { class: "hints" }, ...[...modules, ...others].map(([colour, meaning]) =>
    el("span", {}, el("i", { class: "swatch", style: `background:${colour}` }), meaning)));
}

/**
 * Runs the action that is listed under a key's name.
 * @param {HTMLElement} element
 * @param {Record<string, () => void>} actions
 */
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in actions)) return;
    event.preventDefault();
    actions[event.key]();
  });
}
