//! What the tables of a run say.

use super::table::{Cell, Table, figure};
use crate::{
    Size,
    helper::Answer,
    results::{Card, Code, Figures, Record, Run},
    verdict,
};
use biplane_report::Status;
use std::collections::BTreeMap;

/// The peers that have a column each, with their variants. The others share one.
const USUAL_PEERS: [&str; 3] = ["eager", "torch.compile", "Triton"];

/// What is said before the tables.
pub(super) fn preface(run: &Run) -> Vec<String> {
    let mut lines = vec![match &run.card {
        Some(Card { model, name, target, .. }) => {
            let schedules = if run.tuned { "were tuned" } else { "took the cost model's choice; --tune tunes them" };
            format!("{model} ({name}, {target}). The aims are set for an H100. Products and convolutions {schedules}.")
        }
        None => "No card was used. Nothing here is a kernel's time, or says how fast one is.".into(),
    }];
    lines.extend(run.ceilings().map(|ceilings| {
        let matrix =
            ceilings.matrix.map_or(String::new(), |rate| format!(", 16-bit matrices {} TFLOP/s", figure(rate / 1e12)));
        format!(
            "Ceilings: copy {} GB/s, f32 {} TFLOP/s{matrix}.",
            figure(ceilings.copy / 1e9),
            figure(ceilings.scalar / 1e12)
        )
    }));
    let versions = run.libraries.iter().filter_map(|(name, version)| Some(format!("{name} {}", version.done()?)));
    let versions = versions.collect::<Vec<_>>().join(", ");
    lines.push(format!("Peers: {}.", if versions.is_empty() { "none" } else { &versions }));
    let ran = run.records.iter().filter(|record| record.ours.is_some()).count();
    let failed = run.records.iter().filter_map(Record::failure).count();
    let alone = run.records.iter().filter(|record| record.figures().is_some() && record.peers.is_none()).count();
    let alone =
        if alone == 0 || versions.is_empty() { String::new() } else { format!(", {alone} without their peers") };
    lines.push(format!("{ran} of {} cases were taken{alone}, and {failed} failed.", run.records.len()));
    lines
}

pub(super) fn aims(run: &Run) -> Table {
    let row = |verdict: verdict::Verdict| {
        let biplane_report::Aim { work, ours, wanted, status, .. } = verdict.summary(run);
        let shown = Cell::text(status.to_string().to_lowercase());
        let shown =
            if matches!(status, Status::Met | Status::Missed) { shown.judged(status == Status::Met) } else { shown };
        vec![Cell::text(work), Cell::text(wanted), shown, Cell::text(ours)]
    };
    let rows = verdict::verdicts(run).into_iter().map(row).collect();
    Table { title: "Aims".into(), note: "", columns: vec!["Work", "Aim", "Status", "Cases"], rows }
}

/// All but [`aims`], without the empty ones.
pub(super) fn details(run: &Run) -> Vec<Table> {
    let mut tables: Vec<_> = [Size::Large, Size::Odd, Size::Small].map(|size| times(run, size)).into();
    tables.extend([host_times(run), traffic(run)]);
    let mut by_target = BTreeMap::<&str, Vec<_>>::new();
    for record in run.records.iter().filter(|record| record.size < Size::Counted) {
        by_target.entry(&record.target).or_default().push(record);
    }
    tables.extend(by_target.into_iter().rev().map(|(target, records)| code(target, &records, run.optimized)));
    tables.extend([misses(run), problems(run)]);
    tables.retain(|table| !table.rows.is_empty());
    tables
}

