//! The Llama example, on small random models, beside `transformers`.

use super::{Context, Outcome, Step, project::Project};
use crate::{tools, workspace::command};
use anyhow::Result;
use biplane_inspect::Run;

pub(super) const STEP: Step = Step {
    name: "llama",
    claim: "the Llama example passes its lints and tests, and gives transformers' logits and tokens on both vendors",
    run,
};

const PROMPT: &str = "Grüße! What is 6 × 7?";
const TOKENS: &str = "8";

fn run(context: &Context) -> Result<Outcome> {
    let workspace = &context.workspace;
    let (example, folder) = (Project::own(context, "examples/llama"), workspace.scratch("llama")?);
    example.lint_and_build()?;
    example.cargo("test").arg("--workspace").collect()?;
    let python = tools::TRANSFORMERS.install(workspace)?.join("bin/python");
    let compare = |verb| {
        let mut compare = command(&python);
        compare.arg(example.folder.join("compare.py")).arg(verb);
        compare
    };
    compare("tiny").arg(&folder).args([PROMPT, TOKENS]).collect()?;
    let mut checked = 0;
    for name in ["smol", "odd"] {
        let (model, mut check) = (folder.join(name), compare("check"));
        check.arg(&model).arg(PROMPT);
        for target in ["sm_90a", "gfx942"] {
            let (record, mut generate) =
                (model.with_extension(format!("{target}.json")), command(example.program("llama")));
            generate.env("BIPLANE_DEVICE", format!("sim:{target}")).args(["--tokens", TOKENS, "--prompt", PROMPT]);
            generate.arg("--model").arg(&model).arg("--record").arg(&record).collect()?;
            check.arg(record);
            checked += 1;
        }
        eprint!("{}", check.text()?);
    }
    Ok(Outcome::Passed(format!("{checked} generations")))
}
