//! From CubeCL's IR to Biplane's.
//!
//! Each of CubeCL's values becomes a list of [`Parts`]: a vector its numbers, a pointer its address and whether it is
//! in bounds. Variables stay in local memory, which Biplane's passes turn into values.

mod arithmetic;
mod atomic;
mod barrier;
mod control;
mod convert;
mod entry;
mod masks;
pub mod matrix;
mod memory;
mod plane;
mod position;
mod print;
mod rounding;
mod types;
mod vector;

use crate::{
    arguments::Layout,
    survey::{self, Definition, Survey},
};
use biplane_front::Inliner;
use biplane_ir::{Builder, Kernel, Location, Scope, Specialization, Value, Values as Parts};
use cubecl_core::ir::{
    AddressSpace,
    dialect::OperationPtrExt,
    pliron::{
        self,
        builtin::ops::ModuleOp,
        context::{Context, Ptr},
        operation::Operation,
        r#type::TypeHandle,
    },
};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use types::Ty;
pub use {atomic::word_of, types::kind_of};

/// Why a kernel is not imported.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Biplane does not cover CubeCL's {0}")]
    Uncovered(String),
    #[error("the kernel declares {requested} bytes of shared memory, but the limit is {max}")]
    SharedMemory { requested: usize, max: usize },
    #[error("CubeCL's IR is not as expected: {0}")]
    Malformed(String),
    #[error(transparent)]
    Ir(#[from] biplane_ir::Error),
    #[error(transparent)]
    Library(#[from] biplane_front::Error),
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// How the control round barriers and matrix instructions is imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// As it is, which Biplane takes only if it can prove that all threads go the same way.
    Branches,
    /// As [masks](masks), which is slower and always possible.
    Masks,
}

type CubeValue = pliron::value::Value;

/// One of CubeCL's operations.
struct Op {
    ptr: Ptr<Operation>,
    /// As in `math.f_add`.
    name: String,
    operands: Vec<CubeValue>,
    result: Option<CubeValue>,
}

impl Op {
    fn new(ctx: &Context, ptr: Ptr<Operation>) -> Self {
        let name = Operation::get_opid(ptr, ctx).to_string();
        Self { ptr, name, operands: ptr.operands(ctx), result: ptr.opt_result(ctx) }
    }

    /// The two parts of its name.
    fn words(&self) -> (&str, &str) {
        self.name.split_once('.').unwrap_or_default()
    }

    fn uncovered<T>(&self) -> Result<T> {
        Err(Error::Uncovered(format!("operation `{}`", self.name)))
    }

    fn malformed<T>(&self, problem: &str) -> Result<T> {
        Err(Error::Malformed(format!("`{}` {problem}", self.name)))
    }

    /// The operation as its own type, which has its attributes.
    fn typed<T: pliron::op::Op>(&self, ctx: &Context) -> Result<T> {
        self.ptr.as_op(ctx).map_or_else(|| self.malformed("is of another type"), Ok)
    }
}

/// The state of importing one kernel.
struct Importer<'a> {
    b: Inliner,
    ctx: &'a Context,
    module: ModuleOp,
    survey: &'a Survey,
    layout: &'a Layout,
    control: Control,
    values: FxHashMap<CubeValue, Parts>,
    types: FxHashMap<TypeHandle, Rc<Ty>>,
    /// The launch's numbers, by where its information has them.
    numbers: FxHashMap<usize, Value>,
    /// The size of each buffer's elements, as it is declared.
    element_bytes: Vec<u64>,
    /// The variable that `terminate!` clears.
    running: Option<CubeValue>,
    /// Whether this thread would have got here, had the branches that are masks been taken.
    active: Value,
    demands: FxHashMap<Ptr<Operation>, Option<Scope>>,
    shared: Vec<memory::SharedAllocation>,
    /// How often each [place](Self::locate) has come up.
    places: FxHashMap<String, u32>,
}

