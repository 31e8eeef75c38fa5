//! Copies between the host and a tensor, whose rows may have gaps between them.

use super::{BiplaneServer, Region, failed};
use cubecl_core::{environment::backtrace::BackTrace, zspace::striding::has_pitched_row_major_strides};
use cubecl_environment::stream::StreamId;
use cubecl_server::{
    allocator::Pitch,
    server::{CopyDescriptor, IoError, ServerError},
};

/// The rows of a tensor that is not empty. Without gaps it has one.
fn rows(tensor: &CopyDescriptor, bytes: usize) -> Result<Pitch, ServerError> {
    if !has_pitched_row_major_strides(&tensor.shape, &tensor.strides) {
        return Err(IoError::UnsupportedStrides { backtrace: BackTrace::capture() }.into());
    }
    let whole = Pitch { width_bytes: bytes, height: 1, stride_bytes: bytes };
    Ok(Pitch::of(&tensor.shape, &tensor.strides, tensor.elem_size).unwrap_or(whole))
}

/// The bytes from the start of the first row to the end of the last, if the region has so many.
fn span(region: &Region, rows: Pitch) -> Result<usize, ServerError> {
    let (end, len) =
        ((rows.height - 1).saturating_mul(rows.stride_bytes).saturating_add(rows.width_bytes), region.range().len());
    if end > len { Err(failed(biplane::Error::Range { start: 0, end, len })) } else { Ok(end) }
}

impl BiplaneServer {
    pub(super) fn download(&mut self, tensor: &CopyDescriptor, id: StreamId) -> Result<Vec<u8>, ServerError> {
        let bytes = tensor.shape.iter().fold(tensor.elem_size, |bytes, &side| bytes.saturating_mul(side));
        if bytes == 0 {
            return Ok(Vec::new());
        }
        let (rows, region, stream) =
            (rows(tensor, bytes)?, self.streams.region(&tensor.handle)?, self.streams.stream(id)?);
        let mut spread = vec![0; span(&region, rows)?];
        stream.read(&region.lock().slice(region.range()).slice(..spread.len()), &mut spread).map_err(failed)?;
        if rows.height == 1 {
            return Ok(spread);
        }
        Ok((0..rows.height).flat_map(|row| &spread[row * rows.stride_bytes..][..rows.width_bytes]).copied().collect())
    }

    pub(super) fn upload(&mut self, tensor: &CopyDescriptor, data: &[u8], id: StreamId) -> Result<(), ServerError> {
        if data.is_empty() {
            return Ok(());
        }
        let (rows, region, stream) =
            (rows(tensor, data.len())?, self.streams.region(&tensor.handle)?, self.streams.stream(id)?);
        let room = rows.height.saturating_mul(rows.width_bytes);
        if data.len() != room {
            return Err(failed(biplane::Error::Lengths { from: data.len(), to: room }));
        }
        span(&region, rows)?;
        let mut buffer = region.lock();
        for (position, row) in data.chunks(rows.width_bytes).enumerate() {
            let start = region.range().start + position * rows.stride_bytes;
            stream.write(&mut buffer.slice_mut(start..start + row.len()), row).map_err(failed)?;
        }
        Ok(())
    }
}
