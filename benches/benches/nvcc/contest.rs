//! One kernel from each compiler: reads their machine code, and on a card checks and times both.

use anyhow::{Context, Result, ensure};
use biplane::{
    Bench, Call, DeviceKind, Graph,
    bytemuck::Pod,
    foreign::{Declaration, Object, Parameter, Value},
    prelude::*,
};
use biplane_benches::peer;
use biplane_inspect::{Run, Tools};
use biplane_report::{Aim, Status, record};
use serde::Serialize;
use std::{fs, time::Duration};
use tempfile::TempDir;

const SOURCE: &str = include_str!("../../peers/classics.cu");
const ENTRY: &str = ".visible .entry ";
/// Results may differ by this share of the largest, since each compiler orders its sums as it likes.
const TOLERANCE: f64 = 1e-4;
const MOST_COMPARED: usize = 1 << 17;

pub struct Contest {
    pub device: Device,
    /// nvcc's, with all its kernels.
    ptx: String,
    folder: TempDir,
}

impl Contest {
    /// Takes an NVIDIA card, or else simulates one.
    pub fn open() -> Result<Self> {
        let card = Device::gpu().ok().filter(|card| card.target().name.starts_with("sm_"));
        let (device, folder) = (card.map_or_else(|| Device::named("sim:sm_90a"), Ok)?, tempfile::tempdir()?);
        let source = folder.path().join("classics.cu");
        fs::write(&source, SOURCE)?;
        let mut nvcc = peer::nvcc();
        nvcc.args(["-ptx", "-use_fast_math", "-o", "-", "-arch", device.target().name]).arg(source);
        let ptx = nvcc.text()?;
        println!("For {}. Each cell is Biplane's / nvcc's.", device.target().name);
        println!(
            "{:17}{:>22}{:>11}{:>9}{:>20}  aim",
            "", "instructions a round", "registers", "spills", "microseconds"
        );
        Ok(Self { device, ptx, folder })
    }

    fn is_card(&self) -> bool {
        self.device.properties().kind == DeviceKind::Card
    }

    /// A size for a card. Without one, a small size that compiles to the same code.
    pub fn size(&self, on_card: usize) -> usize {
        if self.is_card() { on_card } else { 32 }
    }

    /// The PTX of one of nvcc's kernels.
    fn entry(&self, name: &str) -> Result<String> {
        let mut parts = self.ptx.split(ENTRY);
        let header = parts.next().unwrap_or_default();
        let own =
            parts.find(|part| part.split('(').next() == Some(name)).with_context(|| format!("nvcc has no {name}"))?;
        Ok([header, own].join(ENTRY))
    }
}

/// What one compiler made of a kernel.
#[derive(Serialize)]
struct Figures {
    /// In the best of its loops, for each round of the source's inner loop.
    instructions: f64,
    registers: u32,
    spilled_bytes: u32,
    microseconds: Option<f64>,
}

pub struct Case<'a> {
    contest: &'a Contest,
    name: &'a str,
    /// An instruction that shows how far a loop is unrolled, and how many of it one round has.
    marker: (&'a str, usize),
    grid: Grid,
    /// Ours, then nvcc's.
    ptx: [Vec<u8>; 2],
    launches: Vec<Graph>,
}

impl<'a> Case<'a> {
    pub fn new(
        contest: &'a Contest,
        name: &'a str,
        marker: (&'a str, usize),
        grid: Grid,
        ours: Call<'_>,
    ) -> Result<Self> {
        let device = &contest.device;
        let ptx = [ours.compile(device.target(), grid)?.object.bytes().into(), contest.entry(name)?.into()];
        let mut graph = device.graph();
        graph.launch(grid, ours)?;
        Ok(Self { contest, name, marker, grid, ptx, launches: vec![graph] })
    }

    /// Adds the launch of nvcc's kernel, where there is a card to run it.
    pub fn beside<'v>(
        mut self,
        parameters: impl IntoIterator<Item = Parameter>,
        values: impl IntoIterator<Item = Value<'v>>,
    ) -> Result<Self> {
        // SAFETY: it makes the accesses that our kernel checks, and is launched only here, on the same sizes.
        let kernel = unsafe { Object::from_bytes(&self.ptx[1])?.declare(Declaration::new(self.name, parameters)) }?;
        let (call, mut graph) = (kernel.call(Vec::from_iter(values))?, self.contest.device.graph());
        if self.contest.is_card() {
            graph.launch(self.grid, call)?;
            self.launches.push(graph);
        }
        Ok(self)
    }

