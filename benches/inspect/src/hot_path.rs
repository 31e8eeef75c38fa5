//! The instructions that a thread runs when nothing faults.

use crate::{Instruction, Kind, MachineCode};
use std::collections::{BTreeSet, VecDeque};

/// Where control goes from one instruction, and what the instruction is for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    pub jump: Option<usize>,
    pub falls_through: bool,
    /// Whether it can end the thread.
    pub ends: bool,
    /// Whether it starts a fault report.
    pub reports: bool,
    /// Whether it accesses memory or multiplies matrices.
    pub works: bool,
}

/// The shortest way from a kernel's entry, through each of its accesses and matrix instructions in order, to its end.
/// It suits kernels that have no compare-and-swap of their own, and whose checks read no memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HotPath {
    /// The positions of the instructions of each innermost loop on it.
    pub loops: Vec<Vec<usize>>,
    /// The positions of the others.
    pub outside: Vec<usize>,
}

impl MachineCode {
    /// `None` if no such way exists.
    pub fn hot_path(&self) -> Option<HotPath> {
        hot_path(&self.steps)
    }

    /// The positions of the instructions on the shortest round of a loop that multiplies matrices.
    pub fn product_loop(&self) -> Option<Vec<usize>> {
        let products = (0..self.instructions.len()).filter(|&at| self.instructions[at].kind == Kind::Matrix);
        products.filter_map(|at| way(&self.steps, at, |next| next == at)).min_by_key(Vec::len)
    }

    /// The instructions from the target of each backward jump to that jump.
    pub fn loops(&self) -> impl Iterator<Item = &[Instruction]> {
        let body = |(at, step): (usize, &Step)| self.instructions.get(step.jump.filter(|&start| start < at)?..=at);
        self.steps.iter().enumerate().filter_map(body)
    }

    /// Whether it has code that reports a fault, or a compare-and-swap of its own.
    pub fn can_fault(&self) -> bool {
        self.steps.iter().any(|step| step.reports)
    }

    /// The shortest round of a loop that has a matrix instruction, and an instruction that passes the test.
    pub fn shortest_round(&self, via: impl Fn(&Instruction) -> bool) -> Option<Vec<&Instruction>> {
        let round = |start: usize| {
            let out = way(&self.steps, start, |at| self.instructions.get(at).is_some_and(&via))?;
            let back = way(&self.steps, out[0], |at| at == start)?;
            Some(out.iter().rev().chain(back.iter().rev()).map(|&at| &self.instructions[at]).collect::<Vec<_>>())
        };
        let products = (0..self.instructions.len()).filter(|&at| self.instructions[at].kind == Kind::Matrix);
        products.filter_map(round).min_by_key(Vec::len)
    }
}

/// The shortest way of at least one step to an instruction that passes the test, without its start.
fn way(steps: &[Step], from: usize, arrived: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
    let (mut came_from, mut queue) = (vec![None; steps.len()], VecDeque::from([from]));
    while let Some(at) = queue.pop_front() {
        for next in [steps[at].falls_through.then_some(at + 1), steps[at].jump].into_iter().flatten() {
            if steps.get(next).is_none_or(|step| step.reports) || came_from[next].is_some() {
                continue;
            }
            came_from[next] = Some(at);
            if arrived(next) {
                return Some(
                    std::iter::successors(Some(next), |&at| came_from[at].filter(|&before| before != from)).collect(),
                );
            }
            queue.push_back(next);
        }
    }
    None
}

fn hot_path(steps: &[Step]) -> Option<HotPath> {
    let work: Vec<_> =
        (0..steps.len()).filter(|&at| steps[at].works && way(steps, 0, |next| next == at).is_some()).collect();
    let (mut visited, mut loops, mut last) = (BTreeSet::from([0]), Vec::<BTreeSet<usize>>::new(), 0);
    for (position, &at) in work.iter().enumerate() {
        visited.extend(way(steps, last, |next| next == at)?);
        last = at;
        // Only from a loop's last piece of work does the shortest way to an earlier piece pass no later one.
        let back = way(steps, at, |next| work[..=position].contains(&next));
        if let Some(back) = back.filter(|back| !back[1..].iter().any(|&passed| steps[passed].works)) {
            let body: BTreeSet<_> = visited.range(back[0]..=at).chain(&back).copied().collect();
            if loops.iter().all(|inner| inner.is_disjoint(&body)) {
                loops.push(body);
            }
        }
    }
    visited.extend(way(steps, last, |next| steps[next].ends)?);
    let outside = visited.into_iter().filter(|at| !loops.iter().any(|body| body.contains(at))).collect();
    Some(HotPath { loops: loops.into_iter().map(Vec::from_iter).collect(), outside })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_detour_for_faults_is_left_out_and_a_loop_is_told_apart() {
        let plain = Step { falls_through: true, ..Step::default() };
        let (branch, work) = (|to| Step { jump: Some(to), ..plain }, Step { works: true, ..plain });
        let (end, report) = (Step { ends: true, ..Step::default() }, Step { reports: true, ..plain });
        let steps = [branch(3), plain, branch(9), plain, work, plain, work, branch(3), end, report, work, end];
        assert_eq!(hot_path(&steps), Some(HotPath { loops: vec![vec![3, 4, 5, 6, 7]], outside: vec![0, 8] }));
    }

    #[test]
    fn a_round_skips_what_it_can_but_for_what_is_asked() {
        let plain = Step { falls_through: true, ..Step::default() };
        let branch = |to| Step { jump: Some(to), ..plain };
        let line = |text: &str| Instruction {
            text: text.into(),
            kind: if text == "mma" { Kind::Matrix } else { Kind::Other },
        };
        let code = MachineCode {
            instructions: ["mma", "skip", "load", "mma", "skip", "mask", "again", "end"].map(line).into(),
            steps: vec![plain, branch(3), plain, plain, branch(6), plain, branch(1), Step::default()],
            ..MachineCode::default()
        };
        let round = code.shortest_round(|line| line.text == "load").unwrap();
        assert_eq!(round.iter().map(|line| &*line.text).collect::<Vec<_>>(), ["skip", "again", "skip", "load", "mma"]);
        assert!(code.shortest_round(|line| line.text == "end").is_none());
    }
}
