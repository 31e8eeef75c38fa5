//! `cargo xtask pack`: one archive that checks and times everything on a machine with a driver and Python.

mod libraries;
mod llvm;
mod part;

use crate::{
    programs::{Kind, Programs, Reach},
    tools,
    workspace::Workspace,
};
use anyhow::{Context, Result, ensure};
use biplane_inspect::Run;
use part::Part;
use serde_json::json;
use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
};

/// The folder that the archive unpacks to.
pub const FOLDER: &str = "biplane-card";
const MAX_BYTES: u64 = 55_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The examples and benchmarks are release builds, and the archive keeps to its size.
    Card,
    /// Only to see that it works: debug builds, compressed in a hurry.
    Trial,
}

pub fn run(workspace: &Workspace, output: Option<PathBuf>) -> Result<()> {
    let output = output.unwrap_or_else(|| workspace.target.join(format!("{FOLDER}.tar.xz")));
    let bytes = write(workspace, &Programs::build_for_timing(workspace)?, Purpose::Card, &output)?;
    println!("wrote {} ({:.1} MB)", output.display(), bytes as f64 / 1e6);
    println!("unpack it with `python3 -m tarfile -e ARCHIVE`, then run `python3 {FOLDER}/run.py`");
    Ok(())
}

pub fn sysroot() -> Result<PathBuf> {
    Ok(Command::new("rustc").args(["--print", "sysroot"]).text()?.trim_end().into())
}

/// Gives the archive's size.
pub fn write(workspace: &Workspace, programs: &Programs, purpose: Purpose, output: &Path) -> Result<u64> {
    let toolchain = Toolchain::find()?;
    let xz = tools::XZ.install(workspace)?.join("bin/xz");
    let new_part = || Part::new(&toolchain, &xz, purpose);

    let (mut own, mut listed) = (new_part()?, Vec::new());
    let probe = programs.named(Kind::Bin, "probe")?;
    let packed = [Kind::Test, Kind::Example, Kind::Bench].into_iter().flat_map(|kind| programs.of(kind));
    let mut sources = vec![&toolchain.llvm];
    for program in packed.filter(|program| matches!(program.reach, Reach::Device | Reach::OwnTargets)).chain([probe]) {
        let path = format!("bin/{:?}-{}", program.kind, program.label()).to_lowercase();
        own.add_program(&path, &program.path)?;
        listed.push(json!({ "kind": program.kind, "name": program.label(), "path": path }));
        sources.push(&program.path);
    }
    // Some tests compile for AMD, whatever the card.
    own.add_program("lib/rust-lld", &toolchain.lld)?;
    sources.push(&toolchain.lld);
    let llvm_name = toolchain.llvm.file_name().context("LLVM has no name")?.to_string_lossy();
    let manifest = json!({
        "commit": commit(workspace),
        "rustc": Command::new("rustc").arg("--version").text()?.trim_end(),
        "optimized": purpose == Purpose::Card,
        "machine": std::env::consts::ARCH,
        "glibc": libraries::oldest_glibc(&sources, &llvm_name)?,
        "llvm": format!("lib/{llvm_name}"),
        "programs": listed,
    });
    own.add_text("manifest.json", &serde_json::to_string_pretty(&manifest)?)?;
    own.add_text("run.py", &fs::read_to_string(workspace.root.join("xtask/archive/run.py"))?)?;

    // Both formats allow joining, so LLVM, which takes minutes to compress, is a part that is kept.
    let cache = workspace.cache("pack")?;
    let form = if purpose == Purpose::Card { "trimmed" } else { "trial" };
    let (llvm_part, own_part) =
        (cache.join(format!("{llvm_name}.{form}.xz")), tempfile::NamedTempFile::new_in(&cache)?);
    let compress_llvm = || -> Result<()> {
        if !llvm_part.exists() {
            eprintln!("compressing {llvm_name}");
            let (mut part, mut library) = (new_part()?, fs::read(&toolchain.llvm)?);
            let trimmed = tempfile::NamedTempFile::new_in(&cache)?;
            llvm::zero_unused(&mut library).with_context(|| format!("cannot read {llvm_name}"))?;
            fs::write(&trimmed, library)?;
            part.add_program(&format!("lib/{llvm_name}"), trimmed.path())?;
            let unfinished = tempfile::NamedTempFile::new_in(&cache)?;
            part.compress_for_joining(unfinished.path())?;
            unfinished.persist(&llvm_part)?;
        }
        Ok(())
    };
    let (llvm_done, own_done) = rayon::join(compress_llvm, || own.compress_as_last(own_part.path()));
    llvm_done.and(own_done)?;

    let [llvm_bytes, own_bytes] = [fs::metadata(&llvm_part)?.len(), fs::metadata(own_part.path())?.len()];
    let fits = llvm_bytes + own_bytes < MAX_BYTES || purpose == Purpose::Trial;
    ensure!(fits, "{llvm_bytes} bytes of LLVM and {own_bytes} others exceed {MAX_BYTES}");
    let mut archive = File::create(output).with_context(|| format!("cannot write {}", output.display()))?;
    for part in [&llvm_part, own_part.path()] {
        io::copy(&mut File::open(part)?, &mut archive)?;
    }
    Ok(llvm_bytes + own_bytes)
}

fn commit(workspace: &Workspace) -> String {
    let git = |arguments: &[&str]| workspace.git().args(arguments).text().ok();
    let changed = git(&["status", "--porcelain"]).is_some_and(|changes| !changes.is_empty());
    let head = git(&["rev-parse", "HEAD"]).unwrap_or_else(|| "unknown".into());
    format!("{}{}", head.trim_end(), if changed { "-modified" } else { "" })
}

/// What the archive takes from the Rust toolchain.
struct Toolchain {
    llvm: PathBuf,
    lld: PathBuf,
    objcopy: PathBuf,
}

impl Toolchain {
    fn find() -> Result<Self> {
        let lib = sysroot()?.join("lib");
        let mut files = fs::read_dir(&lib)?.flatten();
        let llvm = files.find(|file| file.file_name().as_encoded_bytes().starts_with(b"libLLVM.so."));
        let llvm = llvm.with_context(|| format!("{} has no LLVM; use a toolchain from rustup", lib.display()))?.path();
        let host = Command::new("rustc").args(["--print", "host-tuple"]).text()?;
        let bin = lib.join("rustlib").join(host.trim_end()).join("bin");
        Ok(Self { llvm, lld: bin.join("rust-lld"), objcopy: bin.join("rust-objcopy") })
    }
}
