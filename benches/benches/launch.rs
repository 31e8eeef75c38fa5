//! What the host pays for a launch, an allocation, a replay, a disk-cache hit and a kernel from a bundle.
//!
//! The driver is a stand-in whose launches return at once, so these are the runtime's own costs, and no card's.

use anyhow::{Context, Result, ensure};
use biplane::{
    bundle::{Bundle, Recipe},
    compile_counts,
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_benches::kernels::{COLUMNS, THREADS, saxpy, softmax};
use biplane_capi as c;
use biplane_report::{
    Aim,
    growth::{Cost, Counting, processor_seconds},
    median,
};
use biplane_stand_in::StandIn;
use std::{
    env,
    ffi::{CString, c_void},
    fs,
    hint::black_box,
    mem,
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr,
    time::Instant,
};

const SAMPLES: usize = 201;
const BATCH: u32 = 1000;
const GRAPH_LAUNCHES: usize = 100;
const SIDE: usize = 512;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn nanoseconds<E: Into<anyhow::Error>>(mut work: impl FnMut() -> Result<(), E>) -> Result<f64> {
    let mut sample = || {
        let start = Instant::now();
        (0..BATCH).try_for_each(|_| work()).map_err(E::into)?;
        Ok(start.elapsed().as_secs_f64() * 1e9 / f64::from(BATCH))
    };
    Ok(median((0..SAMPLES).map(|_| sample()).collect::<Result<Vec<_>>>()?))
}

fn row(device: &str, what: &str, value: f64, unit: &str, limit: Option<f64>) -> Result<()> {
    let judge = |limit| {
        let status = Aim::at_most(format!("On a stand-in for {device}: {what}"), value, limit, unit).record()?;
        anyhow::Ok(format!("aim: at most {limit} ({status})"))
    };
    println!("  {what:46}{value:8.2} {unit:3} {}", limit.map(judge).transpose()?.unwrap_or_default());
    Ok(())
}

fn open(stand_in: &StandIn, name: &str) -> biplane::Result<Device> {
    // SAFETY: the stand-in has both drivers' functions.
    unsafe { Device::with_driver(name, stand_in.path()) }
}

/// The time of a first launch on a new device, in a process that has the kernel only on disk.
fn cache_hit(stand_in: &StandIn, name: &str) -> Result<()> {
    let first_launch = || {
        let device = open(stand_in, name)?;
        let (x, mut y) = (device.zeros(4 * COLUMNS)?, device.zeros(4 * COLUMNS)?);
        let start = (Instant::now(), processor_seconds());
        device.launch(Grid::new(4, THREADS), softmax(&x, &mut y))?;
        Ok([start.0.elapsed().as_secs_f64(), processor_seconds() - start.1])
    };
    first_launch()?;
    let before = compile_counts().from_disk;
    let samples = (0..SAMPLES).map(|_| first_launch()).collect::<Result<Vec<_>>>()?;
    let [time, busy] = [0, 1].map(|clock| 1e3 * median(samples.iter().map(|sample| sample[clock])));
    ensure!(compile_counts().from_disk == before + SAMPLES as u64, "the disk cache was not used");
    row(name, "first launch of a softmax, from the disk", time, "ms", Some(2.0))?;
    row(name, "processor time in it", busy, "ms", None)?;
    Ok(())
}

/// The time to read a bundle's file, check it and find a kernel in it, on a new device.
fn bundle_costs(stand_in: &StandIn, name: &str, file: &Path) -> Result<()> {
    type FirstUse = fn(&Device, &Bundle, &Buffer<f32>, &mut Buffer<f32>) -> biplane::Result<()>;
    let sample = |launch: FirstUse| {
        let device = open(stand_in, name)?;
        let (x, mut y) = (device.zeros(4 * COLUMNS)?, device.zeros(4 * COLUMNS)?);
        let start = Instant::now();
        // SAFETY: this program wrote the file.
        launch(&device, &unsafe { Bundle::open(file) }?, &x, &mut y)?;
        Ok(1e3 * start.elapsed().as_secs_f64())
    };
    let time = |launch: FirstUse| {
        Ok::<_, anyhow::Error>(median((0..SAMPLES).map(|_| sample(launch)).collect::<Result<Vec<_>>>()?))
    };
    let by_name = time(|device, bundle, _, _| bundle.entry_point(device, "softmax").map(drop))?;
    row(name, "opening a bundle, finding a kernel by name", by_name, "ms", Some(1.0))?;
    let small = time(|device, bundle, x, y| device.with_only_bundle(bundle)?.launch(Grid::cover(4), saxpy(2.0, x, y)))?;
    row(name, "opening a bundle, and a first typed saxpy", small, "ms", Some(1.0))?;
    let large =
        time(|device, bundle, x, y| device.with_only_bundle(bundle)?.launch(Grid::new(4, THREADS), softmax(x, y)))?;
    row(name, "opening a bundle, and a first typed softmax", large, "ms", Some(1.0))?;
    Ok(())
}

fn write_bundle(file: &Path) -> Result<()> {
    let mut recipe = Recipe::new(["sm_80", "sm_90a", "gfx942", "gfx1100"])?.with_ptxas(None);
    recipe.list(|device| {
        let (x, mut y) = (device.alloc(4 * COLUMNS)?, device.alloc(4 * COLUMNS)?);
        device.launch(Grid::cover(4), saxpy(2.0, &x, &mut y))?;
        device.launch(Grid::new(4, THREADS), softmax(&x, &mut y))
    })?;
    let bundle = recipe.build()?.bundle;
    println!("a bundle of {bundle}");
    Ok(fs::write(file, bundle.bytes())?)
}

fn warm_costs(stand_in: &StandIn, name: &str, launch_function: &str) -> Result<()> {
    let device = open(stand_in, name)?;
    let (x, mut y, mut graph) = (device.zeros(1000)?, device.zeros(1000)?, device.graph());
    for _ in 0..GRAPH_LAUNCHES {
        graph.launch(Grid::cover(1000), saxpy(2.0, &x, &mut y))?;
    }
    let (factor, mut result) = (device.zeros::<bf16>(SIDE * SIDE)?, device.zeros::<bf16>(SIDE * SIDE)?);
    let mut multiply = || {
        let (factor, result) = (TensorArg::new(&factor, [SIDE; 2])?, TensorMutArg::new(&mut result, [SIDE; 2])?);
        biplane_ops::matmul(&device, factor, factor, result)
    };
    multiply()?;
    device.replay(&mut graph)?;
    device.sync()?;
    stand_in.make_hollow();

    type Pointers = *mut *mut c_void;
    type Launch = unsafe extern "C" fn(usize, u32, u32, u32, u32, u32, u32, u32, usize, Pointers, Pointers) -> u32;
    // SAFETY: this is the function's type.
    let function = unsafe { stand_in.function::<Launch>(launch_function) };
    let bare = nanoseconds(|| {
        // SAFETY: a hollow stand-in reads none of them.
        black_box(unsafe { function(0, 4, 1, 1, 256, 1, 1, 0, 0, ptr::null_mut(), ptr::null_mut()) });
        anyhow::Ok(())
    })?;
    let mut launch = || device.launch(Grid::cover(black_box(1000)), saxpy(black_box(2.0), &x, &mut y));
    row(name, "warm launch, beyond the driver's call", nanoseconds(&mut launch)? - bare, "ns", Some(300.0))?;
    row(name, "heap allocations in a warm launch", Cost::of(launch)?.allocations as f64, "", Some(0.0))?;
    let allocate = || device.alloc::<f32>(black_box(1000)).map(|buffer| drop(black_box(buffer)));
    row(name, "pooled allocation and its drop", nanoseconds(allocate)?, "ns", Some(200.0))?;
    row(name, &format!("replay of {GRAPH_LAUNCHES} launches"), nanoseconds(|| device.replay(&mut graph))?, "ns", None)?;
    row(name, "a call of `matmul`", nanoseconds(multiply)?, "ns", Some(3000.0))?;
    // A hollow stand-in has stopped keeping track.
    mem::forget((graph, x, y, factor, result, device));
    Ok(())
}

/// The C library finds its driver by a variable, so this stand-in is not a copy.
fn c_costs(name: &str, file: &Path) -> Result<()> {
    let succeeds = |status| (status == c::BiplaneStatus::Ok).then_some(()).context("a call of the C library failed");
    let (stand_in, texts) = (StandIn::in_place(), [CString::new(name)?, CString::new(file.as_os_str().as_bytes())?]);
    let (mut device, mut bundle, mut kernel) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: the pointers are valid, and this program wrote the file.
    unsafe {
        succeeds(c::biplane_device_open(texts[0].as_ptr(), &mut device))?;
        succeeds(c::biplane_bundle_open(texts[1].as_ptr(), &mut bundle))?;
        succeeds(c::biplane_kernel_open(device, bundle, c"saxpy".as_ptr(), &mut kernel))?;
    }
    stand_in.make_hollow();
    let buffer = |address| (c::BIPLANE_BUFFER, c::BiplaneValue { buffer: c::BiplaneBuffer { address, bytes: 4096 } });
    let arguments = [(c::BIPLANE_F32, c::BiplaneValue { f32: 2.0 }), buffer(1 << 20), buffer(2 << 20)];
    let arguments = arguments.map(|(r#type, value)| c::BiplaneArgument { r#type, value });
    // SAFETY: a hollow stand-in touches no buffer.
    let launch = || succeeds(unsafe { c::biplane_launch(kernel, ptr::null_mut(), 1, 1, 1, 0, arguments.as_ptr(), 3) });
    row(name, "warm launch from C, with the driver's call", nanoseconds(launch)?, "ns", Some(300.0))
}

fn main() -> Result<()> {
    let cache = tempfile::tempdir()?;
    // SAFETY: there is no other thread yet.
    unsafe {
        env::set_var("BIPLANE_CACHE", cache.path());
        env::set_var("BIPLANE_CUDA_DRIVER", StandIn::built());
    }
    let bundle = cache.path().join("kernels.bundle");
    write_bundle(&bundle)?;
    for (name, launch_function) in [("cuda:0", "cuLaunchKernel"), ("hip:0", "hipModuleLaunchKernel")] {
        let stand_in = StandIn::load();
        println!("{}", open(&stand_in, name)?);
        cache_hit(&stand_in, name)?;
        bundle_costs(&stand_in, name, &bundle)?;
        warm_costs(&stand_in, name, launch_function)?;
    }
    println!("the C library, on cuda:0");
    c_costs("cuda:0", &bundle)
}
