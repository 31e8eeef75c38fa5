//! How time and memory grow with a job.

use crate::{Aim, Status, aim::amount};
use anyhow::Result;
use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The large job over the usual one.
pub const TIMES: usize = 10;
/// Growth up to this counts as linear. The rest is for sorting, the processor's caches and vectors that double.
pub const LINEAR: f64 = 16.0;
/// Each time is the least of this many.
const RUNS: usize = 5;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

/// The system's allocator, with counts. A benchmark that asks for them makes it the global one.
pub struct Counting;

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size());
        // SAFETY: likewise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        HELD.fetch_sub(layout.size(), Relaxed);
        count(size);
        // SAFETY: likewise.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: likewise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn count(bytes: usize) {
    let held = HELD.fetch_add(bytes, Relaxed) + bytes;
    // Not atomic steps, which would slow what is timed. One thread works while they matter.
    ALLOCATIONS.store(ALLOCATIONS.load(Relaxed) + 1, Relaxed);
    PEAK.store(PEAK.load(Relaxed).max(held), Relaxed);
}

/// Of all threads. Unlike the clock's time, it does not grow while other programs have the cores.
pub fn processor_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one time.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// What some work took.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// Of the processor.
    pub seconds: f64,
    /// The most that it held on Rust's heap.
    pub bytes: usize,
    /// How often it asked that heap for memory.
    pub allocations: usize,
}

impl Cost {
    /// Does the work once.
    pub fn of<T, E: Into<anyhow::Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<Self> {
        let (held, allocations, start) = (HELD.load(Relaxed), ALLOCATIONS.load(Relaxed), processor_seconds());
        PEAK.store(held, Relaxed);
        let _made = work().map_err(E::into)?;
        let (seconds, allocations) = (processor_seconds() - start, ALLOCATIONS.load(Relaxed) - allocations);
        Ok(Self { seconds, bytes: PEAK.load(Relaxed).saturating_sub(held), allocations })
    }
}

/// Prints a row for each job, and keeps the one that grows most.
pub struct Table {
    subject: &'static str,
    words: Vec<String>,
    worst: Option<(f64, String)>,
}

impl Table {
    /// If there are any words, it passes over the jobs whose names and subject hold none of them.
    pub fn new(subject: &'static str, words: &[String]) -> Self {
        Self { subject, words: words.into(), worst: None }
    }

    /// Whether a job is to be run.
    pub fn wants(&self, name: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| name.contains(word) || self.subject.contains(word))
    }

    /// Measures a job at its usual size and at [`TIMES`] that.
    pub fn job(&mut self, name: &str, usual: usize, mut job: impl FnMut(usize) -> Result<Cost>) -> Result<()> {
        if !self.wants(name) {
            return Ok(());
        }
        if self.worst.is_none() {
            println!("\n{:58}    usual       time  ten times   grows       heap   grows", self.subject);
        }
        let mut least = [job(usual)?, job(TIMES * usual)?];
        for (side, size) in [(0, usual), (1, TIMES * usual)].repeat(RUNS - 1) {
            let cost = job(size)?;
            least[side] = if cost.seconds < least[side].seconds { cost } else { least[side] };
        }
        let [small, large] = least;
        let (time, heap) = (large.seconds / small.seconds, large.bytes as f64 / small.bytes.max(1) as f64);
        let [before, after] = least.map(|cost| amount(cost.seconds * 1e3, "ms"));
        let (held, status) = (amount(large.bytes as f64 / 1024.0, "KiB"), Status::of(time.max(heap) <= LINEAR));
        println!("  {name:56}{usual:9}{before:>11}{after:>11}{time:7.1}×{held:>11}{heap:7.1}×  {status}");
        self.note(name, time.max(heap));
        let sides = least.map(|cost| serde_json::json!({ "seconds": cost.seconds, "bytes": cost.bytes }));
        crate::record(&serde_json::json!({ "subject": self.subject, "job": name, "usual": usual, "costs": sides }))
    }

    fn note(&mut self, name: &str, growth: f64) {
        if self.worst.as_ref().is_none_or(|(worst, _)| growth > *worst) {
            self.worst = Some((growth, name.into()));
        }
    }

    /// Records its worst row as an aim.
    pub fn finish(self) -> Result<()> {
        self.worst.map_or(Ok(()), |(growth, name)| aim(self.subject, &name, growth).record().map(drop))
    }
}

/// That the worst of a subject's jobs grows linearly.
pub fn aim(subject: &str, worst: &str, growth: f64) -> Aim {
    Aim::at_most(format!("{subject} at ten times the size; the worst is {worst}"), growth, LINEAR, "times")
}
