//! What a device tells CubeCL that it can do.

use crate::import::{
    kind_of,
    matrix::{self, manual},
};
use biplane::{DeviceKind, Feature, Properties, Target};
use biplane_ir::target::Role;
use cubecl_core::{
    ir::{
        AddressType, ContiguousElements, DeviceIdentity, DeviceProperties, ElemType, EnumSet, FloatKind,
        HardwareProperties, IntKind, MemoryDeviceProperties, MmaProperties, OpaqueType, TargetProperties, Type,
        UIntKind,
        features::{AtomicUsage, CubeMmaConfig, Features, MmaConfig, Plane, TypeUsage},
        types::MatrixLayout,
    },
    profile::TimingMethod,
};

/// What each tensor's start is a multiple of, in bytes.
pub const ALIGNMENT: usize = 256;
/// The most that one instruction loads.
const LOAD_BYTES: usize = 16;

pub fn device_properties(device: &Properties) -> DeviceProperties {
    let target = device.target;
    let hardware = HardwareProperties {
        load_width: 8 * LOAD_BYTES as u32,
        vector_register_count: None,
        plane_size_min: target.plane_width,
        plane_size_max: target.plane_width,
        // Each takes an address, a length and an offset, and half the room is left for shapes and scalars.
        max_bindings: (target.max_argument_bytes / 64) as u32,
        max_shared_memory_size: target.max_shared_bytes as usize,
        max_cube_count: target.max_blocks(target.max_block).into(),
        max_units_per_cube: target.max_block_threads,
        max_cube_dim: target.max_block.into(),
        num_streaming_multiprocessors: Some(device.processors),
        num_cpu_cores: None,
        last_level_cache_size: (device.kind == DeviceKind::Card).then_some(device.cache_bytes as usize),
        num_tensor_cores: None,
        min_tensor_cores_dim: (!target.matrix_instructions.is_empty()).then_some(matrix::SIDE),
        max_vector_size: usize::MAX,
        cube_mma_reserved_shared_memory: 0,
    };
    let memory =
        MemoryDeviceProperties::new(device.memory_bytes, ALIGNMENT as u64).with_max_memory(device.memory_bytes);
    let identity =
        DeviceIdentity { name: device.model.clone(), fingerprint: format!("biplane_{target}"), physical: None };
    let mut properties = DeviceProperties::new(features(target), memory, hardware, TimingMethod::System, identity);
    add_types(&mut properties);
    add_atomics(&mut properties);
    properties
}

fn features(target: &Target) -> Features {
    let mut features = Features {
        plane: Plane::Ops | Plane::Sync | Plane::NonUniformControlFlow,
        memory_reinterpret: true,
        alignment: true,
        device_memory_scope: true,
        copy_async: target.has(Feature::AsyncCopies),
        ..Features::default()
    };
    let matmul = &mut features.matmul;
    for (factor, sum, k) in matrix::products(target) {
        let (a_type, b_type, cd_type, side) = (factor, factor, sum, matrix::SIDE);
        matmul.cmma.insert(MmaConfig { a_type, b_type, cd_type, m: side, n: side, k });
        // The planes of a cube share out the rows.
        matmul.cube_mma.extend([1, 2, 4, 8].map(|planes| CubeMmaConfig {
            a_type,
            b_type,
            cd_type,
            m_granularity: side * planes,
            m_max: 4 * side * planes,
            n_granularity: side,
            n_max: 8 * side,
            k_granularity: k,
            k_max: 4 * k,
            units_per_block: Some(planes * target.plane_width),
        }));
    }
    matmul.cmma_tensor_addressing = !matmul.cmma.is_empty();
    matmul.mma.extend(manual::instructions(target).map(|(instruction, [a_type, b_type, cd_type])| MmaConfig {
        a_type,
        b_type,
        cd_type,
        m: instruction.m,
        n: instruction.n,
        k: instruction.k,
    }));
    if target.loads_matrices {
        matmul.ldmatrix.extend([FloatKind::F16, FloatKind::BF16].map(ElemType::Float));
    }
    features
}

