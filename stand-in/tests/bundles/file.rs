//! The format: version 1, and damage.

use crate::{assert_clean, assert_error, card, loads};
use biplane::{
    Result,
    bundle::{Bundle, ObjectFormat, ParameterKind, Value},
    prelude::*,
};
use biplane_stand_in::StandIn;

/// `gather` for sm_80 and gfx942, and `move_tile` for sm_90a, as they were in `kernels.rs`. Never write it anew.
const VERSION_1: &[u8] = include_bytes!("version-1.bundle");

fn open(bytes: impl Into<Vec<u8>>) -> Result<Bundle> {
    // SAFETY: changed bytes go only to a stand-in driver that reads none of them.
    unsafe { Bundle::from_bytes(bytes.into()) }
}

fn gather(device: &Device, bundle: &Bundle, lens: [usize; 3]) -> Result<()> {
    let [table, picks, mut out] = [device.zeros::<u32>(lens[0])?, device.zeros(lens[1])?, device.zeros(lens[2])?];
    let arguments = [Value::read(&table), Value::read(&picks), Value::write(&mut out), Value::constant(0_u8)];
    // SAFETY: a stand-in runs nothing.
    unsafe { bundle.entry_point(device, "gather")?.launch(device, 2, 0, arguments) }?;
    device.sync()
}

fn move_tile(device: &Device, bundle: &Bundle, len: usize) -> Result<()> {
    let (from, mut to) = (device.zeros::<u32>(len)?, device.zeros::<u32>(80)?);
    let view = || [0_u64, 4, 20, 20, 1].map(Value::constant);
    let arguments = [Value::read(&from)].into_iter().chain(view()).chain([Value::write(&mut to)]).chain(view());
    // SAFETY: a stand-in runs nothing.
    unsafe { bundle.entry_point(device, "move_tile")?.launch(device, 1, 0, arguments) }?;
    device.sync()
}

#[test]
fn version_1_opens_and_launches() -> Result<()> {
    let (bundle, stand_in) = (open(VERSION_1)?, StandIn::load());
    let chips = Vec::from_iter(bundle.executables().map(|code| (code.backend, code.chip, code.formats)));
    let (nvidia, amd) = (&[ObjectFormat::Cubin, ObjectFormat::Ptx][..], &[ObjectFormat::CodeObject][..]);
    assert_eq!(chips, [("cuda", "sm_80", nvidia), ("cuda", "sm_90a", nvidia), ("hip", "gfx942", amd)]);
    assert_eq!(bundle.attachment("note"), Some(&b"version 1"[..]));
    let table = ParameterKind::Binding { index: 0, is_read_only: true, element_bytes: Some(4) };
    assert_eq!(bundle.entry_points()?[0].parameters[0].kind, table);

    // The second card is too new for the cubin, and takes the PTX.
    stand_in.machine().cards[0].capability = [8, 0];
    stand_in.machine().cards[1].capability = [10, 0];
    for (name, cubins) in [("cuda:0", 2), ("cuda:1", 2), ("hip:0", 2)] {
        let device = card(&stand_in, name)?;
        gather(&device, &bundle, [16, 64, 64])?;
        let launched = stand_in.machine().launched.last().unwrap().clone();
        assert_eq!((&*launched.symbol, launched.blocks, launched.block), ("biplane_gather", [2, 1, 1], [32, 1, 1]));
        assert_eq!([1, 3, 5, 6].map(|at| launched.arguments[at]), [16, 64, 64, 0]);
        // Too few picks fail the host's check, so the variant with all its checks is loaded.
        stand_in.machine().next_report = Some(vec![1, 9, 1, 0, 0, 48, 50]);
        let fault = ["kernels.rs:", "the len is 48 but the index is 50", "thread 9 of block [1, 0, 0]"];
        assert_error(gather(&device, &bundle, [16, 48, 64]), &fault);
        assert_eq!(stand_in.machine().counts["cubins"], cubins);
    }
    assert_eq!(loads(&stand_in), 2 + 4 + 2);

    stand_in.machine().cards[0].capability = [9, 0];
    move_tile(&card(&stand_in, "cuda:0")?, &bundle, 80)?;
    assert_eq!(stand_in.machine().launched.last().unwrap().long_arguments.len(), 2);
    assert_error(move_tile(&card(&stand_in, "cuda:0")?, &bundle, 64), &["element 80", "length 64"]);
    assert_clean(&stand_in);
    Ok(())
}

