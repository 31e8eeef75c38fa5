//! NVIDIA's cards, through the CUDA driver and each card's primary context.

mod api;
#[cfg(feature = "cudarc")]
pub(crate) mod cudarc;

use crate::{
    Error, Result,
    card::{
        self, Attributes, Function, Library, Vendor,
        api::{AddEdgesFn, Api, Pointers, SUCCESS, Status},
    },
    driver::{Launch, RawStream, Transfer},
    error::targets,
    grid::Shape,
};
use biplane_ir::Scalar;
use biplane_ir::asynchronous::{TensorMap, TiledTensor};
use biplane_ir::target::{Isa, Target};
use std::{
    ffi::{c_char, c_int},
    path::{Path, PathBuf},
    ptr,
    sync::OnceLock,
};

pub(crate) struct Cuda {
    library: Library,
    own: api::Own,
    device: c_int,
    /// The primary context, which the CUDA runtime and its libraries use too. Zero until it is retained.
    context: usize,
    /// The major and minor numbers of its compute capability, once its target is known.
    capability: OnceLock<[u32; 2]>,
}

/// PTX for sm_100a runs on no other chip. A kernel needs only what the whole family has, so this says that instead.
fn for_family(image: &[u8]) -> Option<Vec<u8>> {
    let (head, rest) = str::from_utf8(image).ok()?.split_once(".version 8.6\n.target sm_100a")?;
    Some([head, ".version 8.8\n.target sm_100f", rest].concat().into_bytes())
}

impl Vendor for Cuda {
    const NAME: &'static str = "CUDA";
    const PREFIX: &'static str = "cuda";
    const VARIABLE: &'static str = "BIPLANE_CUDA_DRIVER";
    const ENTRIES: [&'static str; 3] = ["cuInit", "cuDeviceGetCount", "cuDriverGetVersion"];
    const DLPACK_TYPE: i32 = 2;
    const OLDEST: c_int = 12_000;
    const STUB: Option<Status> = Some(api::STUB_LIBRARY);
    const NO_CARD: &[Status] = &[card::api::NO_DEVICE];
    const ATTRIBUTES: Attributes =
        Attributes { processors: 16, threads_per_processor: 39, cache_bytes: 38, cooperative: 95 };

    type Node = api::Node;

    fn candidates() -> Vec<PathBuf> {
        vec!["libcuda.so.1".into(), "libcuda.so".into()]
    }

    fn hidden_card(has_library: bool) -> Option<String> {
        // With a library, no cards may be what CUDA_VISIBLE_DEVICES asks for.
        (!has_library && Path::new("/dev/nvidiactl").exists()).then(|| {
            format!("/dev/nvidiactl shows a card, but the library is missing or a stub; {} can name it", Self::VARIABLE)
        })
    }

    fn version_name(version: c_int) -> String {
        format!("{}.{}", version / 1000, version % 1000 / 10)
    }

    fn describe(library: &Library, status: Status) -> String {
        let mut words = ptr::null();
        // SAFETY: this is its type. It gives a static string, or null for a code that it does not know.
        unsafe {
            if let Ok(get) =
                library.get::<unsafe extern "C" fn(Status, *mut *const c_char) -> Status>("cuGetErrorString")
            {
                (get.call)(status, &mut words);
            }
            card::description(words)
        }
    }

    fn api(library: &Library) -> Result<Api<api::Node>> {
        api::shared(library)
    }

    fn open(library: Library, ordinal: c_int) -> Result<Self> {
        let mut cuda = Self { own: api::own(&library)?, library, device: 0, context: 0, capability: OnceLock::new() };
        let (mut device, mut context) = (0, 0);
        // SAFETY: each writes one handle.
        unsafe {
            cuda.check(cuda.own.device.name, (cuda.own.device.call)(&mut device, ordinal))?;
            cuda.check(cuda.own.retain.name, (cuda.own.retain.call)(&mut context, device))?;
        }
        (cuda.device, cuda.context) = (device, context);
        Ok(cuda)
    }

    fn device(&self) -> c_int {
        self.device
    }

    fn target(&self, api: &Api<api::Node>) -> Result<Result<&'static Target, String>> {
        let major = card::attribute(self, api, api::CAPABILITY_MAJOR)?;
        let minor = card::attribute(self, api, api::CAPABILITY_MINOR)?;
        self.capability.get_or_init(|| [major, minor]);
        let capability = 10 * major + minor;
        Ok(Target::for_capability(capability).ok_or_else(|| format!("sm_{capability}")))
    }

    fn supported() -> String {
        format!("{} and later", targets(|target| matches!(target.isa, Isa::Ptx { .. })))
    }

