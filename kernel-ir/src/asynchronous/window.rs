//! The operands that say which tile of which tensor a copy moves.

use crate::Value;

/// The most axes that a tensor copy knows: columns, rows, and three of layers.
pub const AXES: usize = 5;

/// A tensor in a slice, and the corner of a tile in it. Axes count from the innermost, and all numbers are `u64`s
/// that count elements.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The slice's pointer.
    pub data: Value,
    /// The slice's length.
    pub len: Value,
    /// A length that the tensor is known to lie within. If it is the very value `len`, threads check nothing.
    pub known_len: Value,
    /// The position of the tensor's first element.
    pub start: Value,
    /// The length of each axis.
    pub sizes: [Value; AXES],
    /// How far apart the neighbours along each axis are.
    pub strides: [Value; AXES],
    /// The index of the tile's first element.
    pub corner: [Value; AXES],
}

impl Window {
    pub(crate) const OPERANDS: usize = 4 + 3 * AXES;

    /// Its operands, in an instruction's order.
    pub fn operands(&self) -> Vec<Value> {
        [&[self.data, self.len, self.known_len, self.start][..], &self.sizes, &self.strides, &self.corner].concat()
    }

    /// The one that an instruction's operands end with.
    pub(crate) fn ending(args: &[Value]) -> Self {
        let args = &args[args.len() - Self::OPERANDS..];
        let [sizes, strides, corner] = [0, 1, 2].map(|list| std::array::from_fn(|axis| args[4 + list * AXES + axis]));
        Self { data: args[0], len: args[1], known_len: args[2], start: args[3], sizes, strides, corner }
    }

    /// The axes but for those of layers whose length is the constant 1.
    pub(crate) fn axes(&self, kernel: &crate::Kernel) -> Vec<usize> {
        (0..AXES).filter(|&axis| axis < 2 || !is_one(kernel, self.sizes[axis])).collect()
    }

    /// Whether the elements of a row are known to be neighbours.
    pub(crate) fn has_dense_rows(&self, kernel: &crate::Kernel) -> bool {
        is_one(kernel, self.strides[0])
    }
}

fn is_one(kernel: &crate::Kernel, value: Value) -> bool {
    kernel.constant(value).is_some_and(|constant| constant.bits() == 1)
}
