//! Finds and runs lld, which turns LLVM's object into one that the driver loads.

use crate::{
    error::{Error, Result},
    library,
};
use libc::Elf64_Ehdr;
use std::{
    env, fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread,
};

const NAMES: [&str; 3] = ["rust-lld", "ld.lld", "lld"];

/// A running linker that waits for its input. Starting takes most of its time, so it starts while LLVM works.
pub(super) struct Linker {
    path: PathBuf,
    /// `None` once it has ended.
    process: Option<Child>,
}

impl Linker {
    pub fn start() -> Result<Self> {
        let llvm = crate::load()?;
        let folder = llvm.path().parent().unwrap_or(Path::new("."));
        Self::start_at(find(folder, llvm.version().major).ok_or(Error::NoLinker)?, folder)
    }

    fn start_at(path: PathBuf, folder: &Path) -> Result<Self> {
        let mut command = Command::new(&path);
        command.args(["-flavor", "gnu", "-shared", "--no-undefined", "--threads=1", "/dev/stdin", "-o", "-"]);
        if path.parent() == Some(folder) {
            // A linker that was carried here with its LLVM would look for that where it came from.
            let others = env::var_os("LD_LIBRARY_PATH").filter(|paths| !paths.is_empty());
            let folders = [folder.into()].into_iter().chain(others.iter().flat_map(env::split_paths));
            command.envs(env::join_paths(folders).map(|paths| ("LD_LIBRARY_PATH", paths)));
        }
        match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(process) => Ok(Self { path, process: Some(process) }),
            Err(error) => Err(Error::Linker { path, problem: error.to_string() }),
        }
    }

    pub fn link(mut self, object: &[u8]) -> Result<Vec<u8>> {
        biplane_ir::span!(DEBUG, "link");
        self.run(object).map_err(|error| Error::Linker { path: self.path.clone(), problem: error.to_string() })
    }

    fn run(&mut self, object: &[u8]) -> io::Result<Vec<u8>> {
        let mut process = self.process.take().ok_or(io::ErrorKind::BrokenPipe)?;
        // It writes nothing until it has read everything, and nothing at all if it fails.
        let written = process.stdin.take().map_or(Ok(()), |mut input| input.write_all(object));
        let output = process.stdout.take().ok_or(io::ErrorKind::BrokenPipe.into());
        if let Ok(linked) = written.and(output).and_then(read_elf) {
            // Its exit takes longer than its work. With no thread to wait for that, it lingers until this process ends.
            let _ = thread::Builder::new().spawn(move || process.wait_with_output());
            return Ok(linked);
        }
        let Output { status, stderr, .. } = process.wait_with_output()?;
        Err(io::Error::other(format!("no code object, and {status}\n{}", String::from_utf8_lossy(&stderr)).trim_end()))
    }
}

/// Reads an ELF file up to the end of its section headers, which lld puts last.
fn read_elf(mut source: impl Read) -> io::Result<Vec<u8>> {
    let mut file = vec![0; size_of::<Elf64_Ehdr>()];
    source.read_exact(&mut file)?;
    // SAFETY: the bytes are as many as the header has, and it holds only integers.
    let header = unsafe { file.as_ptr().cast::<Elf64_Ehdr>().read_unaligned() };
    let len = header.e_shoff.saturating_add(u64::from(header.e_shnum) * u64::from(header.e_shentsize));
    source.take(len.saturating_sub(file.len() as u64)).read_to_end(&mut file)?;
    if file.starts_with(b"\x7fELF") && file.len() as u64 == len {
        Ok(file)
    } else {
        Err(io::ErrorKind::InvalidData.into())
    }
}

impl Drop for Linker {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Neither can fail in a way that matters more than the error that led here.
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

/// `BIPLANE_LLD`; else beside the LLVM library in use; else the building toolchain's; else on the path.
fn find(library_folder: &Path, major: u32) -> Option<PathBuf> {
    if let Some(chosen) = library::variable("BIPLANE_LLD") {
        return Some(chosen);
    }
    let of_toolchain = |lib: &Path| {
        let hosts = fs::read_dir(lib.join("rustlib")).into_iter().flatten().flatten();
        hosts.map(|host| host.path().join("bin")).collect::<Vec<_>>()
    };
    let mut folders = vec![library_folder.into(), library_folder.join("../bin")];
    folders.extend(of_toolchain(library_folder));
    folders.extend(library::toolchain().into_iter().flat_map(|sysroot| of_toolchain(&sysroot.join("lib"))));
    folders.extend(env::var_os("PATH").iter().flat_map(env::split_paths).filter(|folder| folder.is_absolute()));
    // An old lld refuses new chips, so within a folder one of LLVM's own version comes first.
    let names = [format!("ld.lld-{major}")].into_iter().chain(NAMES.map(String::from)).collect::<Vec<_>>();
    folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linker_that_fails_is_named() {
        for path in ["/no/such/lld", "false", "true", "echo"] {
            let linked = Linker::start_at(path.into(), Path::new("/")).and_then(|linker| linker.link(&[0; 1 << 20]));
            assert!(linked.unwrap_err().to_string().starts_with(&format!("the linker {path} failed")));
        }
    }

    #[test]
    fn the_linker_says_what_is_wrong_with_its_input() {
        let message = Linker::start().unwrap().link(b"\x7fELF, but no more").unwrap_err().to_string();
        assert!(message.contains("error: "), "{message}");
    }
}
