//! Sizes, layouts, types, closures and configurations.

use crate::cases::{Case, Functions, matmul, small, takes};
use biplane::{
    Feature,
    fp8::{F8E4M3, F8E4M3Fnuz, F8E5M2},
    prelude::*,
};
use biplane_conformance::try_each_device;
use biplane_ops::{
    Error,
    tiled::{self, At, Config, Instruction, Loop, Operand, Order, Output},
};

#[test]
fn any_size_and_layout() {
    let unaligned = Case { starts: [1, 3, 5], ..matmul([40, 24, 72], "NTN", 0) };
    let cases = [
        matmul([136, 72, 200], "NTN", 0),
        matmul([72, 40, 136], "NNN", 8),
        matmul([72, 40, 136], "TNT", 0),
        matmul([72, 40, 24], "TTN", 0),
        matmul([67, 37, 131], "NNN", 0),
        matmul([67, 37, 131], "TTT", 3),
        matmul([67, 35, 131], "NTN", 5),
        matmul([1, 1, 1], "NNN", 0),
        matmul([5, 3, 0], "NNN", 0),
        matmul([0, 3, 5], "NNN", 0),
        unaligned,
    ];
    try_each_device(|device| {
        let own = cases.iter().enumerate().filter(|(index, _)| takes(device, *index));
        own.into_iter().try_for_each(|(_, case)| case.check(device, &|task| small(device, task)))
    });
}

#[test]
fn batches_and_groups_of_loops() {
    let step = |extent, strides| Loop { extent, strides };
    let mut shared_right = matmul([24, 40, 72], "NTN", 0);
    shared_right.problem.batch = vec![step(2, [3 * 24 * 72, 0, 3 * 24 * 40]), step(3, [24 * 72, 0, 24 * 40])];
    // No two loops merge, and they lie in another order in each operand.
    let mut tangled = matmul([1, 1, 1], "NNN", 0);
    tangled.problem.batch = vec![step(2, [8, 5000, 3000]), step(3, [4000, 1500, 8])];
    tangled.problem.m = vec![step(5, [16, 0, 24]), step(7, [480, 0, 360])];
    tangled.problem.n = vec![step(8, [0, 40, 1]), step(3, [0, 400, 120])];
    tangled.problem.k = vec![step(8, [1, 5, 0]), step(5, [80, 1, 0])];
    try_each_device(|device| {
        for (index, (case, split_k, implicit_gemm)) in
            [(&shared_right, 2, true), (&tangled, 1, true), (&tangled, 2, false)].into_iter().enumerate()
        {
            if takes(device, index) {
                case.check(device, &|task| Config { split_k, implicit_gemm, ..small(device, task) })?;
            }
        }
        Ok::<(), Error>(())
    });
}

#[test]
fn every_element_type() {
    try_each_device(|device| {
        let (pick, mut case) = (&|task: &_| small(device, task), matmul([48, 48, 144], "NNN", 0));
        if takes(device, 0) {
            case.check_plain::<f32, f32, f32>(device, (|x| x as f32, |x| x as f32), pick)?;
            case.check_plain::<i8, i8, i32>(device, (|x| x as i8, |x| x as i8), pick)?;
        }
        if takes(device, 1) {
            case.check_plain::<f64, f64, f64>(device, (|x| x, |x| x), pick)?;
            case.check_plain::<F8E4M3, F8E5M2, f32>(
                device,
                (|x| F8E4M3::from_f32(x as f32), |x| F8E5M2::from_f32(x as f32)),
                pick,
            )?;
        }
        if takes(device, 2) {
            let convert: fn(f64) -> _ = |x| F8E4M3Fnuz::from_f32(x as f32);
            case.check_plain::<F8E4M3Fnuz, F8E4M3Fnuz, f32>(device, (convert, convert), pick)?;
            case.problem.tf32 = true;
            case.check_plain::<f32, f32, f32>(device, (|x| x as f32, |x| x as f32), pick)?;
        }
        Ok::<(), Error>(())
    });
}

