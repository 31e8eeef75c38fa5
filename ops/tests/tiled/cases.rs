//! Runs a problem on small integers, whose sums are exact, beside plain loops on the host.

use biplane::{Device, FnArg, Number, Slice, SliceMut, Stream, bf16, mma::Element};
use biplane_ops::{
    Result,
    tiled::{self, At, Config, Instruction, Loop, Order, Problem, Side, Task},
};

/// What the result's memory holds wherever it is not to be written.
const UNTOUCHED: f64 = -77.0;

/// A problem, and where its operands start in their buffers.
#[derive(Clone, Debug)]
pub struct Case {
    pub problem: Problem,
    pub starts: [usize; 3],
    /// Unused elements after the left factor, in its slice.
    pub spare: usize,
}

/// Which configuration to run.
pub type Pick<'a> = &'a dyn Fn(&Task) -> Config;

/// How each factor's numbers are stored.
pub type Stored<S, T> = (fn(f64) -> S, fn(f64) -> T);

/// What a test's closures do, on the host.
pub struct Functions {
    pub factors: [fn(f64, At) -> f64; 2],
    pub result: fn(f64, At) -> f64,
}

pub const UNCHANGED: Functions = Functions { factors: [|x, _| x; 2], result: |x, _| x };

/// A product of matrices, each of which is row-major, or with `'T'` column-major. Their lines have `gap` elements between them.
pub fn matmul([m, n, k]: [usize; 3], majors: &str, gap: usize) -> Case {
    let strides = |operand: usize, rows: usize, columns: usize| match majors.as_bytes()[operand] {
        b'T' => [1, rows + gap],
        _ => [columns + gap, 1],
    };
    Case {
        problem: Problem::matmul([m, n, k], strides(0, m, k), strides(1, k, n), strides(2, m, n)),
        starts: [0; 3],
        spare: 0,
    }
}

/// Each round of a group's loops, as its indices and its offsets in the three operands.
fn rounds(group: &[Loop]) -> Vec<(Vec<usize>, [usize; 3])> {
    group.iter().fold(vec![(Vec::new(), [0; 3])], |outer, own| {
        let inner = |(indices, offsets): (Vec<usize>, [usize; 3])| {
            (0..own.extent)
                .map(move |i| ([&indices[..], &[i]].concat(), [0, 1, 2].map(|at| offsets[at] + i * own.strides[at])))
        };
        outer.into_iter().flat_map(inner).collect()
    })
}

impl Case {
    fn len(&self, operand: usize) -> usize {
        let loops = [&self.problem.batch, &self.problem.m, &self.problem.n, &self.problem.k].into_iter().flatten();
        1 + loops.map(|own| own.extent.saturating_sub(1) * own.strides[operand]).sum::<usize>()
    }

