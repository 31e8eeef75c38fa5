//! The runtime, and the names of its devices.

use crate::{BiplaneServer, lock};
use biplane::Device;
use cubecl_core::{
    device::{self, DeviceId},
    ir::TargetProperties,
    zspace::{Shape, Strides, striding::has_pitched_row_major_strides},
};
use cubecl_server::runtime::Runtime;
use std::sync::Mutex;

/// The kind of the devices that are found on the machine.
const FOUND: u16 = 0;
/// The kind of the devices that the program opened itself.
const GIVEN: u16 = 1;

static GIVEN_DEVICES: Mutex<Vec<Device>> = Mutex::new(Vec::new());

/// CubeCL's runtime on Biplane's devices.
#[derive(Clone, Debug)]
pub struct BiplaneRuntime;

/// A device of [`BiplaneRuntime`].
///
/// The default is the one that [`Device::open`] opens; as with CubeCL's own runtimes, asking for its client panics if
/// that fails. Any other is made from a [`Device`], which then stays open as long as the process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BiplaneDevice(DeviceId);

impl BiplaneDevice {
    pub(crate) fn open(&self) -> biplane::Result<Device> {
        let index = usize::from(self.0.index_id);
        let device = match self.0.type_id {
            FOUND if index == 0 => Some(Device::open()?),
            FOUND => Device::cards()?.get(index).map(|name| Device::named(name)).transpose()?,
            GIVEN => lock(&GIVEN_DEVICES).get(index).cloned(),
            _ => None,
        };
        device.ok_or_else(|| biplane::Error::UnknownDevice { name: self.0.to_string() })
    }
}

impl Default for BiplaneDevice {
    fn default() -> Self {
        Self(DeviceId::new(FOUND, 0))
    }
}

impl From<Device> for BiplaneDevice {
    fn from(device: Device) -> Self {
        let mut given = lock(&GIVEN_DEVICES);
        let index = given.iter().position(|other| *other == device).unwrap_or_else(|| {
            given.push(device);
            given.len() - 1
        });
        Self(DeviceId::new(GIVEN, index.try_into().expect("CubeCL numbers 65,536 devices at most")))
    }
}

impl device::Device for BiplaneDevice {
    fn from_id(id: DeviceId) -> Self {
        Self(id)
    }

    fn to_id(&self) -> DeviceId {
        self.0
    }
}

impl Runtime for BiplaneRuntime {
    type Server = BiplaneServer;
    type Device = BiplaneDevice;

    fn can_read_tensor(shape: &Shape, strides: &Strides) -> bool {
        has_pitched_row_major_strides(shape, strides)
    }

    /// Those of the default device. Each client has its own device's.
    fn target_properties() -> TargetProperties {
        (*Self::client(&BiplaneDevice::default()).target_properties_shared()).clone()
    }

    fn enumerate_devices(kind: u16) -> Vec<DeviceId> {
        let count = match kind {
            FOUND if std::env::var_os("BIPLANE_DEVICE").is_some_and(|name| !name.is_empty()) => 1,
            FOUND => Device::cards().map_or(0, |cards| cards.len().max(1)),
            GIVEN => lock(&GIVEN_DEVICES).len(),
            _ => 0,
        };
        (0..=u16::MAX).take(count).map(|index| DeviceId::new(kind, index)).collect()
    }

    fn enumerate_all_devices() -> Vec<DeviceId> {
        [FOUND, GIVEN].into_iter().flat_map(Self::enumerate_devices).collect()
    }

    /// Whether there is a card: nobody who left the choice open wants the simulator.
    fn is_available() -> bool {
        Device::cards().is_ok_and(|cards| !cards.is_empty())
    }
}
