//! Wide accesses in rows that start anywhere.

use super::Operand;
use crate::counts::Size;
use biplane::device;

/// Cuts each row into a *body* of aligned runs, which is as long in every row, and the *ends* before and after it.
#[device]
#[derive(Clone, Copy)]
pub struct Peel<const N: usize> {
    /// What each stride leaves over a multiple of a run.
    skews: [u8; N],
    body: Size,
    ends: u8,
}

impl<const N: usize> Peel<N> {
    /// Of rows that have runs of so many columns from their first on: only the last few are left over.
    pub fn of_tail(len: usize, columns: usize) -> Self {
        Self { skews: [0; N], body: Size::new(len / columns * columns), ends: (len % columns) as u8 }
    }

    /// Of the rows of `leader`, if they are long enough to be worth it, and only their strides stand in the way of runs.
    pub fn of_rows(leader: &Operand<N>, columns: usize) -> Option<Self> {
        const FEWEST_RUNS: usize = 64;
        let (len, skews) = (leader.shape[N - 1], leader.strides.map(|stride| (stride % columns) as u8));
        let body = (len / columns).saturating_sub(1) * columns;
        let peel = Self { skews, body: Size::new(body), ends: (len - body) as u8 };
        (columns > 1 && len >= FEWEST_RUNS * columns && peel.suits(leader, columns)).then_some(peel)
    }

    /// Whether the body's runs are aligned in this tensor.
    pub fn suits(&self, operand: &Operand<N>, columns: usize) -> bool {
        operand.is_aligned
            && operand.strides[N - 1] == 1
            && operand.strides.map(|stride| (stride % columns) as u8) == self.skews
    }

    /// [`Form::aligned`](super::Form::aligned) for these inputs.
    pub fn aligned(&self, inputs: impl Iterator<Item = Operand<N>>, columns: usize) -> u64 {
        inputs.zip(0..u64::BITS).map(|(input, bit)| u64::from(self.suits(&input, columns)) << bit).sum()
    }
}

#[device]
impl<const N: usize> Peel<N> {
    pub fn body(&self) -> usize {
        self.body.get()
    }

    /// How many elements of a row are not in its body: fewer than two runs have.
    pub fn ends(&self) -> usize {
        usize::from(self.ends)
    }

    /// The elements before the body, in the row of this index.
    #[allow(clippy::needless_range_loop, reason = "the counter indexes both")]
    pub fn head(&self, index: [usize; N], columns: usize) -> usize {
        let mut head = 0_u32;
        #[unroll]
        for axis in 0..N - 1 {
            head = head.wrapping_sub((index[axis] as u32).wrapping_mul(u32::from(self.skews[axis])));
        }
        head as usize % columns
    }
}
