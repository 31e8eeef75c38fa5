//! Launches. One that fails leaves its error on the buffers that it would have written, for their readers to find.

use super::{BiplaneServer, Region};
use crate::{
    arguments::{self, Layout, Place},
    program::{Arguments, Program, launch_error},
};
use biplane::DeviceKind;
use cubecl_core::CubeKernel;
use cubecl_environment::stream::StreamId;
use cubecl_server::{
    id::KernelId,
    server::{CopyDescriptor, CubeCount, KernelArguments, LaunchError, ServerError},
    stream::{ExecuteScope, FailureStore, WriteScoped, failed_writing},
    validation::{validate_cube_dim, validate_units},
};
use smallvec::SmallVec;

impl BiplaneServer {
    /// The kernel's program, which is defined at its first launch.
    pub(super) fn program(&mut self, id: &KernelId, kernel: Box<dyn CubeKernel>) -> Result<&Program, LaunchError> {
        if !self.programs.contains_key(id) {
            validate_cube_dim(&self.utilities.properties, id)?;
            validate_units(&self.utilities.properties, id)?;
            self.programs.insert(id.clone(), Program::new(kernel)?);
        }
        Ok(&self.programs[id])
    }

    /// # Safety
    ///
    /// The kernel keeps within its buffers.
    pub(super) unsafe fn start(
        &mut self,
        kernel: Box<dyn CubeKernel>,
        count: CubeCount,
        arguments: &KernelArguments,
        stream: StreamId,
    ) {
        let id = kernel.id();
        let io = self.program(&id, kernel).map(|program| SmallVec::<[_; 16]>::from_slice(&program.survey().io));
        let mut written = self.write_set();
        written.extend(arguments.buffers_written(io.as_deref().ok()).cloned());
        match io.map_err(ServerError::from).and_then(|io| Ok((io, self.cubes(count, stream)?))) {
            Err(error) => failed_writing(self, stream, written, error),
            Ok((_, cubes)) if cubes.contains(&0) => {}
            Ok((io, cubes)) => {
                let scope =
                    ExecuteScope::launching(self, id.clone(), stream, arguments.buffers_read(Some(&io)), written);
                // SAFETY: as the caller says.
                scope.execute(|server| unsafe { server.run(&id, cubes, arguments, stream) });
            }
        }
    }

    fn cubes(&mut self, count: CubeCount, stream: StreamId) -> Result<[u32; 3], ServerError> {
        match count {
            CubeCount::Static(x, y, z) => Ok([x, y, z]),
            CubeCount::Dynamic(binding) => {
                self.streams.ensure_written([&binding].into_iter())?;
                let bytes = self.download(&CopyDescriptor::new(binding, [3].into(), [1].into(), 4), stream)?;
                Ok(std::array::from_fn(|axis| u32::from_le_bytes(bytes.as_chunks().0[axis])))
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::start`].
    unsafe fn run(
        &mut self,
        id: &KernelId,
        cubes: [u32; 3],
        arguments: &KernelArguments,
        stream: StreamId,
    ) -> Result<(), ServerError> {
        let (mut regions, mut buffers, mut offsets) = (Vec::<Region>::new(), SmallVec::new(), Vec::new());
        for binding in arguments.buffers() {
            let region = self.streams.region(binding)?;
            let (start, known) = (region.range().start, regions.iter().position(|other| other.shares_buffer(&region)));
            buffers.push(Place { allocation: known.unwrap_or(regions.len()), has_offset: start > 0 });
            offsets.extend((start > 0).then_some(start as u64));
            regions.extend(known.is_none().then_some(region));
        }
        let (stream, information) = (self.streams.stream(stream)?, &arguments.info.data[..]);
        let program = self.programs.get_mut(id).expect("the launch has defined it");
        let ranks = arguments::ranks(program.survey(), information).ok_or_else(|| launch_error(program.misfit()))?;
        let mut guards: SmallVec<[_; 8]> = regions.iter().map(Region::lock).collect();
        let allocations = &mut guards.iter_mut().map(|guard| &mut **guard).collect::<SmallVec<[_; 8]>>();
        let arguments = Arguments { layout: Layout { buffers, ranks }, allocations, offsets: &offsets, information };
        // SAFETY: as the caller says.
        unsafe { program.with_call(cubes, arguments, |grid, call| stream.launch(grid, call)) }.map_err(launch_error)?;
        // CubeCL can blame a launch only now, and not at a later synchronisation.
        if self.device.properties().kind == DeviceKind::Simulator || program.has_checks() {
            stream.sync().map_err(launch_error)?;
        }
        Ok(())
    }
}
