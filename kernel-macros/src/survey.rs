//! Reads the modules of the crate that is being compiled, for what [`unmarked`](crate::unmarked) needs to know.

use crate::names::{mentions_name, text};
use biplane_syntax::listed;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

/// The attributes and derives that are known to write no inherent methods.
const PLAIN_ATTRIBUTES: &str = "device biplane derive doc repr cfg cfg_attr allow expect warn deny forbid must_use \
                                deprecated non_exhaustive rustfmt clippy diagnostic automatically_derived serde bytemuck";
const PLAIN_DERIVES: &str = "Clone Copy Debug Default Eq Hash Ord PartialEq PartialOrd Pod Zeroable NoUninit \
                             AnyBitPattern Serialize Deserialize";
/// The macros that are known to write no methods and no imports.
const PLAIN_MACROS: &str = "assert assert_eq assert_ne debug_assert debug_assert_eq debug_assert_ne cfg compile_error \
    concat dbg eprint eprintln format fuse include include_bundle matches panic print println stringify thread_local \
    todo unimplemented unreachable vec write writeln";

/// What has a method.
#[derive(Clone, PartialEq)]
pub enum Owner {
    Type(String),
    /// A type that a macro fills in.
    AnyType,
    /// A trait, with its name unless this is an `impl` of it.
    Trait(Option<String>),
}

pub struct Method {
    pub owner: Owner,
    pub marked: bool,
}

/// Code that a macro writes, or may.
#[derive(Clone)]
pub struct Expansion {
    /// None for an attribute, a derive, and a gap in an `impl` or a trait.
    pub name: Option<String>,
    /// The names that it is given.
    pub words: Vec<String>,
    /// The `macro_rules!` that it is in.
    pub within: Option<String>,
    pub in_function: bool,
    /// Whether it may declare or import a trait that kernels' types have.
    pub brings_traits: bool,
    pub file: PathBuf,
}

/// A `use`, or a bound that is a path.
pub struct Import {
    /// The first name of the path; none where there are several, or a macro fills it in.
    pub root: Option<String>,
    /// What may be a trait among the names, and `*`.
    pub names: Vec<String>,
    pub file: PathBuf,
}

#[derive(Default)]
pub struct Survey {
    pub methods: HashMap<String, Vec<Method>>,
    /// Each name for another type or trait, with the names in its definition.
    pub aliases: HashMap<String, Vec<String>>,
    pub supertraits: HashMap<String, Vec<String>>,
    /// The names in each `impl<T> Trait for T`.
    pub blankets: HashSet<String>,
    /// The types and constants that the crate declares.
    pub declared: HashSet<String>,
    pub macros: HashSet<String>,
    pub expansions: Vec<Expansion>,
    pub imports: Vec<Import>,
    pub files: HashSet<PathBuf>,
    /// The files whose code may end up in another's modules, or have another's in theirs.
    pub shared_files: HashSet<PathBuf>,
}

/// Where some items are.
#[derive(Clone, Copy)]
struct Context<'a> {
    /// The file, as [`fs::canonicalize`] names it.
    file: &'a Path,
    /// `include!` starts from `folder`, `#[path]` from `paths`, and other modules from `modules`.
    folder: &'a Path,
    paths: &'a Path,
    modules: &'a Path,
    in_macro: Option<&'a str>,
    in_function: bool,
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn word(token: &TokenTree) -> Option<String> {
    if let TokenTree::Ident(own) = token { Some(text(own)) } else { None }
}

fn is_word(token: &TokenTree, words: &str) -> bool {
    matches!(token, TokenTree::Ident(own) if words.split(' ').any(|word| own == word))
}

fn is_sign(token: &TokenTree, signs: &str) -> bool {
    matches!(token, TokenTree::Punct(own) if signs.contains(own.as_char()))
}

fn group_in(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    if let TokenTree::Group(group) = token { Some(group).filter(|own| own.delimiter() == delimiter) } else { None }
}

fn inside(group: &Group) -> Vec<TokenTree> {
    group.stream().into_iter().collect()
}

fn ends_item(token: &TokenTree) -> bool {
    is_sign(token, ";") || group_in(token, Delimiter::Brace).is_some()
}

fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase)
}

