//! What CubeCL's own tests leave out. Each test runs on three simulated targets, or on `BIPLANE_DEVICE`.

#![allow(clippy::needless_range_loop, reason = "`#[cube]` functions loop over ranges")]

mod atomics;
mod clusters;
mod code;
mod control;
mod findings;
mod matrices;
mod memory;
mod numbers;
mod refusals;

use biplane::Device;
use biplane_cubecl::{BiplaneRuntime, Runtime};
use cubecl_core::{prelude::*, server::Handle};
use std::{env, marker::PhantomData, sync::LazyLock};

const SIMULATORS: [&str; 3] = ["sim:sm_90a", "sim:gfx942", "sim:gfx1100"];

const ONE: CubeCount = CubeCount::Static(1, 1, 1);

fn open(name: &str) -> (Device, Client) {
    let device = Device::named(name).unwrap();
    (device.clone(), BiplaneRuntime::client(&device.into()))
}

/// They stay open, and their tests share them.
static SIMULATED: LazyLock<[(Device, Client); 3]> = LazyLock::new(|| SIMULATORS.map(open));

fn each_simulator(test: impl Fn(&Device, &Client)) {
    for (device, client) in &*SIMULATED {
        println!("on {device}");
        test(device, client);
    }
}

fn each_device(test: impl Fn(&Device, &Client)) {
    static NAMED: LazyLock<Option<(Device, Client)>> =
        LazyLock::new(|| env::var("BIPLANE_DEVICE").ok().filter(|name| !name.is_empty()).map(|name| open(&name)));
    match &*NAMED {
        Some((device, client)) => test(device, client),
        None => each_simulator(test),
    }
}

/// A handle that knows what it holds.
struct Values<T> {
    client: Client,
    handle: Handle,
    len: usize,
    element: PhantomData<T>,
}

impl<T: CubeElement> Values<T> {
    fn new(client: &Client, values: impl IntoIterator<Item = T>) -> Self {
        let values = Vec::from_iter(values);
        let handle = client.create_from_slice(T::as_bytes(&values));
        Self { client: client.clone(), handle, len: values.len(), element: PhantomData }
    }

    fn part(&self, range: std::ops::Range<usize>) -> Self {
        let [before, after] = [range.start, self.len - range.end].map(|count| (count * size_of::<T>()) as u64);
        let handle = self.handle.clone().offset_start(before).offset_end(after);
        Self { client: self.client.clone(), handle, len: range.len(), element: PhantomData }
    }

    fn arg(&self) -> BufferArg {
        // SAFETY: the handle has so many elements.
        unsafe { BufferArg::from_raw_parts(self.handle.clone(), self.len) }
    }

    fn read(&self) -> Vec<T> {
        T::from_bytes(&self.client.read_one(self.handle.clone()).unwrap_or_else(|error| panic!("{error}"))).to_vec()
    }

    #[track_caller]
    fn assert_fails(&self, words: &str) {
        let error = self.client.read_one(self.handle.clone()).expect_err("the launch succeeded").to_string();
        assert!(error.contains(words), "{error}");
    }
}
