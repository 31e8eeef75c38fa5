use biplane::prelude::*;

#[kernel]
fn fill(out: &mut [u32]) {
    let next: fn(u32) -> u32 = |x| x + 1;
    out[0] = next(1);
}

fn main() {}
