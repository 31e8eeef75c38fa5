//! Lanes run one at a time here. This puts together what a card's plane would have done at once: the same
//! instruction, in the same round of each loop.

use super::{Counts, LineProfile, Profile, SECTOR_BYTES};
use crate::{hardware::Chip, memory::start_of, sites::Sites};
use biplane_ir::Location;
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, ops::Range};

const BANK_BYTES: u64 = 4;

/// The counts of one core.
pub(crate) struct Recorder {
    chip: Chip,
    /// The round that each thread is in.
    rounds: Vec<u64>,
    planes: Vec<Pending>,
    totals: Totals,
}

/// What a plane's lanes have done since they last met, by site and round.
#[derive(Default)]
struct Pending {
    stretches: FxHashMap<(u32, u64), u64>,
    /// The flag is set for shared memory.
    requests: FxHashMap<(u32, u64, bool), Vec<Touch>>,
}

struct Touch {
    lane: u64,
    bytes: Range<u64>,
    writes: bool,
}

/// By site, and by buffer.
#[derive(Default)]
pub(crate) struct Totals {
    stretches: FxHashMap<u32, Counts>,
    accesses: FxHashMap<u32, Counts>,
    buffers: BTreeMap<u64, Counts>,
}

impl Recorder {
    pub fn new(chip: Chip, planes: usize) -> Self {
        let rounds = vec![0; planes * chip.target.plane_width as usize];
        Self { chip, rounds, planes: (0..planes).map(|_| Pending::default()).collect(), totals: Totals::default() }
    }

    pub fn visit(&mut self, thread: usize, stretch: u32, round: u64) {
        self.rounds[thread] = round;
        *self.planes[thread / self.chip.target.plane_width as usize].stretches.entry((stretch, round)).or_default() +=
            1;
    }

    #[inline(never)]
    pub fn access(&mut self, thread: usize, site: u32, [shared, writes]: [bool; 2], start: u64, bytes: u64) {
        let width = self.chip.target.plane_width as usize;
        let request = self.planes[thread / width].requests.entry((site, self.rounds[thread], shared)).or_default();
        request.push(Touch { lane: (thread % width) as u64, bytes: start..start + bytes, writes });
    }

    /// The plane's lanes have met or ended, so no more will join what is pending.
    pub fn flush(&mut self, plane: usize) {
        let pending = &mut self.planes[plane];
        for ((stretch, _), active_lanes) in pending.stretches.drain() {
            let lanes = active_lanes.next_multiple_of(self.chip.target.plane_width.into());
            *self.totals.stretches.entry(stretch).or_default() += Counts { lanes, active_lanes, ..Counts::default() };
        }
        for ((site, _, shared), mut touches) in pending.requests.drain() {
            *self.totals.accesses.entry(site).or_default() += if shared {
                Counts { shared_requests: 1, bank_conflicts: conflicts(&mut touches, self.chip), ..Counts::default() }
            } else {
                touches.sort_by_key(|touch| touch.bytes.start);
                for part in touches.chunk_by(|a, b| start_of(a.bytes.start) == start_of(b.bytes.start)) {
                    *self.totals.buffers.entry(start_of(part[0].bytes.start)).or_default() += request(part);
                }
                request(&touches)
            };
        }
    }
}

/// A request to global memory, of touches in order of address.
fn request(touches: &[Touch]) -> Counts {
    let (sectors, bytes_used) = (distinct(touches, SECTOR_BYTES), distinct(touches, 1));
    let is_wide = touches.iter().all(|touch| touch.bytes.end - touch.bytes.start >= 16);
    let wide_bytes = if is_wide { bytes_used } else { 0 };
    Counts { global_requests: 1, sectors, bytes_used, wide_bytes, ..Counts::default() }
}

/// The units of this size that some touches, in order of address, fall in.
fn distinct(touches: &[Touch], unit: u64) -> u64 {
    let (mut count, mut next) = (0, 0);
    for touch in touches {
        let end = touch.bytes.end.div_ceil(unit).max(next);
        count += end - (touch.bytes.start / unit).max(next);
        next = end;
    }
    count
}

/// Lanes are served in groups that could just fill the banks. Those that want the same word get it together.
fn conflicts(touches: &mut [Touch], chip: Chip) -> u64 {
    let words = |touch: &Touch| touch.bytes.start / BANK_BYTES..touch.bytes.end.div_ceil(BANK_BYTES);
    let widest = touches.iter().map(|touch| words(touch).count() as u64).max().unwrap_or(1).max(1);
    let writes = touches.iter().any(|touch| touch.writes);
    let (banks, phase) = (chip.banks(widest, writes), |touch: &Touch| chip.phase(touch.lane, widest, writes));
    touches.sort_by_key(phase);
    let extra = |touches: &[Touch]| {
        let mut wanted: Vec<_> = touches.iter().flat_map(words).map(|word| (word % banks, word)).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let cycles = wanted.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).max().unwrap_or(0) as u64;
        cycles - (wanted.len() as u64).div_ceil(banks)
    };
    touches.chunk_by(|a, b| phase(a) == phase(b)).map(extra).sum()
}

impl Totals {
    pub fn add(&mut self, recorder: Recorder) {
        let Self { stretches, accesses, buffers } = recorder.totals;
        buffers.into_iter().for_each(|(start, counts)| *self.buffers.entry(start).or_default() += counts);
        stretches.into_iter().for_each(|(site, counts)| *self.stretches.entry(site).or_default() += counts);
        accesses.into_iter().for_each(|(site, counts)| *self.accesses.entry(site).or_default() += counts);
    }

    pub fn profile(self, sites: &Sites) -> Profile {
        let mut lines = BTreeMap::<_, Counts>::new();
        let mut add = |at: Location, counts| *lines.entry((at.file, at.line)).or_default() += counts;
        for (stretch, counts) in self.stretches {
            sites.stretches[stretch as usize].lines.iter().for_each(|at| add(at.clone(), counts));
        }
        for (site, counts) in self.accesses {
            add(sites.accesses[site as usize].location.clone().unwrap_or_default(), counts);
        }
        let lines = lines.into_iter().map(|((file, line), counts)| LineProfile { file, line, counts }).collect();
        Profile { lines, buffers: self.buffers }
    }
}
