//! What a warpgroup does together. Each warp runs its quarter of a product by itself.
//!
//! While a product is in flight, its registers hold a *token*, and the sums are kept here. A later product takes the
//! token for the sums; a wait that covers the product and names the registers puts the sums in them.

use super::{Groups, Next, Origin, Outcome, shared::Span};
use crate::{
    FindingKind,
    hardware::{
        asynchronous::{Action, Queue},
        nvidia::wgmma::{Product, wgmma_address, wgmma_factor_place, wgmma_sum_place},
    },
    race::order::Order,
    run::block::Block,
    sites::{Ordering, Scope},
};

const LANES: usize = 32;
const WARPS: usize = 4;
/// A signalling NaN. Its low byte says which sums it stands for.
const TOKEN: u32 = 0x7fa5_c300;
/// A processor's registers.
const REGISTER_FILE: u32 = 1 << 16;

#[derive(Default)]
pub(super) struct Warp {
    /// By token.
    sums: Vec<Option<Sums>>,
    products: Groups<Issued>,
    fenced: bool,
    /// A digest of the instructions that it has run for its warpgroup, and the last of them.
    history: (u64, Option<Origin>),
    /// The registers of each thread, once it has changed them, and those that it still waits for.
    registers: Option<u32>,
    wanted: u32,
    /// Whether it has changed them since it last waited at a barrier.
    must_meet: bool,
}

struct Sums {
    /// Lane by lane.
    words: Vec<u32>,
    /// How many products have yet to add to them, and the latest.
    pending: u32,
    origin: Origin,
}

struct Issued {
    site: u32,
    token: usize,
    reads: Vec<Span>,
}

impl Warp {
    fn token(&self, bits: u32) -> Option<usize> {
        Some((bits ^ TOKEN) as usize).filter(|&token| self.sums.get(token).is_some_and(Option::is_some))
    }
}

