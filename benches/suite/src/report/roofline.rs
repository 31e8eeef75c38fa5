//! The roofline plot, and its twin for the cases that only move memory.

use super::{
    plot::{Plot, Point},
    table::figure,
};
use crate::results::{Record, Run};

/// Empty without ceilings or times.
pub(super) fn html(run: &Run) -> String {
    let Some(ceilings) = run.ceilings() else { return String::new() };
    let (computing, moving): (Vec<_>, Vec<_>) = run.records.iter().partition(|record| record.flops > 0);
    let copy = format!("{} GB/s", figure(ceilings.copy / 1e9));
    let roofs = [("f32", Some(ceilings.scalar)), ("16-bit matrices", ceilings.matrix)].into_iter();
    let roofs = roofs.filter_map(|(name, rate)| Some((format!("{name}: {}", figure(rate? / 1e12)), rate? / 1e12)));
    let of_operations = |record: &Record| {
        point(record, record.flops as f64 / record.least_bytes as f64, record.flops as f64 / 1e12, "TFLOP/s")
    };
    let roofline = Plot {
        title: "Roofline",
        note: format!("The slope is the copy's {copy}. Point at a mark for its case."),
        units: ["Operations per byte", "TFLOP/s"],
        slope: Some(ceilings.copy / 1e12),
        ceilings: roofs.collect(),
        points: computing.into_iter().filter_map(of_operations).collect(),
    };
    let of_bytes =
        |record: &Record| point(record, record.least_bytes as f64 / 1e6, record.least_bytes as f64 / 1e9, "GB/s");
    let bandwidth = Plot {
        title: "Work that only moves memory",
        note: "Each rate is of the least bytes, so a sort, which needs several passes, stays far below the copy."
            .into(),
        units: ["Least megabytes", "GB/s"],
        slope: None,
        ceilings: vec![(format!("copy: {copy}"), ceilings.copy / 1e9)],
        points: moving.into_iter().filter_map(of_bytes).collect(),
    };
    roofline.html() + &bandwidth.html()
}

fn point(record: &Record, x: f64, work: f64, unit: &str) -> Option<Point> {
    let ours = work / record.seconds()?;
    let sides = [("Biplane", 1.0)].into_iter().chain(record.ratio(|_| true));
    let rate =
        |(who, ratio): (&str, f64)| (format!("{}, {who}: {} {unit}", record.name, figure(ours / ratio)), ours / ratio);
    Some(Point { x, size: record.size, rates: sides.map(rate).collect() })
}
