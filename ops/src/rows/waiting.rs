//! Where a thread's earlier batches wait for their row's summary.

use super::{
    part::{Part, Values},
    plan::SPARE_RUNS,
};
use crate::chunk;
use biplane::prelude::*;
use std::array;

/// A batch is several *runs* of 16 bytes. The first [`kept`](super::Schedule::kept) are in registers, and as many more
/// batches as fit are in shared memory. Each thread takes back only what it put there, so there is no barrier.
#[device]
pub(super) struct Waiting<'a> {
    registers: [[u32; 4]; SPARE_RUNS],
    /// Neighbouring threads' words lie side by side.
    shared: &'a mut [[u32; 4]],
}

#[device]
impl<'a> Waiting<'a> {
    pub fn new(shared: &'a mut [[u32; 4]]) -> Self {
        Self { registers: [[0; 4]; SPARE_RUNS], shared }
    }

    /// Keeps a batch, if it has a place.
    pub fn put<T: Float, const K: usize>(&mut self, part: Part, held: &[Values<T>; K]) {
        let each = part.slots() * size_of::<T>() / chunk::BYTES;
        self.visit(part, K * each, |at, words| {
            *words = array::from_fn(|word| held[at / each].words[at % each * 4 + word])
        });
    }

    /// Gives whether the batch was kept.
    pub fn take<T: Float, const K: usize>(&mut self, part: Part, held: &mut [Values<T>; K]) -> bool {
        let each = part.slots() * size_of::<T>() / chunk::BYTES;
        self.visit(part, K * each, |at, words| {
            for (word, &bits) in words.iter().enumerate() {
                held[at / each].words[at % each * 4 + word] = bits;
            }
        })
    }

    /// Lends each of the `len` runs in a batch's place, if it has one.
    fn visit(&mut self, part: Part, len: usize, mut visit: impl FnMut(usize, &mut [u32; 4])) -> bool {
        let (batch, kept) = (part.batch as usize, part.schedule.kept);
        if !part.schedule.batched {
            return false;
        }
        #[unroll]
        for place in 0..kept.div_ceil(len) {
            if batch == place {
                #[unroll]
                for at in 0..len {
                    match (place * len + at).checked_sub(kept) {
                        None => visit(at, &mut self.registers[place * len + at]),
                        Some(run) => visit(at, &mut self.shared[run * block::size() + block::thread()]),
                    }
                }
                return true;
            }
        }
        let first = (batch * len).saturating_sub(kept) * block::size();
        let fits = first + len * block::size() <= self.shared.len();
        if fits {
            #[unroll]
            for at in 0..len {
                visit(at, &mut self.shared[first + at * block::size() + block::thread()]);
            }
        }
        fits || !part.schedule.rereads
    }
}
