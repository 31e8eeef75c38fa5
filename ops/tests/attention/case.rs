//! One call of attention: its inputs, its run on a device, and the comparison with the reference.

use biplane::{
    Float, FnArg,
    prelude::*,
    tensor::{TensorArg, TensorMutArg},
};
use biplane_ops::{
    Result,
    attention::{Lengths, Options, Position, attention, attention_with},
};
use biplane_reference::{Tolerance, assert_close, attention::attend, random, widen};
use std::ops::Range;

/// What a result holds where nothing is to be written.
const UNTOUCHED: f32 = 7.0;

/// The tokens of a tensor's sequences.
#[derive(Clone, Debug)]
pub enum Tokens {
    Full { batch: usize, len: usize },
    Padded { room: usize, lengths: Vec<u32> },
    Packed { room: usize, starts: Vec<u32> },
}

impl Tokens {
    fn entries_and_room(&self) -> (usize, usize) {
        match self {
            Self::Full { batch, len } => (*batch, *len),
            Self::Padded { room, lengths } => (lengths.len(), *room),
            Self::Packed { room, .. } => (1, *room),
        }
    }

    /// Each sequence's entry and tokens.
    fn sequences(&self) -> Vec<(usize, Range<usize>)> {
        match self {
            Self::Full { batch, len } => (0..*batch).map(|entry| (entry, 0..*len)).collect(),
            Self::Padded { lengths, .. } => lengths.iter().map(|&len| 0..len as usize).enumerate().collect(),
            Self::Packed { starts, .. } => {
                starts.windows(2).map(|ends| (0, ends[0] as usize..ends[1] as usize)).collect()
            }
        }
    }

    fn table(&self) -> &[u32] {
        match self {
            Self::Full { .. } => &[],
            Self::Padded { lengths: table, .. } | Self::Packed { starts: table, .. } => table,
        }
    }

    fn lengths<'a>(&self, table: &'a Buffer<u32>) -> Lengths<'a> {
        let longest = self.sequences().iter().map(|(_, tokens)| tokens.len()).max().unwrap_or(0);
        match self {
            Self::Full { .. } => Lengths::Full,
            Self::Padded { .. } => Lengths::Padded(table.slice(..)),
            Self::Packed { .. } => Lengths::Packed { starts: table.slice(..), longest },
        }
    }
}

/// A tensor on the host. In memory the heads of a token are together, as a projection leaves them.
#[derive(Clone)]
pub struct Heads<T> {
    shape: [usize; 4],
    elements: Vec<T>,
}

impl<T: Float> Heads<T> {
    fn filled(tokens: &Tokens, heads: usize, size: usize, value: f32) -> Self {
        let (entries, room) = tokens.entries_and_room();
        Self { shape: [entries, heads, room, size], elements: vec![value.cast(); entries * heads * room * size] }
    }

    /// Tokens of no sequence are NaN.
    fn random(tokens: &Tokens, heads: usize, size: usize, seed: u64) -> Self {
        let mut tensor = Self::filled(tokens, heads, size, f32::NAN);
        let numbers = random::<T>(tensor.elements.len(), seed);
        for (entry, tokens) in tokens.sequences() {
            let own = tensor.place(entry, 0, tokens.start).start..tensor.place(entry, 0, tokens.end).start;
            tensor.elements[own.clone()].copy_from_slice(&numbers[own]);
        }
        tensor
    }

    fn strides(&self) -> [usize; 4] {
        let [_, heads, room, size] = self.shape;
        [room * heads * size, size, heads * size, 1]
    }

    fn place(&self, entry: usize, head: usize, token: usize) -> Range<usize> {
        let strides = self.strides();
        let first = entry * strides[0] + head * strides[1] + token * strides[2];
        first..first + self.shape[3]
    }

    pub fn at(&mut self, entry: usize, head: usize, token: usize) -> &mut [T] {
        let place = self.place(entry, head, token);
        &mut self.elements[place]
    }

    fn rows(&self, (entry, tokens): &(usize, Range<usize>), head: usize) -> Vec<Vec<f64>> {
        tokens.clone().map(|token| widen(&self.elements[self.place(*entry, head, token)])).collect()
    }
}

#[derive(Clone)]
pub struct Case<T> {
    pub tokens: [Tokens; 2],
    pub queries: Heads<T>,
    pub keys: Heads<T>,
    pub values: Heads<T>,
    pub causal: bool,
    pub scale: Option<f32>,
    /// The elements before each input in its buffer.
    pub offset: usize,
}

/// The results and their log-sum-exps.
pub type Results<T> = (Vec<T>, Vec<f32>);

impl<T: Float> Case<T> {
    /// `heads` are those of the queries and of the keys, and `sizes` those of a key and a value.
    pub fn new(heads: [usize; 2], sizes: [usize; 2], queries: Tokens, keys: Tokens) -> Self {
        Self {
            queries: Heads::random(&queries, heads[0], sizes[0], 1),
            keys: Heads::random(&keys, heads[1], sizes[0], 2),
            values: Heads::random(&keys, heads[1], sizes[1], 3),
            tokens: [queries, keys],
            causal: false,
            // Weights that differ widely show more mistakes than the default's nearly even ones.
            scale: Some(8.0 / (sizes[0] as f32).sqrt()),
            offset: 0,
        }
    }

