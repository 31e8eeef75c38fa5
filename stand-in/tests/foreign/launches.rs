//! What the drivers are given.

use crate::{
    assert_error,
    kernels::{DRAW, draw, look_up, pairs, row_sums, saxpy},
    object, on,
};
use biplane::{
    Error, Result,
    bundle::Recipe,
    foreign::{Declaration, Kernel, Parameter, Value},
    prelude::*,
};

const FROM_C: [(&str, &str); 3] = [("cuda:0", "nvcc.ptx"), ("cuda:0", "nvcc.cubin"), ("hip:0", "hipcc.co")];

#[kernel]
fn double(values: &mut [f32]) {
    values[grid::thread()] *= 2.0;
}

fn launch_saxpy(stream: &biplane::Stream, saxpy: &Kernel, x: &Buffer<f32>, y: &mut Buffer<f32>) -> Result<()> {
    stream.launch(Grid::cover(y.len()), saxpy.call([Value::constant(2.0_f32), Value::read(x), Value::write(y)])?)
}

#[test]
fn every_kind_of_argument_arrives_and_kernels_share_their_module() {
    for (name, file) in FROM_C {
        on(name, |stand_in, device| {
            let (x, mut y, mut out) = (device.zeros::<f32>(400)?, device.zeros(300)?, device.zeros::<i64>(64)?);
            let addresses = [device.lend(&x)?.address(), device.lend(&y)?.address(), device.lend(&out)?.address()];
            launch_saxpy(&device, &saxpy(&object(file)?)?, &x, &mut y)?;
            let values =
                [Value::constant(-2_i16), Value::constant(-3_i64), Value::constant(-4), Value::write(&mut out)];
            device.launch(Grid::new([3, 2], 64), draw(&object(file)?)?.call(values)?)?;
            // SAFETY: it touches nothing.
            let idle = unsafe { object(file)?.declare(Declaration::new("idle", []).cooperative()) }?;
            device.launch(Grid::new(1, 1), idle.call([])?)?;
            assert_error(device.launch(Grid::new(9999, 256), idle.call([])?), &["`idle`", "must be resident"]);
            device.sync()?;

            let machine = stand_in.machine();
            let [saxpy, draw, idle] = &machine.launched[..] else { panic!("{:?}", machine.launched) };
            assert_eq!((&*saxpy.symbol, saxpy.blocks, saxpy.shared_bytes), ("saxpy", [2, 1, 1], 0));
            assert_eq!(saxpy.arguments, [2.0_f32.to_bits().into(), addresses[0], addresses[1], 300]);
            assert_eq!((&*draw.symbol, draw.blocks, draw.shared_bytes), (DRAW, [3, 2, 1], 1024));
            assert_eq!(draw.arguments, [0xfffe, -3_i64 as u64, addresses[2]]);
            assert_eq!(draw.long_arguments, [[&(-3_i64).to_le_bytes()[..], &(-4_i32).to_le_bytes(), &[0; 4]].concat()]);
            assert_eq!((idle.arguments.len(), idle.cooperative), (0, true));
            assert_eq!(machine.calls_of("ModuleLoad"), 1);
            Ok(())
        });
    }
}

#[test]
fn tritons_kernels_get_their_shared_memory_and_null_scratch() {
    for (name, file) in [("cuda:0", "triton.ptx"), ("cuda:0", "triton.cubin"), ("hip:0", "triton.hsaco")] {
        on(name, |stand_in, device| {
            let (row_sums, threads) = (row_sums(&object(file)?, device.plane_width())?, 4 * device.plane_width());
            let (x, mut sums) = (device.zeros::<f32>(900)?, device.zeros::<f32>(3)?);
            let mut launch = |threads| {
                let call = row_sums.call([Value::read(&x), Value::write(&mut sums), Value::constant(300)])?;
                device.launch(Grid::new(3, threads), call)
            };
            launch(threads)?;
            assert_error(launch(threads / 2), &["`row_sums`", "is declared for blocks of"]);
            device.sync()?;
            let launched = stand_in.machine().launched.clone();
            assert_eq!(
                (launched.len(), launched[0].shared_bytes, &launched[0].arguments[2..]),
                (1, 16, &[300, 0, 0][..])
            );
            Ok(())
        });
    }
}

