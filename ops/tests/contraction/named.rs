//! The named operations, and the caller's code in them.

use crate::harness::{Case, Placed, fold, spread};
use biplane::{
    prelude::*,
    tensor::{Tensor, TensorArg, TensorMutArg},
};
use biplane_ops::{
    Result,
    contraction::{At, Body, Coordinates, Operation, Window, load_with, store_with},
    einsum, matmul, matvec,
};
use biplane_reference::contraction::{Nest, Steps};

fn window<const D: usize>(steps: [Steps; D]) -> Window<D> {
    let (stride, padding) = (steps.map(|each| each.stride), steps.map(|each| each.padding));
    Window::default().stride(stride).padding(padding).dilation(steps.map(|each| each.dilation))
}

fn steps(stride: usize, padding: usize, dilation: usize) -> Steps {
    Steps { stride, padding, dilation }
}

/// The reference is that of a convolution, and owes nothing to the operation's maps.
fn case(operation: Operation, reference: Nest, operands: &[&[usize]], place: fn(&[usize]) -> Placed) -> Result<Case> {
    let mut tensors: Vec<_> = operands.iter().map(|shape| place(shape)).collect();
    tensors.push(place(&operation.result_shape(operands)?));
    assert_eq!(tensors[operands.len()].shape[2..], reference.shape()[3..]);
    Ok(Case { operation, reference, tensors, is_fused: false })
}

fn conv<const D: usize>(
    shapes: [&[usize]; 2],
    groups: usize,
    steps: [Steps; D],
    place: fn(&[usize]) -> Placed,
) -> Result<Case> {
    let operation =
        if groups == 1 { Operation::conv(window(steps)) } else { Operation::grouped_conv(groups, window(steps)) };
    case(operation?, Nest::convolution(shapes[0], shapes[1], groups, &steps), &shapes, place)
}

fn pool(body: Body, image: &[usize], place: fn(&[usize]) -> Placed) -> Result<Case> {
    let steps = [steps(2, 1, 1); 2];
    case(
        Operation::pool(body, [3, 3], window(steps))?,
        Nest::pooling(fold(body), image, &[3, 3], &steps),
        &[image],
        place,
    )
}

#[test]
fn convolutions_and_poolings_are_right_with_channels_first_and_last() -> Result<()> {
    let (first, last, same) = (Placed::dense, Placed::channels_last, [steps(1, 1, 1); 2]);
    let depthwise = Nest::convolution(&[2, 16, 20, 16], &[16, 1, 3, 3], 16, &same);
    let mut depthwise =
        case(Operation::depthwise_conv(window(same))?, depthwise, &[&[2, 16, 20, 16], &[16, 3, 3]], last)?;
    depthwise.tensors[1] = Placed::dense(&[16, 3, 3]);
    let cases = [
        conv([&[2, 3, 29], &[5, 3, 4]], 1, [steps(3, 2, 2)], first)?,
        conv([&[2, 8, 9, 7], &[16, 8, 3, 3]], 1, [steps(2, 1, 1), steps(1, 2, 2)], last)?,
        conv([&[1, 2, 4, 5, 6], &[9, 2, 2, 3, 2]], 1, [steps(1, 1, 1), steps(2, 0, 1), steps(1, 1, 2)], first)?,
        conv([&[2, 6, 7, 7], &[24, 2, 3, 2]], 3, same, first)?,
        depthwise,
        pool(Body::Max, &[2, 8, 9, 9], last)?,
        pool(Body::Min, &[1, 2, 7, 6], first)?,
        pool(Body::Mean, &[1, 2, 7, 6], first)?,
        pool(Body::MeanWithoutPadding, &[2, 8, 9, 9], last)?,
    ];
    spread(cases, |device, case| case.check::<bf16>(device, &mut Ok).map(drop));
    Ok(())
}

