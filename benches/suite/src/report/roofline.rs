//! The roofline plot, as SVG: each case's rate against its operations per byte, under the card's ceilings.

use super::table::figure;
use crate::results::{Record, Run};
use html_escape::encode_safe as escape;
use std::ops::RangeInclusive;

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 500.0;
/// The plot's edges, inside the labels.
const ACROSS: [f64; 2] = [64.0, WIDTH - 20.0];
const UP: [f64; 2] = [HEIGHT - 48.0, 16.0];

/// Whole powers of ten, spread between two edges.
struct Axis {
    powers: RangeInclusive<i32>,
    edges: [f64; 2],
}

impl Axis {
    fn covering(values: impl Iterator<Item = f64> + Clone, edges: [f64; 2]) -> Self {
        let least = values.clone().fold(f64::INFINITY, f64::min).log10().floor() as i32;
        Self { powers: least..=(values.fold(0.0, f64::max).log10().ceil() as i32).max(least + 1), edges }
    }

    fn ends(&self) -> [f64; 2] {
        [*self.powers.start(), *self.powers.end()].map(|power| 10_f64.powi(power))
    }

    fn place(&self, value: f64) -> f64 {
        let ([least, most], [from, to]) = (self.ends(), self.edges);
        (from + (to - from) * (value / least).log(most / least)).round()
    }
}

struct Point<'a> {
    record: &'a Record,
    intensity: f64,
    ours: f64,
    /// The fastest.
    peer: Option<(&'a str, f64)>,
}

/// A case that states no operations counts one for every 4 bytes, so that it stands under the copy's slope.
fn point(record: &Record) -> Option<Point<'_>> {
    let bytes = Some(record.least_bytes as f64).filter(|&bytes| bytes > 0.0)?;
    let work = if record.flops > 0 { record.flops as f64 } else { bytes / 4.0 };
    let ours = Some(work / record.seconds()? / 1e12).filter(|rate| rate.is_normal())?;
    let peer = record.ratio(|_| true).map(|(name, ratio)| (name, ours / ratio)).filter(|peer| peer.1.is_normal());
    Some(Point { record, intensity: work / bytes, ours, peer })
}

/// `None` without ceilings or times.
pub(super) fn html(run: &Run) -> Option<String> {
    let ceilings = run.ceilings()?;
    let points: Vec<_> = run.records.iter().filter_map(point).collect();
    points.first()?;
    let roofs = [("f32", Some(ceilings.scalar)), ("16-bit matrices", ceilings.matrix)];
    let roofs: Vec<_> = roofs.into_iter().filter_map(|(name, rate)| Some((name, rate? / 1e12))).collect();
    let slope = ceilings.copy / 1e12;
    let ridges = roofs.iter().map(|(_, rate)| rate / slope);
    let x = Axis::covering(points.iter().map(|point| point.intensity).chain(ridges), ACROSS);
    let rates = points.iter().flat_map(|point| [point.ours, point.peer.map_or(point.ours, |peer| peer.1)]);
    let y = Axis::covering(rates.chain(roofs.iter().map(|roof| 1.2 * roof.1)).chain([slope * x.ends()[0]]), UP);

    let mut svg = grid(&x, &y);
    let (left, start) = (ACROSS[0], y.place(slope * x.ends()[0]));
    for (name, rate) in &roofs {
        let (ridge, top, right) = (x.place(rate / slope), y.place(*rate), ACROSS[1]);
        svg += &format!("<path class='roof' d='M{left} {start}L{ridge} {top}H{right}'/>");
        svg += &label(ridge - 10.0, top - 4.0, "end", &format!("{name}: {} TFLOP/s", figure(*rate)));
    }
    for Point { record, intensity, ours, peer } in &points {
        let (across, up) = (x.place(*intensity), y.place(*ours));
        let mark = |class: &str, up: f64, who: &str, rate: f64| {
            let says =
                format!("{}, {who}: {} TFLOP/s, {} GB/s", record.name, figure(rate), figure(rate / intensity * 1e3));
            format!("<circle class='{class}' cx='{across}' cy='{up}' r='4'><title>{}</title></circle>\n", escape(&says))
        };
        if let Some((name, rate)) = peer {
            svg += &format!("<path class='tie' d='M{across} {up}V{}'/>", y.place(*rate));
            svg += &mark("peer", y.place(*rate), name, *rate);
        }
        svg += &mark(record.size.name(), up, "Biplane", *ours);
    }
    for (row, (class, says)) in
        (0..).zip([("large", "Large"), ("odd", "Odd"), ("small", "Small"), ("peer", "Fastest peer")])
    {
        let (across, up) = (ACROSS[1] - 110.0, UP[0] - 80.0 + 20.0 * f64::from(row));
        svg += &format!("<circle class='{class}' cx='{across}' cy='{up}' r='4'/>");
        svg += &label(across + 12.0, up + 4.0, "start", says);
    }
    Some(format!(
        "<h2>Roofline</h2>\n<p>The slope is the copy's {} GB/s. Point at a mark for its case. Work that only moves \
         memory is drawn at one operation for every 4 bytes.</p>\n\
         <svg viewBox='0 0 {WIDTH} {HEIGHT}' role='img' aria-label='Roofline plot'>\n{svg}</svg>\n",
        figure(ceilings.copy / 1e9)
    ))
}

fn grid(x: &Axis, y: &Axis) -> String {
    let ([left, right], [bottom, top], mut svg) = (ACROSS, UP, String::new());
    let ticks = |axis: &Axis| axis.powers.clone().map(|power| (10_f64.powi(power), (-power).max(0) as usize));
    for (value, decimals) in ticks(x) {
        svg += &format!("<path class='grid' d='M{} {bottom}V{top}'/>", x.place(value));
        svg += &label(x.place(value), bottom + 18.0, "middle", &format!("{value:.decimals$}"));
    }
    for (value, decimals) in ticks(y) {
        svg += &format!("<path class='grid' d='M{left} {}H{right}'/>", y.place(value));
        svg += &label(left - 6.0, y.place(value) + 4.0, "end", &format!("{value:.decimals$}"));
    }
    svg += &label((left + right) / 2.0, HEIGHT - 8.0, "middle", "Operations per byte");
    svg + &format!("<g transform='rotate(-90)'>{}</g>", label(-(top + bottom) / 2.0, 14.0, "middle", "TFLOP/s"))
}

fn label(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!("<text x='{x}' y='{y}' text-anchor='{anchor}'>{}</text>\n", escape(text))
}
