//! How many blocks a card holds when they come in clusters.

use crate::{assert_clean, assert_error, open};
use biplane::{cluster::Cluster, prelude::*};
use biplane_stand_in::StandIn;

#[kernel]
fn meet(out: &mut [u32]) {
    let cluster = Cluster::<2>::join();
    grid::sync();
    out[grid::thread()] = cluster.rank() as u32;
}

#[test]
fn a_processor_that_no_cluster_can_use_does_not_count() -> biplane::Result<()> {
    let stand_in = StandIn::load();
    {
        let device = open(&stand_in, "cuda", 0)?;
        let mut out = device.zeros(6 * 1024)?;
        // Each of three processors holds two blocks, but a cluster needs two processors.
        let used = device.resources(Grid::new(2, 1024), meet(&mut out))?;
        assert_eq!((used.blocks_per_processor, used.resident_blocks), (2, 4));
        device.launch(Grid::new(4, 1024), meet(&mut out))?;
        assert_error(device.launch(Grid::new(6, 1024), meet(&mut out)), &["`meet`", "6", "4"]);
    }
    assert_clean(&stand_in);
    Ok(())
}
