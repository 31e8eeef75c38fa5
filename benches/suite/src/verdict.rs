//! Whether each aim is met.

use crate::{
    Aim,
    helper::Answer,
    results::{Record, Run},
};
use biplane_report::Status;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(crate) struct Verdict {
    pub aim: Aim,
    pub status: Status,
    pub cases: usize,
    pub met: usize,
    /// Each case that missed it, and how.
    pub misses: Vec<String>,
}

/// An aim is met only if each of its cases was measured and met it.
pub(crate) fn verdicts(run: &Run) -> Vec<Verdict> {
    let verdict = |&aim: &Aim| {
        let records = run.records.iter().filter(|record| record.aims.contains(&aim));
        let judged: Vec<_> = records.map(|record| (record, judge(aim, record, run))).collect();
        let with = |status| judged.iter().filter(move |(_, found)| found.0 == status);
        let misses =
            with(Status::Missed).map(|(record, (_, how))| format!("{} on {}: {how}", record.name, record.target));
        let worst = judged.iter().map(|(_, found)| found.0).max().unwrap_or(Status::NotMeasured);
        let waits = worst == Status::NotMeasured && aim.needs_card() && run.card.is_none();
        let status = if waits { Status::WaitsForCard } else { worst };
        Verdict { aim, status, cases: judged.len(), met: with(Status::Met).count(), misses: misses.collect() }
    };
    Aim::ALL.iter().map(verdict).collect()
}

impl Verdict {
    /// As a row among the other benchmarks' aims.
    pub fn summary(&self, run: &Run) -> biplane_report::Aim {
        let ours = match (self.aim.needs_card(), run.card.is_some()) {
            (true, false) => String::new(),
            (false, true) => "needs a run with --target".into(),
            _ => format!("{} met and {} missed, of {}", self.met, self.misses.len(), self.cases),
        };
        let [work, wanted] = self.aim.words().map(String::from);
        biplane_report::Aim { work, ours, peer: String::new(), wanted, status: self.status }
    }
}

type Judgement = (Status, String);

const UNKNOWN: Judgement = (Status::NotMeasured, String::new());

fn judge(aim: Aim, record: &Record, run: &Run) -> Judgement {
    if record.failure().is_some() {
        return (Status::Missed, "it failed".into());
    }
    let of_copy = |least| {
        let share = || Some(record.least_bytes as f64 / record.seconds()? / run.ceilings()?.copy);
        share().map_or(UNKNOWN, |share| at_least(share, least, "the copy's rate"))
    };
    match aim {
        Aim::CopyRate => of_copy(0.95),
        Aim::ScanRate => of_copy(0.9),
        Aim::Compilers => against(record, 1.0, |peer| peer.starts_with("Triton") || peer == "torch.compile"),
        Aim::FusedChain => against(record, 2.0, |peer| peer == "eager"),
        Aim::Attention => {
            // A back end that does not take the case is no rival.
            let refuses = |peer: &str| record.peers().any(|it| it.0 == peer && matches!(it.1, Answer::Unavailable(_)));
            against(record, 1.0, |peer| peer == "eager" || peer.starts_with("SDPA") && !refuses(peer))
        }
        Aim::Sort => against(record, 1.0, |peer| peer == "CUB"),
        Aim::LargeProduct => against(record, 1.0, |peer| peer.contains("BLAS")),
        Aim::AnyProduct => against(record, 0.9, |peer| peer.contains("BLAS")),
        Aim::Epilogue => against(record, 1.3, |peer| peer == "unfused"),
        Aim::Decode => against(record, 2.0, |peer| peer == "torch.compile"),
        Aim::LeastBytes | Aim::Scatter => within_limits(record),
    }
}

fn at_least(ratio: f64, least: f64, of: &str) -> Judgement {
    (if ratio >= least { Status::Met } else { Status::Missed }, format!("{ratio:.3} of {of}"))
}

/// It is not met while one of the rivals has no time.
fn against(record: &Record, least: f64, is_rival: impl Fn(&str) -> bool) -> Judgement {
    let Some((fastest, ratio)) = record.ratio(&is_rival) else { return UNKNOWN };
    let lacks_one = record.peers().any(|(name, answer)| is_rival(name) && answer.done().is_none());
    if lacks_one && ratio >= least { UNKNOWN } else { at_least(ratio, least, &format!("the speed of {fastest}")) }
}

