//! The simulator as a back end.

mod calls;
mod schedule;

use crate::{
    Device, DeviceKind, Error, Properties, Result,
    driver::{Direction, Fill, Launch, RawStream, Transfer},
    lock,
};
use biplane_ir::{report, target::Target};
use biplane_sim::{Memory, Options, Profile, Program};
use rustc_hash::FxHashMap;
use schedule::{Position, Run, Schedule, Work};
use std::{
    any::Any,
    collections::VecDeque,
    io::{self, Write},
    num::NonZeroU32,
    ptr, slice,
    sync::{Arc, Mutex, OnceLock},
    time::Instant,
};

const KEPT_PROFILES: usize = 1024;

/// How a device is simulated.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Simulation {
    /// The size of the device's memory. The host pays only for the pages that are touched.
    pub memory_bytes: u64,
    /// How many processors it says that it has. They share the resident threads of its options.
    pub processors: NonZeroU32,
    /// How launches are run and checked. The seed also picks the order in which streams take turns.
    pub options: Options,
    /// Whether each profile that the options ask for goes to standard error too, as with `BIPLANE_SIM_PROFILE`.
    pub prints_profiles: bool,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            memory_bytes: 32 << 30,
            processors: NonZeroU32::MIN,
            options: Options::default(),
            prints_profiles: false,
        }
    }
}

impl Simulation {
    /// The defaults, changed by the `BIPLANE_SIM_*` variables.
    pub fn from_env() -> Result<Self> {
        let options = Options::from_env().map_err(failed)?;
        Ok(Self { prints_profiles: options.profile, options, ..Self::default() })
    }
}

impl Device {
    /// Synchronises, and takes the name and profile of each launch since the last call, up to the latest 1,024.
    ///
    /// There are none unless the device is simulated, with profiles turned on in its [options](Simulation::options).
    pub fn take_profiles(&self) -> Result<Vec<(&'static str, Profile)>> {
        self.sync()?;
        let simulator = (&*self.engine.driver as &dyn Any).downcast_ref::<Simulator>();
        Ok(simulator.map_or(Vec::new(), |simulator| lock(&simulator.profiles).drain(..).collect()))
    }
}

fn failed(error: biplane_sim::Error) -> Error {
    match error {
        biplane_sim::Error::Variable { name, value, expected } => Error::Setting { variable: name, value, expected },
        other => Error::Driver { call: "the simulator", code: 0, description: other.to_string() },
    }
}

pub(crate) struct Simulator {
    properties: Properties,
    options: Options,
    prints_profiles: bool,
    profiles: Mutex<VecDeque<(&'static str, Profile)>>,
    memory: Memory,
    /// Held while work runs, so work runs one piece at a time.
    machine: Mutex<Machine>,
}

struct Machine {
    schedule: Schedule,
    /// The size of each allocation, by place and address.
    sizes: [FxHashMap<u64, u64>; 2],
    device_bytes: u64,
    /// The latest recording of each event that has one.
    events: FxHashMap<usize, (Position, Arc<OnceLock<Instant>>)>,
    kernels: Vec<Kernel>,
    graphs: FxHashMap<usize, Vec<Run>>,
    handles: usize,
}

struct Kernel {
    name: &'static str,
    program: Arc<Program>,
    shared_bytes: u64,
}

impl Machine {
    fn handle(&mut self) -> usize {
        self.handles += 1;
        self.handles
    }

    fn run_of(&self, launch: &Launch<'_>) -> Run {
        let Kernel { name, program, .. } = &self.kernels[launch.kernel.function];
        let report = launch.ranges.iter().nth_back(1).and_then(|range| launch.arguments[range.clone()].try_into().ok());
        let (arguments, report) = (launch.arguments.to_vec(), report.map_or(0, u64::from_le_bytes));
        Run {
            name,
            program: program.clone(),
            blocks: launch.shape.blocks,
            shared_bytes: launch.shared_bytes,
            arguments,
            report,
        }
    }
}

impl Simulator {
    pub(crate) fn new(
        target: &'static Target,
        Simulation { memory_bytes, processors, options, prints_profiles }: Simulation,
    ) -> Self {
        let properties = Properties {
            name: format!("sim:{target}"),
            model: format!("simulated {target}"),
            driver: "simulator".into(),
            kind: DeviceKind::Simulator,
            target,
            memory_bytes,
            cache_bytes: 0,
            processors: processors.get(),
            threads_per_processor: options.resident_threads / processors,
            cooperative: true,
        };
        let machine = Machine {
            schedule: Schedule::new(options.seed),
            sizes: Default::default(),
            device_bytes: 0,
            events: FxHashMap::default(),
            kernels: Vec::new(),
            graphs: FxHashMap::default(),
            handles: 0,
        };
        Self {
            properties,
            options,
            prints_profiles,
            profiles: Mutex::default(),
            memory: Memory::new(memory_bytes),
            machine: Mutex::new(machine),
        }
    }

