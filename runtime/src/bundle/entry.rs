//! A bundle's kernels by name, for callers that lack their source.

use super::{
    Bundle, Mode, Passed, RawValue, Value,
    format::{self, damaged},
    layout::Layout,
    listed,
};
use crate::{
    Call, Device, Error, Extent, Grid, Result, Stream, call::Arg, engine::Engine, lock, slice::Part, view::View,
};
use biplane_ir::{Access, Constant, Scalar};
use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, OnceLock},
};

/// One instance of a kernel in a bundle, for one chip and block size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EntryPoint {
    /// The kernel's name, or the one that its recipe gave it.
    pub name: String,
    /// The target's name.
    pub chip: String,
    /// The threads of a block along x, y and z.
    pub block: [u32; 3],
    /// The lanes in a plane.
    pub plane_width: u32,
    /// The most shared memory that one of its variants takes, apart from what a launch adds.
    pub shared_bytes: u64,
    /// What a launch passes, in order.
    pub parameters: Vec<Parameter>,
    /// How many variants it has, for different facts about the arguments.
    pub variants: usize,
    /// Whether one of those takes every alignment, size and grid.
    pub is_general: bool,
    bundle: Bundle,
    /// Of its executable, and of the entry in that.
    positions: [usize; 2],
    lasting_name: OnceLock<&'static str>,
}

/// One parameter of an [`EntryPoint`]. A struct is its fields, named by position, as in `params.0`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// As in the source.
    pub name: String,
    /// Where it is in the packed arguments. A binding's length follows its address.
    pub offset: usize,
    /// What it takes.
    pub kind: ParameterKind,
}

/// What a [`Parameter`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// A push constant. A `bool` is a `u8`, and a `usize` a `u64`.
    Constant(Scalar),
    /// A buffer.
    Binding {
        /// Its position among the bindings.
        index: usize,
        /// Whether the kernel only reads it.
        is_read_only: bool,
        /// The size of an element. Only a kernel whose IR was built by hand may not say.
        element_bytes: Option<u64>,
    },
}

impl Bundle {
    /// Every entry point, for every chip.
    pub fn entry_points(&self) -> Result<Vec<EntryPoint>> {
        let executables = self.0.contents.executables.iter().enumerate();
        let all = executables.flat_map(|(at, code)| (0..code.entries.len()).map(move |entry| [at, entry]));
        all.map(|positions| self.entry_point_at(positions)).collect()
    }

    /// The entry point with a name, in the best code that it has for a device.
    pub fn entry_point(&self, device: &Device, name: &str) -> Result<EntryPoint> {
        let (executable, target) = self.executable_for(device.own_properties(), true)?;
        let entries = &self.0.contents.executables[executable].entries;
        let named: Vec<_> = (0..entries.len()).filter(|&entry| entries[entry].name == name).collect();
        let problem = match named[..] {
            [entry] => return self.entry_point_at([executable, entry]),
            [] => format!("the bundle has {}", listed(entries.iter().map(|entry| &entry.name))),
            _ => format!("{} entry points have that name; `Recipe::list_as` gives each its own", named.len()),
        };
        Err(Error::NotBundled { kernel: name.into(), target, problem })
    }

    fn entry_point_at(&self, positions: [usize; 2]) -> Result<EntryPoint> {
        let executable = &self.0.contents.executables[positions[0]];
        let entry = &executable.entries[positions[1]];
        let details = self.details(entry)?;
        let (layout, mut parameters, mut bindings) = (Layout::of(&details)?, Vec::new(), 0);
        let ranges = layout.ranges([]);
        for (name, stored) in &details.parameters {
            let offset = ranges[parameters.len() + bindings].start;
            let kind = match *stored {
                format::Parameter::Constant(ty) => ParameterKind::Constant(ty.read().map_err(damaged)?),
                format::Parameter::Binding { is_read_only, element_bytes } => {
                    bindings += 1;
                    ParameterKind::Binding { index: bindings - 1, is_read_only, element_bytes }
                }
            };
            parameters.push(Parameter { name: name.clone(), offset, kind });
        }
        let assumes_nothing = |variant: &format::Variant| {
            variant.precondition.is_empty()
                && variant.facts.iter().all(|facts| facts.read().is_ok_and(|facts| facts == Default::default()))
        };
        Ok(EntryPoint {
            name: entry.name.clone(),
            chip: executable.chip.clone(),
            block: entry.block,
            plane_width: executable.plane_width,
            shared_bytes: details.variants.iter().map(|variant| variant.shared_bytes).max().unwrap_or(0),
            parameters,
            variants: details.variants.len(),
            is_general: details.variants.iter().any(assumes_nothing),
            bundle: self.clone(),
            positions,
            lasting_name: OnceLock::new(),
        })
    }
}

