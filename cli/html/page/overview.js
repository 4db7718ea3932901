// The first tab, and the tab of any view that is a plain table.
"use strict";

function tiles() {
  const { summary } = profile;
  const facts = [
    [formatRounded(summary.instructions), "instructions"],
    [formatTime(summary.seconds * 1e9), "traced"],
    [summary.threads.toLocaleString("en-US"), summary.threads === 1 ? "thread" : "threads"],
    [summary.functions.toLocaleString("en-US"), "functions"],
    [summary.value_samples.toLocaleString("en-US"), "value samples"],
    [summary.gaps.toLocaleString("en-US"), summary.gaps === 1 ? "gap" : "gaps"],
  ];
  return el("div", { class: "tiles" },
    ...facts.map(([figure, label]) => el("div", { class: "card" }, el("b", {}, figure), label)));
}

function topFunctions() {
  const top = profile.functions.slice(0, 12);
  const most = Math.max(...top.map((func) => func.self_share));
  return card("Costliest functions", grid(["function", "module", ">calls", ">self", ">with callees"],
    top.map((func, i) =>
      [functionLink(i), func.module, formatCount(func.calls), meter(func.self_share, most), meter(func.total_share)])));
}

function topPaths() {
  const paths = profile.functions.flatMap((func, index) =>
    (func.detail ? func.detail.paths : []).map((path) => ({ index, path, condition: conditionOf(func, path) })));

  paths.sort((a, b) => b.path.share - a.path.share);
  return card("Hottest paths", grid(["function", "path", ">count", ">share"],
    paths.slice(0, 8).map(({ index, path, condition }) => [
      functionLink(index),
      el("div", {}, el("code", { class: "route" }, path.route),
        condition ? el("span", { class: "when" }, "when ", el("code", {}, condition)) : null),
      formatCount(path.count), meter(path.share, paths[0].path.share)])));
}

function overview() {
  return el("div", { class: "stack" }, tiles(), topFunctions(), topPaths());
}

/**
 * @param {Row} row
 * @param {Column} column
 */
function formatCell(row, { field, kind }) {
  const value = row[field];
  if (value === null || value === undefined) return "";
  if (kind === "count") return formatCount(value);
  if (kind === "time") return formatTime(value);
  if (kind === "share") return meter(value);
  if (Array.isArray(value) && typeof value[0] !== "object") return value.join(" → ");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** @param {Table} table */
function tableCard({ columns, rows, omitted, notes }) {
  return el("section", { class: "card plain" },
    ...notes.filter((note) => !profile.notes.includes(note)).map((note) => el("p", { class: "facts" }, sentence(note))),
    grid(columns.map(({ heading, kind }) => (kind === "text" ? heading : `>${heading}`)),
      rows.map((row) => columns.map((column, i) => el("div", {}, formatCell(row, column),
        i === columns.length - 1 && row.below ? el("p", { class: "below" }, row.below.join("\n")) : null)))),
    omitted ? el("p", { class: "facts" }, `… and ${omitted.toLocaleString("en-US")} more`) : null);
}
