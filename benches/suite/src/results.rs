//! What a run found, as it is saved in JSON.

use crate::{Aim, Case, Limits, Size, helper::Answer};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fs, path::Path};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Run {
    /// `None` if there was no card.
    pub card: Option<Card>,
    /// Whether contractions were tuned, or left to the cost model.
    pub tuned: bool,
    /// Whether this program was an optimised build, without which its compile times mean nothing.
    pub optimized: bool,
    /// The version of each of the peers' libraries.
    pub libraries: BTreeMap<String, Answer<String>>,
    /// Every case that such a run has, whether it was reached or not.
    pub records: Vec<Record>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Card {
    pub name: String,
    pub model: String,
    pub target: String,
    pub ceilings: Answer<Ceilings>,
}

/// In bytes and operations a second.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Ceilings {
    pub copy: f64,
    pub scalar: f64,
    pub matrix: Option<f64>,
}

/// One case on one target.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Record {
    pub name: String,
    pub target: String,
    pub size: Size,
    /// The type of its first tensor.
    pub element: String,
    pub least_bytes: u64,
    pub flops: u64,
    pub aims: Vec<Aim>,
    #[serde(default)]
    pub limits: Limits,
    /// `None` if it was not run.
    pub ours: Option<Answer<Figures>>,
    /// `None` if they were not asked, or not all of them before the time ran out.
    pub peers: Option<BTreeMap<String, Answer<Figures>>>,
}

/// What one side gave for one case. Whatever ran was right.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Figures {
    /// Only a card gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// Only the simulator counts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<Kernel>,
}

/// Of one run of a case.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Time {
    /// The median.
    pub seconds: f64,
    /// The tenth and the ninetieth percentile.
    pub spread: [f64; 2],
    /// The sets of inputs that took turns.
    pub sets: usize,
    /// Whether it was replayed from a graph, and so leaves out the host's time.
    pub captured: bool,
    /// What the host's thread spends on a call that is not captured. Only small cases have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_seconds: Option<f64>,
}

/// Of all a case's kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Traffic {
    /// In whole sectors.
    pub moved_bytes: u64,
    pub used_bytes: u64,
    /// Of the used bytes, those in accesses of 16 or more.
    pub wide_bytes: u64,
    pub bank_conflicts: u64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Kernel {
    pub name: String,
    /// On the host, to PTX or a code object.
    pub compile_seconds: f64,
    pub code: Answer<Code>,
}

/// Counts over a whole kernel's machine code.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Code {
    pub registers: u32,
    pub spilled_bytes: u32,
    pub instructions: usize,
    pub matrix: usize,
    pub wide_loads: usize,
    pub wide_stores: usize,
    /// In the shortest round of a loop that multiplies matrices: the matrix instructions, and the others.
    pub product_loop: Option<[usize; 2]>,
}

impl Run {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?);
        read().with_context(|| format!("cannot read a run from {}", path.display()))
    }

    /// The matrix ceiling is raised to the fastest 16-bit case of any side: a loop of the portable instruction does
    /// not reach the peak of every card.
    pub fn ceilings(&self) -> Option<Ceilings> {
        let measured = *self.card.as_ref()?.ceilings.done()?;
        let halves = self.records.iter().filter(|record| ["f16", "bf16"].contains(&record.element.as_str()));
        let rates = halves.flat_map(|record| record.times().map(|(_, time)| record.flops as f64 / time.seconds));
        Some(Ceilings { matrix: measured.matrix.map(|matrix| rates.fold(matrix, f64::max)), ..measured })
    }
}

impl Record {
    pub fn planned(case: &Case, target: &str) -> Self {
        Self {
            name: case.name(),
            target: target.into(),
            size: case.size,
            element: case.operands.first().map_or("", |first| first.element).into(),
            least_bytes: case.least_bytes(),
            flops: case.flops,
            aims: case.aims.clone(),
            limits: case.limits,
            ours: None,
            peers: None,
        }
    }

    pub fn is_same_case(&self, other: &Self) -> bool {
        (&self.name, &self.target) == (&other.name, &other.target)
    }

    pub fn figures(&self) -> Option<&Figures> {
        self.ours.as_ref()?.done()
    }

    pub fn failure(&self) -> Option<&str> {
        if let Some(Answer::Failed(reason)) = &self.ours { Some(reason) } else { None }
    }

    pub fn seconds(&self) -> Option<f64> {
        Some(self.figures()?.time?.seconds)
    }

    pub fn peers(&self) -> impl Iterator<Item = (&str, &Answer<Figures>)> {
        self.peers.iter().flatten().map(|(name, answer)| (name.as_str(), answer))
    }

    /// Ours, and then each peer's.
    pub fn times(&self) -> impl Iterator<Item = (&str, Time)> {
        let sides = self.ours.iter().map(|ours| ("Biplane", ours)).chain(self.peers());
        sides.filter_map(|(name, answer)| Some((name, answer.done()?.time?)))
    }

    /// The fastest of some peers, and its time over ours.
    pub fn ratio(&self, counts: impl Fn(&str) -> bool) -> Option<(&str, f64)> {
        let ours = self.seconds()?;
        let ratios =
            self.times().skip(1).filter(|(name, _)| counts(name)).map(|(name, time)| (name, time.seconds / ours));
        ratios.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The time that the card's ceilings allow, over ours.
    pub fn share_of_roof(&self, ceilings: Ceilings) -> Option<f64> {
        let arithmetic = match self.element.as_str() {
            _ if self.flops == 0 => 0.0,
            "f16" | "bf16" => self.flops as f64 / ceilings.matrix.unwrap_or(ceilings.scalar),
            "f32" => self.flops as f64 / ceilings.scalar,
            _ => return None,
        };
        Some(arithmetic.max(self.least_bytes as f64 / ceilings.copy) / self.seconds()?)
    }
}

impl Figures {
    /// Each kernel's, if all could be read.
    pub fn code(&self) -> Option<Vec<Code>> {
        let code: Option<Vec<_>> = self.kernels.iter().map(|kernel| kernel.code.done().copied()).collect();
        code.filter(|code| !code.is_empty())
    }

    pub fn spilled_bytes(&self) -> Option<u32> {
        Some(self.code()?.iter().map(|code| code.spilled_bytes).sum())
    }
}

impl Traffic {
    pub fn wide_share(&self) -> f64 {
        self.wide_bytes as f64 / self.used_bytes.max(1) as f64
    }
}
