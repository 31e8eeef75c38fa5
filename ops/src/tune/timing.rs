//! Times a candidate as replays of a graph, which leaves out the host's time for each launch.

use crate::Result;
use biplane::{Device, DeviceKind, Graph, Stream};
use std::time::Duration;

/// A replay should take this long, so that the events round it cost nothing beside it.
const REPLAY: Duration = Duration::from_millis(1);
const MOST_RUNS: usize = 256;

/// Sets of data that take turns, so that none is in the card's cache when its turn comes.
pub(super) fn rotation<D>(device: &Device, make_data: impl Fn() -> Result<D>) -> Result<Vec<D>> {
    let before = device.memory_stats().in_use;
    let mut sets = vec![make_data()?];
    let bytes = device.memory_stats().in_use.saturating_sub(before).max(1);
    // Some cards have a large last-level cache that their drivers do not report.
    let cache =
        if device.properties().kind == DeviceKind::Card { device.properties().cache_bytes.max(256 << 20) } else { 0 };
    let wanted = (2 * cache).div_ceil(bytes).min(device.free_bytes()? / 4 / bytes).min(MOST_RUNS as u64 / 2);
    sets.extend((1..wanted).map_while(|_| make_data().ok()));
    Ok(sets)
}

/// Some runs of one candidate, ready to be timed again and again.
pub(super) struct Runs {
    graph: Graph,
    count: u32,
}

impl Runs {
    pub fn new<D>(stream: &Stream, sets: &mut [D], run: impl Fn(&Stream, &mut D) -> Result<()>) -> Result<Self> {
        let len = sets.len();
        let mut capture = |count: usize| -> Result<Self> {
            let graph =
                stream.device().capture(|stream| (0..count).try_for_each(|turn| run(stream, &mut sets[turn % len])))?;
            Ok(Self { graph, count: count as u32 })
        };
        let mut once = capture(1)?;
        let time = once.time(stream, 1)?.max(Duration::from_nanos(100));
        // A run that is long by itself has no time to gain from a cache.
        if time >= REPLAY {
            return Ok(once);
        }
        let count = (REPLAY.div_duration_f64(time) as usize).min(MOST_RUNS / 2).next_multiple_of(len);
        // The graph holds the scratch of all its runs, for which there may be no room.
        Ok(capture(count).unwrap_or(once))
    }

    /// The median time of one run, after a replay that is not counted.
    pub fn time(&mut self, stream: &Stream, samples: usize) -> Result<Duration> {
        stream.replay(&mut self.graph)?;
        let sample = |_| Ok(stream.time(|| stream.replay(&mut self.graph))?.on_any_device() / self.count);
        let mut times = (0..samples).map(sample).collect::<Result<Vec<_>>>()?;
        times.sort_unstable();
        Ok(times[samples / 2])
    }
}
