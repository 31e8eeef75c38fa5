//! rust-analyzer on a user's crate, asked what an editor asks. In the tables, `$` is the cursor.

mod client;

use super::{Context, Outcome, Step, gather, project::Project};
use crate::{tools, workspace};
use anyhow::{Result, bail, ensure};
use client::Client;
use serde_json::{Value, json};
use std::fs::File;

pub(super) const STEP: Step = Step {
    name: "editor",
    claim: "rust-analyzer completes and finds definitions in kernels, with no generated name or false error",
    run,
};

const SAMPLE: &str = include_str!("sample.rs");

/// What is half written in a kernel and in a `#[device]` function, and some of what must be offered.
const IN_BODIES: &[(&str, &str)] = &[
    ("let y = values.$", "len iter chunks_exact"),
    ("for i in 0..values.$", "len"),
    ("let y = number.$", "sqrt to_bits fast_exp"),
    ("let y = values.iter().map(|v| v.$)", "sqrt"),
    ("let y = line.$", "slope offset at height twice"),
    ("line.s$;", "slope"),
    ("if line.$", "slope at"),
    ("println!(\"{}\", line.$);", "slope at"),
    ("let y = Line::$", "at height"),
    ("let y = plane::$", "sum shuffle_xor lane"),
    ("let y = nu$", "number"),
    ("let y = $", "values line number BIAS rectified"),
];
/// The same in other places, after the text that it replaces.
const ELSEWHERE: &[(&str, &str, &str)] = &[
    ("// in a method", "let y = self.$", "slope at"),
    ("// in a trait", "let y = self.$", "height twice"),
    ("// in a generic kernel", "let y = item.$", "sqrt cast"),
    ("// beside a struct", "let y = rows.$", "items columns"),
    ("// beside a struct", "let y = Mode::$", "Plain Scaled"),
    ("// on the host", "let y = line.$", "slope at"),
    ("|x: f32| line.at(x)", "|x: f32| line.$", "slope at"),
    ("|x: f32| line.at(x)", "|x: f32| x * li$", "x line"),
];

/// A use, its one definition or the file of that, and some of what hovering shows.
const DEFINITIONS: &[(&str, &str, &str)] = &[
    // In a kernel.
    ("sum($number", "$number = BIAS", "let mut number: f32"),
    ("assert!($number", "$number = BIAS", "let mut number: f32"),
    ("&$values[round", "$values: &[f32], line: Line, out", "values: &[f32]"),
    ("0..$rounds", "$rounds: usize", "rounds: usize"),
    ("= $f(out", "$f: impl Fn", "f: impl Fn(T) -> T"),
    ("+= $rectified", "$rectified(values: ", "Never negative."),
    ("line.$at(number", "$at(&self", "The height at x."),
    ("line.$twice", "$twice(&self", "fn twice(&self, x: f32) -> f32"),
    ("line.$slope", "$slope: f32", "pub slope: f32"),
    ("rows.$items", "$items: &'a [T]", "pub items: &'a [T]"),
    ("Mode::$Plain =>", "$Plain,\n", "Plain"),
    ("= $BIAS", "$BIAS: f32", "What every sum starts from."),
    ("plane::$sum", "src/plane.rs", "biplane::plane"),
    ("number.$sqrt", "f32.rs", "Returns the square root"),
    // In `#[device]` items.
    ("max($number", "$number = line", "let number: f32"),
    ("at($values[0]", "$values: &[f32], line: Line)", "values: &[f32]"),
    ("line.$at(values", "$at(&self", "The height at x."),
    ("self.$slope * x", "$slope: f32", "pub slope: f32"),
    ("self.$height(once", "$height(&self, x: f32) -> f32;", "fn height"),
    ("max($BIAS", "$BIAS: f32", "const BIAS: f32"),
    ("plane::$max", "src/plane.rs", "biplane::plane"),
    // On the host.
    ("|x: f32| line.$at", "$at(&self", "The height at x."),
    (" $sums(values, line", "$sums(values: ", "SliceArg"),
];