#[test]
fn they_are_ordered_with_our_kernels_across_streams_and_in_graphs() {
    for (name, file) in FROM_C {
        on(name, |stand_in, device| {
            let (saxpy, x, mut y) = (saxpy(&object(file)?)?, device.zeros(256)?, device.zeros(256)?);
            let (first, second, grid) = (device.stream()?, device.stream()?, Grid::cover(256));
            launch_saxpy(&first, &saxpy, &x, &mut y)?;
            second.launch(grid, double(&mut y))?;
            let mut graph = device.graph();
            let step =
                graph.launch(grid, saxpy.call([Value::constant(3.0_f32), Value::read(&x), Value::write(&mut y)])?)?;
            graph.launch(grid, double(&mut y))?;
            let mut captured = device.capture(|stream| launch_saxpy(stream, &saxpy, &x, &mut y))?;
            assert_eq!(graph.compilations().count(), 1);
            // A graph keeps what it needs.
            drop(saxpy);
            first.replay(&mut graph)?;
            graph.set_scalar(step, "a", 4.0_f32)?;
            assert_error(graph.set_scalar(step, "y", 9), &["no scalar parameter `y`"]);
            first.replay(&mut graph)?;
            second.replay(&mut captured)?;
            second.sync()?;

            let machine = stand_in.machine();
            let factor = |own: &biplane_stand_in::Launched| {
                (own.symbol == "saxpy").then(|| f32::from_bits(own.arguments[0] as u32))
            };
            let order = Vec::from_iter(machine.launched.iter().map(factor));
            assert_eq!(order, [Some(2.0), None, Some(3.0), None, Some(4.0), None, Some(2.0)]);
            assert_eq!(machine.calls_of("GraphLaunch"), 3);
            Ok(())
        });
    }
}

#[test]
fn a_launch_keeps_to_the_objects_limits() {
    for file in ["nvcc.ptx", "nvcc.cubin"] {
        on("cuda:0", |stand_in, device| {
            let (object, mut out) = (object(file)?, device.zeros::<u32>(256)?);
            let (draw, mut wide) = (draw(&object)?, device.zeros::<i64>(256)?);
            let mut launch = |threads, more| {
                let numbers = [Value::constant(0_i16), Value::constant(0_i64), Value::constant(0)];
                let mut call = draw.call(numbers.into_iter().chain([Value::write(&mut wide)]))?;
                call.reserve_shared(more);
                device.launch(Grid::new(1, threads), call)
            };
            launch(128, 200 << 10)?;
            assert_error(launch(256, 0), &["at most 128 threads, and not of [256, 1, 1]"]);
            assert_error(launch(128, 226 << 10), &["bytes of shared memory", "232448"]);
            let pairs = pairs(&object)?;
            assert_error(device.launch(Grid::new(3, 1), pairs.call([Value::write(&mut out)])?), &["clusters of 2"]);
            let table = std::array::from_fn::<u32, 1200, _>(|at| at as u32);
            device.launch(Grid::new(1, 32), look_up(&object)?.call([Value::bytes(&table), Value::write(&mut out)])?)?;
            device.sync()?;
            let long = stand_in.machine().launched[1].long_arguments.clone();
            assert_eq!(long, [biplane::bytemuck::bytes_of(&table)]);
            Ok(())
        });
    }
}

