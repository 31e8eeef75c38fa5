//! Runs any einsum string, checks the result, and explains the schedule. It also classifies the loops of any maps.

use anyhow::{Context, Result, bail, ensure};
use biplane::{
    fp8::{F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz},
    mma::catalogue::Element,
    prelude::*,
};
use biplane_ops::{
    contraction::{ContractionDims, ConvolutionDims, Factor, Index, Maps, Operation, View, ViewMut},
    tune::Tuner,
};
use biplane_reference::{
    Tolerance,
    contraction::{Axis, Fold, Nest},
};
use clap::{Parser, ValueEnum};
use serde::Serialize;
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// The host checks as many of the result's elements as it can with about so many products.
const CHECKED_PRODUCTS: usize = 1 << 25;
/// Operands go to the device in pieces of so many elements.
const PIECE: usize = 1 << 20;

/// Runs an einsum string on made-up numbers, checks the result against f64 on the host, and explains the schedule.
#[derive(Parser)]
struct Options {
    /// Such as 'bmk,bkn->bmn'. With no string it runs that one.
    string: Option<String>,
    /// The size of each letter, such as b=2 m=100 k=72 n=50.
    sizes: Vec<String>,
    /// The operands' elements.
    #[arg(long = "type", value_name = "TYPE", value_enum, default_value = "f32")]
    element: Type,
    /// Tunes first, and stores the winner.
    #[arg(long)]
    tune: bool,
    /// Only prints the parts that the loops play, as JSON. For example: --dims w,r 'w*2+r' r w
    #[arg(long, num_args = 4, value_names = ["LOOPS", "MAP", "MAP", "MAP"], allow_hyphen_values = true, exclusive = true)]
    dims: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Type {
    F16,
    Bf16,
    F32,
    /// f32, of which the card may use 10 bits of the fraction.
    Tf32,
    F64,
    /// With a result of i32.
    I8,
    /// E4M3 as the card has it. With any FP8 the result is f32.
    Fp8,
    E4m3,
    E5m2,
    E4m3fnuz,
    E5m2fnuz,
}

fn dims(arguments: &[String]) -> Result<String> {
    #[derive(Serialize)]
    struct Dims {
        contraction: Option<ContractionDims>,
        convolution: Option<ConvolutionDims>,
    }
    let loops: Vec<_> = arguments[0].split(',').filter(|_| !arguments[0].is_empty()).collect();
    let maps = Maps::parse(&loops, &arguments[1..])?;
    Ok(serde_json::to_string(&Dims { contraction: maps.contraction(), convolution: maps.convolution() })?)
}

/// The size of each loop, from arguments such as `m=100`.
fn extents(maps: &Maps, sizes: &[String]) -> Result<Vec<usize>> {
    let mut extents = vec![None; maps.loops().len()];
    for argument in sizes {
        let (name, size) =
            argument.split_once('=').with_context(|| format!("expected LETTER=SIZE, not `{argument}`"))?;
        let position = maps.loops().iter().position(|own| own == name);
        let position = position.with_context(|| format!("the string has no letter `{name}`"))?;
        let size = size.parse().with_context(|| format!("`{argument}` gives no size"))?;
        ensure!(extents[position].replace(size).is_none(), "`{name}` has two sizes");
    }
    let known =
        |(extent, name): (Option<usize>, _)| extent.with_context(|| format!("`{name}` needs a size, as in {name}=64"));
    extents.into_iter().zip(maps.loops()).map(known).collect()
}

/// A number from -1 to 1 for each element of each operand.
fn made_up(operand: usize, position: usize) -> f32 {
    2.0 * fastrand::Rng::with_seed((2 * position + operand) as u64).f32() - 1.0
}

fn count(shape: &[usize]) -> Result<usize> {
    let count =
        if shape.contains(&0) { Some(0) } else { shape.iter().try_fold(1_usize, |count, &len| count.checked_mul(len)) };
    count.with_context(|| format!("a tensor of the shape {shape:?} has too many elements"))
}

struct Problem {
    device: Device,
    operation: Operation,
    extents: Vec<usize>,
    tune: bool,
}

impl Problem {
    /// Runs it with operands of `T` and a result of `O`. A sum may be off by `error` times the sum of its terms' sizes.
    fn run<T: Factor, O: Number>(&self, round: fn(f32) -> T, error: f64) -> Result<String> {
        let Self { device, operation, extents, .. } = self;
        let loops = |map: &[Index]| map.iter().filter_map(Index::as_loop).collect::<Vec<_>>();
        let shape = |map: &[Index]| loops(map).into_iter().map(|at| extents[at]).collect::<Vec<_>>();
        let (maps, mut buffers) = (operation.maps(), Vec::new());
        let mut result = device.alloc::<O>(count(&shape(maps.result()))?)?;
        for (operand, map) in maps.operands().iter().enumerate() {
            let mut buffer = device.alloc::<T>(count(&shape(map))?)?;
            for start in (0..buffer.len()).step_by(PIECE) {
                let piece = start..buffer.len().min(start + PIECE);
                let values: Vec<_> = piece.clone().map(|position| round(made_up(operand, position))).collect();
                device.write(&mut buffer.slice_mut(piece), &values)?;
            }
            buffers.push(buffer);
        }

        let view = |operand: usize| View::new(&buffers[operand], &shape(&maps.operands()[operand]));
        let (a, b, mut c) = (view(0)?, view(buffers.len() - 1)?, ViewMut::new(&mut result, &shape(maps.result()))?);
        let (tuner, has_two, mut report) = (Tuner::new(device), buffers.len() == 2, String::new());
        if self.tune {
            let tuning = if has_two {
                operation.tune(&tuner, (a, b), c.reborrow())
            } else {
                operation.tune(&tuner, a, c.reborrow())
            };
            report = format!("{}\n\n", tuning?);
        }
        let plan = if has_two {
            operation.plan(device, (a, b), c.reborrow())
        } else {
            operation.plan(device, a, c.reborrow())
        }?;
        if has_two { plan.run(device, (a, b), c) } else { plan.run(device, a, c) }?;

        let axes = |map: &Vec<Index>| loops(map).into_iter().map(|at| Axis::of_loop(at, extents[at])).collect();
        let operands = maps.operands().iter().map(axes).collect();
        let nest = Nest { extents: extents.clone(), operands, result: loops(maps.result()), fold: Fold::Sum };
        let exact = |operand, position| round(made_up(operand, position)).widen().cast::<f64>();
        let checked = check(&nest, &result.to_vec()?, &exact, error)?;
        Ok(format!(
            "{report}{plan}\n\nThe result is right: {checked} of its {} elements were checked against f64.",
            result.len()
        ))
    }
}

/// Compares some or all of the result with the reference, and says how many elements that was.
fn check<O: Number>(nest: &Nest, found: &[O], exact: &dyn Fn(usize, usize) -> f64, error: f64) -> Result<usize> {
    let products = nest.extents.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent));
    let checked = found.len().div_ceil(products.div_ceil(CHECKED_PRODUCTS).max(1));
    for turn in 0..checked {
        let element =
            if checked == found.len() { turn } else { fastrand::Rng::with_seed(turn as u64).usize(..found.len()) };
        let right = nest.element(element, |operand, position, _| exact(operand, position));
        let size = nest.element(element, |operand, position, _| exact(operand, position).abs());
        // A result of two bytes is rounded once more, and an `f16` may be subnormal.
        let rounded = Tolerance::rounding_to::<O>(error * size + 6e-8);
        let tolerance = if size_of::<O>() == 2 { rounded } else { Tolerance { absolute: error * size, relative: 0.0 } };
        if !tolerance.admits(found[element].cast(), right) {
            bail!("element {element} of the result is {}, but should be {right}", found[element]);
        }
    }
    Ok(checked)
}

