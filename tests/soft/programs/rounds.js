// Hot enough to be compiled, and then deoptimised by a change of type.
const fs = require("fs");

function addUp(items) {
  let sum = 0;
  for (const item of items) sum += item.size;
  return sum;
}

fs.writeSync(1, "ready\n");
do {
  for (const size of [2, 0.5]) {
    const items = Array.from({ length: 1000 }, () => ({ size }));
    for (let i = 0; i < 400; i++) if (addUp(items) !== 1000 * size) throw new Error("wrong sum");
  }
} while (!fs.existsSync("stop"));
fs.writeSync(1, "done\n");
