//! The tuner, on kernels of a user's and on operations.

use crate::harness::spread;
use biplane::{
    DeviceKind, Stream,
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::{assert_mentions, try_each_device};
use biplane_ops::{
    Error, Result,
    contraction::{At, Operation, Source, load_with, store_with},
    tune::{Key, Stage, Store, Tuner, Tuning, Verdict, size_class},
};
use serde::{Deserialize, Serialize};
use std::{sync::Mutex, time::Duration};

/// A way to double numbers in place.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
enum Way {
    /// Right, after so many rounds of needless work.
    Idling(u32),
    Tripling,
    PastTheEnd,
    HugeBlock,
    HugeScratch,
}

#[kernel]
fn scale(values: &mut [f32], factor: f32, threads: u32, rounds: u32) {
    if grid::thread() < threads as usize {
        let value = &mut values[grid::thread()];
        *value = (0..rounds).fold(*value, |value, _| (value * value).sqrt()) * factor;
    }
}

fn double(stream: &Stream, way: &Way, values: &mut Buffer<f32>) -> Result<()> {
    let _scratch = stream.alloc::<u8>(if *way == Way::HugeScratch { 1 << 50 } else { 0 })?;
    let grid = Grid::new(1, if *way == Way::HugeBlock { 4096 } else { 32 });
    let (factor, threads) = (if *way == Way::Tripling { 3.0 } else { 2.0 }, 2 + u32::from(*way == Way::PastTheEnd));
    Ok(stream.launch(grid, scale(values, factor, threads, if let Way::Idling(rounds) = *way { rounds } else { 1 }))?)
}

fn key() -> Key {
    Key::new("double in place", "2")
}

fn tune(tuner: &Tuner<'_>, ways: &[Way]) -> Result<Tuning<Way>> {
    let device = tuner.device();
    tuner.tune(&key(), ways, || Ok(device.upload(&[1.0, 2.0])?), double, |values| Ok(values.to_vec()? == [2.0, 4.0]))
}

fn tuner<'a>(device: &Device, store: &Store) -> Tuner<'a> {
    Tuner::new(device).store(store).budget(Duration::MAX)
}

#[test]
fn tuning_leaves_the_caller_s_data_alone_and_skips_what_fails() {
    try_each_device(|device| -> Result<()> {
        let (store, mut own) = (Store::default(), device.upload(&[1.0, 2.0])?);
        let ways = [
            Way::HugeScratch,
            Way::PastTheEnd,
            Way::Tripling,
            Way::HugeBlock,
            Way::Idling(1),
            Way::Idling(3),
            Way::Idling(5),
        ];
        let tuning = tune(&tuner(device, &store), &ways)?;
        let verdicts: Vec<_> = tuning.trials.iter().map(|(_, verdict)| verdict).collect();
        assert!(matches!(verdicts[0], Verdict::Failed(Error::Device(biplane::Error::OutOfMemory { .. }))), "{tuning}");
        assert!(matches!(verdicts[1], Verdict::Failed(Error::Device(biplane::Error::Fault { .. }))), "{tuning}");
        assert!(
            matches!(
                verdicts[2..],
                [Verdict::Wrong, Verdict::Failed(_), Verdict::Right(_), Verdict::Right(_), Verdict::Right(_)]
            ),
            "{tuning}"
        );

        double(device, &store.get(device.properties(), &key()).unwrap(), &mut own)?;
        assert_eq!(own.to_vec()?, [2.0, 4.0]);
        // No fault is left for the caller.
        Ok(device.sync()?)
    });
}

#[test]
fn the_simulator_takes_the_first_right_candidate_and_gives_no_times() -> Result<()> {
    let (device, store) = (Device::named("sim:sm_80")?, Store::default());
    let ways = [Way::Tripling, Way::Idling(300_001), Way::Idling(1), Way::Idling(200_001)];
    let checked = tune(&tuner(&device, &store), &ways)?;
    let rehearsed = tune(&tuner(&device, &store).rehearse(), &ways)?;
    assert_eq!((checked.winner, rehearsed.winner, rehearsed.device), (ways[1], ways[2], DeviceKind::Simulator));
    assert!(rehearsed.trials[1..].iter().all(|(_, verdict)| matches!(verdict, Verdict::Right(None))));
    assert_mentions(&rehearsed.to_string(), &["Tripling: skipped", "winner is Idling(1)", "no card will use it"]);

    let mut card = device.properties().clone();
    card.kind = DeviceKind::Card;
    let shipped = Store::default();
    shipped.import(&store.export()?)?;
    for store in [store, shipped] {
        assert_eq!((store.get(device.properties(), &key()), store.get::<Way>(&card, &key())), (Some(ways[2]), None));
    }
    Ok(())
}

#[test]
fn a_spent_budget_ends_the_search_at_the_first_right_candidate() -> Result<()> {
    let (device, store) = (Device::named("sim:sm_80")?, Store::default());
    let tuning =
        tune(&tuner(&device, &store).budget(Duration::ZERO), &[Way::Tripling, Way::Idling(1), Way::Idling(3)])?;
    let verdicts: Vec<_> = tuning.trials.iter().map(|(_, verdict)| verdict).collect();
    assert!(matches!(verdicts[..], [Verdict::Wrong, Verdict::Right(_), Verdict::NotTried]), "{tuning}");
    assert_mentions(&tuning.to_string(), &["Idling(1): right\n1 more: not tried"]);
    Ok(())
}

#[test]
fn with_no_right_candidate_nothing_is_stored() -> Result<()> {
    let (device, store) = (Device::named("sim:sm_80")?, Store::default());
    let message = tune(&tuner(&device, &store), &[Way::Tripling, Way::HugeBlock]).unwrap_err().to_string();
    assert_mentions(&message, &["none of the 2", "0: skipped: its result is wrong", "4096 threads"]);
    assert_mentions(&tune(&tuner(&device, &store), &[]).unwrap_err().to_string(), &["none of the 0"]);
    assert_eq!(store.get::<Way>(device.properties(), &key()), None);
    Ok(())
}

#[test]
fn progress_is_told_after_each_candidate() -> Result<()> {
    let (device, seen) = (Device::named("sim:sm_80")?, Mutex::new(Vec::new()));
    let tuner =
        tuner(&device, &Store::default()).progress(|now| seen.lock().unwrap().push((now.stage, now.to_string())));
    tune(&tuner, &[Way::Tripling, Way::Idling(1)])?;
    let expected = [
        (Stage::Compiling, "compiled 1"),
        (Stage::Compiling, "compiled 2"),
        (Stage::Trying, "tried 1"),
        (Stage::Trying, "tried 2"),
        (Stage::Done, "tried 2"),
    ];
    assert_eq!(*seen.lock().unwrap(), expected.map(|(stage, words)| (stage, format!("tuning double: {words} of 2"))));
    Ok(())
}

#[test]
fn a_folder_that_cannot_be_written_does_not_lose_the_winner() -> Result<()> {
    let (device, file) = (Device::named("sim:sm_80")?, tempfile::NamedTempFile::new().unwrap());
    let store = Store::at(file.path().join("inside"));
    assert_mentions(&tune(&tuner(&device, &store), &[Way::Idling(1)])?.to_string(), &["cannot store a winner in"]);
    assert_eq!(store.get(device.properties(), &key()), Some(Way::Idling(1)));
    Ok(())
}

#[test]
fn sizes_fall_into_classes() {
    let sizes = [0, 7, 9, 12, 13, 3072, 3073, 4096, usize::MAX];
    assert_eq!(sizes.map(size_class), [0, 7, 12, 12, 16, 3072, 4096, 4096, usize::MAX]);
}

#[test]
fn an_operation_is_tuned_on_tensors_of_the_tuner_s_own() {
    spread([()], |device, ()| {
        // The simulator reports any read of the matrix, which nothing has written.
        let (matrix, x) =
            (device.alloc::<f32>(1 + 6 * 8)?, device.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0])?);
        let (mut y, store) = (device.upload(&[9.0_f32; 6])?, Store::default());
        let (rest, halve) = (matrix.slice(1..), fuse!(|value: f32, _: At| value / 2.0));
        let operands = (TensorArg::new(&rest, [6, 8])?, load_with(&x, halve));
        let tuner = tuner(device, &store).budget(Duration::from_secs(2));
        let tuning = Operation::matvec().tune(&tuner, operands, store_with(TensorMutArg::new(&mut y, [6])?, halve))?;
        assert!(tuning.trials.len() > 2, "{tuning}");
        assert!(
            tuning.trials.iter().all(|(_, verdict)| matches!(verdict, Verdict::Right(_) | Verdict::NotTried)),
            "{tuning}"
        );
        assert_eq!(y.to_vec()?, [9.0; 6]);

        let plan = Operation::matvec().plan(device, operands, store_with(&mut y, halve))?.with_winner(&store).unwrap();
        assert_eq!((plan.schedule(), plan.source()), (&tuning.winner, Source::Tuning));
        Ok(())
    });
}

