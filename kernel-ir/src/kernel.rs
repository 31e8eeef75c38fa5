//! A kernel: its body, and the tables that the body's handles index.

use crate::{
    Binary, Constant, Geometry, Inst, Loc, Location, MessageId, Op, ParamFacts, Pure, Region, Scalar, Type, Value,
    asynchronous::TensorMap, report::Message, target::Target,
};
use serde::{Deserialize, Serialize};

/// A kernel, specialised for one target and block size, with every call inlined.
#[derive(Clone, Debug, Hash)]
pub struct Kernel {
    /// The name that the user gave it: any text, so not yet a symbol.
    pub name: String,
    /// The chip that it is for.
    pub target: &'static Target,
    /// The block size, and bounds on the grid.
    pub geometry: Geometry,
    /// Whether float operations may be fused, reordered and approximated.
    pub fast_math: bool,
    /// Whether a check that cannot be proved away is an error.
    pub no_runtime_checks: bool,
    /// Whether the simulator will run it.
    pub simulated: bool,
    /// In the order in which the launch passes them.
    pub params: Vec<Param>,
    /// Ends with a break to [`Label::KERNEL`](crate::Label::KERNEL) on every path.
    pub body: Region,
    /// How many neighbouring blocks along x are a cluster, if it has clusters.
    pub cluster: Option<u32>,
    /// The most registers that a thread should have, if it asks for a limit.
    pub register_limit: Option<u32>,
    /// In the order of the parameters of their kind.
    pub tensor_maps: Vec<TensorMap>,
    /// Whether threads go on after a fault, so that a check proves nothing about what follows it.
    pub(crate) perseveres: bool,
    pub(crate) values: Vec<(Type, Source)>,
    pub(crate) label_count: u32,
    pub(crate) locations: Vec<Location>,
    pub(crate) messages: Vec<Message>,
    pub(crate) prints: Vec<crate::output::Print>,
    pub(crate) tables: Vec<Vec<u8>>,
    /// The [`Source::Shared`] of no bytes that each launch extends.
    pub(crate) launch_shared: Option<Value>,
}

/// One parameter. A slice is two: a buffer and a `u64` length.
#[derive(Clone, Debug, Hash)]
pub struct Param {
    /// For people to read.
    pub name: String,
    /// What the launch passes.
    pub kind: ParamKind,
    /// What holds in every launch of this kernel.
    pub facts: ParamFacts,
    /// The size of a buffer's elements, if that is known.
    pub element_bytes: Option<u64>,
    /// The value that the body uses.
    pub value: Value,
}

/// What a launch passes for a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ParamKind {
    /// A number of up to 64 bits; not a `Bool`.
    Scalar(Scalar),
    /// The address of global memory.
    Buffer(Access),
    /// An encoded [`TensorMap`], which [`prepare`](crate::prepare) adds.
    TensorMap,
}

impl ParamKind {
    /// The type of the parameter's value.
    pub const fn ty(self) -> Type {
        match self {
            Self::Scalar(scalar) => Type::Scalar(scalar),
            Self::Buffer(_) | Self::TensorMap => Type::Pointer,
        }
    }
}

/// What a kernel may do with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Nothing writes it during the launch.
    Read,
    /// No other parameter overlaps it.
    Write,
}

/// Where a value comes from. All but `Inst` are visible everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// An instruction's result, or a loop's parameter.
    Inst,
    /// A constant.
    Constant(Constant),
    /// A placeholder that never affects a result.
    Unspecified,
    /// The kernel's parameter at this position.
    Param(u32),
    /// A `u32` that says where the thread is.
    Index(Index),
    /// A pointer to uninitialised memory that a block shares. Each such value is its own allocation.
    #[allow(missing_docs)]
    Shared { bytes: u64, align: u32 },
    /// A pointer to constant bytes, which [`Kernel::table`] gives.
    #[allow(missing_docs)]
    Table { table: u32, align: u32 },
}

/// A thread's place in the launch. Block sizes and the plane width are constants instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    /// The thread within its block, along an axis.
    Thread(Axis),
    /// The thread within its block, counting along x first.
    LinearThread,
    /// `LinearThread % plane width`
    Lane,
    /// `LinearThread / plane width`
    Plane,
    /// The block within the grid, along an axis.
    Block(Axis),
    /// The number of blocks along an axis.
    BlockCount(Axis),
}

/// An axis of a block or grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Axis {
    X,
    Y,
    Z,
}

impl Axis {
    /// In the order of `[x, y, z]` arrays, which `axis as usize` indexes.
    pub const ALL: [Self; 3] = [Self::X, Self::Y, Self::Z];
}

impl std::fmt::Display for Axis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["x", "y", "z"][*self as usize])
    }
}

impl Kernel {
    /// A value's type.
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].0
    }

    /// Where a value comes from.
    pub fn source(&self, value: Value) -> Source {
        self.values[value.index()].1
    }

    /// The constant that a value is, if it is one.
    pub fn constant(&self, value: Value) -> Option<Constant> {
        if let Source::Constant(constant) = self.source(value) { Some(constant) } else { None }
    }

    /// The boolean that a value is, if it is a constant.
    pub fn truth(&self, value: Value) -> Option<bool> {
        self.constant(value).map(|constant| constant.bits() != 0)
    }

    /// Whether an instruction is pure, and harmless to run where the program would not have run it.
    pub(crate) fn can_speculate(&self, inst: &Inst) -> bool {
        match inst.op {
            Op::Pure(Pure::Binary(Binary::Div | Binary::Rem), _) => {
                self.constant(inst.args[1]).is_some_and(|divisor| divisor.int() > 0)
            }
            ref op => matches!(op, Op::Pure(..)),
        }
    }

    /// The length of the buffer at a position among the parameters, and the size of its elements, if that is known.
    pub(crate) fn buffer_size(&self, position: u32) -> Option<(Value, u64)> {
        let [buffer, len] = self.params.get(position as usize..)?.first_chunk()?;
        Some((len.value, buffer.element_bytes?))
    }

    /// One more than the greatest [`Value::index`].
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The place in the source that a handle stands for.
    pub fn location(&self, loc: Loc) -> &Location {
        &self.locations[loc.index()]
    }

    /// The same kernel wherever its source was compiled: its locations keep only the names of their files.
    pub fn without_folders(mut self) -> Self {
        let messages = self.messages.iter_mut().chain(self.prints.iter_mut().map(|print| &mut print.message));
        for location in self.locations.iter_mut().chain(messages.map(|message| &mut message.location)) {
            location.file = location.file.rsplit('/').next().unwrap_or_default().into();
        }
        self
    }

    /// The message that a handle stands for.
    pub fn message(&self, id: MessageId) -> &Message {
        &self.messages[id.index()]
    }

    /// The bytes of a [`Source::Table`].
    pub fn table(&self, table: u32) -> &[u8] {
        &self.tables[table as usize]
    }

    /// Where each parameter lies in a launch's packed arguments. Each number and pointer is aligned to its size.
    pub fn argument_ranges(&self) -> Vec<std::ops::Range<usize>> {
        let mut end = 0_usize;
        let place = |param: &Param| {
            let [bytes, align] = match param.kind {
                ParamKind::TensorMap => [TensorMap::BYTES, TensorMap::ALIGN],
                kind => [kind.ty().bytes() as usize; 2],
            };
            let start = end.next_multiple_of(align);
            end = start + bytes;
            start..end
        };
        self.params.iter().map(place).collect()
    }
}
