//! Generates text with a Llama-family model, on Biplane's kernels alone.

mod checkpoint;
mod config;
mod generate;
mod source;
mod text;

use anyhow::{Context, Result, anyhow};
use biplane::{DeviceKind, prelude::*};
use biplane_llama::{Config, Model, Random};
use checkpoint::Checkpoint;
use clap::Parser;
use generate::{Times, generate};
use source::Source;
use std::{fs, io::Write, num::NonZeroUsize, ops::ControlFlow, path::PathBuf};
use text::Text;

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// As long as a short question in the default model's chat.
const RANDOM_PROMPT: usize = 32;

/// Generates text greedily, on the device that BIPLANE_DEVICE names.
#[derive(Parser)]
struct Arguments {
    /// What the user says, or with --raw, the text to continue.
    #[arg(long, default_value = "What is the capital of France?")]
    prompt: String,
    /// The most tokens to generate.
    #[arg(long, default_value = "64")]
    tokens: NonZeroUsize,
    /// A folder, or OWNER/NAME on the Hugging Face Hub [default: HuggingFaceTB/SmolLM2-135M-Instruct].
    #[arg(long)]
    model: Option<String>,
    /// Leaves out the model's chat template.
    #[arg(long)]
    raw: bool,
    /// Times the model's shapes on made-up weights. It reads only the config.json of --model, or else no file.
    #[arg(long, conflicts_with_all = ["prompt", "raw", "record"])]
    random_weights: bool,
    /// Writes the prompt's tokens, those generated, and each step's logits to this JSON file.
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let device = Device::open()?;
    let (prompt, times) =
        if arguments.random_weights { time_random(&device, &arguments)? } else { answer(&device, &arguments)? };
    eprintln!("on {device}");
    eprintln!("{prompt} tokens of prompt in {:.3?}, with compiling", times.prompt);
    if times.steps > 0 {
        let rate = times.steps as f64 / times.decoding.as_secs_f64();
        eprintln!("{} more tokens in {:.3?}: {rate:.2} tokens a second", times.steps, times.decoding);
    }
    if device.properties().kind != DeviceKind::Card {
        eprintln!("these are no card's times");
    }
    Ok(())
}

fn time_random(device: &Device, arguments: &Arguments) -> Result<(usize, Times)> {
    let config = match &arguments.model {
        Some(model) => config::read(&Source::open(model)?)?.0,
        None => Config::smol(),
    };
    let model = Model::new(device, config, &mut Random::default())?;
    let go_on = |_| Ok(ControlFlow::Continue(()));
    Ok((RANDOM_PROMPT, generate(device, &model, &[0; RANDOM_PROMPT], arguments.tokens.get(), None, go_on)?))
}

fn answer(device: &Device, arguments: &Arguments) -> Result<(usize, Times)> {
    let source = Source::open(arguments.model.as_deref().unwrap_or(DEFAULT_MODEL))?;
    let (config, stops) = config::read(&source)?;
    let text = Text::read(&source)?;
    let prompt = text.encode(&arguments.prompt, arguments.raw)?;
    let model = Model::new(device, config, &mut Checkpoint::read(&source)?)?;

    let (mut decoder, mut out) = (text.decoder(&prompt), std::io::stdout());
    let (mut tokens, mut logits) = (Vec::new(), Vec::new());
    let kept = arguments.record.is_some().then_some(&mut logits);
    let times = generate(device, &model, &prompt, arguments.tokens.get(), kept, |token| {
        tokens.push(token);
        if stops.contains(&token) {
            return Ok(ControlFlow::Break(()));
        }
        write!(out, "{}", decoder.step(&[token]).map_err(|error| anyhow!(error))?.unwrap_or_default())?;
        out.flush()?;
        Ok(ControlFlow::Continue(()))
    })?;
    writeln!(out)?;
    if let Some(path) = &arguments.record {
        let logits: Vec<_> = logits.chunks(model.config().vocabulary).collect();
        let record = serde_json::json!({ "prompt": prompt, "tokens": tokens, "logits": logits });
        fs::write(path, record.to_string()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok((prompt.len(), times))
}
