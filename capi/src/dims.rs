//! The parts that loops play, from indexing maps.

use crate::boundary::{BiplaneStatus, Outcome, guard, list, place, text};
use biplane_ops::contraction::{MOST_LOOPS, Maps};
use std::ffi::c_char;

/// The most loops of an operation.
pub const BIPLANE_MOST_LOOPS: usize = 16;
const _: () = assert!(BIPLANE_MOST_LOOPS == MOST_LOOPS);

/// Some loops, as positions among all of them; or a number for each of some loops.
#[repr(C)]
pub struct BiplaneLoops {
    /// How many items there are.
    pub count: usize,
    /// Zeros follow them.
    pub items: [i32; BIPLANE_MOST_LOOPS],
}

/// The loops of a contraction.
#[repr(C)]
pub struct BiplaneContractionDims {
    /// Of both operands and the result.
    pub batch: BiplaneLoops,
    /// Of the first operand and the result.
    pub m: BiplaneLoops,
    /// Of the second operand and the result.
    pub n: BiplaneLoops,
    /// Of both operands, and reduced.
    pub k: BiplaneLoops,
}

/// The loops of a convolution of an image, the first operand, with a filter.
#[repr(C)]
pub struct BiplaneConvolutionDims {
    /// Of the image and the result.
    pub batch: BiplaneLoops,
    /// The result's loops that move a window over the image.
    pub output_image: BiplaneLoops,
    /// Of the filter and the result.
    pub output_channel: BiplaneLoops,
    /// For each loop of `output_image`, the one that runs within its window.
    pub filter_loop: BiplaneLoops,
    /// Of the image and the filter, and reduced.
    pub input_channel: BiplaneLoops,
    /// Of the image, the filter and the result: groups, or the channels of a depthwise convolution.
    pub depth: BiplaneLoops,
    /// The factor of each loop of `output_image`.
    pub strides: BiplaneLoops,
    /// The factor of each loop of `filter_loop`.
    pub dilations: BiplaneLoops,
}

/// What lies within an operation. The answers are those of MLIR's linalg.
#[repr(C)]
pub struct BiplaneDims {
    /// Whether the operation is nothing but its contraction.
    pub is_contraction: bool,
    /// Whether it has one. If not, that has no loops.
    pub has_contraction: bool,
    /// Whether it has a convolution, or with one operand a pooling. If not, that has no loops.
    pub has_convolution: bool,
    /// Loops that play no part in one, such as a convolution's windows, are left out.
    pub contraction: BiplaneContractionDims,
    /// Likewise.
    pub convolution: BiplaneConvolutionDims,
}

fn numbers(numbers: &[i32]) -> BiplaneLoops {
    BiplaneLoops { count: numbers.len(), items: std::array::from_fn(|at| numbers.get(at).copied().unwrap_or(0)) }
}

fn positions(positions: &[usize]) -> BiplaneLoops {
    numbers(&Vec::from_iter(positions.iter().map(|&position| position as i32)))
}

impl From<Maps> for BiplaneDims {
    fn from(maps: Maps) -> Self {
        let (contraction, convolution) = (maps.contraction(), maps.convolution());
        let (has_contraction, has_convolution) = (contraction.is_some(), convolution.is_some());
        let (product, image) = (contraction.unwrap_or_default(), convolution.unwrap_or_default());
        let [batch, m, n, k] = [product.batch, product.m, product.n, product.k].map(|loops| positions(&loops));
        let convolution = BiplaneConvolutionDims {
            batch: positions(&image.batch),
            output_image: positions(&image.output_image),
            output_channel: positions(&image.output_channel),
            filter_loop: positions(&image.filter_loop),
            input_channel: positions(&image.input_channel),
            depth: positions(&image.depth),
            strides: numbers(&image.strides),
            dilations: numbers(&image.dilations),
        };
        let contraction = BiplaneContractionDims { batch, m, n, k };
        Self { is_contraction: maps.is_contraction(), has_contraction, has_convolution, contraction, convolution }
    }
}

/// Infers dimensions from the names of an operation's loops, and from the maps of its one or two operands and then of
/// its result. A map is indices with commas between them, such as "n, h*2+r, c". No device is needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_infer_dims(
    loops: *const *const c_char,
    loop_count: usize,
    maps: *const *const c_char,
    map_count: usize,
    dims: *mut BiplaneDims,
) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe {
        let texts =
            |name, all, count| list(name, all, count)?.iter().map(|&own| text(name, own)).collect::<Outcome<Vec<_>>>();
        place("dims", dims)?
            .write(Maps::parse(&texts("loops", loops, loop_count)?, &texts("maps", maps, map_count)?)?.into());
        Ok(())
    })
}
