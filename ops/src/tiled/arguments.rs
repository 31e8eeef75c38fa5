//! A task's loops, as kernels take them.

use super::{
    Task,
    kernel::{Divisor, Form, Forms, Group, Loops, Range, SHORT_WINDOW, Span, Spanned},
    nest::{Axis, GROUPS_OF, K, LEFT, MAX_LOOPS, RIGHT},
};
use crate::counts::Size;

/// Below this many bytes and elements, all indices and offsets fit 32 bits.
const NARROW: usize = (1 << 31) - (1 << 16);

impl Task {
    /// What kernels are compiled for.
    pub(super) fn forms(&self) -> Forms {
        let nest = &self.nest;
        let [batch, m, n, k] = nest
            .groups
            .each_ref()
            .map(|axes| Form { loops: axes.len(), is_in_order: axes.is_sorted_by_key(|axis| axis.weight) });
        let [first, second, third] = [0, 1, 2].map(|window| {
            let operand = nest.windows.get(window)?.operand();
            let [output, filter] = [GROUPS_OF[operand][0], K]
                .map(|group| nest.groups[group].iter().position(|axis| axis.steps[window] != 0).unwrap_or(MAX_LOOPS));
            Some(Spanned { operand, output, filter })
        });
        let spans = nest.windows.iter().enumerate().map(|(position, window)| {
            let span: usize = nest.groups.iter().flatten().map(|axis| (axis.extent - 1) * axis.steps[position]).sum();
            span + window.padding + window.size
        });
        let is_wide = self
            .memory
            .iter()
            .map(|memory| memory.len * memory.bytes)
            .chain(nest.sizes)
            .chain(spans)
            .any(|size| size >= NARROW);
        let is_short = |axis: &Axis| axis.steps.iter().all(|step| (axis.extent - 1) * step < SHORT_WINDOW);
        let windows_are_short = !is_wide && nest.groups[K].iter().all(is_short);
        Forms { batch, m, n, k, windows: (first, second, third), windows_are_short, is_wide }
    }

    /// What they take at launch.
    pub(super) fn loops(&self) -> Loops {
        let nest = &self.nest;
        let [batch, m, n, k] = [0, 1, 2, 3].map(|group| {
            let [a, b, c, d] =
                [0, 1, 2, 3].map(|position| range(nest.groups[group].get(position).copied().unwrap_or_default()));
            Group { len: Size::new(nest.sizes[group]), ranges: (a, b, c, d) }
        });
        let [first, second, third] = [0, 1, 2].map(|window| {
            let numbers =
                nest.windows.get(window).map_or([0; 4], |own| [own.stride, own.dilation, own.padding, own.size]);
            let [stride, dilation, padding, size] = numbers.map(Size::new);
            Span { stride, dilation, padding, size }
        });
        let [left, right] = [LEFT, RIGHT].map(|side| Size::new(nest.padding(side)));
        Loops { batch, m, n, k, windows: (first, second, third), padding: (left, right) }
    }
}

fn range(Axis { extent, strides, weight, .. }: Axis) -> Range {
    let [left, right, result] = strides.map(Size::new);
    Range { extent: Divisor::new(extent), weight: Size::new(weight), strides: (left, right, result) }
}
