//! A captured graph does, at each replay, what its code would have done.

use biplane::{Error, Result, Stream, prelude::*};
use biplane_conformance::on_each_device;

#[kernel]
fn add(from: &[u32], to: &mut [u32]) {
    if let Some(to) = to.get_mut(grid::thread()) {
        *to += from[grid::thread()];
    }
}

/// `totals += 2 × input + [10, 20]`, through scratch of each kind.
fn step(stream: &Stream, input: &Buffer<u32>, totals: &mut Buffer<u32>) -> Result<()> {
    let (mut zeros, mut uploaded, mut copy) = (stream.zeros(2)?, stream.upload(&[10, 20])?, stream.alloc(2)?);
    stream.copy(&mut copy, input)?;
    stream.launch(Grid::cover(2), add(&copy, &mut zeros))?;
    stream.launch(Grid::cover(2), add(input, &mut uploaded))?;
    stream.launch(Grid::cover(2), add(&zeros, &mut *totals))?;
    stream.launch(Grid::cover(2), add(&uploaded, totals))
}

#[test]
fn each_replay_starts_its_scratch_afresh() {
    on_each_device(|device| {
        let (mut input, mut totals) = (device.upload(&[1, 2])?, device.zeros(2)?);
        let mut graph = device.capture(|stream| step(stream, &input, &mut totals))?;
        assert_eq!(totals.to_vec()?, [0, 0]);
        // These would take the scratch's memory, had the graph not kept it.
        let bystanders = [device.upload(&[7_u32, 7])?, device.upload(&[7, 7])?, device.upload(&[7, 7])?];
        device.replay(&mut graph)?;
        assert_eq!(totals.to_vec()?, [12, 24]);
        device.write(&mut input, &[100, 200])?;
        device.stream()?.replay(&mut graph)?;
        assert_eq!(totals.to_vec()?, [222, 444]);
        for bystander in bystanders {
            assert_eq!(bystander.to_vec()?, [7, 7]);
        }
        Ok(())
    });
}

#[test]
fn what_a_graph_cannot_hold_is_refused() {
    on_each_device(|device| {
        let (buffer, mut pinned, event) = (device.zeros::<u32>(2)?, device.pinned(2)?, device.record()?);
        let mut refusals = Vec::new();
        device.capture(|stream| {
            refusals = vec![
                stream.sync(),
                stream.read(&buffer, &mut [0; 2]),
                stream.copy_to_host(&mut pinned, &buffer),
                stream.record().map(drop),
                stream.wait_for(&event),
                stream.replay(&mut device.graph()),
            ];
            Ok::<_, Error>(())
        })?;
        assert_eq!(refusals.iter().filter(|it| matches!(it, Err(Error::NotCapturable))).count(), 6, "{refusals:?}");
        Ok(())
    });
}
