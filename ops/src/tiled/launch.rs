//! Queues a schedule's kernels.

use super::{
    At, Config, Factor, Operand, Order, Output, Problem, Sum, Task,
    kernel::{self, Access, Divisor, Mapped, Tiling},
    nest::{BATCH, K, LEFT, M, N, RESULT, RIGHT},
    operand, output,
    schedule::Schedule,
    task::Memory,
};
use crate::{Result, chunk, counts::Size, launch::grid};
use biplane::{Buffer, FnArg, Grid, Properties, Stream, mma::Element};

/// Of the kernels that unfold factors and add partial sums.
const THREADS: usize = 256;

/// Computes a problem in the configuration that the cost model picks.
pub fn contract<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
    stream: &Stream,
    problem: &Problem,
    left: Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
    right: Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
    output: Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
) -> Result<()> {
    let task = Task::new(problem, &left, &right, &output)?;
    launch(stream, &task, &task.choose(stream.device().properties())?, left, right, output)
}

/// Computes a task's problem on these operands, which need not be those that the task was made from.
pub fn launch<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
    stream: &Stream,
    task: &Task,
    config: &Config,
    left: Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
    right: Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
    output: Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
) -> Result<()> {
    let task = Task::of(task.nest.clone(), task.tf32, &left, &right, &output)?;
    Prepared::new(task, stream.device().properties(), config.clone())?.queue(stream, left, right, output)
}

/// A task with a valid configuration, worked out once for many launches on one kind of card.
pub(crate) struct Prepared {
    pub task: Task,
    pub config: Config,
    schedule: Schedule,
}

impl Prepared {
    pub fn new(task: Task, card: &Properties, config: Config) -> Result<Self> {
        Ok(Self { schedule: Schedule::new(&task, card, &config)?, task, config })
    }

    /// As [`launch`].
    pub fn launch<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        stream: &Stream,
        left: Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
        right: Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
        output: Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
    ) -> Result<()> {
        if self.task.memory == Memory::of_all(&left, &right, &output) {
            self.queue(stream, left, right, output)
        } else {
            launch(stream, &self.task, &self.config, left, right, output)
        }
    }

    fn queue<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        stream: &Stream,
        left: Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
        right: Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
        output: Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
    ) -> Result<()> {
        let Self { task, schedule, .. } = self;
        let queue = Queue { stream, task, schedule };
        if schedule.jobs() == 0 {
            Ok(())
        } else if let Some(source) = &schedule.sources[LEFT] {
            let unfolded = queue.unfold(source, LEFT, left)?;
            queue.with_left(operand(&unfolded), right, output)
        } else {
            queue.with_left(left, right, output)
        }
    }
}

/// Each operand in scratch memory changes the types of the product's kernel, so each is a step of its own.
struct Queue<'a> {
    stream: &'a Stream,
    task: &'a Task,
    schedule: &'a Schedule,
}

