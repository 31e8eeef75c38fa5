//! Where a method without `#[device]` could hide another of its name.
//!
//! rustc never says which method a call means. Two kinds of probe ask it what they can, and neither is free:
//!
//! - A [decoy](crate::decoy) shows any method that rustc tries sooner. But rustc offers decoys as the cure for a
//!   misspelt name or a missing import, so they go only where a trait could be in scope whose methods are not known.
//! - An inherent method that takes `self` as the trait's does is found at the same step, where a decoy would clash with
//!   the trait. Only a path shows it, in a module with no traits in scope. That needs the type's name, so the type's
//!   own attribute [asks](lacks), and a path sees neither another module's private methods nor a generic instance's.
//!
//! The crate's [source](crate::survey) says where to ask, and answers for the rest.

use crate::{
    names::{private, text},
    survey::{Expansion, Import, Method, Owner, Survey},
};
use biplane_syntax::{listed, methods};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    env, fs,
    path::PathBuf,
    sync::LazyLock,
};
use syn::Generics;

/// The crates whose traits the lowering knows, or whose methods [`methods::OF_OTHER_TRAITS`] lists.
const KNOWN_CRATES: &str = "std core alloc biplane biplane_front biplane_ir biplane_macros biplane_ops biplane_runtime \
                            bytemuck half rustc_hash serde";
/// The methods of standard traits that are asked after. Those of a `#[device]` `impl` are too.
const STANDARD: &str = "clone eq ne lt le gt ge cmp partial_cmp min max clamp into try_into";

/// rustc loads a macro anew for each crate, and is given the crate's root. A doctest has none.
static CRATE: LazyLock<Crate> = LazyLock::new(|| {
    let args: Vec<String> = env::args_os().map(|arg| arg.to_string_lossy().into()).collect();
    let root = args.iter().find(|arg| arg.ends_with(".rs"));
    let externs = args.windows(2).filter(|pair| pair[0] == "--extern").filter_map(|pair| pair[1].split('=').next());
    let others = externs.filter_map(|name| name.rsplit(':').next()).filter(|name| !listed(KNOWN_CRATES, name));
    Crate::new(root.map(|root| Survey::of(root.as_ref())).unwrap_or_default(), &others.collect())
});

struct Crate {
    survey: Survey,
    /// The expansions that may have methods which the survey has not seen.
    unread: Vec<Expansion>,
    /// The files in which the methods of every trait in scope are known.
    sheltered: HashSet<PathBuf>,
}

impl Crate {
    fn new(survey: Survey, other_crates: &HashSet<&str>) -> Self {
        let (unread, with_traits) = (unread(&survey, |_| true), unread(&survey, |own| own.brings_traits));
        let is_foreign = |own: &Import| own.root.as_ref().is_none_or(|root| other_crates.contains(root.as_str()));
        let may_bring_trait = |own: &&Import| match &own.root {
            Some(root) if listed(KNOWN_CRATES, root) => false,
            _ => own.names.iter().any(|name| is_foreign(own) || !survey.declared.contains(name)),
        };
        let mut sheltered = survey.files.clone();
        if !with_traits.is_empty() || survey.imports.iter().any(is_foreign) {
            let importers = survey.imports.iter().filter(may_bring_trait).map(|own| &own.file);
            for file in importers.chain(with_traits.iter().map(|own| &own.file)).chain(&survey.shared_files) {
                sheltered.remove(file);
            }
        }
        Self { survey, unread, sheltered }
    }

    /// Whether `name` is the type or trait `meant`, or leads to it by aliases or by `more`.
    fn leads_to(&self, name: &str, meant: &str, more: &HashMap<String, Vec<String>>) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), vec![name]);
        while let Some(name) = pending.pop() {
            if seen.insert(name) {
                pending.extend(
                    [&self.survey.aliases, more]
                        .into_iter()
                        .filter_map(|own| own.get(name))
                        .flatten()
                        .map(String::as_str),
                );
            }
        }
        seen.contains(meant)
    }

    /// The expansions that are told of a type.
    fn expansions_for(&self, ty: &str) -> Vec<&Expansion> {
        let names = |own: &&Expansion| own.words.iter().any(|word| self.leads_to(word, ty, &HashMap::new()));
        let mut found: Vec<_> = self.unread.iter().filter(names).collect();
        let macros: Vec<_> = found.iter().filter_map(|own| own.within.as_ref()).collect();
        found.extend(self.unread.iter().filter(|own| own.name.as_ref().is_some_and(|name| macros.contains(&name))));
        found
    }

    /// The names of the methods that pass a test.
    fn methods(&self, test: impl Fn(&Method) -> bool) -> BTreeSet<&str> {
        self.survey.methods.iter().filter(|(_, all)| all.iter().any(&test)).map(|(name, _)| name.as_str()).collect()
    }

    fn may_own(&self, method: &Method, ty: &str) -> bool {
        match &method.owner {
            Owner::Type(own) => own == ty || self.survey.aliases.contains_key(own),
            Owner::AnyType => true,
            Owner::Trait(_) => false,
        }
    }
}

