//! The elements that a thread moves at once, from or to any tuple of tensors.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use super::pool;
use crate::chunk;
use biplane::{
    block,
    bytemuck::Pod,
    device, schedule,
    tensor::{Tensor, TensorMut},
};
use std::array;

/// The most elements in a batch.
pub const MOST: usize = 32;

/// Stands for an input's number where a tensor is written.
const OUTPUT: usize = usize::MAX;

/// A batch's elements: patch by patch, and row by row in each. Which are `None` is a constant, and costs nothing.
pub type Items<T> = [Option<T>; MOST];

/// A kernel's parameter that is a tuple of tensors. The lifetime tells `#[kernel]` that it holds slices.
pub type Views<'a, S> = S;

/// The shape of a batch, which a kernel is compiled for: some patches, each a rectangle on the last two axes.
#[device]
#[derive(Clone, Copy)]
pub struct Form {
    pub patches: usize,
    pub rows: usize,
    pub columns: usize,
    /// A bit for each of the first 64 inputs, set if it is the same all along the last axis.
    pub repeated: u64,
    /// Where rows are [peeled](super::Peel), the same for the inputs whose patches are aligned. All outputs' then are.
    pub aligned: Option<u64>,
    /// Whether lanes [pool](super::pool) their patches.
    pub pools: bool,
}

#[device]
impl Form {
    /// Patches of one row.
    pub fn lines(patches: usize, columns: usize) -> Self {
        Self { patches, rows: 1, columns, repeated: 0, aligned: None, pools: false }
    }

    pub fn per_patch(self) -> usize {
        self.rows * self.columns
    }

    pub fn repeats(self, input: usize) -> bool {
        input < 64 && self.repeated >> input & 1 == 1
    }

    /// What the compiler cannot prove of the patches of an input, or of an [`OUTPUT`].
    fn alignment(self, input: usize) -> usize {
        let is_aligned = |bits: u64| input == OUTPUT || input < 64 && bits >> input & 1 == 1;
        if self.aligned.is_some_and(is_aligned) { self.columns } else { 1 }
    }

    /// How many lanes pool their patches of a tensor with elements of this size.
    fn lanes(self, input: usize, element_bytes: usize) -> usize {
        if !self.pools || self.repeats(input) {
            return 1;
        }
        (chunk::BYTES / (self.columns * element_bytes).max(1)).clamp(1, self.patches)
    }

    pub fn patch<const N: usize>(self) -> [usize; N] {
        corner::<N>(1, self.rows, self.columns)
    }

    pub fn origins<const N: usize>(self, origin: impl Fn(usize) -> [usize; N]) -> Origins<N> {
        let mut origins = [[0; N]; MOST];
        #[unroll]
        for patch in 0..self.patches {
            origins[patch] = origin(patch);
        }
        origins
    }

    /// Where an element lies in its patch.
    pub fn within<const N: usize>(self, element: usize) -> [usize; N] {
        corner::<N>(0, element / self.columns, element % self.columns)
    }
}

/// `[rest, .., rest, row, column]`
#[device]
pub fn corner<const N: usize>(rest: usize, row: usize, column: usize) -> [usize; N] {
    array::from_fn(|axis| match N - axis {
        1 => column,
        2 => row,
        _ => rest,
    })
}

/// Where each patch of a batch begins.
pub type Origins<const N: usize> = [[usize; N]; MOST];

/// A tensor, or a tuple of sources, in a kernel.
#[device]
pub trait Source<const N: usize> {
    type Item: Copy;
    /// How many tensors it has.
    const TENSORS: usize;

    /// Asks for all the elements before it uses any. `first` is the number of its first tensor among the inputs.
    fn load(&self, form: Form, origins: &Origins<N>, first: usize) -> Items<Self::Item>;

    /// Has the block start to bring `len` elements along the last axis into the cache, if there are so many.
    fn prefetch(&self, _origin: [usize; N], _len: usize) {}
}

/// The same, to write.
#[device]
pub trait Sink<const N: usize>: Source<N> {
    fn store(&mut self, form: Form, origins: &Origins<N>, items: Items<Self::Item>);
}