impl Queue<'_> {
    fn with_left<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        left: Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
        right: Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
        output: Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
    ) -> Result<()> {
        if let Some(source) = &self.schedule.sources[RIGHT] {
            let unfolded = self.unfold(source, RIGHT, right)?;
            self.with_factors(left, operand(&unfolded), output)
        } else {
            self.with_factors(left, right, output)
        }
    }

    fn with_factors<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        left: Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
        right: Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
        result: Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
    ) -> Result<()> {
        if self.schedule.splits == 1 {
            return self.multiply(left, right, result);
        }
        let mut partial = self.stream.alloc::<F::Sum>(self.schedule.product.memory[RESULT].len)?;
        self.multiply(left, right, output::<F::Sum, F::Sum>(&mut partial))?;
        self.combine(&partial, result)
    }

    fn multiply<S: Element, T: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        left: Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
        right: Operand<'_, T, impl FnArg<fn(T, At) -> G>>,
        mut result: Output<'_, O, impl FnArg<fn(F::Sum, At) -> O>>,
    ) -> Result<()> {
        let (Schedule { product, plan, .. }, (grid, tiling)) = (self.schedule, self.tiling());
        let call = kernel::product::<S, T, F, G, O>(
            &left.data,
            &right.data,
            &mut result.data,
            product.loops(),
            tiling,
            *plan,
            left.function,
            right.function,
            result.function,
        );
        Ok(self.stream.launch(grid, call)?)
    }

    fn tiling(&self) -> (Grid, Tiling) {
        let &Schedule { ref product, ref plan, splits, steps, tiles: [down, across], threads, .. } = self.schedule;
        let (sizes, has_producer) = (product.nest.sizes, plan.has_producer);
        let [left, right, mut result] = [LEFT, RIGHT, RESULT].map(|operand| match product.mapped(operand) {
            Some((mapped, _)) if has_producer => mapped,
            _ => Mapped::new([0; 3], [0; 2]),
        });
        if splits > 1 && has_producer {
            (result.layers, result.layer_stride) = (Size::new(splits * sizes[BATCH]), sizes[M] * sizes[N]);
        }
        let split_stride = if splits > 1 { sizes[..K].iter().product() } else { 0 };
        let rows = match plan.order {
            Order::Plain => 1,
            Order::Transposed => down,
            Order::Grouped(rows) => rows,
        };
        let [jobs, last_band, steps, split_stride] =
            [self.schedule.jobs(), (down - 1) / rows, steps, split_stride].map(Size::new);
        let [batches, tiles, band, last_rows] =
            [sizes[BATCH], down * across, rows.min(down) * across, (down - 1) % rows + 1].map(Divisor::new);
        // Blocks with a producer stay, one on each processor.
        let resident = (self.stream.device().own_properties().processors as usize / plan.cluster).max(1);
        let blocks =
            if has_producer { self.schedule.jobs().min(resident) * plan.cluster } else { self.schedule.jobs() };
        (
            grid(blocks, threads),
            Tiling { jobs, batches, tiles, band, last_band, last_rows, steps, split_stride, left, right, result },
        )
    }

    fn unfold<S: Element, F: Factor>(
        &self,
        task: &Task,
        side: usize,
        factor: Operand<'_, S, impl FnArg<fn(S, At) -> F>>,
    ) -> Result<Buffer<F>> {
        let len = self.schedule.product.memory[side].len;
        let (mut unfolded, width) = (self.stream.alloc::<F>(len)?, chunk::BYTES / size_of::<F>());
        if len > 0 {
            let (access, forms) = (Access { width: 1, ..task.access(side) }, task.forms());
            let forms = kernel::Forms { is_wide: forms.is_wide || self.schedule.plan.forms.is_wide, ..forms };
            // A transposition then both reads and writes whole sectors.
            let together = if access.runs_down { 2 } else { 1 };
            let runs = task.nest.sizes[K].div_ceil(width);
            let threads = len / width / runs * runs.next_multiple_of(together);
            let call = kernel::unfold::<S, F>(
                &factor.data,
                &mut unfolded,
                task.loops(),
                forms,
                access,
                side,
                width,
                together,
                factor.function,
            );
            self.stream.launch(grid(threads.div_ceil(THREADS), THREADS), call)?;
        }
        Ok(unfolded)
    }

    fn combine<S: Sum, O: Element>(
        &self,
        partial: &Buffer<S>,
        mut result: Output<'_, O, impl FnArg<fn(S, At) -> O>>,
    ) -> Result<()> {
        let (task, splits, access) = (self.task, self.schedule.splits, self.task.access(RESULT));
        let access = Access { width: access.width.min(chunk::BYTES / size_of::<S>()), ..access };
        let runs = partial.len() / splits / access.width;
        let [runs_each, splits] = [runs, splits].map(Size::new);
        let call = kernel::combine::<S, O>(
            partial,
            &mut result.data,
            task.loops(),
            runs_each,
            splits,
            task.forms(),
            access,
            result.function,
        );
        Ok(self.stream.launch(grid(runs.div_ceil(THREADS / 2), THREADS / 2), call)?)
    }
}
