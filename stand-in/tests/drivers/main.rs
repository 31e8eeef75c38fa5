//! The CUDA and HIP back ends, against the stand-in drivers.

mod calls;
mod clusters;
mod cudarc;
mod dlpack;
mod failures;
mod head_starts;
mod interop;
#[path = "../../../runtime/tests/devices/kernels.rs"]
mod kernels;
mod opening;
mod real;
mod rules;
mod shared;
mod tensor_maps;
mod tracing;

use biplane_runtime::{Device, Result};
use biplane_stand_in::StandIn;
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

const VENDORS: [&str; 2] = ["cuda", "hip"];

fn open(stand_in: &StandIn, vendor: &str, ordinal: u32) -> Result<Device> {
    // SAFETY: the stand-in has both drivers' functions.
    unsafe { Device::with_driver(&format!("{vendor}:{ordinal}"), stand_in.path()) }
}

/// Runs a test on each vendor's second card, which is not current, and checks that it broke no rule and left nothing.
fn on_both(test: impl Fn(&StandIn, &str, Device) -> Result<()>) {
    for vendor in VENDORS {
        println!("{vendor}");
        let stand_in = StandIn::load();
        let outcome = open(&stand_in, vendor, 1).and_then(|device| test(&stand_in, vendor, device));
        assert_clean(&stand_in);
        outcome.unwrap();
    }
}

#[track_caller]
fn assert_clean(stand_in: &StandIn) {
    let machine = stand_in.machine();
    let problems = [machine.violations.clone(), machine.leaks()].concat();
    assert!(problems.is_empty(), "{problems:?}, with a failure in {:?}", machine.failed);
}

#[track_caller]
fn assert_error<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().expect("an error").to_string();
    for part in parts {
        assert!(message.contains(part), "no `{part}` in: {message}");
    }
}

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

/// Counts each thread's allocations.
struct Counting;

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: likewise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;
