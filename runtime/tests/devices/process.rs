//! What depends on the environment, or lasts from one process to the next.

use crate::kernels::*;
use biplane_runtime::{BuildFn, Device, Grid, Result, compile_counts};
use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

/// Stands for a program whose kernel was edited to write `VALUE`. With `ENDLESS`, it compiles until it is killed.
#[test]
#[ignore = "the other tests here run it, in a process of its own"]
fn program() -> Result<()> {
    let number = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let build: BuildFn = |launch, extra| {
        let mut kernel = CONSTANT(launch, &[env::var("VALUE").map_or(Ok(1), |text| text.parse::<u64>())? + extra[0]])?;
        kernel.name = "wri/tes é".into();
        kernel.fast_math = env::var_os("FAST").is_some();
        Ok(kernel)
    };
    let device = Device::open()?;
    let mut out = device.zeros(1)?;
    for extra in 0..if env::var_os("ENDLESS").is_some() { 10_000 } else { number("VARIANTS", 1) } {
        device.launch(Grid::new(1, number("BLOCK", 32)), writing("writes", build, extra, &mut out))?;
        assert_eq!(out.to_vec()?, [number("VALUE", 1) + extra]);
    }
    if env::var_os("OTHERS").is_some() {
        let fault = device.launch(Grid::new(2, 32), rotate(999, &mut out)).and_then(|()| device.sync());
        crate::assert_error(fault, &["src/kernels.rs:12", "the index is 999"]);
        crate::assert_error(device.launch(Grid::new(1 << 20, 32), rotate(999, &mut out)), &["resident"]);
    }
    let counts = compile_counts();
    println!("compiled {}, found {}.", counts.compiled, counts.from_disk);
    Ok(())
}

fn command(cache: &Path, variables: &[(&str, &OsStr)]) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["process::program", "--exact", "--ignored", "--nocapture"]).env_remove("BIPLANE_DUMP");
    command.env("BIPLANE_DEVICE", "sim:sm_80").env("BIPLANE_CACHE", cache).envs(variables.iter().copied());
    command
}

#[track_caller]
fn expect(cache: &Path, variables: &[(&str, &str)], part: &str) {
    let variables: Vec<_> = variables.iter().map(|&(name, value)| (name, value.as_ref())).collect();
    let output = command(cache, &variables).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains(part), "no `{part}` in: {text}");
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let entries = entries.filter(|path| !path.ends_with("tally"));
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn a_second_process_compiles_only_what_has_changed() {
    let cache = tempfile::tempdir().unwrap();
    let changes = [("VALUE", "1"), ("VALUE", "2"), ("BLOCK", "64"), ("FAST", "1"), ("BIPLANE_DEVICE", "sim:gfx942")];
    for outcome in ["compiled 1, found 0.", "compiled 0, found 1."] {
        changes.iter().for_each(|&change| expect(cache.path(), &[change], outcome));
    }
}

#[test]
fn a_cached_kernel_keeps_its_messages_and_its_need_to_be_resident() {
    let cache = tempfile::tempdir().unwrap();
    expect(cache.path(), &[("OTHERS", "1")], "compiled 2, found 0.");
    expect(cache.path(), &[("OTHERS", "1")], "compiled 0, found 2.");
}

#[test]
fn a_damaged_entry_costs_one_compilation() {
    let cache = tempfile::tempdir().unwrap();
    expect(cache.path(), &[("VALUE", "2")], "compiled 1,");
    let entry = files(cache.path()).pop().unwrap();
    let another_kernel = fs::read(&entry).unwrap();
    fs::remove_file(entry).unwrap();
    expect(cache.path(), &[], "compiled 1,");
    let entry = files(cache.path()).pop().unwrap();
    let good = fs::read(&entry).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for damaged in [&[][..], &good[..good.len() - 1], &flipped, &another_kernel] {
        fs::write(&entry, damaged).unwrap();
        expect(cache.path(), &[], "compiled 1, found 0.");
    }
    expect(cache.path(), &[], "compiled 0, found 1.");
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_compilations() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a file");
    fs::write(&file, "kept").unwrap();
    for cache in [&file, Path::new("off")].repeat(2) {
        expect(cache, &[], "compiled 1, found 0.");
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "kept");
    assert!(!Path::new("off").exists());
    expect(folder.path(), &[("BIPLANE_CACHE_BYTES", "lots")], "BIPLANE_CACHE_BYTES is `lots`");
}

