//! A run of the archive's files, compressed on its own.

use super::{FOLDER, Purpose, Toolchain};
use anyhow::Result;
use biplane_inspect::Run;
use std::{
    fs::{self, File},
    path::Path,
    process::Command,
};
use tempfile::NamedTempFile;

/// The zeros that end a tar file.
const TAR_END_BYTES: u64 = 1024;

pub(super) struct Part<'a> {
    tar: tar::Builder<NamedTempFile>,
    toolchain: &'a Toolchain,
    xz: &'a Path,
    purpose: Purpose,
}

impl<'a> Part<'a> {
    pub(super) fn new(toolchain: &'a Toolchain, xz: &'a Path, purpose: Purpose) -> Result<Self> {
        Ok(Self { tar: tar::Builder::new(NamedTempFile::new()?), toolchain, xz, purpose })
    }

    /// Adds a program or library without its symbols. GNU's `strip` would corrupt the toolchain's LLVM.
    pub(super) fn add_program(&mut self, name: &str, source: &Path) -> Result<()> {
        let stripped = NamedTempFile::new()?.into_temp_path();
        let mut objcopy = Command::new(&self.toolchain.objcopy);
        objcopy.env("LD_LIBRARY_PATH", self.toolchain.llvm.with_file_name(""));
        objcopy.arg("--strip-all").arg(source).arg(&stripped).collect()?;
        self.add(name, &fs::read(&stripped)?, 0o755)
    }

    pub(super) fn add_text(&mut self, name: &str, text: &str) -> Result<()> {
        self.add(name, text.as_bytes(), if text.starts_with("#!") { 0o755 } else { 0o644 })
    }

    fn add(&mut self, name: &str, contents: &[u8], mode: u32) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(std::time::UNIX_EPOCH.elapsed()?.as_secs());
        Ok(self.tar.append_data(&mut header, Path::new(FOLDER).join(name), contents)?)
    }

    pub(super) fn compress_as_last(self, output: &Path) -> Result<()> {
        // The programs share most of their code, so the window spans several.
        self.compress(0, "--lzma2=preset=5,dict=128MiB,pb=0", output)
    }

    /// Leaves the tar file open, so that another part can follow.
    pub(super) fn compress_for_joining(self, output: &Path) -> Result<()> {
        // The library has two copies of its hot functions, far apart.
        self.compress(TAR_END_BYTES, "--lzma2=preset=6,dict=128MiB,pb=0", output)
    }

    fn compress(self, cut_bytes: u64, level: &str, output: &Path) -> Result<()> {
        let tar = self.tar.into_inner()?;
        tar.as_file().set_len(tar.as_file().metadata()?.len() - cut_bytes)?;
        let level = if self.purpose == Purpose::Trial { "--lzma2=preset=0" } else { level };
        let mut xz = Command::new(self.xz);
        xz.args(["--threads=1", "--x86", level]).stdin(tar.reopen()?).stdout(File::create(output)?).aloud()
    }
}
