//! How a block of a one-pass scan learns the total of the tiles before its own.
//!
//! Tiles form a tree with 32 branches at each node. Each tile posts its total, and the last tile of a group posts the
//! group's. A tile then adds up, for each level, the nodes that come before its own in their group. So the order of
//! additions never depends on timing, errors grow as a logarithm, and no chain of waits is longer than the tree is high.
//!
//! The latest groups' totals are the last to be posted, so a tile adds those groups' tiles up itself. It then seldom
//! waits for a block that had to wait.
//!
//! Each posted word has its own flag beside 32 bits of the value, so no fence is needed.

#![allow(clippy::needless_range_loop, reason = "counters index several arrays")]

use super::{
    elementwise::elementwise,
    numbers::{MOST_PLAIN_BYTES, Plain},
};
use crate::{Error, Result, collective::group_reduce, fallback::Choice};
use biplane::{
    Atomic, Buffer, Int, Stream,
    atomic::{AtomicNumber, Ordering::Relaxed},
    block, device, fuse, plane, reinterpret,
};

const BRANCHES: usize = 32;
const MOST_LEVELS: usize = 7;
/// The most groups before its own whose tiles a tile adds up.
const MOST_RECENT: usize = 4;
/// The most sets of branches that a tile asks about.
const MOST_ROWS: usize = MOST_RECENT + MOST_LEVELS;
/// A block prefetches the tile that begins this many bytes after its own. Much more, and it would leave the cache unused.
pub const AHEAD_BYTES: usize = 1 << 20;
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
    /// The groups before its own whose tiles a tile adds up.
    recent: usize,
}

impl Tree {
    /// For lines of `tiles` tiles each, whose totals are `A`s; with the memory that they are posted in.
    pub fn new<A>(
        operation: &'static str,
        stream: &Stream,
        choice: Choice,
        [lines, tiles]: [usize; 2],
    ) -> Result<(Self, Buffer<u64>)> {
        let planned = choice.planned(tiles);
        if planned == 1 {
            return Ok((Self { levels: 0, recent: 0 }, stream.alloc(0)?));
        }
        let levels = (3..MOST_LEVELS).find(|&levels| planned <= BRANCHES.pow(levels as u32)).unwrap_or(MOST_LEVELS);
        let words = HEAD + 2 * lines * tiles * size_of::<A>().div_ceil(4);
        if words > u32::MAX as usize {
            return Err(Error::Argument { operation, problem: format!("{} tiles are too many", lines * tiles) });
        }
        let recent = if size_of::<A>() <= 8 { 2 } else { 1 };
        Ok((Self { levels, recent }, cleared(stream, words)?))
    }
}

#[device]
impl Tree {
    /// The number of the block's tile, among those of all the lines.
    pub fn claim(self, board: &[Atomic<u64>]) -> usize {
        if self.levels == 0 { block::index() } else { take_ticket(&board[0]) as u32 as usize }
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
            let line = Line { board, first: 2 * (claimed - tile) as u32, tiles: tiles as u32, tile: tile as u32 };
            line.post(total, identity, &op);
            let found = line.before(self, identity, &op);
            if plane::lane() == 0 {
                prefix[0] = found;
            }
        }
        block::sync();
        prefix[0]
    }
}

/// The first few nodes of a group.
#[device]
struct Row {
    level: usize,
    first: u32,
    count: u32,
}

#[device]
impl Row {
    /// Those before a tile's own node at a level.
    fn before(tile: u32, level: usize) -> Self {
        let node = tile >> (BRANCHES.ilog2() * level as u32);
        let count = node % BRANCHES as u32;
        Self { level, first: node - count, count }
    }
}

/// The nodes of one line's tree. Each level has half the room of the one below, which is more than it needs.
#[device]
struct Line<'a> {
    board: &'a [Atomic<u64>],
    first: u32,
    tiles: u32,
    /// The tile that this block has.
    tile: u32,
}

