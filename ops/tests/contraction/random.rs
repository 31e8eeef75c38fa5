//! Random maps, shapes, strides, types and schedules, against the reference.
//!
//! `BIPLANE_CASES=100..5000` runs the cases with those seeds.

use crate::harness::{Case, Placed, spread};
use biplane::{
    Device, bf16, f16,
    fp8::{F8E4M3, F8E4M3Fnuz},
};
use biplane_ops::{
    Result,
    contraction::{Body, Direct, Maps, Operation, Plan, Schedule, Thin},
    tiled::{Config, Order},
};
use fastrand::Rng;

const BODIES: [Body; 5] = [Body::Sum, Body::Max, Body::Min, Body::Mean, Body::MeanWithoutPadding];
/// The most points of a case's loops.
const MOST_POINTS: usize = 150_000;

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// An index, as its terms and its constant.
type Index = (Vec<(usize, i64)>, i64);

/// An operation as it is being made up.
#[derive(Default)]
struct Draft {
    extents: Vec<usize>,
    /// The two operands' axes, each with its padding.
    operands: [Vec<(Index, [usize; 2])>; 2],
    result: Vec<usize>,
}

impl Draft {
    /// Adds a loop, as an axis of each tensor that `tensors` names: `a`, `b` and `c`.
    fn add(&mut self, extent: usize, tensors: &str) -> usize {
        let at = self.extents.len();
        self.extents.push(extent);
        for tensor in tensors.chars() {
            match tensor {
                'c' => self.result.push(at),
                _ => self.operands[usize::from(tensor == 'b')].push(((vec![(at, 1)], 0), [0; 2])),
            }
        }
        at
    }

    fn add_some(&mut self, random: &mut Rng, counts: &[usize], extents: &[usize], tensors: &str) {
        for _ in 0..pick(random, counts) {
            let extent = if random.u8(..40) == 0 { 0 } else { pick(random, extents) };
            self.add(extent, tensors);
        }
    }

    fn add_windows(&mut self, random: &mut Rng, filter: &str) {
        for _ in 0..pick(random, &[1, 2, 2, 3]) {
            let (output, within) = (self.add(random.usize(1..=8), "c"), self.add(random.usize(1..=3), filter));
            let terms = vec![(output, pick(random, &[1, 1, 2, 3])), (within, pick(random, &[1, 1, 2]))];
            self.operands[0].push(((terms, 0), [0, 1].map(|_| pick(random, &[0, 1, 1, 2]))));
        }
    }

    /// The axes of one or two operands, and whether there are two.
    fn random(random: &mut Rng, kind: u64) -> (Self, bool) {
        let (mut draft, small, large) = (Self::default(), [1, 2, 3, 4, 5, 8], [1, 7, 8, 16, 24, 31, 32, 48, 67]);
        match kind {
            // A contraction.
            0 => {
                draft.add_some(random, &[0, 0, 1, 2], &small[..3], "abc");
                for tensors in ["ac", "bc", "ab"] {
                    draft.add_some(random, &[1], &large, tensors);
                    draft.add_some(random, &[0, 0, 1], &small, tensors);
                }
            }
            // A thin one.
            1 => {
                let [long, short] = pick(random, &[["ac", "bc"], ["bc", "ac"]]);
                draft.add_some(random, &[0, 0, 1, 2], &small[..3], "abc");
                draft.add_some(random, &[1], &[1, 3, 16, 37, 64, 128], long);
                draft.add_some(random, &[0, 1], &small, short);
                draft.add_some(random, &[1], &[1, 5, 64, 131, 256, 1031, 2048], "ab");
            }
            // A convolution.
            2 => {
                draft.add_some(random, &[1], &small[..3], "ac");
                draft.add_some(random, &[0, 0, 1], &[2, 3, 16], "abc");
                draft.add_some(random, &[0, 1, 1, 1], &[1, 5, 8, 16, 19], "bc");
                draft.add_some(random, &[0, 1, 1, 1], &[1, 3, 8, 16], "ab");
                draft.add_windows(random, "b");
            }
            // A pooling, or another reduction.
            3 => {
                draft.add_some(random, &[0, 1, 2], &[1, 2, 3, 8, 16], "ac");
                if random.bool() {
                    draft.add_windows(random, "")
                } else {
                    draft.add_some(random, &[0, 1, 2], &large, "a")
                }
            }
            // Anything.
            _ => {
                for tensors in ["c", ""] {
                    draft.add_some(random, &[0, 1, 2, 3], &small, tensors);
                }
                for operand in 0..2 {
                    for _ in 0..random.usize(..=3) {
                        let mut loops: Vec<_> = (0..draft.extents.len()).collect();
                        random.shuffle(&mut loops);
                        loops.truncate(pick(random, &[0, 1, 1, 1, 2, 2, 3]));
                        let is_padded = operand == 0 && loops.len() < 3 && random.bool();
                        let terms = loops.iter().map(|&at| (at, pick(random, &[1, 1, 1, 2, -1, -3]))).collect();
                        let padding = [0, 1].map(|_| if is_padded { random.usize(..3) } else { 0 });
                        draft.operands[operand].push(((terms, random.i64(0..2)), padding));
                    }
                }
            }
        }
        (draft, kind < 3 || kind > 3 && random.bool())
    }

