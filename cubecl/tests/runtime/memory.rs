//! Bounds, buffers that overlap, and copies to and from the host.

use crate::{ONE, Values, each_device};
use biplane_cubecl::BiplaneServer;
use cubecl_core::{self as cubecl, prelude::*, server::CopyDescriptor};

#[cube(launch)]
fn add_one(from: &[u32], to: &mut [u32]) {
    to[ABSOLUTE_POS] = from[ABSOLUTE_POS] + 1;
}

#[test]
fn past_a_buffers_end_reads_give_zero_and_writes_do_nothing() {
    each_device(|_, client| {
        let (from, to) = (Values::new(client, [10_u32; 8]), Values::new(client, [7_u32; 8]));
        add_one::launch(client, ONE, CubeDim::new_1d(64), from.part(0..2).arg(), to.part(1..5).arg());
        assert_eq!(to.read(), [7, 11, 11, 1, 1, 7, 7, 7]);
    });
}

#[cube(launch)]
fn count(counts: &mut [Atomic<u32>]) {
    counts[UNIT_POS as usize % 4].fetch_add(1);
}

#[test]
fn past_a_buffers_end_atomics_do_nothing() {
    each_device(|_, client| {
        let counts = Values::new(client, [0_u32; 4]);
        count::launch(client, ONE, CubeDim::new_1d(64), counts.part(0..3).arg());
        assert_eq!(counts.read(), [16, 16, 16, 0]);
    });
}

#[cube(launch)]
fn write_then_read(written: &mut [u32], read: &[u32], seen: &mut [u32]) {
    seen[0] = read[0];
    written[1] = 5;
    seen[1] = read[0];
}

#[test]
fn buffers_may_overlap() {
    each_device(|_, client| {
        let (values, seen) = (Values::new(client, [1_u32, 2, 3]), Values::new(client, [0_u32; 2]));
        for (start, expected) in [(1, [2, 5]), (2, [3, 3])] {
            let read = values.part(start..3);
            write_then_read::launch(client, ONE, CubeDim::new_single(), values.arg(), read.arg(), seen.arg());
            assert_eq!(seen.read(), expected);
        }
    });
}

#[test]
fn a_tensor_with_gaps_between_its_rows_is_read_without_them() {
    each_device(|_, client| {
        let values = Values::new(client, 0..11_u32);
        let read = |shape: [usize; 2], strides: [usize; 2]| {
            let tensor = CopyDescriptor::new(values.handle.clone().binding(), shape.into(), strides.into(), 4);
            client.read_tensor(vec![tensor]).map(|bytes| u32::from_bytes(&bytes[0]).to_vec())
        };
        assert_eq!(read([3, 3], [4, 1]).unwrap(), [0, 1, 2, 4, 5, 6, 8, 9, 10]);
        assert!(read([3, 4], [4, 1]).is_err(), "it ends past the buffer");
        assert!(read([3, 3], [1, 3]).is_err(), "it is transposed");
    });
}

#[test]
fn an_allocation_of_no_bytes_works_and_one_of_too_many_fails() {
    each_device(|_, client| {
        let (none, to) = (Values::<u32>::new(client, []), Values::new(client, [7_u32]));
        add_one::launch(client, ONE, CubeDim::new_single(), none.arg(), to.arg());
        assert_eq!(to.read(), [1]);
        for bytes in [1 << 50, usize::MAX - 3] {
            assert!(client.read_one(client.empty(bytes)).is_err());
        }
    });
}

#[test]
fn biplane_can_use_a_handles_memory() {
    each_device(|device, client| {
        let values = Values::new(client, 0..4_u32);
        add_one::launch(client, ONE, CubeDim::new_1d(4), values.arg(), values.arg());
        let held = client.get_resource::<BiplaneServer>(values.part(1..3).handle).unwrap();
        let (region, mut bytes) = (held.resource(), [0; 8]);
        device.read(&region.lock().slice(region.range()), &mut bytes).unwrap();
        assert_eq!(bytes, u32::as_bytes(&[2, 3]));
    });
}

#[cube(launch)]
fn describe(first: &Tensor<u32>, second: &Tensor<u32>, facts: &mut [u32]) {
    facts[0] = first.shape(first.rank() - 1) as u32;
    facts[1] = second.shape(0) as u32;
    facts[2] = second.stride(0) as u32;
}

#[test]
fn one_kernel_takes_tensors_of_any_rank() {
    each_device(|_, client| {
        let (values, facts) = (Values::new(client, 0..24_u32), Values::new(client, [0_u32; 3]));
        let tensor = |shape: &[usize]| {
            let strides = Vec::from_iter((1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>()));
            // SAFETY: each shape has 24 elements.
            unsafe { TensorArg::from_raw_parts(values.handle.clone(), strides.into(), shape.to_vec().into()) }
        };
        let shapes: [&[usize]; 3] = [&[24], &[2, 3, 4], &[4, 6]];
        for (first, second, expected) in [(0, 1, [24, 2, 12]), (1, 2, [4, 4, 6]), (2, 0, [6, 24, 1])] {
            let (first, second) = (tensor(shapes[first]), tensor(shapes[second]));
            describe::launch(client, ONE, CubeDim::new_single(), first, second, facts.arg());
            assert_eq!(facts.read(), expected);
        }
    });
}
