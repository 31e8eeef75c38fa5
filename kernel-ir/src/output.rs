//! How a kernel's prints reach the host: as records in a log of [`WORDS`] `u64`s, zeroed at first.
//!
//! [`prepare`](crate::prepare) gives a kernel that prints two parameters after its own: the log, and a `u32` that
//! counts the launches which have used it.

use crate::{
    Builder, Op, Say,
    report::{MAX_VALUE_WORDS, Message},
};
use serde::{Deserialize, Serialize};

/// The number of words that threads have asked for.
pub(crate) const ASKED: usize = 0;
/// The number of records that found no room.
pub(crate) const LOST: usize = 1;
pub(crate) const RECORDS: usize = 2;
/// A record starts with its launch and thread, its block, and the kernel's tag and one more than the print's index.
pub(crate) const HEADER_WORDS: usize = 3;
/// A record is kept if it starts within this many words.
pub const CAPACITY: usize = 1 << 17;
/// The length of the log.
pub const WORDS: usize = RECORDS + CAPACITY + HEADER_WORDS + MAX_VALUE_WORDS;

/// Where text goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Channel {
    /// From `print!` and `println!`.
    Stdout,
    /// From `eprint!`, `eprintln!` and `dbg!`, and the note that output was cut.
    Stderr,
}

/// What one [`Op::Print`] writes.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Print {
    pub channel: Channel,
    pub message: Message,
}

impl Builder {
    /// Has the host print a message.
    pub fn print(&mut self, channel: Channel, message: &[Say<'_>]) {
        let (message, values) = self.message(message);
        self.kernel.prints.push(Print { channel, message });
        self.emit(Op::Print(self.kernel.prints.len() as u32 - 1), &values, &[]);
    }
}

/// The text in a log: by launch, then block, then thread. `prints` gives those of the kernel with a tag.
pub fn read<'a>(log: &[u64; WORDS], prints: impl Fn(u32) -> Option<&'a [Print]>) -> Vec<(Channel, String)> {
    let (mut records, mut position) = (Vec::new(), 0);
    while position < log[ASKED].min(CAPACITY as u64) as usize {
        let (header, values) = log[RECORDS + position..].split_at(HEADER_WORDS);
        let index = (header[2] as u32).wrapping_sub(1) as usize;
        let Some(print) = prints((header[2] >> 32) as u32).and_then(|prints| prints.get(index)) else { break };
        records.push(((header[0] >> 32, header[1], header[0] as u32), print, values));
        position += HEADER_WORDS + print.message.words();
    }
    crate::sort::by_key(&mut records, |&(order, ..)| order);
    let mut texts: Vec<(Channel, String)> = Vec::new();
    for run in records.chunk_by(|a, b| a.1.channel == b.1.channel) {
        texts.push((run[0].1.channel, run.iter().map(|(_, print, values)| print.message.render(values)).collect()));
    }
    if (position as u64) < log[ASKED] {
        let (lost, kib) = (log[LOST], CAPACITY * 8 / 1024);
        let reason = match lost {
            0 => "a launch was stopped while it printed".into(),
            _ => format!("{lost} prints found no room in the {kib} KiB that a stream holds between synchronisations"),
        };
        texts.push((Channel::Stderr, format!("biplane: the kernels' output was cut: {reason}\n")));
    }
    texts
}