/// The string that a group ends with.
fn last_string(group: &Group) -> Option<String> {
    syn::parse2::<syn::LitStr>(group.stream().into_iter().last()?.into()).ok().map(|string| string.value())
}

/// The names and `*`s in some tokens, but for what follows a `.`. Of a function, only its own name counts.
fn words(tokens: &[TokenTree]) -> Vec<String> {
    let mut found = Vec::new();
    for item in tokens.split_inclusive(ends_item) {
        if let Some(pair) = item.windows(2).find(|pair| is_word(&pair[0], "fn")) {
            found.extend(word(&pair[1]));
            continue;
        }
        for (position, token) in item.iter().enumerate() {
            match token {
                TokenTree::Group(group) => found.extend(words(&inside(group))),
                _ if is_sign(token, "*") => found.push("*".into()),
                _ if position > 0 && is_sign(&item[position - 1], ".") => {}
                _ => found.extend(word(token)),
            }
        }
    }
    found
}

/// An item's attributes, and the rest of it.
fn split_attributes(mut item: &[TokenTree]) -> (Vec<&Group>, &[TokenTree]) {
    let mut attributes = Vec::new();
    loop {
        let signs = item.iter().take_while(|token| is_sign(token, "#!")).count();
        match item.get(signs).and_then(|token| group_in(token, Delimiter::Bracket)) {
            Some(attribute) if signs > 0 => attributes.push(attribute),
            _ => return (attributes, item),
        }
        item = &item[signs + 1..];
    }
}

/// Whether an attribute is, or derives, a macro that is not known.
fn is_macro(attribute: &Group) -> bool {
    let words = words(&inside(attribute));
    let mut derived = words.iter().skip_while(|&word| word != "derive").filter(|word| is_capitalised(word));
    words.first().is_some_and(|first| !listed(PLAIN_ATTRIBUTES, first))
        || derived.any(|name| !listed(PLAIN_DERIVES, name))
}

/// The name and the input of the macro that an item calls, unless it is known to be harmless.
fn macro_call(item: &[TokenTree]) -> Option<(String, &Group)> {
    let path = item.iter().take_while(|token| word(token).is_some() || is_sign(token, ":$")).count();
    match (&item[..path], &item[path..]) {
        ([.., name], [sign, TokenTree::Group(input), ..]) if is_sign(sign, "!") => {
            word(name).filter(|name| !listed(PLAIN_MACROS, name)).map(|name| (name, input))
        }
        _ => None,
    }
}

impl Survey {
    pub fn of(root: &Path) -> Self {
        let mut survey = Self::default();
        survey.file(root, folder_of(root));
        survey
    }

    /// `modules` is the folder of the file's own modules. What cannot be read is left for rustc to report.
    fn file(&mut self, path: &Path, modules: &Path) {
        if let Ok(file) = fs::canonicalize(path)
            && self.files.insert(file.clone())
            && let Some(tokens) = fs::read_to_string(path).ok().and_then(|source| source.parse().ok())
        {
            let folder = folder_of(path);
            self.items(
                tokens,
                Context { file: &file, folder, paths: folder, modules, in_macro: None, in_function: false },
            );
        }
    }

