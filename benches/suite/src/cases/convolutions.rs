//! Convolutions and pooling.

use super::contractions::{Tested, expect};
use crate::{Aim, Case, Size};
use biplane::bf16;
use biplane_ops::contraction::{Body, Operation, Window};
use biplane_reference::contraction::{Fold, Nest, Steps, indices, position};
use std::array;

/// The options of PyTorch's functions, for an image of `D` axes.
#[derive(Clone, Copy)]
struct Options<const D: usize> {
    stride: [usize; D],
    padding: [usize; D],
    dilation: [usize; D],
    groups: usize,
    /// Whether every tensor has its second axis last in memory.
    channels_last: bool,
}

/// With the same stride and padding along each axis.
fn options<const D: usize>(stride: usize, padding: usize) -> Options<D> {
    Options { stride: [stride; D], padding: [padding; D], dilation: [1; D], groups: 1, channels_last: false }
}

fn last<const D: usize>(stride: usize, padding: usize) -> Options<D> {
    Options { channels_last: true, ..options(stride, padding) }
}

impl<const D: usize> Options<D> {
    fn window(self) -> Window<D> {
        Window::default().stride(self.stride).padding(self.padding).dilation(self.dilation)
    }

    fn steps(self) -> [Steps; D] {
        array::from_fn(|axis| Steps {
            stride: self.stride[axis],
            padding: self.padding[axis],
            dilation: self.dilation[axis],
        })
    }

    fn state(self, case: &mut Case) {
        for (name, values) in [("stride", self.stride), ("padding", self.padding), ("dilation", self.dilation)] {
            case.parameter(name, &values[..]);
        }
        case.parameter("channels_last", self.channels_last);
        case.note(format!("stride {}{}", self.stride[0], if self.channels_last { " channels last" } else { "" }));
    }

    /// A shape or an index in the order of memory.
    fn stored<const N: usize>(self, mut axes: [usize; N]) -> [usize; N] {
        axes[1..].rotate_left(usize::from(self.channels_last));
        axes
    }

    /// What `permute` takes to give PyTorch's order of the axes.
    fn order<const N: usize>(self) -> [usize; N] {
        let mut order = array::from_fn(|axis| axis);
        order[1..].rotate_right(usize::from(self.channels_last));
        order
    }

    /// Where memory has the element at a row-major position.
    fn place<const N: usize>(self, at: usize, shape: [usize; N]) -> usize {
        let indices = indices(at, &shape);
        position(&self.stored::<N>(array::from_fn(|axis| indices[axis])), &self.stored(shape))
    }

    /// The other way.
    fn element<const N: usize>(self, place: usize, shape: [usize; N]) -> usize {
        let indices = indices(place, &self.stored(shape));
        position(&self.order::<N>().map(|axis| indices[axis]), &shape)
    }
}

/// The reference has the groups as an axis of their own.
fn result_shape<const N: usize>(nest: &Nest) -> [usize; N] {
    let shape = nest.shape();
    array::from_fn(|axis| [shape[0], shape[1] * shape[2]].get(axis).copied().unwrap_or_else(|| shape[axis + 1]))
}

fn conv<T: Tested, const D: usize, const N: usize>(
    size: Size,
    image: [usize; N],
    filters: [usize; N],
    options: Options<D>,
) -> Case {
    let mut case = Case::new(["conv1d", "conv2d", "conv3d"][D - 1], size);
    let (nest, terms) =
        (Nest::convolution(&image, &filters, options.groups, &options.steps()), filters[1..].iter().product());
    let (x, weights) =
        (case.input::<T, N>("x", options.stored(image)), case.input::<T, N>("weights", options.stored(filters)));
    let shape: [usize; N] = result_shape(&nest);
    let y = case.output::<T, N>("y", options.stored(shape));
    case.note(format!("by {}", filters.map(|len| len.to_string()).join("x")));
    options.state(&mut case);
    case.parameter("groups", options.groups);
    case.flops(2 * terms * shape.iter().product::<usize>());
    let (window, order) = (options.window(), options.order());
    let operation =
        if options.groups == 1 { Operation::conv(window) } else { Operation::grouped_conv(options.groups, window) };
    case.call(move |stream, t| {
        let operands = (t.read(x).permute(order)?, t.read(weights).permute(order)?);
        t.contract(stream, &operation.clone()?, operands, t.write(y).permute(order)?)
    });
    expect(&mut case, y, terms, move |host, place| {
        nest.element(options.element(place, shape), |operand, at, _| {
            host.at([x, weights][operand], options.place(at, [image, filters][operand]))
        })
    });
    case
}

