//! Finds the methods without `#[device]` in the crate that is being compiled.
//!
//! Such a method can hide another of its name, and no type shows that it does. So this reads the crate's modules.

use crate::names::{mentions_name, text};
use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    env, fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

/// rustc loads a macro anew for each crate, and is given the crate's root. An editor gives none.
static CRATE: LazyLock<Survey> = LazyLock::new(|| {
    let mut survey = Survey::default();
    if let Some(root) = env::args_os().map(PathBuf::from).find(|path| path.extension() == Some("rs".as_ref())) {
        survey.file(&root, folder_of(&root));
    }
    survey
});

/// The names of the unmarked inherent methods that this type may have. Rust requires them to be in its crate.
pub fn methods_of(ty: &Ident) -> BTreeSet<&'static str> {
    let name = text(ty);
    let may_be = |owner: &Owner| match owner {
        Owner::Type(own) => *own == name || CRATE.aliases.contains(own),
        Owner::AnyType => true,
        Owner::Trait => false,
    };
    CRATE.methods.iter().filter(|(_, owners)| owners.iter().any(may_be)).map(|(method, _)| method.as_str()).collect()
}

/// Whether an unmarked trait, or an unmarked `impl` of one, has a method of this name.
pub fn is_of_a_trait(method: &str) -> bool {
    CRATE.methods.get(method).is_some_and(|owners| owners.contains(&Owner::Trait))
}

#[derive(Clone, PartialEq)]
enum Owner {
    Type(String),
    /// A macro fills it in.
    AnyType,
    Trait,
}

#[derive(Default)]
struct Survey {
    methods: HashMap<String, Vec<Owner>>,
    /// The names that may stand for any type.
    aliases: HashSet<String>,
    files: HashSet<PathBuf>,
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(own) if own == word)
}

fn is_sign(token: &TokenTree, signs: &str) -> bool {
    matches!(token, TokenTree::Punct(own) if signs.contains(own.as_char()))
}

fn group_in(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    if let TokenTree::Group(group) = token { Some(group).filter(|own| own.delimiter() == delimiter) } else { None }
}

/// The string that a group ends with.
fn last_string(group: &Group) -> Option<String> {
    syn::parse2::<syn::LitStr>(group.stream().into_iter().last()?.into()).ok().map(|string| string.value())
}

impl Survey {
    /// `modules` is the folder of the file's own modules. What cannot be read is left for rustc to report.
    fn file(&mut self, file: &Path, modules: &Path) {
        if fs::canonicalize(file).is_ok_and(|file| self.files.insert(file))
            && let Some(tokens) = fs::read_to_string(file).ok().and_then(|source| source.parse().ok())
        {
            self.items(tokens, folder_of(file), [folder_of(file), modules]);
        }
    }

    /// `include!` starts from `folder`, `#[path]` from `paths`, and other modules from `modules`.
    fn items(&mut self, tokens: TokenStream, folder: &Path, [paths, modules]: [&Path; 2]) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let ends_item = |token: &TokenTree| is_sign(token, ";") || group_in(token, Delimiter::Brace).is_some();
        for item in tokens.split_inclusive(ends_item) {
            let attributes = || item.iter().filter_map(|token| group_in(token, Delimiter::Bracket));
            let chosen = || attributes().filter(|own| mentions_name(own, "path")).find_map(last_string);
            match item {
                [.., word, TokenTree::Ident(name), TokenTree::Group(body)] if is_word(word, "mod") => {
                    let inner = chosen().map_or(modules.join(text(name)), |path| paths.join(path));
                    self.items(body.stream(), folder, [&inner, &inner]);
                    continue;
                }
                [.., word, TokenTree::Ident(name), _] if is_word(word, "mod") => {
                    let inner = modules.join(text(name));
                    match chosen().map(|path| paths.join(path)) {
                        Some(file) => self.file(&file, folder_of(&file)),
                        None => [inner.with_extension("rs"), inner.join("mod.rs")]
                            .iter()
                            .for_each(|file| self.file(file, &inner)),
                    }
                }
                [.., word, _, TokenTree::Group(name), _] if is_word(word, "include") => {
                    last_string(name).inspect(|name| self.file(&folder.join(name), modules));
                }
                [header @ .., TokenTree::Group(body)] if !attributes().any(|own| mentions_name(own, "device")) => {
                    owner(header).inspect(|owner| self.add_methods(owner, body));
                }
                _ => {}
            }
            self.add_aliases(item, item.iter().any(|token| is_word(token, "use")));
            for token in item {
                // Most of a crate is bodies with no items in them, and printing is far quicker than walking.
                if let TokenTree::Group(group) = token
                    && let printed = group.to_string()
                    && ["impl", "trait ", "mod ", "type ", "use ", "include!"].iter().any(|word| printed.contains(word))
                {
                    self.items(group.stream(), folder, [paths, modules]);
                }
            }
        }
    }

    fn add_aliases(&mut self, item: &[TokenTree], imports: bool) {
        for pair in item.windows(2) {
            match pair {
                [word, TokenTree::Ident(name)] if is_word(word, "type") || imports && is_word(word, "as") => {
                    self.aliases.insert(text(name));
                }
                [_, TokenTree::Group(list)] if imports => self.add_aliases(&Vec::from_iter(list.stream()), true),
                _ => {}
            }
        }
    }

    fn add_methods(&mut self, owner: &Owner, body: &Group) {
        let tokens: Vec<_> = body.stream().into_iter().collect();
        for pair in tokens.windows(2) {
            match pair {
                [word, TokenTree::Ident(name)] if is_word(word, "fn") => {
                    self.methods.entry(text(name)).or_default().push(owner.clone())
                }
                [sign, TokenTree::Group(repeated)] if is_sign(sign, "$") => self.add_methods(owner, repeated),
                _ => {}
            }
        }
    }
}

/// Whose methods follow these tokens, if they start a trait or an `impl`.
fn owner(header: &[TokenTree]) -> Option<Owner> {
    let start = header.iter().position(|token| ["impl", "trait", "fn"].iter().any(|word| is_word(token, word)))?;
    if !is_word(&header[start], "impl") {
        return is_word(&header[start], "trait").then_some(Owner::Trait);
    }
    let (mut depth, mut owner) = (0_i32, Owner::AnyType);
    for pair in header[start..].windows(2).take_while(|pair| !is_word(&pair[1], "where")) {
        match &pair[1] {
            token if is_sign(token, "<") => depth += 1,
            token if is_sign(token, ">") && !is_sign(&pair[0], "-") => depth -= 1,
            _ if depth > 0 => {}
            token if is_word(token, "for") => return Some(Owner::Trait),
            TokenTree::Ident(name) if !is_sign(&pair[0], "$") => owner = Owner::Type(text(name)),
            _ => owner = Owner::AnyType,
        }
    }
    Some(owner)
}
