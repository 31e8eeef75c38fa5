//! The rules of PTX that the compiler keeps for its users, so that only a kernel written by hand can break them.

use crate::harness::{Kernel, lines};
use biplane_sim::FindingKind::{Deadlock, MissingProxyFence, TooEarly, Undefined};

/// An instruction with no result. Its operands are `i32`s.
fn ptx(text: &str, operands: &[&str]) -> String {
    let classes = "r,".repeat(operands.len());
    let operands = Vec::from_iter(operands.iter().map(|operand| format!("i32 {operand}"))).join(", ");
    format!(r#"call void asm sideeffect "{text};", "{classes}~{{memory}}"({operands})"#)
}

/// Its line 1 makes `%at`, the address of `@box`, which suits a tensor copy.
fn kernel(threads: u32, body: &[&str]) -> Kernel {
    Kernel::new("sm_90a", threads, format!("\n%at = ptrtoint SHARED @box to i32\n{}", body.join("\n")))
        .beside("@box = internal addrspace(3) global [32 x i32] undef, align 128")
}

#[test]
fn a_head_start_may_only_read_what_it_lists() {
    let wait = &*ptx("griddepcontrol.wait", &[]);
    let early = |body: &[&str]| kernel(1, body).attributes(r#""biplane-early-reads"="0""#);
    let (read, write) = ("%word = load i32, GLOBAL %in", "store i32 %word, GLOBAL %out");
    assert_eq!(early(&[read, "store i32 1, SHARED @tile", wait, write]).input([7]).run()[0], 7);
    for access in [
        "%other = load i32, GLOBAL %out",
        "store i32 1, GLOBAL %in",
        "%old = atomicrmw add GLOBAL %in, i32 1 DEVICE monotonic",
        &*format!(
            r#"call void asm sideeffect "cp.async.ca.shared.global [$0], [$1], 4, $2;", "r,l,r"({})"#,
            "i32 %at, GLOBAL %out, i32 4"
        ),
    ] {
        assert_eq!(lines(&early(&[read, access, wait]).finds(TooEarly)), [3], "{access}");
    }
    assert!(early(&[read]).finds(TooEarly).summary.contains("ends"));
    kernel(1, &[read, wait]).attributes(r#""biplane-early-reads"="""#).finds(TooEarly);
}

#[test]
fn a_barrier_is_invalidated_between_two_lives() {
    let init = &*ptx("mbarrier.init.shared::cta.b64 [$0], 1", &["%at"]);
    let invalidate = &*ptx("mbarrier.inval.shared::cta.b64 [$0]", &["%at"]);
    let arrive = &*ptx("mbarrier.arrive.shared::cta.b64 _, [$0]", &["%at"]);
    kernel(1, &[init, invalidate, init, arrive]).run();
    for body in [&[init, init][..], &[invalidate], &[init, invalidate, arrive]] {
        assert_eq!(lines(&kernel(1, body).finds(Undefined)), [1 + body.len() as u32]);
    }
}

#[test]
fn a_block_is_reached_only_once_its_cluster_has_met() {
    let meet = ["arrive", "wait"].map(|half| ptx(&format!("barrier.cluster.{half}.aligned"), &[])).join("\n");
    let write = format!(
        r#"%other = xor i32 %block, 1
        %remote = call i32 asm "mapa.shared::cluster.u32 $0, $1, $2;", "=r,r,r"(i32 %at, i32 %other)
        {}"#,
        ptx("st.shared::cluster.b32 [$0], $1", &["%remote", "1"])
    );
    let pair = |body: &[&str]| kernel(1, body).attributes(r#""nvvm.cluster_dim"="2,1,1""#).blocks(2);
    pair(&[&meet, &write, &meet]).run();
    assert!(pair(&[&write, &meet]).finds(Undefined).summary.contains("need not have started"));
}

#[test]
fn a_limit_on_registers_leaves_fewer_to_take() {
    let take = &*ptx("setmaxnreg.inc.sync.aligned.u32 256", &[]);
    kernel(128, &[take]).run();
    kernel(128, &[take]).attributes(r#""nvvm.maxnreg"="128""#).finds(Deadlock);
}

#[test]
fn a_tensor_store_can_overtake_a_write_to_global_memory() {
    let storing = |fence: &str| {
        let store = "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [$1, {$2}], [$0];";
        let body: [&str; _] = [
            "store <32 x i32> splat (i32 7), SHARED @box, align 16",
            "store i32 1, GLOBAL %out",
            &ptx("fence.proxy.async.shared::cta", &[]),
            fence,
            &format!(r#"call void asm sideeffect "{store}", "r,l,r"(i32 %at, ptr %map, i32 0)"#),
            &ptx("cp.async.bulk.commit_group", &[]),
            &ptx("cp.async.bulk.wait_group 0", &[]),
        ];
        kernel(1, &body).mapping_output()
    };
    assert_eq!(storing(&ptx("fence.proxy.async.global", &[])).run()[..32], [7; 32]);
    assert_eq!(lines(&storing("").finds(MissingProxyFence)), [3, 6]);
}