#[test]
fn a_nan_wins_a_pooling_and_padding_never_does() {
    spread([Body::Max, Body::Min], |device, &body| {
        let (x, mut y) = (device.upload(&[-1.0, f32::NAN, 5.0, 2.0, f32::NEG_INFINITY])?, device.zeros::<f32>(3)?);
        let operation = Operation::pool(body, [2], Window::default().uneven_padding([1], [0]))?;
        operation.run(device, TensorArg::new(&x, [1, 1, 5])?, TensorMutArg::new(&mut y, [1, 1, 3])?)?;
        let last = if body == Body::Max { "2.0" } else { "-inf" };
        assert_eq!(format!("{:?}", y.to_vec()?), format!("[-1.0, NaN, {last}]"));
        Ok(())
    });
}

#[test]
fn buffers_stand_for_vectors_and_for_a_scalar() {
    spread([()], |device, ()| {
        let (x, mut y) = (device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?, device.zeros::<f32>(3)?);
        Operation::dot().run(device, (&x, &x), y.slice_mut(..1))?;
        einsum(device, "ii", TensorArg::new(&x, [2, 2])?, y.slice_mut(1..2))?;
        matvec(device, TensorArg::new(&x.slice(2..), [1, 2])?, x.slice(..2), y.slice_mut(2..))?;
        assert_eq!(y.to_vec()?, [30.0, 5.0, 11.0]);
        Ok(())
    });
}

#[test]
fn closures_dequantise_scale_and_gate() {
    spread([()], |device, ()| {
        let (weights, scales) = (device.upload(&[1_i8, -2, 3, 4, 5, -6])?, device.upload(&[0.5_f32, 2.0])?);
        let (x, gains) =
            (device.upload(&[1.0, 2.0, 3.0].map(bf16::from_f32))?, device.upload(&[1.0_f32, 10.0, 100.0])?);
        let (gate, mut y) = (device.upload(&[2.0_f32, -1.0])?, device.zeros::<f32>(2)?);
        let dequantise = fuse!([scales: &[f32] = &scales] |weight: i8, at: At| f32::from(weight) * scales[at.row]);
        let scale = fuse!([gains: &[f32] = &gains] |x: bf16, at: At| x.to_f32() * gains[at.row]);
        let gated = fuse!([gate: &[f32] = &gate] |sum: f32, at: At| sum * gate[at.offset]);
        let weights = load_with(TensorArg::new(&weights, [2, 3])?, dequantise);
        matvec(device, weights, load_with(&x, scale), store_with(&mut y, gated))?;
        assert_eq!(y.to_vec()?, [861.0, 3392.0]);
        Ok(())
    });
}

#[test]
fn a_closure_can_ask_for_its_tensor_s_own_indices() {
    spread([()], |device, ()| {
        let (ones, mut out) = (device.upload(&[1.0_f32; 6])?, device.zeros::<f32>(16)?);
        let residual = device.upload(&[10.0_f32, 20.0, 30.0, 40.0, 50.0, 60.0])?;
        let (residual, c) = (TensorArg::new(&residual, [2, 3])?, TensorMutArg::with_strides(&mut out, [2, 3], [2, 5])?);
        let add = fuse!([axes: Coordinates<2> = Coordinates::new(&c), residual: Tensor<'_, f32, 2>] |sum: f32, at: At| {
            sum + residual[axes.of(at)]
        });
        let a = TensorArg::with_strides(&ones, [2, 2], [2, 1])?;
        matmul(device, a, TensorArg::new(&ones, [2, 3])?, store_with(c, add))?;
        assert_eq!([0, 5, 10, 2, 7, 12].map(|at| out.to_vec().unwrap()[at]), [12.0, 22.0, 32.0, 42.0, 52.0, 62.0]);
        Ok(())
    });
}

#[test]
fn a_plan_serves_other_tensors_of_its_shapes_and_can_be_captured() {
    spread([()], |device, ()| {
        let (x, mut y) = (device.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0])?, device.zeros::<f32>(1)?);
        let plan = Operation::dot().plan(device, (x.slice(..4), x.slice(..4)), &mut y)?;
        let mut graph = device.capture(|stream| plan.run(stream, (x.slice(1..), x.slice(..4)), &mut y))?;
        assert_eq!(y.to_vec()?, [0.0]);
        device.replay(&mut graph)?;
        assert_eq!(y.to_vec()?, [40.0]);
        Ok(())
    });
}
