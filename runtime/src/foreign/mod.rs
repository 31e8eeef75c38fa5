//! Kernels from other compilers: PTX, cubins and code objects of nvcc, hipcc or Triton.
//!
//! An [`Object`] is such a file. A [`Declaration`] says what one of its kernels takes, and gives a [`Kernel`], whose
//! [calls](Kernel::call) go to streams and graphs as those of Biplane's own kernels do.
//!
//! ```no_run
//! use biplane_runtime::{Device, Grid, foreign::{Declaration, Object, Parameter, Value}};
//!
//! // extern "C" __global__ void scale(float a, float *y, int n)
//! let parameters = [Parameter::scalar::<f32>("a"), Parameter::write::<f32>("y"), Parameter::length::<i32>("y")];
//! // SAFETY: whatever its grid, the kernel touches only the first `n` elements of `y`.
//! let scale = unsafe { Object::open("scale.cubin")?.declare(Declaration::new("scale", parameters)) }?;
//!
//! let device = Device::gpu()?;
//! let mut y = device.upload(&[1.0_f32; 1000])?;
//! device.launch(Grid::cover(y.len()), scale.call([Value::constant(2.0_f32), Value::write(&mut y)])?)?;
//! # Ok::<(), biplane_runtime::Error>(())
//! ```

mod code_object;
mod cubin;
mod declaration;
mod image;
mod kernel;
mod ptx;

pub use crate::bundle::Value;
pub use declaration::{Declaration, Parameter};
pub(crate) use image::Image;
pub(crate) use kernel::Declared;
pub use kernel::Kernel;

use crate::{Error, Result, bundle::listed};
use std::{collections::BTreeMap, fmt, fs, path::Path, sync::Arc};

/// What a reader makes of a file, or what is wrong with it.
type Reading<T> = std::result::Result<T, String>;

/// The starts of files that hold device code in a form which is not read, and what to do about each.
const OTHER_FORMS: [(&[u8], &str); 6] = [
    (b"\x50\xed\x55\xba", "it is a fatbin; give nvcc `-cubin` or `-ptx`, or take it apart with cuobjdump"),
    (b"CCOB", "it is compressed; give hipcc `--no-offload-compress`"),
    (b"BC\xc0\xde", "it is LLVM bitcode, and not yet compiled for a chip"),
    (b"BIPLANE\0", "it is a bundle, which `Bundle::open` reads"),
    (b"\xff\xfe", "it is text in UTF-16; save it as UTF-8"),
    (b"\xfe\xff", "it is text in UTF-16; save it as UTF-8"),
];

/// PTX, a cubin, a code object, or hipcc's file of code objects for several chips. Clones share it.
///
/// Its `Display` lists each kernel with its parameters. Nothing in it runs until a kernel is [declared](Self::declare).
#[derive(Clone)]
pub struct Object {
    /// At least one.
    images: Vec<Arc<Image>>,
    /// By symbol: each image that has the kernel, and its position there.
    places: BTreeMap<String, Vec<(Arc<Image>, usize)>>,
}

impl Object {
    /// Reads an object in memory. One that is cut, or whose description of itself is damaged, is an error.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read(bytes).map_err(|problem| Error::Object { problem })
    }

    /// The same for a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let object = fs::read(path).map_err(|error| error.to_string()).and_then(|bytes| Self::read(&bytes));
        object.map_err(|problem| Error::Object { problem: format!("{}: {problem}", path.display()) })
    }

    fn read(bytes: &[u8]) -> Reading<Self> {
        if let Some((_, problem)) = OTHER_FORMS.iter().find(|(start, _)| bytes.starts_with(start)) {
            return Err((*problem).into());
        }
        let images = if bytes.starts_with(code_object::BUNDLE_MAGIC) {
            code_object::read_bundle(bytes)?
        } else if bytes.starts_with(&elf::abi::ELFMAGIC) {
            let file = image::whole_elf(bytes)?;
            vec![match file.ehdr.e_machine {
                elf::abi::EM_CUDA => cubin::read(&file, bytes)?,
                elf::abi::EM_AMDGPU => code_object::read(&file, bytes)?,
                _ => return Err("it is for the host; give nvcc `-cubin` or `-ptx`, or hipcc `--genco`".into()),
            }]
        } else {
            vec![ptx::read(bytes)?]
        };
        let (images, mut places) = (Vec::from_iter(images.into_iter().map(Arc::new)), BTreeMap::<_, Vec<_>>::new());
        for image in &images {
            for (position, kernel) in image.kernels.iter().enumerate() {
                places.entry(kernel.symbol.clone()).or_default().push((image.clone(), position));
            }
        }
        if places.is_empty() {
            return Err("it has no kernels".into());
        }
        Ok(Self { images, places })
    }

    /// The symbol of each kernel, once and in order. Those of C++ are mangled.
    pub fn symbols(&self) -> Vec<&str> {
        self.places.keys().map(String::as_str).collect()
    }

    /// The chips that it was compiled for.
    pub fn chips(&self) -> impl Iterator<Item = &str> {
        self.images.iter().map(|image| &*image.chip)
    }

    /// One of its kernels, if the declaration fits the object's own list of that kernel's parameters.
    ///
    /// # Safety
    ///
    /// The object is code that you trust: no checksum shows damage to its instructions. In every launch that is made
    /// of the result, the kernel touches global memory only within the buffers that it is given and the object's own
    /// variables, and writes only buffers that are declared as written. If that holds only for some grids or
    /// arguments, keep the result private behind a function that checks them.
    pub unsafe fn declare(&self, declaration: Declaration) -> Result<Kernel> {
        let refuse = |problem| Error::Declaration { kernel: declaration.symbol.clone(), problem };
        let absent = || refuse(format!("the object has no such kernel; it has {}", listed(self.symbols())));
        let places = self.places.get(&declaration.symbol).ok_or_else(absent)?;
        places.iter().try_for_each(|(image, position)| declaration.check(&image.kernels[*position])).map_err(refuse)?;
        Kernel::new(&declaration, places.clone()).map_err(refuse)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.images.iter().flat_map(|image| {
            image.kernels.iter().map(move |kernel| format!("{} {:?}: {kernel}", image.chip, image.format))
        });
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object(for {})", listed(self.chips()))
    }
}