fn times(run: &Run, size: Size) -> Table {
    let ceilings = run.ceilings();
    let row = |record: &Record| {
        let seconds = record.seconds()?;
        let share = ceilings.and_then(|ceilings| record.share_of_roof(ceilings));
        let mut row = vec![
            Cell::text(&record.name),
            Cell::figure(Some(seconds * 1e6)),
            Cell::figure(Some(record.least_bytes as f64 / seconds / 1e9)),
            Cell::figure((record.flops > 0).then_some(record.flops as f64 / seconds / 1e12)),
            Cell::number(share.map_or("-".into(), |share| format!("{:.0}%", 100.0 * share))),
        ];
        let ratio = |counts: &dyn Fn(&str) -> bool| {
            let failed = record.peers().any(|(name, answer)| counts(name) && matches!(answer, Answer::Failed(_)));
            record
                .ratio(counts)
                .map_or(Cell::number(if failed { "failed" } else { "-" }), |(_, ratio)| Cell::ratio(ratio))
        };
        let is_other = |name: &str| !USUAL_PEERS.iter().any(|peer| name.starts_with(peer));
        row.extend(USUAL_PEERS.map(|peer| ratio(&|name| name.starts_with(peer))));
        row.extend([ratio(&is_other), Cell::text(record.ratio(is_other).map_or("", |(name, _)| name))]);
        Some(row)
    };
    Table {
        title: format!("Times, {} sizes", size.name()),
        note: "Under a peer is its time over ours: above 1, Biplane is faster. Roof is the share of what the ceilings allow.",
        columns: [&["Case", "µs", "GB/s", "TFLOP/s", "Roof"][..], &USUAL_PEERS, &["Fastest other", ""]].concat(),
        rows: run.records.iter().filter(|record| record.size == size).filter_map(row).collect(),
    }
}

fn host_times(run: &Run) -> Table {
    let row = |record: &Record| {
        let micros = |side: &str| {
            let times = record.times().filter(|(name, _)| name.starts_with(side));
            times.filter_map(|(_, time)| Some(1e6 * time.host_seconds?)).min_by(f64::total_cmp)
        };
        let figures = [Some(micros("Biplane")?)].into_iter().chain(USUAL_PEERS.map(micros)).map(Cell::figure);
        Some([Cell::text(&record.name)].into_iter().chain(figures).collect())
    };
    Table {
        title: "The host's time for a call".into(),
        note: "In µs, with the driver's share, and with no graph.",
        columns: [&["Case", "Biplane"][..], &USUAL_PEERS].concat(),
        rows: run.records.iter().filter_map(row).collect(),
    }
}

fn traffic(run: &Run) -> Table {
    let row = |record: &Record| {
        let (traffic, spilled) = (record.figures()?.traffic?, record.figures()?.spilled_bytes());
        let ratio = traffic.moved_bytes as f64 / record.least_bytes as f64;
        let is_held = !record.aims.is_empty();
        let judged =
            |text: String, is_good| if is_held { Cell::number(text).judged(is_good) } else { Cell::number(text) };
        Some(vec![
            Cell::text(&record.name),
            Cell::text(&record.target),
            Cell::number(record.least_bytes.to_string()),
            judged(format!("{ratio:.3}"), ratio <= record.limits.bytes),
            judged(format!("{:.0}%", 100.0 * traffic.wide_share()), traffic.wide_share() >= record.limits.wide),
            judged(traffic.bank_conflicts.to_string(), traffic.bank_conflicts <= record.limits.conflicts),
            spilled.map_or(Cell::number("-"), |bytes| judged(bytes.to_string(), bytes == 0)),
        ])
    };
    Table {
        title: "The simulator's counts".into(),
        note: "Counts of a model, not times. Whole sectors of 32 bytes move, with no cache but for small inputs that each row reads.",
        columns: vec![
            "Case",
            "Target",
            "Least bytes",
            "Moved / least",
            "16 bytes wide",
            "Bank conflicts",
            "Spilled bytes",
        ],
        rows: run.records.iter().filter_map(row).collect(),
    }
}

