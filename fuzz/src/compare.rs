//! Runs each program on the host and on a device, and prints a line with the verdict.

use crate::{
    ALL, Cells, Group, Input, Launch, Native, OUT, PAIRS, cells,
    digest::see,
    inputs::{self, WORDS},
    items::Pair,
    model,
};
use biplane::{Channel, Device, Error};
use fastrand::Rng;
use std::{
    collections::HashMap,
    env, fmt, mem,
    panic::{self, AssertUnwindSafe},
    sync::Mutex,
};

/// Each takes a launch of its own, since a launch reports only its first.
const FAULTS_PER_PROGRAM: usize = 3;

/// The latest panic of any thread.
static PANIC: Mutex<Option<Panic>> = Mutex::new(None);

/// What has been printed since it was last taken, by the host's copy of a program or by a kernel.
static PRINTED: Mutex<String> = Mutex::new(String::new());
/// Less text than this has room, however many bytes its prints take.
const SURELY_KEPT: usize = 16 << 10;
/// Stands in the text for a device's note that it was cut.
const CUT: &str = "\0";

/// Takes what the host's copy of a program prints.
pub fn record(text: fmt::Arguments<'_>, end: &str) {
    *PRINTED.lock().unwrap() += &format!("{text}{end}");
}

fn printed() -> String {
    mem::take(&mut PRINTED.lock().unwrap())
}

fn open(name: &str) -> Result<Device, Error> {
    let device = Device::named(name)?;
    device.on_print(|channel, text| *PRINTED.lock().unwrap() += if channel == Channel::Stdout { text } else { CUT });
    Ok(device)
}

#[derive(Clone, Debug)]
struct Panic {
    /// Unknown where a library does not name its caller.
    line: Option<u32>,
    message: String,
}

/// A thread's log, and its parts of `out` and `pairs`.
type Output = (u64, [u32; OUT], [Pair<i16>; PAIRS]);

enum Failure {
    /// The kernel, which may hold other programs too, did not compile.
    Refused(String),
    Differs(&'static str, String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Compile { .. } | Error::Load { .. } => Self::Refused(error.to_string()),
            Error::Fault { .. } => Self::Differs("false-fault", error.to_string()),
            _ => Self::Differs("finding", error.to_string()),
        }
    }
}

fn catch<R>(run: impl FnOnce() -> R) -> Result<R, Panic> {
    panic::catch_unwind(AssertUnwindSafe(run)).map_err(|_| PANIC.lock().unwrap().take().expect("the hook ran"))
}

/// With an argument, starts at that program and gives each a kernel of its own, so that a crash shows which it was.
///
/// They run on the device that `BIPLANE_DEVICE` names, or else on their group's simulated targets.
///
/// Prints `same FAULTS`, or the kind of difference and its description.
#[track_caller]
pub fn main(groups: &[Group]) {
    let file = panic::Location::caller().file();
    panic::set_hook(Box::new(move |info| {
        let line = info.location().filter(|at| at.file() == file).map(|at| at.line());
        *PANIC.lock().unwrap() = Some(Panic { line, message: info.payload_as_str().unwrap_or_default().into() });
    }));
    let first: Option<usize> = env::args().nth(1).and_then(|first| first.parse().ok());
    let (chosen, mut devices) = (env::var("BIPLANE_DEVICE").ok().filter(|name| !name.is_empty()), HashMap::new());
    let programs = groups.iter().flat_map(|group| (0..group.native.len() as u8).map(move |which| (group, which)));
    let mut alone = true;
    for (group, which) in programs.skip(first.unwrap_or(0)) {
        alone = first.is_some() || alone && which > 0;
        let on_target = |target: String| {
            let device = devices.entry(target.clone()).or_insert_with(|| open(&target));
            let device = device.as_ref().map_err(|error| format!("finding {error}"))?;
            let check = |only| {
                catch(|| Trial::new(group, device, which, only).check())
                    .unwrap_or_else(|panic| Err(Failure::Refused(format!("Biplane panicked: {panic:?}"))))
            };
            let mut verdict = check(if alone { which } else { ALL });
            if let (Err(Failure::Refused(all)), false) = (&verdict, alone) {
                eprintln!("{all}");
                (verdict, alone) = (check(which), true);
            }
            verdict.map_err(|failure| match failure {
                Failure::Refused(why) => format!("refusal on {target}: {why}"),
                Failure::Differs(kind, how) => format!("{kind} on {target}: {how}"),
            })
        };
        let simulated = group.targets.map(|target| format!("sim:{target}")).into();
        match chosen
            .clone()
            .map_or(simulated, |name| vec![name])
            .into_iter()
            .map(on_target)
            .sum::<Result<usize, String>>()
        {
            Ok(faults) => println!("same {faults}"),
            Err(difference) => println!("{}", difference.replace('\n', " ")),
        }
    }
}

/// One program on one device.
struct Trial<'a> {
    group: &'a Group,
    device: &'a Device,
    native: (Native, u32),
    which: u8,
    only: u8,
    data: Vec<i32>,
    uniform: u32,
    words: Vec<[u64; WORDS]>,
}

