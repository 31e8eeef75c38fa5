//! One fresh process's compilation of both kernels, in one way.

use crate::{
    kernels::{COLUMNS, THREADS, cube, native},
    nvrtc::Nvrtc,
};
use anyhow::{Result, ensure};
use biplane::{Buffer, Device, Grid};
use biplane_cubecl::{BiplaneRuntime, Runtime};
use cubecl_core::{CubeKernel, ExecutionMode, prelude::*};
use std::{fs, time::Instant};

const ROWS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum Kernel {
    Add,
    Softmax,
}

/// A way from a kernel to its PTX.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    Native,
    Imported,
    Nvrtc,
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Native, Self::Imported, Self::Nvrtc];

    pub fn title(self) -> &'static str {
        ["#[kernel], Biplane", "#[cube], Biplane", "#[cube], C++, NVRTC"][self as usize]
    }
}

impl Kernel {
    pub const ALL: [Self; 2] = [Self::Add, Self::Softmax];

    fn blocks(self) -> u32 {
        [ROWS * COLUMNS / THREADS, ROWS][self as usize] as u32
    }

    fn grid(self) -> Grid {
        Grid::new(self.blocks(), THREADS as u32)
    }

    fn call<'a>(self, x: &'a Buffer<f32>, y: &'a mut Buffer<f32>) -> biplane::Call<'a> {
        match self {
            Self::Add => native::add(x, x, y),
            Self::Softmax => native::softmax(x, y),
        }
    }

    /// What CubeCL's `launch` gives the runtime.
    fn task(self, client: &Client) -> Box<dyn CubeKernel> {
        let settings = KernelSettings::new(*CubeDim::new_1d(THREADS as u32), ExecutionMode::Checked, AddressType::U32);
        let (device, target) = (client.properties_shared(), client.target_properties_shared());
        let buffer = || BufferCompilationArg { inplace: None };
        match self {
            Self::Add => Box::new(cube::add::Add::new(settings, device, target, buffer(), buffer(), buffer())),
            Self::Softmax => Box::new(cube::softmax::Softmax::new(settings, device, target, buffer(), buffer())),
        }
    }
}

pub fn open() -> Result<(Device, Client)> {
    let device = Device::named("sim:sm_90a")?;
    Ok((device.clone(), BiplaneRuntime::client(&device.into())))
}

/// The seconds that each kernel takes. The first includes loading LLVM or NVRTC.
pub fn take(way: Way, kernels: [Kernel; 2]) -> Result<[f64; 2]> {
    let ((device, client), mut nvrtc) = (open()?, None);
    let (x, mut y) = (device.alloc(ROWS * COLUMNS)?, device.alloc(ROWS * COLUMNS)?);
    let is_loaded = fs::read_to_string("/proc/self/maps").is_ok_and(|maps| maps.contains("libLLVM"));
    ensure!(!is_loaded, "LLVM was loaded before the clock started");
    let mut time = |kernel: Kernel| {
        let start = Instant::now();
        let ptx = match way {
            Way::Native => kernel.call(&x, &mut y).compile(device.target(), kernel.grid())?.object.bytes().to_vec(),
            Way::Imported => {
                let compilation =
                    biplane_cubecl::compile(kernel.task(&client), device.target(), [kernel.blocks(), 1, 1], &[])?;
                compilation.object.bytes().to_vec()
            }
            Way::Nvrtc => {
                let loaded = nvrtc.take().map_or_else(Nvrtc::load, Ok)?;
                nvrtc.insert(loaded).compile(&*kernel.task(&client))?.into_bytes()
            }
        };
        let seconds = start.elapsed().as_secs_f64();
        ensure!(str::from_utf8(&ptx)?.contains(".entry"), "{kernel:?} gave no PTX");
        Ok(seconds)
    };
    Ok([time(kernels[0])?, time(kernels[1])?])
}

/// Runs each kernel's two versions on the simulator, and compares their results.
pub fn check_twins() -> Result<()> {
    let (device, client) = open()?;
    let values: Vec<f32> = (0..ROWS * COLUMNS).map(|position| (position * 37 % 101) as f32 / 8.0).collect();
    let (x, mut y) = (device.upload(&values)?, device.alloc(values.len())?);
    let handles = [(); 2].map(|()| client.create_from_slice(f32::as_bytes(&values)));
    // SAFETY: each has so many values.
    let buffer = |position: usize| unsafe { BufferArg::from_raw_parts(handles[position].clone(), values.len()) };
    for kernel in Kernel::ALL {
        device.launch(kernel.grid(), kernel.call(&x, &mut y))?;
        let (cubes, units) = (CubeCount::new_1d(kernel.blocks()), CubeDim::new_1d(THREADS as u32));
        match kernel {
            Kernel::Add => cube::add::launch(&client, cubes, units, buffer(0), buffer(0), buffer(1)),
            Kernel::Softmax => cube::softmax::launch(&client, cubes, units, buffer(0), buffer(1)),
        }
        let results = client.read_one(handles[1].clone())?;
        ensure!(y.to_vec()? == f32::from_bytes(&results), "the two versions of {kernel:?} differ");
    }
    Ok(())
}
