//! From a prompt to tokens, and back.

use crate::source::{Source, read_text};
use anyhow::{Context, Result, anyhow};
use minijinja::{Environment, context, syntax::SyntaxConfig};
use serde::Deserialize;
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Override, Tokenizer};

pub struct Text {
    tokenizer: Tokenizer,
    settings: Settings,
}

/// What a chat needs of `tokenizer_config.json`.
#[derive(Default, Deserialize)]
struct Settings {
    chat_template: Option<Templates>,
    bos_token: Option<Special>,
    eos_token: Option<Special>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Templates {
    One(String),
    Named(Vec<NamedTemplate>),
}

#[derive(Deserialize)]
struct NamedTemplate {
    name: String,
    template: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Special {
    Plain(String),
    Described { content: String },
}

impl Text {
    pub fn read(source: &Source) -> Result<Self> {
        let path = source.path("tokenizer.json")?;
        let tokenizer = tokenizers::from_str(&read_text(&path)?);
        let tokenizer = tokenizer.map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
        let mut settings: Settings = source.json("tokenizer_config.json")?.unwrap_or_default();
        if let Some(path) = source.find("chat_template.jinja")? {
            settings.chat_template = Some(Templates::One(read_text(&path)?.replace("\r\n", "\n")));
        }
        Ok(Self { tokenizer, settings })
    }

    /// The tokens of a chat in which the user says `prompt`, or of the prompt alone if `is_raw` or the model has no chat.
    pub fn encode(&self, prompt: &str, is_raw: bool) -> Result<Vec<u32>> {
        let template = self.settings.template().filter(|_| !is_raw);
        let chat = template.map(|template| self.settings.chat(template, prompt)).transpose()?;
        // A template writes its own special tokens.
        let options = EncodeOptions::default().with_add_special_tokens(chat.is_none());
        let options = options.with_padding(Override::Off).with_truncation(Override::Off);
        let encodings = self.tokenizer.encode(chat.as_deref().unwrap_or(prompt), &options).wait();
        Ok(encodings.map_err(|error| anyhow!(error))?.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }

    /// Gives the text of the tokens that follow a prompt, as they come.
    pub fn decoder(&self, prompt: &[u32]) -> DecodeStream {
        self.tokenizer.decode_stream(prompt.into(), DecodeOptions::default())
    }
}

impl Settings {
    fn template(&self) -> Option<&str> {
        match self.chat_template.as_ref()? {
            Templates::One(template) => Some(template),
            Templates::Named(all) => all.iter().find(|it| it.name == "default").map(|it| &*it.template),
        }
    }

    fn chat(&self, template: &str, prompt: &str) -> Result<String> {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let text = |token: &Option<Special>| match token {
            Some(Special::Plain(content) | Special::Described { content }) => content.clone(),
            None => String::new(),
        };
        let chat = context! {
            messages => vec![context! { role => "user", content => prompt }],
            add_generation_prompt => true,
            bos_token => text(&self.bos_token),
            eos_token => text(&self.eos_token),
        };
        jinja.render_str(template, chat).context("cannot apply the model's chat template; `--raw` leaves it out")
    }
}
