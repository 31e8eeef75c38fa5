//! Where winners are kept, and the text in which they travel.

use crate::{Error, Result};
use biplane::{DeviceKind, Properties};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{
        Arc, LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

const FORMAT: &str = "biplane-tuning";
/// Every earlier version must still open.
const VERSION: u64 = 1;
const MOST_BYTES: usize = 64 << 20;

/// What a winner is for, apart from the device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Key {
    /// The work and its types. Change it when the candidates change their meaning.
    pub operation: String,
    /// The shapes that share the winner. [`size_class`](super::size_class) helps to name them.
    pub class: String,
}

impl Key {
    /// From its two parts.
    pub fn new(operation: impl Into<String>, class: impl Into<String>) -> Self {
        Self { operation: operation.into(), class: class.into() }
    }
}

/// What a winner is found by. The driver is last, so that a card's winners for one key are neighbours.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
struct Place {
    /// Keeps whatever is no card from ever standing for one.
    kind: String,
    model: String,
    target: String,
    #[serde(flatten)]
    key: Key,
    driver: String,
}

impl Place {
    fn new(device: &Properties, key: &Key) -> Self {
        let kind = match device.kind {
            DeviceKind::Card => "card",
            DeviceKind::Simulator => "simulator",
            DeviceKind::StandIn => "stand-in",
        };
        let (model, driver) = (device.model.clone(), device.driver.clone());
        Self { kind: kind.into(), model, target: device.target.name.into(), key: key.clone(), driver }
    }

    fn file(&self, folder: &Path) -> PathBuf {
        let Self { kind, model, target, key, driver } = self;
        let parts = serde_json::json!([kind, model, target, key.operation, key.class, driver]);
        folder.join(format!("{:032x}.json", xxhash_rust::xxh3::xxh3_128(parts.to_string().as_bytes())))
    }
}

#[derive(Deserialize, Serialize)]
struct Winner {
    #[serde(flatten)]
    place: Place,
    choice: serde_json::Value,
}

#[derive(Deserialize, Serialize)]
struct Document<W> {
    format: String,
    version: u64,
    winners: W,
}

fn refusal(problem: String) -> Error {
    Error::Argument { operation: "tuning", problem }
}

fn encode(winners: &[Winner]) -> String {
    format!("{:#}\n", serde_json::json!(Document { format: FORMAT.into(), version: VERSION, winners }))
}

fn decode(text: &str) -> Result<Vec<Winner>> {
    if text.len() > MOST_BYTES {
        return Err(refusal(format!("the results have {} bytes, but the limit is {MOST_BYTES}", text.len())));
    }
    let unreadable = |error| refusal(format!("these are not whole exported results: {error}"));
    let text = text.trim_start_matches('\u{feff}');
    // A later version may hold its winners in any way.
    let head: Document<Option<serde::de::IgnoredAny>> = serde_json::from_str(text).map_err(unreadable)?;
    if head.format != FORMAT {
        return Err(refusal(format!("the format is {:?}, and not {FORMAT:?}", head.format)));
    }
    if !(1..=VERSION).contains(&head.version) {
        return Err(refusal(format!(
            "the results are of version {}, and this release reads 1 to {VERSION}",
            head.version
        )));
    }
    Ok(serde_json::from_str::<Document<_>>(text).map_err(unreadable)?.winners)
}

/// The winners in a file of a store. One that is cut or damaged has none.
fn read(file: &Path) -> Vec<Winner> {
    let mut text = String::new();
    let is_read = File::open(file).and_then(|file| file.take(MOST_BYTES as u64).read_to_string(&mut text)).is_ok();
    is_read.then(|| decode(&text).ok()).flatten().unwrap_or_default()
}

#[derive(Debug, Default)]
struct Memory {
    tuned: BTreeMap<Place, serde_json::Value>,
    imported: BTreeMap<Place, serde_json::Value>,
}

