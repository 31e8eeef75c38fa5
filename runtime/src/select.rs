//! Finding and opening devices.

use crate::{
    Device, Error, Result,
    card::{Card, Vendor},
    cuda::Cuda,
    driver::Driver,
    engine::Engine,
    hip::Hip,
    variable,
};
#[cfg(feature = "jit")]
use crate::{Simulation, sim::Simulator};
use biplane_ir::target::Target;
use std::{
    io::Write,
    path::Path,
    sync::{Arc, Once},
};

/// What [`Device::open`] takes when there is no card.
const FALLBACK: &str = "sim:sm_90a";

/// The cards of one vendor. The path is that of its driver, if that is not to be searched for.
struct Family {
    prefix: &'static str,
    count: fn(Option<&Path>) -> Result<u32>,
    open: Open,
}

type Open = fn(Option<&Path>, ordinal: u32, Option<&'static Target>) -> Result<Arc<dyn Driver>>;

const FAMILIES: [Family; 2] = [
    Family { prefix: Cuda::PREFIX, count: Card::<Cuda>::count, open: Card::<Cuda>::open },
    Family { prefix: Hip::PREFIX, count: Card::<Hip>::count, open: Card::<Hip>::open },
];

impl Device {
    /// Opens the device that `BIPLANE_DEVICE` names; or else the first card; or else, with a notice on standard
    /// error, the simulator. A card with a broken driver is an error, not a reason to simulate. Without the `jit`
    /// feature there is no simulator, so having no card is an error too.
    pub fn open() -> Result<Self> {
        if let Some(name) = chosen() {
            return Self::named(&name);
        }
        match first_card() {
            Err(Error::NoCard { .. }) if cfg!(feature = "jit") => {
                static NOTICE: Once = Once::new();
                NOTICE.call_once(|| {
                    let notice = format!("biplane: found no card, so kernels run on the simulator ({FALLBACK})\n");
                    let _ = std::io::stderr().write_all(notice.as_bytes());
                });
                Self::named(FALLBACK)
            }
            card => card,
        }
    }

    /// Opens the card that `BIPLANE_DEVICE` names, or else the first card. It never simulates.
    pub fn gpu() -> Result<Self> {
        match chosen() {
            Some(value) if value.starts_with("sim:") => {
                let expected = "cuda:N or hip:N, because this program needs a card";
                Err(Error::Setting { variable: "BIPLANE_DEVICE", value, expected })
            }
            Some(name) => Self::named(&name),
            None => first_card(),
        }
    }

    /// Opens `cuda:N`, `hip:N` or `sim:TARGET`. With `cuda:N:TARGET`, kernels are compiled for that older chip.
    ///
    /// Each opening has its own streams, pool and buffers. To share them, clone the device.
    pub fn named(name: &str) -> Result<Self> {
        match name.strip_prefix("sim:") {
            #[cfg(not(feature = "jit"))]
            Some(_) => Err(Error::NoSimulator { name: name.into() }),
            #[cfg(feature = "jit")]
            Some(target) => {
                Self::simulated(Target::named(target).ok_or_else(|| unknown(name))?, Simulation::from_env()?)
            }
            None => card(name, None),
        }
    }

    /// Opens a simulated device.
    #[cfg(feature = "jit")]
    pub fn simulated(target: &'static Target, simulation: Simulation) -> Result<Self> {
        Ok(Self::of(Engine::new(Arc::new(Simulator::new(target, simulation)))))
    }

    /// Opens `cuda:N` or `hip:N` through the driver library at a path.
    ///
    /// # Safety
    ///
    /// Loading the library runs its code, and its functions must be those of that vendor's driver.
    pub unsafe fn with_driver(name: &str, library: &Path) -> Result<Self> {
        card(name, Some(library))
    }

    /// The name of every card, for [`named`](Self::named). A broken driver is an error; a missing one is not.
    pub fn cards() -> Result<Vec<String>> {
        let mut names = Vec::new();
        for family in &FAMILIES {
            match (family.count)(None) {
                Ok(count) => names.extend((0..count).map(|ordinal| format!("{}:{ordinal}", family.prefix))),
                Err(Error::NoDriver { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(names)
    }
}

fn chosen() -> Option<String> {
    variable("BIPLANE_DEVICE").map(|name| name.to_string_lossy().into_owned())
}

fn unknown(name: &str) -> Error {
    Error::UnknownDevice { name: name.into() }
}

fn card(name: &str, library: Option<&Path>) -> Result<Device> {
    let (prefix, ordinal) = name.split_once(':').ok_or_else(|| unknown(name))?;
    let family = FAMILIES.iter().find(|family| family.prefix == prefix).ok_or_else(|| unknown(name))?;
    let (ordinal, target) = match ordinal.split_once(':') {
        Some((ordinal, target)) => (ordinal, Some(Target::named(target).ok_or_else(|| unknown(name))?)),
        None => (ordinal, None),
    };
    let driver = (family.open)(library, ordinal.parse().map_err(|_| unknown(name))?, target)?;
    Ok(Device::of(Engine::new(driver)))
}

/// The first card that works, with a processor's own graphics last. If none does, but one might have, the error says
/// what is wrong with that one.
fn first_card() -> Result<Device> {
    let (mut reasons, mut broken, mut integrated) = (Vec::new(), None, None);
    for family in &FAMILIES {
        for ordinal in 0.. {
            match (family.open)(None, ordinal, None) {
                Ok(driver) if driver.properties().target.is_integrated() => {
                    integrated.get_or_insert(driver);
                    continue;
                }
                Ok(driver) => return Ok(Device::of(Engine::new(driver))),
                // As an old card may be, beside one that works.
                Err(error @ Error::UnsupportedCard { .. }) => {
                    broken.get_or_insert(error);
                    continue;
                }
                Err(error @ (Error::NoDriver { .. } | Error::NoSuchCard { .. })) => reasons.push(error),
                Err(error) => drop(broken.get_or_insert(error)),
            }
            break;
        }
    }
    integrated.map(|driver| Device::of(Engine::new(driver))).ok_or_else(|| broken.unwrap_or(Error::NoCard { reasons }))
}
