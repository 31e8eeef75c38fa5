//! Copies between global and shared memory: a thread's, a plane's, and a copy engine's.

use super::{Origin, Outcome, shared::Span};
use crate::{
    hardware::{
        asynchronous::{Action, Queue},
        nvidia::{tensor_map, wgmma::swizzle},
    },
    memory::segment::ARGUMENTS,
    run::block::Block,
};
use biplane_ir::{Scalar, asynchronous::TiledTensor};
use std::{ops::Range, ptr};

/// Bytes on their way to shared memory.
#[derive(Clone)]
pub(super) struct Landing {
    pub origin: Origin,
    pub span: Span,
    pub data: Vec<u8>,
}

/// A box on its way to global memory.
pub(super) struct Store {
    pub origin: Origin,
    /// What it reads, until it has.
    span: Option<Span>,
    added_as: Option<Scalar>,
    /// Each run of bytes, with its address.
    rows: Vec<(u64, Vec<u8>)>,
}

impl Store {
    pub fn is_reading(&self) -> bool {
        self.span.is_some()
    }
}

/// A box of a tensor, and its place in shared memory.
struct Part {
    span: Span,
    swizzle_bytes: u32,
    added_as: Option<Scalar>,
    /// For each row that is inside the tensor: the bytes of the unswizzled box that are, and their address.
    rows: Vec<(Range<usize>, u64)>,
}

impl Part {
    /// Puts a box's chunks in the order of shared memory, or back. The hardware takes its key from the address.
    fn reorder(&self, data: &[u8]) -> Vec<u8> {
        let start = self.span.offset as u32;
        let chunk = |at: u32| {
            data.get((swizzle(start + at, self.swizzle_bytes) - start) as usize..)
                .map_or(&[0; 16][..], |rest| &rest[..16])
        };
        (0..data.len() as u32).step_by(16).flat_map(chunk).copied().collect()
    }
}

