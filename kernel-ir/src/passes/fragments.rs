//! Turns fragment loads into the best accesses that their memory and alignment allow.

use super::rewrite::{Rewriter, rewrite};
use crate::{
    Binary, Builder, Index, Inst, Kernel, Op, Pure, Scalar, Type, Value,
    analysis::{Knowledge, Memories, Memory},
    contains,
    fragment::{FragmentType, LanePosition, Major, Place, TilePlace},
    tile::{CHUNK_BYTES, load_run},
};

pub(super) fn expand_fragment_loads(kernel: Kernel) -> Kernel {
    crate::span!(TRACE, "fragments");
    if !contains(&kernel.body, &|inst| matches!(inst.op, Op::LoadFragment(..) | Op::WholePlane)) {
        return kernel;
    }
    let (knowledge, memories) = (Knowledge::new(&kernel), Memories::new(&kernel));
    rewrite(kernel, knowledge, &mut |rewriter, inst| visit(rewriter, inst, &memories))
}

fn visit(rewriter: &mut Rewriter<Knowledge>, inst: &Inst, memories: &Memories) {
    let (fragment, major, tile) = match inst.op {
        Op::LoadFragment(fragment, major, tile) => (fragment, major, tile),
        Op::WholePlane => return,
        _ => return rewriter.keep(inst, &mut |rewriter, inner| visit(rewriter, inner, memories)),
    };
    let multiple = |arg: usize| 1_u32 << rewriter.tracker.bounds(inst.args[arg]).zeros.min(16);
    let (args, element) = (rewriter.args(inst), fragment.element());
    let (pointer, chunk) = (args[0], CHUNK_BYTES / element.bytes());
    // With the number of elements, up to a chunk, that the start of each line is a multiple of.
    let (place, aligned) = match tile {
        Some(layout) => {
            let aligned = [multiple(1), multiple(2).max(chunk)];
            (Place::Tile(TilePlace { pointer, layout, origin: [args[1], args[2]], aligned }), chunk)
        }
        None => {
            let aligned = (multiple(0) / element.bytes()).min(multiple(1)).clamp(1, chunk);
            (Place::Strided { pointer, stride: args[1] }, aligned)
        }
    };
    let b = &mut rewriter.b;
    let (target, in_chunks) = (b.kernel.target, memories.of(inst.args[0]) == Memory::Shared && aligned == chunk);
    let elements = match matrix_form(fragment, major).filter(|_| in_chunks && target.loads_matrices) {
        Some(transposed) => load_matrices(b, fragment, major, place, transposed),
        None if in_chunks && target.loads_columns && holds_columns(fragment, major) => {
            load_columns(b, fragment, major, place)
        }
        None => {
            let (addresses, len) = fragment.runs(b, place, major, aligned);
            addresses.into_iter().flat_map(|address| load_run(b, address, element, len)).collect()
        }
    };
    let parts = fragment.assemble(b, &elements);
    rewriter.replace(&inst.results, &parts);
}

/// If [`Op::LoadMatrices`] can fill the fragment's registers, whether it must transpose.
fn matrix_form(fragment: FragmentType, major: Major) -> Option<bool> {
    let (layout, bytes) = (fragment.layout(), fragment.element().bytes());
    match [layout.thread, layout.tstrides, layout.element].map(|pair| major.order(pair)) {
        [[8, 4], [4, 1], [1, run]] if run * bytes == 4 => Some(false),
        [[4, 8], [1, 4], [2, 1]] if bytes == 2 => Some(true),
        _ => None,
    }
}

/// Each of a lane's registers belongs to one matrix of 8 lines of 16 bytes. Loads those four at a time.
fn load_matrices(b: &mut Builder, fragment: FragmentType, major: Major, place: Place, transposed: bool) -> Vec<Value> {
    let element = fragment.element();
    let packed = 4 / element.bytes();
    let corners = fragment.slot_positions().into_iter().step_by(packed as usize);
    let corners: Vec<_> = corners.map(|corner| major.order(corner)).collect();
    let lane = b.index(Index::Lane);
    let lane = b.convert(lane, Scalar::U64);
    let row = b.binary_with(Binary::Rem, lane, 8);
    let which = [8, 16].map(|bit| {
        let high = b.binary_with(Binary::Div, lane, bit);
        b.binary_with(Binary::Rem, high, 2)
    });
    let (register, square, mut registers) = (Type::Vector(element, packed as u8), [16, 8 * packed], Vec::new());
    for group in square_groups(&corners, square) {
        let first = corners[group[0]];
        // The second and third matrices lie one step from the first, and the fourth lies both.
        let mut at = [row, b.constant(0_u64)];
        for (bit, other) in which.into_iter().zip(&group[1..3]) {
            for axis in 0..2 {
                let step = b.binary_with(Binary::Mul, bit, (corners[*other][axis] - first[axis]).into());
                at[axis] = b.binary(Binary::Add, at[axis], step);
            }
        }
        let address = place.address(b, element, &LanePosition { at, reach: square }, first);
        registers.extend(group.into_iter().zip(b.emit(Op::LoadMatrices { transposed }, &[address], &[register; 4])));
    }
    crate::sort::by_key(&mut registers, Clone::clone);
    let slots = registers.into_iter().flat_map(|(_, register)| (0..packed as u8).map(move |slot| (register, slot)));
    slots.map(|(register, slot)| b.pure(Pure::Extract(slot), &[register], element.into())).collect()
}

/// Whether 16 lanes hold neighbouring 16-bit elements of each of four lines.
fn holds_columns(fragment: FragmentType, major: Major) -> bool {
    let layout = fragment.layout();
    let form = [layout.thread, layout.tstrides, layout.element].map(|pair| major.order(pair));
    fragment.element().bytes() == 2 && matches!(form, [[_, lanes], [_, 1], [run, 1]] if lanes >= 16 && run >= 4)
}

/// Each lane points at a quarter of one of the four lines that its group of 16 shares.
fn load_columns(b: &mut Builder, fragment: FragmentType, major: Major, place: Place) -> Vec<Value> {
    let (element, LanePosition { at: [line, within], reach }) = (fragment.element(), fragment.lane_in_memory(b, major));
    let [quarter, in_group, group] = [3, 15, !15].map(|mask| b.binary_with(Binary::And, within, mask));
    let (down, across) = (b.binary_with(Binary::Div, in_group, 4), b.binary_with(Binary::Mul, quarter, 4));
    let lane = LanePosition { at: [b.binary(Binary::Add, line, down), b.binary(Binary::Add, group, across)], reach };
    let load = |start: [u32; 2]| {
        let address = place.address(b, element, &lane, major.order(start));
        let column = b.emit(Op::LoadMatrices { transposed: true }, &[address], &[Type::Vector(element, 4)])[0];
        [0, 1, 2, 3].map(|slot| b.pure(Pure::Extract(slot), &[column], element.into()))
    };
    fragment.slot_positions().into_iter().step_by(4).flat_map(load).collect()
}

/// The positions in the list of the four matrices of each square, in the list's order.
fn square_groups(corners: &[[u32; 2]], square: [u32; 2]) -> Vec<[usize; 4]> {
    let mut order: Vec<usize> = (0..corners.len()).collect();
    crate::sort::by_key(&mut order, |&at| [0, 1].map(|axis| corners[at][axis] / square[axis]));
    order.as_chunks().0.to_vec()
}
