//! How a block of a one-pass scan learns the total of the tiles before its own.
//!
//! Tiles form a tree with 32 branches at each node. Each tile posts its total, and the last tile of a group posts the
//! group's. A tile then adds up, for each level, the nodes that come before its own in their group. So the order of
//! additions never depends on timing, errors grow as a logarithm, and no chain of waits is longer than the tree is high.
//!
//! Each posted word has its own flag beside 32 bits of the value, so no fence is needed.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use super::{
    elementwise::elementwise,
    numbers::{MOST_PLAIN_BYTES, Plain},
};
use crate::{Result, collective::group_reduce};
use biplane::{
    Atomic, Buffer, Int, Stream,
    atomic::{AtomicNumber, Ordering::Relaxed},
    block, device, fuse, plane, reinterpret,
};

const BRANCHES: usize = 32;
const MOST_LEVELS: usize = 9;
const WORDS: usize = MOST_PLAIN_BYTES / 4;
const POSTED: u64 = 1 << 32;
/// The counter of tickets has a line of the cache to itself.
const HEAD: usize = 16;

/// Gives zeros by a kernel, since a driver's fill would cut a graph in two.
pub fn cleared<T: Int>(stream: &Stream, len: usize) -> Result<Buffer<T>> {
    let mut buffer = stream.alloc(len.next_multiple_of(16))?;
    elementwise(stream, &mut buffer, (), fuse!(|(): ()| T::ZERO))?;
    Ok(buffer)
}

/// The block's place in the order in which blocks start.
///
/// Cards promise no order, so a block that waited for those with lower indices might wait for one that has no room to
/// start. Those with lower tickets are running.
#[device]
pub fn take_ticket<W: AtomicNumber + Int>(counter: &Atomic<W>) -> usize {
    let mut ticket = block::shared::<W, 1>();
    if block::thread() == 0 {
        ticket[0] = counter.fetch_add(W::ONE, Relaxed);
    }
    block::sync();
    block::uniform(ticket[0]).cast::<usize>()
}

/// The height of the tree, which a kernel is compiled for. With one tile to a line, there is none.
#[device]
#[derive(Clone, Copy)]
pub struct Tree {
    levels: usize,
}

impl Tree {
    /// For lines of `tiles` tiles each, whose totals are `A`s; with the memory that they are posted in.
    pub fn new<A>(stream: &Stream, lines: usize, tiles: usize) -> Result<(Self, Buffer<u64>)> {
        if tiles == 1 {
            return Ok((Self { levels: 0 }, stream.alloc(0)?));
        }
        let levels = (3..MOST_LEVELS).find(|&levels| tiles <= BRANCHES.pow(levels as u32)).unwrap_or(MOST_LEVELS);
        Ok((Self { levels }, cleared(stream, HEAD + 2 * lines * tiles * size_of::<A>().div_ceil(4))?))
    }
}

#[device]
impl Tree {
    /// The number of the block's tile, among those of all the lines.
    pub fn claim(self, board: &[Atomic<u64>]) -> usize {
        if self.levels == 0 { block::index() } else { take_ticket(&board[0]) }
    }

    /// Posts the total of the claimed tile, which is number `tile` of `tiles` in its line. Gives that of those before it.
    pub fn prefix<A: Plain>(
        self,
        board: &[Atomic<u64>],
        [claimed, tile, tiles]: [usize; 3],
        total: A,
        identity: A,
        op: impl Fn(A, A) -> A,
    ) -> A {
        if self.levels == 0 {
            return identity;
        }
        let mut prefix = block::shared::<A, 1>();
        if plane::index() == 0 {
            let found = self.climb(&Line { board, first: 2 * (claimed - tile), tiles }, tile, total, identity, op);
            if plane::lane() == 0 {
                prefix[0] = found;
            }
        }
        block::sync();
        prefix[0]
    }

    fn climb<A: Plain>(self, line: &Line<'_>, tile: usize, mut own: A, identity: A, op: impl Fn(A, A) -> A) -> A {
        let node = |level: usize| tile >> (BRANCHES.ilog2() as usize * level);
        let read = |level: usize| {
            let sibling = node(level) / BRANCHES * BRANCHES + plane::lane();
            if sibling < node(level) { line.read::<A>(level, sibling) } else { (identity, true) }
        };
        line.post(0, tile, own);
        // The upper levels were mostly posted long ago, so one trip to memory serves them all.
        let mut seen = [(identity, true); MOST_LEVELS];
        #[unroll]
        for level in 0..self.levels {
            seen[level] = read(level);
        }
        let (mut prefix, mut closes) = (identity, true);
        #[unroll]
        for level in 0..self.levels {
            let (mut sibling, mut is_posted) = seen[level];
            while !plane::all(is_posted) {
                (sibling, is_posted) = read(level);
            }
            let before = group_reduce(sibling, BRANCHES, &op);
            (prefix, own) = (op(before, prefix), op(before, own));
            closes &= node(level) % BRANCHES == BRANCHES - 1;
            if closes && level + 1 < self.levels {
                line.post(level + 1, node(level + 1), own);
            }
        }
        prefix
    }
}

/// The nodes of one line's tree, level after level.
#[device]
struct Line<'a> {
    board: &'a [Atomic<u64>],
    first: usize,
    tiles: usize,
}

#[device]
impl Line<'_> {
    /// The compiler cannot see that each is there, and a check would add a fault's poll to every wait.
    fn word<A>(&self, level: usize, node: usize, word: usize) -> Option<&Atomic<u64>> {
        let mut place = self.first + node;
        #[unroll]
        for below in 0..level {
            place += self.tiles >> (BRANCHES.ilog2() as usize * below);
        }
        self.board.get(HEAD + place * size_of::<A>().div_ceil(4) + word)
    }

    fn post<A: Plain>(&self, level: usize, node: usize, total: A) {
        let words = reinterpret::<A, [u32; WORDS]>(total);
        if plane::lane() == 0 {
            #[unroll]
            for word in 0..size_of::<A>().div_ceil(4) {
                if let Some(place) = self.word::<A>(level, node, word) {
                    place.store(POSTED | u64::from(words[word]), Relaxed);
                }
            }
        }
    }

    /// A node's total, and whether all of it has been posted.
    fn read<A: Plain>(&self, level: usize, node: usize) -> (A, bool) {
        let (mut words, mut flags) = ([0; WORDS], POSTED);
        #[unroll]
        for word in 0..size_of::<A>().div_ceil(4) {
            let seen = self.word::<A>(level, node, word).map_or(POSTED, |place| place.load(Relaxed));
            (words[word], flags) = (seen as u32, flags & seen);
        }
        (reinterpret::<[u32; WORDS], A>(words), flags != 0)
    }
}