/// The expansions of other crates' macros, and of the crate's own that leave a gap or call one of those.
fn unread(survey: &Survey, counts: impl Fn(&Expansion) -> bool) -> Vec<Expansion> {
    let (mut expansions, macros) = (survey.expansions.clone(), &survey.macros);
    expansions.retain(counts);
    // In a function, another crate's macro is taken for a statement.
    expansions.retain(|own| !own.in_function || own.name.as_ref().is_none_or(|name| macros.contains(name)));
    let mut read = macros.clone();
    let is_unread = |own: &Expansion, read: &HashSet<String>| own.name.as_ref().is_none_or(|name| !read.contains(name));
    while let Some(name) = expansions
        .iter()
        .filter(|own| is_unread(own, &read))
        .find_map(|own| own.within.as_ref().filter(|name| read.contains(*name)))
    {
        read.remove(name);
    }
    expansions.retain(|own| is_unread(own, &read));
    expansions
}

/// The names of the unmarked inherent methods that the source gives this type, or may. Rust requires them to be in its
/// crate.
pub fn methods_of(ty: &Ident) -> BTreeSet<&'static str> {
    let ty = text(ty);
    let mut names = CRATE.methods(|own| !own.marked && CRATE.may_own(own, &ty));
    let given = CRATE.expansions_for(&ty).into_iter().flat_map(|own| &own.words);
    names.extend(given.map(String::as_str).filter(|word| word.starts_with(char::is_lowercase)));
    names
}

/// The expression for `Declaration::lacks`: where a macro may have given the type methods, rustc says which it lacks.
pub fn lacks(ty: &Ident, generics: &Generics) -> TokenStream {
    let (name, private) = (text(ty), private(Span::call_site()));
    if CRATE.expansions_for(&name).is_empty() {
        return quote!(::core::option::Option::None);
    }
    if generics.lifetimes().count() < generics.params.len() {
        return quote!(::core::option::Option::Some(::std::vec::Vec::new()));
    }
    // The path of a generic method would be an error, and those that the source has need no asking after.
    let written = CRATE.methods(|own| CRATE.may_own(own, &name));
    let mut names = CRATE.methods(|own| own.marked && matches!(own.owner, Owner::Trait(_)));
    names.extend(STANDARD.split(' '));
    let names: Vec<_> = names.difference(&written).filter(|name| !listed("_ crate self Self super", name)).collect();
    let idents: Vec<_> = names.iter().map(|name| Ident::new_raw(name, Span::call_site())).collect();
    let lifetimes = generics.lifetimes().map(|_| quote!('static));
    quote!({
        #[no_implicit_prelude]
        mod __alone {
            pub(super) struct Key;
            trait Lacking { #(const #idents: () = ();)* }
            impl<T> Lacking for T {}
            pub(super) fn lacks() -> ::std::vec::Vec<&'static str> {
                #private::lacking(&[#((#names, ::core::any::type_name_of_val(&<<Key as #private::Alias>::Of>::#idents))),*])
            }
        }
        impl #private::Alias for __alone::Key {
            type Of = #ty<#(#lifetimes),*>;
        }
        ::core::option::Option::Some(__alone::lacks())
    })
}

/// Whether code that starts here may have a trait in scope whose methods are not known.
pub fn is_exposed(at: Span) -> bool {
    let file = at.unwrap().local_file().and_then(|file| fs::canonicalize(file).ok());
    file.is_none_or(|file| !CRATE.sheltered.contains(&file))
}

/// Whether a method is of a `#[device]` trait that has an `impl` for every type.
fn is_of_a_blanket(method: &Method) -> bool {
    let Owner::Trait(Some(name)) = &method.owner else { return false };
    method.marked && CRATE.survey.blankets.iter().any(|blanket| CRATE.leads_to(blanket, name, &HashMap::new()))
}

/// Whether a trait is known to have a method of this name that has no twin, or that references may have too.
pub fn may_have_rival(method: &str) -> bool {
    let is_rival = |own: &Method| is_of_a_blanket(own) || !own.marked && matches!(own.owner, Owner::Trait(_));
    listed(methods::OF_OTHER_TRAITS, method) || CRATE.survey.methods.get(method).into_iter().flatten().any(is_rival)
}

/// Whether a `#[device]` trait of the crate's has a method of this name.
pub fn is_of_a_marked_trait(method: &str) -> bool {
    CRATE.survey.methods.get(method).into_iter().flatten().any(|own| own.marked && matches!(own.owner, Owner::Trait(_)))
}

/// Whether one of these bounds is, or implies, an unmarked trait of the crate's with a method of this name.
pub fn is_of_a_bound(method: &str, bounds: &[String]) -> bool {
    let all = || CRATE.survey.methods.get(method).into_iter().flatten();
    // Where a marked trait has the same name and method, and covers no type by itself, a twin comes from the bound.
    let has_marked_namesake = |own: &Method| {
        all().any(|other| other.marked && other.owner == own.owner)
            && !all().any(is_of_a_blanket)
            && !listed(STANDARD, method)
    };
    all().any(|own| match &own.owner {
        Owner::Trait(Some(name)) if !own.marked && !has_marked_namesake(own) => {
            bounds.iter().any(|bound| CRATE.leads_to(bound, name, &CRATE.survey.supertraits))
        }
        _ => false,
    })
}