#[test]
fn the_cache_keeps_to_its_size_and_to_its_own_files() {
    let cache = tempfile::tempdir().unwrap();
    expect(cache.path(), &[], "compiled 1,");
    let entry = files(cache.path()).pop().unwrap();
    let limit = 24 * fs::metadata(&entry).unwrap().len();
    let strangers = (0..16).map(|shard| entry.parent().unwrap().with_file_name(format!("{shard:x}")).join("notes.txt"));
    for stranger in strangers.clone() {
        fs::create_dir_all(stranger.parent().unwrap()).and_then(|()| fs::write(stranger, "")).unwrap();
    }
    expect(cache.path(), &[("VARIANTS", "30"), ("BIPLANE_CACHE_BYTES", &limit.to_string())], "compiled 29,");
    let bytes: u64 = files(cache.path()).iter().map(|file| fs::metadata(file).unwrap().len()).sum();
    assert!((limit / 8..=limit).contains(&bytes), "{bytes} of {limit}");
    assert!(strangers.into_iter().all(|stranger| stranger.exists()));
}

#[test]
fn a_cache_that_lost_its_tallies_or_was_made_smaller_still_keeps_to_its_size() {
    for loses_tallies in [false, true] {
        let cache = tempfile::tempdir().unwrap();
        expect(cache.path(), &[], "compiled 1,");
        let entry = files(cache.path()).pop().unwrap();
        let (size, old) = (fs::metadata(&entry).unwrap().len(), entry.with_file_name("0".repeat(32)));
        if loses_tallies {
            fs::remove_file(entry.with_file_name("tally")).unwrap();
        }
        fs::rename(&entry, &old).unwrap();
        expect(cache.path(), &[("BIPLANE_CACHE_BYTES", &(16 * (size + size / 2)).to_string())], "compiled 1,");
        assert_eq!(files(cache.path()), [entry]);
    }
}

#[test]
fn processes_that_are_killed_while_they_share_a_cache_harm_no_later_run() {
    let cache = tempfile::tempdir().unwrap();
    let start = || command(cache.path(), &[("ENDLESS", "1".as_ref())]).stdout(Stdio::null()).spawn().unwrap();
    let (writers, began) = ([start(), start()], Instant::now());
    while files(cache.path()).len() < 4 && began.elapsed() < Duration::from_secs(120) {
        thread::sleep(Duration::from_millis(1));
    }
    for mut writer in writers {
        writer.kill().and_then(|()| writer.wait()).unwrap();
    }
    // What a kill leaves at the worst moment, however the timing fell here.
    let entry = files(cache.path()).pop().unwrap();
    fs::write(entry.with_extension("1-0.part"), "half").unwrap();
    expect(cache.path(), &[("VARIANTS", "6")], "test result: ok");
    expect(cache.path(), &[("VARIANTS", "6")], "compiled 0, found 6.");
}

#[test]
fn a_dump_has_every_stage_even_of_a_cached_kernel() {
    let (cache, dumps) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    expect(cache.path(), &[], "compiled 1,");
    for (target, object) in [("sm_80", "ptx"), ("gfx942", "hsaco")] {
        let (folder, device) = (dumps.path().join(target).join("new é"), format!("sim:{target}"));
        expect(cache.path(), &[("BIPLANE_DUMP", folder.to_str().unwrap()), ("BIPLANE_DEVICE", &device)], "compiled 1,");
        let found = files(&folder);
        assert_eq!(found.len(), 4, "{found:?}");
        for extension in ["ir", "ll", "layout", object] {
            let file = found.iter().find(|file| file.extension().unwrap() == extension).unwrap();
            assert!(file.file_name().unwrap().to_str().unwrap().starts_with(&format!("wri_tes__.{target}.")));
        }
    }
    let file = files(dumps.path()).pop().unwrap();
    expect(cache.path(), &[("BIPLANE_DUMP", file.to_str().unwrap())], "that BIPLANE_DUMP names");
}