pub fn import(
    definition: &Definition,
    survey: &Survey,
    layout: &Layout,
    control: Control,
    launch: &Specialization,
) -> Result<Kernel> {
    let mut b = Inliner::new(Builder::new(&survey.settings.kernel_name, launch), &biplane::__private::LIBRARY);
    if survey.cluster.cubes() > 1 {
        b.set_cluster(survey.cluster.cubes().into())?;
    }
    let mut importer = Importer {
        active: b.constant(true),
        b,
        ctx: &definition.ctx,
        module: definition.module,
        survey,
        layout,
        control,
        values: FxHashMap::default(),
        types: FxHashMap::default(),
        numbers: FxHashMap::default(),
        element_bytes: Vec::new(),
        running: None,
        demands: FxHashMap::default(),
        shared: Vec::new(),
        places: FxHashMap::default(),
    };
    importer.entry(definition.entry)?;
    importer.check_shared()?;
    Ok(importer.b.finish())
}

impl Importer<'_> {
    /// Imports an operation where it stands, and gives the parts of its result.
    fn operation(&mut self, op: &Op) -> Result<Parts> {
        match op.words() {
            ("builtin", "constant") => self.constant_op(op),
            ("cube", "copy") => self.operand(op, 0),
            ("cube", "poison") => self.result_type(op).map(|ty| self.zeros(&ty)),
            ("cube", "comment") => Ok(Parts::new()),
            ("cube", "cast") => self.cast_op(op),
            ("cube", "reinterpret_cast") => self.reinterpret(op),
            ("cube", "select") => self.select(op),
            ("cube", "read_builtin") => self.position(op),
            ("cube", "read_scalar" | "buffer_len" | "shape" | "stride") => self.argument(op),
            ("cube", "printf") => self.print(op),
            ("memory", _) | ("cube", "free") => self.memory(op),
            ("math" | "cmp" | "bitwise", _) | ("cube", "bool_and" | "bool_or" | "bool_not") => self.arithmetic(op),
            ("composite" | "vector", _) => self.vector(op),
            ("branch", _) => self.branch(op).map(|()| Parts::new()),
            ("plane", _) => self.plane(op),
            ("sync", "sync") => self.sync(op),
            ("atomic", _) => self.atomic(op),
            ("barrier", _) => self.barrier(op),
            ("matrix" | "matrix_spirv" | "spirv", _) => self.matrix(op),
            _ => op.uncovered(),
        }
    }

    fn parts(&self, value: CubeValue) -> Result<Parts> {
        self.values.get(&value).cloned().ok_or_else(|| Error::Malformed("a value is used before it is made".into()))
    }

    fn operand(&self, op: &Op, position: usize) -> Result<Parts> {
        op.operands.get(position).map_or_else(|| op.malformed("lacks an operand"), |&value| self.parts(value))
    }

    /// An operand that is one number.
    fn number(&self, op: &Op, position: usize) -> Result<Value> {
        self.operand(op, position)?.first().copied().map_or_else(|| op.malformed("lacks a number"), Ok)
    }

    /// Names the place of what follows, for the simulator's reports. CubeCL keeps no lines of the source, so the file
    /// is the operation with the memory that it touches, and the line counts such operations.
    fn locate(&mut self, op: &Op) {
        let memory = op.operands.iter().find_map(|&operand| match survey::space(self.ctx, operand)? {
            AddressSpace::Global(buffer) => Some(format!(" on buffer {buffer}")),
            AddressSpace::Shared => Some(" on shared memory".into()),
            AddressSpace::Local => None,
        });
        let place = format!("{}{}", op.name, memory.unwrap_or_default());
        let (file, count) = (place.as_str().into(), self.places.entry(place).or_default());
        *count += 1;
        let loc = self.b.intern(Location { file, line: *count, column: 1 });
        self.b.set_loc(loc);
    }
}