#[test]
fn other_files_and_versions_are_named() {
    assert_error(open(*b"\x7fELF and so on, for some more bytes"), &["does not start as a bundle does"]);
    assert_error(open([]), &["cut short"]);
    assert_error(open([&VERSION_1[..8], &[2], &VERSION_1[9..]].concat()), &["version 2", "reads 1"]);
    // SAFETY: there is no such file.
    assert_error(unsafe { Bundle::open("/no/such.bundle") }, &["cannot read /no/such.bundle"]);
}

/// One random change, at a position among these.
fn mutated(random: &mut fastrand::Rng, positions: &[usize]) -> Vec<u8> {
    let (mut bytes, at) = (VERSION_1.to_vec(), positions[random.usize(..positions.len())]);
    let end = (at + random.usize(1..12)).min(bytes.len());
    match random.u8(..8) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => bytes.insert(at, random.u8(..)),
        3 => bytes[at..end].fill(0xff),
        4 => bytes[at] = random.u8(..8),
        _ => bytes[at] ^= 1 << random.u8(..8),
    }
    bytes
}

#[test]
fn any_cut_or_damage_is_an_error() {
    let (mut random, everywhere) = (fastrand::Rng::with_seed(1), Vec::from_iter(0..VERSION_1.len()));
    let cuts = (0..64).chain(VERSION_1.len() - 32..VERSION_1.len()).map(|len| VERSION_1[..len].to_vec());
    for bytes in cuts.chain((0..300).map(|_| mutated(&mut random, &everywhere))).filter(|bytes| bytes != VERSION_1) {
        assert_error(open(bytes), &["cannot use this bundle"]);
    }
}

/// The positions of the contents, and of each entry's details, which start with the name of its first parameter.
fn descriptions() -> Vec<usize> {
    let starts = (0..VERSION_1.len())
        .filter(|&at| [&b"\x05table\x01"[..], b"\x06from.0\x01"].iter().any(|name| VERSION_1[at..].starts_with(name)));
    let starts = Vec::from_iter(starts);
    assert_eq!(starts.len(), 3);
    (12..400).chain(starts.into_iter().flat_map(|at| at - 1..(at + 1200).min(VERSION_1.len() - 16))).collect()
}

#[test]
fn damage_with_a_mended_checksum_never_panics() -> Result<()> {
    let (mut random, positions, stand_in) = (fastrand::Rng::with_seed(2), descriptions(), StandIn::load());
    // It would otherwise read past the end of a changed object, or of changed arguments.
    stand_in.make_hollow();
    stand_in.machine().cards[1].capability = [8, 0];
    let (hopper, ampere) = (card(&stand_in, "cuda:0")?, card(&stand_in, "cuda:1")?);
    let (mut refused, mut launched) = (0, 0);
    for _ in 0..800 {
        let mut bytes = mutated(&mut random, &positions);
        if let Some((body, checksum)) = bytes.split_last_chunk_mut() {
            *checksum = xxhash_rust::xxh3::xxh3_128(body).to_le_bytes();
        }
        let outcome = open(bytes).and_then(|bundle| {
            drop((bundle.to_string(), bundle.attachment("note"), bundle.entry_points()));
            let tile = move_tile(&hopper, &bundle, 80);
            gather(&ampere, &bundle, [16, 64, 64]).and(gather(&ampere, &bundle, [3, 48, 64])).and(tile)
        });
        *if outcome.is_ok() { &mut launched } else { &mut refused } += 1;
    }
    assert!(refused > 100 && launched > 100, "{refused} were refused, and {launched} launched");
    Ok(())
}