fn pool<T: Tested>(size: Size, body: Body, image: [usize; 4], window: [usize; 2], options: Options<2>) -> Case {
    let (name, fold) = match body {
        Body::Max => ("max_pool2d", Fold::Max),
        Body::MeanWithoutPadding => ("avg_pool2d", Fold::MeanOfInside),
        _ => ("avg_pool2d", Fold::Mean),
    };
    let (mut case, nest) = (Case::new(name, size), Nest::pooling(fold, &image, &window, &options.steps()));
    let shape: [usize; 4] = result_shape(&nest);
    let (x, y) = (case.input::<T, 4>("x", options.stored(image)), case.output::<T, 4>("y", options.stored(shape)));
    if size == Size::Edge {
        case.spoil(x);
    }
    options.state(&mut case);
    case.parameter("size", window);
    case.parameter("count_include_pad", body == Body::Mean);
    case.aims(&[Aim::LeastBytes]);
    let (operation, order) = (Operation::pool(body, window, options.window()), options.order());
    case.call(move |stream, t| operation.clone()?.run(stream, t.read(x).permute(order)?, t.write(y).permute(order)?));
    expect(&mut case, y, window[0] * window[1], move |host, place| {
        nest.element(options.element(place, shape), |_, at, _| host.at(x, options.place(at, image)))
    });
    case
}

pub(super) fn cases() -> Vec<Case> {
    use Size::{Counted, Edge, Large, Odd, Small};
    let uneven = Options { stride: [2, 3], padding: [2, 0], dilation: [3, 1], ..options(1, 0) };
    let deep = Options { stride: [1, 2, 1], padding: [1, 0, 2], dilation: [2, 1, 2], groups: 2, ..options(1, 0) };
    vec![
        // Layers of ResNet-50, ResNeXt, MobileNet, Whisper and a video network.
        conv::<bf16, 2, 4>(Large, [256, 64, 56, 56], [64, 64, 3, 3], last(1, 1)),
        conv::<bf16, 2, 4>(Large, [256, 256, 28, 28], [256, 256, 3, 3], last(2, 1)),
        conv::<bf16, 2, 4>(Large, [128, 128, 28, 28], [128, 128, 3, 3], options(1, 1)),
        conv::<bf16, 2, 4>(Large, [128, 512, 14, 14], [512, 16, 3, 3], Options { groups: 32, ..last(1, 1) }),
        conv::<bf16, 2, 4>(Large, [128, 144, 56, 56], [144, 1, 3, 3], Options { groups: 144, ..last(1, 1) }),
        conv::<bf16, 2, 4>(Large, [128, 144, 56, 56], [144, 1, 3, 3], Options { groups: 144, ..options(1, 1) }),
        conv::<bf16, 1, 3>(Large, [16, 1280, 3000], [1280, 1280, 3], options(2, 1)),
        conv::<bf16, 3, 5>(Large, [8, 64, 16, 56, 56], [128, 64, 3, 3, 3], last(1, 1)),
        conv::<bf16, 2, 4>(Odd, [64, 3, 224, 224], [64, 3, 7, 7], last(2, 3)),
        conv::<bf16, 2, 4>(Small, [1, 512, 7, 7], [512, 512, 3, 3], last(1, 1)),
        conv::<f32, 1, 3>(Edge, [2, 3, 23], [5, 3, 4], Options { dilation: [2], ..options(3, 4) }),
        conv::<f32, 2, 4>(Edge, [2, 3, 11, 10], [9, 3, 3, 2], uneven),
        conv::<bf16, 2, 4>(Edge, [2, 16, 7, 6], [16, 8, 3, 3], Options { groups: 2, ..last(1, 1) }),
        conv::<f32, 2, 4>(Edge, [1, 4, 9, 8], [8, 1, 2, 3], Options { groups: 4, ..uneven }),
        conv::<bf16, 2, 4>(Edge, [1, 8, 6, 5], [8, 1, 3, 3], Options { groups: 8, ..last(2, 3) }),
        conv::<f32, 3, 5>(Edge, [1, 4, 5, 6, 4], [10, 2, 2, 3, 2], deep),
        conv::<f32, 2, 4>(Edge, [0, 2, 4, 4], [3, 2, 3, 3], options(1, 0)),
        pool::<bf16>(Large, Body::Max, [128, 64, 112, 112], [3, 3], last(2, 1)),
        pool::<bf16>(Large, Body::Max, [128, 64, 112, 112], [3, 3], options(2, 1)),
        pool::<bf16>(Odd, Body::Mean, [256, 2048, 7, 7], [7, 7], options(1, 0)),
        pool::<bf16>(Counted, Body::Mean, [2, 64, 32, 32], [2, 2], last(2, 0)),
        pool::<f32>(Edge, Body::Max, [2, 3, 9, 8], [3, 2], Options { dilation: [2, 1], ..options(2, 1) }),
        pool::<f32>(Edge, Body::Mean, [1, 4, 7, 8], [3, 3], last(2, 1)),
        pool::<f32>(Edge, Body::MeanWithoutPadding, [2, 2, 7, 8], [3, 2], options(1, 1)),
    ]
}
