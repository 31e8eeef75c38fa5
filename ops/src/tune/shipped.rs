//! Winners that travel in a bundle.

use super::{Key, Store};
use crate::{Error, Result};
use biplane::{DeviceKind, Stream};
use serde::de::DeserializeOwned;
use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Mutex, PoisonError},
};

/// The name under which a bundle's recipe attaches [exported winners](Store::export).
pub const ATTACHMENT: &str = "biplane-ops tuning";

/// The winner that a stream's bundle has for its card, both while the bundle is listed and when it is used.
///
/// A simulator that has only that bundle gets the card's winner too, since that is the kernel which was shipped.
pub fn shipped<C: DeserializeOwned>(stream: &Stream, key: &Key) -> Result<Option<C>> {
    /// By the hash of their text.
    static STORES: Mutex<BTreeMap<u128, Store>> = Mutex::new(BTreeMap::new());
    let Some(text) = stream.attachment(ATTACHMENT) else { return Ok(None) };
    let mut stores = STORES.lock().unwrap_or_else(PoisonError::into_inner);
    let store = match stores.entry(xxhash_rust::xxh3::xxh3_128(text)) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(place) => {
            let refuse =
                |error| Error::Argument { operation: "tuning", problem: format!("the results are not UTF-8: {error}") };
            let store = Store::default();
            store.import(str::from_utf8(text).map_err(refuse)?)?;
            place.insert(store)
        }
    };
    let mut card = stream.device().properties().clone();
    card.kind = DeviceKind::Card;
    Ok(store.get(&card, key))
}
