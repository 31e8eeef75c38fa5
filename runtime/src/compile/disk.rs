//! Keeps compiled kernels from one process to the next.
//!
//! An entry appears whole, by a rename, and carries a checksum that covers its key. So processes need no lock, and
//! whatever happens to the folder costs only a compilation.

use crate::{Error, Result, cache_folder, variable};
use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicU64, Ordering},
    time::SystemTime,
};

const DEFAULT_BYTES: u64 = 256 << 20;
/// Each has its share of the size, so that making room looks at a sixteenth of the entries.
const SHARDS: u64 = 16;
const KEY_DIGITS: usize = 32;
/// A file in each shard, which is a byte longer for each KiB that is written there.
const TALLY: &str = "tally";
const KIB: u64 = 1024;

/// The place of one entry, which may not be there.
pub(super) struct Entry {
    key: u128,
    shard: PathBuf,
    shard_bytes: u64,
}

impl Entry {
    /// `None` if there is to be no cache.
    pub(super) fn of(key: impl FnOnce() -> u128) -> Result<Option<Self>> {
        let bytes = variable("BIPLANE_CACHE_BYTES").map_or(Ok(DEFAULT_BYTES), |value| {
            let value = value.to_string_lossy().into_owned();
            value.parse().map_err(|_| Error::Setting {
                variable: "BIPLANE_CACHE_BYTES",
                value,
                expected: "a whole number",
            })
        })?;
        Ok(cache_folder().map(|folder| {
            let key = key();
            let shard = folder.join(format!("kernels/{:x}", key % u128::from(SHARDS)));
            Self { key, shard, shard_bytes: bytes / SHARDS }
        }))
    }

    fn path(&self) -> PathBuf {
        self.shard.join(format!("{:0KEY_DIGITS$x}", self.key))
    }

    fn checksum(&self, contents: &[u8]) -> [u8; 16] {
        (xxhash_rust::xxh3::xxh3_128(contents) ^ self.key).to_le_bytes()
    }

    /// What was written, if it is there and whole.
    pub(super) fn read(&self) -> Option<Vec<u8>> {
        let (file, mut contents) = (File::open(self.path()).ok()?, Vec::new());
        (&file).take(self.shard_bytes).read_to_end(&mut contents).ok()?;
        let checksum = contents.split_off(contents.len().checked_sub(16)?);
        // The entries that go first are those that were used least lately.
        let _ = file.set_modified(SystemTime::now());
        (checksum == self.checksum(&contents)).then_some(contents)
    }

    pub(super) fn write(&self, contents: &[u8]) -> io::Result<()> {
        static WRITES: AtomicU64 = AtomicU64::new(0);
        let contents = [contents, &self.checksum(contents)].concat();
        let room = self.shard_bytes.checked_sub(contents.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        // Entries are run as code, so other users must not be able to write them.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.shard)?;
        self.make_room(contents.len() as u64, room)?;
        let part = format!("{}-{}.part", process::id(), WRITES.fetch_add(1, Ordering::Relaxed));
        let part = self.path().with_extension(part);
        let written = fs::write(&part, contents).and_then(|()| fs::rename(&part, self.path()));
        written.inspect_err(|_| drop(fs::remove_file(&part)))
    }

    /// Looks at the other entries only when the tally says that they may exceed `room`, and then frees an eighth more.
    fn make_room(&self, bytes: u64, room: u64) -> io::Result<()> {
        let mut tally = File::options().create(true).append(true).open(self.shard.join(TALLY))?;
        if !(1..=room / KIB).contains(&tally.metadata()?.len()) {
            tally.set_len(shrink(&self.shard, room - room / 8)?.div_ceil(KIB))?;
        }
        tally.write_all(&vec![0; bytes.div_ceil(KIB) as usize])
    }
}

/// Removes the oldest entries, and what killed writers left, until the rest fit. Gives their size.
fn shrink(shard: &Path, bytes: u64) -> io::Result<u64> {
    let is_ours = |name: &str| {
        let (key, rest) = name.split_at_checked(KEY_DIGITS).unwrap_or_default();
        u128::from_str_radix(key, 16).is_ok() && (rest.is_empty() || rest.ends_with(".part"))
    };
    let files = fs::read_dir(shard)?.flatten().filter(|file| file.file_name().to_str().is_some_and(is_ours));
    let mut files: Vec<_> = files.filter_map(|file| Some((file.metadata().ok()?, file.path()))).collect();
    biplane_ir::sort::by_key(&mut files, |(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let (mut total, mut kept) = (0, 0);
    for (metadata, path) in files {
        total += metadata.len();
        if total <= bytes {
            kept = total;
        } else {
            // Another process may have got there first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(kept)
}
