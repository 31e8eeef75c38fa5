//! What is refused, and what the cost model picks. No kernel is compiled here.

use crate::{cases::matmul, convolutions::convolution};
use biplane::{Device, Properties, Target, bf16};
use biplane_conformance::assert_mentions;
use biplane_ops::{
    Result,
    tiled::{self, Config, Instruction, Loop, Order, Problem, Task},
};

/// A simulated target with as many processors as its largest card.
pub fn card(target: &str) -> Properties {
    let mut card = Device::named(&format!("sim:{target}")).unwrap().properties().clone();
    card.processors = [("sm_80", 108), ("sm_90a", 132), ("gfx942", 304), ("gfx950", 256)]
        .iter()
        .find(|(name, _)| *name == target)
        .map_or(64, |card| card.1);
    card.threads_per_processor = 2048;
    card
}

fn task_on(problem: &Problem, len: usize) -> Result<Task> {
    let device = Device::named("sim:sm_80")?;
    let (factor, mut result) = (device.alloc::<bf16>(len)?, device.alloc::<bf16>(len)?);
    Task::new(problem, &tiled::operand(&factor), &tiled::operand(&factor), &tiled::output::<f32, bf16>(&mut result))
}

pub fn task(sizes: [usize; 3], majors: &str) -> Task {
    task_on(&matmul(sizes, majors, 0).problem, 1 << 28).unwrap()
}

#[test]
fn an_impossible_configuration_is_refused_with_its_limit() {
    let (task, card) = (task([512; 3], "NTN"), card("sm_80"));
    let good = Config { tile: [128, 128, 32], planes: [2, 2], stages: 3, ..task.choose(&card).unwrap() };
    task.validate(&card, &good).unwrap();
    let refusal = |change: fn(&mut Config)| {
        let mut config = good.clone();
        change(&mut config);
        task.validate(&card, &config).unwrap_err().to_string()
    };
    assert_mentions(&refusal(|config| config.tile[2] = 128), &["196608 bytes of shared memory", "166912"]);
    assert_mentions(&refusal(|config| config.planes = [8, 8]), &["2048 threads", "1024"]);
    assert_mentions(&refusal(|config| config.planes = [1, 1]), &["512 registers", "255"]);
    assert_mentions(&refusal(|config| config.planes = [3, 2]), &["multiple of 16×16", "3×2"]);
    assert_mentions(&refusal(|config| config.tile[2] = 24), &["multiple of 16 of k", "24"]);
    assert_mentions(&refusal(|config| config.tile[0] = usize::MAX), &["from 1 to 1024"]);
    assert_mentions(&refusal(|config| config.planes[1] = 0), &["from 1 to 32, not 0"]);
    assert_mentions(&refusal(|config| config.split_k = 0), &["split_k", "not 0"]);
    assert_mentions(&refusal(|config| config.order = Order::Grouped(0)), &["group", "not 0"]);
    assert_mentions(&refusal(|config| config.prefetch = false), &["without prefetch", "not 3"]);
    assert_mentions(&refusal(|config| config.channels_last = true), &["channels_last needs"]);
    assert_mentions(&refusal(|config| config.teams = 2), &["teams need a producer"]);
    assert_mentions(&refusal(|config| config.teams = 0), &["teams", "not 0"]);
    assert_mentions(&refusal(|config| config.cluster = 2), &["clusters need warpgroups"]);
    assert_mentions(
        &refusal(|config| config.instruction = Instruction::Warpgroup),
        &["sm_80 has no warpgroup product"],
    );
    assert_mentions(
        &refusal(|config| config.instruction = Instruction::Matrix("v_mfma".into())),
        &["`v_mfma`", "m16n8k16"],
    );
}

#[test]
fn a_bad_problem_is_refused() {
    let refusal = |change: fn(&mut Problem)| {
        let mut problem = convolution(4, 4, true).problem;
        change(&mut problem);
        task_on(&problem, 2 * 4 * 9 * 8).unwrap_err().to_string()
    };
    task_on(&convolution(4, 4, true).problem, 2 * 4 * 9 * 8).unwrap();
    assert_mentions(&refusal(|problem| problem.m[0].strides[0] += 1), &["left factor reaches 577", "576"]);
    assert_mentions(&refusal(|problem| problem.n[0].strides[2] = 0), &["twice"]);
    assert_mentions(&refusal(|problem| problem.k[0].strides[2] = 1), &["k cannot move in the result"]);
    assert_mentions(&refusal(|problem| problem.windows[0].filter = 7), &["no loops"]);
    assert_mentions(&refusal(|problem| problem.k[0].extent = usize::MAX), &["2^48"]);
    assert_mentions(
        &refusal(|problem| problem.k.extend([5, 7].map(|a| Loop { extent: 2, strides: [a, a, 0] }))),
        &["5 loops", "4"],
    );
}

#[test]
fn configurations_are_plain_data() {
    for config in task([4096; 3], "NTN").candidates(&card("gfx942")) {
        assert_eq!(serde_json::from_str::<Config>(&serde_json::to_string(&config).unwrap()).unwrap(), config);
    }
}

#[test]
fn every_target_has_valid_candidates_and_the_first_is_the_choice() {
    for target in Target::all() {
        let (task, card) = (task([1000, 520, 264], "NTN"), card(target.name));
        let candidates = task.candidates(&card);
        assert!(candidates.len() > 10);
        assert_eq!(candidates[0], task.choose(&card).unwrap());
        candidates.iter().for_each(|config| task.validate(&card, config).unwrap());
    }
}

#[test]
fn the_model_fills_the_card() {
    let choose = |target: &str, sizes| {
        let (task, card) = (task(sizes, "NTN"), card(target));
        let config = task.choose(&card).unwrap();
        println!("{target} {sizes:?}: {:.1} µs, {config}", 1e6 * task.estimate(&card, &config).unwrap());
        config
    };
    let shapes = [
        [8192; 3],
        [4096; 3],
        [2048; 3],
        [1024; 3],
        [256; 3],
        [8192, 8192, 256],
        [128, 4096, 4096],
        [4097, 4095, 4099],
        [128, 128, 65536],
        [32, 4096, 4096],
        [67, 35, 131],
    ];
    for target in ["sm_90a", "sm_80", "gfx942", "gfx950", "gfx1100", "gfx1030"] {
        let [large, .., odd, deep, _, small] = shapes.map(|sizes| choose(target, sizes));
        assert!(large.tile[0] * large.tile[1] >= 128 * 64 && large.split_k == 1 && large.implicit_gemm, "{large}");
        assert!(deep.split_k > 4, "{deep}");
        assert!(small.implicit_gemm && small.split_k == 1, "{small}");
        if target == "sm_90a" {
            assert_eq!((large.tile, large.cluster, large.instruction), ([128, 256, 64], 2, Instruction::Warpgroup));
            assert!(!odd.implicit_gemm, "{odd}");
            assert!(choose(target, [8192, 8192, 128]).teams > 1);
        }
    }
}
