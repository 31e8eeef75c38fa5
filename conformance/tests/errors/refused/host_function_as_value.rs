use biplane::prelude::*;

fn twice(x: u32) -> u32 {
    2 * x
}

#[kernel]
fn fill(out: &mut [u32]) {
    out[0] = (0..4).map(twice).sum();
}

fn main() {}
