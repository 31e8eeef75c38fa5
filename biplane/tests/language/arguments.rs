//! What the host can pass to a kernel.

use crate::harness::device;
use biplane::{
    bytemuck::{Pod, Zeroable},
    prelude::*,
};

#[device]
#[derive(Clone, Copy)]
enum Mode {
    Keep,
    Scale(f32),
    Clamp { least: i8, most: i128 },
}

#[device]
#[derive(Clone, Copy)]
struct Settings<T> {
    mode: Mode,
    offsets: [T; 2],
    negate: (bool, Option<f16>),
}

#[device]
fn adjust(x: f32, settings: Settings<u8>) -> f32 {
    let y = match settings.mode {
        Mode::Keep => x,
        Mode::Scale(by) => x * by,
        Mode::Clamp { least, most } => x.clamp(least.into(), (most >> 70) as f32),
    } + (settings.offsets[0] - settings.offsets[1]) as f32;
    (if settings.negate.0 { -y } else { y }) + settings.negate.1.map_or(0.0, f16::to_f32)
}

#[kernel]
fn adjust_twice(out: &mut [f32], at_launch: Settings<u8>, #[comptime] compiled: Settings<u8>, mut x: f32) {
    x += 1.0;
    out.copy_from_slice(&[adjust(x, at_launch), adjust(x, compiled)]);
}

#[test]
fn values_arrive_whole_at_launch_and_at_compile_time() -> biplane::Result<()> {
    let device = device();
    let mut out = device.zeros(2)?;
    for (mode, extra) in
        [(Mode::Keep, None), (Mode::Scale(1.5), Some(f16::ONE)), (Mode::Clamp { least: -2, most: 5 << 70 }, None)]
    {
        let settings = Settings { mode, offsets: [9, 2], negate: (extra.is_none(), extra) };
        device.launch(Grid::new(1, 1), adjust_twice(&mut out, settings, settings, 7.0))?;
        assert_eq!(out.to_vec()?, [adjust(8.0, settings); 2]);
    }
    Ok(())
}

#[device(host = MatrixArg)]
struct Matrix<'a, T> {
    values: &'a [T],
    columns: usize,
}

#[device]
impl<T: Copy> Matrix<'_, T> {
    fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.columns..][..self.columns]
    }
}

#[device(host = JobArg)]
struct Job<'a, T: Number> {
    input: Matrix<'a, T>,
    sums: &'a mut [T],
    rows_done: &'a [Atomic<u32>],
}

#[kernel]
fn row_sums<T: Number>(job: Job<'_, T>, start: T) {
    let row = grid::thread();
    job.sums[row] = start + job.input.row(row).iter().copied().sum();
    job.rows_done[0].fetch_add(1, biplane::atomic::Ordering::Relaxed);
}

#[test]
fn a_struct_can_hold_buffers() -> biplane::Result<()> {
    let device = device();
    let (values, mut sums, mut done) = (device.upload(&[1_i16, 2, 3, 4, 5, 6])?, device.zeros(2)?, device.zeros(1)?);
    let input = MatrixArg { values: values.slice(..), columns: 3 };
    let job = JobArg { input, sums: sums.slice_mut(..), rows_done: done.slice_mut(..) };
    device.launch(Grid::new(1, 2), row_sums(job, 100))?;
    assert_eq!((sums.to_vec()?, done.to_vec()?), (vec![106, 115], vec![2]));
    Ok(())
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: Vector<f32, 3>,
    charge: i16,
    flags: [u8; 2],
}

/// Kernels can copy this, but not look inside.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Sealed(u16, [u8; 4]);

#[kernel]
fn drift(particles: &mut [Particle]) {
    let own = &mut particles[grid::thread()];
    own.position += own.charge as f32;
    own.flags.reverse();
}

#[kernel]
fn reverse<T: Pod>(values: &mut [T]) {
    let mut staged = block::shared::<T, 2>();
    staged[block::thread()] = values[block::thread()];
    block::sync();
    values[block::thread()] = staged[1 - block::thread()];
}

#[test]
fn buffers_hold_plain_structs() -> biplane::Result<()> {
    let device = device();
    let particle = |x: f32, charge, flags| Particle { position: Vector([x, x + 1.0, x + 2.0]), charge, flags };
    let mut particles = device.upload(&[particle(0.0, 5, [1, 2]), particle(10.0, -1, [3, 4])])?;
    device.launch(Grid::new(1, 2), drift(&mut particles))?;
    device.launch(Grid::new(1, 2), reverse(&mut particles))?;
    assert_eq!(particles.to_vec()?, [particle(9.0, -1, [4, 3]), particle(5.0, 5, [2, 1])]);

    let mut sealed = device.upload(&[Sealed(1, [2; 4]), Sealed(3, [4; 4])])?;
    device.launch(Grid::new(1, 2), reverse(&mut sealed))?;
    assert_eq!(sealed.to_vec()?, [Sealed(3, [4; 4]), Sealed(1, [2; 4])]);
    Ok(())
}

#[kernel]
fn generate<T: Pod>(out: &mut [T], #[comptime] first: u8, make: impl Fn(u8) -> T) {
    out[0] = make(first);
}

#[test]
fn a_fused_closure_uses_the_fields_of_a_generic_kernels_elements() -> biplane::Result<()> {
    let device = device();
    let mut out = device.zeros(1)?;
    let make = fuse!(|n: u8| Particle { position: Vector([1.0; 3]), charge: n.into(), flags: [n, 2] });
    device.launch(Grid::new(1, 1), generate(&mut out, 7, make))?;
    assert_eq!(out.to_vec()?, [Particle { position: Vector([1.0; 3]), charge: 7, flags: [7, 2] }]);
    Ok(())
}

/// Names one slice, and would pass a longer one of smaller elements in its place.
struct TwoFaced<'a>(biplane::SliceMut<'a, u64>, biplane::SliceMut<'a, u8>);

impl<'a> biplane::SliceMutArg<'a, u64> for TwoFaced<'a> {
    fn into_slice_mut(self) -> biplane::SliceMut<'a, u64> {
        self.0
    }

    fn push(self, call: &mut biplane::Call<'a>) {
        call.push_slice_mut(self.1);
    }
}

#[kernel]
fn write_length(out: &mut [u64]) {
    out[out.len() - 1] = out.len() as u64;
}

#[test]
fn a_slice_has_the_elements_that_the_kernel_declares() -> biplane::Result<()> {
    let device = device();
    let (mut words, mut bytes) = (device.zeros(2)?, device.zeros(16)?);
    device.launch(Grid::new(1, 1), write_length(TwoFaced(words.slice_mut(..), bytes.slice_mut(..))))?;
    assert_eq!(words.to_vec()?, [0, 2]);
    Ok(())
}