/// Winners, by card, driver and [`Key`]. Clones share them.
///
/// In a folder each winner is a file that appears whole, by a rename, so processes share one with no lock.
#[derive(Clone, Debug, Default)]
pub struct Store {
    folder: Option<PathBuf>,
    memory: Arc<Mutex<Memory>>,
}

static CHANGES: AtomicU64 = AtomicU64::new(0);

/// Grows whenever this process gives a store a winner, so that what was planned before can be forgotten.
pub(crate) fn changes() -> u64 {
    CHANGES.load(Ordering::Acquire)
}

impl Store {
    /// The one that operations consult: `tuning` in [the cache's folder](biplane::cache_folder), or else only memory.
    pub fn standard() -> &'static Self {
        static STORE: LazyLock<Store> =
            LazyLock::new(|| biplane::cache_folder().map_or_else(Store::default, |all| Store::at(all.join("tuning"))));
        &STORE
    }

    /// One in a folder, which is made when it gets its first winner. The default store is only in memory.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..Self::default() }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The winner that was tuned on this card and driver; else one that was imported for them; else one that was
    /// imported for this card with another driver. One that is not a `C` is passed over.
    pub fn get<C: DeserializeOwned>(&self, device: &Properties, key: &Key) -> Option<C> {
        let place = Place::new(device, key);
        let filed = self.folder.iter().flat_map(|folder| read(&place.file(folder)));
        let filed: Vec<_> = filed.filter(|winner| winner.place == place).map(|winner| winner.choice).collect();
        let memory = self.memory();
        let any_driver = memory.imported.range(Place { driver: String::new(), ..place.clone() }..);
        let any_driver =
            any_driver.take_while(|(other, _)| Place { driver: place.driver.clone(), ..(*other).clone() } == place);
        let exact = memory.tuned.get(&place).into_iter().chain(&filed).chain(memory.imported.get(&place));
        exact.chain(any_driver.map(|(_, choice)| choice)).find_map(|choice| C::deserialize(choice).ok())
    }

    /// Keeps a winner in place of the one before. If the folder cannot be written, this process still has it.
    pub fn put<C: Serialize>(&self, device: &Properties, key: &Key, choice: &C) -> Result<()> {
        let choice =
            serde_json::to_value(choice).map_err(|error| refusal(format!("cannot store a winner: {error}")))?;
        let place = Place::new(device, key);
        self.memory().tuned.insert(place.clone(), choice.clone());
        CHANGES.fetch_add(1, Ordering::Release);
        let Some(folder) = &self.folder else { return Ok(()) };
        let write = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let (path, mut file) = (place.file(folder), tempfile::NamedTempFile::new_in(folder)?);
            file.write_all(encode(&[Winner { place, choice }]).as_bytes())?;
            Ok(file.persist(path).map(drop)?)
        };
        write().map_err(|error| refusal(format!("cannot store a winner in {}: {error}", folder.display())))
    }

    /// All its winners as JSON, for [`import`](Self::import) in this or any later release.
    pub fn export(&self) -> Result<String> {
        let (mut all, mut files) = (self.memory().imported.clone(), Vec::new());
        if let Some(folder) = &self.folder {
            match fs::read_dir(folder) {
                Ok(entries) => files.extend(entries.flatten().map(|entry| entry.path())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(refusal(format!("cannot read {}: {error}", folder.display()))),
            }
        }
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        all.extend(files.iter().flat_map(|file| read(file)).map(|winner| (winner.place, winner.choice)));
        all.extend(self.memory().tuned.clone());
        Ok(encode(&all.into_iter().map(|(place, choice)| Winner { place, choice }).collect::<Vec<_>>()))
    }

    /// Adds exported winners for as long as the store lives, and counts them. It writes nothing, and after an error
    /// it has added none.
    pub fn import(&self, text: &str) -> Result<usize> {
        let winners = decode(text)?;
        let count = winners.len();
        self.memory().imported.extend(winners.into_iter().map(|winner| (winner.place, winner.choice)));
        CHANGES.fetch_add(1, Ordering::Release);
        Ok(count)
    }
}