    fn values(&self, operand: usize) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(operand as u64);
        (0..self.len(operand)).map(|_| f64::from(random.i8(-2..=2))).collect()
    }

    fn expected(&self, functions: &Functions) -> Vec<f64> {
        let (problem, mut result) = (&self.problem, vec![UNTOUCHED; self.len(2)]);
        let [batches, rows, columns, depth] =
            [&problem.batch, &problem.m, &problem.n, &problem.k].map(|group| rounds(group));
        let values = [self.values(0), self.values(1)];
        for (batch, (_, base)) in batches.iter().enumerate() {
            let [left, right] = [(0, Side::Left, &rows), (1, Side::Right, &columns)].map(|(operand, side, lines)| {
                let element = |line: usize, k: usize| {
                    let mut offset = base[operand] + lines[line].1[operand] + depth[k].1[operand];
                    for window in problem.windows.iter().filter(|window| window.side == side) {
                        let position =
                            lines[line].0[window.output] * window.stride + depth[k].0[window.filter] * window.dilation;
                        if !(window.padding..window.padding + window.size).contains(&position) {
                            return 0.0;
                        }
                        offset -= window.padding * window.step;
                    }
                    let (row, column) = if side == Side::Left { (line, k) } else { (k, line) };
                    functions.factors[operand](values[operand][offset], At { batch, row, column, offset })
                };
                (0..lines.len())
                    .map(|line| (0..depth.len()).map(|k| element(line, k)).collect())
                    .collect::<Vec<Vec<_>>>()
            });
            for (row, column) in (0..rows.len()).flat_map(|row| (0..columns.len()).map(move |column| (row, column))) {
                let (mut sum, mut k, offset) = (0.0, 0, base[2] + rows[row].1[2] + columns[column].1[2]);
                let (left, right) = (&left[row][..], &right[column][..]);
                while k < left.len() {
                    (sum, k) = (sum + left[k] * right[k], k + 1);
                }
                result[offset] = (functions.result)(sum, At { batch, row, column, offset });
            }
        }
        result
    }

    /// Has `run` compute the problem, and compares all of the result's buffer.
    pub fn check_with<S: Element, T: Element, O: Number>(
        &self,
        device: &Device,
        stored: Stored<S, T>,
        functions: &Functions,
        run: impl FnOnce(Slice<'_, S>, Slice<'_, T>, SliceMut<'_, O>) -> Result<Config>,
    ) -> Result<()> {
        let [a, b, c] = self.starts;
        let shifted = |start: usize, values: Vec<f64>| std::iter::repeat_n(UNTOUCHED, start).chain(values);
        let mut left = device.alloc(a + self.len(0) + self.spare)?;
        device.write(
            &mut left.slice_mut(..a + self.len(0)),
            &shifted(a, self.values(0)).map(stored.0).collect::<Vec<_>>(),
        )?;
        let right = device.upload(&shifted(b, self.values(1)).map(stored.1).collect::<Vec<_>>())?;
        let mut result = device.upload(&vec![UNTOUCHED.cast::<O>(); c + self.len(2)])?;
        let config = run(left.slice(a..), right.slice(b..), result.slice_mut(c..))?;
        let found = result.to_vec().inspect_err(|_| println!("{config}: {self:?}"))?;
        for (index, (found, right)) in found.into_iter().zip(shifted(c, self.expected(functions))).enumerate() {
            assert!(found == right.cast::<O>(), "element {index} is {found}, not {right}, with {config}: {self:?}");
        }
        Ok(())
    }

    /// Checks a product without closures.
    pub fn check_plain<F: tiled::Factor, G: tiled::Factor<Sum = F::Sum>, O: Number>(
        &self,
        device: &Device,
        stored: Stored<F, G>,
        pick: Pick<'_>,
    ) -> Result<()> {
        self.check_with::<F, G, O>(device, stored, &UNCHANGED, |left, right, mut result| {
            self.run(
                device,
                tiled::operand(&left),
                tiled::operand(&right),
                tiled::output::<F::Sum, O>(&mut result),
                pick,
            )
        })
    }

    /// The same in bf16.
    pub fn check(&self, device: &Device, pick: Pick<'_>) -> Result<()> {
        self.check_plain::<bf16, bf16, bf16>(device, (bf16::from_f64, bf16::from_f64), pick)
    }

    pub fn run<S: Element, T: Element, F: tiled::Factor, G: tiled::Factor<Sum = F::Sum>, O: Element>(
        &self,
        stream: &Stream,
        left: tiled::Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
        right: tiled::Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
        result: tiled::Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
        pick: Pick<'_>,
    ) -> Result<Config> {
        let task = Task::new(&self.problem, &left, &right, &result)?;
        let config = pick(&task);
        tiled::launch(stream, &task, &config, left, right, result).inspect_err(|_| println!("{config}: {self:?}"))?;
        Ok(config)
    }
}

/// A configuration with small tiles, which compiles quickly, on the instruction that the cost model would use.
pub fn small(device: &Device, task: &Task) -> Config {
    let chosen = task.choose(device.properties()).unwrap();
    let (tile, planes) =
        if chosen.instruction == Instruction::Warpgroup { ([64, 32], [4, 1]) } else { ([64, 32], [2, 1]) };
    let depth = if chosen.instruction == Instruction::MultiplyAdd { chosen.tile[2].min(32) } else { chosen.tile[2] };
    let options = Config {
        stages: 2,
        teams: 1,
        split_k: 1,
        cluster: 1,
        implicit_gemm: true,
        channels_last: false,
        order: Order::Grouped(2),
        ..chosen
    };
    Config { tile: [tile[0], tile[1], depth], planes, ..options }
}

/// Whether this device takes a share of the cases. Each is run on two of the six targets, or with `BIPLANE_EVERY_CASE` on all.
pub fn takes(device: &Device, case: usize) -> bool {
    let position = biplane_conformance::TESTED_TARGETS.iter().position(|name| *name == device.target().name);
    let is_named = ["BIPLANE_DEVICE", "BIPLANE_EVERY_CASE"].iter().any(|name| std::env::var_os(name).is_some());
    is_named || position.is_none_or(|position| position % 3 == case % 3)
}
