//! Runs one plane by the IR's definition, and refuses whatever a back end would treat as undefined.

use crate::{
    AtomicOp, Binary, Constant, Geometry, Index, Inst, Kernel, Label, Op, ParamFacts, PlaneOp, Pure, Scalar, Shuffle,
    Source, Specialization, Value, Wrap, evaluate::evaluate, report, target::Target,
};
use rustc_hash::FxHashMap;

/// `u64`s that each thread may write.
pub const OUTPUTS: u64 = 2;
const MAX_STEPS: usize = 20_000;
/// Each allocation starts at its number shifted by this.
const ALLOCATION_BITS: u32 = 40;
const TABLE: u64 = 1;
const OUTPUT: u64 = 2;
const REPORT: u64 = 3;

#[derive(Debug)]
pub struct Launch {
    threads: u32,
    /// The first is the table's length.
    pub scalars: Vec<u64>,
}

impl Launch {
    pub fn random(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let len = [31, 40, 64, 100, 256, 1001, 1 << 31, 1 << 34][rng.usize(..8)];
        let mut other = || {
            if rng.u8(..16) == 0 { [u64::MAX, 1 << 31, 1 << 40, (1 << 31) - 1][rng.usize(..4)] } else { rng.u64(..=16) }
        };
        Self { scalars: vec![len, other(), other()], threads: [1, 5, 12, 32][rng.usize(..4)] }
    }

    /// Another launch that is compiled alike.
    pub fn relative(&self, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed ^ 1);
        let facts = |scalar: u64| ParamFacts::of_scalar(scalar.into());
        let nearby = |&own: &u64| {
            Some(own.wrapping_add(16 * rng.u64(..3))).filter(|&other| facts(other) == facts(own)).unwrap_or(own)
        };
        Self { threads: self.threads, scalars: self.scalars.iter().map(nearby).collect() }
    }

    pub fn specialization(&self) -> Specialization {
        let target = Target::named("sm_80").unwrap();
        let scalars = self.scalars.iter().map(|&scalar| ParamFacts::of_scalar(scalar.into()));
        let facts = [ParamFacts::of_address(0); 2].into_iter().chain(scalars).collect();
        Specialization { target, geometry: Geometry::of_launch(target, [1; 3], [self.threads, 1, 1]), facts }
    }
}

pub struct Outcome {
    pub output: Vec<u128>,
    /// Each thread's failed check, before `prepare`.
    pub faults: Vec<(u32, String)>,
    /// After `prepare`.
    pub report: [u64; report::WORDS],
}

/// `None` if the kernel runs too long.
pub fn run(kernel: &Kernel, launch: &Launch, prepared: bool) -> Result<Option<Outcome>, String> {
    let all = u32::MAX >> (32 - launch.threads);
    let values = vec![[None; 32]; kernel.value_count()];
    let mut plane = Plane {
        kernel,
        launch,
        values,
        all,
        prepared,
        memory: FxHashMap::default(),
        jumps: FxHashMap::default(),
        faults: Vec::new(),
        steps: 0,
    };
    plane.region(&kernel.body, all)?;
    let words = |allocation: u64| (0..).map(move |word| (allocation << ALLOCATION_BITS) + 8 * word);
    let read = |address| plane.memory.get(&address).copied().flatten().unwrap_or(0);
    let report: Vec<_> = words(REPORT).take(report::WORDS).map(|address| read(address) as u64).collect();
    let output = words(OUTPUT).take(launch.threads as usize * OUTPUTS as usize).map(read).collect();
    Ok((plane.steps < MAX_STEPS).then_some(Outcome {
        output,
        faults: plane.faults,
        report: report.try_into().unwrap(),
    }))
}

/// `None` is poison.
type Bits = Option<u128>;

struct Plane<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch,
    values: Vec<[Bits; 32]>,
    all: u32,
    prepared: bool,
    memory: FxHashMap<u64, Bits>,
    /// For each open construct: the lanes that have broken to it, those that continue it, and itself.
    jumps: FxHashMap<Label, ([u32; 2], &'a Inst)>,
    faults: Vec<(u32, String)>,
    steps: usize,
}

fn lanes(mask: u32) -> impl Iterator<Item = usize> + Clone {
    (0..32).filter(move |lane| mask >> lane & 1 == 1)
}

