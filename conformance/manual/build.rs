//! Writes a doctest for each block of Rust in the manual, inside the code that `surroundings.txt` gives it.
//!
//! A block that starts with `use biplane::` needs none. Any other block without some becomes an ignored test.

use std::{env, error::Error, fs, path::Path};

const ROOT: &str = "../..";
const SOURCES: [&str; 3] = ["README.md", "ops/README.md", "docs"];

/// The code round the blocks of a page that hold some words.
struct Surroundings<'a> {
    page: &'a str,
    words: &'a str,
    code: &'a str,
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=surroundings.txt");
    let listed = fs::read_to_string("surroundings.txt")?;
    let mut sections = listed.split("\n== ");
    let prelude = sections.next().unwrap_or_default();
    let surroundings = sections.map(parse).collect::<Option<Vec<_>>>().ok_or("a heading is not `== PAGE: WORDS`")?;

    let mut tests = String::new();
    for source in SOURCES {
        println!("cargo::rerun-if-changed={ROOT}/{source}");
    }
    for page in SOURCES.into_iter().flat_map(pages) {
        let text = fs::read_to_string(Path::new(ROOT).join(&page))?.replace("\r\n", "\n");
        let mut blocks: Vec<_> = text.split("\n```").filter_map(|part| part.strip_prefix("rust\n")).collect();
        let name = page.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let mut add = |suffix: &str, mode: &str, code: &str| {
            let test = format!("```{mode}\n{code}\n```");
            tests += &format!(
                "#[doc = {test:?}]\nmod {name}_{} {{}}\n",
                suffix.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
            );
        };
        for Surroundings { words, code, .. } in surroundings.iter().filter(|listed| listed.page == page) {
            let own: Vec<_> = blocks.extract_if(.., |block| *words == "*" || block.contains(words)).collect();
            let code = if own.is_empty() {
                format!("compile_error!({:?});", format!("no block of {page} has `{words}`: see surroundings.txt"))
            } else {
                format!("{}\n{}", if *words == "*" { "" } else { prelude }, code.replace("BLOCK", &own.join("\n")))
            };
            add(words, "", &code);
        }
        for (number, block) in blocks.iter().enumerate() {
            add(&number.to_string(), if block.starts_with("use biplane::") { "" } else { "ignore" }, block);
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("manual.rs"), tests)?)
}

fn parse(section: &str) -> Option<Surroundings<'_>> {
    let (heading, code) = section.split_once('\n')?;
    let (page, words) = heading.trim_end().split_once(": ")?;
    Some(Surroundings { page, words, code })
}

/// The Markdown files at or under a path from the checkout's root.
fn pages(path: &str) -> Vec<String> {
    let Ok(entries) = fs::read_dir(Path::new(ROOT).join(path)) else {
        return path.ends_with(".md").then(|| path.into()).into_iter().collect();
    };
    entries.flatten().flat_map(|entry| pages(&format!("{path}/{}", entry.file_name().display()))).collect()
}
