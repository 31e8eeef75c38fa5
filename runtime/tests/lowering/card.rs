//! Runs test kernels on the card that `BIPLANE_DEVICE` names.

use biplane_ir::Kernel;
use biplane_runtime::{BuildFn, Call, Device, Error, Grid, SliceMutArg};
use std::{env, sync::Mutex};

/// A call finds its kernel here, by its number.
static KERNELS: Mutex<Vec<Kernel>> = Mutex::new(Vec::new());
/// Keeps the card's context, which takes up to a second to make.
static LAST: Mutex<Option<Device>> = Mutex::new(None);

/// `None` if no card is named, or it does not run this kernel's target.
pub fn run(kernel: &Kernel, blocks: u32, input: &[u128], outputs: usize) -> Option<Vec<u128>> {
    let name = env::var("BIPLANE_DEVICE").ok().filter(|name| !name.is_empty() && !name.starts_with("sim:"))?;
    let card: Vec<_> = name.split(':').take(2).collect();
    let device = match Device::named(&format!("{}:{}", card.join(":"), kernel.target)) {
        Err(Error::ForeignTarget { .. }) => return None,
        device => device.unwrap(),
    };
    LAST.lock().unwrap().replace(device.clone());
    println!("{} runs on {device}", kernel.name);

    let (mut input, mut output) = (device.upload(input).unwrap(), device.zeros::<u128>(outputs).unwrap());
    let build: BuildFn = |_, comptime| Ok(KERNELS.lock().unwrap()[comptime[0] as usize].clone());
    // SAFETY: the simulator has just run it on buffers of these sizes, and checked each access.
    let mut call = unsafe { Call::new("test", build) };
    let mut kernels = KERNELS.lock().unwrap();
    call.push_comptime(kernels.len() as u64);
    kernels.push(kernel.clone());
    drop(kernels);
    [&mut input, &mut output].into_iter().for_each(|buffer| buffer.push(&mut call));
    let ran = device.launch(Grid::new(blocks, kernel.geometry.block), call).and_then(|()| output.to_vec());
    Some(ran.unwrap_or_else(|error| panic!("{} on {device}: {error}", kernel.name)))
}
