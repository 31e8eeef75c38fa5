//! A figure beside what it is meant to reach.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fmt;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It was measured, and is within its aim.
    Met,
    /// It is about time on a card, and there was none.
    WaitsForCard,
    /// A case, a tool or a peer was missing.
    NotMeasured,
    /// It was measured, and is not within its aim.
    Missed,
}

/// One row of the table that `cargo xtask bench` ends with.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Aim {
    /// What was measured.
    pub work: String,
    /// Biplane's figure, with its unit.
    pub ours: String,
    /// The peer's name and figure, if the aim has one.
    pub peer: String,
    /// What ours is to reach.
    pub wanted: String,
    /// Whether it does.
    pub status: Status,
}

#[derive(Deserialize, Serialize)]
struct Line<A> {
    aim: A,
}

impl Aim {
    /// A figure that must not exceed a limit.
    pub fn at_most(work: impl Into<String>, ours: f64, limit: f64, unit: &str) -> Self {
        let (wanted, status) = (format!("at most {}", amount(limit, unit)), Status::of(ours <= limit));
        Self { work: work.into(), ours: amount(ours, unit), peer: String::new(), wanted, status }
    }

    /// A figure that must not exceed a share of a peer's, which may not have run.
    pub fn share(
        work: impl Into<String>,
        ours: f64,
        (peer, theirs): (&str, Option<f64>),
        share: f64,
        unit: &str,
    ) -> Self {
        let wanted = if share == 1.0 { "no more".into() } else { format!("at most {share} of it") };
        let status = theirs.map_or(Status::NotMeasured, |theirs| Status::of(ours <= share * theirs));
        let ratio = theirs.filter(|&theirs| theirs > 0.0 && share != 1.0).map(|theirs| amount(ours / theirs, ""));
        let ours = amount(ours, unit) + &ratio.map_or(String::new(), |ratio| format!(" ({ratio})"));
        let peer = format!("{peer} {}", theirs.map_or("did not run".into(), |theirs| amount(theirs, unit)));
        Self { work: work.into(), ours, peer, wanted, status }
    }

    /// [Records](crate::record) it, and gives its status for the benchmark's own table.
    pub fn record(self) -> Result<Status> {
        crate::record(&serde_json::to_value(Line { aim: &self })?).map(|()| self.status)
    }

    /// Those among lines that were recorded.
    pub fn among(figures: &str) -> Vec<Self> {
        figures.lines().filter_map(|line| serde_json::from_str(line).ok()).map(|Line { aim }| aim).collect()
    }
}

impl Status {
    /// Of something that was measured.
    pub fn of(is_met: bool) -> Self {
        if is_met { Self::Met } else { Self::Missed }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Met => "met",
            Self::WaitsForCard => "waits for a card",
            Self::NotMeasured => "not measured",
            Self::Missed => "MISSED",
        })
    }
}

/// With three digits, or all those before the point.
pub(crate) fn amount(value: f64, unit: &str) -> String {
    let scale = 10_f64.powf((2.0 - value.abs().log10().floor()).clamp(0.0, 6.0));
    format!("{} {unit}", (value * scale).round() / scale).trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::{Status::*, *};

    #[test]
    fn only_a_measured_figure_within_its_aim_is_met() {
        let beside = |ours, theirs| Aim::share("work", ours, ("peer", theirs), 0.25, "ms");
        let cases = [(25.0, Some(100.0)), (25.1, Some(100.0)), (f64::NAN, Some(100.0)), (1.0, None)];
        assert_eq!(cases.map(|(ours, theirs)| beside(ours, theirs).status), [Met, Missed, Missed, NotMeasured]);
        assert_eq!([0.0, 0.5].map(|ours| Aim::at_most("work", ours, 0.0, "").status), [Met, Missed]);
        let aim = beside(12.345, Some(1234.5));
        assert_eq!([&aim.ours, &aim.peer], ["12.3 ms (0.01)", "peer 1235 ms"]);
    }

    #[test]
    fn aims_are_found_among_other_figures() {
        let aim = Aim::at_most("work", 1.0, 2.0, "ns");
        let line = serde_json::to_string(&Line { aim: &aim }).unwrap();
        assert_eq!(Aim::among(&format!("{{\"kernel\": 1}}\n{line}\n{{\"cut")), [aim]);
    }
}