impl<'a> Plane<'a> {
    fn bits(&self, value: Value, lane: usize) -> Bits {
        let scalars = &self.launch.scalars;
        match self.kernel.source(value) {
            Source::Constant(constant) => Some(constant.bits()),
            Source::Index(Index::LinearThread) => Some(lane as u128),
            Source::Index(_) => Some(0),
            Source::Param(position) => {
                let buffers = [OUTPUT, TABLE, REPORT].map(|allocation| allocation << ALLOCATION_BITS);
                buffers[..2]
                    .iter()
                    .chain(scalars)
                    .chain([&buffers[2], &7])
                    .nth(position as usize)
                    .map(|&bits| bits.into())
            }
            _ => self.values[value.index()][lane],
        }
    }

    fn sure(&self, value: Value, lane: usize) -> Result<u128, String> {
        self.bits(value, lane).ok_or(format!("{value} is poison in lane {lane}"))
    }

    fn constant(&self, value: Value, bits: u128) -> Constant {
        Constant::new(self.kernel.ty(value).scalar().unwrap_or(Scalar::U64), bits)
    }

    fn those(&self, mask: u32, condition: Value) -> Result<u32, String> {
        lanes(mask).map(|lane| Ok((self.sure(condition, lane)? as u32) << lane)).sum()
    }

    fn assign(&mut self, to: &[Value], from: &[Value], mask: u32) {
        for lane in lanes(mask) {
            let passed: Vec<_> = from.iter().map(|&value| self.bits(value, lane)).collect();
            to.iter().zip(passed).for_each(|(value, bits)| self.values[value.index()][lane] = bits);
        }
    }

    fn region(&mut self, region: &'a [Inst], mut mask: u32) -> Result<(), String> {
        for inst in region {
            self.steps += 1;
            if mask == 0 || self.steps >= MAX_STEPS {
                break;
            }
            if let Some(label) = inst.op.label() {
                mask = self.construct(inst, label, mask)?;
            } else if let Some(label) = inst.op.jump_target() {
                let Some((arrived, construct)) = self.jumps.get_mut(&label) else { break };
                let (continues, construct) = (matches!(inst.op, Op::Continue(_)), *construct);
                arrived[usize::from(continues)] |= mask;
                self.assign(if continues { construct.op.params() } else { &construct.results }, &inst.args, mask);
            } else {
                mask =
                    self.leaf(inst, mask).map_err(|problem| format!("{problem}, at {:?} {:?}", inst.op, inst.args))?;
            }
        }
        Ok(())
    }

    fn construct(&mut self, inst: &'a Inst, label: Label, mut mask: u32) -> Result<u32, String> {
        self.jumps.insert(label, ([0; 2], inst));
        if let Op::If { then, otherwise, .. } = &inst.op {
            let taking = self.those(mask, inst.args[0])?;
            self.region(then, taking)?;
            self.region(otherwise, mask & !taking)?;
        } else {
            self.assign(inst.op.params(), &inst.args, mask);
            while mask != 0 {
                inst.op.regions().try_for_each(|body| self.region(body, mask))?;
                mask = self.jumps.get_mut(&label).map_or(0, |(arrived, _)| std::mem::take(&mut arrived[1]));
            }
        }
        Ok(self.jumps.remove(&label).map_or(0, |(arrived, _)| arrived[0]))
    }

    /// Gives the lanes that go on.
    fn leaf(&mut self, inst: &Inst, mut mask: u32) -> Result<u32, String> {
        let (args, result) = (&inst.args[..], inst.results.first());
        let active = if let Op::Plane(_) = inst.op { self.those(mask, args[0])? } else { mask };
        if self.prepared && inst.op.is_convergent() && mask != self.all {
            return Err(format!("only lanes {mask:#x} came"));
        }
        for lane in lanes(mask) {
            let bits = match inst.op {
                Op::Pure(op, wrap) => self.pure(op, wrap, inst, lane)?,
                Op::Local { .. } => {
                    result.map(|result| (16 + 32 * result.index() as u128 + lane as u128) << ALLOCATION_BITS)
                }
                Op::Load { align } => self.load(self.address(args[0], lane, align)?)?,
                Op::Store { align } => {
                    self.memory.insert(self.address(args[0], lane, align)?, self.bits(args[1], lane)).flatten()
                }
                Op::Atomic(AtomicOp::CompareExchange { .. }, ..) => {
                    let (address, new) = (self.address(args[0], lane, 8)?, self.sure(args[2], lane)?);
                    let old = self.load(address)?;
                    self.memory.entry(address).or_insert(Some(new));
                    old
                }
                Op::Plane(_) if active >> lane & 1 == 0 => {
                    Some(0xdead).map(|garbage| self.constant(inst.results[0], garbage).bits())
                }
                Op::Plane(op) => Some(self.plane(op, args, active, lane)?),
                Op::Check(_) if self.sure(args[0], lane)? == 1 => None,
                Op::Check(id) => {
                    self.faults.push((
                        lane as u32,
                        self.kernel.message(id).to_string().replace('_', &self.sure(args[1], lane)?.to_string()),
                    ));
                    mask &= !(1 << lane);
                    None
                }
                _ => return Err("this must not run".into()),
            };
            result.into_iter().for_each(|result| self.values[result.index()][lane] = bits);
        }
        Ok(mask)
    }

