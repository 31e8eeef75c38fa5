//! What a device tells CubeCL that it can do.

use crate::import::{
    kind_of,
    matrix::{self, manual},
    word_of,
};
use biplane::{DeviceKind, Feature, Properties, Target};
use biplane_ir::{AtomicOp, target::Role};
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
    add_atomics(&mut properties, target);
    properties
}

fn features(target: &Target) -> Features {
    let mut features = Features {
        plane: Plane::Ops | Plane::Sync | Plane::NonUniformControlFlow,
        memory_reinterpret: true,
        alignment: true,
        device_memory_scope: true,
        cube_cluster: target.has(Feature::Clusters),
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

/// The types that have arithmetic, and a size of their own.
fn numbers() -> impl Iterator<Item = ElemType> {
    use FloatKind::*;
    let signed = [IntKind::I8, IntKind::I16, IntKind::I32, IntKind::I64].map(ElemType::Int);
    let unsigned = [UIntKind::U8, UIntKind::U16, UIntKind::U32, UIntKind::U64].map(ElemType::UInt);
    signed.into_iter().chain(unsigned).chain([F16, BF16, Flex32, F32, F64].map(ElemType::Float))
}

fn add_types(properties: &mut DeviceProperties) {
    use FloatKind::*;
    properties.register_address_type(AddressType::U32);
    properties.register_address_type(AddressType::U64);
    properties.register_opaque_type(OpaqueType::Barrier);
    for ty in numbers().chain([ElemType::Index, ElemType::Bool]) {
        properties.register_type_usage(ty, TypeUsage::all());
    }
    for kind in [TF32, E4M3, E5M2, UE8M0, E2M3, E3M2, E2M1x2] {
        properties.register_type_usage(kind, TypeUsage::Conversion | TypeUsage::Buffer);
    }
    properties.register_type_usage(E2M1, TypeUsage::Conversion);
}

/// A vector is updated number by number, but read and replaced as a whole.
fn add_atomics(properties: &mut DeviceProperties, target: &Target) {
    use AtomicUsage::*;
    for (kind, lanes) in numbers().flat_map(|kind| [1, 2, 4, 8].map(|lanes| (kind, lanes))) {
        let word = word_of((kind.size() * lanes) as u64);
        let has = |op: AtomicOp| word.is_some_and(|word| op.feature(word).is_none_or(|feature| target.has(feature)));
        let is_int = kind.as_float().is_none();
        let uses = [
            (Add, true),
            (MinMax, true),
            (Bitwise, is_int),
            (LoadStore, has(AtomicOp::Load)),
            (Exchange, has(AtomicOp::Swap)),
            (CompareExchange, is_int && has(AtomicOp::Swap)),
        ];
        let uses = uses.into_iter().filter_map(|(usage, works)| works.then_some(usage));
        let ty = Type::atomic(Type::new(kind).with_vector_size(lanes));
        properties.register_atomic_type_usage(ty, EnumSet::from_iter(uses));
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
