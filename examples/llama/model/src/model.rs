//! A model's weights on a device.

use crate::{Config, Weights, linear::Linear};
use anyhow::{Result, ensure};
use biplane::prelude::*;

/// The weights, which any number of [sessions](crate::Session) can share.
pub struct Model {
    pub(crate) config: Config,
    pub(crate) layers: Vec<Layer>,
    pub(crate) last_gain: Buffer<bf16>,
    pub(crate) head: Linear,
    /// Absent if they are the head's weights.
    embeddings: Option<Buffer<bf16>>,
    pub(crate) frequencies: Buffer<f32>,
}

/// Projections that share an input are stacked, so that they take one launch.
pub(crate) struct Layer {
    pub(crate) attention_gain: Buffer<bf16>,
    pub(crate) qkv: Linear,
    pub(crate) output: Linear,
    pub(crate) mlp_gain: Buffer<bf16>,
    pub(crate) gate_up: Linear,
    pub(crate) down: Linear,
}

const EMBEDDINGS: &str = "model.embed_tokens";

impl Model {
    /// Uploads the weights.
    pub fn new(device: &Device, config: Config, weights: &mut dyn Weights) -> Result<Self> {
        let Config { hidden, vocabulary, head, .. } = config;
        let pairs = config.frequencies.len();
        ensure!(head == 2 * pairs, "a head has {head} elements, but there are frequencies for {pairs} pairs");
        let mut loader = Loader { device, weights, prefix: String::new() };
        let last_gain = loader.tensor("model.norm", &[hidden])?;
        let head = loader.linear(&[(if config.is_tied { EMBEDDINGS } else { "lm_head" }, vocabulary)], hidden)?;
        let embeddings = (!config.is_tied).then(|| loader.tensor(EMBEDDINGS, &[vocabulary, hidden])).transpose()?;
        let layers = (0..config.layers).map(|index| loader.layer(index, &config)).collect::<Result<_>>()?;
        Ok(Self { frequencies: device.upload(&config.frequencies)?, config, layers, last_gain, head, embeddings })
    }

    /// Its shapes.
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn embeddings(&self) -> &Buffer<bf16> {
        self.embeddings.as_ref().unwrap_or(&self.head.weights)
    }
}

struct Loader<'a> {
    device: &'a Device,
    weights: &'a mut dyn Weights,
    prefix: String,
}

impl Loader<'_> {
    fn layer(&mut self, index: usize, config: &Config) -> Result<Layer> {
        self.prefix = format!("model.layers.{index}.");
        let Config { hidden, intermediate, heads, kv_heads, head, .. } = *config;
        let (q, kv) = (heads * head, kv_heads * head);
        Ok(Layer {
            attention_gain: self.tensor("input_layernorm", &[hidden])?,
            qkv: self.linear(&[("self_attn.q_proj", q), ("self_attn.k_proj", kv), ("self_attn.v_proj", kv)], hidden)?,
            output: self.linear(&[("self_attn.o_proj", hidden)], q)?,
            mlp_gain: self.tensor("post_attention_layernorm", &[hidden])?,
            gate_up: self.linear(&[("mlp.gate_proj", intermediate), ("mlp.up_proj", intermediate)], hidden)?,
            down: self.linear(&[("mlp.down_proj", hidden)], intermediate)?,
        })
    }

    fn tensor(&mut self, name: &str, shape: &[usize]) -> Result<Buffer<bf16>> {
        Ok(self.device.upload(&self.weights.take(&format!("{}{name}.weight", self.prefix), shape)?)?)
    }

    /// Stacks projections, each of which is a name and a number of outputs.
    fn linear(&mut self, parts: &[(&str, usize)], inputs: usize) -> Result<Linear> {
        let (mut weights, mut bias) = (Vec::new(), Vec::new());
        for &(name, outputs) in parts {
            let [weights_name, bias_name] = ["weight", "bias"].map(|kind| format!("{}{name}.{kind}", self.prefix));
            weights.extend(self.weights.take(&weights_name, &[outputs, inputs])?);
            if self.weights.has(&bias_name) {
                bias.extend(self.weights.take(&bias_name, &[outputs])?);
            } else {
                bias.resize(bias.len() + outputs, bf16::ZERO);
            }
        }
        Ok(Linear { weights: self.device.upload(&weights)?, bias: self.device.upload(&bias)?, inputs })
    }
}
