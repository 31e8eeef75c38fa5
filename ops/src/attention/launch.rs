//! Checks a call, and queues its kernels.

use super::{
    Lengths, MAX_HEAD, Options, Position,
    decode::attention_decode,
    parts::{Shelf, attention_merge},
    plan::{Plan, Shape, choose},
    work::{OutputsArg, ProblemArg, SpansArg},
};
use crate::{Error, Result, expect_shape};
use biplane::{
    Float, FnArg, Grid, Slice, Stream,
    block::SharedSlice,
    tensor::{TensorArg, TensorMutArg},
};

const OPERATION: &str = "attention";
/// Kernels count tokens, rows and blocks in 32 bits, with room to round them up.
const MAX_COUNT: usize = 1 << 30;
const MERGE_THREADS: usize = 256;

fn refuse<T>(problem: String) -> Result<T> {
    Err(Error::Argument { operation: OPERATION, problem })
}

fn count(what: &str, factors: &[usize]) -> Result<usize> {
    let count = factors.iter().fold(1, |count: usize, &factor| count.saturating_mul(factor));
    if count > MAX_COUNT {
        refuse(format!("there are {count} {what}, but the limit is {MAX_COUNT}"))
    } else {
        Ok(count)
    }
}

impl<'a> Lengths<'a> {
    /// How many sequences a tensor holds, and the most tokens of one.
    fn measure(self, name: &'static str, [entries, heads, tokens, size]: [usize; 4]) -> Result<(usize, usize)> {
        count("tokens", &[tokens])?;
        match self {
            Self::Full => Ok((entries, tokens)),
            Self::Padded(lengths) if lengths.len() == entries => Ok((entries, tokens)),
            Self::Padded(lengths) => {
                refuse(format!("`{name}` has {entries} sequences, but there are {} lengths", lengths.len()))
            }
            Self::Packed { starts, .. } if starts.is_empty() => {
                refuse(format!("packed `{name}` need a start for each sequence, and one more for the end"))
            }
            Self::Packed { starts, longest } => {
                expect_shape(OPERATION, name, &[entries, heads, tokens, size], &[1, heads, tokens, size])?;
                Ok((starts.len() - 1, longest.min(tokens)))
            }
        }
    }

    fn spans(self, none: Slice<'a, u32>, longest: usize, tokens: usize) -> SpansArg<'a> {
        let (table, packed) = match self {
            Self::Full => (none, false),
            Self::Padded(lengths) => (lengths, false),
            Self::Packed { starts, .. } => (starts, true),
        };
        SpansArg { table, packed, longest: longest as u32, tokens: tokens as u32 }
    }
}

fn measure(
    [queries, keys, values, out]: [[usize; 4]; 4],
    element_bytes: usize,
    options: &Options<'_>,
) -> Result<Shape> {
    let ([entries, heads, tokens, key_size], [key_entries, groups, key_tokens, _]) = (queries, keys);
    let value_size = values[3];
    expect_shape(OPERATION, "keys", &keys, &[key_entries, groups, key_tokens, key_size])?;
    expect_shape(OPERATION, "values", &values, &[key_entries, groups, key_tokens, value_size])?;
    expect_shape(OPERATION, "out", &out, &[entries, heads, tokens, value_size])?;
    if let Some(log_sum_exp) = &options.log_sum_exp {
        expect_shape(OPERATION, "log_sum_exp", &log_sum_exp.shape(), &[entries, heads, tokens])?;
    }
    let (sequences, longest) = options.query_lengths.measure("queries", queries)?;
    let (key_sequences, longest_keys) = options.key_lengths.measure("keys", keys)?;
    if sequences != key_sequences {
        return refuse(format!("there are {sequences} sequences of queries, but {key_sequences} of keys"));
    } else if !heads.is_multiple_of(groups) {
        return refuse(format!("{groups} heads of keys cannot each serve the same number of {heads} heads of queries"));
    } else if key_size.max(value_size) > MAX_HEAD {
        return refuse(format!("a head has {} elements, but the limit is {MAX_HEAD}", key_size.max(value_size)));
    }
    let group = count("heads", &[heads])? / groups.max(1);
    count("queries for one head of keys", &[group, longest])?;
    Ok(Shape { sequences, groups, group, queries: longest, keys: longest_keys, key_size, value_size, element_bytes })
}

/// At least so many blocks, on two axes if one is too short.
fn grid(blocks: usize, threads: usize) -> Grid {
    let layers = blocks.div_ceil(1 << 22);
    Grid::new([blocks.div_ceil(layers), layers], threads)
}

pub fn queue<T: Float>(
    stream: &Stream,
    [queries, keys, values]: [TensorArg<'_, T, 4>; 3],
    mut out: TensorMutArg<'_, T, 4>,
    mut options: Options<'_>,
    score: impl FnArg<fn(f32, Position) -> f32>,
) -> Result<()> {
    const { assert!(size_of::<T>() <= 4, "attention sums in `f32`, so it takes `f32`, `f16` and `bf16`") };
    let shape = measure([queries.shape(), keys.shape(), values.shape(), out.shape()], size_of::<T>(), &options)?;
    if [shape.sequences, shape.group, shape.queries].contains(&0) {
        return Ok(());
    }
    let device = stream.device();
    let Plan { tiling, threads, tiles, splits } = choose(&shape, device.properties());
    let blocks = count("tiles of queries", &[shape.sequences, shape.groups, tiles, splits])?;
    let scale = options.scale.unwrap_or((shape.key_size.max(1) as f64).sqrt().recip() as f32);

    let (no_table, mut no_sums) = (stream.alloc(0)?, stream.alloc(0)?);
    let problem = || ProblemArg {
        queries: options.query_lengths.spans(no_table.slice(..), shape.queries, queries.shape()[2]),
        keys: options.key_lengths.spans(no_table.slice(..), shape.keys, keys.shape()[2]),
        causal: options.causal,
        sequences: shape.sequences as u32,
        groups: shape.groups as u32,
        group: shape.group as u32,
        tiles: tiles as u32,
        splits: splits as u32,
    };
    let mut log_sum_exp = match &mut options.log_sum_exp {
        Some(wanted) => wanted.reborrow(),
        None => TensorMutArg::new(&mut no_sums, [0; 3])?,
    };
    let mut parts = stream.alloc(if splits > 1 { Shelf::of_splits(blocks, tiling).size() } else { 0 })?;
    let shared = |threads: usize, rows: usize| {
        SharedSlice::new(Shelf::of_planes(threads / device.plane_width(), rows, tiling.columns).size())
    };

    let outputs = OutputsArg { out: out.reborrow(), log_sum_exp: log_sum_exp.reborrow() };
    let planes = shared(threads, tiling.rows);
    let call = attention_decode(problem(), queries, keys, values, outputs, &mut parts, planes, scale, tiling, score);
    stream.launch(grid(blocks, threads), call)?;
    if splits > 1 {
        let outputs = OutputsArg { out: out.reborrow(), log_sum_exp };
        let call = attention_merge(problem(), &parts, outputs, shared(MERGE_THREADS, 1), tiling);
        stream.launch(grid(blocks / splits * tiling.rows, MERGE_THREADS), call)?;
    }
    Ok(())
}
