//! The profile's counts, for patterns whose costs are well known.

use crate::harness::Kernel;
use biplane_sim::{Counts, Profile};

fn profile(kernel: Kernel) -> Profile {
    kernel
        .with(|options| (options.profile, options.uninitialized) = (true, false))
        .try_run()
        .unwrap()
        .1
        .profile
        .unwrap()
}

fn line(profile: &Profile, number: u32) -> Counts {
    profile.lines.iter().find(|line| line.line == number).unwrap().counts
}

/// One plane loads `ty` at this many bytes from lane to lane.
fn strided(target: &str, lanes: u32, space: &str, ty: &str, stride: u32) -> Counts {
    let base = if space == "SHARED" { "@tile" } else { "%in" };
    let body = format!(
        "\n%p = getelementptr [{stride} x i8], {space} {base}, i32 %thread\n%x = load {ty}, {space} %p, align 2"
    );
    line(&profile(Kernel::new(target, lanes, body)), 2)
}

#[test]
fn sectors_are_counted_against_bytes() {
    for (ty, stride, want) in
        [("i32", 4, (4, 128)), ("i32", 0, (1, 4)), ("i32", 128, (32, 128)), ("<4 x i32>", 16, (16, 512))]
    {
        let counts = strided("sm_80", 32, "GLOBAL", ty, stride);
        assert_eq!((counts.global_requests, (counts.sectors, counts.bytes_used)), (1, want));
    }
    assert_eq!(strided("gfx942", 64, "GLOBAL", "i32", 8).used_share(), Some(0.5));
}

#[test]
fn each_buffer_has_its_own_counts_with_their_widths() {
    let body = "
        %p = getelementptr <4 x i32>, GLOBAL %in, i32 %thread
        %x = load <4 x i32>, GLOBAL %p
        %q = getelementptr i32, GLOBAL %out, i32 %thread
        store i32 1, GLOBAL %q";
    let buffers = profile(Kernel::new("sm_80", 32, body)).buffers;
    let mut counts: Vec<_> = buffers.values().map(|counts| (counts.sectors, counts.wide_bytes)).collect();
    counts.sort_unstable();
    assert_eq!(counts, [(4, 0), (16, 512)]);
}

#[test]
fn bank_conflicts_are_counted() {
    for (ty, stride, want) in [
        ("i32", 4, 0),
        ("i32", 0, 0),
        ("i16", 2, 0),
        ("i32", 8, 1),
        ("i32", 128, 31),
        ("i32", 132, 0),
        ("<4 x i32>", 16, 0),
        ("<4 x i32>", 128, 28),
    ] {
        assert_eq!(strided("sm_80", 32, "SHARED", ty, stride).bank_conflicts, want, "{ty} every {stride} bytes");
    }
    assert_eq!(strided("gfx942", 64, "SHARED", "i32", 4).bank_conflicts, 0);
}

#[test]
fn lanes_are_active_together_only_in_the_same_round() {
    let body = "
        br label %loop
        loop:
        %i = phi i32 [0, %entry], [%next, %latch]
        %group = and i32 %thread, 3
        %now = icmp eq i32 %i, %group
        br i1 %now, label %work, label %latch
        work:
        %x = load i32, GLOBAL %in
        br label %latch
        latch:
        %next = add i32 %i, 1
        %more = icmp ult i32 %next, 4
        br i1 %more, label %loop, label %done
        done:";
    let profile = profile(Kernel::new("sm_80", 64, body).blocks(3));
    assert_eq!((line(&profile, 8).active_share(), line(&profile, 8).global_requests), (Some(0.25), 24));
    assert_eq!(line(&profile, 11).active_share(), Some(1.0));
    assert!(
        profile.to_string().contains("   25%         24        12%          -          -  kernel.rs:8\n"),
        "{profile}"
    );
}
