//! The README's program and the acceptance programs, as a user builds them: in another folder, on a git dependency.

use super::{
    Context, Outcome, Step, TESTED_TARGETS, gather,
    project::{self, Project, file_url},
};
use crate::workspace::{self, Workspace};
use anyhow::{Context as _, Result, ensure};
use biplane_inspect::Run;
use rayon::prelude::*;
use std::{fs, path::PathBuf};

pub(super) const STEP: Step = Step {
    name: "acceptance",
    claim: "the README's and the acceptance programs pass on the six tested targets, in a crate that depends on a git URL",
    run,
};

fn run(context: &Context) -> Result<Outcome> {
    let (repository, commit) = snapshot(&context.workspace)?;
    let dependency = format!("biplane = {{ git = \"{}\", rev = \"{commit}\" }}\n", file_url(&repository));
    let user = Project::of_readme(context, "from-git", &dependency)?;
    let (from, to) = (context.workspace.root.join("conformance/acceptance"), user.folder.join("tests"));
    fs::create_dir(&to)?;
    for entry in fs::read_dir(&from).with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        fs::copy(entry.path(), to.join(entry.file_name()))?;
    }
    let mut programs = project::build(user.cargo("build").args(["--bins", "--test=*"]))?;
    ensure!(!programs.is_empty(), "found no acceptance programs");
    programs.push(user.program("from-git"));

    let jobs: Vec<_> = programs.iter().flat_map(|program| TESTED_TARGETS.map(|target| (program, target))).collect();
    let runs = jobs.par_iter().map(|(program, target)| {
        let printed = workspace::command(program).env("BIPLANE_DEVICE", format!("sim:{target}")).text()?;
        ensure!(!printed.contains("running 0 tests"), "{} has no tests", program.display());
        Ok(())
    });
    gather(runs.collect())?;
    Ok(Outcome::Passed(format!("{} programs on {} targets", programs.len(), TESTED_TARGETS.len())))
}

/// Commits the working tree, uncommitted changes and all, to a repository of its own.
///
/// The same files give the same commit, so cargo keeps one copy of them.
fn snapshot(workspace: &Workspace) -> Result<(PathBuf, String)> {
    let repository = workspace.cache("snapshot.git")?;
    workspace.git().args(["init", "--quiet", "--bare"]).arg(&repository).collect()?;
    let git = |arguments: &[&str]| {
        let mut git = workspace.git();
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", &workspace.root);
        for role in ["AUTHOR", "COMMITTER"] {
            let identity = [("NAME", "xtask"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z")];
            git.envs(identity.map(|(field, value)| (format!("GIT_{role}_{field}"), value)));
        }
        git.args(arguments).text().map(|printed| printed.trim().to_owned())
    };
    git(&["add", "--all"])?;
    let commit = git(&["commit-tree", "--no-gpg-sign", "-m", "Snapshot", &git(&["write-tree"])?])?;
    git(&["update-ref", "HEAD", &commit])?;
    Ok((repository, commit))
}
