//! The operands that pass through scratch memory, and the product that is left between them.

use super::{
    Config, Task,
    access::RUN_BYTES,
    kernel::Unit,
    nest::{Axis, BATCH, GROUPS_OF, K, LEFT, Nest, OPERANDS, RESULT, RIGHT},
    require,
    task::Memory,
};
use crate::Result;
use biplane::Properties;

/// What the kernels round a product do.
pub(super) struct Scratch {
    /// For each factor that is unfolded first: the task in which it has the rows and the k that it is to get.
    pub sources: [Option<Task>; 2],
    /// The task of the product's own kernel. With several splits, its result holds the sums of each in turn.
    pub product: Task,
}

impl Scratch {
    pub fn new(task: &Task, card: &Properties, config: &Config, unit: Unit, splits: usize) -> Result<Self> {
        let mut scratch = Self { sources: [None, None], product: task.clone() };
        if config.channels_last {
            let moved = config.implicit_gemm && scratch.put_channels_last().is_some();
            require(moved, || {
                "channels_last needs implicit_gemm, and an image with no closure whose channels lie plane after plane, \
                 and are a multiple of 16 bytes"
                    .into()
            })?;
        }
        let Self { sources, product } = &mut scratch;
        for (side, source) in sources.iter_mut().enumerate().filter(|(_, source)| source.is_none()) {
            if (config.channels_last || !config.implicit_gemm) && product.is_awkward(side, unit) {
                *source = Some(product.clone());
                product.make_dense(side, 1);
            }
        }
        if splits > 1 {
            product.make_dense(RESULT, splits);
        }
        let used = [sources[LEFT].is_some(), sources[RIGHT].is_some(), splits > 1];
        for (name, Memory { len, bytes, .. }) in
            (0..3).filter(|&at| used[at]).map(|at| (OPERANDS[at], product.memory[at]))
        {
            require(len.saturating_mul(bytes) as u64 <= card.memory_bytes / 4, || {
                format!("the {name} would take {len} elements of scratch memory, more than a quarter of the card's")
            })?;
        }
        Ok(scratch)
    }

    /// Transposes an image from `[image][channel][pixel]` to `[image][pixel][channel]`, if that is how it lies.
    fn put_channels_last(&mut self) -> Option<()> {
        let (nest, sides) = (&self.product.nest, || [LEFT, RIGHT].into_iter());
        let side =
            sides().find(|&side| nest.has_windows(side)).or(sides().find(|&side| nest.stride(K, side).is_none()))?;
        let (channel, memory) =
            (*nest.groups[K].iter().max_by_key(|axis| axis.strides[side])?, self.product.memory[side]);
        let (pixels, channels) = (channel.strides[side], channel.extent);
        // The channels, and what lies outside them, must follow each other without gaps.
        let mut outer: Vec<_> = nest.groups.iter().flatten().filter(|axis| axis.strides[side] >= pixels).collect();
        outer.sort_by_key(|axis| axis.strides[side]);
        let follows = |len: usize, axis: &&Axis| {
            (axis.strides[side] == len && !nest.is_padded(axis, side)).then(|| len.saturating_mul(axis.extent))
        };
        let len = outer.iter().try_fold(pixels, follows)?;
        let fits = (1..=len as u128).contains(&nest.reach[side]) && (channels * memory.bytes).is_multiple_of(RUN_BYTES);
        (memory.is_plain && pixels > 1 && fits).then_some(())?;

        let planes =
            Nest::of_matrices(side, [(len / pixels / channels, pixels * channels), (pixels, 1), (channels, pixels)]);
        self.sources[side] = Some(Task { nest: planes, ..self.product.clone() });

        let Task { nest, memory, .. } = &mut self.product;
        for stride in nest.groups.iter_mut().flatten().map(|axis| &mut axis.strides[side]) {
            *stride = if *stride == pixels {
                1
            } else if *stride < pixels {
                *stride * channels
            } else {
                *stride
            };
        }
        nest.windows
            .iter_mut()
            .filter(|window| window.operand() == side)
            .for_each(|window| window.step = window.step.wrapping_mul(channels));
        nest.groups[K].sort_by_key(|axis| axis.strides[side].wrapping_sub(1));
        memory[side] = Memory { len, is_aligned: true, ..memory[side] };
        Some(())
    }
}

impl Task {
    /// Whether a factor cannot take the fastest route to its tiles.
    pub(super) fn is_awkward(&self, side: usize, unit: Unit) -> bool {
        let (access, memory) = (self.access(side), self.memory[side]);
        let is_matrix = if unit == Unit::Groups {
            self.mapped(side).is_some_and(|(_, runs_down)| !runs_down || memory.bytes == 2)
        } else {
            access.inner_is_even && access.width * memory.bytes == RUN_BYTES && !self.nest.has_windows(side)
        };
        !(memory.is_plain && is_matrix)
    }

    /// Makes an operand so many stacks of plain matrices. A factor's rows run along k, and are padded.
    fn make_dense(&mut self, operand: usize, stacks: usize) {
        let (bytes, is_factor) = (self.bytes(operand), operand != RESULT);
        let [outer, mut inner] = GROUPS_OF[operand].map(|group| self.nest.sizes[group]);
        inner = inner.next_multiple_of(if is_factor { RUN_BYTES / bytes } else { 1 });
        let (area, is_shared) = (outer.saturating_mul(inner), is_factor && self.nest.stride(BATCH, operand) == Some(0));
        let len = area.saturating_mul(if is_shared { stacks } else { stacks * self.nest.sizes[BATCH] });
        let [down, across] = if !is_factor && self.access(RESULT).runs_down { [1, outer] } else { [inner, 1] };
        self.nest.lay_out(operand, [if is_shared { 0 } else { area }, down, across]);
        self.memory[operand] = Memory { bytes, len, is_aligned: true, is_plain: true, is_padded: is_factor };
    }
}
