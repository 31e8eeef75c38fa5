//! A call's arguments as the IR's parameters, and the variant of its kernel that they need.

use crate::{BuildFn, Call, Error, Result, call::Arg, grid::Shape, slice::Part};
use biplane_ir::{
    Access, Constant, Geometry, LaunchValues, ParamFacts, ParamKind, Scalar, Specialization, target::Target,
};
use smallvec::SmallVec;
use std::ops::Range;

/// Tells variants of one target apart.
pub(crate) type Key = SmallVec<[u64; 36]>;
/// Arguments as a driver takes them.
pub(crate) type Packed = SmallVec<[u8; 256]>;

/// What a launch passes for one parameter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Argument {
    pub(crate) kind: ParamKind,
    pub(crate) facts: ParamFacts,
    pub(crate) bits: u64,
    /// Whether it must stay as it is, as a slice's address and length must.
    pub(crate) is_fixed: bool,
}

impl Argument {
    #[inline]
    pub(crate) fn scalar(value: Constant) -> Self {
        Self {
            kind: ParamKind::Scalar(value.scalar()),
            facts: ParamFacts::of_scalar(value),
            bits: value.bits() as u64,
            is_fixed: false,
        }
    }

    #[inline]
    fn fixed(value: Constant) -> Self {
        Self { is_fixed: true, ..Self::scalar(value) }
    }

    #[inline]
    fn class(&self) -> u64 {
        let kind = match self.kind {
            ParamKind::Buffer(access) => access as u64,
            ParamKind::TensorMap => 2,
            ParamKind::Scalar(scalar) => 3 + scalar as u64,
        };
        kind << 16 | u64::from(self.facts.trailing_zeros) << 8 | self.facts.magnitude as u64
    }
}

/// A call and a grid, with nothing borrowed.
#[derive(Clone, Debug)]
pub(crate) struct Variant {
    pub(crate) name: &'static str,
    pub(crate) build: BuildFn,
    pub(crate) target: &'static Target,
    pub(crate) shape: Shape,
    pub(crate) comptime: SmallVec<[u64; 6]>,
    pub(crate) arguments: SmallVec<[Argument; 24]>,
    /// What the launch adds to the kernel's own shared memory.
    pub(crate) shared_bytes: u64,
    /// Whether threads make every check, because the usual variant's precondition does not hold.
    pub(crate) cautious: bool,
    /// The number of the device's view whose bundle has the code, or zero.
    pub(crate) view: u32,
    #[cfg(feature = "foreign")]
    pub(crate) foreign: Option<std::sync::Arc<crate::foreign::Declared>>,
}

impl Variant {
    pub(crate) fn new(call: &Call<'_>, target: &'static Target, shape: Shape) -> Result<Self> {
        let mut variant = Self::without_arguments(call, target, shape);
        variant.add_arguments(call).map(|()| variant)
    }

    /// A launch fills its lists in place, because moving them would be a good part of its cost.
    #[inline(always)]
    pub(crate) fn without_arguments(call: &Call<'_>, target: &'static Target, shape: Shape) -> Self {
        let (name, build, shared_bytes) = (call.name, call.build, call.shared_bytes);
        Self {
            name,
            build,
            target,
            shape,
            comptime: SmallVec::new(),
            arguments: SmallVec::new(),
            shared_bytes,
            cautious: false,
            view: 0,
            #[cfg(feature = "foreign")]
            foreign: call.foreign.cloned(),
        }
    }

    #[inline]
    pub(crate) fn add_arguments(&mut self, call: &Call<'_>) -> Result<()> {
        self.comptime.reserve(call.comptime.len());
        call.comptime.iter().for_each(|&value| self.comptime.push(value));
        let arguments = &mut self.arguments;
        arguments.reserve(call.args.len());
        for arg in &call.args {
            match arg {
                Arg::Scalar(value) => arguments.push(Argument::scalar(*value)),
                Arg::Fixed(value) => arguments.push(Argument::fixed(*value)),
                Arg::One => {
                    let facts = ParamFacts { trailing_zeros: 0, magnitude: biplane_ir::Magnitude::One };
                    arguments.push(Argument { facts, ..Argument::fixed(1_u64.into()) });
                }
                Arg::Slice(span, access) => push_slice(arguments, span.part()?, *access),
                Arg::Raw(part, access) => push_slice(arguments, *part, *access),
            }
        }
        Ok(())
    }

    /// Whether the kernel is another compiler's, and so has no source.
    #[cfg(feature = "jit")]
    pub(crate) fn is_foreign(&self) -> bool {
        #[cfg(feature = "foreign")]
        return self.foreign.is_some();
        #[cfg(not(feature = "foreign"))]
        false
    }

