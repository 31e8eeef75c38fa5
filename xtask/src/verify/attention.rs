//! The machine code of attention at the sizes of real models.

use super::{Context, Outcome, Step, TESTED_TARGETS, dump, gather, hopper::assemble_without_loss};
use crate::{
    programs::{self, Programs},
    tools,
};
use anyhow::{Context as _, Result, ensure};
use biplane_inspect::{Instruction, Kind, MachineCode, Run};
use rayon::prelude::*;

pub(super) const STEP: Step = Step {
    name: "attention",
    claim: "attention spills nothing, its loops are short, and on sm_90a its softmax runs beside a product",
    run,
};

/// What a lane has in one round of the warpgroups' loop.
const SCORES: usize = 64;
/// Triton's loop on sm_90a has 518.
const MOST_INSTRUCTIONS: usize = 8 * SCORES;

/// The most instructions in the portable loop for each matrix instruction. RDNA's are the longest.
fn most_beside_a_product(target: &str) -> usize {
    match target {
        "gfx1100" => 26,
        "gfx1201" => 16,
        "gfx942" | "gfx950" => 10,
        _ => 5,
    }
}

fn run(context: &Context) -> Result<Outcome> {
    let (tools, folder) = (tools::inspectors(&context.workspace)?, context.workspace.scratch("attention")?);
    let built = Programs::with(&context.workspace, &["--test=attention"])?;
    let tests = built.named(programs::Kind::Test, "attention")?;
    tests.command().args(["--ignored", "--skip", "large::the_shapes"]).collect()?;
    let on_target = |target: &str| -> Result<String> {
        let (folder, mut command, mut rounds) = (folder.join(target), tests.command(), Vec::new());
        command.env("BIPLANE_DEVICE", format!("sim:{target}")).env("BIPLANE_DUMP", &folder);
        command.args(["--ignored", "large::the_shapes"]).collect()?;
        for object in dump::objects(&folder)? {
            let (code, name) = (tools.machine_code(&object)?, object.display().to_string());
            ensure!(code.spilled_bytes == 0, "{name} spills {} bytes", code.spilled_bytes);
            if name.contains("attention_hopper.") {
                assemble_without_loss(&tools, &object, &folder)?;
                let round = code.shortest_round(|line| line.text.contains("MUFU.EX2")).context("it has no loop")?;
                check_overlapped(&round).context(name)?;
                rounds.push(round.len());
            } else if name.contains("attention_flash.") {
                rounds.push(portable_round(&code, most_beside_a_product(target)).context(name)?);
            } else {
                ensure!(code.count(Kind::WideLoad) > 0, "{name} has no 128-bit load");
            }
        }
        ensure!(!rounds.is_empty(), "no kernel has matrix instructions");
        rounds.sort_unstable();
        rounds.dedup();
        Ok(format!("{target} {rounds:?}"))
    };
    let checked = TESTED_TARGETS.par_iter().map(|target| on_target(target).with_context(|| format!("on {target}")));
    Ok(Outcome::Passed(format!("instructions in a round: {}", gather(checked.collect())?.join(", "))))
}

fn portable_round(code: &MachineCode, most: usize) -> Result<usize> {
    let copies = |line: &Instruction| ["LDGSTS", "global_load"].iter().any(|name| line.text.contains(name));
    let round = code.shortest_round(copies).context("it has no loop")?;
    let products = round.iter().filter(|line| line.kind == Kind::Matrix).count();
    let others = round.len() - products;
    ensure!(others <= most * products, "a round has {others} instructions beside {products} products");
    Ok(round.len())
}

fn check_overlapped(round: &[&Instruction]) -> Result<()> {
    let texts: Vec<_> = round.iter().map(|line| line.text.as_str()).collect();
    ensure!(texts.len() <= MOST_INSTRUCTIONS, "a round has {} instructions for {SCORES} scores", texts.len());
    let is_access = |text: &&&str| ["LDG", "STG", "LDS", "STS", "ATOM"].iter().any(|name| text.contains(name));
    ensure!(!texts.iter().any(|text| is_access(&text)), "a round has {:?}", texts.iter().find(is_access));
    // The scores are there after the first wait, and the values' product runs until the second.
    let onwards = texts.iter().chain(&texts).skip_while(|text| !text.contains("DEPBAR.LE gsb0, 0x1"));
    let beside = onwards.take_while(|text| !text.contains("DEPBAR.LE gsb0, 0x0"));
    let hidden = beside.filter(|text| text.contains("MUFU.EX2")).count();
    ensure!(hidden >= SCORES, "only {hidden} of {SCORES} exponentials run beside a product");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(runs: &[(&str, usize)]) -> bool {
        let line = |&(text, count): &(&str, usize)| vec![Instruction { text: text.into(), kind: Kind::Other }; count];
        check_overlapped(&runs.iter().flat_map(line).collect::<Vec<_>>().iter().collect::<Vec<_>>()).is_ok()
    }

    #[test]
    fn an_early_wait_an_access_and_a_long_round_are_found() {
        let (first, second, softmax) = (("DEPBAR.LE gsb0, 0x1", 1), ("DEPBAR.LE gsb0, 0x0", 1), ("MUFU.EX2", SCORES));
        assert!(passes(&[first, softmax, second]) && passes(&[softmax, second, first]));
        assert!(!passes(&[first, second, softmax]) && !passes(&[softmax, second]));
        assert!(!passes(&[first, softmax, second, ("LDG.E", 1)]));
        assert!(!passes(&[first, softmax, second, ("MOV", MOST_INSTRUCTIONS)]));
    }
}