#[test]
fn an_operation_s_candidates_are_held_to_the_direct_schedule_s_result() -> Result<()> {
    let device = Device::named("sim:gfx1100")?;
    let (x, mut y) = (device.alloc::<f32>(4)?, device.alloc::<f32>(1)?);
    // Of the candidates for so short a product, only the direct ones and some thin ones have blocks of 128 threads.
    let by_block = fuse!(|sum: f32, _: At| sum + block::size() as f32);
    let tuner = tuner(&device, &Store::default()).budget(Duration::ZERO);
    let tuning = Operation::dot().tune(&tuner, (&x, &x), store_with(&mut y, by_block))?;
    assert!(matches!(tuning.trials[0].1, Verdict::Wrong) && tuning.winner != tuning.trials[0].0, "{tuning}");
    Ok(())
}

#[test]
fn an_earlier_fault_of_the_caller_s_is_reported_and_blamed_on_no_candidate() -> Result<()> {
    let device = Device::named("sim:sm_80")?;
    double(&device, &Way::PastTheEnd, &mut device.upload(&[1.0, 2.0])?)?;
    let outcome = tune(&tuner(&device, &Store::default()), &[Way::Idling(1), Way::Idling(3)]);
    assert!(matches!(outcome, Err(Error::Device(biplane::Error::Fault { .. }))), "{outcome:?}");
    Ok(())
}
