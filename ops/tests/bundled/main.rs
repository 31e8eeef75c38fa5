//! Operations on a device that has only a bundle: tuned winners, and falling back. `examples/shipping` has products.

mod any_size;

use biplane::{
    Device, DeviceKind, Stream,
    bundle::{Card, Recipe, sizes},
    tensor::TensorArg,
};
use biplane_ops::{
    Result,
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
fn the_sizes_that_stand_for_a_range_list_the_best_kernels_of_others() -> Result<()> {
    let double = |device: &Device, len: usize| -> Result<_> {
        let (x, mut y) = (device.alloc::<u32>(len)?, device.alloc::<u32>(len)?);
        biplane_ops::elementwise(device, &mut y, &x, biplane::fuse!(|x: u32| 2 * x))
    };
    let kernels = |lens: Vec<usize>| -> Result<_> {
        let mut recipe = Recipe::new(["sm_80"])?.with_ptxas(None);
        recipe.list_all(lens, double)?;
        Ok(recipe.build()?.bundle.entry_points()?.len())
    };
    let (range, others) = (sizes(0..=1 << 21), [4099, 100_003, (1 << 20) - 1, (1 << 20) + 3, 2_000_000, 2_000_001]);
    assert_eq!(kernels([&range[..], &others].concat())?, kernels(range)?);
    assert!(kernels(others.into())? > kernels(vec![4096])?, "the others need no kernel of their own");
    Ok(())
}