    /// An error unless a block has room for the kernel's own shared memory and the launch's.
    #[inline]
    pub(crate) fn check_shared(&self, own: u64) -> Result<()> {
        let needed = own.saturating_add(self.shared_bytes);
        if needed > self.target.max_shared_bytes {
            return Err(Error::SharedMemory { kernel: self.name, needed, target: self.target });
        }
        Ok(())
    }

    /// Gives the launch's numbers to `work`.
    #[inline]
    pub(crate) fn with_values<T>(&self, work: impl FnOnce(LaunchValues<'_>) -> T) -> T {
        work(LaunchValues { argument: &|position| self.arguments[position].bits, blocks: self.shape.blocks })
    }

    #[inline]
    fn geometry(&self) -> Geometry {
        Geometry::of_launch(self.target, self.shape.blocks, self.shape.block)
    }

    #[inline(always)]
    pub(crate) fn write_key(&self, key: &mut Key) {
        let Geometry { block, max_blocks } = self.geometry();
        let [x, y, z] = [0, 1, 2].map(|axis| u64::from(block[axis]) << 32 | u64::from(max_blocks[axis]));
        let form = u64::from(self.view) << 32 | (self.comptime.len() as u64) << 1 | u64::from(self.cautious);
        let head = [self.build as usize as u64, x, y, z, form];
        key.reserve(head.len() + self.comptime.len() + self.arguments.len());
        head.into_iter().for_each(|word| key.push(word));
        self.comptime.iter().for_each(|&word| key.push(word));
        self.arguments.iter().for_each(|argument| key.push(argument.class()));
    }

    pub(crate) fn specialization(&self) -> Specialization {
        let facts = self.arguments.iter().map(|argument| argument.facts).collect();
        Specialization { target: self.target, geometry: self.geometry(), facts }
    }

    /// Checks the arguments against the names and kinds of the kernel's parameters.
    pub(crate) fn check<'a>(&self, params: impl ExactSizeIterator<Item = (&'a str, ParamKind)>) -> Result<()> {
        let refuse = |problem| Err(Error::Arguments { kernel: self.name, problem });
        if params.len() != self.arguments.len() {
            let (wanted, given) = (params.len(), self.arguments.len());
            return refuse(format!("it has {wanted} parameters and was given {given}; a slice counts as two"));
        }
        for ((name, kind), argument) in params.zip(&self.arguments) {
            let fits = match (kind, argument.kind) {
                (ParamKind::Buffer(Access::Read), ParamKind::Buffer(_)) => true,
                (ParamKind::Scalar(scalar), _) if scalar == Scalar::Bool || scalar.bytes() > 8 => false,
                (wanted, given) => wanted == given,
            };
            if !fits {
                let (wanted, given) = (kind_name(kind), kind_name(argument.kind));
                return refuse(format!("`{name}` has the kind {wanted}, and cannot take this {given}"));
            }
        }
        Ok(())
    }

    /// The arguments in their ranges, and last those of the fault report. Tensor maps, which lie between, are left zero.
    #[inline]
    pub(crate) fn pack(&self, ranges: &[Range<usize>], report: u64, tag: u32, packed: &mut Packed) {
        let len = ranges.last().map_or(0, |range| range.end);
        *packed = Packed::from_buf([0; _]);
        packed.resize(packed.len().max(len + 8), 0);
        let bytes = &mut packed[..];
        let own = ranges.iter().zip(self.arguments.iter().map(|argument| argument.bits));
        for (range, bits) in own.chain(ranges[ranges.len() - 2..].iter().zip([report, tag.into()])) {
            // A whole word is quicker than a part. Its spare bytes are zero, and the next argument covers them.
            bytes[range.start..range.start + 8].copy_from_slice(&bits.to_le_bytes());
        }
        packed.truncate(len);
    }
}

#[inline(always)]
fn push_slice(arguments: &mut SmallVec<[Argument; 24]>, Part { address, len }: Part, access: Access) {
    let facts = ParamFacts::of_address(address);
    arguments.push(Argument { kind: ParamKind::Buffer(access), facts, bits: address, is_fixed: true });
    arguments.push(Argument::fixed(len.into()));
}

/// One word for a kind of parameter.
pub(super) fn kind_name(kind: ParamKind) -> String {
    match kind {
        ParamKind::Scalar(scalar) => scalar.to_string(),
        ParamKind::TensorMap => "tensor-map".into(),
        ParamKind::Buffer(Access::Read) => "read-only-buffer".into(),
        ParamKind::Buffer(Access::Write) => "writable-buffer".into(),
    }
}
