//! One decode step of a Llama-family model.

use crate::{Aim, Case, Host, Operand, Size};
use anyhow::Context;
use biplane::{bf16, tensor::TensorArg};
use biplane_llama::{Config, Model, Session, Weights};
use biplane_reference::{Tolerance, attention::attend, rows};

/// A layer's tensors, as `transformers` names them.
const KINDS: [&str; 9] = [
    "input_layernorm",
    "q_proj",
    "k_proj",
    "v_proj",
    "o_proj",
    "post_attention_layernorm",
    "gate_proj",
    "up_proj",
    "down_proj",
];

/// The reference is slow, so the prompt is short, and the cache holds zeros from its end to the step's position.
const PROMPT: [u32; 4] = [3, 41, 15, 9];
const TOKEN: u32 = 26;

pub(super) fn cases() -> Vec<Case> {
    let smol = Config::smol();
    let tiny =
        Config { layers: 2, hidden: 64, intermediate: 96, vocabulary: 80, heads: 2, kv_heads: 1, ..smol.clone() };
    vec![decode(Size::Large, smol, 255), decode(Size::Edge, tiny, PROMPT.len() + 1)]
}

#[derive(Clone, Copy)]
struct Tensors {
    embeddings: Operand<bf16, 3>,
    norm: Operand<bf16, 3>,
    /// Of each kind, all the layers' together.
    layers: [Operand<bf16, 3>; 9],
}

fn of_layer(host: &Host, tensor: Operand<bf16, 3>, layer: usize) -> Vec<f64> {
    host.piece(tensor, tensor.shape[1] * tensor.shape[2], layer)
}

struct Inputs<'a>(&'a Host, Tensors);

impl Weights for Inputs<'_> {
    fn has(&self, name: &str) -> bool {
        !name.ends_with(".bias")
    }

    fn take(&mut self, name: &str, _: &[usize]) -> anyhow::Result<Vec<bf16>> {
        let Self(host, tensors) = *self;
        let (tensor, layer) = match name.split('.').collect::<Vec<_>>()[..] {
            [_, "layers", layer, .., kind, _] => {
                let kind =
                    KINDS.iter().position(|&known| known == kind).with_context(|| format!("there is no {name}"))?;
                (tensors.layers[kind], layer.parse()?)
            }
            [_, "norm", _] => (tensors.norm, 0),
            _ => (tensors.embeddings, 0),
        };
        Ok(of_layer(host, tensor, layer).into_iter().map(bf16::from_f64).collect())
    }
}

fn decode(size: Size, config: Config, position: usize) -> Case {
    let mut case = Case::new("llama_decode", size);
    let Config { layers, hidden, intermediate, vocabulary, heads, kv_heads, head, .. } = config;
    let mut declare = |name, shape @ [_, outputs, inputs]: [usize; 3]| {
        let scale = if outputs == 1 { 1.0 } else { (inputs as f64).sqrt().recip() };
        case.input_with::<bf16, 3>(name, shape, move |_, random| scale * (2.0 * random - 1.0))
    };
    let (embeddings, norm) = (declare("embeddings", [1, vocabulary, hidden]), declare("norm", [1, 1, hidden]));
    let (q, kv) = (heads * head, kv_heads * head);
    let outputs = [1, q, kv, kv, hidden, 1, intermediate, intermediate, hidden];
    let inputs = [hidden, hidden, hidden, hidden, q, hidden, hidden, hidden, intermediate];
    let layers = std::array::from_fn(|kind| declare(KINDS[kind], [layers, outputs[kind], inputs[kind]]));
    let (tensors, logits) = (Tensors { embeddings, norm, layers }, case.output::<f32, 1>("logits", [vocabulary]));
    case.note(format!("{} layers at position {position}", config.layers));
    case.parameter("prompt", PROMPT);
    case.parameter("token", TOKEN);
    case.parameter("position", position);
    case.parameter("frequencies", &config.frequencies);
    case.parameter("epsilon", config.epsilon);
    case.aims(&[Aim::Decode]);

    let for_model = config.clone();
    case.call_with_state(move |device, host| {
        // The session borrows it for as long as the call lives, and the suite's processes are short.
        let model = Box::leak(Box::new(Model::new(device, for_model.clone(), &mut Inputs(host, tensors))?));
        let mut session = Session::new(model, position + 1)?;
        session.feed(device, &PROMPT)?;
        Ok(Box::new(move |stream, t| {
            session.seek(stream, TOKEN, position as u32)?;
            session.step(stream)?;
            biplane_ops::copy(stream, t.write(logits), TensorArg::new(session.logits(), [vocabulary])?)
        }))
    });
    // The logits spread by about 0.3, and each layer rounds its results to bf16.
    let tolerance = Tolerance { absolute: 0.015 * (config.layers as f64).sqrt(), relative: 0.0 };
    case.expect(logits, tolerance, vocabulary, move |host, _| reference(host, tensors, &config, position));
    case
}

fn reference(host: &Host, tensors: Tensors, config: &Config, position: usize) -> Vec<f64> {
    let Config { hidden, heads, kv_heads, head, .. } = *config;
    let frequencies: Vec<f64> = config.frequencies.iter().map(|&frequency| frequency.into()).collect();
    let times = |matrix: &[f64], x: &[f64]| -> Vec<f64> {
        matrix.chunks(x.len()).map(|row| row.iter().zip(x).map(|(a, b)| a * b).sum()).collect()
    };
    let normed = |x: &[f64], weight: &[f64]| {
        rows::Norm { centres: false, epsilon: config.epsilon.into(), weight: Some(weight), bias: None }.forward(x)
    };
    let add = |x: &mut Vec<f64>, more: Vec<f64>| x.iter_mut().zip(more).for_each(|(x, more)| *x += more);
    let tokens = PROMPT.into_iter().enumerate().chain([(position, TOKEN)]);
    let mut states: Vec<_> =
        tokens.map(|(at, token)| (at, host.piece(tensors.embeddings, hidden, token as usize))).collect();
    for layer in 0..config.layers {
        let [before, q, k, v, o, after, gate, up, down] = tensors.layers.map(|tensor| of_layer(host, tensor, layer));
        let [mut keys, mut values] = [(); 2].map(|()| vec![vec![0.0; kv_heads * head]; position + 1]);
        for (at, x) in &mut states {
            let turned = |x: Vec<f64>| -> Vec<f64> {
                x.chunks(head).flat_map(|head| rows::rope(head, *at as f64, &frequencies, false)).collect()
            };
            let input = normed(x, &before);
            (keys[*at], values[*at]) = (turned(times(&k, &input)), times(&v, &input));
            let queries = turned(times(&q, &input));
            let attended = queries.chunks(head).enumerate().flat_map(|(index, query)| {
                let first = index / (heads / kv_heads) * head;
                let [keys, values] = [&keys, &values]
                    .map(|cache| cache[..=*at].iter().map(|all| &all[first..first + head]).collect::<Vec<_>>());
                attend(&[query], &keys, &values, head, |_, _, product| Some(product / (head as f64).sqrt())).remove(0).0
            });
            add(x, times(&o, &attended.collect::<Vec<_>>()));
            let input = normed(x, &after);
            let gated = times(&gate, &input).into_iter().zip(times(&up, &input));
            add(x, times(&down, &gated.map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect::<Vec<_>>()));
        }
    }
    times(&host.all(tensors.embeddings), &normed(&states[PROMPT.len()].1, &host.all(tensors.norm)))
}
