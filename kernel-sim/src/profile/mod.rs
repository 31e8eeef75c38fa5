//! What each source line cost.

pub(crate) mod recorder;

use std::{collections::BTreeMap, fmt, ops::AddAssign, sync::Arc};

/// The bytes that global memory moves at a time.
pub const SECTOR_BYTES: u64 = 32;

/// What each source line of a launch cost. These are counts of a model, not times.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// By file and line.
    pub lines: Vec<LineProfile>,
    /// The requests to each buffer, by the address of its start.
    pub buffers: BTreeMap<u64, Counts>,
}

/// What one source line cost.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineProfile {
    /// Empty, with line 0, for accesses that have no place in the source.
    pub file: Arc<str>,
    /// From 1.
    pub line: u32,
    /// Summed over all planes.
    pub counts: Counts,
}

/// Counts of what planes did. A request is one access by the lanes of a plane that run it together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// For each instruction that a plane ran, its width.
    pub lanes: u64,
    /// Of those, the lanes that took part.
    pub active_lanes: u64,
    /// Requests to global memory.
    pub global_requests: u64,
    /// The distinct sectors of [`SECTOR_BYTES`] that each touched. No cache is modelled.
    pub sectors: u64,
    /// The distinct bytes that each touched.
    pub bytes_used: u64,
    /// Of those, the bytes that lanes asked for sixteen or more at a time.
    pub wide_bytes: u64,
    /// Requests to shared memory.
    pub shared_requests: u64,
    /// The extra cycles that those took, because lanes wanted different words of one bank.
    pub bank_conflicts: u64,
}

impl Counts {
    /// The share of lanes that took part, if any instruction ran.
    pub fn active_share(&self) -> Option<f64> {
        (self.lanes > 0).then(|| self.active_lanes as f64 / self.lanes as f64)
    }

    /// The share of the bytes moved that were used, if any were moved.
    pub fn used_share(&self) -> Option<f64> {
        (self.sectors > 0).then(|| self.bytes_used as f64 / (self.sectors * SECTOR_BYTES) as f64)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.lanes += other.lanes;
        self.active_lanes += other.active_lanes;
        self.global_requests += other.global_requests;
        self.sectors += other.sectors;
        self.bytes_used += other.bytes_used;
        self.wide_bytes += other.wide_bytes;
        self.shared_requests += other.shared_requests;
        self.bank_conflicts += other.bank_conflicts;
    }
}

impl Profile {
    /// The sum over all lines.
    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.lines.iter().for_each(|line| total += line.counts);
        total
    }
}

/// A table with a row for each line.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.0}%", 100.0 * share));
        let count = |count: u64, requests: u64| if requests == 0 { "-".into() } else { count.to_string() };
        write!(f, "{:>6} {:>10} {:>10} {:>10} {:>10}  line", "active", "sectors", "bytes used", "shared", "conflicts")?;
        let rows = self.lines.iter().map(|line| (line.counts, format!("{}:{}", line.file, line.line)));
        rows.chain([(self.total(), "total".into())]).try_for_each(|(counts, name)| {
            write!(
                f,
                "\n{:>6} {:>10} {:>10} {:>10} {:>10}  {name}",
                percent(counts.active_share()),
                count(counts.sectors, counts.global_requests),
                percent(counts.used_share()),
                count(counts.shared_requests, counts.shared_requests),
                count(counts.bank_conflicts, counts.shared_requests),
            )
        })
    }
}
