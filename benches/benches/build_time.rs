//! What the README's program costs to build in debug, beside the same program on CubeCL.
//!
//! `cargo xtask bench build_time [--no-peers]` makes a new crate for each, outside the checkout, with cargo's defaults.

use anyhow::{Context, Result, bail, ensure};
use biplane_benches::{cpu, report};
use biplane_inspect::Run;
use serde::Serialize;
use std::{collections::BTreeSet, env, fs, path::Path, process::Command};

const PEER_PROGRAM: &str = include_str!("../peers/saxpy_cubecl.rs");
/// Both kernels have this, and each edit adds a number to it.
const TERM: &str = "a * x[i]";
const EDITS: usize = 5;

const MOST_CRATES: usize = 50;
const CLEAN_SHARE: f64 = 0.25;
const REBUILD_SHARE: f64 = 0.5;

#[derive(Serialize)]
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
    println!("{:10}{:>8}{:>10}{:>10}", "", "crates", "clean", "rebuild");
    let ours = measure("Biplane", &format!("biplane = {{ path = {:?} }}", root.join("biplane")), program)?;
    let mut aims = vec![("crates", ours.crates as f64, MOST_CRATES as f64)];
    if with_peer {
        // With no runtime, this is less than any program that can launch. The aims are shares of it.
        let theirs = measure("CubeCL", &cubecl(&[]), PEER_PROGRAM)?;
        aims.push(("share of CubeCL's clean build", ours.clean_seconds / theirs.clean_seconds, CLEAN_SHARE));
        aims.push(("share of CubeCL's rebuild", ours.rebuild_seconds / theirs.rebuild_seconds, REBUILD_SHARE));
    }
    for (what, got, most) in aims {
        let verdict = if got <= most { "met" } else { "MISSED" };
        println!("{what}: {}; the aim of at most {most} is {verdict}", (got * 1e3).round() / 1e3);
    }
    if with_peer {
        // Its other runtimes for Linux download an LLVM as they build.
        let theirs = measure("with wgpu", &cubecl(&["wgpu"]), PEER_PROGRAM)?;
        let (clean, rebuild) =
            (ours.clean_seconds / theirs.clean_seconds, ours.rebuild_seconds / theirs.rebuild_seconds);
        println!("shares of a CubeCL program that can launch: {clean:.3} clean, {rebuild:.3} for a rebuild");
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
    let rebuild_seconds = report::median(rebuilds.collect::<Result<Vec<_>>>()?);

    println!("{name:10}{:8}{clean_seconds:10.1}{rebuild_seconds:10.2}", crates.len());
    let cost = Cost { crates: crates.len(), clean_seconds, rebuild_seconds };
    report::record(&serde_json::json!({ "build": name, "cost": cost }))?;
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
