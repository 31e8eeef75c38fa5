//! Where a model's files come from: a folder, or the Hugging Face Hub.

use anyhow::{Context, Result, ensure};
use hf_hub::{
    HFClientSync, HFError, HFRepositorySync, RepoTypeModel,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::de::DeserializeOwned;
use std::{
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
};

pub enum Source {
    Folder(PathBuf),
    Hub(HFRepositorySync<RepoTypeModel>),
}

impl Source {
    /// A folder if there is one of that name, and else `OWNER/NAME` on the Hub.
    pub fn open(model: &str) -> Result<Self> {
        if Path::new(model).is_dir() {
            return Ok(Self::Folder(model.into()));
        }
        let (owner, name) = model.split_once('/').unwrap_or_default();
        let is_word = |part: &str| part.starts_with(char::is_alphanumeric) && !part.contains('/');
        ensure!(is_word(owner) && is_word(name), "`{model}` is neither a folder nor an OWNER/NAME on the Hub");
        Ok(Self::Hub(HFClientSync::new()?.model(owner, name)))
    }

    /// The file's path, if the model has it.
    pub fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.is_file())),
            Self::Hub(repository) => {
                let progress = Download { name: name.into(), bar: OnceLock::new() };
                match repository.download_file().filename(name).progress(progress).send() {
                    Err(HFError::EntryNotFound { .. }) => Ok(None),
                    path => path.map(Some).with_context(|| format!("cannot download {name} of {}", self.name())),
                }
            }
        }
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        self.find(name)?.with_context(|| format!("{} has no {name}", self.name()))
    }

    /// A JSON file's contents, if the model has it.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parse = |path: PathBuf| {
            serde_json::from_str(&read_text(&path)?).with_context(|| format!("cannot read {}", path.display()))
        };
        self.find(name)?.map(parse).transpose()
    }

    pub fn name(&self) -> String {
        match self {
            Self::Folder(folder) => folder.display().to_string(),
            Self::Hub(repository) => repository.repo_path(),
        }
    }
}

/// A file's text, however an editor has marked its encoding.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "{} is not text in {}", path.display(), encoding.name());
    Ok(text.into_owned())
}

/// A bar that appears once bytes arrive, so that files in the cache show none.
struct Download {
    name: String,
    bar: OnceLock<ProgressBar>,
}

impl Download {
    fn show(&self, done: u64, total: u64) {
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}");
            let bar = ProgressBar::new(total).with_style(style.expect("the template is valid"));
            if bar.is_hidden() {
                eprintln!("downloading {}", self.name);
            }
            bar.with_message(self.name.clone()).with_finish(ProgressFinish::Abandon)
        });
        bar.set_position(done);
    }
}

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) if !files.is_empty() => {
                (files[0].bytes_completed, files[0].total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. }) => {
                (*bytes_completed, *total_bytes)
            }
            _ => return,
        };
        if done < total || self.bar.get().is_some() {
            self.show(done, total);
        }
    }
}