impl Block<'_> {
    fn warp(&mut self) -> &mut Warp {
        &mut self.flight.planes[self.current / LANES]
    }

    /// Visits each lane as the current thread.
    fn each_lane(&mut self, mut visit: impl FnMut(&mut Self, usize)) {
        let first = self.current;
        for lane in 0..LANES {
            self.current = first + lane;
            visit(self, lane);
        }
        self.current = first;
    }

    /// Checks a register that the current thread is about to use.
    pub fn touch(&mut self, bits: u32, site: usize) -> Outcome {
        let warp = self.warp();
        let Some(origin) = warp.token(bits).and_then(|token| Some(warp.sums[token].as_ref()?.origin)) else {
            return Ok(());
        };
        let own = self.event(vec![self.current as u32], "uses a sum".into(), &self.launch.sites.claims[site]);
        let (summary, note) =
            ("no wait has covered the product that writes it".into(), "wait for these sums first".into());
        Err(self.launch.finding(FindingKind::AccumulatorInFlight, summary, vec![self.started(origin), own], Some(note)))
    }

    pub(super) fn perform_in_warpgroup(&mut self, plane: usize, site: u32, action: Action) -> Outcome {
        let is_whole =
            self.threads.len() >= (plane / WARPS + 1) * WARPS * LANES && self.planes[plane].live == u32::MAX.into();
        self.demand(is_whole, site, "it needs all 128 threads of a warpgroup")?;
        let (origin, warp) = (self.origin(site), self.warp());
        warp.history =
            (warp.history.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(u64::from(site) + 1), Some(origin));
        match action {
            Action::Product(product) => return self.start_product(site, product),
            Action::SetRegisters { more } => return self.set_registers(site, more),
            Action::Wait(Queue::Products) => self.finish_products(plane, site)?,
            Action::GroupFence => warp.fenced = true,
            _ => {
                warp.fenced = false;
                warp.products.commit();
            }
        }
        let operation = self.operation(site);
        self.each_lane(|this, _| this.own_registers().copy_within(operation.tied.clone(), operation.result.start));
        if let (Action::Wait(_), false) = (action, operation.result.is_empty()) {
            let (first, warp) = (self.own_registers()[operation.tied.start], self.warp());
            let ready = warp.token(first).and_then(|token| warp.sums[token].take_if(|sums| sums.pending == 0));
            if let Some(sums) = ready.filter(|sums| sums.words.len() == LANES * operation.result.len()) {
                let lanes: Vec<_> = sums.words.chunks(operation.result.len()).collect();
                self.each_lane(|this, lane| {
                    this.own_registers()[operation.result.clone()].copy_from_slice(lanes[lane])
                });
            }
        }
        Ok(())
    }

    /// Reads `lines` of a factor from shared memory, each with all of k.
    fn read_factor(
        &mut self,
        site: u32,
        product: Product,
        factor: usize,
        lines: std::ops::Range<u32>,
        reads: &mut Vec<Span>,
    ) -> Outcome<Vec<f64>> {
        let position = if product.a_in_registers { 4 } else { factor };
        let (descriptor, mut agrees) = (self.operand(site, position), true);
        self.each_lane(|this, _| agrees &= this.operand(site, position) == descriptor);
        self.demand(agrees, site, "a descriptor must be the same in every lane")?;
        let (k, bytes, transposed) = (product.k(), product.element_bytes(), product.transposed[factor]);
        let (run, mut values) = (16 / bytes, vec![0.0; lines.len() * k as usize]);
        let steps = if transposed { [run, 1] } else { [1, run] }.map(|step| step as usize);
        for (line, depth) in
            lines.clone().step_by(steps[0]).flat_map(|line| (0..k).step_by(steps[1]).map(move |depth| (line, depth)))
        {
            let offset = wgmma_address(descriptor, transposed, bytes, line, depth);
            let address = offset.and_then(|offset| self.launch.shared.address_at(offset.into()));
            let Some(address) = address else {
                return Err(self.objection(
                    FindingKind::OutOfBounds,
                    site,
                    format!("the descriptor {descriptor:#x} leaves its tile"),
                ));
            };
            let span = self.span(site, address % (1 << 32), 16, 16)?;
            self.start_reading(site, span)?;
            let (first, step) = ((line - lines.start) * k + depth, if transposed { k } else { 1 });
            for (element, at) in self.bytes_of(span).chunks(bytes as usize).zip((first..).step_by(step as usize)) {
                values[at as usize] = product.decode(factor, element);
            }
            reads.push(span);
        }
        Ok(values)
    }

    fn start_product(&mut self, site: u32, product: Product) -> Outcome {
        let (operation, origin, k) = (self.operation(site), self.origin(site), product.k() as usize);
        let mut words = Vec::new();
        self.each_lane(|this, _| words.extend_from_slice(&this.own_registers()[operation.tied.clone()]));
        words.resize(LANES * operation.result.len(), 0);
        let warp = self.warp();
        let chained = warp
            .token(words[0])
            .filter(|&token| warp.sums[token].as_ref().is_some_and(|sums| sums.words.len() == words.len()));
        let is_ordered = warp.fenced || chained.is_some() && !product.a_in_registers;
        let token = chained.or(warp.sums.iter().position(Option::is_none)).unwrap_or(warp.sums.len());
        warp.sums.resize_with(warp.sums.len().max(token + 1), || None);
        let mut sums = warp.sums[token].take().unwrap_or(Sums { words, pending: 0, origin });
        self.demand(is_ordered, site, "it needs a `wgmma.fence` after its registers are written")?;
        self.demand(token < 256, site, "256 sums are in flight")?;

        let (top, mut reads) = (16 * (self.current / LANES % WARPS) as u32, Vec::new());
        let mut a = if product.a_in_registers {
            vec![0.0; 16 * k]
        } else {
            self.read_factor(site, product, 0, top..top + 16, &mut reads)?
        };
        if product.a_in_registers {
            self.each_lane(|this, lane| {
                let bytes: Vec<u8> =
                    (0..4).flat_map(|position| (this.operand(site, position) as u32).to_le_bytes()).collect();
                for (element, bytes) in (0..).zip(bytes.chunks(product.element_bytes() as usize)) {
                    let [row, column] = wgmma_factor_place(lane as u32, element, 4 / product.element_bytes());
                    a[row as usize * k + column as usize] = product.decode(0, bytes);
                }
            });
        }
        let b = self.read_factor(site, product, 1, 0..product.n, &mut reads)?;
        for (lane, own) in (0..).zip(sums.words.chunks_mut(operation.result.len())) {
            for element in 0..product.n / 2 {
                let [row, column] = wgmma_sum_place(lane, element).map(|index| index as usize * k);
                product.add(own, element, a[row..][..k].iter().zip(&b[column..][..k]).map(|(a, b)| a * b).sum());
            }
        }
        self.warp().sums[token] = Some(Sums { pending: sums.pending + 1, origin, ..sums });
        self.warp().products.open.push(Issued { site, token, reads });
        self.each_lane(|this, _| this.own_registers()[operation.result.clone()].fill(TOKEN | token as u32));
        Ok(())
    }

    fn finish_products(&mut self, plane: usize, site: u32) -> Outcome {
        let pending = self.operand(site, 0);
        for Issued { site, token, reads } in self.warp().products.finish(pending) {
            self.warp().sums[token].iter_mut().for_each(|sums| sums.pending -= 1);
            reads.into_iter().try_for_each(|span| self.finish_reading(site, span))?;
        }
        if self.launch.format.is_none() {
            return Ok(());
        }
        // The reads are the first lane's, and any lane may tell others that they are over.
        let orders = &mut self.orders[plane * LANES..][..LANES];
        orders.iter_mut().for_each(|order| order.fence(Ordering::BOTH, Scope::Plane, false));
        let clock = Order::meet(orders, Scope::Plane, |_| true);
        orders.iter_mut().for_each(|order| order.fence(Ordering::BOTH, Scope::Plane, false));
        self.check_clock(clock)
    }

    /// Lanes `8i` to `8i + 7` point at the rows of matrix `i`, of which four neighbouring lanes hold a row.
    pub(super) fn store_matrices(&mut self, site: u32) -> Outcome {
        let (first, count) = (self.current, self.operation(site).operands.len() - 1);
        self.demand(self.planes[first / LANES].live == u32::MAX.into(), site, "it needs all 32 lanes")?;
        let mut rows = [[0; 16]; LANES];
        self.each_lane(|this, lane| {
            for matrix in 0..count {
                let word = this.operand(site, 1 + matrix) as u32;
                rows[8 * matrix + lane / 4][4 * (lane % 4)..][..4].copy_from_slice(&word.to_le_bytes());
            }
        });
        for (lane, row) in rows.iter().enumerate().take(8 * count) {
            self.current = first + lane;
            let address = self.operand(site, 0);
            let span = self.span(site, address, 16, 16)?;
            self.access_now(site, span, true)?;
            self.bytes_of(span).copy_from_slice(row);
        }
        Ok(())
    }

    /// A kernel that does this starts with as many registers as one block in a processor can have, or with its limit.
    fn set_registers(&mut self, site: u32, more: bool) -> Outcome {
        let limit = self.launch.sites.register_limit.map_or(256, |limit| limit.min(256).next_multiple_of(8));
        let (count, start) = (self.operand(site, 0) as u32, (REGISTER_FILE / self.launch.threads).min(limit) / 8 * 8);
        let before = self.warp().registers.replace(count).unwrap_or(start);
        self.demand(
            (24..=256).contains(&count) && count.is_multiple_of(8),
            site,
            "the count must be a multiple of 8 from 24 to 256",
        )?;
        self.demand(
            count == before || more == (count > before),
            site,
            &format!("a thread has {before} registers here"),
        )?;
        let is_early = std::mem::replace(&mut self.warp().must_meet, true);
        self.demand(!is_early, site, "a warpgroup must wait at a barrier between two changes of its registers")?;
        self.flight.spare_registers += before.saturating_sub(count);
        self.warp().wanted = count.saturating_sub(before);
        Ok(())
    }

    /// A plane has waited for others.
    pub fn note_meeting(&mut self, plane: usize) {
        self.flight.planes.get_mut(plane).into_iter().for_each(|warp| warp.must_meet = false);
    }

    pub(super) fn take_registers(&mut self) -> Next {
        let Some(left) = { self.flight.spare_registers }.checked_sub(self.warp().wanted) else { return Next::Again };
        (self.flight.spare_registers, self.warp().wanted) = (left, 0);
        Next::AtOnce
    }

    pub(super) fn check_warpgroups(&self) -> Outcome {
        let is_split = |group: &&[Warp]| group.iter().any(|warp| warp.history.0 != group[0].history.0);
        let Some(group) = self.flight.planes.chunks(WARPS).find(is_split) else { return Ok(()) };
        let events = group.iter().filter_map(|warp| Some(self.started(warp.history.1?))).collect();
        let summary = "the four warps of a warpgroup did not run the same instructions for it".into();
        Err(self.launch.finding(FindingKind::Undefined, summary, events, None))
    }
}