    /// Prints the row. `outputs` are each side's, and `number` gives what is compared of an element.
    pub fn report<T: Pod>(mut self, outputs: [&Buffer<T>; 2], number: impl Fn(T) -> f64) -> Result<()> {
        let mut times = [None; 2];
        if self.contest.is_card() {
            self.check(outputs, number)?;
            times = self.time()?.map(|time| Some(time.as_secs_f64() * 1e6));
        }
        let (ours, theirs) = (self.figures(0, times[0])?, self.figures(1, times[1])?);
        let met = ours.instructions <= theirs.instructions
            && 10 * ours.registers <= 11 * theirs.registers
            && ours.spilled_bytes == 0;
        let counts = |own: &Figures| format!("{:.1} a round, {} registers", own.instructions, own.registers);
        let aim = Aim {
            work: format!("Machine code of {}", self.name),
            ours: format!("{}, {} bytes spilled", counts(&ours), ours.spilled_bytes),
            peer: format!("nvcc {}", counts(&theirs)),
            wanted: "no longer; a tenth more registers; no spills".into(),
            status: Status::of(met),
        };
        let pair = |show: fn(&Figures) -> String| format!("{} / {}", show(&ours), show(&theirs));
        println!(
            "{:17}{:>22}{:>11}{:>9}{:>20}  {}",
            self.name,
            pair(|own| format!("{:.1}", own.instructions)),
            pair(|own| own.registers.to_string()),
            pair(|own| own.spilled_bytes.to_string()),
            pair(|own| own.microseconds.map_or("-".into(), |time| format!("{time:.1}"))),
            aim.record()?
        );
        record(&serde_json::json!({ "kernel": self.name, "biplane": ours, "nvcc": theirs }))
    }

    fn check<T: Pod>(&mut self, outputs: [&Buffer<T>; 2], number: impl Fn(T) -> f64) -> Result<()> {
        self.launches.iter_mut().try_for_each(|graph| self.contest.device.replay(graph))?;
        // An odd step meets every column of the stencil.
        let step = (outputs[0].len() / MOST_COMPARED) | 1;
        let sample =
            |output: &Buffer<T>| output.to_vec().map(|all| Vec::from_iter(all.into_iter().step_by(step).map(&number)));
        let (ours, theirs) = (sample(outputs[0])?, sample(outputs[1])?);
        let largest = theirs.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
        let differs = ours.iter().zip(&theirs).find(|(a, b)| !(0.0..TOLERANCE * largest).contains(&(*a - *b).abs()));
        ensure!(differs.is_none(), "the two forms of {} differ: {differs:?}", self.name);
        Ok(())
    }

    /// The sides take turns, so that both meet the same clocks. What is bound by memory is larger than the caches.
    fn time(&mut self) -> Result<[Duration; 2]> {
        let (device, mut least) = (&self.contest.device, [Duration::MAX; 2]);
        for side in [0, 1, 0, 1] {
            let measured = Bench::new(device).run(|| Ok(()), |()| device.replay(&mut self.launches[side]))?;
            least[side] = least[side].min(measured.median.on_card().context("no card took the time")?);
        }
        Ok(least)
    }

    fn figures(&self, side: usize, microseconds: Option<f64>) -> Result<Figures> {
        let file = self.contest.folder.path().join("kernel.ptx");
        fs::write(&file, &self.ptx[side])?;
        let (code, (marker, each_round)) = (Tools::from_env().machine_code(&file)?, self.marker);
        let lengths = code.loops().filter_map(|body| {
            let markers = body.iter().filter(|instruction| instruction.text.contains(marker)).count();
            (markers > 0).then(|| (body.len() * each_round) as f64 / markers as f64)
        });
        let instructions =
            lengths.reduce(f64::min).with_context(|| format!("no loop of {} has {marker}", self.name))?;
        Ok(Figures { instructions, registers: code.registers, spilled_bytes: code.spilled_bytes, microseconds })
    }
}
