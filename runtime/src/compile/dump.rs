//! Writes each stage of a kernel to the folder that `BIPLANE_DUMP` names.

use super::{digest, variant::kind_name};
use crate::{Error, Result, variable};
use biplane_ir::Prepared;
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

const VARIABLE: &str = "BIPLANE_DUMP";
/// The most characters of a kernel's name that go into a file's.
const NAME_CHARS: usize = 80;

/// The files of one variant: `NAME.TARGET.HASH.EXTENSION`.
pub(super) struct Dump {
    folder: PathBuf,
    stem: String,
}

impl Dump {
    pub(super) fn is_wanted() -> bool {
        variable(VARIABLE).is_some()
    }

    /// Writes the IR, if dumps are wanted.
    pub(super) fn start(kernel: &Prepared) -> Result<Option<Self>> {
        let Some(folder) = variable(VARIABLE).map(PathBuf::from) else { return Ok(None) };
        fs::create_dir_all(&folder).map_err(|error| failed(&folder, error))?;
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let name: String = kernel.name.chars().map(plain).take(NAME_CHARS).collect();
        let hash = digest(format!("{kernel:?}")) as u64;
        let dump = Self { folder, stem: format!("{name}.{}.{hash:016x}", kernel.target) };
        dump.write("ir", kernel.to_string())?;
        Ok(Some(dump))
    }

    pub(super) fn write(&self, extension: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.join(format!("{}.{extension}", self.stem));
        fs::write(&path, contents).map_err(|error| failed(&path, error))
    }
}

fn failed(path: &Path, error: std::io::Error) -> Error {
    Error::Dump { path: path.into(), cause: Arc::new(error) }
}

/// How a launch packs a kernel's arguments: a keyword and its values on each line.
pub(super) fn layout(kernel: &Prepared, symbol: &str) -> String {
    let ([x, y, z], ranges) = (kernel.geometry.block, kernel.argument_ranges());
    let bytes = ranges.last().map_or(0, |range| range.end);
    let head = format!(
        "kernel {:?}\nsymbol {symbol}\ntarget {}\nblock {x} {y} {z}\nbytes {bytes}\n",
        kernel.name, kernel.target
    );
    let arguments = kernel.params.iter().zip(ranges).map(|(param, range)| {
        format!("argument {} {} {} {:?}\n", range.start, range.len(), kind_name(param.kind), param.name)
    });
    let shared = biplane_ir::SharedLayout::of(kernel);
    let shared = shared.from_launch.then(|| format!("launch-shared {}\n", shared.bytes));
    [head].into_iter().chain(shared).chain(arguments).collect()
}
