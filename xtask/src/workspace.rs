//! The checkout and its packages, as cargo describes them.

use anyhow::{Context, Result};
use biplane_inspect::Run;
use serde::Deserialize;
use serde_json::Value;
use std::{
    env,
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

#[derive(Deserialize)]
pub struct Workspace {
    #[serde(rename = "workspace_root")]
    pub root: PathBuf,
    #[serde(rename = "target_directory")]
    pub target: PathBuf,
    pub packages: Vec<Package>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    #[serde(default)]
    pub version: String,
    /// The registries that it may go to, unless that is all.
    pub publish: Option<Vec<String>>,
    pub manifest_path: PathBuf,
    pub dependencies: Vec<Named>,
    pub targets: Vec<Target>,
    metadata: Option<Metadata>,
    #[serde(flatten)]
    pub rest: Value,
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Target {
    pub name: String,
    #[serde(default)]
    pub kind: Vec<String>,
}

#[derive(Deserialize)]
struct Metadata {
    xtask: Option<Marks>,
    #[serde(default)]
    docs: Value,
}

/// `[package.metadata.xtask]`: how a package's programs are run.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Marks {
    pub own_targets: Vec<String>,
    pub simulator_only: Vec<String>,
    pub host_only: Vec<String>,
    /// Whether its suites compile so many kernels that their tests take the targets in turn.
    pub in_turns: bool,
}

impl Package {
    pub fn marks(&self) -> Option<&Marks> {
        self.metadata.as_ref()?.xtask.as_ref()
    }

    /// The features that docs.rs turns on.
    pub fn docs_features(&self) -> Vec<&str> {
        let features = self.metadata.as_ref().and_then(|metadata| metadata.docs["rs"]["features"].as_array());
        features.into_iter().flatten().filter_map(Value::as_str).collect()
    }
}

impl Workspace {
    pub fn find() -> Result<Self> {
        let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).text()?;
        serde_json::from_str(&metadata).context("cannot read the workspace's manifests")
    }

    pub fn cargo(&self) -> Command {
        let mut cargo = cargo();
        cargo.current_dir(&self.root);
        cargo
    }

    pub fn git(&self) -> Command {
        let mut git = command("git");
        git.current_dir(&self.root);
        git
    }

    /// A folder under the target folder, whose contents last between runs.
    pub fn cache(&self, name: &str) -> Result<PathBuf> {
        let folder = self.target.join("xtask").join(name);
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(folder)
    }

    /// An empty folder under the target folder. Its contents stay until the next run, to look at after a failure.
    pub fn scratch(&self, name: &str) -> Result<PathBuf> {
        remove_folder(&self.cache(name)?)?;
        self.cache(name)
    }
}

pub fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other.with_context(|| format!("cannot remove {}", folder.display())),
    }
}

pub fn cargo() -> Command {
    command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// A command without the variables that would make it differ from a user's.
///
/// Those that cargo gave this program make build scripts run again, and those of a git hook point git at the checkout.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    const INHERITED: [&str; 7] = [
        "CARGO_PKG_",
        "CARGO_MANIFEST_",
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "BIPLANE_DEVICE",
        "BIPLANE_DUMP",
    ];
    let mut command = Command::new(program);
    // Checks compile every kernel anew, and leave nothing in the user's cache.
    command.env("BIPLANE_CACHE", "off");
    for (name, _) in env::vars_os() {
        if INHERITED.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command
}
