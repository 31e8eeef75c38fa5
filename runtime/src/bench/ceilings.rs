//! The most that a card has been seen to do.

use super::{Bench, Plan};
use crate::{Buffer, BuildFn, Call, Device, DeviceKind, Grid, Result, SliceMutArg, lock};
use biplane_ir::{
    Access, Binary, Builder, Compare, Index, ParamKind, Pure, Scalar, Specialization, Type, Unroll, Value, target::Role,
};

/// Sums that do not depend on each other, so that a plane need not wait for its last instruction.
const CHAINS: u64 = 8;
/// Instructions on each sum in a round, so that the loop itself costs little.
const STEPS: u64 = 8;
const BLOCK: u64 = 256;

/// What a card can do, as measured on it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ceilings {
    /// The bytes read and written by the driver's own copy.
    pub gigabytes_per_second: f64,
    /// Of scalar multiply-adds on registers.
    pub f32_teraflops: f64,
    /// Of the best matrix instruction that Biplane uses on this chip, on registers.
    pub matrix_teraflops: Option<f64>,
}

impl Device {
    /// Measures the card, once, in about a second. `None` if this is not a card, or without the `jit` feature.
    pub fn ceilings(&self) -> Result<Option<Ceilings>> {
        let mut known = lock(&self.engine.ceilings);
        if cfg!(feature = "jit") && known.is_none() && self.engine.properties().kind == DeviceKind::Card {
            let card = Self::of(self.engine.clone());
            *known = Some(card.measure((self.free_bytes()? / 8).min(1 << 30) as usize, 2048)?);
        }
        Ok(*known)
    }

    fn measure(&self, copy_bytes: usize, rounds: u32) -> Result<Ceilings> {
        let (properties, plan) = (self.properties(), Plan::of(Bench::new(self)));
        let pair = || Ok((self.zeros::<u8>(copy_bytes)?, self.zeros(copy_bytes)?));
        let copy = Bench::new(self).follow(&plan, pair, |(to, from)| self.copy(to, &*from))?;

        let blocks = u64::from(properties.processors) * (u64::from(properties.threads_per_processor) / BLOCK).max(1);
        let teraflops = |build, flops_per_thread: u64| {
            let (plan, out) = (Plan { rotation_bytes: 0, ..plan }, || self.zeros(1));
            let run = |out: &mut _| self.launch(Grid::new(blocks, BLOCK), call(build, rounds, out));
            let seconds = Bench::new(self).follow(&plan, out, run)?.median.duration.as_secs_f64();
            Ok((blocks * BLOCK * u64::from(rounds) * CHAINS * STEPS * flops_per_thread) as f64 / seconds / 1e12)
        };
        let best = self.target().matrix_instructions.first();
        let matrix_flops = best.map(|best| u64::from(2 * best.m * best.n * best.k / self.target().plane_width));
        Ok(Ceilings {
            gigabytes_per_second: 2.0 * copy_bytes as f64 / copy.median.duration.as_secs_f64() / 1e9,
            f32_teraflops: teraflops(SCALAR, 2)?,
            matrix_teraflops: matrix_flops.map(|flops| teraflops(MATRIX, flops)).transpose()?,
        })
    }
}

fn call(build: BuildFn, rounds: u32, out: &mut Buffer<f32>) -> Call<'_> {
    // SAFETY: the kernels write only the first element, and only if there is one.
    let mut call = unsafe { Call::new("ceiling", build) };
    call.push_scalar(rounds.into());
    call.push_scalar(0.5_f32.into());
    SliceMutArg::push(out, &mut call);
    call
}

const SCALAR: BuildFn = |launch, _| {
    Ok(chains(launch, Scalar::F32.into(), |b, factor, sum| {
        b.pure(Pure::MulAdd, &[sum, factor, factor], Scalar::F32.into())
    }))
};

const MATRIX: BuildFn = |launch, _| {
    let best = *launch.target.matrix_instructions.first().ok_or("the chip has no matrix instruction")?;
    Ok(chains(launch, best.vector(Role::C), |b, factor, sum| {
        let [left, right] = [Role::A, Role::B].map(|role| splat(b, factor, best.vector(role)));
        best.emit(b, [left, right, sum])
    }))
};

