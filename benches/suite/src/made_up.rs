//! Runs that never happened, for the tests of what reads a run.

use crate::{
    Case, Size,
    helper::Answer,
    results::{Card, Ceilings, Code, Figures, Kernel, Record, Run, Time, Traffic},
};

pub fn card_run(records: Vec<Record>) -> Run {
    let ceilings = Answer::Done(Ceilings { copy: 3e12, scalar: 60e12, matrix: Some(600e12) });
    let card = Card { name: "cuda:0".into(), model: "Made-up card".into(), target: "sm_90a".into(), ceilings };
    Run { card: Some(card), tuned: false, optimized: true, libraries: Default::default(), records }
}

/// With our microseconds, and each peer's.
pub fn timed(name: &str, ours: f64, peers: &[(&str, f64)]) -> Record {
    let figures = |micros: f64| {
        let time = Time {
            seconds: micros / 1e6,
            spread: [micros / 1.01e6, micros / 0.99e6],
            sets: 2,
            captured: true,
            host_seconds: None,
        };
        Answer::Done(Figures { time: Some(time), ..Figures::default() })
    };
    let peers = peers.iter().map(|&(name, micros)| (name.into(), figures(micros))).collect();
    Record { ours: Some(figures(ours)), peers: Some(peers), ..planned(name, Size::Large, 200_000_000) }
}

pub fn counted(name: &str, least_bytes: u64, traffic: Traffic, code: Answer<Code>) -> Record {
    let kernels = vec![Kernel { name: name.into(), compile_seconds: 0.1, code }];
    let figures = Figures { traffic: Some(traffic), kernels, time: None };
    Record { ours: Some(Answer::Done(figures)), ..planned(name, Size::Counted, least_bytes) }
}

fn planned(name: &str, size: Size, least_bytes: u64) -> Record {
    let record = Record::planned(&Case::new("", size), "sm_90a");
    Record { name: name.into(), element: "bf16".into(), least_bytes, ..record }
}
