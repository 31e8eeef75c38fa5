//! Matrix instructions.

use crate::harness::Kernel;
use biplane_ir::target::Target;
use biplane_sim::{FindingKind, MatrixLayout, matrix_layouts};
use half::{bf16, f16};
use std::fmt::Write;

fn layout(target: &str, instruction: &str) -> MatrixLayout {
    let layouts = matrix_layouts(Target::named(target).unwrap());
    layouts.into_iter().find(|layout| layout.instruction == instruction).expect(instruction)
}

#[test]
fn layouts_are_the_vendors() {
    let rows: Vec<_> = include_str!("layouts.txt").lines().filter(|line| !line.starts_with('#')).collect();
    assert!(rows.len() > 50);
    for row in rows {
        let [target, instruction, operand, lane, ref want @ ..] = row.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let MatrixLayout { a, b, c, .. } = layout(target, instruction);
        let got = &[a, b, c]["ABC".find(operand).unwrap()][lane.parse::<usize>().unwrap()];
        assert_eq!(got.iter().map(|[row, column]| format!("{row},{column}")).collect::<Vec<_>>(), want, "{row}");
    }
}

/// A kernel that loads each lane's operands, which have these types, and stores the result.
fn product(target: &str, layout: &MatrixLayout, types: &[&str], result: &str, call: &str) -> (Kernel, Vec<f32>) {
    let a = |[m, k]: [u32; 2]| ((3 * m + 5 * k * k + m * k) % 13) as f32 - 6.0;
    let b = |[k, n]: [u32; 2]| ((7 * k + n * n + 2 * k * n) % 11) as f32 - 4.0;
    let c = |[m, n]: [u32; 2]| (100 * m + n) as f32;
    let narrow =
        |x| if layout.instruction.contains("bf16") { bf16::from_f32(x).to_bits() } else { f16::from_f32(x).to_bits() };
    let mut input = Vec::new();
    for lane in 0..layout.a.len() {
        let factors: Vec<_> =
            layout.a[lane].iter().map(|&at| a(at)).chain(layout.b[lane].iter().map(|&at| b(at))).collect();
        input.extend(factors.chunks(2).map(|pair| u32::from(narrow(pair[0])) | u32::from(narrow(pair[1])) << 16));
        input.extend(layout.c[lane].iter().map(|&at| c(at).to_bits()));
    }
    let depth = layout.a.iter().flatten().map(|[_, k]| k + 1).max().unwrap();
    let want =
        layout.c.iter().flatten().map(|&[m, n]| c([m, n]) + (0..depth).map(|k| a([m, k]) * b([k, n])).sum::<f32>());

    let (mut body, all) = (String::new(), types.join(", "));
    for (index, ty) in types.iter().enumerate() {
        writeln!(body, "%p{index} = getelementptr <{{{all}}}>, GLOBAL %in, i32 %thread, i32 {index}").unwrap();
        writeln!(body, "%x{index} = load {ty}, GLOBAL %p{index}, align 4").unwrap();
    }
    let operands: Vec<_> = types.iter().enumerate().map(|(index, ty)| format!("{ty} %x{index}")).collect();
    writeln!(body, "%d = call {result} @llvm.{}", call.replace("..", &operands.join(", "))).unwrap();
    writeln!(body, "%slot = getelementptr {result}, GLOBAL %out, i32 %thread\nstore {result} %d, GLOBAL %slot")
        .unwrap();
    let want: Vec<_> = want.collect();
    (Kernel::new(target, layout.a.len() as u32, body).input(input).output(want.len()), want)
}

#[track_caller]
fn check(target: &str, instruction: &str, types: &[&str], result: &str, call: &str) {
    let (kernel, want) = product(target, &layout(target, instruction), types, result, call);
    assert_eq!(kernel.run().into_iter().map(f32::from_bits).collect::<Vec<_>>(), want, "{instruction}");
}

#[test]
fn each_instruction_multiplies() {
    for (k, registers) in [(16, 6), (8, 3)] {
        for (ty, register, suffix) in [("f16", "<2 x half>", "f32.f32"), ("bf16", "i32", "bf16")] {
            let types = [vec![register; registers], vec!["float"; 4]].concat();
            let instruction = format!("mma.sync.aligned.m16n8k{k}.row.col.f32.{ty}.{ty}.f32");
            check(
                "sm_80",
                &instruction,
                &types,
                "{float, float, float, float}",
                &format!("nvvm.mma.m16n8k{k}.row.col.{suffix}(..)"),
            );
        }
    }
    for (target, name, suffix, factor, sums) in [
        ("gfx942", "16x16x16_f16", "16x16x16f16", "<4 x half>", "<4 x float>"),
        ("gfx90a", "16x16x16_bf16", "16x16x16bf16.1k", "<4 x i16>", "<4 x float>"),
        ("gfx942", "32x32x8_f16", "32x32x8f16", "<4 x half>", "<16 x float>"),
        ("gfx950", "16x16x32_bf16", "16x16x32.bf16", "<8 x bfloat>", "<4 x float>"),
        ("gfx950", "32x32x16_f16", "32x32x16.f16", "<8 x half>", "<16 x float>"),
    ] {
        let call = format!("amdgcn.mfma.f32.{suffix}(.., i32 0, i32 0, i32 0)");
        check(target, &format!("v_mfma_f32_{name}"), &[factor, factor, sums], sums, &call);
    }
    for (target, ty, factor) in
        [("gfx1100", "f16", "<16 x half>"), ("gfx1151", "bf16", "<16 x i16>"), ("gfx1201", "bf16", "<8 x i16>")]
    {
        let (sums, call) = ("<8 x float>", format!("amdgcn.wmma.f32.16x16x16.{ty}(..)"));
        check(target, &format!("v_wmma_f32_16x16x16_{ty}"), &[factor, factor, sums], sums, &call);
    }
}

