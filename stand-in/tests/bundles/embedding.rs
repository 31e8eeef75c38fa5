//! What a build script does, each time in a process of its own with the variables that cargo sets.

use crate::{kernels::list_saxpy, recipe};
use biplane::{Result, bundle::Recipe};
use std::{env, fs, path::Path, process::Command};

fn listed(target: &str) -> Result<Recipe> {
    let mut recipe = recipe(&[target])?;
    recipe.list(list_saxpy).map(|()| recipe)
}

#[test]
#[ignore = "the other test here runs it, in a process of its own"]
fn build_script() -> Result<()> {
    let recipe = listed(&env::var("CHIP").unwrap())?;
    env::var_os("BUILT").map_or_else(|| recipe.embed(), |file| recipe.embed_file(file))
}

/// Whether it succeeded, and what it printed. Embedding a file must need no LLVM.
fn run_script(out: Option<&Path>, chip: &str, built: Option<&Path>) -> (bool, String) {
    let mut script = Command::new(env::current_exe().unwrap());
    script.args(["--ignored", "--exact", "--nocapture", "embedding::build_script"]).env_remove("OUT_DIR");
    script.env("CHIP", chip).envs(out.map(|out| ("OUT_DIR", out)));
    script.envs(built.into_iter().flat_map(|file| [("BUILT", file), ("BIPLANE_LLVM", Path::new("/no/such/llvm"))]));
    let output = script.output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn a_file_is_embedded_only_while_it_is_whole_and_fresh() {
    let folder = tempfile::tempdir().unwrap();
    let (out, [embedded, file]) =
        (Some(folder.path()), ["biplane.bundle", "built"].map(|name| folder.path().join(name)));
    let (passed, said) = run_script(out, "sm_80", None);
    assert!(passed && said.contains("cargo::rerun-if-env-changed=BIPLANE_PTXAS"), "{said}");
    fs::rename(&embedded, &file).unwrap();
    let (whole, watch) = (fs::read(&file).unwrap(), format!("cargo::rerun-if-changed={}\n", file.display()));

    let cut = &whole[..whole.len() - 1];
    for (out, chip, bytes, words) in [
        (out, "sm_86", &whole[..], "is stale"),
        (out, "sm_80", cut, "cut short"),
        (None, "sm_80", &whole, "OUT_DIR is not set"),
    ] {
        fs::write(&file, bytes).unwrap();
        let (passed, said) = run_script(out, chip, Some(&file));
        assert!(!passed && said.contains(words) && said.contains(&watch) && !embedded.exists(), "{said}");
    }
    let (passed, said) = run_script(out, "sm_80", Some(&file));
    assert!(passed && said.contains(&watch) && fs::read(&embedded).unwrap() == whole, "{said}");
}
