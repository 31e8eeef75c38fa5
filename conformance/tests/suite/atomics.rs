//! Atomics that are narrower or wider than a word.

use biplane::{
    DeviceKind, Feature, Int,
    atomic::{AtomicNumber, Scope},
    prelude::*,
};
use biplane_conformance::{assert_mentions, failure, on_each_device};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

const BLOCKS: u32 = 3;
const THREADS: u32 = 70;

/// Neighbouring cells take different operations, whose results do not depend on the order of threads.
#[device]
fn stir<T: AtomicNumber + Int>(cells: &[Atomic<T>], value: T) {
    cells[0].fetch_add(value, Relaxed);
    cells[1].fetch_min(value, Relaxed);
    cells[2].fetch_sub(value, SeqCst);
    cells[3].scoped(Scope::System).fetch_max(value, Relaxed);
    cells[4].fetch_xor(value, Release);
    let mut guess = cells[5].load(Relaxed);
    while let Err(found) = cells[5].compare_exchange(guess, guess.wrapping_add(value), Acquire, Relaxed) {
        guess = found;
    }
    // What is swapped in comes out again, or else stays.
    cells[7].fetch_add(cells[6].swap(value, SeqCst), Relaxed);
}

#[kernel]
fn contend<T: AtomicNumber + Int>(cells: &[Atomic<T>], values: &[T]) {
    stir(cells, values[grid::thread()]);
}

/// Compares a launch with the same steps on the host.
fn check_contention<T: AtomicNumber + Int>(device: &Device) -> biplane::Result<()> {
    let noise = |seed: u32| u128::from(seed + 1).wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).cast::<T>();
    let values = Vec::from_iter((0..BLOCKS * THREADS).map(noise));
    let first = Vec::from_iter((1000..1009).map(noise));
    let expected = Vec::from_iter(first.iter().map(|&value| Atomic::new(value)));
    values.iter().for_each(|&value| stir(&expected, value));

    let mut cells = device.upload(&first)?;
    device.launch(Grid::new(BLOCKS, THREADS), contend(&mut cells, &device.upload(&values)?))?;
    let settled = |mut cells: Vec<T>| {
        let swapped = cells.remove(6);
        cells[6] = cells[6].wrapping_add(swapped);
        Vec::from_iter(cells.into_iter().map(|cell| cell.cast::<u128>()))
    };
    assert_eq!(settled(cells.to_vec()?), settled(expected.iter().map(|cell| cell.load(Relaxed)).collect()));
    Ok(())
}

#[test]
fn narrow_atomics_lose_no_update_and_spare_their_neighbours() {
    on_each_device(|device| check_contention::<i8>(device).and_then(|()| check_contention::<u16>(device)));
}

#[test]
fn wide_updates_lose_nothing_or_are_refused() {
    on_each_device(|device| {
        if device.target().has(Feature::WideAtomicUpdates) {
            return check_contention::<i128>(device).and_then(|()| check_contention::<u128>(device));
        }
        let refusal = check_contention::<u128>(device).expect_err("the card lacks them").to_string();
        assert_mentions(&refusal, &["atomics.rs", "has no atomic updates of 16 bytes"]);
        Ok(())
    });
}

const TICKET: u128 = 5 << 100 | 9;

/// The second block publishes a word and a ticket, and the first waits for them.
#[kernel]
fn hand_over(flag: &[Atomic<u128>], word: &mut [u32], seen: &mut [u128], #[comptime] releases: bool) {
    if block::index() == 1 {
        word[0] = 7;
        if releases { flag[0].store(TICKET, Release) } else { flag[0].store(TICKET, Relaxed) }
    } else {
        while seen[0] == 0 {
            seen[0] = flag[0].load(Acquire);
        }
        seen[1] = word[0] as u128;
    }
}

#[test]
fn a_wide_flag_orders_other_memory_or_is_refused() {
    on_each_device(|device| {
        let (mut flag, mut word, mut seen) = (device.upload(&[0])?, device.upload(&[0])?, device.upload(&[0; 2])?);
        let grid = Grid::new(2, 1);
        if !device.target().has(Feature::WideAtomicAccesses) {
            let refusal = failure(device, grid, hand_over(&mut flag, &mut word, &mut seen, true));
            assert_mentions(&refusal, &["has no atomic loads and stores of 16 bytes"]);
            return Ok(());
        }
        device.launch(grid, hand_over(&mut flag, &mut word, &mut seen, true))?;
        assert_eq!(seen.to_vec()?, [TICKET, 7]);
        if device.properties().kind == DeviceKind::Simulator {
            let (mut flag, mut seen) = (device.upload(&[0])?, device.upload(&[0; 2])?);
            assert_mentions(&failure(device, grid, hand_over(&mut flag, &mut word, &mut seen, false)), &["data race"]);
        }
        Ok(())
    });
}
