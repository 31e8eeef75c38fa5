//! Phase barriers that are set up anew in each round of a loop.

use crate::hopper;
use biplane::{Result, barrier::Barriers, prelude::*};

#[device]
fn count_round(out: &mut [u32], round: usize) {
    let full = Barriers::<2>::new(64).at(round % 2);
    full.arrive();
    full.wait(0);
    out[block::thread()] += 1;
    block::sync();
}

#[kernel]
fn count_rounds(out: &mut [u32], rounds: usize) {
    for round in 0..rounds {
        count_round(out, round);
    }
    #[unroll]
    for round in 0..2 {
        count_round(out, round);
    }
}

#[kernel]
fn count_twice(out: &mut [u32]) {
    count_round(out, 0);
    count_round(out, 1);
}

#[test]
fn only_a_barrier_that_is_set_up_again_is_invalidated() -> Result<()> {
    let (device, grid) = (hopper(), Grid::new(1, 64));
    let mut out = device.zeros(64)?;
    device.launch(grid, count_rounds(&mut out, 3))?;
    assert_eq!(out.to_vec()?, [5; 64]);
    assert!(!count_twice(&mut out).compile(device.target(), grid)?.module.text().contains("mbarrier.inval"));
    Ok(())
}
