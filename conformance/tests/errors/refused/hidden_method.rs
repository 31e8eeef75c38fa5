use biplane::prelude::*;

#[device]
struct Level(u32);

#[device]
impl Level {
    fn rank(&self) -> u32 {
        1
    }
}

trait Rank {
    fn rank(self) -> u32;
}

impl Rank for Level {
    fn rank(self) -> u32 {
        2
    }
}

#[kernel]
fn fill(out: &mut [u32]) {
    let level = Level(0);
    out[0] = level.rank();
}

fn main() {}
