//! Turns copies of whole tiles into the best instructions that the target has and the proved alignment allows.

mod engine;
mod fences;
mod threads;

use super::rewrite::{Rewriter, rewrite};
use crate::{
    Access, Builder, Compare, Error, Index, Inst, Kernel, Op, Scalar, Source, Value,
    analysis::{Knowledge, Memories, Memory},
    asynchronous::{AsyncOp, Peers, Window},
    contains,
    target::GroupInstruction,
    tile::{CHUNK_BYTES, TileLayout},
};
use fences::UsedBuffers;
use rustc_hash::FxHashMap;
use threads::{CHUNK, copy_in_pieces, each_piece};

/// Also refuses what the target lacks, and says whether anything changed.
pub(super) fn expand_tile_copies(kernel: Kernel) -> Result<(Kernel, bool), Error> {
    crate::span!(TRACE, "tile_copies");
    if !has(&kernel, |_| true) {
        return Ok((kernel, false));
    }
    let (memories, knowledge) = (Memories::new(&kernel), Knowledge::new(&kernel));
    let used_by_threads = UsedBuffers::of(&kernel, &knowledge, &memories);
    let (mut rewriter, body) = Rewriter::start(kernel, knowledge);
    let mut pass = Expander { memories, used_by_threads, held: FxHashMap::default(), error: None };
    crate::walk(&body, &mut |inst| pass.reserve_registers(&mut rewriter.b, inst));
    rewriter.each(&body, &mut |rewriter, inst| pass.visit(rewriter, inst));
    pass.error.map_or_else(|| Ok((fences::fence_before_refills(settle_waits(rewriter.b.finish())), true)), Err)
}

fn has(kernel: &Kernel, test: impl Fn(AsyncOp) -> bool) -> bool {
    contains(&kernel.body, &|inst| matches!(inst.op, Op::Async(op) if test(op)))
}

/// Drops the waits for copies if there are none. Where threads fill tiles that products may read, adds a fence.
fn settle_waits(kernel: Kernel) -> Kernel {
    fn visit(rewriter: &mut Rewriter, inst: &Inst, [copies, fences]: [bool; 2]) {
        if copies || !matches!(inst.op, Op::Async(AsyncOp::CommitCopies | AsyncOp::WaitCopies { .. })) {
            rewriter.keep(inst, &mut |rewriter, inner| visit(rewriter, inner, [copies, fences]));
        }
        if fences && matches!(inst.op, Op::Async(AsyncOp::WaitCopies { .. })) {
            rewriter.b.issue(AsyncOp::ProxyFence, &[]);
        }
    }
    let copies = has(&kernel, |op| matches!(op, AsyncOp::Copy { .. } | AsyncOp::DirectLoad { .. }));
    let fences = has(&kernel, |op| matches!(op, AsyncOp::GroupProduct { .. }));
    rewrite(kernel, (), &mut |rewriter, inst| visit(rewriter, inst, [copies, fences]))
}

struct Expander {
    memories: Memories,
    used_by_threads: UsedBuffers,
    /// For each allocation of tiles that is filled by way of registers: the local that stands for them.
    held: FxHashMap<Value, Value>,
    error: Option<Error>,
}

/// What to copy, and what is proved of it.
struct Transfer {
    layout: TileLayout,
    window: Window,
    /// The same in the values of the old body, which the analyses know.
    old: Window,
    /// The bytes, up to 16, that divide the address of the first element of each of the tile's rows. It is the size
    /// of an element if a row's elements may not be neighbours.
    align: u32,
    /// The same, and they divide the matrix's rows too, so that no access straddles an edge.
    width: u32,
    /// Whether the start, the sizes and the strides fit 31 bits.
    small: bool,
    /// Whether the slice's length does.
    short: bool,
}

