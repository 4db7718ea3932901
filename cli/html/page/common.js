// The profile, and what every tab uses. Text reaches the page only as text nodes.
"use strict";

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {Profile} */
const profile = JSON.parse(byId("profile").textContent || "");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {...(Node | string | null)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) if (child !== null) element.append(child);
  return element;
}

/** @param {number} count */
function formatCount(count) {
  return (profile.estimated ? "~" : "") + count.toLocaleString("en-US");
}

/** @param {number} count */
function formatRounded(count) {
  const power = Math.min(Math.floor(Math.log10(count) / 3), 4);
  if (power < 2) return formatCount(count);
  return `${profile.estimated ? "~" : ""}${(count / 1000 ** power).toFixed(1)} ${"MGT"[power - 2]}`;
}

/**
 * @param {number} ns
 * @param {number} digits
 */
function formatTime(ns, digits = 3) {
  const power = Math.max(0, Math.min(Math.floor(Math.log10(ns) / 3), 3));
  return `${Number((ns / 1000 ** power).toPrecision(digits))} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {number} share */
function formatShare(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share || 0).toFixed(1)}%`;
}

/** @param {string} note */
function sentence(note) {
  return `Note: ${note}.`;
}

/**
 * A percentage beside a bar.
 * @param {number} share
 * @param {number} full  the share that fills the bar
 */
function meter(share, full = 1) {
  const fill = el("span", { style: `width:${100 * Math.min(share / full || 0, 1)}%` });
  return el("span", { class: "meter" }, formatShare(share), el("span", { class: "track" }, fill));
}

/** @param {number} index */
function functionLink(index) {
  const func = profile.functions[index];
  return el("a", { href: `#functions/${index}`, class: "name", title: func.function }, func.label);
}

/**
 * @param {string} title
 * @param {...(Node | string | null)} children
 */
function card(title, ...children) {
  return el("section", { class: "card" }, el("h2", {}, title), ...children);
}

/**
 * A heading that starts with ">" is that of a column of figures.
 * @param {string[]} headings
 * @param {(Node | string)[][]} rows
 */
function grid(headings, rows) {
  const classes = headings.map((heading) => (heading.startsWith(">") ? "figure" : "text"));
  const head = headings.map((heading, i) =>
    el("th", { class: classes[i], scope: "col" }, heading.replace(/^>/, "")));
  const body = el("tbody", {});
  for (const row of rows)
    body.append(el("tr", {}, ...row.map((cell, i) => el("td", { class: classes[i] }, cell))));
  return el("table", {}, el("thead", {}, el("tr", {}, ...head)), body);
}

/** @param {[keys: string, action: string][]} hints */
function keyHints(hints) {
  return el("p", { class: "hints" },
    ...hints.map(([keys, action]) => el("span", {}, el("kbd", {}, keys), ` ${action}`)));
}
