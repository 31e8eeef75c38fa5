//! The operands that pass through scratch memory, and the product that is left between them.

use super::{
    Config, Task,
    kernel::Unit,
    nest::{Axis, BATCH, GROUPS_OF, K, LEFT, MAX_LOOPS, Nest, OPERANDS, RESULT, RIGHT},
    require,
    task::Memory,
};
use crate::{Result, chunk};
use biplane::Properties;

/// What the kernels round a product do.
pub(super) struct Scratch {
    /// For each factor that is unfolded first: the task in which it has the rows and the k that it is to get.
    pub sources: [Option<Task>; 2],
    /// The task of the product's own kernel. With several splits, its result holds the sums of each in turn.
    pub product: Task,
}

impl Scratch {
    pub fn for_factors(task: &Task, config: &Config, unit: Unit) -> Result<Self> {
        let mut scratch = Self { sources: [None, None], product: task.clone() };
        if config.channels_last {
            let moved = config.implicit_gemm && scratch.put_channels_last().is_some();
            require(moved, || {
                "channels_last needs implicit_gemm, and an image with no closure whose channels lie plane after plane \
                 or are no multiple of 16 bytes; then the filters too must have no closure"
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
        Ok(scratch)
    }

    /// Gives each split its own sums, and checks that all fits the card.
    pub fn split(&mut self, card: &Properties, splits: usize) -> Result<()> {
        let Self { sources, product } = self;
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
        Ok(())
    }

    /// Copies an image to `[image][pixel][channel]`, with zeros after the channels up to a multiple of 16 bytes.
    fn put_channels_last(&mut self) -> Option<()> {
        let (nest, sides) = (&self.product.nest, || [LEFT, RIGHT].into_iter());
        let side =
            sides().find(|&side| nest.has_windows(side)).or(sides().find(|&side| nest.stride(K, side).is_none()))?;
        let (position, [images, pixels]) = planes(nest, side).or_else(|| interleaved(nest, side))?;
        let (channel, memory) = (nest.groups[K][position], self.product.memory[side]);
        let (channels, pitch) = (channel.extent, channel.strides[side]);
        let (padded, step) =
            (channels.next_multiple_of(chunk::BYTES / memory.bytes), if pitch == 1 { channels } else { 1 });
        (memory.is_plain && (pitch > 1 || padded > channels)).then_some(())?;

        let image = Nest::of_matrices(side, [(images, pixels * channels), (pixels, step), (channels, pitch)]);
        self.sources[side] = Some(Task { nest: image, ..self.product.clone() });
        let Task { nest, memory: memories, .. } = &mut self.product;
        nest.groups[K].remove(position);
        let moved = |stride: usize| if stride < pitch { stride } else { stride / channels }.wrapping_mul(padded);
        nest.groups.iter_mut().flatten().for_each(|axis| axis.strides[side] = moved(axis.strides[side]));
        nest.windows.iter_mut().filter(|own| own.operand() == side).for_each(|own| own.step = moved(own.step));
        nest.groups[K].sort_by_key(|axis| axis.strides[side].wrapping_sub(1));
        nest.groups[K].insert(0, channel);
        nest.groups[K][0].strides[side] = 1;
        memories[side] = Memory { len: (images * pixels).checked_mul(padded)?, is_aligned: true, ..memory };
        if padded > channels { self.pad_filters(LEFT + RIGHT - side, padded) } else { Some(()) }
    }

    /// Lengthens the first loop of k, for which the filters are unfolded with each tap as a row.
    fn pad_filters(&mut self, side: usize, channels: usize) -> Option<()> {
        let (mut source, outer) = (self.product.clone(), GROUPS_OF[side][0]);
        let (nest, memory) = (&mut source.nest, source.memory[side]);
        let taps = nest.groups[K].split_off(1);
        let count = taps.iter().map(|axis| axis.extent).product::<usize>();
        nest.groups[outer].splice(..0, taps);
        let is_alike = memory.bytes == source.memory[LEFT + RIGHT - side].bytes;
        (memory.is_plain && is_alike && !nest.has_windows(side) && nest.groups[outer].len() <= MAX_LOOPS)
            .then_some(())?;
        (nest.sizes[outer], nest.sizes[K]) = (nest.sizes[outer].checked_mul(count)?, nest.groups[K][0].extent);
        nest.lay_out(LEFT + RIGHT - side, [0; 3]);
        self.sources[side] = Some(source);

        let nest = &mut self.product.nest;
        (nest.groups[K][0].extent, nest.sizes[K]) = (channels, channels * count);
        self.product.make_dense(side, 1);
        Some(())
    }
}

/// If an image lies as `[image][channel][pixel]`: the position of its channels among the loops of k, and the other sizes.
fn planes(nest: &Nest, side: usize) -> Option<(usize, [usize; 2])> {
    let (position, channel) = nest.groups[K].iter().enumerate().max_by_key(|(_, axis)| axis.strides[side])?;
    let pixels = channel.strides[side];
    // The channels, and what lies outside them, must follow each other without gaps.
    let mut outer: Vec<_> = nest.groups.iter().flatten().filter(|axis| axis.strides[side] >= pixels).collect();
    outer.sort_by_key(|axis| axis.strides[side]);
    let follows = |len: usize, axis: &&Axis| {
        (axis.strides[side] == len && !nest.is_padded(axis, side)).then(|| len.saturating_mul(axis.extent))
    };
    let len = outer.iter().try_fold(pixels, follows)?;
    let fits = pixels > 1 && (1..=len as u128).contains(&nest.reach[side]);
    fits.then(|| (position, [len / pixels / channel.extent, pixels]))
}

/// The same, if it lies as `[pixel][channel]`.
fn interleaved(nest: &Nest, side: usize) -> Option<(usize, [usize; 2])> {
    let position = nest.groups[K].iter().position(|axis| axis.strides[side] == 1 && !nest.is_padded(axis, side))?;
    let (channel, reach) = (&nest.groups[K][position], usize::try_from(nest.reach[side]).ok()?);
    let others = nest.groups.iter().flatten().filter(|&axis| !std::ptr::eq(axis, channel));
    let steps = nest.windows.iter().filter(|window| window.operand() == side).map(|window| window.step);
    let mut strides = others.map(|axis| axis.strides[side]).chain(steps).chain([reach]);
    let fits = reach > 0 && strides.all(|stride| stride.is_multiple_of(channel.extent));
    fits.then(|| (position, [1, reach / channel.extent]))
}

impl Task {
    /// Whether a factor cannot take the fastest route to its tiles.
    pub(super) fn is_awkward(&self, side: usize, unit: Unit) -> bool {
        let (access, memory) = (self.access(side), self.memory[side]);
        let is_matrix = if unit == Unit::Groups {
            self.mapped(side).is_some_and(|(_, runs_down)| !runs_down || memory.bytes == 2)
        } else {
            access.inner_is_even && access.width * memory.bytes == chunk::BYTES && !self.nest.has_windows(side)
        };
        !(memory.is_plain && is_matrix)
    }

    /// Makes an operand so many stacks of plain matrices. A factor's rows run along k, and are padded.
    fn make_dense(&mut self, operand: usize, stacks: usize) {
        let (bytes, is_factor) = (self.bytes(operand), operand != RESULT);
        let [outer, mut inner] = GROUPS_OF[operand].map(|group| self.nest.sizes[group]);
        inner = inner.next_multiple_of(if is_factor { chunk::BYTES / bytes } else { 1 });
        let (area, is_shared) = (outer.saturating_mul(inner), is_factor && self.nest.stride(BATCH, operand) == Some(0));
        let len = area.saturating_mul(if is_shared { stacks } else { stacks * self.nest.sizes[BATCH] });
        let [down, across] = if !is_factor && self.access(RESULT).runs_down { [1, outer] } else { [inner, 1] };
        self.nest.lay_out(operand, [if is_shared { 0 } else { area }, down, across]);
        self.memory[operand] = Memory { bytes, len, is_aligned: true, is_plain: true, is_padded: is_factor };
    }
}