impl<'a> Trial<'a> {
    fn new(group: &'a Group, device: &'a Device, which: u8, only: u8) -> Self {
        let rng = &mut Rng::with_seed(group.seed);
        let data = (0..rng.usize(5..10)).map(|_| inputs::integer(rng) as i32).collect();
        let (uniform, words) = (rng.u32(..7), (0..group.threads).map(|_| inputs::words(rng)).collect());
        Self { group, device, native: group.native[usize::from(which)], which, only, data, uniform, words }
    }

    fn input(&self, thread: usize) -> Input {
        Input::new(&self.words[thread], thread, self.uniform)
    }

    fn run_thread(&self, thread: usize) -> Result<Output, Panic> {
        let (mut log, mut out, mut pairs) = (1, [0; OUT], inputs::pairs(&self.words[thread]));
        let (native, below) = self.native;
        let run = |cells: Cells<'_>| native(self.input(thread), &self.data, &mut out, &mut pairs, cells, &mut log);
        let result = catch(|| cells::on_host(run));
        see(result.map_err(|panic| Panic { line: panic.line.map(|line| line - below), ..panic })?, &mut log);
        Ok((log, out, pairs))
    }

    /// How each thread ends, and what it prints.
    fn on_host(&self) -> (Vec<Result<Output, Panic>>, Vec<String>) {
        printed();
        let (width, threads) = (self.device.plane_width(), self.words.len());
        let plane =
            |first| model::run(width, width.min(threads - first), |lane| (self.run_thread(first + lane), printed()));
        (0..threads).step_by(width).flat_map(plane).collect()
    }

    /// Threads that are not `live` do nothing.
    fn on_device(&self, live: impl Fn(usize) -> bool) -> Result<Vec<Output>, Error> {
        let (device, threads) = (self.device, self.words.len());
        let mut launch = Launch {
            words: device.upload(self.words.as_flattened())?,
            data: device.upload(&self.data)?,
            out: device.zeros(threads * OUT)?,
            logs: device.upload(&(0..threads).map(|thread| live(thread).into()).collect::<Vec<_>>())?,
            pairs: device.upload(&self.words.iter().flat_map(inputs::pairs).collect::<Vec<_>>())?,
            cells: cells::Buffers::zeros(device, threads)?,
            uniform: self.uniform,
            which: self.which,
            only: self.only,
        };
        (self.group.launch)(device, &mut launch).and_then(|()| device.sync())?;
        let (logs, out, pairs) = (launch.logs.to_vec()?, launch.out.to_vec()?, launch.pairs.to_vec()?);
        Ok((0..threads).map(|thread| (logs[thread], out.as_chunks().0[thread], pairs.as_chunks().0[thread])).collect())
    }

    /// Gives the number of faults that it compared.
    fn check(&self) -> Result<usize, Failure> {
        let (wanted, texts) = self.on_host();
        let outputs = self.on_device(|thread| wanted[thread].is_ok())?;
        let (text, live) = (printed(), texts.iter().zip(&wanted).filter(|(_, end)| end.is_ok()));
        let whole: String = live.map(|(text, _)| text.as_str()).collect();
        let may_be_cut = |text: &str| text.contains(CUT) && texts.iter().map(String::len).sum::<usize>() > SURELY_KEPT;
        if text != whole && !may_be_cut(&text) {
            let first = text.lines().zip(whole.lines()).find(|(got, wanted)| got != wanted);
            let how = format!("{} bytes, not {}; the first lines that differ are {first:?}", text.len(), whole.len());
            return Err(Failure::Differs("print", how));
        }
        let mut panics: Vec<(usize, &Panic)> = Vec::new();
        for (thread, (wanted, got)) in wanted.iter().zip(outputs).enumerate() {
            match wanted {
                Ok(wanted) if *wanted != got => {
                    let how =
                        format!("the log, `out` and `pairs` are {got:?}, not {wanted:?}, for {:?}", self.input(thread));
                    return Err(Failure::Differs("result", format!("{how} and data {:?}", self.data)));
                }
                Err(panic) if !panics.iter().any(|(_, known)| known.is_like(panic)) => panics.push((thread, panic)),
                _ => {}
            }
        }
        panics.truncate(FAULTS_PER_PROGRAM);
        for &(faulting, panic) in &panics {
            let (kind, got) = match self.on_device(|thread| thread == faulting || wanted[thread].is_ok()) {
                Ok(_) => ("missed-fault", "no fault".into()),
                Err(Error::Fault { fault, .. }) if fault.message != panic.message => ("message", format!("{fault:?}")),
                Err(Error::Fault { fault, .. })
                    if fault.thread as usize != faulting || panic.line.is_some_and(|at| at != fault.location.line) =>
                {
                    ("place", format!("{fault:?}"))
                }
                Err(Error::Fault { .. }) => match printed() {
                    text if text.contains(&texts[faulting]) || may_be_cut(&text) => continue,
                    text => ("print", format!("{text:?} lacks {:?} before the fault", texts[faulting])),
                },
                Err(other) => return Err(other.into()),
            };
            return Err(Failure::Differs(kind, format!("{got}, not {panic:?}, for {:?}", self.input(faulting))));
        }
        Ok(panics.len())
    }
}

impl Panic {
    /// Whether only their numbers differ.
    fn is_like(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|panic| panic.message.chars().filter(|c| c.is_alphabetic()));
        self.line == other.line && own.eq(others)
    }
}
