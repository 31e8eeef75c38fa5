//! Stored winners: in folders, exported, and in operations.

use biplane::{
    Buffer, Device, DeviceKind, Properties, Result as DeviceResult, bf16,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_conformance::assert_mentions;
use biplane_ops::{
    Result,
    contraction::{Direct, Operation, Plan, Schedule, Source},
    tune::{Key, Store},
};
use std::{fs, thread};

/// This file must open in every later release. Never change it: a new version gets a file of its own.
const VERSION_1: &str = include_str!("winners-1.json");

fn card(model: &str, driver: &str) -> Properties {
    let mut card = Device::named("sim:sm_90a").unwrap().properties().clone();
    (card.kind, card.model, card.driver) = (DeviceKind::Card, model.into(), driver.into());
    card
}

fn matmul([m, n, k]: [usize; 3]) -> Result<Plan> {
    let device = Device::named("sim:sm_80")?;
    let [a, b, mut c]: [Buffer<bf16>; 3] = [m * k, k * n, m * n].map(|len| device.alloc(len)).map(DeviceResult::unwrap);
    let operands = (TensorArg::new(&a, [m, k])?, TensorArg::new(&b, [k, n])?);
    Operation::matmul().plan(&device, operands, TensorMutArg::new(&mut c, [m, n])?)
}

#[test]
fn results_of_version_1_open_however_they_were_saved() -> Result<()> {
    for text in [VERSION_1.into(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
        let store = Store::default();
        assert_eq!(store.import(&text)?, 4);
        assert_eq!(store.get(&card("Example card", "CUDA 12.8"), &Key::new("scale f32", "1024")), Some([256, 4]));
        let schedules =
            [[40, 40, 40], [5, 4000, 3000], [500, 500, 1000]].map(|sizes| matmul(sizes).unwrap().with_winner(&store));
        assert_eq!(
            schedules.map(|plan| plan.unwrap().schedule().to_string().split(' ').take(2).collect::<Vec<_>>().join(" ")),
            ["direct 2×4,", "thin 8×2×1,", "64×64×32 tiles,"]
        );
    }
    Ok(())
}

#[test]
fn what_is_not_exported_results_is_refused_and_changes_nothing() {
    let store = Store::default();
    for (text, part) in [
        (VERSION_1[..VERSION_1.len() / 2].into(), "not whole"),
        (String::new(), "not whole"),
        (VERSION_1.replace("\"choice\": [256, 4]", "\"other\": 0"), "choice"),
        (VERSION_1.replace("biplane-tuning", "other"), "format is \"other\""),
        (r#"{"format": "biplane-tuning", "version": 2, "cards": {}}"#.into(), "version 2"),
        ("[".repeat(100_000), "not whole"),
    ] {
        assert_mentions(&store.import(&text).unwrap_err().to_string(), &[part]);
    }
    assert_eq!(store.export().unwrap(), Store::default().export().unwrap());
}

#[test]
fn a_winner_is_for_one_card_driver_operation_and_class() -> Result<()> {
    let (folder, key, old) = (tempfile::tempdir().unwrap(), Key::new("../a b", "1"), card("X", "CUDA 12.0"));
    Store::at(folder.path()).put(&old, &key, &1)?;
    let (later, new) = (Store::at(folder.path()), card("X", "CUDA 13.0"));
    let others = [(&card("Y", "CUDA 12.0"), &key), (&old, &Key::new("../a", "b 1")), (&old, &Key::new("../a b", "2"))];
    assert_eq!(
        (later.get(&old, &key), later.get::<u8>(&new, &key), later.get::<String>(&old, &key)),
        (Some(1), None, None)
    );

    // Shipped results serve any driver, until that has its own.
    let shipped = Store::default();
    shipped.import(&later.export()?)?;
    assert!(others.iter().all(|(card, key)| later.get::<u8>(card, key).or(shipped.get(card, key)).is_none()));
    assert_eq!(shipped.get(&new, &key), Some(1));
    shipped.put(&new, &key, &2)?;
    assert_eq!([&old, &new].map(|card| shipped.get(card, &key)), [Some(1), Some(2)]);
    Ok(())
}

#[test]
fn a_cut_file_costs_only_its_own_winner() -> Result<()> {
    let (folder, card, keys) =
        (tempfile::tempdir().unwrap(), card("X", "1"), ["1", "2"].map(|class| Key::new("a", class)));
    let fresh = || Store::at(folder.path());
    fresh().put(&card, &keys[0], &10)?;
    let file = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    fresh().put(&card, &keys[1], &20)?;
    let whole = fs::read(&file).unwrap();
    for len in 0..whole.len() - 1 {
        fs::write(&file, &whole[..len]).unwrap();
        assert_eq!([0, 1].map(|at| fresh().get(&card, &keys[at])), [None, Some(20)]);
    }
    assert_eq!(Store::default().import(&fresh().export()?)?, 1);
    fresh().put(&card, &keys[0], &11)?;
    assert_eq!(fresh().get(&card, &keys[0]), Some(11));
    Ok(())
}

/// Stores that are opened apart share only their folder, as processes do.
#[test]
fn writers_of_one_folder_lose_nothing_and_readers_see_only_whole_winners() -> Result<()> {
    let (folder, card, shared) = (tempfile::tempdir().unwrap(), card("X", "1"), Key::new("shared", ""));
    let fresh = || Store::at(folder.path());
    let write = |writer: usize| {
        for round in 0..20 {
            fresh().put(&card, &Key::new(writer.to_string(), round.to_string()), &round).unwrap();
            fresh().put(&card, &shared, &vec![writer; 500]).unwrap();
            let seen: Vec<usize> = fresh().get(&card, &shared).unwrap();
            assert_eq!(seen, [seen[0]; 500]);
        }
    };
    thread::scope(|scope| (0..4).for_each(|writer| drop(scope.spawn(move || write(writer)))));
    assert_eq!(Store::default().import(&fresh().export()?)?, 81);
    Ok(())
}

#[test]
fn operations_take_a_valid_winner_of_their_class_from_the_standard_store() -> Result<()> {
    let (before, device) = (matmul([3, 700, 11])?, Device::named("sim:sm_80")?);
    assert_eq!(before.source(), Source::Model);
    let winner = Direct { run: 3, unrolled: 2, sharers: 4, split_k: 1 };
    for (direct, source) in [(Direct { sharers: 3, ..winner }, Source::Model), (winner, Source::Tuning)] {
        // Importing writes nothing to the user's folder.
        let store = Store::default();
        store.put(device.properties(), &before.key(), &Schedule::Direct(direct))?;
        Store::standard().import(&store.export()?)?;
        assert_eq!(
            [[3, 700, 11], [3, 702, 10], [4, 700, 11]].map(|sizes| matmul(sizes).unwrap().source()),
            [source, source, Source::Model]
        );
    }
    assert_eq!(matmul([3, 700, 11])?.schedule(), &Schedule::Direct(winner));
    Ok(())
}
