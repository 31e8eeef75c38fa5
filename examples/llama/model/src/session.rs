//! One text as it grows: its KV cache, and the passes through the model.

use crate::{
    Config, Model,
    linear::{Before, planes},
    single::{Heads, project_and_cache},
};
use anyhow::{Context, ensure};
use biplane::{
    Stream,
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::{
    Result, Rope, argmax,
    attention::{Lengths, Options, attention},
    embedding, rope_and_cache,
};

/// The most tokens of a prompt in one pass, which bounds the memory for activations.
const PASS: usize = 2048;

/// All that changes from token to token. It is on the device, so that one graph serves every step.
pub struct Session<'a> {
    model: &'a Model,
    capacity: usize,
    /// Each layer's keys and values, as `[kv_heads, capacity, head]`.
    cache: Vec<[Buffer<bf16>; 2]>,
    /// The tokens in the cache, once those of the next pass are.
    length: Buffer<u32>,
    logits: Buffer<f32>,
    /// The likeliest next token, and where it will stand.
    token: Buffer<u32>,
    position: Buffer<u32>,
}

impl<'a> Session<'a> {
    /// Room for so many tokens.
    pub fn new(model: &'a Model, capacity: usize) -> anyhow::Result<Self> {
        let Config { layers, kv_heads, head, vocabulary, context, .. } = model.config;
        let most = context.min(u32::MAX as usize);
        ensure!(capacity <= most, "that takes {capacity} positions, but the model has {most}");
        let device = model.frequencies.device();
        let side = || device.zeros((kv_heads * head).saturating_mul(capacity));
        Ok(Self {
            model,
            capacity,
            cache: (0..layers)
                .map(|_| Ok([side()?, side()?]))
                .collect::<Result<_>>()
                .context("no room for the cache")?,
            length: device.upload(&[1])?,
            logits: device.zeros(vocabulary)?,
            token: device.zeros(1)?,
            position: device.zeros(1)?,
        })
    }

    /// Starts the text again with a prompt, and picks the token after it.
    pub fn feed(&mut self, stream: &Stream, prompt: &[u32]) -> anyhow::Result<()> {
        ensure!(!prompt.is_empty(), "the prompt has no tokens");
        ensure!(
            prompt.len() <= self.capacity,
            "the prompt has {} tokens, with room for {}",
            prompt.len(),
            self.capacity
        );
        let vocabulary = self.model.config.vocabulary;
        if let Some(token) = prompt.iter().find(|&&token| token as usize >= vocabulary) {
            anyhow::bail!("the prompt has the token {token}, but the model knows only {vocabulary}");
        }
        for (tokens, first) in prompt.chunks(PASS).zip((0..).step_by(PASS)) {
            let end = first + tokens.len() as u32;
            stream.write(&mut self.length, &[end])?;
            self.token = stream.upload(tokens)?;
            self.position = stream.upload(&Vec::from_iter(first..end))?;
            self.step(stream)?;
        }
        Ok(())
    }

    /// Queues a choice of the token for the next step, and of its position. Whatever came after that is forgotten.
    pub fn seek(&mut self, stream: &Stream, token: u32, position: u32) -> Result<()> {
        let call = place(token, position, &mut self.token, &mut self.position, &mut self.length);
        Ok(stream.launch(Grid::new(1, 1), call)?)
    }

    /// Queues a pass over the token that was picked last, which picks the next. Past the capacity, it faults.
    pub fn step(&mut self, stream: &Stream) -> Result<()> {
        let model = self.model;
        let Config { hidden, vocabulary, epsilon, .. } = model.config;
        let tokens = self.token.len();
        let mut x = stream.alloc(tokens * hidden)?;
        let table = TensorArg::new(model.embeddings(), [vocabulary, hidden])?;
        embedding(stream, TensorMutArg::new(&mut x, [tokens, hidden])?, table, &self.token)?;
        for (index, layer) in model.layers.iter().enumerate() {
            let attended = self.attend(stream, index, &x)?;
            x = layer.output.project(stream, &attended, Some(&x))?;
            let gated = layer.gate_up.gated(stream, &x, Before { gain: &layer.mlp_gain, epsilon })?;
            x = layer.down.project(stream, &gated, Some(&x))?;
        }
        let before = Before { gain: &model.last_gain, epsilon };
        model.head.logits(stream, &x, before, &mut self.logits)?;
        if tokens > 1 {
            (self.token, self.position) = (stream.alloc(1)?, stream.alloc(1)?);
        }
        argmax(stream, TensorMutArg::new(&mut self.token, [1])?, TensorArg::new(&self.logits, [vocabulary])?)?;
        Ok(stream.launch(Grid::new(1, 1), advance(&mut self.position, &mut self.length))?)
    }

