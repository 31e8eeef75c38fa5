//! What the README's program costs to build in debug, beside the same program on CubeCL.
//!
//! `cargo xtask bench build_time [--no-peers]` makes a new crate for each, outside the checkout, with cargo's defaults.

use anyhow::{Context, Result, bail, ensure};
use biplane_benches::cpu;
use biplane_inspect::Run;
use biplane_report::{Aim, median, record};
use serde::Serialize;
use std::{collections::BTreeSet, env, fs, path::Path, process::Command};

const PEER_PROGRAM: &str = include_str!("../peers/saxpy_cubecl.rs");
/// With no runtime it cannot launch. Its runtimes for Linux other than wgpu download an LLVM as they build.
const PEERS: [(&str, &[&str]); 2] = [("CubeCL with no runtime", &[]), ("CubeCL with wgpu", &["wgpu"])];
/// Both kernels have this, and each edit adds a number to it.
const TERM: &str = "a * x[i]";
const EDITS: usize = 5;

const MOST_CRATES: f64 = 50.0;
const CLEAN_SHARE: f64 = 0.25;
const REBUILD_SHARE: f64 = 0.5;

#[derive(Clone, Copy, Serialize)]
struct Cost {
    crates: usize,
    clean_seconds: f64,
    rebuild_seconds: f64,
}

fn main() -> Result<()> {
    let with_peer = match &env::args().skip(1).filter(|argument| argument != "--bench").collect::<Vec<_>>()[..] {
        [] => true,
        [flag] if flag == "--no-peers" => false,
        _ => bail!("usage: build_time [--no-peers]"),
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    let readme = fs::read_to_string(root.join("README.md"))?;
    let program = readme.split("```").find_map(|part| part.strip_prefix("rust")).context("the README has no Rust")?;

    println!("Seconds of CPU in a debug build. A rebuild is the median of {EDITS} edits of the kernel.");
    println!("{:24}{:>8}{:>10}{:>10}", "", "crates", "clean", "rebuild");
    let ours = measure("Biplane", &format!("biplane = {{ path = {:?} }}", root.join("biplane")), program)?;
    let mut aims = vec![Aim::at_most("Crates in a one-kernel program", ours.crates as f64, MOST_CRATES, "")];
    for (peer, runtimes) in PEERS {
        let theirs = with_peer.then(|| measure(peer, &cubecl(runtimes), PEER_PROGRAM)).transpose()?;
        let [clean, rebuild] = [theirs.map(|cost| cost.clean_seconds), theirs.map(|cost| cost.rebuild_seconds)];
        aims.push(Aim::share("Its clean build", ours.clean_seconds, (peer, clean), CLEAN_SHARE, "s"));
        aims.push(Aim::share("Its rebuild", ours.rebuild_seconds, (peer, rebuild), REBUILD_SHARE, "s"));
    }
    for aim in aims {
        println!("{}: {} {}; {}: {}", aim.work, aim.ours, aim.peer, aim.wanted, aim.status);
        aim.record()?;
    }
    Ok(())
}

/// The dependency, without its database for caches.
fn cubecl(runtimes: &[&str]) -> String {
    let features = [&["std", "stdlib"], runtimes].concat();
    format!("cubecl = {{ version = \"=0.11.4\", default-features = false, features = {features:?} }}")
}

fn measure(name: &str, dependency: &str, program: &str) -> Result<Cost> {
    ensure!(program.contains(TERM), "the program on {name} has no `{TERM}` to edit");
    let folder = tempfile::tempdir()?;
    let (folder, source) = (folder.path(), folder.path().join("src/main.rs"));
    // Cargo builds what comes from a registry or from git without incremental state, and so should a path here.
    let manifest = format!(
        "[package]\nname = \"saxpy\"\nedition = \"2024\"\n[workspace]\n[dependencies]\n{dependency}\n\
         [profile.dev.package.\"*\"]\nincremental = false\n"
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::create_dir(folder.join("src"))?;
    fs::write(&source, program)?;

    // This also downloads them, which is not timed.
    let tree = cargo(folder, "tree").args(["--edges=normal,build", "--prefix=none"]).text()?;
    let crates: BTreeSet<Vec<_>> = tree.lines().skip(1).map(|line| line.split(' ').take(2).collect()).collect();
    let build = || cpu::seconds(cargo(folder, "build").arg("--frozen"));
    let clean_seconds = build()?;
    let rebuilds = (1..=EDITS).map(|edit| {
        fs::write(&source, program.replace(TERM, &format!("{TERM} + {edit}.0")))?;
        build()
    });
    let rebuild_seconds = median(rebuilds.collect::<Result<Vec<_>>>()?);

    println!("{name:24}{:8}{clean_seconds:10.1}{rebuild_seconds:10.2}", crates.len());
    let cost = Cost { crates: crates.len(), clean_seconds, rebuild_seconds };
    record(&serde_json::json!({ "build": name, "cost": cost }))?;
    Ok(cost)
}

/// Without the variables that change how it builds, or that would lend it an earlier build's work.
fn cargo(folder: &Path, verb: &str) -> Command {
    const UNWANTED: [&str; 6] =
        ["CARGO_BUILD_", "CARGO_PROFILE_", "CARGO_TARGET_", "RUSTC_", "RUSTFLAGS", "CARGO_INCREMENTAL"];
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os() {
        if UNWANTED.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(folder).env_remove("CI").arg(verb);
    cargo
}
