//! Times kernels fairly, and says how near they come to what the card can do.

mod ceilings;

pub use ceilings::Ceilings;

use crate::{DeviceKind, Elapsed, Error, Result, Stream};
use std::{fmt, time::Duration};

/// How long and how often to run.
#[derive(Clone, Copy)]
struct Plan {
    /// Lets the clocks reach the speed that they hold under load.
    warm_up: Duration,
    /// Runs are timed in batches this long, so that the events cost nothing beside them.
    sample: Duration,
    samples: usize,
    /// Inputs are rotated through at least this much memory.
    rotation_bytes: u64,
}

/// Some cards have a large last-level cache that their drivers do not report.
const UNREPORTED_CACHE_BYTES: u64 = 256 << 20;
const MOST_INPUTS: u64 = 1024;
const LONGEST_BATCH: u32 = 10_000;
const SHORTEST_RUN: Duration = Duration::from_nanos(100);

/// A benchmark of work on one stream.
///
/// ```
/// # use biplane_runtime::{Bench, Device};
/// let device = Device::named("sim:sm_90a")?;
/// let len = 1 << 12;
/// let measured = Bench::new(&device).bytes(2 * 4 * len as u64).run(
///     || Ok((device.zeros::<f32>(len)?, device.zeros::<f32>(len)?)),
///     |(to, from)| device.copy(to, &*from),
/// )?;
/// assert_eq!(measured.gigabytes_per_second(), None); // The simulator is not a card.
/// # Ok::<(), biplane_runtime::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is timed until `run`"]
pub struct Bench<'a> {
    stream: &'a Stream,
    bytes: Option<u64>,
    flops: Option<u64>,
    batch: Duration,
}

/// What a [`Bench`] found. It prints as one line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Measurement {
    /// The time of one run.
    pub median: Elapsed,
    /// The tenth and the ninetieth percentile of that time.
    pub spread: [Elapsed; 2],
    /// How many sets of inputs took turns.
    pub inputs: usize,
    /// Whether those were too small, all told, to push each other out of the card's caches.
    pub may_be_cached: bool,
    /// What the card can do; `None` if there is no card, or neither bytes nor operations were stated.
    pub ceilings: Option<Ceilings>,
    bytes: Option<u64>,
    flops: Option<u64>,
}

impl<'a> Bench<'a> {
    /// For work on a stream, or on a device from this thread.
    pub fn new(stream: &'a Stream) -> Self {
        Self { stream, bytes: None, flops: None, batch: Duration::from_millis(2) }
    }

    /// How long each of the 31 batches lasts on a card, if not 2 ms. At its power limit, as in a large matrix product,
    /// a card's clocks swing by a tenth within a second, so such work needs 30 ms or more.
    pub fn batch(self, batch: Duration) -> Self {
        Self { batch, ..self }
    }

    /// States the bytes of global memory that one run must read and write.
    pub fn bytes(self, bytes: u64) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// States the floating-point operations of one run. A multiply-add is two.
    pub fn flops(self, flops: u64) -> Self {
        Self { flops: Some(flops), ..self }
    }

    /// Times `queue_work`, which queues one run on the stream. `make_inputs` is called for as many sets of inputs as
    /// it takes for each to have left the caches by its next turn.
    ///
    /// The simulator does four runs, on one set.
    pub fn run<I>(
        self,
        make_inputs: impl FnMut() -> Result<I>,
        queue_work: impl FnMut(&mut I) -> Result<()>,
    ) -> Result<Measurement> {
        let ceilings = self.ceilings()?;
        Ok(Measurement { ceilings, ..self.follow(&Plan::of(self), make_inputs, queue_work)? })
    }

