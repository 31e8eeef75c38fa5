//! The parameters of an imported kernel, on which the launch and the importer must agree.
//!
//! They are each allocation, then each offset into one, then each [number](Layout::numbers).

use crate::survey::Survey;
use biplane_ir::{Access, Scalar};
use smallvec::SmallVec;
use std::ops::Range;

/// How a launch's arguments lie. A kernel is compiled for each such layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub buffers: SmallVec<[Place; 8]>,
    /// Of each tensor, unless the kernel reads no shape or stride.
    pub ranks: SmallVec<[usize; 8]>,
}

/// Where one of CubeCL's buffers is. They may overlap, which parameters may not, so those of one allocation share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// In the order of their first use.
    pub allocation: usize,
    pub has_offset: bool,
}

impl Layout {
    /// What the kernel does with each allocation.
    pub fn accesses(&self, survey: &Survey) -> SmallVec<[Access; 8]> {
        let mut accesses = SmallVec::new();
        for (place, io) in self.buffers.iter().zip(&survey.io) {
            accesses.resize(accesses.len().max(place.allocation + 1), Access::Read);
            if io.is_writable() {
                accesses[place.allocation] = Access::Write;
            }
        }
        accesses
    }

    /// Where the launch's information has each scalar, each buffer's length, each shape and each stride.
    pub fn numbers(&self, survey: &Survey) -> impl Iterator<Item = Range<usize>> {
        let (info, address) = (&survey.info, survey.settings.address_type);
        let scalars = info.scalars.iter().map(move |field| (field.offset, field.ty.expand_size(address), field.count));
        let lengths = info.sized_meta.map(|field| (field.offset, address.size(), info.num_meta()));
        let shapes = (info.dynamic_meta_offset, address.size(), 2 * self.ranks.iter().sum::<usize>());
        scalars.chain(lengths).chain([shapes]).flat_map(|(start, bytes, count)| {
            (0..count).map(move |index| start + index * bytes..start + (index + 1) * bytes)
        })
    }
}

/// What a number of this size is passed as. Biplane would compile a kernel for each class of a wide integer's values.
pub fn carrier(bytes: usize) -> Scalar {
    match bytes {
        1 => Scalar::U8,
        2 => Scalar::U16,
        4 => Scalar::F32,
        _ => Scalar::F64,
    }
}

/// The number in a range of a launch's information.
pub fn number(information: &[u64], range: Range<usize>) -> Option<u64> {
    let word = information.get(range.start / 8)? >> (range.start % 8 * 8);
    Some(word & u64::MAX >> (64 - 8 * range.len().min(8)))
}

/// The rank of each tensor, from where its shape starts. The strides follow the last shape.
pub fn ranks(survey: &Survey, information: &[u64]) -> Option<SmallVec<[usize; 8]>> {
    let Some(field) = survey.info.sized_meta.filter(|_| survey.reads_shapes) else { return Some(SmallVec::new()) };
    let bytes = survey.settings.address_type.size();
    let start = |tensor: usize| {
        let at = field.offset + survey.info.shape_offset_index(tensor) * bytes;
        number(information, at..at + bytes)
    };
    let rank = |tensor: usize| start(tensor + 1)?.checked_sub(start(tensor)?).map(|rank| rank as usize);
    (0..survey.info.num_extended_meta()).map(rank).collect()
}
