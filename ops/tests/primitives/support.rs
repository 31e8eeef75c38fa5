//! What the tests share.

use biplane::{Buffer, Device, Number, Simulation, Target, bytemuck::Pod, simulator::Counts, tensor::TensorArg};
use biplane_conformance::{TESTED_TARGETS, try_each_device};
use biplane_ops::Result;
use biplane_reference::primitives::{dense, offset, view};

/// Runs each case on one of the six targets in turn, since compiling takes most of the time.
///
/// With `BIPLANE_EVERY_CASE`, or on a device that `BIPLANE_DEVICE` names, all the cases run on each.
pub fn share_out<C: Clone + std::fmt::Debug>(cases: &[C], test: impl Fn(&Device, C) -> Result<()>) {
    let every = ["BIPLANE_EVERY_CASE", "BIPLANE_DEVICE"].iter().any(|name| std::env::var_os(name).is_some());
    try_each_device(|device| {
        let turn = TESTED_TARGETS.iter().position(|&name| name == device.target().name);
        let is_due =
            |number: &usize| every || turn.is_none_or(|turn| (number + cases.len()) % TESTED_TARGETS.len() == turn);
        (0..cases.len()).filter(is_due).try_for_each(|number| {
            println!("case {:?}", cases[number]);
            test(device, cases[number].clone())
        })
    });
}

/// A view of random numbers.
pub struct Sample<T: Pod, const N: usize> {
    buffer: Buffer<T>,
    layout: Layout<N>,
    /// The view's, in row-major order.
    pub values: Vec<T>,
}

/// Where a view lies in its buffer.
#[derive(Clone, Copy, Debug)]
pub struct Layout<const N: usize> {
    pub shape: [usize; N],
    pub strides: [usize; N],
    pub start: usize,
}

impl<const N: usize> Layout<N> {
    pub fn dense(shape: [usize; N]) -> Self {
        Self::strided(shape, dense(shape))
    }

    pub fn strided(shape: [usize; N], strides: [usize; N]) -> Self {
        Self { shape, strides, start: 0 }
    }

    pub fn from(self, start: usize) -> Self {
        Self { start, ..self }
    }

    /// The elements of a buffer that just holds it.
    pub fn reach(&self) -> usize {
        self.start + if self.shape.contains(&0) { 0 } else { offset(self.shape.map(|len| len - 1), self.strides) + 1 }
    }
}

impl<T: Number, const N: usize> Sample<T, N> {
    /// Whole numbers from -8 to 8, whose sums are exact in any order, and which often tie.
    pub fn new(device: &Device, layout: Layout<N>, seed: u64) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(seed);
        Self::with(device, layout, |_| random.i32(-8..=8).cast())
    }

    pub fn with(device: &Device, layout: Layout<N>, element: impl FnMut(usize) -> T) -> Result<Self> {
        let data: Vec<T> = (0..layout.reach()).map(element).collect();
        let values = view(&data[layout.start..], layout.shape, layout.strides);
        Ok(Self { buffer: device.upload(&data)?, layout, values })
    }

    pub fn arg(&self) -> TensorArg<'_, T, N> {
        let all = TensorArg::new(&self.buffer, [self.buffer.len()]).unwrap();
        let Layout { shape, strides, start } = self.layout;
        all.slice(0, start..self.buffer.len()).and_then(|rest| rest.restride(shape, strides)).unwrap()
    }
}

/// What an operation writes to a view, in row-major order. It must leave the rest of the buffer alone.
pub fn written<T: Number, const N: usize>(
    device: &Device,
    layout: Layout<N>,
    write: impl FnOnce(biplane::tensor::TensorMutArg<'_, T, N>) -> Result<()>,
) -> Result<Vec<T>> {
    let (Layout { shape, strides, start }, untouched) = (layout, 111.cast::<T>());
    let mut buffer = device.upload(&vec![untouched; layout.reach() + 9])?;
    write(biplane::tensor::TensorMutArg::with_strides(&mut buffer.slice_mut(start..), shape, strides)?)?;
    let mut data = buffer.to_vec()?;
    let take = |index| std::mem::replace(&mut data[start + offset(index, strides)], untouched);
    let values = biplane_reference::primitives::indices(shape).map(take).collect();
    assert_eq!(data.iter().position(|&element| element != untouched), None, "it wrote outside {layout:?}");
    Ok(values)
}

/// Names the first difference, rather than printing everything. It compares bits, so NaN can be right.
#[track_caller]
pub fn assert_same<T: Pod + std::fmt::Debug>(found: &[T], right: &[T]) {
    assert_eq!(found.len(), right.len());
    let differs = |&at: &usize| biplane::bytemuck::bytes_of(&found[at]) != biplane::bytemuck::bytes_of(&right[at]);
    if let Some(at) = (0..found.len()).find(differs) {
        panic!("element {at} of {} is {:?}, not {:?}", found.len(), found[at], right[at]);
    }
}

/// The message of an operation that must be refused, or must fault.
#[track_caller]
pub fn refusal(device: &Device, queued: Result<()>) -> String {
    queued.and_then(|()| Ok(device.sync()?)).expect_err("it should fail").to_string()
}

/// Holds what `run` launches to 1.05 times `least` bytes, to 16-byte accesses, and to no bank conflicts.
///
/// It is the simulator that counts, for an NVIDIA and an AMD target, whatever `BIPLANE_DEVICE` names.
#[track_caller]
pub fn assert_frugal(least: usize, run: impl Fn(&Device) -> Result<()>) {
    for name in ["sm_90a", "gfx942"] {
        let mut simulation = Simulation::default();
        simulation.options.profile = true;
        let device = Device::simulated(Target::named(name).unwrap(), simulation).unwrap();
        run(&device).unwrap();
        let (profiles, mut total) = (device.take_profiles().unwrap(), Counts::default());
        profiles.iter().for_each(|(_, profile)| total += profile.total());
        let lines = profiles.iter().flat_map(|(_, profile)| &profile.lines);
        let accesses = lines.filter(|line| line.counts.global_requests + line.counts.shared_requests > 0);
        let report: String = accesses.map(|line| format!("\n{}:{} {:?}", line.file, line.line, line.counts)).collect();
        let moved = (total.sectors * biplane::simulator::SECTOR_BYTES) as f64 / least as f64;
        let wide = total.wide_bytes as f64 / total.bytes_used as f64;
        println!("{name}: {moved:.3} times the least bytes, {wide:.3} of them in wide accesses");
        assert!((1.0..=1.05).contains(&moved), "{name} moves {moved} times the least bytes{report}");
        assert!(wide >= 0.98, "{name} moves only {wide} of its bytes in wide accesses{report}");
        assert_eq!(total.bank_conflicts, 0, "{name} has bank conflicts{report}");
    }
}

/// A simulator that starts blocks, and switches between threads, in the order that a seed picks.
pub fn shuffled(target: &str, seed: u64) -> Device {
    let mut simulation = Simulation::default();
    simulation.options.seed = Some(seed);
    Device::simulated(Target::named(target).unwrap(), simulation).unwrap()
}

/// Keys of any bits, with many repeats, and with the special values of floats among them.
pub fn keys<K: Number>(seed: u64) -> impl FnMut(usize) -> K {
    let special = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1.0, -1.0];
    let mut random = fastrand::Rng::with_seed(seed);
    move |_| match random.usize(..256) {
        rare @ ..8 => special[rare].cast(),
        ..100 => random.i32(-50..50).cast(),
        _ => biplane::reinterpret(random.u64(..)),
    }
}
