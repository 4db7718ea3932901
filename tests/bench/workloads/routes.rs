// Shortest paths through a made-up road map.
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

fn farthest(roads: &HashMap<u32, Vec<(u32, u64)>>, start: u32) -> u64 {
    let mut settled = HashMap::new();
    let mut queue = BinaryHeap::from([Reverse((0, start))]);
    while let Some(Reverse((distance, town))) = queue.pop() {
        if settled.contains_key(&town) {
            continue;
        }
        settled.insert(town, distance);
        for &(next, length) in roads.get(&town).into_iter().flatten() {
            queue.push(Reverse((distance + length, next)));
        }
    }
    settled.into_values().max().unwrap_or(0)
}

fn main() {
    let mut seed = 1u64;
    let mut random = |bound: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % bound
    };
    let mut roads: HashMap<u32, Vec<(u32, u64)>> = HashMap::new();
    for _ in 0..100_000 {
        let road = (random(20_000) as u32, 1 + random(100));
        roads.entry(random(20_000) as u32).or_default().push(road);
    }
    println!("{}", (0..60).map(|start| farthest(&roads, start)).sum::<u64>());
}