impl Block<'_> {
    fn read_global(&mut self, site: u32, address: u64, to: &mut [u8]) -> Outcome {
        if !to.is_empty() {
            let from = self.access(self.operation(site).global[0], address, Some(to.len() as u64))?;
            // SAFETY: that many bytes were just checked, and they are not the buffer's.
            unsafe { ptr::copy_nonoverlapping(from, to.as_mut_ptr(), to.len()) };
        }
        Ok(())
    }

    fn queue_copy(&mut self, site: u32, span: Span, from: u64, read: u64) -> Outcome {
        self.demand(read <= span.bytes, site, "it would read more than it copies")?;
        self.demand(
            read == 0 || from.is_multiple_of(span.bytes),
            site,
            "the source is not aligned to the copy's size",
        )?;
        let mut landing = Landing { origin: self.origin(site), span, data: vec![0; span.bytes as usize] };
        self.read_global(site, from, &mut landing.data[..read as usize])?;
        self.start_writing(site, span)?;
        self.flight.threads[self.current].copies.open.push(landing);
        Ok(())
    }

    pub(super) fn start_copy(&mut self, site: u32) -> Outcome {
        let [to, from, bytes, read] = [0, 1, 2, 3].map(|position| self.operand(site, position));
        self.queue_copy(site, self.span(site, to, bytes, bytes)?, from, read)
    }

    pub(super) fn load_directly(&mut self, site: u32, lane: u32) -> Outcome {
        let [from, first, bytes] = [0, 1, 2].map(|position| self.operand(site, position));
        self.queue_copy(site, self.span(site, first + u64::from(lane) * bytes, bytes, 4)?, from, bytes)?;
        self.flight.threads[self.current].copies.commit();
        Ok(())
    }

    /// What lands is then as if the thread had just written it.
    pub(super) fn finish_copies(&mut self, site: u32) -> Outcome {
        let mut pending = self.operand(site, 0);
        if let Action::Wait(Queue::DirectLoads) = self.operation(site).action {
            // The count of vector memory instructions is in bits 3:0 and 15:14.
            pending = pending & 0xf | pending >> 14 << 4 & 0x30;
        }
        for Landing { origin, span, data } in self.flight.threads[self.current].copies.finish(pending) {
            self.land(span, &data);
            self.access_now(origin.site, span, true)?;
        }
        Ok(())
    }

    /// Reads the operands from `first` on, which are a map and its coordinates.
    fn part(&mut self, site: u32, rank: usize, first: usize, shared: usize) -> Outcome<Part> {
        let (map, shared) = (self.operand(site, first).wrapping_sub(ARGUMENTS), self.operand(site, shared));
        let encoded = self.launch.arguments.get(map as usize..).and_then(|bytes| bytes.first_chunk());
        let Some(TiledTensor { address, element_bytes, added_as, sizes, strides, part, swizzle_bytes, .. }) =
            encoded.and_then(tensor_map::decode_tensor_map).filter(|tensor| tensor.rank == rank)
        else {
            return Err(self.objection(
                crate::FindingKind::Undefined,
                site,
                "no parameter is a tensor map of this rank there",
            ));
        };
        let corner: Vec<i64> = (1..=rank).map(|axis| (self.operand(site, first + axis) as i32).into()).collect();
        let (bytes, row_bytes) = (i64::from(element_bytes), (part[0] * element_bytes) as usize);
        self.demand(corner[0] * bytes % 16 == 0, site, "a box must start at a multiple of 16 bytes")?;
        self.demand(
            [0, row_bytes].contains(&(swizzle_bytes as usize)),
            site,
            "a box narrower than its swizzle is not modelled",
        )?;
        let count = part[1..rank].iter().map(|&side| side as usize).product::<usize>();
        let span = self.span(site, shared, (count * row_bytes) as u64, 128)?;

        // A store clips a row only between chunks of 16 bytes (triton-lang/triton#11583).
        let stores = matches!(self.operation(site).action, Action::StoreTensor { .. });
        let edge = sizes[0].next_multiple_of(if stores { 16 / u64::from(element_bytes) } else { 1 });
        self.demand(!stores || corner.iter().all(|&index| index >= 0), site, "a store cannot start before its tensor")?;
        let columns = corner[0].max(0)..(corner[0] + i64::from(part[0])).min(edge as i64);
        let row = |number: usize| {
            let (mut rest, mut at) = (number as i64, address.wrapping_add((columns.start * bytes) as u64));
            for axis in 1..rank {
                let index = u64::try_from(corner[axis] + rest % i64::from(part[axis]))
                    .ok()
                    .filter(|&index| index < sizes[axis])?;
                (rest, at) = (rest / i64::from(part[axis]), at.wrapping_add(index.wrapping_mul(strides[axis - 1])));
            }
            let [start, end] =
                [columns.start, columns.end].map(|column| number * row_bytes + ((column - corner[0]) * bytes) as usize);
            Some((start..end, at))
        };
        Ok(Part {
            span,
            swizzle_bytes,
            added_as,
            rows: (0..count).filter(|_| !columns.is_empty()).filter_map(row).collect(),
        })
    }

    pub(super) fn load_tensor(&mut self, site: u32, rank: usize, multicast: bool) -> Outcome {
        let (part, barrier) = (self.part(site, rank, 1, 0)?, self.barrier_operand(site, rank + 2)?);
        let mut data = vec![0; part.span.bytes as usize];
        for (bytes, address) in &part.rows {
            self.read_global(site, *address, &mut data[bytes.clone()])?;
        }
        let blocks = if multicast { self.operand(site, rank + 3) } else { 1 << part.span.rank };
        self.demand(blocks >> self.launch.sites.cluster == 0, site, "the mask names a block that the cluster lacks")?;
        let data = part.reorder(&data);
        for block in crate::hardware::each_lane(blocks).map(|block| block as usize) {
            let landing = Landing { origin: self.origin(site), span: part.span.in_block(block), data: data.clone() };
            self.start_writing(site, landing.span)?;
            self.check_released(site, landing.span)?;
            self.send(site, barrier.in_block(block), landing)?;
        }
        Ok(())
    }

    pub(super) fn store_tensor(&mut self, site: u32, rank: usize) -> Outcome {
        let part = self.part(site, rank, 0, rank + 1)?;
        self.demand(part.span.rank == self.rank(), site, "it reads only the block's own shared memory")?;
        part.rows.iter().try_for_each(|(bytes, address)| self.check_store(site, *address, bytes.len() as u64))?;
        self.start_reading(site, part.span)?;
        let data = part.reorder(self.bytes_of(part.span));
        let rows = part.rows.into_iter().map(|(bytes, address)| (address, data[bytes].to_vec())).collect();
        let store = Store { origin: self.origin(site), span: Some(part.span), added_as: part.added_as, rows };
        self.flight.threads[self.current].stores.open.push(store);
        Ok(())
    }

    pub(super) fn finish_store_reads(&mut self, site: u32) -> Outcome {
        let (pending, groups) = (self.operand(site, 0) as usize, &mut self.flight.threads[self.current].stores.closed);
        let covered = groups.iter_mut().rev().skip(pending).flatten();
        let reads: Vec<_> = covered.filter_map(|store| Some((store.origin.site, store.span.take()?))).collect();
        reads.into_iter().try_for_each(|(site, span)| self.finish_reading(site, span))
    }

    /// Ends all but so many of the current thread's groups.
    pub(super) fn finish_stores(&mut self, pending: u64) -> Outcome {
        for Store { origin, span, added_as, rows } in self.flight.threads[self.current].stores.finish(pending) {
            span.into_iter().try_for_each(|span| self.finish_reading(origin.site, span))?;
            let operation = self.operation(origin.site);
            for (address, mut row) in rows {
                if operation.action.adds() {
                    let terms = row.clone();
                    self.read_global(origin.site, address, &mut row)?;
                    tensor_map::add(added_as, &mut row, &terms);
                }
                let to = self.access(operation.global[1], address, Some(row.len() as u64))?;
                // SAFETY: that many bytes were just checked, and they are not the row's.
                unsafe { ptr::copy_nonoverlapping(row.as_ptr(), to, row.len()) };
            }
        }
        Ok(())
    }
}
