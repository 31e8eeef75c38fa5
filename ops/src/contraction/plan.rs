//! An operation on tensors of particular shapes and types, with its schedule.

use super::{
    Operation, Schedule,
    direct::{self, Direct},
    fusion::{Closure, Input, Operands, Output, SumOf},
    job::{Facts, Job, Tensors},
    schedule::Prepared,
    view::Layout,
};
use crate::{
    Result,
    tiled::{At, Factor, Problem, Task},
    tune::{self, Key, Store},
};
use biplane::{Device, FnArg, Properties, Stream, mma::Element};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, fmt, sync::Arc};

/// The most plans that a thread remembers.
const REMEMBERED: usize = 512;

/// Where a plan's schedule came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The cost model.
    Model,
    /// A winner of the tuner's.
    Tuning,
    /// [`Plan::with_schedule`].
    Caller,
}

/// An operation on tensors of particular shapes, strides and types, with its schedule. It is cheap to clone.
#[derive(Clone)]
pub struct Plan {
    pub(super) job: Arc<Job>,
    schedule: Arc<(Schedule, Prepared)>,
    source: Source,
}

/// The plans that this thread has made since a store last changed. Each has those of different devices.
#[derive(Default)]
struct Remembered {
    changes: u64,
    plans: FxHashMap<(Operation, Facts), Vec<Plan>>,
}

thread_local! {
    static PLANS: RefCell<Remembered> = RefCell::default();
}

type Stored<'a, I> = <I as Input<'a>>::Stored;
type FactorOf<'a, I> = <I as Input<'a>>::Factor;

