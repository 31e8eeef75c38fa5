//! Launching on another program's streams and pointers.

use crate::{
    assert_clean, assert_error, bundle, card,
    kernels::{gather, list_saxpy},
};
use biplane::{
    Result,
    bundle::{EntryPoint, RawValue},
    interop::Guest,
    prelude::*,
};
use biplane_stand_in::StandIn;
use std::{
    ffi::c_void,
    ptr,
    sync::{Arc, Mutex},
};

fn raw<T: biplane::bytemuck::Pod>(device: &Device, buffer: &Buffer<T>) -> Result<RawValue> {
    Ok(RawValue::Buffer { address: device.lend(buffer)?.address(), bytes: (buffer.len() * size_of::<T>()) as u64 })
}

fn launch(guest: &Guest, stream: *mut c_void, entry: &EntryPoint, values: &[RawValue]) -> Result<()> {
    // SAFETY: each test keeps its streams and buffers alive, and its kernel is a safe one with no views.
    unsafe { guest.launch(stream, entry, 1, 0, values) }
}

fn gathering(targets: &[&str]) -> Result<biplane::bundle::Bundle> {
    bundle(targets, |device| {
        device.launch(Grid::new(1, 32), gather(&device.alloc(2)?, &device.alloc(2)?, &mut device.alloc(2)?, true))
    })
}

#[test]
fn a_launch_makes_no_call_that_a_capture_would_refuse() -> Result<()> {
    let (bundle, stand_in) = (bundle(&["sm_90a", "gfx942"], list_saxpy)?, StandIn::load());
    for name in ["cuda:0", "hip:0"] {
        // The other program is a second opening of the card.
        let (device, other) = (card(&stand_in, name)?, card(&stand_in, name)?);
        let (guest, entry) = (device.guest()?, bundle.entry_point(&device, "saxpy")?);
        let (x, y, stream) = (other.zeros::<f32>(256)?, other.zeros::<f32>(256)?, other.raw()?);
        let values = [RawValue::Constant(2.0_f32.into()), raw(&other, &x)?, raw(&other, &y)?];
        stand_in.machine().counts.clear();
        (0..3).try_for_each(|_| launch(&guest, stream, &entry, &values))?;
        let mut calls = stand_in.machine().counts.clone();
        calls
            .retain(|call, _| !["Ctx", "etDevice", "ModuleLoad", "GetFunction"].iter().any(|part| call.contains(part)));
        assert!(calls.len() == 1 && stand_in.machine().calls_of("LaunchKernel") == 3, "{calls:?}");
        other.sync()?;
        assert_eq!(stand_in.machine().launched.last().unwrap().arguments[2], 256);
    }
    assert_clean(&stand_in);
    Ok(())
}

#[test]
fn each_stream_has_its_own_faults_and_a_check_finds_all() -> Result<()> {
    let (device, printed) = (Device::named("sim:sm_80")?, Arc::new(Mutex::new(String::new())));
    let sink = printed.clone();
    device.on_print(move |_, text| sink.lock().unwrap().push_str(text));
    let (guest, entry) = (device.guest()?, gathering(&["sm_80"])?.entry_point(&device, "gather")?);
    let (table, out, streams) =
        (device.upload(&[7_u32, 255])?, device.zeros::<u32>(1)?, [device.stream()?, device.stream()?]);
    let (picks, [first, second]) = (device.upload(&[1_u32, 8, 9])?, [streams[0].raw()?, streams[1].raw()?]);
    let (table, out, start) = (raw(&device, &table)?, raw(&device, &out)?, device.lend(&picks)?.address());
    device.sync()?;
    let pick = |stream, at: u64| {
        let picks = RawValue::Buffer { address: start + 4 * at, bytes: 4 };
        launch(&guest, stream, &entry, &[table, picks, out, RawValue::Constant(1_u8.into())])
    };
    // SAFETY: the streams are alive.
    let sync = |stream| unsafe { guest.sync(stream) };

    pick(first, 1).and(pick(second, 0)).and(sync(second))?;
    assert_eq!(*printed.lock().unwrap(), "  0xff\n");
    assert_error(sync(first), &["`gather`", "the index is 8"]);
    sync(first)?;
    pick(first, 1).and(pick(second, 2)).and(device.sync())?;
    assert_error(guest.check(), &["the index is 8"]);
    assert_error(guest.check(), &["the index is 9"]);
    guest.check()
}

#[kernel]
fn meet(cells: &mut [u32]) {
    grid::sync();
    cells[0] = 1;
}

#[test]
fn very_many_streams_share_a_report_and_so_take_no_grid_barrier() -> Result<()> {
    let list = |device: &Device| list_saxpy(device).and(device.launch(Grid::new(1, 1), meet(&mut device.alloc(256)?)));
    let (bundle, stand_in) = (bundle(&["sm_90a"], list)?, StandIn::load());
    let device = card(&stand_in, "cuda:0")?;
    let (guest, cells) = (device.guest()?, device.zeros::<u32>(256)?);
    let [saxpy, meet] = ["saxpy", "meet"].map(|name| bundle.entry_point(&device, name).unwrap());
    let (cells, stream) = (raw(&device, &cells)?, ptr::without_provenance_mut);
    launch(&guest, device.raw()?, &meet, &[cells])?;
    // It then takes any handle for a stream.
    stand_in.make_hollow();
    (1..1100)
        .try_for_each(|at| launch(&guest, stream(at), &saxpy, &[RawValue::Constant(0.0_f32.into()), cells, cells]))?;
    assert_error(launch(&guest, stream(1050), &meet, &[cells]), &["only the first 1024 streams"]);
    Ok(())
}
