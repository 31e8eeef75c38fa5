//! Targets and their matrix instructions.

use crate::{
    boundary::{BiplaneStatus, Outcome, c_text, given, guard, invalid, place, text},
    types::{self, BiplaneType},
};
use biplane::{
    Target,
    mma::catalogue::{GroupInstruction, Layout, MatrixInstruction, Role},
};
use std::{ffi::c_char, sync::LazyLock};

/// Which lane and slot holds each element of an operand. Each field is {rows, columns}: along an axis, the operand is
/// `outer` repeats of `thread` lanes that each hold `element` neighbours. All are zero for one that is in shared memory.
#[repr(C)]
#[derive(Default)]
pub struct BiplaneLayout {
    /// The repeats.
    pub outer: [u32; 2],
    /// The lanes.
    pub thread: [u32; 2],
    /// The difference in lane number between neighbours along the axis.
    pub tstrides: [u32; 2],
    /// The neighbours in a lane.
    pub element: [u32; 2],
}

/// D = A × B + C, where A is m×k, B is k×n, and C and D are m×n.
#[repr(C)]
pub struct BiplaneMatrixInstruction {
    /// The vendor's mnemonic, or a virtual instruction's own name.
    pub name: *const c_char,
    /// The rows of A and C.
    pub m: u32,
    /// The columns of B and C.
    pub n: u32,
    /// The columns of A, and the rows of B.
    pub k: u32,
    /// How many separate products of that size it makes.
    pub blocks: u32,
    /// How many planes issue it together, each with a share of the rows: 1, or 4 for wgmma.
    pub planes: u32,
    /// The types of A, B and C.
    pub elements: [BiplaneType; 3],
    /// Of A, B and C, in the first block and the first plane.
    pub layouts: [BiplaneLayout; 3],
    /// How many elements of A, B and C each lane holds.
    pub slots: [u32; 3],
    /// For a virtual instruction, the position in the target's list of the one that it runs, once or more, with k in
    /// another order. Otherwise -1.
    pub native: i32,
}

/// A chip that kernels are compiled for. It lasts as long as the library is loaded.
#[repr(C)]
pub struct BiplaneTarget {
    /// Such as "sm_90a" or "gfx942".
    pub name: *const c_char,
    /// The lanes in a plane.
    pub plane_width: u32,
    /// The most threads in a block.
    pub max_block_threads: u32,
    /// The most shared memory of a block.
    pub max_shared_bytes: u64,
    /// Those of one plane come first. Among those for the same types, the best is first.
    pub instructions: *const BiplaneMatrixInstruction,
    /// The number of those.
    pub instruction_count: usize,
}

struct Targets(Vec<BiplaneTarget>);

// SAFETY: what they point to is never changed or freed.
unsafe impl Send for Targets {}
// SAFETY: likewise.
unsafe impl Sync for Targets {}

/// cbindgen:ignore
static TARGETS: LazyLock<Targets> = LazyLock::new(|| Targets(Target::supported().map(described).collect()));

impl From<Layout> for BiplaneLayout {
    fn from(Layout { outer, thread, tstrides, element }: Layout) -> Self {
        Self { outer, thread, tstrides, element }
    }
}

fn described(target: &Target) -> BiplaneTarget {
    let of_plane = |&own: &&MatrixInstruction| BiplaneMatrixInstruction {
        name: c_text(own.name).into_raw(),
        m: own.m,
        n: own.n,
        k: own.k,
        blocks: own.blocks,
        planes: 1,
        elements: own.elements.map(types::of_element),
        layouts: own.layouts.map(Into::into),
        slots: Role::ALL.map(|role| own.slots(role)),
        native: target
            .matrix_instructions
            .iter()
            .position(|&other| Some(other) == own.native)
            .map_or(-1, |at| at as i32),
    };
    let of_group = |own: GroupInstruction| BiplaneMatrixInstruction {
        name: c_text(own).into_raw(),
        m: GroupInstruction::M,
        n: own.n,
        k: own.k(),
        blocks: 1,
        planes: GroupInstruction::PLANES,
        elements: own.elements.map(types::of_element),
        layouts: Role::ALL.map(|role| own.layout(role).map(Into::into).unwrap_or_default()),
        slots: Role::ALL.map(|role| own.layout(role).map_or(0, |layout| layout.slots())),
        native: -1,
    };
    let all = target.matrix_instructions.iter().map(of_plane).chain(target.group_instructions().map(of_group));
    let instructions = Vec::from_iter(all).leak();
    BiplaneTarget {
        name: c_text(target.name).into_raw(),
        plane_width: target.plane_width,
        max_block_threads: target.max_block_threads,
        max_shared_bytes: target.max_shared_bytes,
        instructions: instructions.as_ptr(),
        instruction_count: instructions.len(),
    }
}

