//! The README's program, on CubeCL.

use cubecl::prelude::*;

#[cube(launch)]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = ABSOLUTE_POS;
    if i < y.len() {
        y[i] += a * x[i];
    }
}

fn main() {
    let client = cubecl::Device::Wgpu(Default::default()).client();
    let x = client.create_from_slice(f32::as_bytes(&[1.0, 2.0, 3.0]));
    let y = client.create_from_slice(f32::as_bytes(&[0.5; 3]));
    // SAFETY: both buffers hold three numbers.
    let (from, to) = unsafe { (BufferArg::from_raw_parts(x, 3), BufferArg::from_raw_parts(y.clone(), 3)) };
    saxpy::launch(&client, CubeCount::Static(1, 1, 1), CubeDim::new_1d(256), 2.0, from, to);
    assert_eq!(f32::from_bytes(&client.read_one_unchecked(y)), [2.5, 4.5, 6.5]);
}
