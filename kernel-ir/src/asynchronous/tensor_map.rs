//! What a copy engine is told about a tensor. The compiler finds a kernel's maps, and each launch fills them in.

use super::{AXES, Window};
use crate::{
    Access, Kernel, LaunchValues, ParamKind, Scalar, Source, Value,
    analysis::Knowledge,
    formula::{Formulas, Numbers, Transcript},
    tile::CHUNK_BYTES,
};
use serde::{Deserialize, Serialize};

/// Each costs every launch a few nanoseconds.
const MAX_GUARDS: usize = 8;

/// A tensor in one of a kernel's slices, and the box that one copy moves.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct TensorMap {
    pub(crate) tensor: Tensor,
    /// Columns and rows.
    pub(crate) part: [u32; 2],
    /// No thread uses the map unless the value at each of these positions is as given.
    pub(crate) guards: Vec<(Formulas, Value, bool)>,
}

/// Its values are positions in its formulas.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct Tensor {
    /// The position of the parameter's pointer, which its length follows; and the size of its elements.
    pub buffer: (u32, u64),
    pub formulas: Formulas,
    /// Where the slice starts in the parameter: indices, each with its stride in bytes.
    pub offsets: Vec<(Value, u64)>,
    pub len: Value,
    pub start: Value,
    /// The size and stride of each axis.
    pub axes: Vec<[Value; 2]>,
    pub element_bytes: u32,
    pub is_written: bool,
    pub added_as: Option<Scalar>,
}

/// A map with all its numbers: the arguments of a driver's encoder. Axes count from the innermost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TiledTensor {
    /// Of the first element.
    pub address: u64,
    /// 1, 2, 4 or 8.
    pub element_bytes: u32,
    /// The type of an element, if copies add to it. Otherwise they move bits.
    pub added_as: Option<Scalar>,
    /// How many entries of `sizes` and `part` count.
    pub rank: usize,
    /// In elements.
    pub sizes: [u64; 5],
    /// In bytes, for each axis but the first.
    pub strides: [u64; 4],
    /// The box that one copy moves.
    pub part: [u32; 5],
    /// The span of the swizzle in shared memory, or zero.
    pub swizzle_bytes: u32,
}

impl TiledTensor {
    /// The bytes from the start of its first element to the end of its last.
    pub fn extent(&self) -> u64 {
        let spans = self.sizes[1..self.rank].iter().zip(self.strides).map(|(size, stride)| (size - 1) * stride);
        spans.sum::<u64>() + self.sizes[0] * u64::from(self.element_bytes)
    }
}

/// Why a launch's arguments describe no matrix.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each field is as its message shows it")]
pub enum TensorMapError {
    /// Rows overlap, or are not aligned as the copy engine needs.
    #[error("a matrix of {columns} columns cannot have the stride {stride}")]
    Stride { columns: u64, stride: u64 },
    /// The matrix does not fit its slice.
    #[error("a matrix that ends at element {end} is out of range for a slice of length {len}")]
    Range { end: u128, len: u64 },
    /// A store would write past the ends of the rows.
    #[error("a tensor store writes whole chunks of 16 bytes, but the matrix's rows have {bytes}")]
    Ragged { bytes: u64 },
    /// The part does not fit its slice.
    #[error("a part that takes bytes {start} to {end} is out of range for a slice of {bytes} bytes")]
    Part { start: i128, end: i128, bytes: i128 },
    /// The matrix is too large for the copy engine's coordinates.
    #[error("a matrix has a side of {side}, but tensor copies reach {}", TensorMap::FAR)]
    Side { side: u64 },
}

impl std::fmt::Display for TensorMap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [columns, rows] = self.part;
        write!(f, "box {columns}×{rows}, swizzle {}", columns * self.tensor.element_bytes)
    }
}

impl TensorMap {
    /// The size of an encoded map.
    pub const BYTES: usize = 128;
    /// The alignment of one among a kernel's parameters.
    pub const ALIGN: usize = 64;
    /// A coordinate that is outside every tensor, and from which no box reaches 2^31.
    pub const FAR: u64 = (1 << 31) - 4096;

    /// The map for a window at the point that `knowledge` has come to, if a launch can compute all its numbers and its
    /// slice is part of a parameter with that access.
    pub(crate) fn of(
        kernel: &Kernel,
        knowledge: &Knowledge,
        window: &Window,
        access: Access,
        element_bytes: u32,
        part: [u32; 2],
    ) -> Option<Self> {
        let (root, steps) = knowledge.trace(window.data);
        let Source::Param(position) = kernel.source(root) else { return None };
        let param = Some(&kernel.params[position as usize]).filter(|param| param.kind == ParamKind::Buffer(access))?;
        let mut transcript = Transcript::default();
        let mut add = |value: Value| transcript.add(kernel, knowledge, value);
        let axes = window.axes(kernel).into_iter();
        let tensor = Tensor {
            buffer: (position, param.element_bytes.unwrap_or(element_bytes.into())),
            offsets: steps.into_iter().map(|(index, stride)| Some((add(index)?, stride))).collect::<Option<_>>()?,
            len: add(window.len)?,
            start: add(window.start)?,
            axes: axes
                .map(|axis| Some([add(window.sizes[axis])?, add(window.strides[axis])?]))
                .collect::<Option<_>>()?,
            element_bytes,
            is_written: access == Access::Write,
            added_as: None,
            formulas: transcript.formulas,
        };
        let guard = |&(condition, truth): &(Value, bool)| {
            let mut transcript = Transcript::default();
            let position = transcript.add(kernel, knowledge, condition)?;
            Some((transcript.formulas, position, truth))
        };
        Some(Self { tensor, part, guards: knowledge.conditions().iter().filter_map(guard).take(MAX_GUARDS).collect() })
    }

