//! Elementwise closures, transposes and gathers.

use crate::{
    Aim, Case, Element,
    Size::{self, Counted, Edge, Large, Odd, Small},
};
use biplane::{Float, bf16, fuse};
use biplane_reference::Tolerance;

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let sizes = [(Large, [8192; 2]), (Odd, [4099, 5003]), (Small, [1, 4096]), (Counted, [128, 256]), (Edge, [5, 37])];
    for (size, shape) in sizes {
        cases.extend([add::<bf16>(size, shape), scale_shift_relu(size, shape), momentum_step(size, shape)]);
        cases.extend([transpose::<f32>(size, shape), embedding(size, shape)]);
    }
    for (size, shape) in [(Large, [8192; 2]), (Counted, [128, 256]), (Edge, [0, 3])] {
        cases.extend([add::<f32>(size, shape), transpose::<bf16>(size, shape)]);
    }
    for (size, side) in [(Large, 8192), (Odd, 4099), (Edge, 37)] {
        cases.extend([add_transposed(size, side), gather(size, side)]);
    }
    cases.extend([add_transposed(Counted, 128), gather(Counted, 768)]);
    cases.extend(
        [(Large, [8192; 2]), (Counted, [1024; 2]), (Edge, [5, 37])].map(|(size, shape)| add_mixed(size, shape)),
    );
    cases.extend([scale_shift_relu(Counted, [8, 5003])]);
    let heads =
        [(Large, [8, 4096, 32, 128]), (Odd, [3, 1001, 7, 80]), (Counted, [2, 32, 4, 128]), (Edge, [2, 3, 5, 7])];
    cases.extend(heads.map(|(size, shape)| permute(size, shape, [0, 2, 1, 3])));
    let images =
        [(Large, [64, 256, 64, 64]), (Odd, [33, 3, 225, 223]), (Counted, [1, 128, 16, 16]), (Edge, [2, 33, 5, 7])];
    cases.extend(images.map(|(size, shape)| permute(size, shape, [0, 2, 3, 1])));
    for (size, [images, height, width]) in [(Large, [512, 224, 224]), (Counted, [2, 32, 64])] {
        cases.push(permute(size, [images, 3, height, width], [0, 2, 3, 1]));
        cases.push(permute(size, [images, height, width, 3], [0, 3, 1, 2]));
    }
    cases
}

fn add<T: Element + Float>(size: Size, shape: [usize; 2]) -> Case {
    let mut case = Case::new("add", size);
    let (x, other) = (case.input::<T, 2>("x", shape), case.input::<T, 2>("other", shape));
    let y = case.output::<T, 2>("y", shape);
    if size == Edge {
        case.spoil(x);
    }
    case.aims(Aim::STREAMING);
    case.call(move |stream, t| {
        biplane_ops::elementwise(stream, t.write(y), (t.read(x), t.read(other)), fuse!(|(a, b): (T, T)| a + b))
    });
    case.expect(y, Tolerance::rounding_to::<T>(0.0), 1, move |host, at| vec![host.at(x, at) + host.at(other, at)]);
    case
}

/// An `f32` residual stream takes a layer's result.
fn add_mixed(size: Size, shape: [usize; 2]) -> Case {
    let mut case = Case::new("add", size);
    let (x, other) = (case.input::<f32, 2>("x", shape), case.input::<bf16, 2>("other", shape));
    let y = case.output::<f32, 2>("y", shape);
    case.note("with bf16");
    case.aims(Aim::STREAMING);
    case.call(move |stream, t| {
        let f = fuse!(|(a, b): (f32, bf16)| a + b.to_f32());
        biplane_ops::elementwise(stream, t.write(y), (t.read(x), t.read(other)), f)
    });
    case.expect(y, Tolerance::rounding_to::<f32>(0.0), 1, move |host, at| vec![host.at(x, at) + host.at(other, at)]);
    case
}

/// A scale for each column and a shift for each row, a residual, and an activation.
fn scale_shift_relu(size: Size, shape @ [rows, columns]: [usize; 2]) -> Case {
    let mut case = Case::new("scale_shift_relu", size);
    let (x, residual) = (case.input::<bf16, 2>("x", shape), case.input::<bf16, 2>("residual", shape));
    let (scale, shift) = (case.input::<bf16, 1>("scale", [columns]), case.input::<bf16, 2>("shift", [rows, 1]));
    let y = case.output::<bf16, 2>("y", shape);
    if size == Edge {
        case.spoil(x);
    }
    case.cached(scale);
    case.cached(shift);
    case.aims(Aim::STREAMING);
    case.aims(&[Aim::FusedChain]);
    case.call(move |stream, t| {
        let f = fuse!(|(x, scale, shift, residual): (bf16, bf16, bf16, bf16)| {
            let sum = x.to_f32() * scale.to_f32() + shift.to_f32() + residual.to_f32();
            bf16::from_f32(if sum < 0.0 { 0.0 } else { sum })
        });
        biplane_ops::elementwise(stream, t.write(y), (t.read(x), t.read(scale), t.read(shift), t.read(residual)), f)
    });
    case.expect(y, Tolerance::rounding_to::<bf16>(1e-6), 1, move |host, at| {
        let sum = host.at(x, at) * host.at(scale, at % columns) + host.at(shift, at / columns) + host.at(residual, at);
        vec![if sum < 0.0 { 0.0 } else { sum }]
    });
    case
}

