//! Checks a call, and queues its kernels.

use super::{
    Lengths, MAX_HEAD, Options, Position,
    decode::attention_decode,
    flash::attention_flash,
    hopper::attention_hopper,
    parts::{Shelf, attention_merge},
    plan::{Form, Plan, Shape, choose, plainest},
    work::{MAX_COUNT, OutputsArg, ProblemArg, SpansArg},
};
use crate::{
    Error, Result, expect_shape,
    fallback::{Choice, or_plainest},
    launch::grid,
};
use biplane::{
    Float, FnArg, Slice, Stream,
    block::SharedSlice,
    tensor::{TensorArg, TensorMutArg},
};

const OPERATION: &str = "attention";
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

fn measure<T>([queries, keys, values, out]: [[usize; 4]; 4], options: &Options<'_>, unchanged: bool) -> Result<Shape> {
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
    } else if let Some(size) = [key_size, value_size].into_iter().find(|size| !(1..=MAX_HEAD).contains(size)) {
        return refuse(format!("a head must have 1 to {MAX_HEAD} elements, not {size}"));
    }
    let group = count("heads", &[heads])? / groups.max(1);
    count("queries for one head of keys", &[group, longest])?;
    Ok(Shape {
        sequences,
        groups,
        group,
        queries: longest,
        keys: longest_keys,
        sizes: [key_size, value_size],
        element_bytes: size_of::<T>(),
        plain: unchanged && options.scale.is_none_or(|scale| scale > 0.0),
        causal: options.causal,
        ragged: !matches!((options.query_lengths, options.key_lengths), (Lengths::Full, Lengths::Full)),
    })
}

pub fn queue<T: Float>(
    stream: &Stream,
    [queries, keys, values]: [TensorArg<'_, T, 4>; 3],
    mut out: TensorMutArg<'_, T, 4>,
    mut options: Options<'_>,
    unchanged: bool,
    mut score: impl FnArg<fn(f32, Position) -> f32>,
) -> Result<()> {
    const { assert!(size_of::<T>() <= 4, "attention sums in `f32`, so it takes `f32`, `f16` and `bf16`") };
    let shape = measure::<T>([queries.shape(), keys.shape(), values.shape(), out.shape()], &options, unchanged)?;
    if [shape.sequences, shape.group, shape.queries].contains(&0) {
        return Ok(());
    }
    let device = stream.device();
    let mapped = [queries, keys, values].map(|tensor| tensor.mappable());
    let mappable = mapped.iter().all(Option::is_some);
    let inputs = [mapped[0].unwrap_or(queries), mapped[1].unwrap_or(keys), mapped[2].unwrap_or(values)];
    or_plainest(stream, |choice| {
        let card = device.properties();
        let plan = if choice == Choice::Best { choose::<T>(&shape, mappable, card) } else { plainest(&shape, card) };
        launch(stream, (&shape, plan), inputs, out.reborrow(), &mut options, score.reborrow())
    })
}

fn launch<T: Float>(
    stream: &Stream,
    (shape, Plan { form, tiling, threads, problems, tiles, splits, rows }): (&Shape, Plan),
    [q, k, v]: [TensorArg<'_, T, 4>; 3],
    mut out: TensorMutArg<'_, T, 4>,
    options: &mut Options<'_>,
    score: impl FnArg<fn(f32, Position) -> f32>,
) -> Result<()> {
    let all_tiles = count("tiles of queries", &[shape.sequences, problems, tiles])?;
    let scale = options.scale.unwrap_or((shape.sizes[0] as f64).sqrt().recip() as f32);
    let (plain, width) = (shape.plain, stream.device().plane_width());

    let (no_table, mut no_sums) = (stream.alloc(0)?, stream.alloc(0)?);
    let problem = || ProblemArg {
        queries: options.query_lengths.spans(no_table.slice(..), shape.queries, q.shape()[2]),
        keys: options.key_lengths.spans(no_table.slice(..), shape.keys, k.shape()[2]),
        causal: options.causal,
        sequences: shape.sequences as u32,
        problems: problems as u32,
        group: shape.group as u32,
        tiles: tiles as u32,
        splits: splits as u32,
        rows: rows as u32,
    };
    let mut log_sum_exp = match &mut options.log_sum_exp {
        Some(wanted) => wanted.reborrow(),
        None => TensorMutArg::new(&mut no_sums, [0; 3])?,
    };
    let shelf = Shelf::of_splits(if splits > 1 { all_tiles * splits * rows } else { 0 }, tiling.columns);
    let mut parts = stream.alloc(shelf.size())?;
    let shared =
        |threads: usize, rows: usize| SharedSlice::new(Shelf::of_planes(threads / width, rows, tiling.columns).size());

    let outputs = OutputsArg { out: out.reborrow(), log_sum_exp: log_sum_exp.reborrow() };
    let (blocks, call) = match form {
        // The constant spares rustc the kernels that no call with this type can choose.
        Form::Flash(lacks) if const { size_of::<T>() == 2 } => (
            all_tiles * splits,
            attention_flash(problem(), q, k, v, outputs, &mut parts, scale, tiling, plain, lacks, score),
        ),
        Form::Hopper { blocks, cluster, order } if const { size_of::<T>() == 2 } => {
            (blocks, attention_hopper(problem(), q, k, v, outputs, scale, order, tiling, plain, cluster, score))
        }
        _ => {
            let shared = shared(threads, tiling.rows);
            (
                all_tiles * splits,
                attention_decode(problem(), q, k, v, outputs, &mut parts, shared, scale, tiling, score),
            )
        }
    };
    stream.launch(grid(blocks, threads), call)?;
    if splits > 1 {
        let outputs = OutputsArg { out: out.reborrow(), log_sum_exp };
        let call = attention_merge(problem(), &parts, outputs, shared(MERGE_THREADS, 1), tiling);
        stream.launch(grid(all_tiles * rows, MERGE_THREADS), call)?;
    }
    Ok(())
}
