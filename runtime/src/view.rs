//! A device as some of its streams see it: with a bundle, or as a card whose kernels are being listed.

#[cfg(feature = "jit")]
use crate::bundle::Listing;
use crate::{
    Device, Error, Properties, Result, Stream,
    bundle::{Bundle, Mode, Shipment},
    compile::Variant,
    engine::Engine,
    lock,
};
use std::sync::Arc;

pub(crate) struct View {
    /// What operations plan for.
    pub(crate) properties: Properties,
    pub(crate) purpose: Purpose,
}

pub(crate) enum Purpose {
    /// With the view's number.
    Shipping(u32, Shipment),
    #[cfg(feature = "jit")]
    Listing(Arc<Listing>),
}

impl View {
    pub(crate) fn shipment(&self) -> Option<&Shipment> {
        match &self.purpose {
            Purpose::Shipping(_, shipment) => Some(shipment),
            #[cfg(feature = "jit")]
            Purpose::Listing(_) => None,
        }
    }

    /// Makes a launch this view's, and says whether it is to run.
    #[inline]
    pub(crate) fn admit(&self, variant: &mut Variant) -> bool {
        match &self.purpose {
            Purpose::Shipping(number, _) => {
                variant.view = *number;
                true
            }
            #[cfg(feature = "jit")]
            Purpose::Listing(listing) => {
                listing.note(variant);
                false
            }
        }
    }
}

impl Engine {
    pub(crate) fn numbered_view(&self, number: u32) -> Option<Arc<View>> {
        lock(&self.views).get(number.checked_sub(1)? as usize).cloned()
    }

    /// The device's one view with this bundle and mode. It lasts as long as the device, as loaded kernels do.
    pub(crate) fn view(&self, bundle: &Bundle, mode: Mode) -> Result<Arc<View>> {
        let mut views = lock(&self.views);
        if let Some(view) = views.iter().find(|view| view.shipment().is_some_and(|own| own.is(bundle, mode))) {
            return Ok(view.clone());
        }
        let (shipment, properties) = Shipment::new(bundle, mode, self.properties())?;
        let view = Arc::new(View { properties, purpose: Purpose::Shipping(views.len() as u32 + 1, shipment) });
        views.push(view.clone());
        Ok(view)
    }
}

impl Stream {
    /// The same stream, with launches that take their code from a bundle. It is cheap enough for each call of a library.
    ///
    /// With the `jit` feature, what the bundle lacks is compiled, unless this stream compiles nothing already. Without
    /// it, this is [`with_only_bundle`](Self::with_only_bundle).
    pub fn with_bundle(&self, bundle: &Bundle) -> Result<Self> {
        if !self.can_compile() {
            return self.with_only_bundle(bundle);
        }
        match self.shipping(bundle, Mode::OrCompiled) {
            Err(Error::WrongChip { .. }) => Ok(self.viewed(None)),
            outcome => outcome,
        }
    }

    /// The same stream, with launches that take their code from a bundle and never compile.
    ///
    /// Its device has the [properties](Device::properties) of the nearest card that the bundle was made for, so that
    /// operations choose the kernels which they chose then.
    pub fn with_only_bundle(&self, bundle: &Bundle) -> Result<Self> {
        self.shipping(bundle, Mode::Only)
    }

    fn shipping(&self, bundle: &Bundle, mode: Mode) -> Result<Self> {
        Ok(self.viewed(if self.is_listing() { self.view.clone() } else { Some(self.engine.view(bundle, mode)?) }))
    }

    /// Whether a launch compiles a kernel that no bundle has.
    #[inline]
    pub fn can_compile(&self) -> bool {
        cfg!(feature = "jit") && self.view.as_deref().and_then(View::shipment).is_none_or(Shipment::may_compile)
    }

    /// Whether launches are only noted for a bundle.
    #[inline]
    pub fn is_listing(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.shipment().is_none())
    }

    /// Whether they are noted for a bundle that is also to have what an operation would fall back on.
    #[inline]
    pub fn lists_fallbacks(&self) -> bool {
        self.view.as_ref().is_some_and(|view| match &view.purpose {
            Purpose::Shipping(..) => false,
            #[cfg(feature = "jit")]
            Purpose::Listing(listing) => listing.wants_fallbacks(),
        })
    }

    /// What was attached under a name to this stream's bundle, or to the one that is being listed.
    pub fn attachment(&self, name: &str) -> Option<&[u8]> {
        match &self.view.as_ref()?.purpose {
            Purpose::Shipping(_, shipment) => shipment.bundle().attachment(name),
            #[cfg(feature = "jit")]
            Purpose::Listing(listing) => listing.attachment(name),
        }
    }
}

impl Device {
    /// As [`Stream::with_bundle`]. Its streams and graphs have the bundle too, and it shares this device's buffers.
    pub fn with_bundle(&self, bundle: &Bundle) -> Result<Self> {
        self.0.with_bundle(bundle).map(Self)
    }

    /// As [`Stream::with_only_bundle`], likewise.
    pub fn with_only_bundle(&self, bundle: &Bundle) -> Result<Self> {
        self.0.with_only_bundle(bundle).map(Self)
    }
}