fn within_limits(record: &Record) -> Judgement {
    let Some((figures, traffic)) = record.figures().and_then(|figures| Some((figures, figures.traffic?))) else {
        return UNKNOWN;
    };
    let (ratio, spilled) = (traffic.moved_bytes as f64 / record.least_bytes as f64, figures.spilled_bytes());
    let faults = [
        (ratio > record.limits.bytes).then(|| format!("{ratio:.3} times the least bytes")),
        (traffic.wide_share() < record.limits.wide)
            .then(|| format!("{:.0}% in 16-byte accesses", 100.0 * traffic.wide_share())),
        (traffic.bank_conflicts > record.limits.conflicts)
            .then(|| format!("{} bank conflicts", traffic.bank_conflicts)),
        spilled.filter(|&bytes| bytes > 0).map(|bytes| format!("{bytes} bytes spilled")),
    ];
    match faults.into_iter().flatten().collect::<Vec<_>>() {
        faults if !faults.is_empty() => (Status::Missed, faults.join(", ")),
        _ if spilled.is_none() => UNKNOWN,
        _ => (Status::Met, String::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::{Status::*, *};
    use crate::{
        made_up,
        results::{Code, Traffic},
    };

    fn status(aim: Aim, records: Vec<Record>) -> Status {
        let records = records.into_iter().map(|record| Record { aims: vec![aim], ..record }).collect();
        verdicts(&made_up::card_run(records)).iter().find(|verdict| verdict.aim == aim).unwrap().status
    }

    #[test]
    fn a_time_is_held_to_the_fastest_rival_and_to_the_copy() {
        let timed = |peers: &[(&str, f64)]| made_up::timed("case", 100.0, peers);
        assert_eq!(status(Aim::AnyProduct, vec![timed(&[("cuBLAS", 91.0), ("Triton", 50.0)])]), Met);
        assert_eq!(status(Aim::AnyProduct, vec![timed(&[("cuBLAS", 91.0), ("cuBLASLt", 89.0)])]), Missed);
        assert_eq!(status(Aim::FusedChain, vec![timed(&[("eager", 199.0)])]), Missed);
        // The made-up copy moves 3000 bytes in a nanosecond.
        let moving = |least_bytes| vec![Record { least_bytes, ..timed(&[]) }];
        assert_eq!([290_000_000, 280_000_000].map(|bytes| status(Aim::CopyRate, moving(bytes))), [Met, Missed]);
    }

    #[test]
    fn what_is_missing_never_counts_as_met() {
        let good = made_up::timed("case", 100.0, &[("Triton", 120.0), ("eager", 120.0)]);
        let with_peer = |name: &str, answer| {
            let mut record = good.clone();
            record.peers.get_or_insert_default().insert(name.into(), answer);
            vec![record]
        };
        assert_eq!(status(Aim::Compilers, vec![good.clone()]), Met);
        assert_eq!(status(Aim::Compilers, vec![]), NotMeasured);
        assert_eq!(status(Aim::Sort, vec![good.clone()]), NotMeasured);
        assert_eq!(status(Aim::Compilers, vec![good.clone(), Record { ours: None, ..good.clone() }]), NotMeasured);
        assert_eq!(status(Aim::Compilers, with_peer("torch.compile", Answer::Failed("".into()))), NotMeasured);
        assert_eq!(status(Aim::Attention, with_peer("SDPA cuDNN", Answer::Failed("".into()))), NotMeasured);
        assert_eq!(status(Aim::Attention, with_peer("SDPA cuDNN", Answer::Unavailable("".into()))), Met);
        assert_eq!(status(Aim::Compilers, vec![Record { ours: Some(Answer::Failed("".into())), ..good }]), Missed);
    }

    #[test]
    fn each_shortcoming_in_the_counts_is_found() {
        let good = Traffic { moved_bytes: 1040, used_bytes: 1000, wide_bytes: 990, bank_conflicts: 0 };
        let judged = |traffic, code| status(Aim::LeastBytes, vec![made_up::counted("case", 1000, traffic, code)]);
        let code = || Answer::Done(Code::default());
        assert_eq!(judged(good, code()), Met);
        assert_eq!(judged(good, Answer::Unavailable("no ptxas".into())), NotMeasured);
        assert_eq!(judged(good, Answer::Done(Code { spilled_bytes: 4, ..Code::default() })), Missed);
        let (heavy, narrow) = (Traffic { moved_bytes: 1060, ..good }, Traffic { wide_bytes: 500, ..good });
        for traffic in [heavy, narrow, Traffic { bank_conflicts: 1, ..good }] {
            assert_eq!(judged(traffic, code()), Missed, "{traffic:?}");
        }
        let limits = crate::Limits { bytes: 1.1, wide: 0.5, conflicts: 9 };
        let scatter = |bank_conflicts| {
            let traffic = Traffic { moved_bytes: 1060, bank_conflicts, ..narrow };
            status(Aim::Scatter, vec![Record { limits, ..made_up::counted("case", 1000, traffic, code()) }])
        };
        assert_eq!([9, 10].map(scatter), [Met, Missed]);
    }
}