/// Splits the caller's arguments into their layouts and the rest.
#[allow(clippy::type_complexity)]
pub(super) fn unpack<'a, I: Operands<'a>, R: Output<'a, SumOf<'a, I::Left>>>(
    operands: I,
    result: R,
) -> (
    [Layout; 3],
    Tensors<
        'a,
        Stored<'a, I::Left>,
        Stored<'a, I::Right>,
        R::Stored,
        impl Closure<fn(Stored<'a, I::Left>, At) -> FactorOf<'a, I::Left>>,
        impl Closure<fn(Stored<'a, I::Right>, At) -> FactorOf<'a, I::Right>>,
        impl Closure<fn(SumOf<'a, I::Left>, At) -> R::Stored>,
    >,
) {
    let (left, right) = operands.into_pair();
    let ((a, left), (b, right), (c, output)) = (left.into_parts(), right.into_parts(), result.into_parts());
    ([a, b, c], Tensors { left, right, output })
}

impl Operation {
    /// Queues the operation on one operand or a pair of them.
    ///
    /// Each thread remembers its latest plans, so only the first call with these shapes makes one.
    pub fn run<'a, I: Operands<'a>>(
        &self,
        stream: &Stream,
        operands: I,
        result: impl Output<'a, SumOf<'a, I::Left>>,
    ) -> Result<()> {
        let (layouts, mut tensors) = unpack(operands, result);
        self.plan_for(stream, I::COUNT, layouts, &tensors)?.or_fallback(stream, &mut |plan| {
            let tensors = tensors.reborrow();
            if const { I::COUNT == 1 } { plan.launch_untiled(stream, tensors) } else { plan.launch(stream, tensors) }
        })
    }

    /// Checks the shapes and picks a schedule: the winner in [the standard store](Store::standard) or [in the
    /// stream's bundle](tune::shipped), if there is a valid one, and otherwise the cost model's. It touches no memory, and compiles nothing.
    pub fn plan<'a, I: Operands<'a>>(
        &self,
        stream: &Stream,
        operands: I,
        result: impl Output<'a, SumOf<'a, I::Left>>,
    ) -> Result<Plan> {
        let (layouts, tensors) = unpack(operands, result);
        self.plan_for(stream, I::COUNT, layouts, &tensors)
    }

    pub(super) fn plan_for<A: Element, B: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        stream: &Stream,
        count: usize,
        layouts: [Layout; 3],
        tensors: &Tensors<
            '_,
            A,
            B,
            O,
            impl FnArg<fn(A, At) -> F>,
            impl FnArg<fn(B, At) -> G>,
            impl FnArg<fn(F::Sum, At) -> O>,
        >,
    ) -> Result<Plan> {
        self.check_count(count)?;
        let make_task = |problem: &Problem| Task::new(problem, &tensors.left, &tensors.right, &tensors.output);
        self.recall(Facts::new(layouts, tensors), &stream.device(), &make_task)
    }

    fn recall(&self, facts: Facts, stream: &Device, make_task: &dyn Fn(&Problem) -> Result<Task>) -> Result<Plan> {
        let device = stream.properties();
        PLANS.with_borrow_mut(|remembered| {
            let (key, changes) = ((self.clone(), facts), tune::changes());
            if remembered.changes != changes || remembered.plans.len() > REMEMBERED {
                *remembered = Remembered { changes, ..Remembered::default() };
            }
            if let Some(plan) =
                remembered.plans.get(&key).and_then(|plans| plans.iter().find(|plan| plan.is_for(device)))
            {
                return Ok(plan.clone());
            }
            let job = Arc::new(Job::new(self, &facts, device, make_task)?);
            let shipped = tune::shipped(stream, &job.key())?;
            let plan = Plan::stored(&job, Store::standard())
                .or_else(|| Plan::new(&job, shipped?, Source::Tuning).ok())
                .map_or_else(|| Plan::new(&job, job.choose(), Source::Model), Ok)?;
            remembered.plans.entry(key).or_default().push(plan.clone());
            Ok(plan)
        })
    }
}

impl Plan {
    pub(super) fn new(job: &Arc<Job>, schedule: Schedule, source: Source) -> Result<Self> {
        let prepared = job.prepare(&schedule)?;
        Ok(Self { job: job.clone(), schedule: Arc::new((schedule, prepared)), source })
    }

    /// With the schedule that serves every shape. The result has elements.
    pub(super) fn plainest(&self) -> Result<Self> {
        let prepared = Prepared::Direct(Box::new(direct::Prepared::plainest(&self.job)?));
        Ok(Self { schedule: Arc::new((Schedule::Direct(Direct::PLAINEST), prepared)), ..self.clone() })
    }

    fn stored(job: &Arc<Job>, store: &Store) -> Option<Self> {
        Self::new(job, store.get(&job.properties, &job.key())?, Source::Tuning).ok()
    }

    fn is_for(&self, device: &Properties) -> bool {
        let own = &self.job.properties;
        (own.target, own.kind, own.processors, own.threads_per_processor, own.memory_bytes)
            == (device.target, device.kind, device.processors, device.threads_per_processor, device.memory_bytes)
            && (&own.model, &own.driver) == (&device.model, &device.driver)
    }

    /// What it computes.
    pub fn operation(&self) -> &Operation {
        &self.job.operation
    }

    /// How it does so.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule.0
    }

    /// Who picked that.
    pub fn source(&self) -> Source {
        self.source
    }

    /// What the tuner stores its winner under.
    pub fn key(&self) -> Key {
        self.job.key()
    }

    /// The valid schedules that are worth trying, from the cost model's choice to the least promising.
    pub fn candidates(&self) -> Vec<Schedule> {
        self.job.candidates()
    }

    /// The same with another schedule, or an error with the limit that the schedule breaks.
    pub fn with_schedule(&self, schedule: Schedule) -> Result<Self> {
        Self::new(&self.job, schedule, Source::Caller)
    }

    /// The same with the winner in a store, if that has a valid one.
    pub fn with_winner(&self, store: &Store) -> Option<Self> {
        Self::stored(&self.job, store)
    }

    /// Queues the operation. The tensors may be others than those it was planned with, and so may the closures, but
    /// they must have the same shapes, strides and types.
    pub fn run<'a, I: Operands<'a>>(
        &self,
        stream: &Stream,
        operands: I,
        result: impl Output<'a, SumOf<'a, I::Left>>,
    ) -> Result<()> {
        let (layouts, mut tensors) = unpack(operands, result);
        let (facts, mut adapted) = (Facts::new(layouts, &tensors), None);
        if !self.fits(I::COUNT, &facts, stream.device().properties())? {
            adapted = Some(self.adapted(self.operation().plan_for(stream, I::COUNT, layouts, &tensors)?));
        }
        adapted.as_ref().unwrap_or(self).or_fallback(stream, &mut |plan| {
            let tensors = tensors.reborrow();
            if const { I::COUNT == 1 } { plan.launch_untiled(stream, tensors) } else { plan.launch(stream, tensors) }
        })
    }

    /// Whether it is for these very tensors, and an error unless they differ only in alignment or in having closures.
    fn fits(&self, count: usize, facts: &Facts, device: &Properties) -> Result<bool> {
        let (operation, own) = (self.operation(), &self.job.facts);
        operation.check_count(count)?;
        if let Some(slot) = (0..3).find(|&slot| own.layouts[slot] != facts.layouts[slot]) {
            let name = operation.maps().tensor_name(if slot == 2 { count } else { slot });
            let [planned, given] = [own, facts].map(|facts| facts.layouts[slot]);
            return Err(operation.refusal(format!("{name} has {given}, but the plan is for {planned}")));
        }
        if (own.element_bytes, own.kinds) != (facts.element_bytes, facts.kinds) {
            return Err(operation.refusal("the plan is for other types of element".into()));
        }
        if !self.is_for(device) {
            return Err(operation.refusal(format!("the plan is for {}, and not for {device}", self.job.properties)));
        }
        Ok((own.is_plain, own.is_aligned) == (facts.is_plain, facts.is_aligned))
    }

    /// A plan for slightly different tensors, with the caller's schedule if this has one that still serves.
    fn adapted(&self, fresh: Self) -> Self {
        (self.source == Source::Caller)
            .then(|| fresh.with_schedule(self.schedule().clone()).ok())
            .flatten()
            .unwrap_or(fresh)
    }

    pub(super) fn launch<A: Element, B: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        stream: &Stream,
        tensors: Tensors<
            '_,
            A,
            B,
            O,
            impl Closure<fn(A, At) -> F>,
            impl FnArg<fn(B, At) -> G>,
            impl Closure<fn(F::Sum, At) -> O>,
        >,
    ) -> Result<()> {
        match &self.schedule.1 {
            Prepared::Tiled(tiled) => tiled.launch(stream, tensors.left, tensors.right, tensors.output),
            _ => self.launch_untiled(stream, tensors),
        }
    }

    /// For an operation that is never tiled. It spares the caller's build the code of those kernels.
    pub(super) fn launch_untiled<A: Element, B: Element, F: Factor, G: Factor<Sum = F::Sum>, O: Element>(
        &self,
        stream: &Stream,
        tensors: Tensors<
            '_,
            A,
            B,
            O,
            impl Closure<fn(A, At) -> F>,
            impl FnArg<fn(B, At) -> G>,
            impl Closure<fn(F::Sum, At) -> O>,
        >,
    ) -> Result<()> {
        match &self.schedule.1 {
            Prepared::Nothing => Ok(()),
            Prepared::Direct(direct) => direct.launch(stream, &self.job, tensors),
            Prepared::Thin(thin) => thin.0.launch(stream, &self.job, (&thin.1, &thin.2), tensors),
            Prepared::Tiled(..) => unreachable!("only a product of two matrices has a task"),
        }
    }
}

/// Explains the plan, in several lines.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (job, [batch, m, n, k]) = (&*self.job, self.job.nest.sizes());
        writeln!(f, "{}", job.operation)?;
        writeln!(f, "It takes the {} over k, with batch {batch}, m {m}, n {n} and k {k}.", job.operation.body())?;
        let source = match self.source {
            Source::Model => "the cost model",
            Source::Tuning => "tuning",
            Source::Caller => "the caller",
        };
        writeln!(f, "The schedule for {} comes from {source}.", job.properties)?;
        f.write_str(&match &self.schedule.1 {
            Prepared::Nothing => "The result is empty, so nothing runs.".into(),
            Prepared::Direct(direct) => direct.explain(job),
            Prepared::Thin(thin) => thin.0.explain(&thin.1, &thin.2),
            Prepared::Tiled(tiled) => {
                let lines =
                    tiled.task.explain(&job.properties, &tiled.config).unwrap_or_else(|error| error.to_string());
                format!("Tiled schedule: blocks reuse tiles of both operands from shared memory.\n{lines}")
            }
        })
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({}, {})", self.operation(), self.schedule())
    }
}