    fn case(mut self, random: &mut Rng, count: usize, body: Body) -> Result<Case> {
        if random.bool() {
            self.operands.iter_mut().for_each(|axes| random.shuffle(axes));
            random.shuffle(&mut self.result);
        }
        let name = |at: usize| format!("i{at}");
        let (mut texts, mut shapes, mut paddings) = (Vec::new(), Vec::new(), Vec::new());
        for axes in &self.operands[..count] {
            let (mut indices, mut shape) = (Vec::new(), Vec::new());
            for ((terms, constant), padding) in axes {
                let spans = terms.iter().map(|&(at, factor)| factor * (self.extents[at].max(1) as i64 - 1));
                let constant = constant - spans.clone().filter(|&span| span < 0).sum::<i64>();
                let is_loop = constant == 0 && matches!(terms[..], [(_, 1)]);
                let greatest = constant + spans.filter(|&span| span > 0).sum::<i64>();
                let len = if is_loop { self.extents[terms[0].0] } else { greatest as usize + 1 + random.usize(..2) };
                let before = padding[0].min(len);
                let after = padding[1].min(len - before);
                shape.push(len - before - after);
                paddings.push([before, after]);
                indices.push(
                    terms.iter().fold(constant.to_string(), |text, &(at, by)| format!("{text}{by:+}*{}", name(at))),
                );
            }
            texts.push(indices.join(","));
            shapes.push(shape);
        }
        texts.push(self.result.iter().map(|&at| name(at)).collect::<Vec<_>>().join(","));
        shapes.push(self.result.iter().map(|&at| self.extents[at]).collect());

        let names: Vec<_> = (0..self.extents.len()).map(name).collect();
        let mut operation = Operation::new(Maps::parse(&names, &texts)?)?.with_body(body);
        for (name, &extent) in names.iter().zip(&self.extents) {
            operation = operation.with_extent(name, extent)?;
        }
        for (axis, &[before, after]) in paddings[..shapes[0].len()].iter().enumerate() {
            operation = operation.with_padding(axis, before, after)?;
        }
        let tensors = shapes.iter().enumerate().map(|(tensor, shape)| place(random, shape, tensor < count)).collect();
        Ok(Case { is_fused: random.bool(), ..Case::of_maps(operation, &self.extents, tensors) })
    }
}

