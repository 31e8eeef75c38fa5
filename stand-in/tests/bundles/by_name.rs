//! Entry points, for callers that lack a kernel's source.

use crate::{
    assert_error, bundle,
    kernels::{list_saxpy, saxpy},
    recipe,
};
use biplane::{
    Result,
    bundle::{ParameterKind, Scalar, Value},
    prelude::*,
};

#[device]
#[derive(Clone, Copy)]
struct Line {
    slope: i16,
    offset: u64,
}

#[kernel]
fn draw<T: Number>(line: Line, out: &mut [T]) {
    let mut row = block::shared::<u64, 32>();
    row[block::thread()] = line.slope as u64 * block::thread() as u64 + line.offset;
    block::sync();
    if let Some(out) = out.get_mut(block::thread()) {
        *out = row[31 - block::thread()].cast::<T>();
    }
}

fn list_draw<T: Number>(device: &Device) -> Result<()> {
    device.launch(Grid::new(1, 32), draw::<T>(Line { slope: 0, offset: 0 }, &mut device.alloc(32)?))
}

#[test]
fn an_entry_point_has_its_layout_and_runs_from_it() -> Result<()> {
    let mut recipe = recipe(&["sm_80", "gfx942"])?;
    recipe.list_as("draw_u32", list_draw::<u32>)?;
    let (bundle, device) = (recipe.build()?.bundle, Device::named("sim:gfx942")?);
    let entry = bundle.entry_point(&device, "draw_u32")?;
    assert_eq!((&*entry.chip, entry.block, entry.plane_width), ("gfx942", [32, 1, 1], 64));
    assert_eq!((entry.shared_bytes, entry.is_general), (256, true));
    let out = ParameterKind::Binding { index: 0, is_read_only: false, element_bytes: Some(4) };
    let [slope, offset] = [Scalar::I16, Scalar::U64].map(ParameterKind::Constant);
    let layout = Vec::from_iter(entry.parameters.iter().map(|each| (&*each.name, each.offset, each.kind)));
    assert_eq!(layout, [("line.0", 0, slope), ("line.1", 8, offset), ("out", 16, out)]);

    let mut bytes = device.zeros::<u8>(12)?;
    let arguments = [Value::constant(2_i16), Value::constant(1_u64), Value::write(&mut bytes)];
    // SAFETY: a buffer is aligned, and the kernel is a safe one with no views.
    unsafe { entry.launch(&device, 1, 0, arguments) }?;
    assert_eq!(bytes.to_vec()?, [63, 0, 0, 0, 61, 0, 0, 0, 59, 0, 0, 0]);

    let other = Device::named("sim:sm_80")?;
    // SAFETY: as above.
    assert_error(unsafe { entry.launch(&other, 1, 0, []) }, &["sm_80", "gfx942"]);
    Ok(())
}

#[test]
fn arguments_that_do_not_fit_are_refused_after_good_ones_too() -> Result<()> {
    let device = Device::named("sim:sm_80")?;
    let entry = bundle(&["sm_80"], list_saxpy)?.entry_point(&device, "saxpy")?;
    let (x, mut y) = (device.upload(&[3.0_f32; 4])?, device.upload(&[1.0_f32; 4])?);
    // SAFETY: the buffers are aligned, and the kernel is a safe one with no views.
    let launch = |arguments: Vec<Value<'_>>| unsafe { entry.launch(&device, 1, 0, arguments) };
    let (a, ragged) = (|| Value::constant(2.0_f32), device.zeros::<u8>(7)?);
    launch(vec![a(), Value::read(&x), Value::write(&mut y)])?;
    assert_error(launch(vec![a(), Value::read(&x)]), &["`saxpy`", "5 parameters and was given 3"]);
    assert_error(launch(vec![a(), Value::read(&x), Value::read(&y)]), &["`y`", "read-only-buffer"]);
    assert_error(launch(vec![Value::constant(2_u32), Value::read(&x), Value::write(&mut y)]), &["`a`", "u32"]);
    assert_error(launch(vec![a(), Value::read(&ragged), Value::write(&mut y)]), &["4 bytes", "cannot take 7"]);
    assert_eq!(y.to_vec()?, [7.0; 4]);
    Ok(())
}

#[test]
fn a_name_means_one_kernel() -> Result<()> {
    let (mut recipe, device) = (recipe(&["sm_80"])?, Device::named("sim:sm_80")?);
    let both = |device: &Device| list_draw::<u32>(device).and(list_draw::<f32>(device));
    assert_error(recipe.list_as("draw", both), &["`draw` must name one kernel, but 2 were launched"]);
    recipe.list(both)?;
    recipe.list(|device| device.launch(Grid::new(1, 64), saxpy(0.0, &device.alloc(4)?, &mut device.alloc(4)?)))?;
    let bundle = recipe.build()?.bundle;
    assert_error(bundle.entry_point(&device, "draw"), &["2 entry points have that name"]);
    assert_error(bundle.entry_point(&device, "paint"), &["`paint`", "the bundle has draw, saxpy"]);
    Ok(())
}