    /// Puts the tokens' keys and values in a layer's cache, and gives their queries.
    fn extend_cache(&mut self, stream: &Stream, index: usize, x: &Buffer<bf16>) -> Result<Buffer<bf16>> {
        let Model { config, layers, frequencies, .. } = self.model;
        let (&Config { heads, kv_heads, head, epsilon, .. }, layer) = (config, &layers[index]);
        let (tokens, before) = (self.token.len(), Before { gain: &layer.attention_gain, epsilon });
        let (mut queries, [keys, values]) = (stream.alloc(tokens * heads * head)?, &mut self.cache[index]);
        if tokens == 1 {
            let (qkv, form) = layer.qkv.single(Some(before));
            let (heads, at, room) =
                (Heads { queries: heads, keys: kv_heads, pairs: head / 2 }, &self.position, self.capacity);
            let call = project_and_cache(qkv, x, frequencies, at, &mut queries, keys, values, room, heads, form);
            stream.launch(planes(stream, layer.qkv.bias.len() / 2), call)?;
            return Ok(queries);
        }
        let qkv = layer.qkv.normed(stream, x, before)?;
        let qkv = TensorArg::new(&qkv, [tokens, heads + 2 * kv_heads, head])?;
        let part = |first, count| qkv.slice(1, first..first + count);
        let parts = [part(0, heads)?, part(heads, kv_heads)?, part(heads + kv_heads, kv_heads)?];
        let by_token = |side| TensorMutArg::new(side, [kv_heads, self.capacity, head])?.permute([1, 0, 2]);
        let turned = [TensorMutArg::new(&mut queries, [tokens, heads, head])?, by_token(keys)?, by_token(values)?];
        rope_and_cache(stream, parts, turned, &self.position, Rope::new(frequencies, &self.position))?;
        Ok(queries)
    }

    fn attend(&mut self, stream: &Stream, index: usize, x: &Buffer<bf16>) -> Result<Buffer<bf16>> {
        let Config { heads, kv_heads, head, .. } = self.model.config;
        let (tokens, queries) = (self.token.len(), self.extend_cache(stream, index, x)?);
        let (mut out, shape) = (stream.alloc(queries.len())?, [1, tokens, heads, head]);
        let [keys, values] =
            self.cache[index].each_ref().map(|side| TensorArg::new(side, [1, kv_heads, self.capacity, head]));
        attention(
            stream,
            TensorArg::new(&queries, shape)?.permute([0, 2, 1, 3])?,
            keys?,
            values?,
            TensorMutArg::new(&mut out, shape)?.permute([0, 2, 1, 3])?,
            Options { causal: true, key_lengths: Lengths::Padded(self.length.slice(..)), ..Options::default() },
        )?;
        Ok(out)
    }

    /// The likeliest token after the latest pass.
    pub fn token(&self) -> &Buffer<u32> {
        &self.token
    }

    /// The score of each token after the latest pass.
    pub fn logits(&self) -> &Buffer<f32> {
        &self.logits
    }
}

#[kernel]
fn place(chosen: u32, at: u32, token: &mut [u32], position: &mut [u32], length: &mut [u32]) {
    (token[0], position[0], length[0]) = (chosen, at, at + 1);
}

#[kernel]
fn advance(position: &mut [u32], length: &mut [u32]) {
    position[0] = length[0];
    length[0] += 1;
}