fn code(target: &str, records: &[&Record], optimized: bool) -> Table {
    let row = |record: &&Record| {
        let ours = record.figures().filter(|figures| !figures.kernels.is_empty())?;
        let sides = [Some(ours)].into_iter().chain(record.peers().map(|(_, answer)| answer.done())).flatten();
        let sides: Vec<_> = sides.collect();
        let pair = |value: &dyn Fn(&Figures) -> Option<usize>| {
            if sides.iter().all(|side| value(side).is_none()) {
                return Cell::figure(None);
            }
            let texts = sides.iter().map(|side| value(side).map_or("-".into(), |value| value.to_string()));
            Cell::number(texts.collect::<Vec<String>>().join(" / "))
        };
        let sum = |count: fn(&Code) -> usize| pair(&|side| Some(side.code()?.iter().map(count).sum()));
        let spilled = sum(|code| code.spilled_bytes as usize);
        Some(vec![
            Cell::text(&record.name),
            pair(&|side| Some(side.kernels.len())),
            pair(&|side| Some(side.kernels.iter().map(|kernel| kernel.compile_seconds * 1e3).sum::<f64>() as usize)),
            pair(&|side| side.code()?.iter().map(|code| code.registers as usize).max()),
            if ours.spilled_bytes() > Some(0) { spilled.judged(false) } else { spilled },
            sum(|code| code.instructions),
            sum(|code| code.matrix),
            sum(|code| code.wide_loads),
            sum(|code| code.wide_stores),
            pair(&|side| Some(side.code()?.iter().find_map(|code| code.product_loop)?[0])),
            pair(&|side| Some(side.code()?.iter().find_map(|code| code.product_loop)?[1])),
        ])
    };
    Table {
        title: format!(
            "Code for {target}{}",
            if optimized { "" } else { " (a debug build, whose compile times mean nothing)" }
        ),
        note: "Biplane's / Triton's, compiled and not run. Counts are of whole kernels, or of one round of a product's loop. Tiles may differ.",
        columns: vec![
            "Case",
            "Kernels",
            "Compile, ms",
            "Registers",
            "Spilled bytes",
            "Instructions",
            "Matrix",
            "Wide loads",
            "Wide stores",
            "Loop: matrix",
            "Loop: other",
        ],
        rows: records.iter().filter_map(row).collect(),
    }
}

fn misses(run: &Run) -> Table {
    let rows = verdict::verdicts(run).into_iter().flat_map(|verdict| {
        verdict.misses.into_iter().map(move |miss| vec![Cell::text(verdict.aim.words()[1]), Cell::text(miss)])
    });
    Table { title: "Misses".into(), note: "", columns: vec!["Aim", "Case"], rows: rows.collect() }
}

/// What failed or is missing, with each reason once.
fn problems(run: &Run) -> Table {
    fn problem<T>(answer: &Answer<T>) -> Option<(bool, &str)> {
        match answer {
            Answer::Done(_) => None,
            Answer::Failed(reason) => Some((false, reason)),
            Answer::Unavailable(reason) => Some((true, reason)),
        }
    }
    let mut found = BTreeMap::<_, Vec<String>>::new();
    let mut note = |who, problem: Option<_>, place: String| {
        problem
            .into_iter()
            .for_each(|(is_missing, reason)| found.entry((is_missing, who, reason)).or_default().push(place.clone()));
    };
    run.card.iter().for_each(|card| note("Ceilings", problem(&card.ceilings), String::new()));
    run.libraries.iter().for_each(|(name, version)| note(name, problem(version), String::new()));
    for record in &run.records {
        let place = format!("{} on {}", record.name, record.target);
        for (who, answer) in record.ours.iter().map(|ours| ("Biplane", ours)).chain(record.peers()) {
            let unread =
                answer.done().and_then(|figures| figures.kernels.iter().find_map(|kernel| problem(&kernel.code)));
            note(who, problem(answer).or(unread), place.clone());
            let is_loose = answer.done().and_then(|figures| figures.time).is_some_and(|time| !time.captured);
            note(
                who,
                is_loose.then_some((true, "no graph can hold it, so its time includes the host's")),
                place.clone(),
            );
        }
    }
    let row = |((is_missing, who, reason), places): ((bool, &str, &str), Vec<String>)| {
        let more = if places.len() > 1 { format!(", and {} more", places.len() - 1) } else { String::new() };
        let kind = if is_missing { Cell::text("note") } else { Cell::text("failed").judged(false) };
        vec![Cell::text(who), kind, Cell::text(format!("{}{more}", places[0])), Cell::text(reason)]
    };
    Table {
        title: "Failures, and what is missing".into(),
        note: "operations.log has what the processes printed.",
        columns: vec!["Who", "", "Case", "Reason"],
        rows: found.into_iter().map(row).collect(),
    }
}
