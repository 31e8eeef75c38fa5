//! Finding a card, and each way in which that fails.

use crate::{VENDORS, assert_clean, assert_error, kernels::*, on_both, open};
use biplane_runtime::{Device, DeviceKind, Grid, Result};
use biplane_stand_in::{Card, Failure, StandIn};
use std::{env, fs, path::Path, process::Command};

#[test]
fn a_stand_in_has_its_properties_and_is_not_called_a_card() {
    on_both(|_, vendor, device| {
        let properties = device.properties();
        assert_eq!((properties.kind, &properties.name), (DeviceKind::StandIn, &format!("{vendor}:1")));
        assert_eq!(device.target().name, if vendor == "cuda" { "sm_90a" } else { "gfx942" });
        assert_eq!((properties.memory_bytes, properties.cache_bytes), (1 << 30, Card::CACHE_BYTES as u64));
        assert_eq!([properties.processors, properties.threads_per_processor], [3, 2048]);
        assert!(properties.cooperative && device.to_string().contains("not a card"));
        let elapsed = device.time(|| device.zeros::<u8>(1).map(drop))?;
        assert_eq!((elapsed.on_card(), elapsed.on_any_device().as_millis()), (None, 1));
        Ok(())
    });
}

#[test]
fn each_card_gets_code_that_it_runs() -> Result<()> {
    let stand_in = StandIn::load();
    let own = [([7, 5], "sm_75"), ([10, 0], "sm_100a"), ([10, 3], "sm_100a"), ([10, 7], "sm_100a")];
    let older = [([8, 7], "sm_86"), ([10, 1], "sm_89"), ([11, 0], "sm_89"), ([12, 1], "sm_120"), ([13, 0], "sm_120")];
    for (capability, target) in own.into_iter().chain(older) {
        stand_in.machine().cards[0].capability = capability;
        let device = open(&stand_in, "cuda", 0)?;
        assert_eq!(device.target().name, target);
        device.launch(Grid::cover(1), constant(1, &mut device.zeros(1)?))?;
    }
    for chip in ["gfx1201", "gfx1032", "gfx1102", "gfx1150"] {
        stand_in.machine().cards[0].architecture = chip.into();
        let device = open(&stand_in, "hip", 0)?;
        device.launch(Grid::cover(1), constant(1, &mut device.zeros(1)?))?;
    }
    assert_clean(&stand_in);
    Ok(())
}

#[test]
fn a_card_can_be_given_an_older_chips_code() -> Result<()> {
    let stand_in = StandIn::load();
    stand_in.machine().cards[0].capability = [8, 9];
    // SAFETY: the stand-in has the driver's functions.
    let open = |name| unsafe { Device::with_driver(name, stand_in.path()) };
    for (asked, name, target) in [("cuda:0:sm_75", "cuda:0:sm_75", "sm_75"), ("cuda:0:sm_89", "cuda:0", "sm_89")] {
        let device = open(asked)?;
        assert_eq!((&*device.properties().name, device.target().name), (name, target));
        device.launch(Grid::cover(1), constant(1, &mut device.zeros(1)?))?;
    }
    // An A100 has more shared memory.
    for name in ["cuda:0:sm_80", "cuda:0:sm_90a", "cuda:0:gfx942"] {
        assert_error(open(name), &["cannot run code for", "sm_75, sm_86, sm_89"]);
    }
    assert_error(open("cuda:0:sm_1"), &["names no device"]);
    assert_clean(&stand_in);
    Ok(())
}

#[test]
fn an_unsupported_card_lists_those_that_are() {
    let stand_in = StandIn::load();
    stand_in.machine().cards[0] = Card { capability: [6, 1], architecture: "gfx906:xnack-".into(), ..Card::default() };
    assert_error(open(&stand_in, "cuda", 0), &["cuda:0", "sm_61", "sm_75", "and later"]);
    assert_error(open(&stand_in, "hip", 0), &["hip:0", "a gfx906,", "gfx90a", "gfx1201"]);
    assert_clean(&stand_in);
}

#[test]
fn a_missing_card_or_an_old_driver_is_named() {
    let stand_in = StandIn::load();
    VENDORS.iter().for_each(|vendor| assert_error(open(&stand_in, vendor, 2), &["no card 2", "finds 2"]));
    stand_in.machine().cuda_version = 11_080;
    stand_in.machine().hip_version = 60_032_831;
    assert_error(open(&stand_in, "cuda", 0), &["version is 11.8", "12.0 or later"]);
    assert_error(open(&stand_in, "hip", 0), &["version is 6.0", "6.1 or later"]);
    stand_in.machine().failure = Some(Failure::Of("cuInit", 803));
    assert_error(open(&stand_in, "cuda", 0), &["cannot use the CUDA driver", "cuInit", "803"]);
    stand_in.machine().failure = Some(Failure::Of("hipInit", 101));
    assert_error(open(&stand_in, "hip", 0), &["no card 0", "finds 0"]);
    stand_in.machine().cards.clear();
    VENDORS.iter().for_each(|vendor| assert_error(open(&stand_in, vendor, 0), &["no card 0", "finds 0"]));
    assert_clean(&stand_in);
}