#[device]
impl Line<'_> {
    /// The tile's node at a level.
    fn node(&self, level: usize) -> u32 {
        self.tile >> (BRANCHES.ilog2() * level as u32)
    }

    /// Whether the tile is the last in that node's group.
    fn ends_group(&self, level: usize) -> bool {
        self.node(level) as usize % BRANCHES == BRANCHES - 1
    }

    /// It is always there. A check in its place would add a poll for faults to every wait.
    fn word<A>(&self, level: usize, node: u32, word: usize) -> Option<&Atomic<u64>> {
        let place = self.first + 2 * self.tiles - ((2 * self.tiles) >> level) + node;
        self.board.get((place * size_of::<A>().div_ceil(4) as u32 + (HEAD + word) as u32) as usize)
    }

    /// Posts the tile's total, and that of each group which it ends. It waits for nothing outside those groups.
    fn post<A: Plain>(&self, mut total: A, identity: A, op: impl Fn(A, A) -> A) {
        let mut level = 0;
        loop {
            let words = reinterpret::<A, [u32; WORDS]>(total);
            #[unroll]
            for word in 0..size_of::<A>().div_ceil(4) {
                if plane::lane() == 0
                    && let Some(place) = self.word::<A>(level, self.node(level), word)
                {
                    place.store(POSTED | u64::from(words[word]), Relaxed);
                }
            }
            if !self.ends_group(level) {
                return;
            }
            (total, level) = (op(self.add_up(1, |_| Row::before(self.tile, level), identity, &op), total), level + 1);
        }
    }

    /// The total of the tiles before this one.
    fn before<A: Plain>(&self, tree: Tree, identity: A, op: impl Fn(A, A) -> A) -> A {
        let (branches, group) = (BRANCHES as u32, self.node(1));
        let row = |row: usize| {
            if row == 0 {
                Row::before(self.tile, 0)
            } else if row <= tree.recent {
                let count = if group >= row as u32 { branches } else { 0 };
                Row { level: 0, first: group.saturating_sub(row as u32) * branches, count }
            } else {
                Row::before(group.saturating_sub(tree.recent as u32) * branches, row - tree.recent)
            }
        };
        self.add_up(tree.recent + tree.levels, row, identity, op)
    }

    /// The total of some rows, the latest of which comes first. Each lane waits for one node of each.
    fn add_up<A: Plain>(&self, rows: usize, row: impl Fn(usize) -> Row, identity: A, op: impl Fn(A, A) -> A) -> A {
        let (mut seen, words, lane) = ([[0; WORDS]; MOST_ROWS], size_of::<A>().div_ceil(4), plane::lane() as u32);
        // No answer is looked at before the next round, so all the loads, and any poll for faults, share one trip.
        let ask = |seen: &mut [[u64; WORDS]; MOST_ROWS]| {
            #[unroll]
            for at in 0..rows * words {
                let (row, own) = (row(at / words), &mut seen[at / words][at % words]);
                if *own < POSTED
                    && let Some(place) = self.word::<A>(row.level, row.first + lane, at % words)
                {
                    *own = place.load(Relaxed);
                }
            }
        };
        let nothing = reinterpret::<A, [u32; WORDS]>(identity);
        #[unroll]
        for at in 0..rows * words {
            if lane >= row(at / words).count {
                seen[at / words][at % words] = POSTED | u64::from(nothing[at % words]);
            }
        }
        ask(&mut seen);
        loop {
            let mut flags = POSTED;
            #[unroll]
            for at in 0..rows * words {
                flags &= seen[at / words][at % words];
            }
            if plane::all(flags != 0) {
                break;
            }
            ask(&mut seen);
        }
        let mut total = identity;
        #[unroll]
        for row in 0..rows {
            let own = reinterpret::<[u32; WORDS], A>(seen[row].map(|word| word as u32));
            total = op(group_reduce(own, BRANCHES, &op), total);
        }
        total
    }
}