fn add_types(properties: &mut DeviceProperties) {
    use FloatKind::*;
    properties.register_address_type(AddressType::U32);
    properties.register_address_type(AddressType::U64);
    properties.register_opaque_type(OpaqueType::Barrier);
    let signed = [IntKind::I8, IntKind::I16, IntKind::I32, IntKind::I64].map(ElemType::Int);
    let unsigned = [UIntKind::U8, UIntKind::U16, UIntKind::U32, UIntKind::U64].map(ElemType::UInt);
    let floats = [F16, BF16, Flex32, F32, F64].map(ElemType::Float);
    for ty in [&signed[..], &unsigned, &floats, &[ElemType::Index, ElemType::Bool]].concat() {
        properties.register_type_usage(ty, TypeUsage::all());
    }
    for kind in [TF32, E4M3, E5M2, UE8M0, E2M3, E3M2, E2M1x2] {
        properties.register_type_usage(kind, TypeUsage::Conversion | TypeUsage::Buffer);
    }
    properties.register_type_usage(E2M1, TypeUsage::Conversion);
}

fn add_atomics(properties: &mut DeviceProperties) {
    let mut add = |ty: ElemType, lanes: usize, uses: EnumSet<AtomicUsage>| {
        properties.register_atomic_type_usage(Type::atomic(Type::new(ty).with_vector_size(lanes)), uses);
    };
    for ty in [IntKind::I32.into(), IntKind::I64.into(), UIntKind::U32.into(), UIntKind::U64.into()] {
        add(ty, 1, AtomicUsage::all());
    }
    for kind in [FloatKind::F16, FloatKind::BF16, FloatKind::F32, FloatKind::F64] {
        for lanes in [1, 2, 4] {
            // A vector is updated number by number, but read and replaced as a whole.
            let updates = AtomicUsage::Add | AtomicUsage::MinMax;
            match ElemType::Float(kind).size() * lanes {
                ..4 => {}
                4 | 8 => add(kind.into(), lanes, updates | AtomicUsage::LoadStore | AtomicUsage::Exchange),
                _ => add(kind.into(), lanes, updates),
            }
        }
    }
}

/// How the operands of the target's matrix instructions lie in registers.
pub fn target_properties(target: &'static Target) -> TargetProperties {
    let Some((first, _)) = manual::instructions(target).next() else { return TargetProperties::default() };
    let [a, b, c] = Role::ALL.map(|role| {
        let (layout, [rows, columns]) = (first.layout(role), first.layout(role).shape());
        let along_rows = layout.element[1] > 1;
        let order = if along_rows { MatrixLayout::RowMajor } else { MatrixLayout::ColMajor };
        (order, (layout.slots() * target.plane_width / (rows * columns)) as usize)
    });
    let contiguous_elements = ContiguousElements::new(move |ctx, _, matrix| {
        // Without an instruction, the kernel is refused when it is imported.
        let layout = manual::layout(ctx, target, &matrix.deref(ctx));
        let neighbours = layout.map_or(1, |layout| layout.element.iter().product::<u32>() as usize);
        // Libraries load so many at once from tiles that are swizzled in pieces of one load.
        neighbours.min(LOAD_BYTES / kind_of(ctx, matrix.deref(ctx).elem_ty).map_or(1, |kind| kind.size()))
    });
    TargetProperties {
        mma: MmaProperties {
            register_size_bits: 32,
            const_plane_size: target.plane_width,
            register_layout_a: a.0,
            register_layout_b: b.0,
            register_layout_acc: c.0,
            register_duplication_a: a.1,
            register_duplication_b: b.1,
            register_duplication_acc: c.1,
            contiguous_elements,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CubeCL has one description for them all.
    #[test]
    fn all_instructions_of_a_target_lie_as_it_says() {
        for target in Target::all() {
            let said = target_properties(target).mma;
            let orders = [said.register_layout_a, said.register_layout_b, said.register_layout_acc];
            let copies = [said.register_duplication_a, said.register_duplication_b, said.register_duplication_acc];
            for ((instruction, _), role) in
                manual::instructions(target).flat_map(|one| Role::ALL.map(|role| (one, role)))
            {
                let layout = instruction.layout(role);
                let across = usize::from(orders[role as usize] == MatrixLayout::ColMajor);
                assert_eq!(layout.element[across], 1, "{role:?} of {}", instruction.name);
                let elements = layout.shape().iter().product::<u32>() as usize;
                assert_eq!((layout.slots() * target.plane_width) as usize, copies[role as usize] * elements);
            }
        }
    }
}