impl Transfer {
    fn new(rewriter: &Rewriter<Knowledge>, layout: TileLayout, inst: &Inst) -> Self {
        let (kernel, old, bytes) = (&rewriter.b.kernel, Window::ending(&inst.args), layout.element().bytes());
        let divisor =
            |unit: u32, value| (unit << rewriter.tracker.bounds(value).zeros.min(4)).clamp(bytes, CHUNK_BYTES);
        let axes = old.axes(kernel);
        let steps = axes[1..].iter().map(|&axis| old.strides[axis]).chain([old.start, old.corner[0]]);
        let align = steps.map(|step| divisor(bytes, step)).fold(divisor(1, old.data), u32::min);
        let align = if old.has_dense_rows(kernel) { align } else { bytes };
        let mut numbers = axes.iter().flat_map(|&axis| [old.sizes[axis], old.strides[axis]]).chain([old.start]);
        Self {
            layout,
            window: Window::ending(&rewriter.args(inst)),
            old,
            align,
            width: align.min(divisor(bytes, old.sizes[0])),
            small: numbers.all(|number| rewriter.tracker.bounds(number).fits(Scalar::I32)),
            short: rewriter.tracker.bounds(old.len).fits(Scalar::I32),
        }
    }
}

impl Expander {
    fn reserve_registers(&mut self, b: &mut Builder, inst: &Inst) {
        if let Op::Async(AsyncOp::LandTile(layout)) = inst.op
            && let Source::Shared { .. } = b.kernel.source(inst.args[0])
            && b.kernel.target.copy_sizes().is_empty()
        {
            let bytes = (layout.bytes() / CHUNK_BYTES).div_ceil(b.kernel.geometry.threads()) * CHUNK_BYTES;
            self.held.entry(inst.args[0]).or_insert_with(|| b.local(bytes.into(), CHUNK_BYTES));
        }
    }

    fn visit(&mut self, rewriter: &mut Rewriter<Knowledge>, inst: &Inst) {
        let Op::Async(op) = inst.op else {
            return rewriter.keep(inst, &mut |rewriter, inner| self.visit(rewriter, inner));
        };
        let supported = op.feature().map_or(Ok(()), |feature| rewriter.b.require(feature));
        if let Err(error) = supported.and_then(|()| self.expand(rewriter, inst, op)) {
            self.error.get_or_insert(error);
        }
    }

