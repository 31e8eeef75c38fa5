//! A run as a table, as JSON, and as a page that needs no other file.

mod comparison;
mod plot;
mod roofline;
mod table;
mod tables;

use crate::{results::Run, verdict};
use anyhow::{Context, Result};
use html_escape::encode_safe as escape;
use std::{fs, path::Path};
use table::Table;

pub(crate) const JSON: &str = "operations.json";
const PAGE: &str = "operations.html";

/// The aims come last, where a terminal leaves them in sight.
fn text(run: &Run) -> String {
    let tables: String = tables::details(run).iter().chain([&tables::aims(run)]).map(Table::text).collect();
    format!("{tables}\n{}\n", tables::preface(run).join("\n"))
}

pub(crate) fn print(run: &Run, folder: &Path) {
    println!("{}\nThe page is {}", text(run), folder.join(PAGE).display());
}

pub(crate) fn save(run: &Run, folder: &Path) -> Result<()> {
    let mut json = serde_json::to_value(run)?;
    json["aims"] = serde_json::to_value(verdict::verdicts(run))?;
    write(&folder.join(JSON), &format!("{json:#}\n"))?;
    write(&folder.join("operations.txt"), &text(run))?;
    let details = tables::details(run);
    let parts =
        [tables::aims(run).html()].into_iter().chain([roofline::html(run)]).chain(details.iter().map(Table::html));
    write(&folder.join(PAGE), &page("Biplane's operations", &tables::preface(run), &parts.collect::<String>()))
}

/// Prints what changed, and writes it as a page.
pub(crate) fn compare(old: &Run, new: &Run, folder: &Path) -> Result<()> {
    let ((preface, tables), path) = (comparison::compare(old, new), folder.join("comparison.html"));
    println!("{}\n{}", preface.join("\n"), tables.iter().map(Table::text).collect::<String>());
    write(
        &path,
        &page("Two runs of Biplane's operations", &preface, &tables.iter().map(Table::html).collect::<String>()),
    )?;
    println!("The page is {}", path.display());
    Ok(())
}

fn page(title: &str, preface: &[String], body: &str) -> String {
    let preface: String = preface.iter().map(|line| format!("<p>{}</p>\n", escape(line))).collect();
    let (title, style) = (escape(title), include_str!("page.css"));
    format!(
        "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n\
         <meta name='viewport' content='width=device-width, initial-scale=1'>\n<title>{title}</title>\n\
         <style>\n{style}</style>\n<h1>{title}</h1>\n{preface}{body}</html>\n"
    )
}

/// By way of another file, so that a run which is stopped leaves whole ones.
fn write(path: &Path, text: &str) -> Result<()> {
    let unfinished = path.with_extension("tmp");
    let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&unfinished, text));
    let written = written.and_then(|()| fs::rename(&unfinished, path));
    written.with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{helper::Answer, made_up, results::Record};

    fn words_of<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
        text.lines().find(|line| line.trim_start().starts_with(start)).unwrap().split_whitespace().collect()
    }

    #[test]
    fn a_row_has_the_rates_and_each_peer_s_ratio() {
        let peers = [("eager", 250.0), ("Triton", 99.9), ("cuBLAS", 120.0), ("cuBLASLt", 110.0)];
        let product = Record { flops: 70_000_000_000, ..made_up::timed("product", 100.0, &peers) };
        let text = text(&made_up::card_run(vec![product]));
        assert_eq!(
            words_of(&text, "product"),
            "product 100 2000 700 100% 2.50 - 0.99 1.10 cuBLASLt".split(' ').collect::<Vec<_>>()
        );
        assert!(text.contains("16-bit matrices 701 TFLOP/s"), "{text}");
    }

    #[test]
    fn a_saved_run_loads_again_and_its_words_stay_text() -> Result<()> {
        let markup = "<script>alert('&')</script>";
        let failed = Record { ours: Some(Answer::Failed(markup.into())), ..made_up::timed("other", 1.0, &[]) };
        let mut run = made_up::card_run(vec![made_up::timed(markup, 100.0, &[(markup, 50.0)]), failed]);
        run.card.iter_mut().for_each(|card| card.model = markup.into());
        let folder = tempfile::tempdir()?;
        save(&run, folder.path())?;
        let page = fs::read_to_string(folder.path().join(PAGE))?;
        assert!(!page.contains("<script") && page.contains("&lt;script") && page.contains("<circle class='large'"));
        assert!(!page.contains("NaN") && !page.contains("http"));

        let path = folder.path().join(JSON);
        fs::write(&path, format!("\u{feff}{}", fs::read_to_string(&path)?.replace('\n', "\r\n")))?;
        assert_eq!(text(&Run::load(&path)?), text(&run));
        Ok(())
    }

    #[test]
    fn a_comparison_tells_a_change_from_noise() {
        let run = |times: [f64; 3]| {
            made_up::card_run(
                ["first", "second", "third"]
                    .iter()
                    .zip(times)
                    .map(|(name, time)| made_up::timed(name, time, &[]))
                    .collect(),
            )
        };
        let (old, mut new) = (run([100.0; 3]), run([80.0, 101.0, 125.0]));
        let text = |new: &Run| comparison::compare(&old, new).1.iter().map(Table::text).collect::<String>();
        let ends = ["first", "second", "third"].map(|name| words_of(&text(&new), name)[3..].join(" "));
        assert_eq!(ends, ["1.25 faster", "0.99", "0.80 slower"]);
        new.records[0].ours = Some(Answer::Failed("wrong".into()));
        assert_eq!(words_of(&text(&new), "first"), ["first", "sm_90a", "result", "right", "failed"]);
    }
}