#[test]
fn f32_keeps_all_its_bits() {
    try_each_device(|device| {
        // The choice is what could go wrong, and only these targets have tf32.
        if !device.target().matrix_instructions.iter().any(|row| row.elements[0] == mma::catalogue::Element::TF32) {
            println!("skipped: no tf32");
            return Ok(());
        }
        let fine = 1.0 + f32::EPSILON;
        let (left, right, mut result) =
            (device.upload(&[fine; 16 * 4])?, device.upload(&[0.25_f32; 4 * 16])?, device.zeros(16 * 16)?);
        let problem = matmul([16, 16, 1], "NTN", 0).problem;
        tiled::contract(
            device,
            &problem,
            tiled::operand(&left),
            tiled::operand(&right),
            tiled::output::<f32, f32>(&mut result),
        )?;
        assert_eq!(result.to_vec()?, [fine / 4.0; 16 * 16]);
        Ok::<(), Error>(())
    });
}

/// The left factor's closure sees all of its place, the right one is dequantised, and the result gets a bias and a residual.
#[test]
fn closures_see_each_elements_place() {
    const FUNCTIONS: Functions = Functions {
        factors: [
            |x, at| x + ((at.batch + at.row + 2 * at.column + at.offset) % 3) as f64,
            |x, at| x * (at.row % 3) as f64 - (at.column % 2) as f64,
        ],
        result: |sum, at| (sum + (at.column % 3) as f64 + (at.offset % 3) as f64).max((at.row + at.batch) as f64),
    };
    let mut batched = matmul([72, 40, 80], "NNN", 0);
    batched.problem.batch = vec![Loop { extent: 2, strides: [72 * 80, 80 * 40, 72 * 40] }];
    let cases = [(batched.clone(), 1, true), (matmul([35, 19, 70], "TTT", 1), 2, true), (batched, 1, false)];
    try_each_device(|device| {
        for (_, (case, split_k, implicit_gemm)) in cases
            .iter()
            .enumerate()
            .filter(|(index, _)| takes(device, *index) || device.target().has(Feature::GroupProducts) && *index == 2)
        {
            let ([_, _, n, k], (split_k, implicit_gemm)) = (case.problem.sizes(), (*split_k, *implicit_gemm));
            // Tables of just the right lengths, so that a call for a place that does not exist faults.
            let table = |len: usize| device.upload(&(0..len).map(|at| (at % 3) as f32).collect::<Vec<_>>());
            case.check_with::<f16, i8, f32>(device, (f16::from_f64, |x| x as i8), &FUNCTIONS, |left, right, mut result| {
                let (scales, bias, residual) = (table(k)?, table(n)?, table(result.len())?);
                let shift = fuse!(|x: f16, at: At| x + ((at.batch + at.row + 2 * at.column + at.offset) % 3).cast::<f16>());
                let scale = fuse!([scales: &[f32] = &scales] |x: i8, at: At| f16::from_f32(x as f32 * scales[at.row] - (at.column % 2) as f32));
                let finish = fuse!([bias: &[f32] = &bias, residual: &[f32] = &residual] |sum: f32, at: At| {
                    (sum + bias[at.column] + residual[at.offset]).max((at.row + at.batch) as f32)
                });
                let (left, right, result) = (Operand::fused(&left, shift), Operand::fused(&right, scale), Output::fused(&mut result, finish));
                case.run(device, left, right, result, &|task| Config { split_k, implicit_gemm, ..small(device, task) })
            })?;
        }
        Ok::<(), Error>(())
    });
}

#[test]
fn each_option_keeps_the_result() {
    let changes: [fn(&mut Config); 6] = [
        |config| (config.prefetch, config.stages, config.order) = (false, 1, Order::Plain),
        |config| (config.stages, config.order) = (1, Order::Transposed),
        |config| (config.stages, config.avoid_bank_conflicts) = (3, false),
        |config| (config.stages, config.split_k) = (4, 3),
        |config| (config.instruction, config.tile, config.planes) = (Instruction::MultiplyAdd, [32, 96, 16], [1, 3]),
        |config| (config.tile[0], config.planes[0]) = (config.tile[0] * 3, config.planes[0] * 3),
    ];
    try_each_device(|device| {
        for (_, change) in changes.iter().enumerate().filter(|(index, _)| takes(device, *index)) {
            matmul([200, 72, 264], "NNN", 0).check(device, &|task| {
                let mut config = small(device, task);
                change(&mut config);
                config
            })?;
        }
        Ok::<(), Error>(())
    });
}

#[test]
fn every_instruction_by_its_name() {
    try_each_device(|device| {
        let rows = device
            .target()
            .matrix_instructions
            .iter()
            .filter(|row| row.elements[0].to_string() == "bf16" && row.elements[2].bytes() == 4);
        for (_, row) in rows.enumerate().filter(|(index, _)| takes(device, *index)) {
            let instruction = Instruction::Matrix(row.name.into());
            matmul([40, 72, 72], "NTN", 0).check(device, &|task| Config {
                tile: [32, 64, 32],
                planes: [1, 1],
                instruction: instruction.clone(),
                ..small(device, task)
            })?;
        }
        Ok::<(), Error>(())
    });
}