fn run(mut options: Options) -> Result<String> {
    if let Some(arguments) = &options.dims {
        return dims(arguments);
    }
    if options.string.is_none() {
        options.sizes = ["b=2", "m=100", "k=72", "n=50"].map(String::from).into();
    }
    let operation = Operation::einsum(options.string.as_deref().unwrap_or("bmk,bkn->bmn"))?;
    let extents = extents(operation.maps(), &options.sizes)?;
    let operation = if options.element == Type::Tf32 { operation.with_tf32() } else { operation };
    let problem = Problem { device: Device::open()?, operation, extents, tune: options.tune };
    let has_fnuz = problem.device.target().matrix_instructions.iter().any(|row| row.elements[0] == Element::F8E4M3Fnuz);
    // Matrix instructions keep fewer bits of the products of tf32, and of the sums of FP8.
    match options.element {
        Type::F16 => problem.run::<_, f16>(f16::from_f32, 1e-5),
        Type::Bf16 => problem.run::<_, bf16>(bf16::from_f32, 1e-5),
        Type::F32 => problem.run::<_, f32>(f32::from, 1e-5),
        Type::Tf32 => problem.run::<_, f32>(f32::from, 3e-3),
        Type::F64 => problem.run::<_, f64>(f64::from, 1e-13),
        Type::I8 => problem.run::<_, i32>(|value| (128.0 * value).floor() as i8, 0.0),
        Type::Fp8 if has_fnuz => problem.run::<_, f32>(F8E4M3Fnuz::from_f32, 1e-3),
        Type::Fp8 | Type::E4m3 => problem.run::<_, f32>(F8E4M3::from_f32, 1e-3),
        Type::E5m2 => problem.run::<_, f32>(F8E5M2::from_f32, 1e-3),
        Type::E4m3fnuz => problem.run::<_, f32>(F8E4M3Fnuz::from_f32, 1e-3),
        Type::E5m2fnuz => problem.run::<_, f32>(F8E5M2Fnuz::from_f32, 1e-3),
    }
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(report) => {
            // A reader that has left, such as `head`, is no failure.
            let _ = writeln!(io::stdout(), "{report}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