fn find(name: &str) -> Outcome<(usize, &'static Target)> {
    Target::supported().enumerate().find(|(_, target)| target.name == name).ok_or_else(|| {
        let all = Vec::from_iter(Target::supported().map(|target| target.name)).join(", ");
        invalid(format_args!("`{name}` is no target; there are {all}"))
    })
}

pub(crate) fn named(name: &str) -> Outcome<&'static BiplaneTarget> {
    Ok(&TARGETS.0[find(name)?.0])
}

/// Gives every target. No device is needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_targets(targets: *mut *const BiplaneTarget, count: *mut usize) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointers are valid.
        let (targets, count) = unsafe { (place("targets", targets)?, place("count", count)?) };
        targets.write(TARGETS.0.as_ptr());
        count.write(TARGETS.0.len());
        Ok(())
    })
}

/// Gives the target with a name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_target_named(name: *const c_char, target: *mut *const BiplaneTarget) -> BiplaneStatus {
    // SAFETY: the caller's pointers are valid.
    guard(|| unsafe {
        place("target", target)?.write(named(text("name", name)?)?);
        Ok(())
    })
}

/// An element of an operand of a matrix instruction.
#[repr(C)]
pub struct BiplanePosition {
    /// Which of the instruction's separate products it is in.
    pub block: u32,
    /// Its row there.
    pub row: u32,
    /// Its column there.
    pub column: u32,
}

/// Gives the element that a slot of a lane holds, for a position in a target's instructions and the operand A (0), B (1)
/// or C (2). Lanes are counted through all the instruction's planes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn biplane_matrix_position(
    target: *const BiplaneTarget,
    instruction: usize,
    operand: u32,
    lane: u32,
    slot: u32,
    position: *mut BiplanePosition,
) -> BiplaneStatus {
    guard(|| {
        // SAFETY: the caller's pointers are valid.
        let (name, position) =
            unsafe { (text("target", given("target", target)?.name)?, place("position", position)?) };
        let found = Role::ALL.get(operand as usize).zip(Some(find(name)?.1));
        let [block, row, column] =
            found.and_then(|(&role, target)| held(target, instruction, role, lane, slot)).ok_or_else(|| {
                invalid(format_args!(
                    "{name} has no instruction {instruction} whose operand {operand} is in slot {slot} of lane {lane}"
                ))
            })?;
        position.write(BiplanePosition { block, row, column });
        Ok(())
    })
}

fn held(target: &Target, instruction: usize, role: Role, lane: u32, slot: u32) -> Option<[u32; 3]> {
    let (plane, lane) = (lane / target.plane_width, lane % target.plane_width);
    if let Some(own) = target.matrix_instructions.get(instruction) {
        return (plane == 0 && slot < own.slots(role)).then(|| own.position(role, lane, slot));
    }
    let layout = target.group_instructions().nth(instruction - target.matrix_instructions.len())?.layout(role)?;
    (plane < GroupInstruction::PLANES && slot < layout.slots()).then(|| {
        let [row, column] = [0, 1].map(|axis| layout.lane_position(lane)[axis] + layout.slot_position(slot)[axis]);
        [0, plane * layout.shape()[0] + row, column]
    })
}
