//! Logs what it passes, as typed.c does.
use std::{mem, ptr};

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Fast,
    Careful,
}

pub struct Job {
    pub weight: u32,
    pub owner: String,
}

/// Hides a value from the optimiser, as `std::hint::black_box` does in a Rust newer than Debian's.
fn black_box<T>(value: T) -> T {
    let value = mem::ManuallyDrop::new(value);

    unsafe { ptr::read_volatile(&*value) }
}

#[inline(never)]
pub fn run(name: &str, mode: Mode, job: &Job, offset: i16, scale: f64) -> i64 {
    black_box((name, mode, job));
    i64::from(offset) * scale as i64
}

fn main() {
    for i in 0..12_i16 {
        let name = &"customer-0123456789"[..8 + i as usize];
        let mode = if i % 3 == 0 { Mode::Fast } else { Mode::Careful };
        let job = Job { weight: 9 * i as u32, owner: format!("owner {i}") };
        let result = run(black_box(name), black_box(mode), black_box(&job), black_box(-i), black_box(2.5));

        println!("typed::run\tname\t{name:?}");
        println!("typed::run\tmode\t{mode:?}");
        println!("typed::run\tjob.weight\t{}", job.weight);
        println!("typed::run\tjob.owner\t{:?}", job.owner);
        println!("typed::run\toffset\t{}", -i);
        println!("typed::run\tscale\t2.5");
        println!("typed::run\treturn\t{result}");
    }
}
