//! Launches, memory, streams, graphs and caches, on a stand-in driver whose launches return at once.

use crate::{kernels::numbered, open, set_variable};
use anyhow::Result;
use biplane::{Graph, Node, prelude::*};
use biplane_benches::kernels::saxpy;
use biplane_ops::tune::{Key, Store};
use biplane_report::growth::{Cost, Table};
use biplane_stand_in::StandIn;
use std::{fs, mem, ops::Range};

const LEN: usize = 1000;

pub fn run(words: &[String]) -> Result<()> {
    let mut table = Table::new("The runtime", words);
    launches(&mut table)?;
    memory(&mut table)?;
    graphs(&mut table)?;
    caches(&mut table)?;
    tuning(&mut table)?;
    table.finish()
}

/// Does a job on a new device, with `saxpy` loaded and two buffers for it.
fn on_hollow(job: impl FnOnce(&Device, &Buffer<f32>, &mut Buffer<f32>) -> Result<Cost>) -> Result<Cost> {
    let stand_in = StandIn::load();
    let device = open(&stand_in)?;
    let (x, mut y) = (device.zeros(LEN)?, device.zeros(LEN)?);
    device.launch(Grid::cover(LEN), saxpy(2.0, &x, &mut y))?;
    device.sync()?;
    stand_in.make_hollow();
    let cost = job(&device, &x, &mut y);
    // A hollow stand-in has stopped keeping track.
    mem::forget((x, y, device, stand_in));
    cost
}

fn buffers(device: &Device, count: usize) -> biplane::Result<Vec<Buffer<f32>>> {
    (0..count).map(|_| device.alloc(LEN)).collect()
}

fn launches(table: &mut Table) -> Result<()> {
    let grid = Grid::cover(LEN);
    table.job("launches with no wait", 10_000, |count| {
        on_hollow(|device, x, y| Cost::of(|| (0..count).try_for_each(|_| device.launch(grid, saxpy(2.0, x, &mut *y)))))
    })?;
    table.job("launches that go to and fro between two streams", 1000, |count| {
        on_hollow(|device, x, y| {
            let streams = [device.stream()?, device.stream()?];
            Cost::of(|| (0..count).try_for_each(|at| streams[at % 2].launch(grid, saxpy(2.0, x, &mut *y))))
        })
    })?;
    table.job("streams that each read one buffer 100 times", 8, |count| {
        on_hollow(|device, x, _| {
            let mut streams =
                (0..count).map(|_| Ok((device.stream()?, device.zeros(LEN)?))).collect::<Result<Vec<_>>>()?;
            let mut round = || streams.iter_mut().try_for_each(|(stream, y)| stream.launch(grid, saxpy(2.0, x, y)));
            Cost::of(|| (0..100).try_for_each(|_| round()))
        })
    })?;
    table.job("events that are held", 1000, |count| {
        on_hollow(|device, _, _| Cost::of(|| (0..count).map(|_| device.record()).collect::<biplane::Result<Vec<_>>>()))
    })
}

fn memory(table: &mut Table) -> Result<()> {
    table.job("buffers that are held, dropped and made again", 1000, |count| {
        on_hollow(|device, _, _| Cost::of(|| buffers(device, count).map(drop).and_then(|()| buffers(device, count))))
    })?;
    // Below 32 MiB, the system's allocator would spare only the smaller job its page faults.
    table.job("MiB that are uploaded and read back", 33, |mebibytes| {
        let (stand_in, values) = (StandIn::load(), vec![1_u8; mebibytes << 20]);
        let device = open(&stand_in)?;
        Cost::of(|| device.upload(&values)?.to_vec())
    })
}

/// With a buffer of its own for each launch, the last first.
fn record(device: &Device, x: &Buffer<f32>, outputs: &mut [Buffer<f32>]) -> biplane::Result<(Graph, Vec<Node>)> {
    let mut graph = device.graph();
    let nodes = outputs.iter_mut().rev().map(|y| graph.launch(Grid::cover(LEN), saxpy(2.0, x, y)));
    let nodes = nodes.collect::<biplane::Result<_>>()?;
    Ok((graph, nodes))
}

fn graphs(table: &mut Table) -> Result<()> {
    type Job = fn(&Device, &mut Graph, &[Node]) -> biplane::Result<()>;
    let on_graph = |count, replays, job: Job| {
        let stand_in = StandIn::load();
        let device = &open(&stand_in)?;
        let (mut graph, nodes) = record(device, &device.alloc(LEN)?, &mut buffers(device, count)?)?;
        (0..replays).try_for_each(|_| device.replay(&mut graph))?;
        Cost::of(|| job(device, &mut graph, &nodes))
    };
    table.job("launches that are added to a graph", 1000, |count| {
        on_hollow(|device, x, _| {
            let mut outputs = buffers(device, count)?;
            Cost::of(|| record(device, x, &mut outputs))
        })
    })?;
    table.job("launches in a graph's first replay", 1000, |count| {
        on_graph(count, 0, |device, graph, _| device.replay(graph))
    })?;
    table.job("scalars that are set in a graph before a replay", 1000, |count| {
        on_graph(count, 1, |device, graph, nodes| {
            nodes.iter().try_for_each(|&node| graph.set_scalar(node, "a", 3.0_f32))?;
            device.replay(graph)
        })
    })
}

/// Launches a different kernel for each number, on a new device.
fn launch_numbered(numbers: Range<usize>, rounds: usize) -> Result<Cost> {
    let stand_in = StandIn::load();
    let device = open(&stand_in)?;
    let mut out = device.alloc(LEN)?;
    let mut round =
        || numbers.clone().try_for_each(|number| device.launch(Grid::cover(LEN), numbered(number, &mut out)));
    Cost::of(|| (0..rounds).try_for_each(|_| round()))
}

fn caches(table: &mut Table) -> Result<()> {
    table.job("kernels that are compiled and then launched again", 10, |count| launch_numbered(0..count, 10))?;
    let folder = tempfile::tempdir()?;
    set_variable("BIPLANE_CACHE", folder.path());
    table.job("kernels that are read from the disk cache", 10, |count| {
        launch_numbered(0..count, 1).and_then(|_| launch_numbered(0..count, 1))
    })?;
    let mut first = 0;
    table.job("kernels written to a cache of 100 times as many", 20, |count| {
        let cache = folder.path().join(count.to_string());
        if !cache.exists() {
            for key in 0..100 * count {
                let shard = cache.join(format!("kernels/{:x}", key % 16));
                fs::create_dir_all(&shard).and_then(|()| fs::write(shard.join(format!("{key:032x}")), [0]))?;
            }
        }
        set_variable("BIPLANE_CACHE", cache);
        first += count;
        launch_numbered(first - count..first, 1)
    })?;
    set_variable("BIPLANE_CACHE", "off");
    Ok(())
}

fn tuning(table: &mut Table) -> Result<()> {
    table.job("tuned winners that are exported, imported and found", 200, |count| {
        let (device, tuned, shipped) = (Device::named("sim:sm_90a")?, Store::default(), Store::default());
        let keys: Vec<_> = (0..count).map(|class| Key::new("double", class.to_string())).collect();
        keys.iter().try_for_each(|key| tuned.put(device.properties(), key, &256))?;
        Cost::of(|| {
            shipped.import(&tuned.export()?)?;
            anyhow::ensure!(keys.iter().all(|key| shipped.get(device.properties(), key) == Some(256)), "one was lost");
            Ok(())
        })
    })
}