    /// The same, for copies that add elements of this type.
    pub(crate) fn adding(mut self, added_as: Option<Scalar>) -> Self {
        self.tensor.added_as = added_as;
        self
    }

    /// Its position in a kernel's list, where it is added unless an equal one can serve.
    pub(crate) fn join(self, maps: &mut Vec<Self>) -> u32 {
        let equal = maps.iter().position(|known| known.tensor == self.tensor && known.part == self.part);
        let position = equal.unwrap_or(maps.len());
        match maps.get_mut(position) {
            Some(known) => known.guards.retain(|guard| self.guards.contains(guard)),
            None => maps.push(self),
        }
        position as u32
    }

    /// The bytes that one copy moves.
    pub(crate) fn box_bytes(&self) -> u32 {
        self.part[0] * self.part[1] * self.tensor.element_bytes
    }

    /// The position of the parameter that it points into.
    pub fn buffer(&self) -> usize {
        self.tensor.buffer.0 as usize
    }

    /// The map for a launch. It never reaches outside its slice.
    ///
    /// Drivers refuse a side of zero. So an empty tensor becomes one element at the aligned address `spare`, and the
    /// kernel's copies miss that element. So does one that no thread of this launch can come to use.
    pub fn resolve(&self, launch: LaunchValues<'_>, spare: u64) -> Result<TiledTensor, TensorMapError> {
        let Tensor { ref formulas, ref axes, element_bytes, added_as, .. } = self.tensor;
        let mut tiled = TiledTensor {
            address: spare,
            element_bytes,
            added_as,
            rank: axes.len(),
            sizes: [1; AXES],
            strides: [16; AXES - 1],
            part: [self.part[0], self.part[1], 1, 1, 1],
            swizzle_bytes: self.part[0] * element_bytes,
        };
        let compute = |formulas: &Formulas| {
            let mut numbers = Numbers::new();
            formulas.compute(launch, &mut numbers);
            numbers
        };
        let numbers = compute(formulas);
        let is_shut =
            |(formulas, at, truth): &(Formulas, Value, bool)| compute(formulas)[at.index()] == Some((!truth).into());
        // A thread that divides by zero faults before its copy.
        if !numbers.contains(&None) && !self.guards.iter().any(is_shut) {
            self.tensor.fill(&mut tiled, launch, |at| numbers[at.index()].unwrap_or(0))?;
        }
        Ok(tiled)
    }
}

impl Tensor {
    fn fill(
        &self,
        tiled: &mut TiledTensor,
        launch: LaunchValues<'_>,
        number: impl Fn(Value) -> i128,
    ) -> Result<(), TensorMapError> {
        let (rank, bytes, mut axes) = (self.axes.len(), u64::from(self.element_bytes), [[1, 0]; AXES]);
        axes.iter_mut().zip(&self.axes).for_each(|(axis, at)| *axis = at.map(|at| number(at) as u64));
        let (sizes, [[columns, _], [rows, stride], ..]) = (axes.map(|axis| axis[0]), axes);
        if rows > 1 && columns > stride {
            return Err(TensorMapError::Stride { columns, stride });
        } else if sizes.contains(&0) {
            return Ok(());
        } else if let Some(side) = sizes.into_iter().find(|&side| side > TensorMap::FAR) {
            return Err(TensorMapError::Side { side });
        } else if self.is_written && !(columns * bytes).is_multiple_of(CHUNK_BYTES.into()) {
            return Err(TensorMapError::Ragged { bytes: columns * bytes });
        }
        let [start, len] = [self.start, self.len].map(|at| number(at) as u64);
        let spans = axes.iter().map(|&[size, stride]| u128::from(size - 1) * u128::from(stride));
        let end = u128::from(start) + spans.sum::<u128>() + 1;
        if end > len.into() {
            return Err(TensorMapError::Range { end, len });
        }
        let [address, whole] = [0, 1].map(|next| (launch.argument)(self.buffer.0 as usize + next));
        let offsets = self.offsets.iter().map(|&(index, stride)| number(index).saturating_mul(stride.into()));
        let (first, whole) = (offsets.fold(0, i128::saturating_add), i128::from(whole) * i128::from(self.buffer.1));
        let last = first.saturating_add(i128::from(len) * i128::from(bytes));
        if first < 0 || last > whole {
            return Err(TensorMapError::Part { start: first, end: last, bytes: whole });
        }
        (tiled.address, tiled.sizes) = (address + first as u64 + start * bytes, sizes);
        // The stride of an axis of length 1 is never used, and may be any number.
        let extent = ((end as u64 - start) * bytes).next_multiple_of(16);
        for (encoded, &[size, stride]) in tiled.strides.iter_mut().zip(&axes[1..rank]) {
            *encoded = if size > 1 { stride * bytes } else { extent };
        }
        Ok(())
    }
}