    fn items(&mut self, tokens: TokenStream, context: Context<'_>) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        for item in tokens.split_inclusive(ends_item) {
            let (attributes, item) = split_attributes(item);
            let chosen = || attributes.iter().filter(|own| mentions_name(own, "path")).find_map(|own| last_string(own));
            match item {
                [.., word, TokenTree::Ident(name), TokenTree::Group(body)] if is_word(word, "mod") => {
                    let inner = chosen().map_or(context.modules.join(text(name)), |path| context.paths.join(path));
                    self.items(body.stream(), Context { paths: &inner, modules: &inner, ..context });
                }
                [.., word, TokenTree::Ident(name), _] if is_word(word, "mod") => {
                    let inner = context.modules.join(text(name));
                    match chosen().map(|path| context.paths.join(path)) {
                        Some(file) => self.file(&file, folder_of(&file)),
                        None => [inner.with_extension("rs"), inner.join("mod.rs")]
                            .iter()
                            .for_each(|file| self.file(file, &inner)),
                    }
                }
                [.., word, _, TokenTree::Group(name), _] if is_word(word, "include") => {
                    self.shared_files.insert(context.file.into());
                    if let Some(file) = last_string(name).map(|name| context.folder.join(name)) {
                        self.shared_files.extend(fs::canonicalize(&file));
                        self.file(&file, context.modules);
                    }
                }
                [word, _, TokenTree::Ident(name), TokenTree::Group(rules), ..] if is_word(word, "macro_rules") => {
                    self.macros.insert(text(name));
                    self.shared_files.insert(context.file.into());
                    self.items(rules.stream(), Context { in_macro: Some(&text(name)), in_function: false, ..context });
                }
                _ => self.other_item(&attributes, item, context),
            }
        }
    }

    fn other_item(&mut self, attributes: &[&Group], item: &[TokenTree], context: Context<'_>) {
        let keyword = item.iter().position(|token| is_word(token, "use extern fn impl trait struct enum type"));
        let is = |words| keyword.is_some_and(|keyword| is_word(&item[keyword], words));
        let marked = attributes.iter().any(|own| mentions_name(own, "device"));
        if let Some((name, input)) = macro_call(item) {
            self.add_expansion(Some(name), words(&inside(input)), true, context);
        }
        if let [header @ .., TokenTree::Group(body)] = item
            && let Some(owner) = owner(header)
        {
            if let Owner::Trait(Some(name)) = &owner {
                self.supertraits.entry(name.clone()).or_default().extend(words(header));
            }
            if is_blanket(header) {
                self.blankets.extend(header.iter().take_while(|token| !is_word(token, "for")).skip(1).filter_map(word));
            }
            self.add_methods(&owner, marked, body, context);
        }
        let header = item.split_last().map_or(item, |(_, header)| header);
        if is("impl struct enum") && attributes.iter().any(|own| is_macro(own)) {
            let name = owner(header).map_or_else(|| item.get(keyword? + 1).and_then(word), Owner::into_type);
            self.add_expansion(None, name.into_iter().collect(), marked || is("impl"), context);
        }
        if let Some(keyword) = keyword.filter(|_| is("use extern")) {
            self.add_import(&item[keyword + 1..], is("extern"), context);
        }
        if is("fn impl trait struct enum") {
            self.add_bounds(header, context);
        }
        self.add_names(item, is("use"));
        let context =
            Context { in_function: context.in_function || item.iter().any(|own| is_word(own, "fn")), ..context };
        for token in item {
            // Most of a crate is bodies with no items in them, and printing is far quicker than walking.
            let has_items = |printed: String| {
                ["fn ", "impl", "trait ", "mod ", "type ", "use ", "struct ", "enum ", "include!"]
                    .iter()
                    .any(|word| printed.contains(word))
            };
            if let TokenTree::Group(group) = token
                && (!context.in_function || has_items(group.to_string()))
            {
                self.items(group.stream(), context);
            }
        }
    }

    fn add_expansion(&mut self, name: Option<String>, words: Vec<String>, brings_traits: bool, context: Context<'_>) {
        let (within, in_function) = (context.in_macro.map(String::from), context.in_function);
        self.expansions.push(Expansion { name, words, within, in_function, brings_traits, file: context.file.into() });
    }

    /// `path` follows `use`, or `extern` in `extern crate`.
    fn add_import(&mut self, path: &[TokenTree], is_extern: bool, context: Context<'_>) {
        let path = path.get(usize::from(is_extern)..).unwrap_or_default();
        let root = path.iter().find(|token| !is_sign(token, ":$")).and_then(word);
        let root = root.filter(|root| root == "crate" || !is_sign(&path[0], "$"));
        let names = words(path).into_iter().filter(|name| name == "*" || is_capitalised(name)).collect();
        if root.is_some() || !is_extern {
            self.imports.push(Import { root, names, file: context.file.into() });
        }
    }

    /// A bound brings its trait's methods as a `use` does.
    fn add_bounds(&mut self, header: &[TokenTree], context: Context<'_>) {
        for (position, tokens) in header.windows(4).enumerate() {
            let starts = is_sign(&tokens[0], ":+") || is_word(&tokens[0], "impl");
            let goes_on = position > 0 && is_sign(&header[position - 1], ":") && is_sign(&tokens[0], ":");
            if starts && !goes_on && word(&tokens[1]).is_some() && tokens[2..].iter().all(|own| is_sign(own, ":")) {
                let path = &header[position + 1..];
                let len = path.iter().take_while(|token| word(token).is_some() || is_sign(token, ":")).count();
                self.add_import(&path[..len], false, context);
            }
        }
        for params in header.iter().filter_map(|token| group_in(token, Delimiter::Parenthesis)) {
            for param in inside(params).split(|token| is_sign(token, ",")) {
                let bounds = param.iter().position(|token| is_word(token, "impl"));
                bounds.inspect(|&start| self.add_bounds(&param[start..], context));
            }
        }
    }

    fn add_names(&mut self, item: &[TokenTree], imports: bool) {
        for (position, pair) in item.windows(2).enumerate() {
            match pair {
                [keyword, TokenTree::Ident(name)] if is_word(keyword, "struct enum const static") => {
                    self.declared.insert(text(name));
                }
                [keyword, TokenTree::Ident(name)] if is_word(keyword, "type") => {
                    self.declared.insert(text(name));
                    self.aliases.entry(text(name)).or_default().extend(words(&item[position + 2..]));
                }
                [keyword, TokenTree::Ident(name)] if imports && is_word(keyword, "as") => {
                    self.aliases.entry(text(name)).or_default().extend(item[..position].last().and_then(word));
                }
                [_, TokenTree::Group(list)] if imports => self.add_names(&inside(list), true),
                _ => {}
            }
        }
    }

    fn add_methods(&mut self, owner: &Owner, marked: bool, body: &Group, context: Context<'_>) {
        let tokens = inside(body);
        let (mut given, mut has_gap) = (Vec::from_iter(owner.clone().into_type()), false);
        for pair in tokens.windows(2) {
            match pair {
                [word, TokenTree::Ident(name)] if is_word(word, "fn") => {
                    self.methods.entry(text(name)).or_default().push(Method { owner: owner.clone(), marked })
                }
                [word, sign] if is_word(word, "fn") && is_sign(sign, "$") => has_gap |= !marked,
                [sign, TokenTree::Group(repeated)] if is_sign(sign, "$") => {
                    self.add_methods(owner, marked, repeated, context)
                }
                _ => {}
            }
        }
        for (_, input) in tokens.split_inclusive(ends_item).filter_map(|item| macro_call(split_attributes(item).1)) {
            given.extend(words(&inside(input)));
            has_gap = true;
        }
        // An `impl` of a trait has no names but the trait's.
        if has_gap && *owner != Owner::Trait(None) {
            self.add_expansion(None, given, matches!(owner, Owner::Trait(_)), context);
        }
    }
}