fn place(random: &mut Rng, shape: &[usize], is_read: bool) -> Placed {
    let mut order: Vec<_> = (0..shape.len()).collect();
    if random.bool() {
        random.shuffle(&mut order);
    }
    let mut placed = Placed::new(shape, &order, pick(random, &[0, 0, 0, 0, 1, 16]), pick(random, &[0, 0, 0, 0, 1, 16]));
    if is_read && !shape.is_empty() && random.u8(..12) == 0 {
        placed.strides[random.usize(..shape.len())] = 0;
    }
    placed
}

/// The cost model's schedule, one of the tuner's candidates, or a valid one with random numbers.
fn reschedule(random: &mut Rng, plan: Plan) -> Plan {
    let candidates = plan.candidates();
    let of_kind = |kind: &Schedule| {
        let same = candidates.iter().filter(|other| std::mem::discriminant(*other) == std::mem::discriminant(kind));
        same.cloned().collect::<Vec<_>>()
    };
    // The first three are the best of each kind.
    let kind = of_kind(&candidates[random.usize(..candidates.len().min(3))]);
    let candidate = kind[random.usize(..kind.len())].clone();
    let split_k = pick(random, &[1, 1, 2, 3, 21]);
    let mut power = |most: u32| 1 << random.u32(..=most);
    let changed = match candidate.clone() {
        Schedule::Direct(_) => Schedule::Direct(Direct {
            run: power(4) + power(1) - 1,
            unrolled: power(4) + 1,
            sharers: power(5),
            split_k,
        }),
        Schedule::Thin(_) => Schedule::Thin(Thin {
            threads: 32 * power(3),
            sharers: power(7),
            rows: power(3),
            depth: power(3),
            rounds: power(2),
            split_k,
        }),
        Schedule::Tiled(config) => {
            let order = pick(random, &[Order::Plain, Order::Transposed, Order::Grouped(3)]);
            let (prefetch, avoid_bank_conflicts, implicit_gemm) =
                (random.u8(..4) > 0, random.bool(), random.u8(..4) > 0);
            let stages = if prefetch { config.stages } else { 1 };
            let channels_last = random.bool();
            Schedule::Tiled(Config {
                order,
                channels_last,
                prefetch,
                stages,
                avoid_bank_conflicts,
                implicit_gemm,
                split_k,
                ..config
            })
        }
    };
    match random.u8(..4) {
        0 => plan,
        1 => plan.with_schedule(candidate).unwrap(),
        _ => plan.with_schedule(changed).or_else(|_| plan.with_schedule(candidate)).unwrap(),
    }
}

fn check(device: &Device, seed: u64) -> Result<()> {
    println!("case {seed}");
    let (random, kind) = (&mut Rng::with_seed(seed), seed % 5);
    let is_small = |draft: &Draft| draft.extents.iter().map(|&extent| extent.max(1)).product::<usize>() <= MOST_POINTS;
    let (draft, has_two) =
        std::iter::repeat_with(|| Draft::random(random, kind)).find(|(draft, _)| is_small(draft)).unwrap();
    let body = if kind < 3 { Body::Sum } else { pick(random, &BODIES) };
    let case = draft.case(random, 1 + usize::from(has_two), body)?;
    let schedule = &mut |plan| Ok(reschedule(random, plan));
    match seed % 7 {
        0 | 1 => case.check::<bf16>(device, schedule),
        2 => case.check::<f32>(device, schedule),
        3 => case.check::<f16>(device, schedule),
        4 => case.check::<f64>(device, schedule),
        5 => case.check::<i8>(device, schedule),
        _ if seed % 4 < 2 => case.check::<F8E4M3>(device, schedule),
        _ => case.check::<F8E4M3Fnuz>(device, schedule),
    }
    .map(drop)
}

#[test]
fn random_operations_agree_with_the_reference() {
    let seeds = std::env::var("BIPLANE_CASES").map_or(0..42, |text| {
        let ends = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
        ends.expect("BIPLANE_CASES must be a range, such as 100..5000")
    });
    spread(seeds, |device, &seed| check(device, seed));
}
