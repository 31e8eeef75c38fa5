//! Operations on a device that has only a bundle: tuned winners, and falling back. `examples/shipping` has products.

mod any_size;

use biplane::{
    Device, DeviceKind, Stream,
    bundle::{Card, Recipe, sizes},
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::{
    Order, Result,
    contraction::{Direct, Operation, Plan, Schedule, Source},
    tune::{self, Store},
};

const LISTED: [usize; 2] = [8, 64];

/// Sums each row of `0, 1, 2, ..`, with the plan that `change` makes of the usual one.
fn row_sums(stream: &Stream, shape: [usize; 2], change: impl Fn(Plan) -> Result<Plan>) -> Result<(Plan, Vec<f32>)> {
    let x = stream.upload(&Vec::from_iter((0..shape[0] * shape[1]).map(|at| at as f32)))?;
    let (x, mut sums) = (TensorArg::new(&x, shape)?, stream.zeros::<f32>(shape[0])?);
    let plan = change(Operation::einsum("mk->m")?.plan(stream, x, &mut sums)?)?;
    plan.run(stream, x, &mut sums)?;
    Ok((plan, sums.to_vec()?))
}

fn expected([rows, columns]: [usize; 2]) -> Vec<f32> {
    (0..rows).map(|row| (row * columns..(row + 1) * columns).sum::<usize>() as f32).collect()
}

#[test]
fn a_winner_ships_and_other_shapes_fall_back() -> Result<()> {
    let (device, store) = (Device::named("sim:gfx942")?, Store::default());
    let mut tuned = device.properties().clone();
    (tuned.kind, tuned.model) = (DeviceKind::Card, "a tuned card".into());
    let winner = Schedule::Direct(Direct { run: 1, unrolled: 2, sharers: 4, split_k: 2 });
    let usual = row_sums(&device, LISTED, Ok)?.0;
    assert_ne!(*usual.schedule(), winner);
    store.put(&tuned, &usual.key(), &winner)?;

    let mut recipe = Recipe::for_cards([Card::from(&tuned)]).for_simulator();
    recipe.attach(tune::ATTACHMENT, store.export()?)?;
    recipe.list(|device| row_sums(device, LISTED, Ok).map(drop))?;
    let device = device.with_only_bundle(&recipe.build()?.bundle)?;

    let (plan, sums) = row_sums(&device, LISTED, Ok)?;
    assert_eq!((plan.source(), plan.schedule(), sums), (Source::Tuning, &winner, expected(LISTED)));
    row_sums(&device, LISTED, |plan| plan.with_schedule(winner.clone()))?;
    for shape in [[5, 997], [301, 3], [5, 997]] {
        let (plan, sums) = row_sums(&device, shape, Ok)?;
        assert_eq!((plan.source(), sums), (Source::Model, expected(shape)));
        // So it fell back: the same schedule is an error where the caller asks for it.
        let insisted = row_sums(&device, shape, |plan| plan.with_schedule(plan.schedule().clone()));
        assert!(insisted.unwrap_err().to_string().contains("is not bundled for gfx942"));
    }
    Ok(())
}

#[test]
fn damaged_winners_fail_the_listing() -> Result<()> {
    let mut recipe = Recipe::new(["sm_80"])?;
    recipe.attach(tune::ATTACHMENT, "{ \"format\": ")?;
    let error = recipe.list(|device| row_sums(device, LISTED, Ok).map(drop)).unwrap_err();
    assert!(error.to_string().contains("not whole exported results"), "{error}");
    Ok(())
}

#[test]
fn other_operations_find_the_kernels_of_their_listed_shapes() -> Result<()> {
    const SHAPE: [usize; 2] = [3, 64];
    let run = |device: &Device| -> Result<_> {
        let (x, mut y) = (device.upload(&[2.0_f32; 192])?, device.zeros(192)?);
        biplane_ops::softmax(device, TensorArg::new(&x, SHAPE)?, TensorMutArg::new(&mut y, SHAPE)?)?;
        let (keys, mut sorted) = (device.upload(&[3_u32, 1, 2])?, device.zeros(3)?);
        biplane_ops::sort(device, &mut sorted, &keys, Order::Ascending)?;
        Ok((y.to_vec()?, sorted.to_vec()?))
    };
    let mut recipe = Recipe::new(["sm_90a"])?.for_simulator().with_ptxas(None);
    recipe.list(|device| run(device).map(drop))?;
    // The simulator has one processor, and the listed card 132.
    let (shares, sorted) = run(&Device::named("sim:sm_90a")?.with_only_bundle(&recipe.build()?.bundle)?)?;
    assert!(shares.iter().all(|share| (share - 1.0 / 64.0).abs() < 1e-7), "{shares:?}");
    assert_eq!(sorted, [1, 2, 3]);
    Ok(())
}

#[test]
fn an_operation_takes_every_size_of_a_listed_range() -> Result<()> {
    let double = |stream: &Stream, len: usize| -> Result<_> {
        let (x, mut y) = (stream.alloc::<u32>(len)?, stream.alloc::<u32>(len)?);
        biplane_ops::elementwise(stream, &mut y, &x, biplane::fuse!(|x: u32| 2 * x))
    };
    let mut recipe = Recipe::new(["sm_80"])?.for_simulator().with_ptxas(None);
    recipe.list_all(sizes(0..=1 << 21), |device, len| double(device, len))?;
    let device = Device::named("sim:sm_80")?.with_only_bundle(&recipe.build()?.bundle)?;
    // A capture finds each kernel, and runs none.
    for len in [1, 3, 4097, 100_003, (1 << 20) - 1, (1 << 20) + 3, 2_000_000, 2_000_001] {
        device.capture(|stream| double(stream, len))?;
    }
    Ok(())
}