#[test]
fn a_missing_function_is_named() {
    for (vendor, function) in [("cuda", "cuInit"), ("cuda", "cuMemcpyPeerAsync"), ("hip", "hipModuleLaunchKernel")] {
        let stand_in = StandIn::without(function);
        assert_error(open(&stand_in, vendor, 0), &["lacks the function", function]);
        assert_clean(&stand_in);
    }
}

#[test]
fn a_file_that_is_no_library_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("dríver.so");
    for _ in ["missing", "text"] {
        // SAFETY: it cannot be loaded.
        assert_error(unsafe { Device::with_driver("hip:0", &path) }, &["cannot use the HIP driver", "dríver.so"]);
        fs::write(&path, "text").unwrap();
    }
}

/// Opens devices through the library that the environment names, once that is in the state that `SCENE` names.
#[test]
#[ignore = "the other tests here run it, in a process of its own"]
fn program() {
    let stand_in = StandIn::in_place();
    let scene = env::var("SCENE").unwrap();
    match scene.as_str() {
        "none" => stand_in.machine().cards.clear(),
        "old" => (stand_in.machine().cuda_version, stand_in.machine().hip_version) = (11_000, 50_000_000),
        "only HIP" => stand_in.machine().cuda_version = 11_000,
        "weak first" => stand_in.machine().cards[0].capability = [5, 0],
        "integrated first" | "only integrated" => {
            let mut machine = stand_in.machine();
            machine.cuda_version = 11_000;
            machine.cards[0].architecture = "gfx1036".into();
            machine.cards[1].architecture = if scene == "only integrated" { "gfx906" } else { "gfx1101" }.into();
        }
        _ => {}
    }
    let opened = [Device::open(), Device::open(), Device::gpu()];
    println!("open: {:?}\ngpu: {:?}\ncards: {:?}", opened[0], opened[2], Device::cards());
    if let [Ok(device), ..] = opened
        && device.properties().kind == DeviceKind::StandIn
    {
        device.launch(Grid::cover(1), constant(1, &mut device.zeros(1).unwrap())).unwrap();
        println!("LLVM loaded: {}", fs::read_to_string("/proc/self/maps").unwrap().contains("libLLVM"));
    }
}

fn run(scene: &str, device: &str, cache: &Path) -> String {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["opening::program", "--exact", "--ignored", "--nocapture"]).env_remove("BIPLANE_DUMP");
    command.envs(["BIPLANE_CUDA_DRIVER", "BIPLANE_HIP_DRIVER"].map(|name| (name, StandIn::built())));
    let output =
        command.env("SCENE", scene).env("BIPLANE_DEVICE", device).env("BIPLANE_CACHE", cache).output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

#[test]
fn open_takes_a_card_if_there_is_one_and_gpu_never_simulates() {
    for (scene, device, parts) in [
        ("", "", &["open: Ok(Device(cuda:0", "gpu: Ok(Device(cuda:0", r#"["cuda:0", "cuda:1", "hip:0", "hip:1"]"#][..]),
        ("", "hip:1", &["open: Ok(Device(hip:1", "gpu: Ok(Device(hip:1"]),
        ("", "sim:gfx950", &["open: Ok(Device(sim:gfx950", "gpu: Err(BIPLANE_DEVICE is `sim:gfx950`"]),
        ("none", "", &["open: Ok(Device(sim:sm_90a", "gpu: Err(found no card", "CUDA driver finds 0", "cards: Ok([])"]),
        ("old", "", &["open: Err(cannot use the CUDA driver", "gpu: Err(cannot use", "cards: Err("]),
        ("only HIP", "", &["open: Ok(Device(hip:0"]),
        ("weak first", "", &["open: Ok(Device(cuda:1"]),
        ("integrated first", "", &["open: Ok(Device(hip:1"]),
        ("only integrated", "", &["open: Ok(Device(hip:0"]),
    ] {
        let text = run(scene, device, "off".as_ref());
        assert!(parts.iter().all(|part| text.contains(part)), "{scene} {device}: {text}");
        assert_eq!(text.matches("kernels run on the simulator").count(), usize::from(scene == "none"), "{text}");
    }
}

#[test]
fn a_cached_kernel_needs_no_llvm() {
    let cache = tempfile::tempdir().unwrap();
    for (device, loaded) in [("cuda:0", true), ("cuda:1", false), ("hip:0", true), ("hip:0", false)] {
        let text = run("", device, cache.path());
        assert!(text.contains(&format!("LLVM loaded: {loaded}")), "{device}: {text}");
    }
}