    /// As [`run`](Self::run), but the runs are [captured](crate::Device::capture) and replayed, so that the host's time
    /// for each launch is left out.
    pub fn run_captured<I, E: From<Error>>(
        self,
        make_inputs: impl FnMut() -> Result<I>,
        mut queue_work: impl FnMut(&Stream, &mut I) -> Result<(), E>,
    ) -> Result<Measurement, E> {
        let (ceilings, plan) = (self.ceilings()?, Plan::of(self));
        let (mut inputs, may_be_cached) = self.rotation(&plan, make_inputs)?;
        let sets = inputs.len() as u32;
        let mut capture = |rounds: u32| {
            self.stream.device().capture(|stream| {
                (0..rounds * sets).try_for_each(|run| queue_work(stream, &mut inputs[(run % sets) as usize]))
            })
        };
        let mut round = capture(1)?;
        let mut time_round = || self.stream.time(|| self.stream.replay(&mut round));
        let rounds = plan.runs_in_sample(time_round().and_then(|_| time_round())?.duration);
        let rounds = rounds.min(MOST_INPUTS as u32 / sets);
        let mut graph = capture(rounds)?;
        let times = self.sample(&plan, || self.stream.replay(&mut graph))?;
        let times = times.map(|time| Elapsed { duration: time.duration / (rounds * sets), ..time });
        Ok(Measurement { ceilings, ..self.measurement(times, sets as usize, may_be_cached) })
    }

    fn ceilings(self) -> Result<Option<Ceilings>> {
        if self.bytes.or(self.flops).is_some() { self.stream.device().ceilings() } else { Ok(None) }
    }

    fn follow<I>(
        self,
        plan: &Plan,
        make_inputs: impl FnMut() -> Result<I>,
        mut queue_work: impl FnMut(&mut I) -> Result<()>,
    ) -> Result<Measurement> {
        let (mut inputs, may_be_cached) = self.rotation(plan, make_inputs)?;
        let (sets, mut runs) = (inputs.len(), 0);
        let times = self.sample(plan, || {
            runs += 1;
            queue_work(&mut inputs[(runs - 1) % sets])
        })?;
        Ok(self.measurement(times, sets, may_be_cached))
    }

    /// The sets of inputs, and whether they are too few to leave the caches.
    fn rotation<I>(self, plan: &Plan, mut make_inputs: impl FnMut() -> Result<I>) -> Result<(Vec<I>, bool)> {
        let device = self.stream.device();
        let before = device.memory_stats().in_use;
        let mut inputs = vec![make_inputs()?];
        let set_bytes = device.memory_stats().in_use.saturating_sub(before).max(1);
        // A set that is larger than all the caches pushes itself out.
        let wanted = plan.rotation_bytes.div_ceil(set_bytes);
        for _ in 1..wanted.min(MOST_INPUTS).min(1 + device.free_bytes()? / 2 / set_bytes) {
            inputs.push(make_inputs()?);
        }
        let may_be_cached = (inputs.len() as u64) < wanted;
        Ok((inputs, may_be_cached))
    }

    /// The tenth, fiftieth and ninetieth percentile of the time of one run.
    fn sample(self, plan: &Plan, mut queue_run: impl FnMut() -> Result<()>) -> Result<[Elapsed; 3]> {
        let mut time = |runs: u32| {
            let batch = || (0..runs).try_for_each(|_| queue_run());
            self.stream.time(batch).map(|elapsed| Elapsed { duration: elapsed.duration / runs, ..elapsed })
        };
        // The first run compiles.
        time(1)?;
        let (mut runs, mut warmed) = (1, Duration::ZERO);
        while warmed < plan.warm_up {
            let each = time(runs)?.duration.max(SHORTEST_RUN);
            warmed += each * runs;
            runs = plan.runs_in_sample(each);
        }
        let mut samples = (0..plan.samples).map(|_| time(runs)).collect::<Result<Vec<_>>>()?;
        biplane_ir::sort::by_key(&mut samples, |sample| sample.duration);
        Ok([1, 5, 9].map(|tenths| samples[samples.len() * tenths / 10]))
    }

    fn measurement(self, [low, median, high]: [Elapsed; 3], inputs: usize, may_be_cached: bool) -> Measurement {
        let Self { bytes, flops, .. } = self;
        Measurement { median, spread: [low, high], inputs, may_be_cached, ceilings: None, bytes, flops }
    }
}

impl Plan {
    fn runs_in_sample(&self, each: Duration) -> u32 {
        (self.sample.div_duration_f64(each.max(SHORTEST_RUN)).ceil() as u32).clamp(1, LONGEST_BATCH)
    }

