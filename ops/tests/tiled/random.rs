//! Any configuration that is valid gives the exact result, not only those that the cost model knows.

use crate::{
    cases::{Case, matmul, takes},
    convolutions::convolution,
};
use biplane::{
    Device,
    fp8::{F8E4M3, F8E5M2},
};
use biplane_conformance::try_each_device;
use biplane_ops::{
    Error,
    tiled::{Config, Instruction, Order, Task},
};
use fastrand::Rng;

fn one_of<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn any_case(random: &mut Rng) -> Case {
    let unit = one_of(random, &[1, 2, 8, 16, 16]);
    if random.u8(..5) == 0 {
        return convolution(unit * random.usize(1..3), random.usize(1..50), random.bool());
    }
    let majors: String = (0..3).map(|_| one_of(random, &['N', 'T'])).collect();
    let sizes = [150, 150, 200].map(|most| unit * random.usize(1..=most / unit));
    matmul(sizes, &majors, unit * random.usize(..2))
}

fn any_config(device: &Device, task: &Task, mut random: Rng) -> Config {
    let rows = device.target().matrix_instructions.iter().map(|row| Instruction::Matrix(row.name.into()));
    let instructions: Vec<_> = rows.chain([Instruction::MultiplyAdd]).chain(vec![Instruction::Warpgroup; 16]).collect();
    let draw = || {
        let (random, order) = (&mut random, [Order::Plain, Order::Transposed, Order::Grouped(2), Order::Grouped(3)]);
        let instruction = instructions[random.usize(..instructions.len())].clone();
        let (planes, rows) = match instruction {
            Instruction::Warpgroup => ([4 * random.usize(1..=3), 1], 16 * random.usize(1..=2)),
            _ => ([random.usize(1..=3), random.usize(1..=2)], 16 * random.usize(1..=3)),
        };
        Config {
            tile: [
                planes[0] * rows,
                planes[1] * 16 * random.usize(1..=6),
                one_of(random, &[8, 16, 32, 48, 64, 96, 128]),
            ],
            planes,
            teams: one_of(random, &[1, 1, 2, 3]),
            instruction,
            stages: random.usize(1..=4),
            split_k: one_of(random, &[1, 1, 2, 5]),
            cluster: random.usize(1..=2),
            prefetch: random.bool(),
            avoid_bank_conflicts: random.bool(),
            implicit_gemm: random.bool(),
            channels_last: random.bool(),
            order: one_of(random, &order),
        }
    };
    std::iter::repeat_with(draw).find(|config| task.validate(device.properties(), config).is_ok()).unwrap()
}

/// `BIPLANE_RANDOM_CASES` asks for more.
#[test]
fn random_configurations() {
    let count = std::env::var("BIPLANE_RANDOM_CASES").map_or(1, |count| count.parse().unwrap());
    try_each_device(|device| {
        for index in (0..count).filter(|&index| takes(device, index)) {
            let mut random = Rng::with_seed(
                device.target().name.bytes().fold(index as u64, |seed, byte| 31 * seed + u64::from(byte)),
            );
            let mut case = any_case(&mut random);
            let kind = random.u8(..6);
            let pick = &|task: &Task| any_config(device, task, random.clone());
            case.problem.tf32 = kind == 1;
            match kind {
                0 => case.check_plain::<f64, f64, f64>(device, (|x| x, |x| x), pick),
                1 => case.check_plain::<f32, f32, f32>(device, (|x| x as f32, |x| x as f32), pick),
                2 => case.check_plain::<i8, i8, i32>(device, (|x| x as i8, |x| x as i8), pick),
                3 => case.check_plain::<F8E4M3, F8E5M2, f32>(
                    device,
                    (|x| F8E4M3::from_f32(x as f32), |x| F8E5M2::from_f32(x as f32)),
                    pick,
                ),
                _ => case.check(device, pick),
            }?;
        }
        Ok::<(), Error>(())
    });
}
