//! A model's shapes, as its `config.json` gives them.

use crate::source::Source;
use anyhow::{Context, Result, bail, ensure};
use biplane_llama::Config;
use serde::Deserialize;
use std::f32::consts::TAU;

/// The model types that have Llama's layers, with or without biases.
const FAMILY: [&str; 3] = ["llama", "mistral", "qwen2"];
/// Far above any real model's, and low enough that no product of three sizes overflows.
const LARGEST_SIZE: usize = 1 << 20;

#[derive(Deserialize)]
struct File {
    model_type: String,
    hidden_act: Option<String>,
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    vocab_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    rms_norm_eps: f32,
    #[serde(default)]
    tie_word_embeddings: bool,
    rope_theta: Option<f32>,
    /// What `transformers` 5 writes, in place of the next.
    rope_parameters: Option<Rope>,
    rope_scaling: Option<Rope>,
    eos_token_id: Option<Tokens>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

#[derive(Deserialize)]
struct Generation {
    eos_token_id: Option<Tokens>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Tokens {
    One(u32),
    Several(Vec<u32>),
}

/// A model's shapes, and the tokens that end its answers.
pub fn read(source: &Source) -> Result<(Config, Vec<u32>)> {
    let mut file: File =
        source.json("config.json")?.with_context(|| format!("{} has no config.json", source.name()))?;
    let generation = source.json::<Generation>("generation_config.json")?;
    let stops = match generation.and_then(|generation| generation.eos_token_id).or(file.eos_token_id.take()) {
        None => Vec::new(),
        Some(Tokens::One(token)) => vec![token],
        Some(Tokens::Several(tokens)) => tokens,
    };
    Ok((file.check().with_context(|| format!("cannot run the model in the config.json of {}", source.name()))?, stops))
}

impl File {
    fn check(self) -> Result<Config> {
        ensure!(FAMILY.contains(&&*self.model_type), "its type is `{}`, not one of {FAMILY:?}", self.model_type);
        let activation = self.hidden_act.as_deref().unwrap_or("silu");
        ensure!(activation == "silu", "its activation is `{activation}`, not `silu`");
        let heads = self.num_attention_heads;
        let kv_heads = self.num_key_value_heads.unwrap_or(heads);
        let head = self.head_dim.unwrap_or(self.hidden_size / heads.max(1));
        for (name, size) in [
            ("num_hidden_layers", self.num_hidden_layers),
            ("hidden_size", self.hidden_size),
            ("intermediate_size", self.intermediate_size),
            ("vocab_size", self.vocab_size),
            ("num_attention_heads", heads),
            ("num_key_value_heads", kv_heads),
            ("head_dim", head),
        ] {
            ensure!((1..=LARGEST_SIZE).contains(&size), "`{name}` is {size}, not 1 to {LARGEST_SIZE}");
        }
        ensure!(heads.is_multiple_of(kv_heads), "its {heads} heads do not share {kv_heads} of keys evenly");
        ensure!(head.is_multiple_of(2), "its heads have an odd size, {head}");
        let rope = self.rope_parameters.or(self.rope_scaling).unwrap_or_default();
        // Within its first window, sliding attention is the plain kind.
        let window = self.sliding_window.filter(|_| self.use_sliding_window != Some(false));
        Ok(Config {
            layers: self.num_hidden_layers,
            hidden: self.hidden_size,
            intermediate: self.intermediate_size,
            vocabulary: self.vocab_size,
            heads,
            kv_heads,
            head,
            context: self.max_position_embeddings.min(window.unwrap_or(usize::MAX)),
            epsilon: self.rms_norm_eps,
            is_tied: self.tie_word_embeddings,
            frequencies: rope.frequencies(self.rope_theta, head)?,
        })
    }
}

impl Rope {
    fn frequencies(&self, theta: Option<f32>, head: usize) -> Result<Vec<f32>> {
        let plain = biplane_ops::rope_frequencies(head, self.rope_theta.or(theta).unwrap_or(10_000.0)).into_iter();
        let frequencies: Vec<_> = match self.rope_type.as_ref().or(self.r#type.as_ref()).map_or("default", |kind| kind)
        {
            "default" => plain.collect(),
            "linear" => plain.map(|frequency| frequency / self.factor).collect(),
            "llama3" => plain.map(|frequency| self.slow_long_waves(frequency)).collect(),
            kind => bail!("its rotary embedding is `{kind}`, not `default`, `linear` or `llama3`"),
        };
        ensure!(frequencies.iter().all(|it| it.is_finite()), "its rotary embedding lacks a factor or a base");
        Ok(frequencies)
    }

    /// Llama 3 keeps the waves that turn often in its first context, stretches those that hardly do, and blends between.
    fn slow_long_waves(&self, frequency: f32) -> f32 {
        let turns = self.original_max_position_embeddings * frequency / TAU;
        let kept = ((turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / self.factor)
    }
}