fn splat(b: &mut Builder, value: Value, ty: Type) -> Value {
    let Type::Vector(scalar, len) = ty else { return value };
    let element = if scalar == Scalar::F32 { value } else { b.convert(value, scalar) };
    b.pure(Pure::Vector, &vec![element; len.into()], ty)
}

/// A kernel that applies `step` to each of its sums, again and again. None is ever negative, but only a run shows it.
fn chains(launch: &Specialization, ty: Type, step: impl Fn(&mut Builder, Value, Value) -> Value) -> biplane_ir::Kernel {
    let mut b = Builder::new("ceiling", launch);
    let [rounds, factor] =
        [("rounds", Scalar::U32), ("factor", Scalar::F32)].map(|(name, ty)| b.param(name, ParamKind::Scalar(ty)));
    let (out, len) = (b.param("out", ParamKind::Buffer(Access::Write)), b.param("len", ParamKind::Scalar(Scalar::U64)));
    // Each lane and each sum starts differently, or the compiler could share their work.
    let thread = b.index(Index::LinearThread);
    let sums = [(); CHAINS as usize].map(|()| b.local(ty.bytes().into(), ty.align()));
    for (chain, &sum) in (0..).zip(&sums) {
        let start = b.binary_with(Binary::Add, thread, chain);
        let start = b.convert(start, Scalar::F32);
        let start = splat(&mut b, start, ty);
        b.store(sum, start);
    }

    let (left, repeat) = (b.local(4, 4), b.label());
    b.store(left, rounds);
    let round = b.region(|b| {
        for &sum in (0..STEPS).flat_map(|_| &sums) {
            let old = b.load(sum, ty);
            let new = step(b, factor, old);
            b.store(sum, new);
        }
        let (count, one) = (b.load(left, Scalar::U32), b.constant(1_u32));
        let fewer = b.binary(Binary::Sub, count, one);
        b.store(left, fewer);
        let (goes_on, again) = (b.compare(Compare::Lt, one, count), b.region(|b| b.jump_back(repeat)));
        b.if_then(goes_on, again);
        b.jump_out(repeat, &[]);
    });
    b.repeat(repeat, round, Unroll::Auto, &[]);

    let (zero, none) = (b.constant(0.0_f32), b.constant(0_u64));
    let total = sums.iter().fold(zero, |total, &sum| {
        let sum = b.load(sum, ty);
        let first = if ty.scalar().is_some() { sum } else { b.pure(Pure::Extract(0), &[sum], Scalar::F32.into()) };
        b.binary(Binary::Add, total, first)
    });
    let (is_negative, has_room) = (b.compare(Compare::Lt, total, zero), b.compare(Compare::Lt, none, len));
    let (wanted, keep) = (b.binary(Binary::And, is_negative, has_room), b.region(|b| b.store(out, total)));
    b.if_then(wanted, keep);
    b.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Simulation;
    use biplane_ir::target::Target;

    #[test]
    fn the_kernels_keep_every_instruction_that_they_count() -> Result<()> {
        let mut out = Device::named("sim:sm_80")?.zeros(1)?;
        for (name, scalar, matrix) in [("sm_90a", "fma.rn.f32", "mma.sync"), ("gfx1100", "_f32 ", "v_wmma")] {
            for (build, mnemonic) in [(SCALAR, scalar), (MATRIX, matrix)] {
                let compiled = call(build, 9, &mut out).compile(Target::named(name).unwrap(), Grid::new(9, BLOCK))?;
                let assembly = compiled.module.assembly().unwrap();
                assert!(assembly.matches(mnemonic).count() as u64 >= CHAINS * STEPS, "{assembly}");
            }
        }
        Ok(())
    }

    #[test]
    fn the_measurement_runs_but_is_offered_only_for_a_card() -> Result<()> {
        for (name, has_matrices) in [("gfx942", true), ("gfx1030", false)] {
            let mut simulation = Simulation::default();
            simulation.options.resident_threads = 256;
            let device = Device::simulated(Target::named(name).unwrap(), simulation)?;
            let measured = device.measure(4096, 2)?;
            assert!(measured.gigabytes_per_second.is_normal() && measured.f32_teraflops.is_normal());
            assert_eq!(measured.matrix_teraflops.is_some_and(f64::is_normal), has_matrices);
            assert_eq!(device.ceilings()?, None);
        }
        Ok(())
    }
}