impl EntryPoint {
    /// Queues the most specialised variant whose facts hold. Each block gets `shared_bytes` for its shared slices.
    ///
    /// The number and kinds of the arguments are checked. Ordering, capture and faults are as for any launch.
    ///
    /// # Safety
    ///
    /// The arguments are ones that the kernel's typed call could pass: each buffer is aligned for its elements; a
    /// view's sizes and strides, and a shared slice's start and length, lie within their memory; an enum's tag is one
    /// of its own; and what an `unsafe` kernel asks for holds. The public fields are as the bundle gave them.
    pub unsafe fn launch<'a>(
        &self,
        stream: &Stream,
        blocks: impl Extent,
        shared_bytes: u64,
        arguments: impl IntoIterator<Item = Value<'a>>,
    ) -> Result<()> {
        // SAFETY: as the caller says.
        let (view, mut call) = unsafe { self.start_call(&stream.engine, shared_bytes) }?;
        let mut parameters = self.parameters.iter();
        for Value(passed) in arguments {
            match (passed, parameters.next()) {
                (Passed::Constant(value), _) => push_constant(&mut call, value),
                (Passed::Binding(span, access, own_bytes), parameter) => {
                    let part = span.part()?;
                    let len = parameter.map_or(Ok(None), |own| own.count(call.name, (part.len * own_bytes) as u64))?;
                    call.args.push(Arg::Slice(span.with_len(len.unwrap_or(part.len)), access));
                }
                #[cfg(feature = "foreign")]
                (Passed::Bytes(_), _) => {
                    return Err(Error::Arguments {
                        kernel: call.name,
                        problem: "it takes a struct field by field".into(),
                    });
                }
            }
        }
        stream.viewed(Some(view)).launch(Grid::new(blocks, self.block), call)
    }

    /// A call with no arguments yet, and the view in which it finds its code.
    ///
    /// # Safety
    ///
    /// Its arguments will be as [`launch`](Self::launch) asks.
    #[inline]
    unsafe fn start_call<'a>(&self, engine: &Engine, shared_bytes: u64) -> Result<(Arc<View>, Call<'a>)> {
        let view = engine.view(&self.bundle, Mode::ByName)?;
        if view.shipment().is_none_or(|shipment| shipment.executable != self.positions[0]) {
            let (device, target) = (view.properties.name.clone(), view.properties.target);
            return Err(Error::WrongChip { device, target, has: format!("{} in this entry point", self.chip) });
        }
        let name = *self.lasting_name.get_or_init(|| lasting(&self.name));
        // SAFETY: this builds no kernel, and the caller vouches for the bundled one.
        let mut call = unsafe { Call::new(name, |_, _| Err("a kernel that is launched by name has no source".into())) };
        call.push_comptime(self.positions[1] as u64);
        call.reserve_shared(shared_bytes);
        Ok((view, call))
    }

    /// A call on another program's memory, and its view.
    ///
    /// # Safety
    ///
    /// As for [`Guest::launch`](crate::interop::Guest::launch).
    #[inline]
    pub(crate) unsafe fn raw_call(
        &self,
        engine: &Engine,
        shared_bytes: u64,
        values: &[RawValue],
    ) -> Result<(Arc<View>, Call<'static>)> {
        // SAFETY: as the caller says.
        let (view, mut call) = unsafe { self.start_call(engine, shared_bytes) }?;
        let (kernel, wanted) = (call.name, self.parameters.len());
        let refuse = |problem| Err(Error::Arguments { kernel, problem });
        if values.len() != wanted {
            let names = Vec::from_iter(self.parameters.iter().map(|parameter| &*parameter.name)).join(", ");
            return refuse(format!("it takes {wanted} values and was given {}: {names}", values.len()));
        }
        for (parameter @ Parameter { name, kind, .. }, &value) in self.parameters.iter().zip(values) {
            match (*kind, value) {
                (ParameterKind::Constant(scalar), RawValue::Constant(value)) if value.scalar() == scalar => {
                    push_constant(&mut call, value)
                }
                (ParameterKind::Binding { is_read_only, element_bytes, .. }, RawValue::Buffer { address, bytes }) => {
                    // A bundle keeps no alignments, and none is more than this.
                    let align = 1 << element_bytes.map_or(0, |bytes| bytes.trailing_zeros().min(4));
                    if !address.is_multiple_of(align)
                        || address == 0 && bytes > 0
                        || address.checked_add(bytes).is_none()
                    {
                        return refuse(format!(
                            "`{name}` cannot be {bytes} bytes at {address:#x}; it needs memory at a multiple of {align}"
                        ));
                    }
                    let Some(len) = parameter.count(kernel, bytes)? else {
                        return refuse(format!("the elements of `{name}` have no size to count them by"));
                    };
                    let part = Part { address, len };
                    call.args.push(Arg::Raw(part, if is_read_only { Access::Read } else { Access::Write }));
                }
                (ParameterKind::Constant(scalar), _) => {
                    return refuse(format!("`{name}` takes a number of the type {scalar}"));
                }
                (ParameterKind::Binding { .. }, _) => return refuse(format!("`{name}` takes a buffer")),
            }
        }
        Ok((view, call))
    }
}

#[inline]
fn push_constant(call: &mut Call<'_>, value: Constant) {
    // Any `u64` may be a stride, of which a variant may assume that it is 1.
    if value == 1_u64.into() { call.push_stride(1) } else { call.push_scalar(value) }
}

impl Parameter {
    /// How many of this parameter's elements so many bytes are, if they have a size.
    #[inline]
    fn count(&self, kernel: &'static str, bytes: u64) -> Result<Option<usize>> {
        let ParameterKind::Binding { element_bytes: Some(element_bytes @ 1..), .. } = self.kind else {
            return Ok(None);
        };
        if !bytes.is_multiple_of(element_bytes) {
            let problem = format!("`{}` has elements of {element_bytes} bytes, and cannot take {bytes}", self.name);
            return Err(Error::Arguments { kernel, problem });
        }
        Ok(Some((bytes / element_bytes) as usize))
    }
}

/// Errors and profiles name kernels by static text. Each different name is kept once, for good.
pub(crate) fn lasting(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = lock(&NAMES);
    let name = names.get(name).copied().unwrap_or_else(|| String::leak(name.into()));
    names.insert(name);
    name
}