    fn address(&self, pointer: Value, lane: usize, align: u32) -> Result<u64, String> {
        let address = self.sure(pointer, lane)? as u64;
        if address.is_multiple_of(align.into()) { Ok(address) } else { Err(format!("{address:#x} is misaligned")) }
    }

    fn load(&self, address: u64) -> Result<Bits, String> {
        match address.checked_sub(TABLE << ALLOCATION_BITS).map(|bytes| bytes / 4) {
            _ if address >> ALLOCATION_BITS > TABLE => Ok(self.memory.get(&address).copied().unwrap_or(Some(0))),
            Some(index) if index < self.launch.scalars[0] => Ok(Some((index * 7 % 23).into())),
            _ => Err(format!("{address:#x} is out of bounds")),
        }
    }

    fn pure(&self, op: Pure, wrap: Wrap, inst: &Inst, lane: usize) -> Result<Bits, String> {
        if op == Pure::Select {
            return Ok(self
                .bits(inst.args[0], lane)
                .and_then(|condition| self.bits(inst.args[2 - condition as usize], lane)));
        }
        let args: Option<Vec<_>> =
            inst.args.iter().map(|&arg| Some(self.constant(arg, self.bits(arg, lane)?))).collect();
        let Some(args) = args else { return Ok(None) };
        if let Pure::Offset { stride } = op {
            return Ok(Some((args[0].bits() as u64).wrapping_add((args[1].int() as u64).wrapping_mul(stride)).into()));
        }
        let result = evaluate(op, &args, self.constant(inst.results[0], 0).scalar()).ok_or("undefined arithmetic")?;
        for (claimed, signed) in [(wrap.never_unsigned, false), (wrap.never_signed, true)] {
            let unused = 128 - result.scalar().bits();
            let read = |constant: Constant| {
                if signed { (constant.bits() << unused) as i128 >> unused } else { constant.bits() as i128 }
            };
            let exact = match op {
                Pure::Binary(Binary::Add) => read(args[0]).checked_add(read(args[1])),
                Pure::Binary(Binary::Sub) => read(args[0]).checked_sub(read(args[1])),
                Pure::Binary(Binary::Mul) => read(args[0]).checked_mul(read(args[1])),
                _ => None,
            };
            if claimed && exact != Some(read(result)) {
                return Err(format!("{args:?} wraps"));
            }
        }
        Ok(Some(result.bits()))
    }

    fn plane(&self, op: PlaneOp, args: &[Value], active: u32, lane: usize) -> Result<u128, String> {
        let value = |lane: usize| self.sure(args[1], lane);
        match op {
            PlaneOp::Ballot => Ok(self.those(active, args[1])?.into()),
            PlaneOp::Any => Ok((self.those(active, args[1])? != 0).into()),
            PlaneOp::First => value(active.trailing_zeros() as usize),
            PlaneOp::Reduce(reduction) => {
                let identity = reduction.identity(self.constant(args[1], 0).scalar());
                let combine = |a: Constant, lane| {
                    evaluate(
                        Pure::Binary(reduction.binary()),
                        &[a, self.constant(args[1], value(lane).ok()?)],
                        a.scalar(),
                    )
                };
                lanes(active).try_fold(identity, combine).map(Constant::bits).ok_or("a reduction of poison".into())
            }
            PlaneOp::Shuffle(shuffle) => {
                let operand = self.sure(args[2], lane)?;
                if shuffle == Shuffle::Broadcast
                    && lanes(active).any(|other| self.bits(args[2], other) != Some(operand))
                {
                    return Err("lanes disagree on the source of a broadcast".into());
                }
                let source = operand as usize ^ if shuffle == Shuffle::Xor { lane } else { 0 };
                value(lanes(active).find(|&other| other == source).unwrap_or(lane))
            }
            _ => Err("this is never generated".into()),
        }
    }
}
