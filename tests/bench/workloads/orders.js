// Sends made-up orders through JSON, and groups and sorts them.
const totals = new Map();
let seed = 1;
for (let round = 0; round < 400; round++) {
  const orders = [];
  for (let id = 0; id < 2000; id++) {
    seed = (seed * 48271) % 2147483647;
    orders.push({ id, item: `item-${seed % 997}`, price: seed % 10000 });
  }
  for (const order of JSON.parse(JSON.stringify(orders)).sort((a, b) => a.price - b.price))
    totals.set(order.item, (totals.get(order.item) ?? 0) + order.price);
}
console.log(totals.size);
