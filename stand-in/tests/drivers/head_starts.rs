//! Which of a graph's launches start before the one before them has ended.

use crate::{assert_clean, on_both, open};
use biplane::{bundle::Recipe, prelude::*, schedule};
use biplane_stand_in::StandIn;

#[kernel]
fn add(early: &[u32], late: &[u32], out: &mut [u32], #[comptime] waits: bool) {
    let first = early[0];
    if waits {
        schedule::wait_for_earlier();
    }
    out[0] = first.wrapping_add(late[0]);
}

const EARLY: [bool; 7] = [false, true, false, true, false, true, false];

fn head_starts(stand_in: &StandIn, device: &Device) -> biplane::Result<Vec<bool>> {
    let (weights, mut a, mut b, mut c) = (device.zeros(1)?, device.zeros(1)?, device.zeros(1)?, device.zeros(2)?);
    let (mut graph, grid) = (device.graph(), Grid::new(1, 1));
    graph.launch(grid, add(&weights, &weights, &mut a, true))?;
    graph.launch(grid, add(&weights, &a, &mut b, true))?;
    // The first launch may still be writing, two launches later.
    graph.launch(grid, add(&a, &b, &mut c, true))?;
    // Now it has ended.
    graph.launch(grid, add(&a, &c, &mut b, true))?;
    graph.launch(grid, add(&weights, &b, &mut c, false))?;
    graph.launch(grid, add(&b, &c, &mut a, true))?;
    graph.launch(grid, add(&c.slice(1..), &a, &mut b, true))?;
    device.replay(&mut graph)?;
    device.sync()?;
    Ok(stand_in.machine().launched.iter().map(|launch| launch.starts_early).collect())
}

#[test]
fn a_launch_starts_early_unless_it_would_read_what_is_still_written() {
    on_both(|stand_in, vendor, device| {
        assert_eq!(head_starts(stand_in, &device)?, EARLY.map(|early| early && vendor == "cuda"));
        Ok(())
    });
}

#[test]
fn so_does_a_bundled_one_if_its_code_waits() -> biplane::Result<()> {
    for (target, waits) in [("sm_90a", true), ("sm_80", false)] {
        let (mut recipe, stand_in) = (Recipe::new([target])?.with_ptxas(None), StandIn::load());
        recipe.list(|device| {
            let (x, mut y) = (device.alloc(1)?, device.alloc(1)?);
            [true, false].into_iter().try_for_each(|waits| device.launch(Grid::new(1, 1), add(&x, &x, &mut y, waits)))
        })?;
        let device = open(&stand_in, "cuda", 1)?.with_only_bundle(&recipe.build()?.bundle)?;
        assert_eq!(head_starts(&stand_in, &device)?, EARLY.map(|early| early && waits));
    }
    Ok(())
}

#[test]
fn an_older_driver_runs_them_in_turn() {
    let stand_in = StandIn::without("cuGraphAddDependencies_v2");
    assert_eq!(head_starts(&stand_in, &open(&stand_in, "cuda", 1).unwrap()).unwrap(), [false; 7]);
    assert_clean(&stand_in);
}