impl Owner {
    fn into_type(self) -> Option<String> {
        if let Self::Type(name) = self { Some(name) } else { None }
    }
}

/// Whether these tokens start an `impl` of a trait for one of its own type parameters.
fn is_blanket(header: &[TokenTree]) -> bool {
    let end = header.iter().position(|token| is_word(token, "where")).unwrap_or(header.len());
    let [before @ .., keyword, TokenTree::Ident(ty)] = &header[..end] else { return false };
    is_word(keyword, "for") && before.windows(2).any(|pair| is_sign(&pair[0], "<,") && is_word(&pair[1], &text(ty)))
}

/// Whose methods follow these tokens, if they start a trait or an `impl`.
fn owner(header: &[TokenTree]) -> Option<Owner> {
    let start = header.iter().position(|token| is_word(token, "impl trait fn"))?;
    if !is_word(&header[start], "impl") {
        let name = header.get(start + 1).and_then(word).unwrap_or_default();
        return is_word(&header[start], "trait").then_some(Owner::Trait(Some(name)));
    }
    let (mut depth, mut owner) = (0_i32, Owner::AnyType);
    for pair in header[start..].windows(2).take_while(|pair| !is_word(&pair[1], "where")) {
        match &pair[1] {
            token if is_sign(token, "<") => depth += 1,
            token if is_sign(token, ">") && !is_sign(&pair[0], "-") => depth -= 1,
            _ if depth > 0 => {}
            token if is_word(token, "for") => return Some(Owner::Trait(None)),
            TokenTree::Ident(name) if !is_sign(&pair[0], "$") => owner = Owner::Type(text(name)),
            _ => owner = Owner::AnyType,
        }
    }
    Some(owner)
}
