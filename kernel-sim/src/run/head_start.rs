//! What a thread may do while earlier launches still run. Here they have all ended, but on a card they need not have.

use super::block::Block;
use crate::{Error, FindingKind, memory::split, sites::Access};

impl Block<'_> {
    /// Checks an access to global memory by the current thread.
    #[inline(always)]
    pub fn check_head_start(&self, access: &Access, address: u64) -> Result<(), Box<Error>> {
        if self.launch.sites.starts_early && !self.threads[self.current].has_waited {
            return self.check_early_access(access, address);
        }
        Ok(())
    }

    fn check_early_access(&self, access: &Access, address: u64) -> Result<(), Box<Error>> {
        let launch = self.launch;
        let listed = launch.sites.buffers.iter().filter(|buffer| buffer.is_read_early);
        let mut starts = listed.filter_map(|buffer| buffer.address(launch.arguments));
        if !access.writes && starts.any(|start| split(start).0 == split(address).0) {
            return Ok(());
        }
        let summary = format!("an earlier launch may still use {}", launch.describe(address));
        Err(self.bad_access(FindingKind::TooEarly, access, summary))
    }

    /// The next launch waits only for this one, and takes it that all before it have ended too.
    #[inline]
    pub fn check_has_waited(&self, thread: usize) -> Result<(), Box<Error>> {
        if !self.launch.sites.starts_early || self.threads[thread].has_waited {
            return Ok(());
        }
        let event = self.event(vec![thread as u32], "ends".into(), &None);
        let summary = "a thread ends while earlier launches may still run".into();
        Err(self.launch.finding(FindingKind::TooEarly, summary, vec![event], None))
    }
}
