//! AMD's cards, through HIP.

mod api;

use crate::{
    Result,
    card::{
        self, Attributes, Library, Vendor,
        api::{Api, Pointers, Status},
    },
    driver::{Launch, RawStream, Transfer},
    error::targets,
    variable,
};
use biplane_ir::target::{AmdFamily, Isa, Target};
use std::{
    ffi::{c_char, c_int},
    fs::File,
    io,
    path::PathBuf,
    ptr,
};

pub(crate) struct Hip {
    library: Library,
    own: api::Own,
    device: c_int,
}

impl Vendor for Hip {
    const NAME: &'static str = "HIP";
    const PREFIX: &'static str = "hip";
    const VARIABLE: &'static str = "BIPLANE_HIP_DRIVER";
    const ENTRIES: [&'static str; 3] = ["hipInit", "hipGetDeviceCount", "hipRuntimeGetVersion"];
    const DLPACK_TYPE: i32 = 10;
    // 6.0 rejects the hidden argument that LLVM declares for shared memory that a launch asks for.
    const OLDEST: c_int = 60_100_000;
    const STUB: Option<Status> = None;
    // Some releases fail to start at all when there is none.
    const NO_CARD: &[Status] = &[card::api::NO_DEVICE, api::INVALID_DEVICE];
    const ATTRIBUTES: Attributes =
        Attributes { processors: 63, threads_per_processor: 57, cache_bytes: 19, cooperative: 10 };
    const KEEPS_OLD_ARGUMENTS: bool = true;

    type Node = api::Node;

    fn candidates() -> Vec<PathBuf> {
        // A runtime without its development files has only the numbered names.
        let names = ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"];
        let roots = ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(variable).map(PathBuf::from);
        let folders = roots.map(|root| root.join("lib")).chain([PathBuf::new(), "/opt/rocm/lib".into()]);
        folders.flat_map(|folder| names.map(|name| folder.join(name))).collect()
    }

    fn hidden_card(has_library: bool) -> Option<String> {
        // Every machine with AMD graphics has this file, so only HIP's presence says that it is meant for compute.
        let error = has_library.then(|| File::options().read(true).write(true).open("/dev/kfd"))?.err()?;
        (error.kind() == io::ErrorKind::PermissionDenied)
            .then(|| "this user may not open /dev/kfd, which usually takes being in the group `render`".into())
    }

    fn version_name(version: c_int) -> String {
        format!("{}.{}", version / 10_000_000, version / 100_000 % 100)
    }

    fn describe(library: &Library, status: Status) -> String {
        // SAFETY: this is its type. It gives a static string.
        unsafe {
            let get = library.get::<unsafe extern "C" fn(Status) -> *const c_char>("hipGetErrorString");
            card::description(get.map_or(ptr::null(), |get| (get.call)(status)))
        }
    }

    fn api(library: &Library) -> Result<Api<api::Node>> {
        api::shared(library)
    }

    fn open(library: Library, device: c_int) -> Result<Self> {
        Ok(Self { own: api::own(&library)?, library, device })
    }

    fn device(&self) -> c_int {
        self.device
    }

    fn target(&self, _: &Api<api::Node>) -> Result<Result<&'static Target, String>> {
        let mut properties = api::DeviceProperties::EMPTY;
        // SAFETY: it writes one structure.
        self.check(self.own.properties.name, unsafe { (self.own.properties.call)(&mut properties, self.device) })?;
        let architecture = card::text(&properties.architecture);
        // Code objects that name no features run with any.
        let chip = architecture.split(':').next().unwrap_or_default();
        Ok(Target::named(chip).filter(|target| is_amd(target)).ok_or_else(|| chip.into()))
    }

    fn supported() -> String {
        targets(is_amd)
    }

    #[inline]
    fn current<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        let api::Own { current, set_current, .. } = &self.own;
        let mut before = 0;
        // SAFETY: it writes one integer.
        self.check(current.name, unsafe { (current.call)(&mut before) })?;
        if before == self.device {
            return Ok(call());
        }
        // SAFETY: it takes any integer.
        self.check(set_current.name, unsafe { (set_current.call)(self.device) })?;
        let result = call();
        // SAFETY: likewise. It cannot fail for a device that was current, and `result` must not be lost.
        unsafe { (set_current.call)(before) };
        Ok(result)
    }

    fn library(&self) -> &Library {
        &self.library
    }

    /// HIP keeps a thread's last error until somebody asks, and another library would take it for its own.
    fn handled(&self) {
        // SAFETY: it takes nothing.
        unsafe { (self.own.take_last_error.call)() };
    }

    unsafe fn load(&self, image: &[u8]) -> Result<usize> {
        let mut module = 0;
        // SAFETY: the image is a whole code object, whose headers give its size.
        self.check(self.own.load.name, unsafe { (self.own.load.call)(&mut module, image.as_ptr().cast()) })?;
        Ok(module)
    }

    /// HIP forgets that shared memory comes in pieces, and that the trap handler takes scalar registers from each wave.
    /// It would accept a cooperative grid that then waits for ever.
    fn sure_blocks(target: &Target, threads: u32, shared_bytes: u64) -> u64 {
        // The registers of a wave, which HIP does not tell, are at most 128 of the 800 on each of CDNA's four SIMDs.
        const CDNA_WAVES: u32 = 4 * (800 / 128);
        let (piece, all, waves) = match target.isa {
            Isa::AmdGpu(AmdFamily::Cdna4) => (1280, target.max_shared_bytes, CDNA_WAVES),
            Isa::AmdGpu(family) if family.is_cdna() => (512, target.max_shared_bytes, CDNA_WAVES),
            // A processor is two compute units.
            _ => (1024, 2 * target.max_shared_bytes, u32::MAX),
        };
        let by_memory = all.checked_div(shared_bytes.next_multiple_of(piece)).unwrap_or(u64::MAX);
        by_memory.min((waves / threads.div_ceil(target.plane_width).max(1)).into())
    }

    fn node(launch: &Launch<'_>, arguments: Pointers) -> api::Node {
        let (function, blocks, block) = (launch.kernel.function, launch.shape.blocks, launch.shape.block);
        api::Node { block, extra: ptr::null_mut(), function, blocks, arguments, shared_bytes: launch.shared_bytes }
    }

    fn enable_peer(&self, peer: &Self) -> Status {
        // SAFETY: it takes any integer.
        unsafe { (self.own.enable_peer.call)(peer.device, 0) }
    }

    unsafe fn copy_from_peer(
        &self,
        peer: &Self,
        stream: RawStream,
        Transfer { to, from, bytes, .. }: Transfer,
    ) -> Result<()> {
        let copy = self.own.copy_from_peer;
        // SAFETY: the caller vouches for the stream and the memory.
        self.check(copy.name, unsafe { (copy.call)(to, self.device, from, peer.device, bytes as usize, stream) })
    }
}

fn is_amd(target: &Target) -> bool {
    matches!(target.isa, Isa::AmdGpu(_))
}