#[test]
fn only_gfx90a_flushes_the_subnormals_of_a_16_bit_product() {
    // The least subnormal factor, and the least subnormal sum.
    for (factor, sum, kept) in [(1, 0, 0.5_f32.powi(20)), (0, 1, f32::from_bits(1))] {
        for (target, want) in [("gfx90a", 0.0), ("gfx942", kept)] {
            let body = format!(
                "%a = bitcast <4 x i16> splat (i16 {factor}) to <4 x half>
                %c = bitcast <4 x i32> splat (i32 {sum}) to <4 x float>
                %d = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %a, <4 x half> splat (half 1.0), <4 x float> %c, i32 0, i32 0, i32 0)
                %slot = getelementptr <4 x float>, GLOBAL %out, i32 %thread
                store <4 x float> %d, GLOBAL %slot"
            );
            assert_eq!(Kernel::new(target, 64, body).output(256).run(), [want.to_bits(); 256], "{target}");
        }
    }
}

#[test]
fn a_product_needs_the_whole_plane_and_halves_that_agree() {
    let wmma = |threads, a: &str| {
        let call = "call <8 x float> @llvm.amdgcn.wmma.f32.16x16x16.bf16(<16 x i16> %a, <16 x i16> zeroinitializer, <8 x float> zeroinitializer)";
        Kernel::new(
            "gfx1100",
            threads,
            format!(
                "%w = insertelement <8 x i32> zeroinitializer, i32 {a}, i32 3\n%a = bitcast <8 x i32> %w to <16 x i16>\n%d = {call}"
            ),
        )
    };
    wmma(32, "1").run();
    assert!(wmma(31, "1").finds(FindingKind::Undefined).summary.contains("all 32 lanes"));
    assert!(wmma(32, "%thread").finds(FindingKind::Undefined).summary.contains("lanes 0 and 16"));
}

/// Row `r` of the tile holds the 16-bit numbers from `8r`.
fn load_matrices(target: &str, form: &str, count: usize, row: &str) -> Kernel {
    let result = if count == 1 { "i32".into() } else { format!("{{{}}}", vec!["i32"; count].join(", ")) };
    let body = format!(
        "%from = getelementptr <4 x i32>, GLOBAL %in, i32 %thread
        %own = getelementptr <4 x i32>, SHARED @tile, i32 %thread
        %row = load <4 x i32>, GLOBAL %from
        store <4 x i32> %row, SHARED %own
        call void @sync_plane()
        %given = getelementptr {row}
        %d = call {result} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x{count}{form}.b16(SHARED %given)
        %slot = getelementptr {result}, GLOBAL %out, i32 %thread
        store {result} %d, GLOBAL %slot"
    );
    Kernel::new(target, 32, body).input((0..128).map(|word| 2 * word + ((2 * word + 1) << 16))).output(32 * count)
}

#[test]
fn ldmatrix_hands_out_rows_or_columns() {
    for count in [1, 2, 4] {
        for (form, [down, across]) in [("", [8, 1]), (".trans", [1, 8])] {
            let element = |lane: u32, tile: u32, i: u32| 64 * tile + down * (lane / 4) + across * (2 * (lane % 4) + i);
            let want = (0..32)
                .flat_map(|lane| (0..count).map(move |tile| element(lane, tile, 0) | element(lane, tile, 1) << 16));
            assert_eq!(
                load_matrices("sm_80", form, count as usize, "i8, SHARED %own, i32 0").run(),
                want.collect::<Vec<_>>()
            );
        }
    }
}

#[test]
fn ldmatrix_is_checked_as_any_read() {
    load_matrices("sm_80", "", 4, "i8, SHARED %own, i32 8").finds(FindingKind::Misaligned);
    load_matrices("sm_80", "", 4, "i8, SHARED %own, i32 16").finds(FindingKind::Uninitialized);
    // The lanes that give no row point past the tile, which only the oldest chip minds.
    let far = "[48 x i32], SHARED @tile, i32 %thread";
    load_matrices("sm_80", "", 1, far).with(|options| options.uninitialized = false).run();
    load_matrices("sm_75", "", 1, far).with(|options| options.uninitialized = false).finds(FindingKind::OutOfBounds);
}

/// The addresses are those that Triton gives for a row-major 32×16 B of `v_mfma_f32_16x16x32_f16`, less its swizzle.
#[test]
fn a_transposing_read_gives_the_start_of_each_lanes_share_of_b() {
    let body = "%from = getelementptr <4 x i32>, GLOBAL %in, i32 %thread
        %own = getelementptr <4 x i32>, SHARED @tile, i32 %thread
        %row = load <4 x i32>, GLOBAL %from
        store <4 x i32> %row, SHARED %own
        call void @sync_plane()
        %group = lshr i32 %thread, 4
        %within = and i32 %thread, 15
        %given = getelementptr [32 x i64], SHARED @tile, i32 %group, i32 %within
        %d = call <4 x i16> @llvm.amdgcn.ds.read.tr16.b64.v4i16(SHARED %given)
        %slot = getelementptr <4 x i16>, GLOBAL %out, i32 %thread
        store <4 x i16> %d, GLOBAL %slot";
    let input = (0..256).map(|word| 2 * word + ((2 * word + 1) << 16));
    let b = layout("gfx950", "v_mfma_f32_16x16x32_f16").b;
    let pairs = b.iter().flat_map(|lane| lane[..4].as_chunks().0);
    let want: Vec<_> = pairs.map(|[low, high]| (16 * low[0] + low[1]) | (16 * high[0] + high[1]) << 16).collect();
    assert_eq!(Kernel::new("gfx950", 64, body).input(input).output(128).run(), want);
}
