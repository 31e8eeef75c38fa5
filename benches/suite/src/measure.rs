//! Our side of a case: its time, its counts on the simulator, or its machine code.

use crate::{
    Case, Size, check,
    helper::Answer,
    operands::{Host, Set},
    python,
    results::{Code, Figures, Kernel, Time, Traffic},
};
use anyhow::Result;
use biplane::{Bench, Device, simulator::SECTOR_BYTES};
use biplane_inspect::{Kind, Tools};
use biplane_ops::tune::Tuner;
use std::{
    fs, io,
    path::Path,
    time::{Duration, Instant},
};

const TUNING: Duration = Duration::from_secs(5);

/// Checks the case, times it if the device is a card, and leaves its tensors in a folder for the peers.
///
/// What `take_turn` gives is kept while the clock runs.
pub(crate) fn time<Turn>(
    device: &Device,
    case: &Case,
    for_peers: Option<&Path>,
    take_turn: impl FnOnce() -> Result<Turn>,
) -> Result<Figures> {
    let mut checked = check::run(device, case)?;
    // A model goes on from its last step.
    if case.start.is_none() {
        check::repeat(device, case, &checked)?;
    }
    for_peers.map_or(Ok(()), |folder| python::hand_over(case, &checked, folder))?;
    let turn = take_turn()?;
    let measured = Bench::new(device)
        .batch(case.batch())
        .run_captured(|| checked.set.duplicate(device), |stream, set| set.queue(stream, case))?;
    let host_seconds = (case.size == Size::Small).then(|| host_seconds(device, case, &mut checked.set)).transpose()?;
    drop(turn);
    drop(checked);
    // The peers need the room.
    device.trim()?;
    let seconds =
        [measured.median, measured.spread[0], measured.spread[1]].map(|time| Some(time.on_card()?.as_secs_f64()));
    let [Some(seconds), Some(low), Some(high)] = seconds else { return Ok(Figures::default()) };
    let time = Time { seconds, spread: [low, high], sets: measured.inputs, captured: true, host_seconds };
    Ok(Figures { time: Some(time), ..Figures::default() })
}

/// The least of five batches, each too short to fill the driver's queue. `peers/timing.py` does the same.
fn host_seconds(device: &Device, case: &Case, set: &mut Set) -> Result<f64> {
    const CALLS: u32 = 40;
    (0..5).try_fold(f64::INFINITY, |least, _| {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| set.queue(device, case))?;
        let each = start.elapsed() / CALLS;
        device.sync()?;
        Ok(each.as_secs_f64().min(least))
    })
}

/// Tunes the case's contraction, for the rest of the process.
pub(crate) fn tune(device: &Device, case: &Case) -> Result<()> {
    Ok(Set::filled(device, case, &Host::of(case))?.tune(case, &Tuner::new(device).budget(TUNING))?)
}

/// Checks the case on a simulator that takes profiles, and counts what it moves.
pub(crate) fn count(device: &Device, case: &Case) -> Result<Figures> {
    device.take_profiles()?;
    let mut set = check::run(device, case)?.set;
    let mut cached = Vec::new();
    let mut traffic = Traffic::default();
    for (operand, buffer) in case.operands.iter().zip(&set.0).filter(|(operand, _)| operand.is_cached) {
        cached.push(buffer.address(device)?);
        traffic.moved_bytes += operand.bytes();
    }
    for (_, profile) in device.take_profiles()? {
        traffic.bank_conflicts += profile.total().bank_conflicts;
        for (_, counts) in profile.buffers.iter().filter(|(address, _)| !cached.contains(address)) {
            traffic.moved_bytes += counts.sectors * SECTOR_BYTES;
            traffic.used_bytes += counts.bytes_used;
            traffic.wide_bytes += counts.wide_bytes;
        }
    }
    Ok(Figures { traffic: Some(traffic), kernels: kernels(device, case, &mut set)?, time: None })
}

/// Compiles the case without running it.
pub(crate) fn compile(device: &Device, case: &Case) -> Result<Figures> {
    Ok(Figures { kernels: kernels(device, case, &mut Set::blank(device, case)?)?, ..Figures::default() })
}

fn kernels(device: &Device, case: &Case, set: &mut Set) -> Result<Vec<Kernel>> {
    let (graph, folder) = (device.capture(|stream| set.queue(stream, case))?, tempfile::tempdir()?);
    let (mut kernels, mut start) = (Vec::new(), Instant::now());
    for compilation in graph.compilations() {
        let (compile_seconds, compilation) = (start.elapsed().as_secs_f64(), compilation?);
        let path = folder.path().join("kernel").with_extension(compilation.object.extension());
        fs::write(&path, compilation.object.bytes())?;
        kernels.push(Kernel { name: compilation.ir.name.to_string(), compile_seconds, code: read_code(&path) });
        start = Instant::now();
    }
    Ok(kernels)
}

/// Of PTX or a code object, ours or a peer's, by the vendors' tools.
pub(crate) fn read_code(path: &Path) -> Answer<Code> {
    match Tools::from_env().machine_code(path) {
        Ok(code) => Answer::Done(Code {
            registers: code.registers,
            spilled_bytes: code.spilled_bytes,
            instructions: code.instructions.len(),
            matrix: code.count(Kind::Matrix),
            wide_loads: code.count(Kind::WideLoad),
            wide_stores: code.count(Kind::WideStore),
            product_loop: code.product_loop().map(|round| {
                let products = round.iter().filter(|&&at| code.instructions[at].kind == Kind::Matrix).count();
                [products, round.len() - products]
            }),
        }),
        Err(error) if error.is::<io::Error>() => Answer::Unavailable(format!("{error:#}")),
        // The first line is the command, which differs for each kernel.
        Err(error) => {
            Answer::Failed(error.to_string().lines().last().unwrap_or_default().replace(&*path.to_string_lossy(), ""))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::Place;
    use biplane::prelude::*;
    use biplane_reference::Tolerance;

    #[kernel]
    fn scale(x: &[f32], weights: &[f32], y: &mut [f32]) {
        let i = grid::thread();
        y[i] = x[i] * weights[i % 32];
    }

    #[test]
    fn an_input_that_is_read_again_counts_once_only_if_it_is_cached() -> Result<()> {
        let device = Place::Counter { target: "sm_80".into() }.open()?;
        for (is_cached, moved_bytes) in [(false, 3 * 1024), (true, 2 * 1024 + 128)] {
            let mut case = Case::new("scale", Size::Counted);
            let (x, weights) = (case.input::<f32, 1>("x", [256]), case.input::<f32, 1>("weights", [32]));
            let y = case.output::<f32, 1>("y", [256]);
            if is_cached {
                case.cached(weights);
            }
            case.call(move |stream, t| {
                Ok(stream.launch(Grid::cover(256), scale(t.buffer(x), t.buffer(weights), t.buffer_mut(y)))?)
            });
            let tolerance = Tolerance::rounding_to::<f32>(0.0);
            case.expect(y, tolerance, 1, move |host, at| vec![host.at(x, at) * host.at(weights, at % 32)]);
            let figures = count(&device, &case)?;
            let traffic = figures.traffic.unwrap();
            assert_eq!((traffic.moved_bytes, traffic.wide_bytes, case.least_bytes()), (moved_bytes, 0, 2 * 1024 + 128));
            assert_eq!(figures.kernels.iter().map(|kernel| &kernel.name).collect::<Vec<_>>(), ["scale"]);
            assert!(time(&device, &case, None, || Ok(()))?.time.is_none(), "the simulator gave a time");
        }
        Ok(())
    }
}