fn run(context: &Context) -> Result<Outcome> {
    let (workspace, tools) = (&context.workspace, tools::ANALYZER.install(&context.workspace)?);
    // Kernels are the same without the compiler, and there is less to read.
    let dependency = format!("biplane = {{ path = {:?}, default-features = false }}", workspace.root.join("biplane"));
    let project = Project::of_readme(context, "edited", &dependency)?;
    let (file, target) = (project.folder.join("src/main.rs"), workspace.cache("editor")?);
    let settings = json!({
        "cargo": { "sysrootSrc": tools.join("lib/rustlib/src/rust/library") },
        "cachePriming": { "enable": false },
        "checkOnSave": false,
        "diagnostics": { "experimental": { "enable": true } },
    });
    let mut server = workspace::command(tools.join("bin/rust-analyzer"));
    server.env("CARGO_TARGET_DIR", &target).stderr(File::create(target.join("log.txt"))?);
    let client = &mut Client::open(&mut server, &project.folder, &file, &settings)?;

    let bodies = ["// in a kernel", "// in a function"].into_iter();
    let typed = bodies.flat_map(|place| IN_BODIES.iter().map(move |&(typed, wanted)| (place, typed, wanted)));
    let mut results: Vec<_> = typed.chain(ELSEWHERE.iter().copied()).map(|case| completes(client, case)).collect();
    let completions = results.len();
    results.extend(DEFINITIONS.iter().map(|&case| finds(client, case)));
    results.push(diagnoses(client));
    gather(results)?;
    Ok(Outcome::Passed(format!("{completions} completions, {} definitions", DEFINITIONS.len())))
}

fn edited(old: &str, new: &str) -> Result<String> {
    ensure!(SAMPLE.matches(old).count() == 1, "the sample must have `{old}` once");
    Ok(SAMPLE.replace(old, new))
}

fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_generated(text: &str) -> bool {
    ["__", "twin", "Slot<", "biplane_", "is_marked"].iter().any(|part| text.contains(part))
}

fn completes(client: &mut Client, (place, typed, wanted): (&str, &str, &str)) -> Result<()> {
    let answer = client.ask("completion", &edited(place, typed)?)?;
    // A label may go on to name a trait.
    let labels = elements(&answer["items"]).iter().filter_map(|item| item["label"].as_str()?.split('(').next());
    let offered: Vec<_> = labels.collect();
    let missing: Vec<_> = wanted.split(' ').filter(|name| !offered.contains(name)).collect();
    ensure!(missing.is_empty(), "`{typed}` at `{place}` does not offer {missing:?}");
    let generated: Vec<_> = offered.into_iter().filter(|name| is_generated(name)).collect();
    ensure!(generated.is_empty(), "`{typed}` at `{place}` offers {generated:?}");
    Ok(())
}

fn finds(client: &mut Client, (used, defined, shown): (&str, &str, &str)) -> Result<()> {
    let text = edited(&used.replace('$', ""), used)?;
    let places = client.ask("definition", &text)?;
    let [place] = elements(&places) else { bail!("`{used}` does not lead to one place: {places}") };
    let right = if defined.ends_with(".rs") {
        place["uri"].as_str().is_some_and(|file| file.ends_with(defined))
    } else {
        let wanted = client::cursor(&edited(&defined.replace('$', ""), defined)?);
        place["uri"] == client.file && Some(&place["range"]["start"]) == wanted.as_ref()
    };
    ensure!(right, "`{used}` leads to {place}, not to `{defined}`");
    let hover = client.ask("hover", &text)?;
    let hover = hover["contents"]["value"].as_str().unwrap_or_default();
    ensure!(hover.contains(shown) && !is_generated(hover), "hovering over `{used}` shows {hover:?}");
    Ok(())
}

/// The sample has no errors, and a mistake in a kernel is one, at its token.
fn diagnoses(client: &mut Client) -> Result<()> {
    let answer = client.ask("diagnostic", SAMPLE)?;
    ensure!(answer["items"] == json!([]), "the valid sample has diagnostics: {}", answer["items"]);
    let text = edited("BIAS + line.slope", "BIAS + line.$slant")?;
    let answer = client.ask("diagnostic", &text)?;
    let places: Vec<_> = elements(&answer["items"]).iter().map(|item| Some(item["range"]["start"].clone())).collect();
    ensure!(places == [client::cursor(&text)], "a misspelt field has these diagnostics: {}", answer["items"]);
    Ok(())
}
