//! The macro puts expressions inside others of its own, which must not change how they are read.

use crate::harness::SMALL;
use biplane::prelude::*;

#[device]
struct Pair(u32, u32);

#[device]
#[rustfmt::skip]
fn after_a_block(n: u32) -> [u32; 7] {
    let cast = if n > 2 { 300 } else { 1 } as u8;
    let pair: Pair = Pair(match n { 0 => 1, _ => 2 } + n, { n } * 2);
    [
        cast as u32,
        n.max(if n > 4 { n } else { 9 } - 1),
        n.min(match n { 0 => [1, 2], _ => [3, 4] }[1]),
        n.wrapping_add({ n }.pow(2)),
        n.pow(loop { break 2_u8 } as u32),
        n.saturating_sub(Pair { 0: 1, 1: n }.0),
        pair.0 + pair.1,
    ]
}

#[test]
fn an_operand_may_start_with_a_block_and_go_on() {
    agree!(after_a_block, SMALL);
}