    pub fn causal(self) -> Self {
        Self { causal: true, ..self }
    }

    fn blank<U: Float>(&self, size: usize, value: f32) -> Heads<U> {
        Heads::filled(&self.tokens[0], self.queries.shape[1], size, value)
    }

    fn call(
        &self,
        device: &Device,
        operation: impl FnOnce([TensorArg<'_, T, 4>; 3], TensorMutArg<'_, T, 4>, Options<'_>) -> Result<()>,
    ) -> Result<Results<T>> {
        let inputs = [&self.queries, &self.keys, &self.values];
        let upload = |i: usize| device.upload(&[&vec![T::NAN; self.offset][..], &inputs[i].elements].concat());
        let buffers = [upload(0)?, upload(1)?, upload(2)?];
        let slices = buffers.each_ref().map(|buffer| buffer.slice(self.offset..));
        let view = |i: usize| TensorArg::with_strides(&slices[i], inputs[i].shape, inputs[i].strides());
        let tables = [device.upload(self.tokens[0].table())?, device.upload(self.tokens[1].table())?];
        let (blank, blank_sums) = (self.blank::<T>(self.values.shape[3], UNTOUCHED), self.blank::<f32>(1, UNTOUCHED));
        let (mut out, mut sums) = (device.upload(&blank.elements)?, device.upload(&blank_sums.elements)?);
        let [entries, heads, room, _] = blank.shape;
        let options = Options {
            scale: self.scale,
            causal: self.causal,
            query_lengths: self.tokens[0].lengths(&tables[0]),
            key_lengths: self.tokens[1].lengths(&tables[1]),
            log_sum_exp: Some(TensorMutArg::new(&mut sums, [entries, room, heads])?.permute([0, 2, 1])?),
        };
        let out_view = TensorMutArg::with_strides(&mut out, blank.shape, blank.strides())?;
        operation([view(0)?, view(1)?, view(2)?], out_view, options)?;
        Ok((out.to_vec()?, sums.to_vec()?))
    }

    pub fn run(&self, device: &Device) -> Result<Results<T>> {
        self.call(device, |[q, k, v], out, options| attention(device, q, k, v, out, options))
    }

    pub fn run_with(&self, device: &Device, score: impl FnArg<fn(f32, Position) -> f32>) -> Result<Results<T>> {
        self.call(device, |[q, k, v], out, options| attention_with(device, q, k, v, out, options, score))
    }

    pub fn check(&self, device: &Device) -> Result<()> {
        self.compare(&self.run(device)?, |score, _| score);
        Ok(())
    }

    /// Asserts that the results are those of the reference, with a function on its scores.
    #[track_caller]
    pub fn compare(&self, found: &Results<T>, change: impl Fn(f64, Position) -> f64) {
        let ([_, heads, _, key_size], [_, key_heads, _, size]) = (self.queries.shape, self.values.shape);
        let scale = self.scale.map_or(1.0 / (key_size as f64).sqrt(), f64::from);
        let padding =
            if matches!(self.tokens[0], Tokens::Packed { .. }) { [UNTOUCHED; 2] } else { [0.0, f32::NEG_INFINITY] };
        let (mut out, mut sums) = (self.blank::<f64>(size, padding[0]), self.blank::<f64>(1, padding[1]));
        for (batch, (own, theirs)) in self.tokens[0].sequences().iter().zip(&self.tokens[1].sequences()).enumerate() {
            for head in 0..heads {
                let key_head = head / (heads / key_heads);
                let rows = [
                    self.queries.rows(own, head),
                    self.keys.rows(theirs, key_head),
                    self.values.rows(theirs, key_head),
                ];
                let [queries, keys, values] =
                    rows.each_ref().map(|rows| rows.iter().map(Vec::as_slice).collect::<Vec<_>>());
                let score = |query: usize, key: usize, product: f64| {
                    let distance = (query + keys.len()) as i32 - (queries.len() + key) as i32;
                    (!self.causal || distance >= 0)
                        .then(|| change(scale * product, Position { batch, head, query, key, distance }))
                };
                for (token, (row, sum)) in own.1.clone().zip(attend(&queries, &keys, &values, size, score)) {
                    out.at(own.0, head, token).copy_from_slice(&row);
                    sums.at(own.0, head, token)[0] = sum;
                }
            }
        }
        let what = format!(
            "{:?} over {:?}, {:?}, causal: {}",
            self.queries.shape, self.values.shape, self.tokens, self.causal
        );
        // Matrix instructions take weights that are rounded to the values' type.
        let rounded_weights = T::EPSILON.cast::<f64>() / 2.0;
        assert_close(&what, &found.0, &out.elements, Tolerance::rounding_to::<T>(rounded_weights + 1e-5));
        assert_close(format!("sums of {what}"), &found.1, &sums.elements, Tolerance::rounding_to::<f32>(1e-4));
    }
}
