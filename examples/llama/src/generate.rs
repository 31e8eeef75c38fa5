//! The greedy loop.

use anyhow::Result;
use biplane::prelude::*;
use biplane_llama::{Model, Session};
use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

/// What a generation took.
pub struct Times {
    /// Until the first token, with the compiling of the prompt's kernels.
    pub prompt: Duration,
    /// The tokens after the first, and their time.
    pub steps: usize,
    pub decoding: Duration,
}

/// Gives `take` up to `count` tokens that follow the prompt, and adds the scores that picked each to `logits`.
pub fn generate(
    device: &Device,
    model: &Model,
    prompt: &[u32],
    count: usize,
    mut logits: Option<&mut Vec<f32>>,
    mut take: impl FnMut(u32) -> Result<ControlFlow<()>>,
) -> Result<Times> {
    let mut session = Session::new(model, prompt.len().saturating_add(count.saturating_sub(1)))?;
    let start = Instant::now();
    session.feed(device, prompt)?;
    device.sync()?;
    let mut times = Times { prompt: start.elapsed(), steps: 0, decoding: Duration::ZERO };

    let mut step = device.capture(|stream| session.step(stream))?;
    let mut token = device.pinned(1)?;
    let start = Instant::now();
    for index in 0..count {
        if let Some(logits) = &mut logits {
            logits.extend(session.logits().to_vec()?);
        }
        device.copy_to_host(&mut token, session.token())?;
        // The next step is queued before this token is waited for, so the card never waits for the host.
        if index + 1 < count {
            device.replay(&mut step)?;
        }
        let token = token.get()?[0];
        (times.steps, times.decoding) = (index, start.elapsed());
        if take(token)?.is_break() {
            break;
        }
    }
    Ok(times)
}
