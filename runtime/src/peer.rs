//! Copies between devices.

use crate::{Error, Result, Slice, SliceArg, SliceMut, SliceMutArg, Stream, driver::Direction, memory::transfer};
use biplane_ir::Access;
use bytemuck::Pod;
use std::sync::Arc;

/// How much goes through the host at a time, between devices that cannot reach each other.
const RELAY_BYTES: usize = 16 << 20;

impl Stream {
    /// Queues a copy from a buffer of any device to one of this stream's.
    ///
    /// Cards of one driver copy directly; other pairs go through the host. If a kernel that can fault may still be
    /// writing the source, this first waits for it, so that its fault cannot be missed.
    pub fn copy_from_peer<'a, 'b, T: Pod>(
        &self,
        to: impl SliceMutArg<'a, T>,
        from: impl SliceArg<'b, T>,
    ) -> Result<()> {
        let (mut to, from) = (to.into_slice_mut(), from.into_slice());
        let (source, (block, part)) = (from.span.allocation, self.engine.locate(to.span)?);
        let transfer = transfer::<T>(Direction::Within, part, from.span.part()?)?;
        if Arc::ptr_eq(&self.engine, &source.engine) {
            return self.copy(&mut to, &from);
        }
        if transfer.bytes == 0 {
            return Ok(());
        }
        if !self.engine.driver.is_peer(&*source.engine.driver) {
            return self.relay(to, from);
        }
        source.check_result()?;
        // A queue of the source's device stands for the copy there, so that its other work is not held up.
        let proxy = Stream::of_threads(source.engine.clone()).another()?;
        let (queue, proxy_queue) = (self.queue()?, proxy.queue()?);
        // Always in one order, so that opposite copies cannot deadlock.
        let (mut here, mut there) = if Arc::as_ptr(&self.engine) < Arc::as_ptr(&source.engine) {
            (self.engine.lock(), source.engine.lock())
        } else {
            let there = source.engine.lock();
            (self.engine.lock(), there)
        };
        let reading = [(source.block, Access::Read)];
        there.order(proxy_queue, &reading)?;
        let ready = there.queues.advance(proxy_queue);
        let ready = there.queues.mark(ready)?;
        // SAFETY: the drivers are peers, both ranges are within their blocks, and the notes keep those alive.
        let end = here.submit(queue, &[(block, Access::Write)], |driver, stream| unsafe {
            driver.wait(stream, ready.event)?;
            driver.copy_from_peer(stream, &*source.engine.driver, transfer)
        });
        let outcome = end.and_then(|end| {
            let copied = here.queues.mark(end)?;
            // SAFETY: the drivers are peers, and the stream and the event are alive.
            unsafe { source.engine.driver.wait(there.queues[proxy_queue].raw, copied.event) }
        });
        there.note(proxy_queue, &reading);
        // SAFETY: the stream is alive. Nothing else would keep the source from being reused under the copy.
        outcome.inspect_err(|_| drop(unsafe { self.engine.driver.sync_stream(here.queues[queue].raw) }))
    }

    fn relay<T: Pod>(&self, mut to: SliceMut<'_, T>, from: Slice<'_, T>) -> Result<()> {
        let step = (RELAY_BYTES / size_of::<T>()).max(1);
        (0..from.len()).step_by(step).try_for_each(|start| {
            let range = start..from.len().min(start + step);
            self.write(&mut to.slice_mut(range.clone()), &from.slice(range).to_vec()?)?;
            Ok::<_, Error>(())
        })
    }
}
