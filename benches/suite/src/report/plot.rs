//! A plot of rates under their ceilings, on logarithmic axes, as SVG.

use crate::Size;
use html_escape::encode_safe as escape;
use std::ops::RangeInclusive;

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 440.0;
/// The plot's edges, inside the labels.
const ACROSS: [f64; 2] = [64.0, WIDTH - 28.0];
const UP: [f64; 2] = [HEIGHT - 48.0, 28.0];

pub(super) struct Plot {
    pub title: &'static str,
    pub note: String,
    /// Of x and y.
    pub units: [&'static str; 2],
    /// What bounds the rate to the left of each ceiling, as y over x.
    pub slope: Option<f64>,
    /// Each with its label.
    pub ceilings: Vec<(String, f64)>,
    pub points: Vec<Point>,
}

pub(super) struct Point {
    pub x: f64,
    pub size: Size,
    /// Our rate and then the fastest peer's, each with what its mark says.
    pub rates: Vec<(String, f64)>,
}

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
        (10.0 * (from + (to - from) * (value / least).log(most / least))).round() / 10.0
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        self.powers.clone().map(|power| {
            let value = 10_f64.powi(power);
            (self.place(value), format!("{value:.*}", (-power).max(0) as usize))
        })
    }
}

impl Plot {
    /// Empty if there is nothing to draw.
    pub fn html(mut self) -> String {
        self.points.retain(|point| point.x.is_normal() && point.rates.iter().all(|rate| rate.1.is_normal()));
        if self.points.is_empty() {
            return String::new();
        }
        // Large cases matter most, so they go on top.
        self.points.sort_by_key(|point| std::cmp::Reverse(point.size));
        let ridges = self.ceilings.iter().filter_map(|(_, rate)| Some(rate / self.slope?));
        let x = Axis::covering(self.points.iter().map(|point| point.x).chain(ridges), ACROSS);
        let foot = self.slope.map(|slope| slope * x.ends()[0]);
        let rates = self.points.iter().flat_map(|point| &point.rates).chain(&self.ceilings).map(|rate| rate.1);
        let y = Axis::covering(rates.chain(foot), UP);

        let mut svg = self.grid(&x, &y);
        for (says, rate) in &self.ceilings {
            let ([left, right], top) = (ACROSS, y.place(*rate));
            let (start, ridge) =
                (y.place(foot.unwrap_or(*rate)), self.slope.map_or(left, |slope| x.place(rate / slope)));
            svg += &format!("<path class='roof' d='M{left} {start}L{ridge} {top}H{right}'/>");
            svg += &label(right - 4.0, top - 8.0, "end", says);
        }
        for point in &self.points {
            let (across, ours) = (x.place(point.x), y.place(point.rates[0].1));
            for ((says, rate), class) in point.rates.iter().zip([point.size.name(), "peer"]).rev() {
                svg += &format!("<path class='tie' d='M{across} {ours}V{}'/>", y.place(*rate));
                svg += &mark(class, across, y.place(*rate), says);
            }
        }
        let legend = [("large", "Large"), ("odd", "Odd"), ("small", "Small"), ("peer", "Fastest peer")];
        for (row, (class, says)) in (0..).zip(legend) {
            let (across, up) = (ACROSS[1] - 110.0, UP[0] - 80.0 + 20.0 * f64::from(row));
            svg += &(mark(class, across, up, says) + &label(across + 12.0, up + 4.0, "start", says));
        }
        let (title, note) = (escape(self.title), escape(&self.note));
        format!(
            "<h2>{title}</h2>\n<p>{note}</p>\n<svg viewBox='0 0 {WIDTH} {HEIGHT}' aria-label='{title}'>\n{svg}</svg>\n"
        )
    }

    fn grid(&self, x: &Axis, y: &Axis) -> String {
        let ([left, right], [bottom, top], mut svg) = (ACROSS, UP, String::new());
        for (across, says) in x.ticks() {
            svg += &format!("<path class='grid' d='M{across} {bottom}V{top}'/>");
            svg += &label(across, bottom + 18.0, "middle", &says);
        }
        for (up, says) in y.ticks() {
            svg += &format!("<path class='grid' d='M{left} {up}H{right}'/>");
            svg += &label(left - 6.0, up + 4.0, "end", &says);
        }
        svg += &label((left + right) / 2.0, HEIGHT - 8.0, "middle", self.units[0]);
        svg + &format!("<g transform='rotate(-90)'>{}</g>", label(-(top + bottom) / 2.0, 14.0, "middle", self.units[1]))
    }
}

fn mark(class: &str, x: f64, y: f64, says: &str) -> String {
    format!("<circle class='{class}' cx='{x}' cy='{y}' r='4'><title>{}</title></circle>\n", escape(says))
}

fn label(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!("<text x='{x}' y='{y}' text-anchor='{anchor}'>{}</text>\n", escape(text))
}
