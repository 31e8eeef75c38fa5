//! Words that hold two numbers of 16 bits.

use biplane::{Result, Target, prelude::*, reinterpret};
use biplane_conformance::on_each_device;

/// Keeps eight halves as four words across a branch, then widens them.
#[kernel]
fn widen(halves: &[bf16], wide: &mut [f32]) {
    let (first, mut words) = (8 * block::thread(), [0_u32; 4]);
    if first + 8 <= halves.len() {
        words = reinterpret::<[bf16; 8], [u32; 4]>(Vector::<bf16, 8>::load(halves, first).0);
    }
    block::sync();
    Vector::<bf16, 8>(reinterpret::<[u32; 4], [bf16; 8]>(words)).cast::<f32>().store(wide, first);
}

#[test]
fn halves_keep_their_places_in_a_word() {
    on_each_device(|device| {
        let halves = [0x3f80, 0xc040, 0x0001, 0x8000, 0x7f80, 0xff7f, 0x1234, 0xabcd].map(bf16::from_bits);
        let mut wide = device.alloc(16)?;
        device.launch(Grid::new(1, 2), widen(&device.upload(&halves)?, &mut wide))?;
        let found: Vec<_> = wide.to_vec()?.into_iter().map(f32::to_bits).collect();
        assert_eq!(found, [halves.map(|half| u32::from(half.to_bits()) << 16), [0; 8]].concat());
        Ok(())
    });
}

/// The simulator sees one load either way; it is the code generator that would read the first word twice.
#[test]
fn loaded_words_are_not_taken_apart() -> Result<()> {
    let device = Device::named("sim:sm_90a")?;
    let (halves, mut wide) = (device.zeros(8)?, device.zeros(16)?);
    let compiled = widen(&halves, &mut wide).compile(Target::named("sm_90a").unwrap(), Grid::new(1, 2))?;
    let ptx = compiled.module.assembly().unwrap();
    assert_eq!(
        (ptx.matches("ld.global").count(), ptx.contains("bf16"), ptx.contains("prmt")),
        (1, false, false),
        "{ptx}"
    );
    Ok(())
}