    fn of(bench: Bench<'_>) -> Self {
        let properties = bench.stream.engine.properties();
        if properties.kind != DeviceKind::Card {
            return Self { warm_up: Duration::ZERO, sample: Duration::ZERO, samples: 3, rotation_bytes: 0 };
        }
        let rotation_bytes = 2 * properties.cache_bytes.max(UNREPORTED_CACHE_BYTES);
        Self { warm_up: Duration::from_millis(100), sample: bench.batch, samples: 31, rotation_bytes }
    }
}

impl Measurement {
    fn per_second(&self, amount: Option<u64>) -> Option<f64> {
        Some(amount? as f64 / self.median.on_card()?.as_secs_f64())
    }

    /// The rate of the bytes that were stated, if a card took the time.
    pub fn gigabytes_per_second(&self) -> Option<f64> {
        self.per_second(self.bytes).map(|rate| rate / 1e9)
    }

    /// The rate of the operations that were stated, if a card took the time.
    pub fn teraflops(&self) -> Option<f64> {
        self.per_second(self.flops).map(|rate| rate / 1e12)
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.median)?;
        let [Some(low), Some(high)] = self.spread.map(|time| time.on_card()) else { return Ok(()) };
        write!(f, " ({low:.3?} to {high:.3?})")?;
        let share = |rate: f64, ceiling: Option<f64>, of: &str| {
            ceiling.map_or(String::new(), |ceiling| format!(", {:.0}% of {of}", 100.0 * rate / ceiling))
        };
        if let Some(rate) = self.gigabytes_per_second() {
            let copy = self.ceilings.map(|ceilings| ceilings.gigabytes_per_second);
            write!(f, "; {rate:.1} GB/s{}", share(rate, copy, "a copy's"))?;
        }
        if let Some(rate) = self.teraflops() {
            let scalar = share(rate, self.ceilings.map(|ceilings| ceilings.f32_teraflops), "f32 peak");
            let matrix = share(rate, self.ceilings.and_then(|ceilings| ceilings.matrix_teraflops), "matrix peak");
            write!(f, "; {rate:.2} TFLOP/s{scalar}{matrix}")?;
        }
        f.write_str(if self.may_be_cached { "; the inputs may have stayed in the cache" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;

    #[test]
    fn inputs_take_turns_through_more_than_the_cache() -> Result<()> {
        let device = Device::named("sim:sm_80")?;
        let (warm_up, sample) = (Duration::from_micros(300), Duration::from_micros(100));
        for (len, inputs, may_be_cached) in [(1 << 18, 4, false), (1 << 21, 1, false), (1, 1024, true)] {
            let (plan, mut made, mut turns) =
                (Plan { warm_up, sample, samples: 9, rotation_bytes: 1 << 20 }, 0.., vec![]);
            let make = || Ok((made.next(), device.zeros::<u8>(len)?));
            let measured = Bench::new(&device).follow(&plan, make, |(index, buffer)| {
                turns.extend(*index);
                device.fill(buffer, 1)
            })?;
            assert_eq!((measured.inputs, measured.may_be_cached), (inputs, may_be_cached));
            assert!(turns.len() > 10 && turns.iter().enumerate().all(|(run, &turn)| turn == run % inputs));
            assert!(measured.spread[0].duration <= measured.median.duration);
        }
        Ok(())
    }

    #[test]
    fn only_a_card_s_time_becomes_a_rate() {
        let line = |kind| {
            let [low, median, high] =
                [90, 100, 120].map(|micros| Elapsed { duration: Duration::from_micros(micros), kind });
            let ceilings =
                Ceilings { gigabytes_per_second: 2000.0, f32_teraflops: 50.0, matrix_teraflops: Some(500.0) };
            let (bytes, flops, ceilings) = (Some(150_000_000), Some(2_500_000_000), Some(ceilings));
            Measurement { median, spread: [low, high], inputs: 2, may_be_cached: false, ceilings, bytes, flops }
                .to_string()
        };
        let rates = "1500.0 GB/s, 75% of a copy's; 25.00 TFLOP/s, 50% of f32 peak, 5% of matrix peak";
        assert_eq!(line(DeviceKind::Card), format!("100.000µs (90.000µs to 120.000µs); {rates}"));
        assert_eq!(line(DeviceKind::Simulator), "100.000µs on the simulator (not a card's time)");
    }
}
