//! What changed between two runs.

use super::table::{Cell, Table};
use crate::results::{Code, Figures, Record, Run};

/// A time has changed if the two spreads do not overlap, and the medians differ by this much.
const LEAST_CHANGE: f64 = 1.02;

type Count = fn(&Figures) -> Option<u64>;

/// Less is better in each.
const COUNTS: [(&str, Count); 5] = [
    ("bytes moved", |figures| Some(figures.traffic?.moved_bytes)),
    ("bank conflicts", |figures| Some(figures.traffic?.bank_conflicts)),
    ("spilled bytes", |figures| figures.spilled_bytes().map(u64::from)),
    ("registers", |figures| figures.code()?.iter().map(|code| code.registers.into()).max()),
    ("instructions", |figures| Some(figures.code()?.iter().map(|code: &Code| code.instructions as u64).sum())),
];

/// What is said first, and the tables.
pub(super) fn compare(old: &Run, new: &Run) -> (Vec<String>, Vec<Table>) {
    let [then, now] = [old, new].map(|run| run.card.as_ref().map_or("no card", |card| &card.model));
    // Two cards' cases pair up whatever their targets.
    let pairs_with = |a: &Record, b: &Record| a.name == b.name && (a.target == b.target || old.card.is_some());
    let taken = |record: &&Record| record.ours.is_some();
    let pairs = new
        .records
        .iter()
        .filter(taken)
        .filter_map(|new| Some([old.records.iter().filter(taken).find(|old| pairs_with(old, new))?, new]));
    let pairs: Vec<_> = pairs.collect();
    let [only_old, only_new] =
        [old, new].map(|run| run.records.iter().filter(taken).count().saturating_sub(pairs.len()));
    let preface = vec![
        format!("The older run had {then}, and the newer {now}."),
        format!("{} cases are in both, {only_old} only in the older, and {only_new} only in the newer.", pairs.len()),
    ];
    let times = Table {
        title: "Times".into(),
        note: "The older time over the newer: above 1, the newer run is faster. A change is one beyond both spreads.",
        columns: vec!["Case", "Older, µs", "Newer, µs", "Ratio", "Change"],
        rows: pairs.iter().filter_map(time_row).collect(),
    };
    let changes = Table {
        title: "Results and counts that changed".into(),
        note: "",
        columns: vec!["Case", "Target", "What", "Older", "Newer"],
        rows: pairs.iter().flat_map(changed_rows).collect(),
    };
    (preface, [times, changes].into_iter().filter(|table| !table.rows.is_empty()).collect())
}

fn time_row(pair: &[&Record; 2]) -> Option<Vec<Cell>> {
    let [Some(old), Some(new)] = pair.map(|record| record.figures()?.time) else { return None };
    let ratio = old.seconds / new.seconds;
    let change = if ratio > LEAST_CHANGE && new.spread[1] < old.spread[0] {
        Cell::text("faster").judged(true)
    } else if 1.0 / ratio > LEAST_CHANGE && old.spread[1] < new.spread[0] {
        Cell::text("slower").judged(false)
    } else {
        Cell::default()
    };
    let [old, new] = [old, new].map(|time| Cell::figure(Some(time.seconds * 1e6)));
    Some(vec![Cell::text(&pair[1].name), old, new, Cell::number(format!("{ratio:.2}")), change])
}

fn changed_rows(pair: &[&Record; 2]) -> Vec<Vec<Cell>> {
    let row = |what: &str, [old, new]: [String; 2], is_better: bool| {
        let words = [&*pair[1].name, &*pair[1].target, what].map(Cell::text);
        words.into_iter().chain([Cell::number(old), Cell::number(new).judged(is_better)]).collect()
    };
    let failed = pair.map(|record| record.failure().is_some());
    let words = failed.map(|failed| if failed { "failed" } else { "right" }.into());
    let counts = COUNTS.iter().filter_map(|(what, count)| {
        let [Some(old), Some(new)] = pair.map(|record| count(record.figures()?)) else { return None };
        (old != new).then(|| row(what, [old, new].map(|count| count.to_string()), new < old))
    });
    (failed[0] != failed[1]).then(|| row("result", words, failed[0])).into_iter().chain(counts).collect()
}
