//! From one of CubeCL's kernels and its arguments to a [`Call`].

use crate::{
    arguments::{self, Layout, Place},
    import::{self, Control},
    lock,
    survey::{self, Definition, Survey},
};
use biplane::{Buffer, Call, Compilation, Device, Grid, Simulation, Target};
use biplane_ir::{Access, Constant, Kernel, Specialization};
use cubecl_core::{
    CompilationError, CubeKernel,
    environment::backtrace::BackTrace,
    server::{LaunchError, ResourceLimitError},
};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

/// One of CubeCL's kernels, with its generics and compile-time values.
pub struct Program {
    source: Arc<Source>,
    /// The number of each variant that has been called.
    variants: FxHashMap<Layout, u64>,
    control: Control,
}

struct Source {
    name: &'static str,
    kernel: Box<dyn CubeKernel>,
    survey: Survey,
    /// Kept from the survey for the first import. It is too large to keep for others.
    definition: Mutex<Option<Definition>>,
}

/// A call names its kernel by a function and some words, so the one word is a position here.
static VARIANTS: Mutex<Vec<Variant>> = Mutex::new(Vec::new());

#[derive(Clone)]
struct Variant {
    source: Arc<Source>,
    layout: Layout,
    control: Control,
}

fn build(launch: &Specialization, words: &[u64]) -> Result<Kernel, Box<dyn std::error::Error + Send + Sync>> {
    let Variant { source, layout, control } = lock(&VARIANTS)[words[0] as usize].clone();
    let kept = lock(&source.definition).take();
    let definition = kept.map_or_else(|| survey::define(&*source.kernel).map(|(definition, _)| definition), Ok)?;
    Ok(import::import(&definition, &source.survey, &layout, control, launch)?)
}

/// What a launch passes, as the [`Layout`] has it.
pub struct Arguments<'a, 'b> {
    pub layout: Layout,
    pub allocations: &'a mut [&'b mut Buffer<u8>],
    pub offsets: &'a [u64],
    /// The scalars, lengths, shapes and strides, as CubeCL packs them.
    pub information: &'a [u64],
}

impl Program {
    pub fn new(kernel: Box<dyn CubeKernel>) -> Result<Self, CompilationError> {
        let (definition, survey) = survey::define(&*kernel)?;
        let (name, definition) = (kernel.id().short_name(), Mutex::new(Some(definition)));
        let source = Arc::new(Source { name, kernel, survey, definition });
        Ok(Self { source, variants: FxHashMap::default(), control: Control::Branches })
    }

    pub fn survey(&self) -> &Survey {
        &self.source.survey
    }

    /// Whether the kernel can fault on a card.
    pub fn has_checks(&self) -> bool {
        self.control == Control::Masks
    }

    /// The error for arguments that are not this kernel's.
    pub fn misfit(&self) -> biplane::Error {
        let problem = "its buffers, scalars or shapes are not those that its definition declares".into();
        biplane::Error::Arguments { kernel: self.source.name, problem }
    }

