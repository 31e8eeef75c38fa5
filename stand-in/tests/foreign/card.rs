//! What the kernels compute, which only a card shows.

use crate::kernels::{draw, look_up, pairs, row_sums, saxpy};
use biplane::{
    Device, Grid, Result,
    foreign::{Object, Value},
};
use std::{env, path::PathBuf};

fn compiled_from_c(device: &Device, object: &Object) -> Result<()> {
    let (saxpy, streams) = (saxpy(object)?, [device.stream()?, device.stream()?]);
    let (x, mut y) = (device.upload(&Vec::from_iter((0..100_003).map(|at| at as f32)))?, device.zeros::<f32>(100_003)?);
    let grid = Grid::cover(y.len());
    for stream in streams.iter().cycle().take(6) {
        stream.launch(grid, saxpy.call([Value::constant(1.0_f32), Value::read(&x), Value::write(&mut y)])?)?;
    }
    let mut graph = device.graph();
    let step = graph.launch(grid, saxpy.call([Value::constant(2.0_f32), Value::read(&x), Value::write(&mut y)])?)?;
    streams[0].replay(&mut graph)?;
    graph.set_scalar(step, "a", -3.0_f32)?;
    streams[1].replay(&mut graph)?;
    assert!(y.to_vec()?.into_iter().enumerate().all(|(at, sum)| sum == 5.0 * at as f32));

    let (draw, mut out) = (draw(object)?, device.zeros::<i64>(128)?);
    let values = [Value::constant(-2_i16), Value::constant(1_i64 << 40), Value::constant(7), Value::write(&mut out)];
    let mut call = draw.call(values)?;
    // More than a kernel gets without asking.
    call.reserve_shared(60 << 10);
    device.replay(&mut device.capture(|stream| stream.launch(Grid::new(1, 128), call))?)?;
    // The step is multiplied as an unsigned number.
    let expected =
        (0..128_u32).rev().map(|at| (1 << 40) + i64::from(7 * at) + i64::from(at.wrapping_mul(-2_i32 as u32)));
    assert_eq!(out.to_vec()?, Vec::from_iter(expected));

    if object.symbols().contains(&"pairs") {
        let (table, mut out) = (std::array::from_fn::<u32, 1200, _>(|at| at as u32), device.zeros::<u32>(6)?);
        device.launch(Grid::new(6, 1), pairs(object)?.call([Value::write(&mut out)])?)?;
        assert_eq!(out.to_vec()?, [0, 1, 0, 1, 0, 1]);
        device.launch(Grid::new(1, 6), look_up(object)?.call([Value::bytes(&table), Value::write(&mut out)])?)?;
        assert_eq!(out.to_vec()?, [1199, 1198, 1197, 1196, 1195, 1194]);
    }
    Ok(())
}

fn compiled_by_triton(device: &Device, object: &Object) -> Result<()> {
    let (row_sums, grid) = (row_sums(object, device.plane_width())?, Grid::new(3, 4 * device.plane_width()));
    let (x, mut sums) = (device.upload(&Vec::from_iter((0..900).map(|at| at as f32)))?, device.zeros::<f32>(3)?);
    device.stream()?.launch(grid, row_sums.call([Value::read(&x), Value::write(&mut sums), Value::constant(300)])?)?;
    assert_eq!(sums.to_vec()?, [44_850.0, 134_850.0, 224_850.0]);
    let mut graph = device.graph();
    graph.launch(grid, row_sums.call([Value::read(&x), Value::write(&mut sums), Value::constant(2)])?)?;
    device.replay(&mut graph)?;
    assert_eq!(sums.to_vec()?, [1.0, 5.0, 9.0]);
    Ok(())
}

pub fn check(device: &Device, file: PathBuf) -> Result<()> {
    let object = Object::open(&file)?;
    if object.symbols() == ["row_sums"] {
        compiled_by_triton(device, &object)
    } else {
        compiled_from_c(device, &object)
    }?;
    println!("{}: right on {device}", file.display());
    Ok(())
}

#[test]
#[ignore = "needs a card, and BIPLANE_OBJECTS with the paths of those objects that it can load"]
fn results_are_right() -> Result<()> {
    let (device, files) = (Device::gpu()?, env::var_os("BIPLANE_OBJECTS").expect("BIPLANE_OBJECTS is set"));
    env::split_paths(&files).try_for_each(|file| check(&device, file))
}
