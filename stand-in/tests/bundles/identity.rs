//! A launch gets its own kernel or an error, whatever names the two share.

use crate::{assert_error, bundle, recipe, simulator};
use biplane::{Call, FnArg, Result, prelude::*};
use biplane_ir::Builder;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[kernel]
fn apply<T: Number>(values: &mut [T], #[comptime] rounds: u32, f: impl Fn(T) -> T) {
    for _ in 0..rounds {
        values[0] = f(values[0]);
    }
}

fn applied<T: Number>(device: &Device, value: T, rounds: u32, f: impl FnArg<fn(T) -> T>) -> Result<T> {
    let mut values = device.upload(&[value])?;
    device.launch(Grid::new(1, 1), apply::<T>(&mut values, rounds, f))?;
    Ok(values.to_vec()?[0])
}

#[test]
fn instances_closures_and_comptime_values_are_told_apart() -> Result<()> {
    let (double, square, next) = (fuse!(|x: u32| x + x), fuse!(|x: u32| x * x), fuse!(|x: u32| x + 1));
    let half = fuse!(|x: f32| x / 2.0);
    let all = |device: &Device| {
        let whole = [applied(device, 3, 1, double)?, applied(device, 3, 1, square)?, applied(device, 3, 2, square)?];
        Ok((whole, applied(device, 3.0, 1, half)?))
    };
    let device = simulator("gfx942", &bundle(&["gfx942"], |device| all(device).map(drop))?)?;
    assert_eq!(all(&device)?, ([6, 9, 81], 1.5));
    let unlisted = ["`apply` is not bundled for gfx942", "has 4 of that name", "were not listed"];
    assert_error(applied(&device, 3, 1, next), &unlisted);
    assert_error(applied(&device, 3, 2, double), &unlisted);
    Ok(())
}

#[test]
fn a_kernel_whose_comptime_values_were_not_listed_is_refused_without_being_built() -> Result<()> {
    static BUILDS: AtomicUsize = AtomicUsize::new(0);
    let launch = |device: &Device, word| {
        // SAFETY: the kernel does nothing.
        let mut call = unsafe {
            Call::new("idle", |launch, _| {
                BUILDS.fetch_add(1, Relaxed);
                Ok(Builder::new("idle", launch).finish())
            })
        };
        call.push_comptime(word);
        device.launch(Grid::new(1, 1), call)
    };
    // Both give the same code.
    let device = simulator("sm_80", &bundle(&["sm_80"], |device| launch(device, 1).and(launch(device, 2)))?)?;
    BUILDS.store(0, Relaxed);
    assert_error(launch(&device, 3), &["were not listed"]);
    assert_eq!(BUILDS.load(Relaxed), 0);
    launch(&device, 1).and(launch(&device, 2))
}

/// Two versions of a kernel, with the same name, parameters, line and column. Only a constant that it reads differs.
macro_rules! version {
    ($module:ident, $step:literal) => {
        mod $module {
            use biplane::{Result, prelude::*};

            const STEP: u32 = $step;

            #[kernel]
            fn advance(values: &mut [u32]) {
                values[0] += STEP;
            }

            pub fn run(device: &Device) -> Result<u32> {
                let mut values = device.upload(&[10])?;
                device.launch(Grid::new(1, 1), advance(&mut values))?;
                Ok(values.to_vec()?[0])
            }
        }
    };
}

version!(old, 1);
version!(new, 2);

#[test]
fn a_stale_bundle_never_runs_its_old_kernel() -> Result<()> {
    let stale = bundle(&["sm_80"], |device| old::run(device).map(drop))?;
    let strict = simulator("sm_80", &stale)?;
    assert_eq!(old::run(&strict)?, 11);
    assert_error(new::run(&strict), &["`advance`", "stale"]);
    assert_error(new::run(&strict.with_bundle(&stale)?), &["`advance`", "stale"]);

    let lenient = Device::named("sim:sm_80")?.with_bundle(&stale)?;
    assert!(lenient.can_compile() && !strict.can_compile());
    assert_eq!([old::run(&lenient)?, new::run(&lenient)?], [11, 12]);
    Ok(())
}

#[test]
fn a_recipe_refuses_a_file_of_other_source() -> Result<()> {
    let listing = |run: fn(&Device) -> Result<u32>, targets: &[&str]| {
        let mut recipe = recipe(targets)?;
        recipe.list(|device| run(device).map(drop)).map(|()| recipe)
    };
    let (folder, built) = (tempfile::tempdir().unwrap(), listing(old::run, &["sm_80"])?.build()?.bundle);
    let file = folder.path().join("kernels.bundle");
    assert_error(listing(old::run, &["sm_80"])?.check(&file), &["cannot read", "kernels.bundle"]);
    std::fs::write(&file, built.bytes()).unwrap();
    listing(old::run, &["sm_80"])?.check(&file)?;
    assert_error(listing(new::run, &["sm_80"])?.check(&file), &["kernels.bundle is stale", "advance"]);
    assert_error(listing(old::run, &["sm_80", "sm_86"])?.check(&file), &["is stale"]);
    assert!(listing(old::run, &["sm_80"])?.build()?.bundle.bytes() == built.bytes(), "a second build differs");
    Ok(())
}
