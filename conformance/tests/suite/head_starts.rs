//! Kernels that may start before earlier launches end.

use biplane::{Call, Feature, prelude::*, schedule};
use biplane_conformance::on_each_device;

const LEN: usize = 96;

/// Each thread's result depends on another block's of the launch before.
#[kernel]
fn mix(weights: &[u32], from: &[u32], to: &mut [u32]) {
    let at = grid::thread();
    schedule::admit_later();
    schedule::prefetch(&from[at]);
    let weight = weights[at];
    schedule::wait_for_earlier();
    to[at] = from[LEN - 1 - at].wrapping_mul(3).wrapping_add(weight);
}

#[test]
fn a_chain_gives_what_launches_in_turn_would() {
    on_each_device(|device| {
        let weights: Vec<u32> = (0..LEN as u32).map(|at| at * at).collect();
        let mut buffers = [device.upload(&weights)?, device.zeros(LEN)?, device.zeros(LEN)?];
        let (mut expected, mut graph) = ([weights, vec![0; LEN], vec![0; LEN]], device.graph());
        // Some take as weights what the launches just before them write.
        for order @ [weights, from, to] in [[0, 1, 2], [0, 2, 1], [0, 1, 2], [1, 2, 0], [1, 0, 2], [0, 2, 1]].repeat(8)
        {
            let mixed = |at: usize| expected[from][LEN - 1 - at].wrapping_mul(3).wrapping_add(expected[weights][at]);
            expected[to] = (0..LEN).map(mixed).collect();
            let [weights, from, to] = buffers.get_disjoint_mut(order).expect("they differ");
            graph.launch(Grid::new(LEN / 32, 32), mix(&*weights, &*from, to))?;
        }
        device.replay(&mut graph)?;
        for (buffer, expected) in buffers.iter().zip(expected) {
            assert_eq!(buffer.to_vec()?, expected);
        }
        Ok(())
    });
}

#[kernel]
fn writes_first(before: &[u32], after: &[u32], out: &mut [u32]) {
    out[0] = before[0];
    out[1] = after[0];
    schedule::wait_for_earlier();
}

#[kernel]
fn may_not_wait(before: &[u32], after: &[u32], out: &mut [u32]) {
    if before[0] == 0 {
        schedule::wait_for_earlier();
    }
    out[0] = after[0];
}

#[kernel]
fn may_leave(before: &[u32], after: &[u32], out: &mut [u32]) {
    if before[0] == 0 {
        return;
    }
    schedule::wait_for_earlier();
    out[0] = after[0];
}

#[test]
fn whatever_could_run_too_early_waits_or_is_listed() {
    on_each_device(|device| {
        let (target, x, mut out) = (device.target(), device.zeros(1)?, device.zeros(2)?);
        let check = |call: Call<'_>, early: &[&str]| {
            let compiled = call.compile(target, Grid::new(1, 1))?;
            let (ir, text) = (&compiled.ir, compiled.module.assembly().expect("it compiles"));
            let names = ir.early_reads().map(|all| Vec::from_iter(all.iter().map(|&at| &*ir.params[at as usize].name)));
            assert_eq!(names.as_deref(), target.has(Feature::HeadStarts).then_some(early));
            // Each has gained a wait, and has no load that the assembler would take for one of constants, and move.
            assert!(
                names.is_none() || !text.contains("ld.global.nc") && text.matches("griddepcontrol.wait").count() == 2
            );
            biplane::Result::Ok(())
        };
        check(writes_first(&x, &x, &mut out), &["before"])?;
        check(may_not_wait(&x, &x, &mut out), &["before", "after"])?;
        check(may_leave(&x, &x, &mut out), &["before"])
    });
}
