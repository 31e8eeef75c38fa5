//! The client's work at its usual size and at ten times that, on the simulator. None of this is a card's time.

use crate::{
    kernels::{cube, native},
    sample::open,
};
use anyhow::Result;
use biplane::Grid;
use biplane_report::growth::{Cost, Table};
use cubecl_core::prelude::*;

pub fn run() -> Result<()> {
    let ((device, client), mut table) = (open()?, Table::new("The runtime for CubeCL", &[]));
    // Of one thread, so that little of the time is the simulator's.
    table.job("launches with no wait", 1000, |count| {
        let handles = [(); 2].map(|()| client.create_from_slice(f32::as_bytes(&[1.0])));
        // SAFETY: each has one value.
        let buffer = |position: usize| unsafe { BufferArg::from_raw_parts(handles[position].clone(), 1) };
        Cost::of(|| {
            for _ in 0..count {
                cube::add::launch(&client, CubeCount::new_1d(1), CubeDim::new_1d(1), buffer(0), buffer(0), buffer(1));
            }
            client.read_one(handles[1].clone())
        })
    })?;
    table.job("the same launches of a #[kernel], without it", 1000, |count| {
        let (x, mut y) = (device.upload(&[1.0])?, device.alloc(1)?);
        Cost::of(|| {
            (0..count).try_for_each(|_| device.launch(Grid::new(1, 1), native::add(&x, &x, &mut y)))?;
            y.to_vec()
        })
    })?;
    table.job("handles that are held", 1000, |count| {
        Cost::of(|| {
            let mut handles: Vec<_> = (0..count).map(|_| client.create_from_slice(&[1; 64])).collect();
            client.read_one(handles.swap_remove(0))
        })
    })?;
    table.job("MiB that are written and read back", 33, |mebibytes| {
        let bytes = vec![1; mebibytes << 20];
        Cost::of(|| client.read_one(client.create_from_slice(&bytes)))
    })?;
    table.finish()
}
