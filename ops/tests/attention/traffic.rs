//! What the simulator's profile counts. These always run on the simulator.

use crate::case::{Case, Tokens};
use biplane::{Simulation, prelude::*, simulator::SECTOR_BYTES};

fn profiled(target: &str) -> Device {
    let mut simulation = Simulation::default();
    simulation.options.profile = true;
    // A card this small splits the keys in two.
    simulation.options.resident_threads = 2048;
    Device::simulated(biplane::Target::named(target).unwrap(), simulation).unwrap()
}

#[test]
fn decoding_reads_each_key_once_for_the_group() {
    const KEYS: usize = 2048;
    for target in ["sm_90a", "gfx942"] {
        let (device, [query, cache]) = (profiled(target), [1, KEYS].map(|len| Tokens::Full { batch: 1, len }));
        Case::<bf16>::new([4, 1], [128; 2], query, cache).check(&device).unwrap();
        let totals: Vec<_> = device.take_profiles().unwrap().iter().map(|(_, profile)| profile.total()).collect();
        let (moved, least) =
            (totals.iter().map(|total| total.sectors * SECTOR_BYTES).sum::<u64>(), 4 * 128 * (KEYS + 4));
        assert_eq!(totals.len(), 2, "on {target}, the keys should be split");
        assert!(moved as f64 <= 1.05 * least as f64, "on {target}, {moved} bytes move, and {least} must");
        assert!(totals.iter().all(|total| total.bank_conflicts == 0), "on {target}: {totals:?}");
    }
}

#[test]
fn more_keys_bring_no_bank_conflicts() {
    for target in ["sm_80", "sm_90a", "gfx942"] {
        let device = profiled(target);
        let conflicts = [1, 130].map(|len| {
            let queries = Tokens::Padded { room: 70, lengths: vec![1, 0, 0] };
            let keys = Tokens::Padded { room: 200, lengths: vec![len, 0, 0] };
            Case::<bf16>::new([2, 1], [128; 2], queries, keys).check(&device).unwrap();
            device.take_profiles().unwrap().iter().map(|(_, profile)| profile.total().bank_conflicts).sum::<u64>()
        });
        assert_eq!(conflicts[0], conflicts[1], "on {target}");
    }
}
