//! How the time to compile a kernel grows with its size: in the macro, in type checking, in our passes and in LLVM.
//!
//! `cargo bench --bench growth [STATEMENTS]` compares kernels of that size with ones of ten times the size. The first
//! column is the type checking of the same function without the attribute, which the third cannot be below.

use anyhow::{Context, Result};
use biplane_inspect::Run;
use std::{env, fs, path::Path, process::Command};

/// The median kernel of `biplane-ops` has 10, and its largest 55.
const USUAL_STATEMENTS: usize = 10;
/// Each program has this many kernels: all of the usual size, or one that is this many times as large and the rest
/// empty. The two then take long enough to be timed, and as long as each other if the growth is linear.
const TIMES: usize = 10;
/// Each time is the least of this many.
const RUNS: usize = 3;

/// Each kind of kernel, and its statement. `#` is the statement's number.
const KINDS: [(&str, &str); 5] = [
    ("arithmetic", "let v# = sum * 1.5 + x[i + #]; sum = v#.max(sum) - #.0;"),
    ("branches", "if sum > #.0 { sum += x[i + #]; } else if i % 7 == # { out[i] = sum; }"),
    ("loops", "for k in 0..n { sum = sum * 0.5 + x[k + #]; }"),
    ("methods", "sum += Scale(#.0).times(sum).apply(x[i]);"),
    ("iterators", "sum += x.iter().skip(#).take(n).map(|v| scale(*v, sum)).sum::<f32>();"),
];

/// With an argument, the program asks for too much shared memory, which is refused between our passes and LLVM.
const PROGRAM: &str = r#"
use biplane::{block::SharedSlice, prelude::*};

#[device]
fn scale(value: f32, by: f32) -> f32 { value * by }

#[device]
struct Scale(f32);

#[device]
impl Scale {
    fn times(self, by: f32) -> Self { Self(self.0 * by) }
    fn apply(&self, value: f32) -> f32 { self.0 * value }
}

KERNELS
fn main() -> biplane::Result<()> {
    let (device, stops) = (Device::named("sim:sm_90a")?, std::env::args().len() > 1);
    let (x, mut out) = (device.zeros(1 << 16)?, device.zeros(256)?);
    let compile = |call: biplane::Call<'_>| match call.compile_cautious(device.target(), Grid::cover(256)) {
        Err(biplane::Error::SharedMemory { .. }) => Ok(()),
        other => other.map(drop),
    };
    CALLS
    Ok(())
}
"#;
const KERNEL: &str = "
#[kernel]
fn NAME(x: &[f32], out: &mut [f32], n: usize, _scratch: SharedSlice<u8>) {
    let (i, mut sum) = (grid::thread(), x[0]);
    STATEMENTS
    out[i] = sum;
}
";
const CALL: &str = "compile(NAME(&x, &mut out, 5, SharedSlice::new(usize::from(stops) << 20)))?;";

fn main() -> Result<()> {
    let size = env::args().skip(1).find(|argument| argument != "--bench");
    let usual = size.map_or(Ok(USUAL_STATEMENTS), |size| size.parse()).context("usage: growth [STATEMENTS]")?;
    let (folder, stages) = (tempfile::tempdir()?, ["plain Rust", "macro", "type checking", "our passes", "LLVM"]);
    let base = measure(folder.path(), "", &[])?;
    println!(
        "Milliseconds of CPU over an empty kernel's, for {usual} and {} statements. Linear is 10×.",
        TIMES * usual
    );
    println!("{:12}{}", "", stages.map(|stage| format!("{stage:>22}")).concat());
    for (kind, statement) in KINDS {
        let (small, large) =
            (measure(folder.path(), statement, &[usual; TIMES])?, measure(folder.path(), statement, &[TIMES * usual])?);
        let cell = |stage: usize| {
            let [small, large] = [(small[stage] - base[stage]) / TIMES as f64, large[stage] - base[stage]];
            format!("{:>22}", format!("{small:.1}, {large:.0}: {:.1}×", large / small))
        };
        println!("{kind:12}{}", [0, 1, 2, 3, 4].map(cell).concat());
    }
    Ok(())
}

/// The milliseconds of each stage, for kernels with these numbers of statements.
fn measure(folder: &Path, statement: &str, counts: &[usize]) -> Result<[f64; 5]> {
    let (mut kernels, mut calls) = (String::new(), String::new());
    for at in 0..TIMES {
        let (name, numbers) = (format!("grown{at}"), 0..counts.get(at).copied().unwrap_or(0));
        let statements: String = numbers.map(|number| statement.replace('#', &number.to_string()) + "\n").collect();
        kernels += &KERNEL.replace("NAME", &name).replace("STATEMENTS", &statements);
        calls += &CALL.replace("NAME", &name);
    }
    let text = PROGRAM.replace("KERNELS", &kernels).replace("CALLS", &calls);
    let plain = text.split("fn main").next().unwrap_or_default().replace("#[kernel]", "").replace("#[device]", "");
    fs::write(folder.join("grown.rs"), &text)?;
    fs::write(folder.join("plain.rs"), plain + "fn main() {}")?;
    let program = env::current_exe()?;
    let libraries = program.parent().context("the benchmark is not among Cargo's libraries")?;
    let library = newest_biplane(libraries)?;
    let rustc = |file: &str, emit: &str| {
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "-Awarnings", "--emit", emit, "--out-dir"]).arg(folder).arg(folder.join(file));
        rustc.arg("-L").arg(libraries).arg(format!("--extern=biplane={library}"));
        rustc
    };
    let time = |file: &str, emit: &str| milliseconds(&mut rustc(file, emit));
    // For a list of its inputs, rustc stops once macros are expanded.
    let (expanded, checked) = (time("grown.rs", "dep-info")?, time("grown.rs", "metadata")?);
    let plain = time("plain.rs", "metadata")? - time("plain.rs", "dep-info")?;
    rustc("grown.rs", "link").text()?;
    let prepared = milliseconds(Command::new(folder.join("grown")).arg("stop"))?;
    let compiled = milliseconds(&mut Command::new(folder.join("grown")))?;
    Ok([plain, expanded, checked - expanded, prepared, compiled - prepared])
}

fn newest_biplane(libraries: &Path) -> Result<String> {
    let files = fs::read_dir(libraries)?.flatten().map(|file| file.path().display().to_string());
    let builds = files.filter(|path| path.contains("/libbiplane-") && path.ends_with(".rlib"));
    builds.max_by_key(|path| fs::metadata(path).and_then(|file| file.modified()).ok()).context("found no libbiplane")
}

fn milliseconds(command: &mut Command) -> Result<f64> {
    let spent = || {
        // SAFETY: zeros are a valid `rusage`, and the call only fills it.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime]
            .map(|time| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3)
            .iter()
            .sum::<f64>()
    };
    (0..RUNS).try_fold(f64::INFINITY, |least, _| {
        let before = spent();
        command.text()?;
        Ok(least.min(spent() - before))
    })
}
