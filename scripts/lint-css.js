// Checks a style sheet's syntax, and each value against its property's grammar.
/* eslint-env node, es6 */
"use strict";

const fs = require("fs");
const css = require("css-tree");

const path = process.argv[2];
const text = fs.readFileSync(path, "utf8");

/**
 * @param {number} line
 * @param {string} message
 */
function complain(line, message) {
  process.stderr.write(`${path}:${line}: ${message}\n`);
  process.exitCode = 1;
}

const tree = css.parse(text, {
  positions: true,
  onParseError: (error) => complain(error.line, error.message),
});

css.walk(tree, (node) => {
  if (node.type !== "Declaration" || node.property.startsWith("--")) return;
  // A value with a variable in it has no meaning until the page is shown.
  const error = css.generate(node.value).includes("var(")
    ? css.lexer.checkPropertyName(node.property)
    : css.lexer.matchDeclaration(node).error;
  if (error) complain(node.loc.start.line, error.message);
});
