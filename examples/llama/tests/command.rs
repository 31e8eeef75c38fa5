//! What the command makes of models' folders, good and bad.

use std::{fs, process::Command};

const CONFIG: &str = r#"{
    "model_type": "llama", "num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 24, "vocab_size": 40,
    "num_attention_heads": 2, "max_position_embeddings": 64, "rms_norm_eps": 1e-5, "rope_scaling": null
}"#;
const TOKENIZER: &str =
    r#"{"version": "1.0", "added_tokens": [], "model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}}"#;

/// Whether the command succeeds on a folder of these files, and what it says.
fn run(files: &[(&str, &[u8])], arguments: &[&str]) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_llama"));
    let output = command.arg("--model").arg(folder.path()).args(arguments).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stderr).into())
}

#[track_caller]
fn assert_refused((succeeded, said): (bool, String), cause: &str) {
    assert!(!succeeded && said.contains(cause) && !said.contains("panicked"), "{said}");
}

#[test]
fn random_weights_need_only_a_config_however_it_was_saved() {
    let saved = format!("\u{feff}{}", CONFIG.replace('\n', "\r\n"));
    let (succeeded, said) = run(&[("config.json", saved.as_bytes())], &["--random-weights", "--tokens=3"]);
    assert!(succeeded && said.contains("2 more tokens"), "{said}");
}

#[test]
fn a_config_that_cannot_run_is_refused_with_the_cause() {
    for (from, to, cause) in [
        ("llama", "gpt2", "its type is `gpt2`"),
        ("\"num_attention_heads\": 2", "\"num_attention_heads\": 0", "`num_attention_heads` is 0"),
        ("\"rope_scaling\": null", "\"num_key_value_heads\": 3", "do not share 3"),
        ("null", "{\"type\": \"yarn\"}", "`yarn`"),
        ("64", "33", "takes 34 positions, but the model has 33"),
        ("}", "", "EOF"),
    ] {
        let config = CONFIG.replace(from, to);
        assert_refused(run(&[("config.json", config.as_bytes())], &["--random-weights", "--tokens=3"]), cause);
    }
}

#[test]
fn missing_and_damaged_weights_are_named() {
    let with = |name, contents: &[u8]| {
        let files = [("config.json", CONFIG.as_bytes()), ("tokenizer.json", TOKENIZER.as_bytes()), (name, contents)];
        run(&files, &["--prompt=a"])
    };
    assert_refused(with("pytorch_model.bin", b""), "has no model.safetensors");
    assert_refused(with("model.safetensors", b"\x40\0\0\0\0\0\0\0{"), "model.safetensors");
    assert_refused(with("model.safetensors", b"version https://git-lfs.github.com/spec/v1"), "git lfs pull");
    assert_refused(with("model.safetensors", b"\x02\0\0\0\0\0\0\0{}"), "no `model.norm.weight`");
    assert_refused(with("model.safetensors.index.json", br#"{"weight_map": {"a": "../b"}}"#), "no file's name");
}
