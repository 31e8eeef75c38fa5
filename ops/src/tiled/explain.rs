//! A schedule in words.

use super::{
    Config, Task,
    kernel::{Feed, Route},
    nest::{LEFT, RESULT, RIGHT},
    schedule::Schedule,
};
use crate::Result;
use biplane::Properties;

impl Task {
    /// Says in several lines what a configuration does on this card.
    pub fn explain(&self, card: &Properties, config: &Config) -> Result<String> {
        let schedule = Schedule::new(self, card, config)?;
        let (plan, [batch, m, n, k], [left, right, sum]) = (&schedule.plan, self.nest.sizes, self.elements);
        let roles = if plan.has_producer { "; they stay, and a warpgroup of each feeds the others" } else { "" };
        let stores = match plan.stored_columns {
            0 => format!(
                "through shared memory, in stores of {} bytes",
                plan.result.width * schedule.product.memory[RESULT].bytes
            ),
            columns => format!("by tensor copies, {columns} columns at a time"),
        };
        let splits = match schedule.splits {
            1 => String::new(),
            splits => format!(", to scratch memory; a last kernel adds the {splits} splits in order"),
        };
        let lines = [
            format!("product:  {batch} of {m}×{n}×{k}, {left} × {right} + {sum}"),
            format!("config:   {config}"),
            format!("tiles:    {}, of {} steps each", schedule.jobs() * plan.cluster, schedule.steps),
            format!(
                "blocks:   {} threads and {} bytes of shared memory, {} on a processor{roles}",
                schedule.threads,
                plan.shared_bytes + plan.outlet_bytes,
                schedule.resident(card)
            ),
            format!("left:     {}", schedule.route(LEFT, plan.left)),
            format!("right:    {}", schedule.route(RIGHT, plan.right)),
            format!("result:   {stores}{splits}"),
        ];
        Ok(lines.join("\n"))
    }
}

impl Schedule {
    fn route(&self, side: usize, feed: Feed) -> String {
        let (memory, along) = (self.product.memory[side], if feed.access.runs_down { ["m", "n"][side] } else { "k" });
        let bytes = feed.access.width * memory.bytes;
        let route = match feed.route {
            Route::Engine => format!("tensor copies along {along}"),
            Route::Copies => format!("asynchronous copies of {bytes} bytes along {along}"),
            Route::Registers => format!("loads of {bytes} bytes along {along}"),
        };
        let notes = [
            (self.sources[side].is_some(), ", from a first kernel's copy"),
            (self.product.nest.has_windows(side), ", gathered from the padded image"),
            (!memory.is_plain, ", through its closure"),
            (feed.transposes, ", transposed in registers"),
            (side == RIGHT && self.plan.cluster > 1, ", shared in the cluster"),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).fold(route, |text, (_, note)| text + note)
    }
}