#[test]
fn values_that_do_not_fit_are_refused() {
    on("cuda:0", |_, device| {
        let (object, x, mut y) = (object("nvcc.ptx")?, device.zeros::<f32>(200)?, device.zeros::<f32>(200)?);
        let (saxpy, a, mut odd) = (saxpy(&object)?, || Value::constant(2.0_f32), device.zeros::<u8>(9)?);
        assert_error(saxpy.call([a()]), &["takes 3 values and was given 1: `a: f32`, `x: &[f32]`, `y: &mut [f32]`"]);
        assert_error(
            saxpy.call([Value::constant(2), Value::read(&x), Value::write(&mut y)]),
            &["`a: f32` cannot take this i32"],
        );
        assert_error(saxpy.call([a(), Value::read(&x), Value::read(&y)]), &["`y: &mut [f32]` cannot take a read-only"]);
        assert_error(saxpy.call([a(), Value::read(&x), Value::write(&mut odd)]), &["elements of 1 bytes"]);
        assert_error(saxpy.call([a(), Value::read(&x.slice(..201)), Value::write(&mut y)]), &["0..201"]);
        assert_error(look_up(&object)?.call([Value::bytes(&0_u64), a()]), &["`table`, of 4800 bytes cannot take 8"]);

        let fields = [Parameter::read::<f32>("x"), Parameter::length::<i8>("x")];
        let parameters = [Parameter::scalar::<i16>("step"), Parameter::record(fields), Parameter::null()];
        // SAFETY: it is never launched.
        let narrow = unsafe { object.declare(Declaration::new(DRAW, parameters)) }?;
        drop(narrow.call([Value::constant(0_i16), Value::read(&x.slice(..127))])?);
        assert_error(narrow.call([Value::constant(0_i16), Value::read(&x.slice(..128))]), &["as i8` cannot take 128"]);
        Ok(())
    });
}

#[test]
fn a_device_takes_its_own_chips_code_or_names_both() -> Result<()> {
    let launch =
        |device: &Device, file| launch_saxpy(device, &saxpy(&object(file)?)?, &device.zeros(4)?, &mut device.zeros(4)?);
    on("hip:0", |stand_in, device| {
        assert_error(launch(&device, "nvcc.ptx"), &["`saxpy`", "gfx942", "the object is for sm_90"]);
        for (chip, is_there) in [("gfx1100", true), ("gfx950", false)] {
            stand_in.machine().cards[1].architecture = chip.into();
            // SAFETY: the stand-in has both drivers' functions.
            let outcome = launch(&unsafe { Device::with_driver("hip:1", stand_in.path()) }?, "hipcc.co");
            if is_there { outcome? } else { assert_error(outcome, &[chip, "the object is for gfx1100, gfx942"]) }
        }
        stand_in.machine().cards[1].capability = [8, 0];
        // SAFETY: likewise.
        let older = unsafe { Device::with_driver("cuda:1", stand_in.path()) }?;
        assert_error(launch(&older, "nvcc.cubin"), &["sm_80", "the object is for sm_90"]);
        Ok(())
    });
    assert_error(launch(&Device::named("sim:sm_90a")?, "nvcc.ptx"), &["the simulator runs no foreign code"]);
    Ok(())
}

#[test]
fn a_recipe_passes_them_over_and_a_device_with_only_a_bundle_takes_them() -> Result<()> {
    let saxpy = saxpy(&object("nvcc.cubin")?)?;
    let run = |device: &Device| {
        let (x, mut y) = (device.zeros(256)?, device.zeros(256)?);
        launch_saxpy(device, &saxpy, &x, &mut y)?;
        device.launch(Grid::cover(256), double(&mut y))
    };
    let mut recipe = Recipe::new(["sm_80"])?.with_ptxas(None);
    recipe.list::<Error>(run)?;
    let bundle = recipe.build()?.bundle;
    assert_eq!(bundle.entry_points()?.len(), 1);
    on("cuda:0", |stand_in, device| {
        run(&device.with_only_bundle(&bundle)?).and_then(|()| device.sync())?;
        assert_eq!(stand_in.machine().launched.len(), 2);
        Ok(())
    });
    Ok(())
}

#[test]
fn a_driver_that_fails_to_load_one_leaves_nothing_behind() {
    for call in ["cuModuleLoadDataEx", "cuModuleGetFunction", "cuFuncGetAttribute", "cuFuncSetAttribute"] {
        on("cuda:0", |stand_in, device| {
            let (saxpy, x, mut y) = (saxpy(&object("nvcc.cubin")?)?, device.zeros(4)?, device.zeros(4)?);
            stand_in.machine().failure = Some(biplane_stand_in::Failure::Of(call, 999));
            assert_error(launch_saxpy(&device, &saxpy, &x, &mut y), &["cannot load kernel `saxpy`", call]);
            launch_saxpy(&device, &saxpy, &x, &mut y)
        });
    }
}
