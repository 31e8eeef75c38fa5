//! Reads inline PTX: one instruction, after the PTX ISA's syntax for it, or the loop round a test of a phase.

use super::wgmma::Product;
use crate::hardware::asynchronous::{Action, Operand, Queue};

/// What an instruction does (nothing, for `None` inside), and its operands but for those that are written. `None` if it
/// is not modelled, or the chip lacks it.
pub(crate) fn read(capability: u32, text: &str, results: usize) -> Option<(Option<Action>, Vec<Operand>)> {
    let looped = text
        .strip_prefix("{\n.reg .pred ended;\nretry:\n")
        .and_then(|text| text.strip_suffix("\n@!ended bra retry;\n}"));
    if let Some(test) = looped {
        let (action, operands) = read(capability, &test.replacen(" ended,", " _,", 1), results)?;
        return matches!(action, Some(Action::Test { .. })).then_some((Some(Action::Test { repeats: true }), operands));
    }
    let text = text.trim().strip_suffix(';')?;
    let (mnemonic, list) = text.split_once(' ').unwrap_or((text, ""));
    let mut operands = Vec::new();
    for token in list.split([' ', ',', '[', ']', '{', '}']).filter(|token| !["", "_"].contains(token)) {
        operands.extend(match token.strip_prefix('$') {
            Some(number) => number.parse::<usize>().ok()?.checked_sub(results).map(Operand::Argument),
            None => Some(Operand::Immediate(token.parse().ok()?)),
        });
    }
    let rank = |name: &str| name.strip_suffix('d')?.parse().ok().filter(|rank| (1..=5_usize).contains(rank));
    let size = |name: &str| [("b32", 4), ("b64", 8)].into_iter().find(|size| size.0 == name).map(|size| size.1);
    let signal = |arrives, expects| (Action::Signal { arrives, expects }, 90, 1 + usize::from(expects));
    let parts: Vec<&str> = mnemonic.split('.').collect();
    let (action, since, count) = match parts[..] {
        ["cp", "async", "ca", "shared", "global"]
            if matches!(operands.get(2), Some(Operand::Immediate(4 | 8 | 16))) =>
        {
            (Action::Copy, 80, 4)
        }
        ["cp", "async", "cg", "shared", "global"] if matches!(operands.get(2), Some(Operand::Immediate(16))) => {
            (Action::Copy, 80, 4)
        }
        ["cp", "async", "commit_group"] => (Action::Commit(Queue::Copies), 80, 0),
        ["cp", "async", "wait_group"] => (Action::Wait(Queue::Copies), 80, 1),
        ["cp", "async", "bulk", "commit_group"] => (Action::Commit(Queue::Stores), 90, 0),
        ["cp", "async", "bulk", "wait_group"] => (Action::Wait(Queue::Stores), 90, 1),
        [
            "cp",
            "async",
            "bulk",
            "tensor",
            axes,
            "shared::cluster",
            "global",
            "mbarrier::complete_tx::bytes",
            ref form @ ..,
        ] => {
            let (rank, multicast) = (rank(axes)?, form == ["multicast::cluster"]);
            (multicast || form.is_empty()).then_some((
                Action::LoadTensor { rank, multicast },
                90,
                3 + rank + form.len(),
            ))?
        }
        ["cp", "async", "bulk", "tensor", axes, "global", "shared::cta", "bulk_group"] => {
            (Action::StoreTensor { rank: rank(axes)?, adds: false }, 90, 2 + rank(axes)?)
        }
        ["cp", "reduce", "async", "bulk", "tensor", axes, "global", "shared::cta", "add", "bulk_group"] => {
            (Action::StoreTensor { rank: rank(axes)?, adds: true }, 90, 2 + rank(axes)?)
        }
        ["cp", "async", "bulk", "wait_group", "read"] => (Action::WaitForReads, 90, 1),
        ["mbarrier", "init", "shared::cta", "b64"] => (Action::Init, 80, 2),
        ["mbarrier", "inval", "shared::cta", "b64"] => (Action::Invalidate, 80, 1),
        ["mbarrier", "arrive", "shared::cta" | "shared::cluster", "b64"]
        | ["mbarrier", "arrive", "release", "cluster", "shared::cluster", "b64"] => signal(true, false),
        ["mbarrier", "arrive", "expect_tx", "shared::cta", "b64"] => signal(true, true),
        ["mbarrier", "expect_tx", "relaxed", "cta", "shared::cta", "b64"] => signal(false, true),
        ["mbarrier", "complete_tx", "relaxed", "cta", "shared::cta", "b64"] => (Action::Complete, 90, 2),
        ["mbarrier", "try_wait", "parity", "shared::cta", "b64"]
        | ["mbarrier", "try_wait", "parity", "acquire", "cluster", "shared::cta", "b64"] => {
            (Action::Test { repeats: false }, 90, operands.len().clamp(2, 3))
        }
        ["fence", "acq_rel", "cluster"] => (Action::ClusterFence, 90, 0),
        ["fence", "mbarrier_init", "release", "cluster"] => {
            return (capability >= 90).then_some((None, operands));
        }
        ["griddepcontrol", "wait"] => (Action::AwaitEarlier, 90, 0),
        // The next launch need not start any sooner for it.
        ["griddepcontrol", "launch_dependents"] => return (capability >= 90).then_some((None, operands)),
        ["prefetch", "L2"] => return Some((None, operands)),
        ["fence", "proxy", "async", "shared::cta"] => (Action::ProxyFence, 90, 0),
        ["fence", "proxy", "async", "global"] => (Action::GlobalProxyFence, 90, 0),
        ["bar", form @ ("sync" | "arrive")] => (Action::Named { waits: form == "sync" }, 0, 2),
        ["barrier", "cluster", "arrive", "aligned"] => (Action::ClusterArrive { releases: true }, 90, 0),
        ["barrier", "cluster", "arrive", "relaxed", "aligned"] => (Action::ClusterArrive { releases: false }, 90, 0),
        ["ld", "acquire", "cluster", "shared::cluster", bits] => (Action::Peek { bytes: size(bits)? }, 90, 1),
        ["barrier", "cluster", "wait", "aligned"] => (Action::ClusterWait, 90, 0),
        ["mapa", "shared::cluster", "u32"] => (Action::MapShared, 90, 2),
        ["ld", "shared::cluster", bits] => (Action::Remote { bytes: size(bits)?, writes: false }, 90, 1),
        ["st", "shared::cluster", bits] => (Action::Remote { bytes: size(bits)?, writes: true }, 90, 2),
        ["red", "relaxed", "cluster", "shared::cta" | "shared::cluster", "add", "u32"] => (Action::Add, 90, 2),
        ["stmatrix", "sync", "aligned", "m8n8", count @ ("x1" | "x2" | "x4"), "shared", "b16"] => {
            (Action::StoreMatrices, 90, 1 + count[1..].parse::<usize>().ok()?)
        }
        ["setmaxnreg", way @ ("inc" | "dec"), "sync", "aligned", "u32"] => {
            (Action::SetRegisters { more: way == "inc" }, 90, 1)
        }
        ["wgmma", ..] if capability != 90 => return None,
        ["wgmma", "fence", "sync", "aligned"] => (Action::GroupFence, 90, 0),
        ["wgmma", "commit_group", "sync", "aligned"] => (Action::Commit(Queue::Products), 90, 0),
        ["wgmma", "wait_group", "sync", "aligned"] => (Action::Wait(Queue::Products), 90, 1),
        ["wgmma", "mma_async", "sync", "aligned", shape, sum, a, b] => {
            (Action::Product(Product::read(shape, [a, b, sum], &operands, results)?), 90, operands.len())
        }
        _ => return None,
    };
    (capability >= since && operands.len() == count).then_some((Some(action), operands))
}
