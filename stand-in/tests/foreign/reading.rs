//! Files as they are saved, cut and damaged.

use crate::{
    assert_error,
    kernels::{DRAW, row_sums, saxpy},
    object, on, path,
};
use biplane::{
    Grid, Result,
    foreign::{Object, Value},
};
use std::fs;

const FILES: [&str; 6] = ["nvcc.ptx", "nvcc.cubin", "hipcc.co", "triton.ptx", "triton.cubin", "triton.hsaco"];

fn bytes(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}

#[test]
fn an_object_lists_its_chips_and_kernels() -> Result<()> {
    let chips = [&["sm_90"][..], &["sm_90"], &["gfx1100", "gfx942"], &["sm_90a"], &["sm_90"], &["gfx942"]];
    let from_nvcc = [DRAW, "idle", "look_up", "pairs", "saxpy"];
    let symbols = [&from_nvcc[..], &from_nvcc, &[DRAW, "idle", "saxpy"], &["row_sums"], &["row_sums"], &["row_sums"]];
    for ((file, chips), symbols) in FILES.into_iter().zip(chips).zip(symbols) {
        let object = object(file)?;
        assert_eq!((&Vec::from_iter(object.chips())[..], &object.symbols()[..]), (chips, symbols), "{file}");
    }
    let listed = "sm_90a Ptx: row_sums(a pointer, a pointer, an integer of 4 bytes, a pointer, a pointer)";
    assert_eq!(object("triton.ptx")?.to_string(), listed);
    Ok(())
}

#[test]
fn ptx_reads_the_same_however_it_is_saved_or_commented() {
    let clean = String::from_utf8(bytes("nvcc.ptx")).unwrap();
    let saved = [clean.clone(), format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), format!("{clean}\0")];
    on("cuda:0", |stand_in, device| {
        let (x, mut y) = (device.zeros::<f32>(4)?, device.zeros::<f32>(4)?);
        for text in &saved {
            let saxpy = saxpy(&Object::from_bytes(text.as_bytes())?)?;
            device.launch(
                Grid::cover(4),
                saxpy.call([Value::constant(1.0_f32), Value::read(&x), Value::write(&mut y)])?,
            )?;
        }
        assert_eq!(stand_in.machine().calls_of("ModuleLoad"), 1);
        Ok(())
    });
    let noise = "\n.file 1 \"a{b.cu\"\n/* .entry fake() { */ // .entry other(\n.extern .entry later(.param .u32 n);\n";
    let head = "\n.pragma \"nounroll\";\n.maxntid 0x80";
    let noisy = clean.replace("\n.extern", &format!("{noise}.extern")).replace("\n.maxntid 128", head);
    let [noisy, clean] = [noisy, clean].map(|text| Object::from_bytes(text.as_bytes()).unwrap().to_string());
    assert_eq!(noisy, clean);
}

#[test]
fn other_files_are_named() {
    let text = String::from_utf8(bytes("nvcc.ptx")).unwrap();
    let wide = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let mut relocatable = bytes("nvcc.cubin");
    relocatable[16] = 1;
    for (bytes, words) in [
        (Vec::new(), "not PTX, a cubin or a code object"),
        (bytes("kernels.cu"), "not PTX, a cubin or a code object"),
        (wide, "UTF-16"),
        (text.replace("size 64", "size 32").into(), "32-bit addresses"),
        (b".version 8.0\n.target sm_80\n".into(), "no kernels"),
        (b"\x50\xed\x55\xba\x01\x00\x10\x00".into(), "fatbin"),
        (b"CCOB\x02\x00".into(), "compressed"),
        (relocatable, "must be linked"),
        (bytes("../../bundles/version-1.bundle"), "it is a bundle"),
    ] {
        assert_error(Object::from_bytes(&bytes), &["cannot read this object", words]);
    }
    assert_error(Object::open(biplane_stand_in::StandIn::built()), &["it is for the host"]);
    assert_error(Object::open("/no/such.cubin"), &["/no/such.cubin", "No such file"]);
}

#[test]
fn a_cut_object_is_an_error() {
    for file in FILES {
        let (bytes, whole) = (bytes(file), object(file).unwrap().to_string());
        for len in (0..bytes.len()).filter(|len| len % 61 == 0 || *len < 80 || *len > bytes.len() - 40) {
            // PTX that is cut between two kernels is a module with fewer.
            let Ok(cut) = Object::from_bytes(&bytes[..len]) else { continue };
            assert!(file.ends_with(".ptx") && whole.starts_with(&cut.to_string()), "{len} bytes of {file}");
        }
    }
}

#[test]
fn damage_never_panics() {
    let mut random = fastrand::Rng::with_seed(3);
    for file in FILES {
        let (whole, mut refused) = (bytes(file), 0);
        for _ in 0..300 {
            let mut bytes = whole.clone();
            for _ in 0..8 {
                let (at, value) = (random.usize(..bytes.len() - 8), random.u8(..));
                bytes[at..at + random.usize(1..8)].fill([0, 0xff, value][random.usize(..3)]);
            }
            let object = Object::from_bytes(&bytes).inspect(|object| drop(object.to_string()));
            refused += usize::from(object.and_then(|object| saxpy(&object).or(row_sums(&object, 32))).is_err());
        }
        assert!(refused > 50, "only {refused} damaged copies of {file} were refused");
    }
}
