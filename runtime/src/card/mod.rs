//! What the vendors' back ends share. Their drivers differ in little but names, so each call is written once.
//!
//! The functions are bound here rather than through cudarc or cubecl-hip-sys, which each fix a toolkit's version at
//! build time and then fail to build beside another. The stand-in drivers are written against those crates'
//! declarations, so the tests check these bindings against theirs.

pub(crate) mod api;
mod calls;
mod library;

pub(crate) use library::{Function, Library};

use crate::{
    DeviceKind, Error, Properties, Result,
    driver::{Driver, Launch, RawStream, Transfer},
    error::targets,
    grid::Shape,
};
use api::{Api, NO_DEVICE, Pointers, SUCCESS, Status};
use biplane_ir::asynchronous::{TensorMap, TiledTensor};
use biplane_ir::target::{Isa, Target};
use std::{
    ffi::{CStr, c_int, c_uint},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

/// What differs between drivers. A value is one card, held open.
pub(crate) trait Vendor: Sized + Send + Sync + 'static {
    /// For people.
    const NAME: &'static str;
    /// As in `PREFIX:0`.
    const PREFIX: &'static str;
    /// The variable that names the library, in place of a search.
    const VARIABLE: &'static str;
    /// The functions that start the driver, count its cards, and give its version.
    const ENTRIES: [&'static str; 3];
    /// DLPack's number for its memory.
    const DLPACK_TYPE: i32;
    /// The least version that works, as the driver gives it.
    const OLDEST: c_int;
    /// What starting returns if the library is only there to be linked against.
    const STUB: Option<Status>;
    /// What starting may return if there is no card.
    const NO_CARD: &[Status];
    const ATTRIBUTES: Attributes;
    /// As [`Driver::keeps_old_arguments`].
    const KEEPS_OLD_ARGUMENTS: bool = false;

    /// A launch in a graph.
    type Node;

    /// The names and paths that the library may have, the usual one first.
    fn candidates() -> Vec<PathBuf>;
    /// What is wrong, if the machine shows a card that the driver does not.
    fn hidden_card(has_library: bool) -> Option<String>;
    fn version_name(version: c_int) -> String;
    /// The driver's own words for a status.
    fn describe(library: &Library, status: Status) -> String;
    fn api(library: &Library) -> Result<Api<Self::Node>>;
    fn open(library: Library, ordinal: c_int) -> Result<Self>;
    /// The driver's handle for the card.
    fn device(&self) -> c_int;
    /// The target for the card, or the name of a chip that has none.
    fn target(&self, api: &Api<Self::Node>) -> Result<Result<&'static Target, String>>;
    fn supported() -> String;

    /// Runs `call` with this card current on the thread, and then puts back what was.
    fn current<T>(&self, call: impl FnOnce() -> T) -> Result<T>;
    fn library(&self) -> &Library;
    /// Is told of each failure, which is the runtime's to deal with and nobody else's.
    fn handled(&self) {}

    /// With the card current. Only a vendor whose targets have tensor copies is asked.
    fn encode_tensor_map(&self, _: &TiledTensor) -> Result<[u8; TensorMap::BYTES]> {
        Err(Error::Driver { call: "encoding a tensor map", code: 0, description: format!("{} has none", Self::NAME) })
    }

    /// Loads a module.
    ///
    /// # Safety
    ///
    /// The card is current, and the image is whole, with a zero byte after it.
    unsafe fn load(&self, image: &[u8]) -> Result<usize>;
    /// Lets launches of a function ask for up to so much shared memory.
    ///
    /// # Safety
    ///
    /// The card is current, and the function is loaded on it.
    unsafe fn allow_shared(&self, _function: usize, _bytes: u64) -> Result<()> {
        Ok(())
    }
    /// # Safety
    ///
    /// The card is current, and the rest is as for [`Driver::resident_clusters`].
    unsafe fn resident_clusters(&self, _function: usize, _cluster: Shape, _shared_bytes: u32) -> Result<Option<u32>> {
        Ok(None)
    }
    /// The most blocks that a processor is sure to hold, where the driver's own count leaves something out.
    fn sure_blocks(_: &Target, _threads: u32, _shared_bytes: u64) -> u64 {
        u64::MAX
    }
    fn node(launch: &Launch<'_>, pointers: Pointers) -> Self::Node;
    /// What adds an edge to a graph along which a launch starts early, if the driver has such edges.
    fn early_edge(&self) -> Option<Function<api::AddEdgesFn>> {
        None
    }
    /// Lets this card, which is current, reach the peer's memory directly.
    fn enable_peer(&self, peer: &Self) -> Status;
    /// # Safety
    ///
    /// This card is current, and the rest is as for [`Driver::copy`].
    unsafe fn copy_from_peer(&self, peer: &Self, stream: RawStream, transfer: Transfer) -> Result<()>;

    #[inline]
    fn check(&self, call: &'static str, status: Status) -> Result<()> {
        if status == SUCCESS { Ok(()) } else { Err(self.error(call, status)) }
    }

    #[cold]
    fn error(&self, call: &'static str, code: Status) -> Error {
        self.handled();
        Error::Driver { call, code, description: Self::describe(self.library(), code) }
    }
}

/// The numbers by which a driver knows a card's attributes.
pub(crate) struct Attributes {
    pub(crate) processors: c_int,
    pub(crate) threads_per_processor: c_int,
    pub(crate) cache_bytes: c_int,
    pub(crate) cooperative: c_int,
}

/// An open card of one vendor.
pub(crate) struct Card<V: Vendor> {
    pub(crate) vendor: V,
    ordinal: u32,
    api: Api<V::Node>,
    properties: Properties,
    /// The cards that this one has been introduced to.
    peers: Mutex<Vec<c_int>>,
}

impl<V: Vendor> Card<V> {
    pub(crate) fn count(path: Option<&Path>) -> Result<u32> {
        Ok(Self::start(path)?.1.0)
    }

    /// Loads and starts the driver, and gives the number of its cards and its version.
    fn start(path: Option<&Path>) -> Result<(Library, (u32, c_int))> {
        let started = Library::load::<V>(path).and_then(|library| Ok((Self::start_library(&library)?, library)));
        let hidden = match &started {
            _ if path.is_some() || crate::variable(V::VARIABLE).is_some() => None,
            Ok(((0, _), _)) => V::hidden_card(true),
            Err(Error::NoDriver { .. }) => V::hidden_card(false),
            _ => None,
        };
        match hidden {
            Some(problem) => {
                Err(Error::UnusableDriver { vendor: V::NAME, library: V::candidates().swap_remove(0), problem })
            }
            None => started.map(|(found, library)| (library, found)),
        }
    }

    fn start_library(library: &Library) -> Result<(u32, c_int)> {
        type Get = unsafe extern "C" fn(*mut c_int) -> Status;
        let [init, count, version] = V::ENTRIES;
        // SAFETY: these are the functions' types in every version of both drivers.
        let (init, count, version) = unsafe {
            let init = library.get::<unsafe extern "C" fn(c_uint) -> Status>(init)?;
            (init, library.get::<Get>(count)?, library.get::<Get>(version)?)
        };
        let failed = |call, code| {
            library.unusable(Error::Driver { call, code, description: V::describe(library, code) }.to_string())
        };
        // SAFETY: no flags are defined.
        match unsafe { (init.call)(0) } {
            SUCCESS => {}
            status if V::NO_CARD.contains(&status) => return Ok((0, 0)),
            status if Some(status) == V::STUB => {
                let problem = format!("{} is a stub, made only to be linked against", library.path().display());
                return Err(Error::NoDriver { vendor: V::NAME, problem });
            }
            status => return Err(failed(init.name, status)),
        }
        let get = |function: Function<Get>| {
            let mut value = 0;
            // SAFETY: it writes one integer.
            match unsafe { (function.call)(&mut value) } {
                SUCCESS => Ok(value),
                NO_DEVICE => Ok(0),
                status => Err(failed(function.name, status)),
            }
        };
        let (count, version) = (get(count)?, get(version)?);
        if count > 0 && version < V::OLDEST {
            let (found, needed) = (V::version_name(version), V::version_name(V::OLDEST));
            return Err(library.unusable(format!("its version is {found}, and Biplane needs {needed} or later")));
        }
        Ok((count.max(0) as u32, version))
    }

    pub(crate) fn open(path: Option<&Path>, ordinal: u32, asked: Option<&'static Target>) -> Result<Arc<dyn Driver>> {
        let (library, (count, version)) = Self::start(path)?;
        if ordinal >= count {
            return Err(Error::NoSuchCard { vendor: V::NAME, ordinal, count });
        }
        let api = V::api(&library)?;
        let vendor = V::open(library, ordinal as c_int)?;
        let (name, device) = (format!("{}:{ordinal}", V::PREFIX), vendor.device());
        let (mut model, mut memory_bytes) = ([0_u8; 256], 0);
        // SAFETY: each writes what it is given room for. The name's last byte stays zero.
        unsafe {
            vendor.check(api.device_name.name, (api.device_name.call)(model.as_mut_ptr().cast(), 255, device))?;
            vendor.check(api.device_memory.name, (api.device_memory.call)(&mut memory_bytes, device))?;
        }
        let model = text(&model);
        let target = vendor.target(&api)?.map_err(|chip| Error::UnsupportedCard {
            card: format!("{name} ({model})"),
            chip,
            supported: V::supported(),
        })?;
        let (name, target) = match asked.filter(|&asked| asked != target) {
            None => (name, target),
            Some(older) if runs_on(older, target) => (format!("{name}:{older}"), older),
            Some(other) => {
                let (card, runs) = (format!("{name} ({model})"), targets(|older| runs_on(older, target)));
                return Err(Error::ForeignTarget { card, asked: other.name, runs });
            }
        };
        let properties = Properties {
            name,
            model,
            driver: format!("{} {}", V::NAME, V::version_name(version)),
            kind: if vendor.library().is_stand_in() { DeviceKind::StandIn } else { DeviceKind::Card },
            target,
            memory_bytes: memory_bytes as u64,
            cache_bytes: attribute(&vendor, &api, V::ATTRIBUTES.cache_bytes)?.into(),
            processors: attribute(&vendor, &api, V::ATTRIBUTES.processors)?,
            threads_per_processor: attribute(&vendor, &api, V::ATTRIBUTES.threads_per_processor)?,
            cooperative: attribute(&vendor, &api, V::ATTRIBUTES.cooperative)? != 0,
        };
        Ok(Arc::new(Self { vendor, ordinal, api, properties, peers: Mutex::default() }))
    }
}

/// Whether a card runs every kernel that is compiled for `code`.
fn runs_on(code: &Target, card: &Target) -> bool {
    match (code.isa, card.isa) {
        (Isa::Ptx { capability: older, portable: true }, Isa::Ptx { capability, .. }) => {
            older <= capability && code.max_shared_bytes <= card.max_shared_bytes
        }
        _ => code == card,
    }
}

pub(crate) fn attribute<V: Vendor>(vendor: &V, api: &Api<V::Node>, attribute: c_int) -> Result<u32> {
    let mut value = 0;
    // SAFETY: it writes one integer.
    let status = unsafe { (api.device_attribute.call)(&mut value, attribute, vendor.device()) };
    vendor.check(api.device_attribute.name, status).map(|()| value.max(0) as u32)
}

/// The text before the first zero byte.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)).trim().into()
}

/// The words at a pointer that a driver gave.
///
/// # Safety
///
/// The pointer is null, or a C string.
pub(crate) unsafe fn description(words: *const std::ffi::c_char) -> String {
    // SAFETY: as the caller says.
    if words.is_null() { "unknown error".into() } else { text(unsafe { CStr::from_ptr(words) }.to_bytes()) }
}