    #[inline]
    fn current<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        let api::Own { current, push, pop, .. } = &self.own;
        let mut before = 0;
        // SAFETY: it writes one handle.
        self.check(current.name, unsafe { (current.call)(&mut before) })?;
        if before == self.context {
            return Ok(call());
        }
        // SAFETY: the context is retained.
        self.check(push.name, unsafe { (push.call)(self.context) })?;
        let result = call();
        // SAFETY: it writes one handle. It fails only if the driver is shutting down, and `result` must not be lost.
        unsafe { (pop.call)(&mut before) };
        Ok(result)
    }

    fn library(&self) -> &Library {
        &self.library
    }

    unsafe fn load(&self, image: &[u8]) -> Result<usize> {
        let widened = matches!(self.capability.get(), Some([10, 1..=9])).then(|| for_family(image)).flatten();
        let image = widened.as_deref().unwrap_or(image);
        let (mut module, mut log) = (0, vec![0_u8; 4096]);
        let mut options = [api::JIT_ERROR_LOG, api::JIT_ERROR_LOG_BYTES, api::JIT_LINE_INFO];
        let has_lines = image.windows(6).any(|window| window == b"\t.loc\t");
        // A number is passed in place of a pointer, not behind one.
        let number = ptr::without_provenance_mut;
        let mut values = [log.as_mut_ptr().cast(), number(log.len() - 1), number(has_lines.into())];
        // SAFETY: the image ends with a zero, and the log has the size that is stated.
        let status = unsafe {
            (self.own.load.call)(&mut module, image.as_ptr().cast(), 3, options.as_mut_ptr(), values.as_mut_ptr())
        };
        if status == SUCCESS {
            return Ok(module);
        }
        let advice = if status == api::UNSUPPORTED_PTX_VERSION { "The driver is too old for this code" } else { "" };
        let mut parts = vec![Self::describe(&self.library, status), card::text(&log), advice.into()];
        parts.retain(|part| !part.is_empty());
        Err(Error::Driver { call: self.own.load.name, code: status, description: parts.join("\n") })
    }

    /// Without this, the driver refuses a launch with more than 48 KB.
    unsafe fn allow_shared(&self, function: usize, bytes: u64) -> Result<()> {
        let set = self.own.set_function_attribute;
        // SAFETY: the caller vouches for the function.
        self.check(set.name, unsafe { (set.call)(function, api::FUNCTION_MAX_DYNAMIC_SHARED_BYTES, bytes as c_int) })
    }

    /// A cluster's blocks share one group of processors, so some of each group may stay idle.
    unsafe fn resident_clusters(&self, function: usize, cluster: Shape, shared_bytes: u32) -> Result<Option<u32>> {
        let (ask, Shape { blocks, block }, mut count) = (self.own.resident_clusters, cluster, 0);
        let configuration = api::Configuration { blocks, block, shared_bytes, ..Default::default() };
        // SAFETY: the caller vouches for the function, which has its cluster's size. This writes one integer.
        self.check(ask.name, unsafe { (ask.call)(&mut count, function, &configuration) })?;
        Ok(Some(count.max(0) as u32))
    }

    fn encode_tensor_map(&self, tensor: &TiledTensor) -> Result<[u8; TensorMap::BYTES]> {
        let TiledTensor { address, element_bytes, added_as, rank, sizes, strides, part, swizzle_bytes } = tensor;
        // For a copy that moves bits, the unsigned type of the size serves.
        let ty = match added_as {
            Some(Scalar::I32) => api::TENSOR_OF_I32,
            Some(Scalar::F16) => api::TENSOR_OF_F16,
            Some(Scalar::BF16) => api::TENSOR_OF_BF16,
            Some(Scalar::F32) => api::TENSOR_OF_F32,
            _ if *element_bytes == 8 => api::TENSOR_OF_U64,
            _ => element_bytes.ilog2(),
        };
        // Swizzles count from 1 for 32 bytes.
        let swizzle = (swizzle_bytes / 16).max(1).ilog2();
        let (encode, mut map, steps) = (self.own.encode_tensor_map, api::TensorMap([0; _]), [1; 5]);
        let (sizes, strides, part, steps) = (sizes.as_ptr(), strides.as_ptr(), part.as_ptr(), steps.as_ptr());
        let ([interleave, fill], promotion) = ([0; 2], api::PROMOTE_128_BYTES);
        // SAFETY: each list has an entry for the greatest rank, and the map is aligned.
        let status = unsafe {
            (encode.call)(
                &mut map, ty, *rank as _, *address, sizes, strides, part, steps, interleave, swizzle, promotion, fill,
            )
        };
        // On Blackwell, drivers set bit 85 for some small tensors, whose copies then touch pages beyond them. NVIDIA's
        // release notes for 595.71.05 say to clear it.
        if matches!(self.capability.get(), Some([10, _])) && tensor.extent() < 128 << 10 {
            map.0[85 / 8] &= !(1 << (85 % 8));
        }
        self.check(encode.name, status).map(|()| map.0)
    }

    fn node(launch: &Launch<'_>, arguments: Pointers) -> api::Node {
        let (function, blocks, block) = (launch.kernel.function, launch.shape.blocks, launch.shape.block);
        api::Node {
            function,
            blocks,
            block,
            shared_bytes: launch.shared_bytes,
            arguments,
            extra: ptr::null_mut(),
            unused: [0; 2],
        }
    }

    fn early_edge(&self) -> Option<Function<AddEdgesFn>> {
        self.own.add_edges
    }

    fn enable_peer(&self, peer: &Self) -> Status {
        // SAFETY: the peer's context is retained.
        unsafe { (self.own.enable_peer.call)(peer.context, 0) }
    }

    unsafe fn copy_from_peer(
        &self,
        peer: &Self,
        stream: RawStream,
        Transfer { to, from, bytes, .. }: Transfer,
    ) -> Result<()> {
        let copy = self.own.copy_from_peer;
        // SAFETY: both contexts are retained, and the caller vouches for the rest.
        self.check(copy.name, unsafe { (copy.call)(to, self.context, from, peer.context, bytes as usize, stream) })
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if self.context != 0 {
            // SAFETY: this undoes the one retain, after all that was made in the context is gone.
            unsafe { (self.own.release.call)(self.device) };
        }
    }
}