    /// Gives `run` the call and its grid. If that finds control which is not proved uniform, it gets a second call.
    ///
    /// # Safety
    ///
    /// If `run` launches the call, the kernel must keep within its allocations.
    pub unsafe fn with_call<T>(
        &mut self,
        cubes: [u32; 3],
        mut arguments: Arguments<'_, '_>,
        run: impl Fn(Grid, Call<'_>) -> biplane::Result<T>,
    ) -> biplane::Result<T> {
        let (cube, cluster) = (self.survey().settings.cube_dim, self.survey().cluster);
        let blocks = cluster.blocks(cubes).ok_or_else(|| biplane::Error::Arguments {
            kernel: self.source.name,
            problem: format!("it runs in clusters of {:?} cubes, but the launch has {cubes:?}", cluster.sides()),
        })?;
        let grid = Grid::new(blocks, [cube.x, cube.y, cube.z]);
        loop {
            // SAFETY: as the caller says.
            match run(grid, unsafe { self.call(&mut arguments) }?) {
                Err(error) if self.control == Control::Branches && wants_uniformity(&error) => {
                    self.control = Control::Masks;
                    self.variants.clear();
                }
                outcome => return outcome,
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::with_call`].
    unsafe fn call<'a>(&mut self, arguments: &'a mut Arguments<'_, '_>) -> biplane::Result<Call<'a>> {
        let (layout, source) = (&arguments.layout, &self.source);
        if layout.buffers.len() != source.survey.io.len() {
            return Err(self.misfit());
        }
        let variant = *self.variants.entry(layout.clone()).or_insert_with(|| {
            let mut variants = lock(&VARIANTS);
            variants.push(Variant { source: source.clone(), layout: layout.clone(), control: self.control });
            variants.len() as u64 - 1
        });
        // SAFETY: the kernel keeps within the allocations, and the survey says which of them it writes.
        let mut call = unsafe { Call::new(source.name, build) };
        call.push_comptime(variant);
        for (allocation, access) in arguments.allocations.iter_mut().zip(layout.accesses(&source.survey)) {
            match access {
                Access::Read => call.push_slice(allocation.slice(..)),
                Access::Write => call.push_slice_mut(allocation.slice_mut(..)),
            }
        }
        arguments.offsets.iter().for_each(|&offset| call.push_fixed(offset.into()));
        for range in layout.numbers(&source.survey) {
            let carrier = arguments::carrier(range.len());
            let bits = arguments::number(arguments.information, range).ok_or_else(|| self.misfit())?;
            call.push_fixed(Constant::new(carrier, bits.into()));
        }
        Ok(call)
    }
}

fn wants_uniformity(error: &biplane::Error) -> bool {
    use biplane_ir::Error::{DivergentControl, VaryingFragmentAddress};
    let biplane::Error::Compile { cause, .. } = error else { return false };
    matches!(cause.downcast_ref(), Some(DivergentControl { .. } | VaryingFragmentAddress { .. }))
}

/// The same error in CubeCL's terms. Its tuner passes over a kernel that is refused, and reports any other failure.
pub fn launch_error(error: biplane::Error) -> LaunchError {
    let (reason, backtrace) = (error.to_string(), BackTrace::capture());
    match error {
        biplane::Error::Compile { cause, .. } => match (cause.downcast_ref(), cause.downcast_ref()) {
            (Some(&import::Error::SharedMemory { requested, max }), _) => {
                ResourceLimitError::SharedMemory { requested, max, backtrace }.into()
            }
            (Some(import::Error::Uncovered(_)), _) => {
                CompilationError::UnsupportedInstruction { reason, backtrace }.into()
            }
            (_, Some(biplane_ir::Error::Malformed { .. })) => LaunchError::Unknown { reason, backtrace },
            _ => CompilationError::Generic { reason, backtrace }.into(),
        },
        biplane::Error::OutOfMemory { .. } => LaunchError::OutOfMemory { reason, backtrace },
        _ => LaunchError::Unknown { reason, backtrace },
    }
}

/// Compiles a kernel for any target, with no cache and no need of such a device.
///
/// The code is what a launch of so many cubes would run, on separate buffers and with tensors of these ranks.
pub fn compile(
    kernel: Box<dyn CubeKernel>,
    target: &'static Target,
    cubes: [u32; 3],
    ranks: &[usize],
) -> Result<Compilation, LaunchError> {
    let mut program = Program::new(kernel)?;
    let survey = program.survey();
    if survey.reads_shapes && ranks.len() != survey.info.num_extended_meta() {
        return Err(launch_error(program.misfit()));
    }
    let buffers = (0..survey.io.len()).map(|allocation| Place { allocation, has_offset: false }).collect();
    let layout = Layout { buffers, ranks: if survey.reads_shapes { ranks.into() } else { Default::default() } };
    let information = vec![0; layout.numbers(survey).last().map_or(0, |range| range.end.div_ceil(8))];
    let mut compile = || {
        let device = Device::simulated(target, Simulation::default())?;
        let mut buffers = layout.buffers.iter().map(|_| device.alloc(16)).collect::<biplane::Result<Vec<_>>>()?;
        let allocations = &mut buffers.iter_mut().collect::<Vec<_>>();
        let arguments = Arguments { layout: layout.clone(), allocations, offsets: &[], information: &information };
        // SAFETY: nothing is launched.
        unsafe { program.with_call(cubes, arguments, |grid, call| call.compile(target, grid)) }
    };
    compile().map_err(launch_error)
}