    fn note_profile(&self, kernel: &'static str, profile: Profile) {
        if self.prints_profiles {
            let table = format!("biplane: kernel `{kernel}` on {}\n{profile}\n", self.properties.name);
            let _ = io::stderr().write_all(table.as_bytes());
        }
        let mut profiles = lock(&self.profiles);
        if profiles.len() == KEPT_PROFILES {
            profiles.pop_front();
        }
        profiles.push_back((kernel, profile));
    }

    fn push(&self, machine: &mut Machine, stream: RawStream, work: Work) {
        if let Some(goal) = machine.schedule.push(stream.0, work) {
            self.run_to(machine, goal);
        }
    }

    fn run_to(&self, machine: &mut Machine, goal: Position) {
        while self.step(machine, goal) {}
    }

    /// Does one piece of work, unless the goal has been reached.
    fn step(&self, machine: &mut Machine, goal: Position) -> bool {
        let Some((stream, work)) = machine.schedule.next(goal) else { return false };
        if let Err(error) = self.perform(&work)
            && (error.outranks_faults() || !matches!(&work, Work::Run(run) if self.has_faulted(run)))
        {
            machine.schedule.streams[stream].finding.get_or_insert(match work {
                Work::Run(run) => Error::Simulator { kernel: run.name, cause: Arc::new(error) },
                _ => failed(error),
            });
        }
        true
    }

    /// What the simulator finds after a fault is often only its consequence.
    fn has_faulted(&self, run: &Run) -> bool {
        let mut words = [0; report::WORDS];
        self.memory.read(run.report, bytemuck::bytes_of_mut(&mut words)).is_ok()
            && report::faulted_tag(&words).is_some()
    }

    fn perform(&self, work: &Work) -> Result<(), biplane_sim::Error> {
        match *work {
            Work::Run(ref run) => {
                if let Some(profile) = run
                    .program
                    .run_with_shared(&self.memory, run.blocks, run.shared_bytes, &run.arguments, &self.options)?
                    .profile
                {
                    self.note_profile(run.name, profile);
                }
                Ok(())
            }
            Work::Copy(Transfer { direction, to, from, bytes }) => {
                let host = |address: u64| ptr::with_exposed_provenance_mut::<u8>(address as usize);
                // SAFETY: whoever queued the copy keeps the pinned memory alive and unchanged until it is done.
                unsafe {
                    match direction {
                        Direction::Within => self.memory.copy(to, from, bytes),
                        Direction::ToDevice => self.memory.write(to, slice::from_raw_parts(host(from), bytes as usize)),
                        Direction::ToHost => {
                            self.memory.read(from, slice::from_raw_parts_mut(host(to), bytes as usize))
                        }
                    }
                }
            }
            Work::Fill(Fill { address, pattern, width: 1, count }) => self.memory.fill(address, count, pattern as u8),
            Work::Fill(Fill { address, pattern, width, count }) => {
                let piece = pattern.to_le_bytes()[..width.into()].repeat(count.min(1 << 16) as usize);
                let end = address + count * u64::from(width);
                let write = |at: u64| self.memory.write(at, &piece[..piece.len().min((end - at) as usize)]);
                (address..end).step_by(piece.len().max(1)).try_for_each(write)
            }
            Work::Renew { address, bytes } => self.memory.renew(address, bytes),
            Work::Stamp(ref time) => {
                time.get_or_init(Instant::now);
                Ok(())
            }
            Work::Wait(_) => Ok(()),
        }
    }
}