#[device]
impl<T: Pod, const N: usize> Source<N> for Tensor<'_, T, N> {
    type Item = T;
    const TENSORS: usize = 1;

    fn load(&self, form: Form, origins: &Origins<N>, first: usize) -> Items<T> {
        let (mut items, lanes) = ([None; MOST], form.lanes(first, size_of::<T>()));
        let pooled = Form { columns: lanes * form.columns, ..form };
        #[unroll]
        for patch in (0..form.patches).step_by(lanes) {
            let tile = self.tile(pool::origin(form, origins, patch, lanes), pooled.patch::<N>());
            let tile = tile.aligned_to(form.alignment(first));
            #[unroll]
            for element in 0..pooled.per_patch() {
                let read = if form.repeats(first) { element - element % form.columns } else { element };
                items[patch * form.per_patch() + element] = Some(tile[pooled.within::<N>(read)]);
            }
        }
        pool::swap(form, items, lanes)
    }

    fn prefetch(&self, origin: [usize; N], len: usize) {
        const LINE_BYTES: usize = 128;
        let Some(run) = self.get_tile(origin, corner::<N>(1, 1, len)) else { return };
        let step = LINE_BYTES.div_ceil(size_of::<T>().max(1));
        #[unroll]
        for first in (0..len).step_by(step * block::size()) {
            if let Some(element) = run.get(corner::<N>(0, 0, first + step * block::thread())) {
                schedule::prefetch(element);
            }
        }
    }
}

#[device]
impl<T: Pod, const N: usize> Source<N> for TensorMut<'_, T, N> {
    type Item = T;
    const TENSORS: usize = 1;

    fn load(&self, form: Form, origins: &Origins<N>, _: usize) -> Items<T> {
        // No tensor that is written repeats an element.
        self.view().load(form, origins, OUTPUT)
    }
}

#[device]
impl<T: Pod, const N: usize> Sink<N> for TensorMut<'_, T, N> {
    fn store(&mut self, form: Form, origins: &Origins<N>, items: Items<T>) {
        let lanes = form.lanes(OUTPUT, size_of::<T>());
        let (items, pooled) = (pool::swap(form, items, lanes), Form { columns: lanes * form.columns, ..form });
        #[unroll]
        for patch in (0..form.patches).step_by(lanes) {
            let mut tile = self.tile_mut(pool::origin(form, origins, patch, lanes), pooled.patch::<N>());
            let mut tile = tile.aligned_to_mut(form.alignment(OUTPUT));
            #[unroll]
            for element in 0..pooled.per_patch() {
                tile[pooled.within::<N>(element)] = items[patch * form.per_patch() + element].unwrap();
            }
        }
    }
}

#[device]
impl<const N: usize> Source<N> for () {
    type Item = ();
    const TENSORS: usize = 0;

    fn load(&self, _: Form, _: &Origins<N>, _: usize) -> Items<()> {
        [Some(()); MOST]
    }
}

macro_rules! tuples {
    ($(($($index:tt $ty:ident)*))*) => {$(
        #[device]
        impl<$($ty: Source<N>,)* const N: usize> Source<N> for ($($ty,)*) {
            type Item = ($($ty::Item,)*);
            const TENSORS: usize = 0 $(+ $ty::TENSORS)*;

            fn load(&self, form: Form, origins: &Origins<N>, first: usize) -> Items<Self::Item> {
                let (mut end, mut items) = (first, [None; MOST]);
                let parts = ($({ end += $ty::TENSORS; self.$index.load(form, origins, end - $ty::TENSORS) },)*);
                #[unroll]
                for item in 0..form.patches * form.per_patch() {
                    items[item] = Some(($(parts.$index[item].unwrap(),)*));
                }
                items
            }

            fn prefetch(&self, origin: [usize; N], len: usize) {
                $(self.$index.prefetch(origin, len);)*
            }
        }

        #[device]
        impl<$($ty: Sink<N>,)* const N: usize> Sink<N> for ($($ty,)*) {
            fn store(&mut self, form: Form, origins: &Origins<N>, items: Items<Self::Item>) {
                $(self.$index.store(form, origins, items.map(|item| item.map(|all| all.$index)));)*
            }
        }
    )*};
}

tuples!((0 A 1 B) (0 A 1 B 2 C) (0 A 1 B 2 C 3 D) (0 A 1 B 2 C 3 D 4 E) (0 A 1 B 2 C 3 D 4 E 5 F));
