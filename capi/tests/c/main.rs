//! The header, and `program.c` against the library.

// The library's own copy has no way to be made to panic.
#[allow(dead_code)]
#[path = "../../src/boundary.rs"]
mod boundary;

use biplane::{Result, bundle::Recipe, prelude::*};
use biplane_stand_in::StandIn;
use boundary::{BiplaneStatus, biplane_last_error, guard};
use std::{
    env,
    ffi::CStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

fn own(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} ended with {}:\n{said}", output.status);
    said
}

#[test]
fn the_header_is_not_stale() {
    let (config, mut generated) = (cbindgen::Config::from_file(own("cbindgen.toml")).unwrap(), Vec::new());
    cbindgen::Builder::new().with_config(config).with_src(own("src/lib.rs")).generate().unwrap().write(&mut generated);
    if env::var_os("BIPLANE_WRITE_HEADER").is_some() {
        fs::write(own("include/biplane.h"), &generated).unwrap();
    }
    let is_fresh = fs::read(own("include/biplane.h")).unwrap() == generated;
    assert!(is_fresh, "include/biplane.h is stale; run this test with BIPLANE_WRITE_HEADER=1");
    run(Command::new("c++").args(["-fsyntax-only", "-xc++", "-Wall", "-Werror"]).arg(own("include/biplane.h")));
}

#[test]
fn a_panic_becomes_a_status_in_every_function() {
    assert_eq!(guard(|| panic!("no {}", "luck\0")), BiplaneStatus::Panic);
    // SAFETY: it gives a string, which no later failure has replaced.
    assert_eq!(unsafe { CStr::from_ptr(biplane_last_error()) }, c"Biplane panicked: no luck\\0");
    assert_eq!(guard(|| std::panic::panic_any(3)), BiplaneStatus::Panic);

    let sources = fs::read_dir(own("src")).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let (sources, program) = (String::from_iter(sources), fs::read_to_string(own("tests/c/program.c")).unwrap());
    let mut unguarded = Vec::new();
    for function in sources.split("extern \"C\" fn ").skip(1) {
        let (name, body) = (function.split_once('(').unwrap().0, function.split_once("{\n").unwrap().1);
        let first = body.lines().map(str::trim).find(|line| !line.starts_with("//")).unwrap();
        unguarded.extend((!first.starts_with("guard(")).then_some(name));
        assert!(program.contains(&format!("{name}(")), "program.c does not call {name}");
    }
    assert_eq!(unguarded, ["biplane_last_error"]);
}

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = grid::thread();
    if i < y.len() {
        y[i] += a * x[i];
    }
}

#[kernel]
fn widen(signed: (i8, i16, i32, i64), others: (bool, u16, u32, usize), floats: (f16, bf16, f64), out: &mut [f64]) {
    let ((a, b, c, d), (e, f, g, h)) = (signed, others);
    let whole = [a as f64, b as f64, c as f64, d as f64, e as u8 as f64, f as f64, g as f64, h as f64];
    for (out, number) in out.iter_mut().zip(whole) {
        *out = number;
    }
    (out[8], out[9], out[10]) = (floats.0.to_f32() as f64, floats.1.to_f32() as f64, floats.2);
}

/// The bundle and the program stay in Cargo's folder for tests' files, to be taken to a card.
#[test]
fn the_c_program_passes() -> Result<()> {
    let [bundle, program] = ["c.bundle", "c-program"].map(|name| Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
    let mut recipe = Recipe::new(["sm_90a", "gfx942"])?.for_simulator();
    recipe.list(|device| {
        device.launch(Grid::cover(1024), saxpy(0.0, &device.alloc(1024)?, &mut device.alloc(1024)?))?;
        device
            .launch(Grid::new(1, 1), widen((0, 0, 0, 0), (false, 0, 0, 0), Default::default(), &mut device.alloc(11)?))
    })?;
    fs::write(&bundle, recipe.build()?.bundle.bytes()).unwrap();

    // Cargo builds the library beside this test.
    let libraries = env::current_exe().unwrap().with_file_name("");
    let mut cc = Command::new("cc");
    cc.args(["-std=c99", "-Wall", "-Wextra", "-Werror", "-I"]).args([own("include"), own("tests/c/program.c")]);
    run(cc.arg("-o").arg(&program).arg("-L").arg(&libraries).args(["-lbiplane_capi", "-ldl"]));

    let drivers = ["BIPLANE_CUDA_DRIVER", "BIPLANE_HIP_DRIVER"].map(|variable| (variable, StandIn::built()));
    for (device, results) in
        [("sim:sm_90a", "checked"), ("sim:gfx942", "checked"), ("cuda:0", "none"), ("hip:0", "none")]
    {
        let mut program = Command::new(&program);
        let said = run(program.arg(&bundle).arg(device).env("LD_LIBRARY_PATH", &libraries).envs(drivers.clone()));
        assert!(said.ends_with(&format!("passed on {device}; results: {results}\n")), "{said}");
    }
    Ok(())
}
