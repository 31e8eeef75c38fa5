//! Loading other compilers' kernels.

use super::{Engine, Tag};
use crate::{
    Result,
    compile::{Code, Compiled, Variant},
    foreign::{Declared, Image},
    lock,
};
use std::sync::Arc;

/// The key of something that many launches share. Those of bundles start with zero too, but are shorter.
fn shared_key(kind: u64, hash: u128) -> [u64; 4] {
    [0, kind, hash as u64, (hash >> 64) as u64]
}

impl Engine {
    /// A kernel is loaded once, whatever is known of its arguments.
    pub(super) fn load_foreign(&self, variant: &Variant, key: &[u64], kernel: &Declared) -> Result<Tag> {
        let (images, _loading) = (kernel.images_for(&self.properties, variant.shape.block)?, lock(&self.loading));
        let own_key = shared_key(0, kernel.hash);
        let mut outcome = self.lock().kernels.find(&own_key).ok_or(String::new());
        for (image, cluster) in images {
            outcome =
                outcome.or_else(|_| self.load_from(image, variant, kernel, cluster).map_err(|error| error.to_string()));
        }
        let tag = outcome.map_err(|cause| kernel.not_loaded(&self.properties, cause))?;
        let kernels = &mut self.lock().kernels;
        [&own_key, key].into_iter().for_each(|key| kernels.alias(key, tag));
        Ok(tag)
    }

    /// The kernels of an image share one module, and so its variables.
    fn load_from(&self, image: &Arc<Image>, variant: &Variant, kernel: &Declared, cluster: u32) -> Result<Tag> {
        let (image_key, state) = (shared_key(1, image.hash), self.lock());
        let module = state.kernels.find(&image_key).map(|sibling| state.kernels.get(sibling).raw.module);
        drop(state);
        let symbol = [variant.name.as_bytes(), &[0]].concat();
        // SAFETY: the image was checked to be whole, and is kept with the kernel. A sibling stays loaded.
        let (raw, shared_bytes) = unsafe { self.driver.load_foreign(&image.bytes, &symbol, module) }?;
        let code = Code::Foreign {
            _image: image.clone(),
            parameters: kernel.parameters.clone(),
            owns_module: module.is_none(),
        };
        let compiled = Compiled { name: variant.name, code, interface: kernel.interface(cluster, shared_bytes) };
        Ok(self.keep(Arc::new(compiled), raw, None, &image_key))
    }
}