    fn expand(&mut self, rewriter: &mut Rewriter<Knowledge>, inst: &Inst, op: AsyncOp) -> Result<(), Error> {
        let (args, group) = (rewriter.args(inst), GroupInstruction::PLANES * rewriter.b.kernel.target.plane_width);
        match op {
            AsyncOp::StartTile(layout) => {
                let transfer = Transfer::new(rewriter, layout, inst);
                let (map, b) = (transfer.map(rewriter, Access::Read, 1), &mut rewriter.b);
                let tile = b.offset(args[0], args[1], layout.bytes().into());
                if let Some(map) = map {
                    let (thread, zero) = (b.index(Index::LinearThread), b.constant(0_u32));
                    let is_first = b.compare(Compare::Eq, thread, zero);
                    let load = b.region(|b| {
                        let bytes = b.constant(layout.bytes());
                        b.issue(AsyncOp::Expect { arrives: false }, &[args[2], bytes]);
                        transfer.load_boxes(b, map, [tile, args[2]], Peers::NONE);
                    });
                    b.if_then(is_first, load);
                } else {
                    let is_global = matches!(self.memories.of(inst.args[3]), Memory::ReadOnly | Memory::Global);
                    transfer.check(b);
                    transfer.copy_by_threads(b, tile, self.held.get(&args[0]).copied(), is_global);
                }
            }
            AsyncOp::LandTile(layout) => {
                let (Some(&held), b) = (self.held.get(&args[0]), &mut rewriter.b) else { return Ok(()) };
                let tile = b.offset(args[0], args[1], layout.bytes().into());
                each_piece(b, layout, CHUNK_BYTES, |b, round, offset| {
                    let (from, to) = (b.offset_bytes(held, (round * CHUNK_BYTES).into()), b.offset(tile, offset, 1));
                    let chunk = b.load(from, CHUNK);
                    b.store(to, chunk);
                });
            }
            AsyncOp::LoadTile { layout, peers } => {
                let (transfer, blocks) =
                    (Transfer::new(rewriter, layout, inst), rewriter.b.kernel.cluster.unwrap_or(1));
                if !blocks.is_multiple_of(peers.count.saturating_mul(peers.stride)) {
                    let Peers { count, stride } = peers;
                    return Err(rewriter.b.misuse(format!(
                        "a cluster of {blocks} is not made of lines of {count} blocks, {stride} apart"
                    )));
                }
                let map =
                    transfer.map(rewriter, Access::Read, peers.count).ok_or_else(|| unmappable(&rewriter.b, "&[T]"))?;
                transfer.load_boxes(&mut rewriter.b, map, [args[0], args[1]], peers);
            }
            AsyncOp::StoreTile { layout, adds } => {
                use Scalar::{BF16, F16, F32, I32, U32};
                if adds && !matches!(layout.element(), F16 | BF16 | F32 | I32 | U32) {
                    return Err(rewriter.b.misuse("the copy engine adds f16, bf16, f32, i32 and u32"));
                }
                let transfer = Transfer::new(rewriter, layout, inst);
                let map =
                    transfer.map(rewriter, Access::Write, 1).ok_or_else(|| unmappable(&rewriter.b, "&mut [T]"))?;
                if self.used_by_threads.may_include(map.buffer()) {
                    rewriter.b.issue(AsyncOp::GlobalProxyFence, &[]);
                }
                transfer.store_boxes(&mut rewriter.b, map, args[0], adds);
            }
            AsyncOp::Copy { bytes, align } => {
                if !matches!(self.memories.of(inst.args[1]), Memory::ReadOnly | Memory::Global) {
                    return Err(rewriter.b.misuse("an asynchronous copy reads global memory"));
                }
                let proved = 1 << rewriter.tracker.bounds(inst.args[1]).zeros.min(bytes.ilog2());
                copy_in_pieces(&mut rewriter.b, [args[0], args[1], args[2]], bytes, align.max(proved));
            }
            // The assembler deals registers out by whole groups.
            AsyncOp::SetRegisters { .. } if !rewriter.b.kernel.geometry.threads().is_multiple_of(group) => {
                return Err(rewriter.b.misuse(format!(
                    "registers change hands only in a block of whole warpgroups, of {group} threads"
                )));
            }
            AsyncOp::SetRegisters { count, more } => {
                let start = rewriter.b.kernel.starting_registers().next_multiple_of(8);
                let (least, most) = if more { (start, 256) } else { (24, start) };
                if !(least..=most).contains(&count) || !count.is_multiple_of(8) {
                    return Err(rewriter.b.misuse(format!(
                        "threads start with {start} registers here, so this takes a multiple of 8 from {least} to {most}"
                    )));
                }
                rewriter.put(inst, inst.op.clone());
            }
            AsyncOp::LoadRemote | AsyncOp::StoreRemote if self.memories.of(inst.args[0]) != Memory::Shared => {
                return Err(rewriter.b.misuse("the blocks of a cluster reach only each other's shared memory"));
            }
            _ => rewriter.put(inst, inst.op.clone()),
        }
        Ok(())
    }
}

fn unmappable(b: &Builder, parameter: &str) -> Error {
    b.misuse(format!(
        "a tensor copy needs a swizzled tile, with a multiple of 8 rows for each block that shares it; a slice that is \
         a `{parameter}` parameter, or a part of one; a start, sizes under 2^31 and strides that follow from the \
         arguments alone; rows of neighbouring elements; and an address, strides and a first column that are provably \
         multiples of 16 bytes"
    ))
}
