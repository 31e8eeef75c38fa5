//! Rotary embeddings.

use crate::{Aim, Case, Element, Size};
use biplane::{Float, bf16};
use biplane_ops::{self as ops, Rope};
use biplane_reference::{Tolerance, rows as reference};

pub(super) fn cases() -> Vec<Case> {
    let shapes = [
        (Size::Large, [32_768, 32, 128]),
        (Size::Odd, [4099, 7, 90]),
        (Size::Small, [1, 32, 128]),
        (Size::Counted, [8, 32, 128]),
        (Size::Edge, [3, 2, 16]),
    ];
    let mut cases = vec![rope::<f32>(Size::Edge, [0, 2, 6], false), rope::<f32>(Size::Edge, [3, 2, 6], true)];
    for (size, shape) in shapes {
        cases.extend([false, true].map(|interleaved| rope::<bf16>(size, shape, interleaved)));
    }
    cases
}

fn rope<T: Element + Float>(size: Size, shape @ [tokens, heads, len]: [usize; 3], interleaved: bool) -> Case {
    let mut case = Case::new("rope", size);
    let x = case.input::<T, 3>("x", shape);
    let usual = ops::rope_frequencies(len, 1e4);
    let frequencies = case.input_with::<f32, 1>("frequencies", [len / 2], move |pair, _| usual[pair].into());
    let positions = case.input_with::<u32, 1>("positions", [tokens], |_, random| random * 131_072.0);
    let y = case.output::<T, 3>("y", shape);
    if size == Size::Edge {
        case.spoil(x);
    }
    case.note(if interleaved { "interleaved" } else { "half-split" });
    case.parameter("interleaved", interleaved);
    case.cached(frequencies);
    case.cached(positions);
    case.aims(Aim::STREAMING);
    case.call(move |stream, t| {
        let how = Rope::new(t.buffer(frequencies), t.buffer(positions));
        ops::rope(stream, t.read(x), t.write(y), if interleaved { how.interleaved() } else { how })
    });
    case.expect(y, Tolerance::rounding_to::<T>(3e-6), len, move |host, head| {
        let position = host.at(positions, head / heads);
        reference::rope(&host.piece(x, len, head), position, &host.all(frequencies), interleaved)
    });
    case
}
