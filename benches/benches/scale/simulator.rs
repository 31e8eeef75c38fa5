//! The simulator with all its checks on. None of this is a card's time.

use crate::kernels::*;
use anyhow::{Context, Result};
use biplane::{Simulation, Target, prelude::*};
use biplane_benches::kernels::saxpy;
use biplane_report::growth::{Cost, Table};
use std::num::NonZeroUsize;

/// Queues work of a size.
type Job = fn(&Device, usize) -> biplane::Result<()>;

const ELEMENTS: Job =
    |device, len| device.launch(Grid::cover(len / 4), saxpy(2.0, &device.zeros(len)?, &mut device.zeros(len)?));

const JOBS: [(&str, usize, Job); 9] = [
    ("elements", 1 << 18, ELEMENTS),
    ("launches with no wait", 100, |device, count| (0..count).try_for_each(|_| ELEMENTS(device, 1024))),
    ("threads of a block, between barriers", 100, |device, threads| {
        device.launch(Grid::new(4, threads), stencil_rounds(&mut device.zeros(4 * threads)?, 50))
    }),
    ("rounds with barriers", 100, |device, rounds| {
        device.launch(Grid::new(1, 256), stencil_rounds(&mut device.zeros(256)?, rounds as u32))
    }),
    ("rounds with a divergent plane operation", 100, |device, rounds| {
        device.launch(Grid::new(1, 256), shuffle_rounds(&mut device.zeros(256)?, rounds as u32))
    }),
    ("atomics on four words", 1 << 15, |device, len| device.launch(Grid::cover(len), count(&mut device.zeros(4)?))),
    ("blocks that release to the last", 500, |device, blocks| {
        device.launch(Grid::new(blocks, 32), last_block_sums(&mut device.alloc(blocks)?, &mut device.zeros(1)?))
    }),
    ("bytes that threads scatter", 1 << 15, |device, len| {
        device.launch(Grid::cover(len), scatter_bytes(&mut device.alloc(len)?))
    }),
    ("threads that print", 2048, |device, threads| device.launch(Grid::cover(threads), chatter())),
];

pub fn run(words: &[String]) -> Result<()> {
    let mut table = Table::new("The simulator", words);
    for (name, usual, job) in JOBS {
        measure(&mut table, name, usual, job, |_| {})?;
    }
    measure(&mut table, "elements, with a seed", 1 << 16, ELEMENTS, |simulation| simulation.options.seed = Some(1))?;
    measure(&mut table, "elements, with a profile", 1 << 16, ELEMENTS, |simulation| simulation.options.profile = true)?;
    table.finish()
}

fn measure(table: &mut Table, name: &str, usual: usize, job: Job, choose: fn(&mut Simulation)) -> Result<()> {
    let mut simulation = Simulation::default();
    // A small launch keeps to one core, and cores that share memory slow each other.
    simulation.options.cores = NonZeroUsize::new(1);
    choose(&mut simulation);
    let device = Device::simulated(Target::named("sm_90a").context("no such target")?, simulation)?;
    device.on_print(|_, _| {});
    table.job(name, usual, |size| Cost::of(|| job(&device, size).and_then(|()| device.sync())))
}
