// Threads, a hash map, and a panic that is caught.
use std::collections::HashMap;

fn count(limit: u64) -> usize {
    let map: HashMap<u64, String> = (0..limit).map(|n| (n % 1000, n.to_string())).collect();
    assert!(limit > 0);
    map.len()
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    println!("ready");
    loop {
        let worker = std::thread::spawn(|| count(20000));
        assert!(std::panic::catch_unwind(|| count(0)).is_err());
        assert_eq!(count(50000) + worker.join().unwrap(), 2000);
        if std::path::Path::new("stop").exists() {
            break;
        }
    }
    println!("done");
}
