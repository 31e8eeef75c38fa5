//! Compiles the variants of one listed kernel.

use super::{
    facts::{covers, least_facts, with_addresses},
    listing::Listed,
    ptxas::Ptxas,
    refusal,
};
use crate::{
    Error, Result,
    bundle::{ObjectFormat, format},
    compile::{Form, Variant},
};
use biplane_ir::{ParamFacts, Prepared, Specialization, stored, target::Isa};
use std::ops::Range;

/// A variant whose objects have no place in a file yet.
pub(super) struct Made {
    pub variant: format::Variant,
    pub objects: Vec<(ObjectFormat, Vec<u8>)>,
    /// Where the code expects each argument.
    pub ranges: Vec<Range<usize>>,
}

pub(super) struct Maker<'a> {
    pub kernel: &'a Listed,
    pub ptxas: Option<&'a Ptxas>,
    pub for_simulator: bool,
    pub made: Vec<Made>,
    pub notes: Vec<String>,
}

impl Maker<'_> {
    /// Makes a variant for each launch's facts, and general ones for all other launches.
    pub(super) fn make_all(&mut self) -> Result<()> {
        let (mut general, mut aligned) = (Vec::new(), Vec::new());
        for sample in &self.kernel.samples {
            let exact = sample.specialization();
            // The mistakes in a kernel itself show here.
            let specialised = self.make(sample, &exact)?;
            self.made.extend(specialised);
            let launch = match general.iter().find(|general| covers(general, &exact)) {
                Some(known) => known,
                None => general.push_mut(self.make_general(sample)?),
            };
            let launch = with_addresses(launch, sample);
            if self.kernel.starts_copies && !general.contains(&launch) && !aligned.contains(&launch) {
                let made = self.make(sample, &launch)?;
                self.keep_with_cautious(made, sample, &launch)?;
                aligned.push(launch);
            }
        }
        Ok(())
    }

    /// Gives what the variant still assumes: nothing, unless the kernel cannot compile so.
    fn make_general(&mut self, sample: &Variant) -> Result<Specialization> {
        let mut launch =
            Specialization { facts: vec![ParamFacts::default(); sample.arguments.len()], ..sample.general() };
        let mut made = self.make(sample, &launch);
        if let Err(error @ (Error::Compile { .. } | Error::SharedMemory { .. })) = &made {
            let name = &self.kernel.name;
            self.notes.push(format!("`{name}` takes only launches as aligned as those that were listed: {error}"));
            launch = least_facts(sample);
            made = self.make(sample, &launch);
        }
        self.keep_with_cautious(made?, sample, &launch)?;
        Ok(launch)
    }

    /// The cautious form is for launches that fail the checks which were left to the host.
    fn keep_with_cautious(&mut self, mut made: Vec<Made>, sample: &Variant, launch: &Specialization) -> Result<()> {
        if made.iter().any(|made| !made.variant.precondition.is_empty()) {
            made.extend(self.make(&Variant { cautious: true, ..sample.clone() }, launch)?);
        }
        self.made.extend(made);
        Ok(())
    }

    /// One variant, and a second if the simulator needs its own.
    fn make(&mut self, sample: &Variant, launch: &Specialization) -> Result<Vec<Made>> {
        let code = sample.compilation_for(launch, Form::Object)?;
        let mut made = vec![Made::new(&code.ir, launch, code.module.symbol())?];
        let (objects, bytes) = (&mut made[0].objects, code.object.bytes().to_vec());
        if let Isa::Ptx { .. } = launch.target.isa {
            let cubin = self.ptxas.map(|ptxas| ptxas.assemble(launch.target, &bytes, &mut self.notes)).transpose()?;
            objects.extend(cubin.flatten().map(|cubin| (ObjectFormat::Cubin, cubin)));
            objects.push((ObjectFormat::Ptx, bytes));
        } else {
            objects.push((ObjectFormat::CodeObject, bytes));
        }
        if self.for_simulator && self.kernel.knows_simulator {
            let code = sample.compilation_for(launch, Form::Simulated)?;
            let objects = vec![(ObjectFormat::Bitcode, code.module.bitcode())];
            made.push(Made { objects, ..Made::new(&code.ir, launch, code.module.symbol())? });
        } else if self.for_simulator {
            objects.push((ObjectFormat::Bitcode, code.module.bitcode()));
        }
        Ok(made)
    }
}

impl Made {
    fn new(ir: &Prepared, launch: &Specialization, symbol: &str) -> Result<Self> {
        let shared = biplane_ir::SharedLayout::of(ir);
        let variant = || {
            Ok::<_, stored::Invalid>(format::Variant {
                facts: launch.facts.iter().copied().map(stored::Facts::of).collect::<Result<_, _>>()?,
                max_blocks: launch.geometry.max_blocks,
                precondition: stored::Precondition::of(ir.precondition())?,
                shared_bytes: shared.bytes,
                shared_from_launch: shared.from_launch,
                cooperative: ir.is_cooperative(),
                cluster: ir.cluster.unwrap_or(1),
                messages: ir.messages().iter().map(stored::Message::of).collect::<Result<_, _>>()?,
                prints: ir.prints().iter().map(stored::Print::of).collect::<Result<_, _>>()?,
                tensor_maps: ir.tensor_maps.iter().map(stored::TensorMap::of).collect::<Result<_, _>>()?,
                symbol: symbol.into(),
                objects: Vec::new(),
                early_reads: ir.early_reads().map(Vec::from),
            })
        };
        let variant = variant().map_err(|error| refusal(format_args!("in `{}`, {error}", ir.name)))?;
        Ok(Self { variant, objects: Vec::new(), ranges: ir.argument_ranges() })
    }
}
