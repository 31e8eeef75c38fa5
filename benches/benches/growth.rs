//! How rustc's time for a kernel grows with its size: in the macro, and in type checking. `scale` has the later stages.
//!
//! `cargo xtask bench growth [STATEMENTS]` compares ten kernels of that size with one of ten times the size and nine
//! empty ones, which take as long if the growth is linear. The first column is the type checking of the same function
//! without the attribute, which the third cannot be below.

use anyhow::{Context, Result};
use biplane_benches::cpu;
use biplane_report::growth::{self, TIMES};
use std::{env, fs, path::Path, process::Command};

/// The median kernel of `biplane-ops` has 10, and its largest 55.
const USUAL_STATEMENTS: usize = 10;
const STAGES: [&str; 3] = ["The same as plain Rust", "Expanding the macro", "Type checking its output"];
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

const PROGRAM: &str = "
use biplane::prelude::*;

#[device]
fn scale(value: f32, by: f32) -> f32 { value * by }

#[device]
struct Scale(f32);

#[device]
impl Scale {
    fn times(self, by: f32) -> Self { Self(self.0 * by) }
    fn apply(&self, value: f32) -> f32 { self.0 * value }
}

fn main() {}
";
const KERNEL: &str = "
#[kernel]
fn NAME(x: &[f32], out: &mut [f32], n: usize) {
    let (i, mut sum) = (grid::thread(), x[0]);
    STATEMENTS
    out[i] = sum;
}
";

fn main() -> Result<()> {
    let size = env::args().skip(1).find(|argument| argument != "--bench");
    let usual = size.map_or(Ok(USUAL_STATEMENTS), |size| size.parse()).context("usage: growth [STATEMENTS]")?;
    let folder = tempfile::tempdir()?;
    let base = measure(folder.path(), "", &[])?;
    println!(
        "Milliseconds of CPU over an empty kernel's, for {usual} and {} statements. Linear is 10×.",
        TIMES * usual
    );
    println!("{:12}{}", "", STAGES.map(|stage| format!("{stage:>30}")).concat());
    let mut worst = [(0.0, ""); STAGES.len()];
    for (kind, statement) in KINDS {
        let (small, large) =
            (measure(folder.path(), statement, &[usual; TIMES])?, measure(folder.path(), statement, &[TIMES * usual])?);
        print!("{kind:12}");
        for (stage, worst) in worst.iter_mut().enumerate() {
            let [small, large] = [(small[stage] - base[stage]) / TIMES as f64, large[stage] - base[stage]];
            *worst = if large / small > worst.0 { (large / small, kind) } else { *worst };
            print!("{:>30}", format!("{small:.1}, {large:.0}: {:.1}×", large / small));
        }
        println!();
    }
    let mut ours = STAGES.iter().zip(worst).skip(1);
    ours.try_for_each(|(stage, (grows, kind))| growth::aim(stage, kind, grows).record().map(drop))
}

/// The milliseconds of each stage, for kernels with these numbers of statements.
fn measure(folder: &Path, statement: &str, counts: &[usize]) -> Result<[f64; STAGES.len()]> {
    let mut text = String::from(PROGRAM);
    for at in 0..TIMES {
        let numbers = 0..counts.get(at).copied().unwrap_or(0);
        let statements: String = numbers.map(|number| statement.replace('#', &number.to_string()) + "\n").collect();
        text += &KERNEL.replace("NAME", &format!("grown{at}")).replace("STATEMENTS", &statements);
    }
    fs::write(folder.join("grown.rs"), &text)?;
    fs::write(folder.join("plain.rs"), text.replace("#[kernel]", "").replace("#[device]", ""))?;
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
    Ok([plain, expanded, checked - expanded])
}

fn newest_biplane(libraries: &Path) -> Result<String> {
    let files = fs::read_dir(libraries)?.flatten().map(|file| file.path().display().to_string());
    let builds = files.filter(|path| path.contains("/libbiplane-") && path.ends_with(".rlib"));
    builds.max_by_key(|path| fs::metadata(path).and_then(|file| file.modified()).ok()).context("found no libbiplane")
}

fn milliseconds(command: &mut Command) -> Result<f64> {
    (0..RUNS).try_fold(f64::INFINITY, |least, _| Ok(least.min(1e3 * cpu::seconds(command)?)))
}