#[test]
fn warpgroups_take_every_major_in_clusters() {
    try_each_device(|device| {
        if !device.target().has(Feature::GroupProducts) {
            println!("skipped: no warpgroups");
            return Ok(());
        }
        for (majors, gap, stages) in [("NTN", 0, 3), ("NNT", 8, 2), ("TTN", 8, 1), ("TNN", 0, 4)] {
            let pick =
                |task: &_| Config { tile: [128, 64, 64], planes: [8, 1], stages, cluster: 2, ..small(device, task) };
            matmul([264, 72, 136], majors, gap).check(device, &pick)?;
        }
        // Threads feed these, and leave a product in flight.
        matmul([70, 42, 330], "NTN", 0).check(device, &|task| Config {
            instruction: Instruction::Warpgroup,
            tile: [64, 32, 64],
            planes: [4, 1],
            stages: 4,
            ..small(device, task)
        })
    });
}

/// There are several tiles for each team, and the last split has fewer steps than the others.
#[test]
fn teams_take_tiles_in_turn() {
    const BIASED: Functions = Functions { factors: [|x, _| x; 2], result: |sum, at| sum + (at.column % 3) as f64 };
    try_each_device(|device| {
        if !device.target().has(Feature::GroupProducts) {
            println!("skipped: no warpgroups");
            return Ok(());
        }
        let pick = |tile, teams, cluster, split_k| {
            move |task: &_| {
                let (instruction, planes) = (Instruction::Warpgroup, [4, 1]);
                Config { instruction, tile, planes, teams, stages: 3, cluster, split_k, ..small(device, task) }
            }
        };
        matmul([330, 136, 264], "NTN", 0).check(device, &pick([64, 32, 64], 3, 2, 2))?;
        matmul([330, 100, 72], "NTT", 0).check(device, &pick([128, 32, 64], 2, 1, 1))?;
        let (case, stored) = (matmul([400, 200, 72], "NNN", 0), (bf16::from_f64 as _, bf16::from_f64 as _));
        case.check_with::<bf16, bf16, bf16>(device, stored, &BIASED, |left, right, mut result| {
            let bias = device.upload(&(0..200).map(|at| (at % 3) as f32).collect::<Vec<_>>())?;
            let finish = fuse!([bias: &[f32] = &bias] |sum: f32, at: At| bf16::from_f32(sum + bias[at.column]));
            let (left, right) = (tiled::operand(&left), tiled::operand(&right));
            case.run(device, left, right, Output::fused(&mut result, finish), &pick([128, 64, 64], 2, 1, 1))
        })
    });
}

/// The simulator's memory costs nothing until it is touched.
#[test]
fn offsets_past_32_bits() {
    const STRIDE: usize = (1 << 28) + 64;
    try_each_device(|device| {
        if !takes(device, 1) || device.free_bytes()? < 24 << 30 {
            println!("skipped: not this device's turn, or it is too small");
            return Ok(());
        }
        let (m, n, k) = (18, 8, 72);
        let (mut left, mut result) =
            (device.alloc::<bf16>((m - 1) * STRIDE + k)?, device.alloc::<bf16>((m - 1) * STRIDE + n)?);
        (0..m).try_for_each(|row| {
            device.write(&mut left.slice_mut(row * STRIDE..row * STRIDE + k), &vec![row.cast(); k])
        })?;
        let right = device.upload(&(0..n * k).map(|at| usize::from(at % k < at / k).cast()).collect::<Vec<bf16>>())?;
        let case = Case {
            problem: tiled::Problem::matmul([m, n, k], [STRIDE, 1], [1, k], [STRIDE, 1]),
            starts: [0; 3],
            spare: 0,
        };
        case.run(
            device,
            tiled::operand(&left),
            tiled::operand(&right),
            tiled::output::<f32, bf16>(&mut result),
            &|task| small(device, task),
        )?;
        for row in 0..m {
            let right: Vec<bf16> = (0..n).map(|column| (row * column).cast()).collect();
            assert_eq!(result.slice(row * STRIDE..row * STRIDE + n).to_vec()?, right);
        }
        Ok::<(), Error>(())
    });
}
