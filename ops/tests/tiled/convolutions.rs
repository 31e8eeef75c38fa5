//! Convolutions, as implicit products and unfolded.

use crate::cases::{Case, matmul, small, takes};
use biplane::Feature;
use biplane_conformance::try_each_device;
use biplane_ops::{
    Error,
    tiled::{Config, Instruction, Loop, Problem, Side, Window},
};

/// Two 9×8 images under 3×2 filters, with strides of 2 and 1, dilations of 1 and 2, and padding of 1 and 2.
pub fn convolution(channels: usize, filters: usize, channels_last: bool) -> Case {
    let ([height, width], [rows, columns], taps) = ([9, 8], [5, 10], 6);
    // The strides of the channel, the row and the column.
    let strides = |channels: usize, height: usize, width: usize| {
        if channels_last { [1, width * channels, channels] } else { [height * width, width, 1] }
    };
    let (image, filter, result) =
        (strides(channels, height, width), strides(channels, 3, 2), strides(filters, rows, columns));
    let step = |extent, strides| Loop { extent, strides };
    let window = |position, stride, dilation, padding, size| Window {
        side: Side::Left,
        output: position,
        filter: position,
        stride,
        dilation,
        padding,
        size,
        step: image[position],
    };
    let problem = Problem {
        m: vec![
            step(2, [channels * height * width, 0, filters * rows * columns]),
            step(rows, [2 * image[1], 0, result[1]]),
            step(columns, [image[2], 0, result[2]]),
        ],
        n: vec![step(filters, [0, channels * taps, result[0]])],
        k: vec![
            step(channels, [image[0], filter[0], 0]),
            step(3, [image[1], filter[1], 0]),
            step(2, [2 * image[2], filter[2], 0]),
        ],
        windows: vec![window(1, 2, 1, 1, height), window(2, 1, 2, 2, width)],
        ..Problem::default()
    };
    Case { problem, ..matmul([1; 3], "NNN", 0) }
}

/// The same result, with the image as the right factor.
fn swapped(mut case: Case) -> Case {
    let problem = &mut case.problem;
    std::mem::swap(&mut problem.m, &mut problem.n);
    [&mut problem.m, &mut problem.n, &mut problem.k].into_iter().flatten().for_each(|own| own.strides.swap(0, 1));
    problem.windows.iter_mut().for_each(|window| window.side = Side::Right);
    case
}

#[test]
fn padding_stride_and_dilation() {
    let cases = [
        (convolution(24, 40, true), true),
        (convolution(13, 7, false), true),
        (swapped(convolution(13, 24, false)), false),
        (convolution(3, 16, true), false),
        (swapped(convolution(24, 40, true)), true),
        // So long a slice takes the kernel with 64-bit indices.
        (Case { spare: 1 << 30, ..convolution(24, 40, true) }, true),
    ];
    try_each_device(|device| {
        for (_, (case, implicit_gemm)) in cases.iter().enumerate().filter(|(index, _)| takes(device, *index)) {
            case.check(device, &|task| Config { implicit_gemm: *implicit_gemm, ..small(device, task) })?;
        }
        Ok::<(), Error>(())
    });
}

#[test]
fn channels_are_put_last_and_padded_first() {
    let cases = [
        convolution(24, 40, false),
        swapped(convolution(8, 7, false)),
        convolution(3, 16, true),
        swapped(convolution(13, 7, false)),
    ];
    try_each_device(|device| {
        for (_, case) in cases.iter().enumerate().filter(|(index, _)| takes(device, *index)) {
            case.check(device, &|task| Config { channels_last: true, ..small(device, task) })?;
        }
        Ok::<(), Error>(())
    });
}

#[test]
fn a_producer_gathers_images_and_unaligned_rows() {
    // So wide a window takes a test for each axis.
    let mut wide = convolution(8, 40, true);
    (wide.problem.windows[1].dilation, wide.problem.windows[1].padding) = (11, 7);
    wide.problem.k[2].strides[0] = 11 * 8;
    let cases = [
        (convolution(24, 136, true), 1, 1, 2),
        (swapped(convolution(24, 136, true)), 1, 2, 1),
        (wide, 1, 1, 1),
        (matmul([136, 70, 202], "NNN", 0), 1, 2, 1),
        // Two groups whose threads store the result, with more steps than stages.
        (matmul([136, 35, 394], "NTN", 0), 2, 1, 1),
    ];
    try_each_device(|device| {
        if !device.target().has(Feature::GroupProducts) {
            println!("skipped: no warpgroups");
            return Ok(());
        }
        for &(ref case, groups, teams, cluster) in &cases {
            case.check(device, &|task| {
                let (instruction, tile, planes) = (Instruction::Warpgroup, [64 * groups, 32, 64], [4 * groups, 1]);
                let config = Config { instruction, tile, planes, teams, cluster, stages: 5, ..small(device, task) };
                let said = task.explain(device.properties(), &config).unwrap();
                assert!(said.contains("feeds the others") && said.contains("asynchronous copies"), "{said}");
                config
            })?;
        }
        Ok::<(), Error>(())
    });
}
