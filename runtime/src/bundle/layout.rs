//! From an entry's stored parameters and variants to what a launch works with.

use super::format::{Details, Parameter, Variant, damaged};
use crate::{Result, compile::Interface};
use biplane_ir::{Access, ParamKind, Scalar, stored};
use std::ops::Range;

/// The size and alignment of some arguments, as version 1 has them.
const ADDRESS: [usize; 2] = [8, 8];
const COUNT: [usize; 2] = [4, 4];
const TENSOR_MAP: [usize; 2] = [128, 64];

/// The name and kind of each of a kernel's own arguments. A binding is two.
#[derive(Clone)]
pub(super) struct Layout(Vec<(String, ParamKind)>);

impl Layout {
    pub(super) fn of(details: &Details) -> Result<Self> {
        let mut arguments = Vec::new();
        for (name, parameter) in &details.parameters {
            match *parameter {
                Parameter::Constant(ty) => {
                    arguments.push((name.clone(), ParamKind::Scalar(ty.read().map_err(damaged)?)))
                }
                Parameter::Binding { is_read_only, .. } => arguments.extend([
                    (name.clone(), ParamKind::Buffer(if is_read_only { Access::Read } else { Access::Write })),
                    (format!("{name}.len"), ParamKind::Scalar(Scalar::U64)),
                ]),
            }
        }
        Ok(Self(arguments))
    }

    pub(super) fn arguments(&self) -> impl ExactSizeIterator<Item = (&str, ParamKind)> {
        self.0.iter().map(|(name, kind)| (&**name, *kind))
    }

    /// Where its arguments are packed, and then more with these sizes and alignments.
    pub(super) fn ranges(&self, more: impl IntoIterator<Item = [usize; 2]>) -> Vec<Range<usize>> {
        let own = self.0.iter().map(|(_, kind)| [kind.ty().bytes() as usize; 2]);
        let place = |end: &mut usize, [bytes, align]: [usize; 2]| {
            *end = end.next_multiple_of(align) + bytes;
            Some(*end - bytes..*end)
        };
        own.chain(more).scan(0, place).collect()
    }

    pub(super) fn interface(&self, variant: &Variant) -> Result<Interface> {
        let (count, maps) = (self.0.len(), &variant.tensor_maps);
        let log = [ADDRESS, COUNT].into_iter().filter(|_| !variant.prints.is_empty());
        let read = || {
            Ok::<_, stored::Invalid>(Interface {
                names: self.0.iter().map(|(name, _)| name.clone()).collect(),
                ranges: self.ranges(log.chain(maps.iter().map(|_| TENSOR_MAP)).chain([ADDRESS, COUNT])),
                messages: variant.messages.iter().map(stored::Message::read).collect::<Result<_, _>>()?,
                prints: variant.prints.iter().map(stored::Print::read).collect::<Result<_, _>>()?,
                precondition: variant.precondition.read(count)?,
                shared_bytes: variant.shared_bytes,
                shared_from_launch: variant.shared_from_launch,
                cooperative: variant.cooperative,
                early_reads: variant.early_reads.clone(),
                cluster: variant.cluster,
                tensor_maps: maps.iter().map(|map| map.read(count)).collect::<Result<_, _>>()?,
            })
        };
        read().map_err(damaged)
    }
}
