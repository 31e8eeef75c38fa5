//! Runs a case once, and compares its results with the right ones.

use crate::{
    case::{Case, Expected},
    element::Values,
    operands::{Host, Set},
};
use anyhow::{Result, bail, ensure};
use biplane::Stream;
use std::time::{Duration, Instant};

/// A result is checked at its first, last and middle piece, and then at others for this long.
const SAMPLING: Duration = Duration::from_millis(100);
/// A result with no more elements than this is checked whole.
const WHOLE_LEN: usize = 1 << 16;

/// A case that has run, and given the right results.
pub(crate) struct Checked {
    pub host: Host,
    pub set: Set,
    /// In the order in which they are expected.
    pub results: Vec<Box<dyn Values>>,
}

pub(crate) fn run(stream: &Stream, case: &Case) -> Result<Checked> {
    ensure!(!case.expected.is_empty(), "the case expects nothing");
    let host = Host::of(case);
    let mut set = Set::filled(stream, case, &host)?;
    if let Some(start) = &case.start {
        *case.call.borrow_mut() = start(&stream.device(), &host)?;
    }
    set.queue(stream, case)?;
    stream.sync()?;
    let mut results = Vec::new();
    for expected in &case.expected {
        let found = set.0[expected.operand].download()?;
        let (len, start) = (case.operands[expected.operand].len(), Instant::now());
        for (done, piece) in scattered(len.div_ceil(expected.piece_len.max(1))).enumerate() {
            if len > WHOLE_LEN && done >= 3 && start.elapsed() > SAMPLING {
                break;
            }
            let first = piece * expected.piece_len;
            let right = (expected.reference)(&host, piece);
            compare(case, expected, &*found, first, expected.piece_len.min(len - first), &right)?;
        }
        results.push(found);
    }
    Ok(Checked { host, set, results })
}

/// Runs it again from the same inputs. A race that spoils a few rows escapes the sampling, but not this.
pub(crate) fn repeat(stream: &Stream, case: &Case, first: &Checked) -> Result<()> {
    let mut set = Set::filled(stream, case, &first.host)?;
    set.queue(stream, case)?;
    for (expected, before) in case.expected.iter().zip(&first.results) {
        let name = case.operands[expected.operand].name;
        ensure!(set.0[expected.operand].download()?.bytes() == before.bytes(), "`{name}` differs from run to run");
    }
    Ok(())
}

/// Compares the `len` elements from `first` on.
pub(crate) fn compare(
    case: &Case,
    expected: &Expected,
    found: &dyn Values,
    first: usize,
    len: usize,
    right: &[f64],
) -> Result<()> {
    let operand = &case.operands[expected.operand];
    let (name, count) = (operand.name, right.len());
    ensure!(count == len || operand.is_partial && count < len, "{count} elements of `{name}` were given, not {len}");
    for (at, &right) in (first..).zip(right) {
        if !expected.tolerance.admits(found.at(at), right) {
            bail!("`{name}`{:?} is {}, not {right}", coordinates(at, &operand.shape), found.at(at));
        }
    }
    Ok(())
}

fn coordinates(at: usize, shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| at / shape[axis + 1..].iter().product::<usize>() % shape[axis]).collect()
}

/// Each number below `count` once: the last, the first, and then far from those before.
fn scattered(count: usize) -> impl Iterator<Item = usize> {
    let rest = count.saturating_sub(1);
    let coprime = |step: &usize| {
        let remainders = std::iter::successors(Some((*step, rest)), |&(a, b)| (b > 0).then(|| (b, a % b)));
        remainders.last() == Some((1, 0))
    };
    let step = (rest * 618 / 1000..=rest).find(coprime).unwrap_or(1);
    count.checked_sub(1).into_iter().chain((0..rest).map(move |turn| turn * step % rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Size;
    use biplane::Device;
    use biplane_reference::Tolerance;

    #[test]
    fn every_piece_is_visited_once() {
        for count in 0..40 {
            let mut pieces: Vec<_> = scattered(count).collect();
            assert_eq!(pieces.first().copied(), count.checked_sub(1));
            pieces.sort_unstable();
            assert!(pieces.into_iter().eq(0..count));
        }
    }

    #[test]
    fn a_result_that_changes_is_refused() -> Result<()> {
        let device = Device::named("sim:sm_80")?;
        for step in [0.0, 1.0] {
            let (mut case, value) = (Case::new("fill", Size::Edge), std::cell::Cell::new(0.0));
            let y = case.output::<f32, 1>("y", [4]);
            case.call(move |stream, t| Ok(stream.fill(t.buffer_mut(y), value.replace(value.get() + step))?));
            case.expect(y, Tolerance::EXACT, 4, |_, _| vec![0.0; 4]);
            assert_eq!(repeat(&device, &case, &run(&device, &case)?).is_ok(), step == 0.0);
        }
        Ok(())
    }

    #[test]
    fn an_element_that_the_call_misses_is_named() -> Result<()> {
        let device = Device::named("sim:sm_80")?;
        let copying = |copied: usize| {
            let mut case = Case::new("copy", Size::Edge);
            let (x, y) = (case.input::<f32, 2>("x", [3, 4]), case.output::<f32, 2>("y", [3, 4]));
            case.call(move |stream, t| {
                Ok(stream.copy(&mut t.buffer_mut(y).slice_mut(..copied), &t.buffer(x).slice(..copied))?)
            });
            case.expect(y, Tolerance::EXACT, 4, move |host, row| host.piece(x, 4, row));
            run(&device, &case).err().map(|error| error.to_string())
        };
        assert_eq!(copying(12), None);
        assert!(copying(11).is_some_and(|message| message.starts_with("`y`[2, 3] is NaN, not ")));
        Ok(())
    }
}