/// Two tensors change in place.
fn momentum_step(size: Size, shape: [usize; 2]) -> Case {
    let (mut case, rate, momentum) = (Case::new("momentum_step", size), 0.125, 0.875);
    let [weights, speeds, gradients] = ["weights", "speeds", "gradients"].map(|name| case.input::<f32, 2>(name, shape));
    case.parameter("rate", rate);
    case.parameter("momentum", momentum);
    case.aims(Aim::STREAMING);
    case.call(move |stream, t| {
        let step = fuse!([rate: f32, momentum: f32] |(weight, speed): (f32, f32), gradient: f32| {
            let speed = momentum * speed + gradient;
            (weight - rate * speed, speed)
        });
        biplane_ops::update(stream, (t.write(weights), t.write(speeds)), t.read(gradients), step)
    });
    let speed = move |host: &crate::Host, at| f64::from(momentum) * host.at(speeds, at) + host.at(gradients, at);
    let tolerance = Tolerance::rounding_to::<f32>(1e-6);
    case.expect(weights, tolerance, 1, move |host, at| vec![host.at(weights, at) - f64::from(rate) * speed(host, at)]);
    case.expect(speeds, tolerance, 1, move |host, at| vec![speed(host, at)]);
    case
}

fn add_transposed(size: Size, side: usize) -> Case {
    let mut case = Case::new("add_transposed", size);
    let (x, other) = (case.input::<f32, 2>("x", [side; 2]), case.input::<f32, 2>("other", [side; 2]));
    let y = case.output::<f32, 2>("y", [side; 2]);
    case.aims(Aim::STREAMING);
    case.call(move |stream, t| {
        let inputs = (t.read(x), t.read(other).permute([1, 0])?);
        biplane_ops::elementwise(stream, t.write(y), inputs, fuse!(|(a, b): (f32, f32)| a + b))
    });
    case.expect(y, Tolerance::rounding_to::<f32>(0.0), 1, move |host, at| {
        vec![host.at(x, at) + host.at(other, at % side * side + at / side)]
    });
    case
}

fn transpose<T: Element>(size: Size, [rows, columns]: [usize; 2]) -> Case {
    let mut case = Case::new("transpose", size);
    let (x, y) = (case.input::<T, 2>("x", [rows, columns]), case.output::<T, 2>("y", [columns, rows]));
    case.aims(Aim::STREAMING);
    case.call(move |stream, t| biplane_ops::transpose(stream, t.write(y), t.read(x)));
    case.expect(y, Tolerance::EXACT, 1, move |host, at| vec![host.at(x, at % rows * columns + at / rows)]);
    case
}

fn permute(size: Size, shape: [usize; 4], axes: [usize; 4]) -> Case {
    let mut case = Case::new("permute", size);
    let (x, y) = (case.input::<bf16, 4>("x", shape), case.output::<bf16, 4>("y", axes.map(|axis| shape[axis])));
    case.parameter("axes", axes);
    case.note(format!("axes {}", axes.map(|axis| axis.to_string()).concat()));
    case.aims(Aim::STREAMING);
    case.call(move |stream, t| biplane_ops::permute(stream, t.write(y), t.read(x), axes));
    let [from, to] = [shape, y.shape].map(biplane_reference::primitives::dense);
    case.expect(y, Tolerance::EXACT, 1, move |host, at| {
        vec![host.at(x, (0..4).map(|axis| at / to[axis] % y.shape[axis] * from[axes[axis]]).sum())]
    });
    case
}

fn embedding(size: Size, [tokens, width]: [usize; 2]) -> Case {
    let (mut case, words) = (Case::new("embedding", size), 4 * tokens + 3);
    let table = case.input::<bf16, 2>("table", [words, width]);
    let ids = case.input_with::<i64, 1>("ids", [tokens], move |_, random| random * words as f64);
    let y = case.output::<bf16, 2>("y", [tokens, width]);
    case.cached(ids);
    case.bytes(tokens * (2 * size_of::<bf16>() * width + size_of::<i64>()));
    case.aims(Aim::STREAMING);
    case.call(move |stream, t| biplane_ops::embedding(stream, t.write(y), t.read(table), t.buffer(ids)));
    case.expect(y, Tolerance::EXACT, width, move |host, row| host.piece(table, width, host.at(ids, row) as usize));
    case
}

fn gather(size: Size, side: usize) -> Case {
    let mut case = Case::new("gather", size);
    let x = case.input::<f32, 2>("x", [side; 2]);
    let indices = case.input_with::<i64, 2>("indices", [side; 2], move |_, random| random * side as f64);
    let y = case.output::<f32, 2>("y", [side; 2]);
    // The indices scatter its reads within a row, which stays in the cache.
    case.cached(x);
    case.aims(&[Aim::Compilers, Aim::LeastBytes]);
    case.call(move |stream, t| biplane_ops::gather(stream, t.write(y), t.read(x), 1, t.read(indices)));
    case.expect(y, Tolerance::EXACT, 1, move |host, at| {
        vec![host.at(x, at / side * side + host.at(indices, at) as usize)]
    });
    case
}
