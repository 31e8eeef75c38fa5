//! What the launches of all the operations share.

use biplane::{Grid, device, schedule};

/// At least `blocks` blocks, on as many axes as they need. Those past that number must do nothing.
pub fn grid(blocks: usize, threads: usize) -> Grid {
    const FLAT: usize = 1 << 21;
    const SIDE: usize = 1 << 15;
    if blocks <= FLAT {
        return Grid::new(blocks, threads);
    }
    let (rows, layers) = (blocks.div_ceil(SIDE), blocks.div_ceil(SIDE * SIDE));
    Grid::new([SIDE, rows.div_ceil(layers), layers], threads)
}

/// What a kernel begins with, so that in a graph its blocks are ready on the card when the launch before it ends.
#[device]
pub fn take_head_start() {
    schedule::admit_later();
    schedule::wait_for_earlier();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_has_enough_blocks_within_every_limit() {
        for blocks in [0, 1, 1 << 21, (1 << 21) + 1, (1 << 30) + 1, 1 << 40] {
            let [x, y, z] = grid(blocks, 1024).blocks().map(|count| count as usize);
            assert!((blocks..=blocks + blocks / 50).contains(&(x * y * z)), "{blocks}");
            assert!(x * 1024 <= u32::MAX as usize && y.max(z) <= u16::MAX.into(), "{blocks}");
        }
    }
}
