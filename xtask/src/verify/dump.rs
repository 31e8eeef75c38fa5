//! The files that `BIPLANE_DUMP` leaves.

use anyhow::{Context, Result, bail, ensure};
use biplane_inspect::{Argument, Format, Signature};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// The compiled kernels in a folder. There must be some.
pub fn objects(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("found no kernels in {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| Format::of(path).is_ok());
    paths.sort();
    ensure!(!paths.is_empty(), "found no kernels in {}", folder.display());
    Ok(paths)
}

/// Checks that a kernel takes its arguments where the runtime packs them, which the `.layout` file beside it says.
pub fn check_layout(object: &Path) -> Result<()> {
    let path = object.with_extension("layout");
    let packed = fs::read_to_string(&path).map_err(Into::into).and_then(|text| parse_layout(&text));
    let (packed, taken) =
        (packed.with_context(|| format!("cannot read {}", path.display()))?, Signature::read(object)?);
    ensure!(packed == taken, "{} declares\n  {taken:?}\nbut the runtime launches\n  {packed:?}", object.display());
    Ok(())
}

fn parse_layout(text: &str) -> Result<Signature> {
    let mut layout = Signature { symbol: String::new(), target: String::new(), block: None, arguments: Vec::new() };
    for line in text.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["symbol", symbol] => layout.symbol = symbol.into(),
            ["target", target] => layout.target = target.into(),
            ["block", x, y, z] => layout.block = Some([x.parse()?, y.parse()?, z.parse()?]),
            ["argument", offset, size, kind, ..] => {
                let (offset, size): (usize, usize) = (offset.parse()?, size.parse()?);
                layout.arguments.push(Argument { bytes: offset..offset + size, is_buffer: kind.ends_with("buffer") });
            }
            ["kernel" | "bytes" | "launch-shared", ..] => {}
            _ => bail!("nothing checks `{line}`"),
        }
    }
    Ok(layout)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = ".target sm_80\n.entry k(.param .u32 a, .param .u64 .ptr .global b)\n.reqntid 64, 1, 1\n";
    const LAYOUT: &str = "symbol k\ntarget sm_80\nblock 64 1 1\nargument 0 4 u32 \"a\"\nargument 8 8 buffer \"b\"\n";

    #[test]
    fn any_difference_from_the_layout_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let object = folder.path().join("k.ptx");
        assert!(objects(folder.path()).is_err());
        fs::write(&object, PTX).unwrap();
        assert!(check_layout(&object).is_err());
        let passes = |layout: &str| {
            fs::write(object.with_extension("layout"), layout).unwrap();
            check_layout(&object).is_ok()
        };
        assert!(passes(LAYOUT));
        for (right, wrong) in [("8 8", "4 8"), ("0 4", "0 8"), ("buffer", "u64"), ("64 1", "32 2"), ("_80", "_86")] {
            assert!(!passes(&LAYOUT.replace(right, wrong)), "{wrong}");
        }
    }
}
