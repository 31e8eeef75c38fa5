//! The traits whose methods stand just before the ones that kernels call, for `biplane_front::{rival, steps}`.

use crate::names::{private, text};
use biplane_syntax::{Receiver, listed, methods};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use std::collections::BTreeMap;
use syn::GenericArgument;

/// The decoy for a built-in method: its trait's name, and the `TAKES` of the last step before the method.
fn class(name: &str, takes: Receiver) -> (Ident, u8) {
    // An array's own methods come before the step at which it becomes a slice.
    let takes = if listed(methods::OF_ARRAYS, name) { Receiver::Value } else { takes };
    (format_ident!("Before{}", format!("{takes:?}")), takes as u8)
}

/// The name of the trait with the decoy for a call, if there is one.
pub fn name(method: &str, generics: &[&GenericArgument], arguments: usize) -> Option<Ident> {
    let is_length = matches!(generics, [GenericArgument::Const(_)]) && listed(methods::CHUNKING, method);
    match (method, generics.len() - usize::from(is_length), arguments) {
        ("cast", 1, 0) => Some(format_ident!("BeforeCast")),
        (_, 0, _) => methods::receiver_of(method, arguments).map(|takes| class(method, takes).0),
        _ => None,
    }
}

/// The receiver for a call that needs no decoy. It has the methods as its own, which no trait can hide.
pub fn skip(decoy: &Ident) -> Ident {
    format_ident!("Skip{decoy}", span = decoy.span())
}

pub fn traits() -> TokenStream {
    let private = private(Span::call_site());
    let result = quote!(#private::Unrivalled);
    let declare = |(name, takes): (Ident, u8), methods: Vec<(TokenStream, usize)>| {
        let (skip, (heads, counts)): (_, (Vec<_>, Vec<_>)) = (skip(&name), methods.into_iter().unzip());
        let params: Vec<TokenStream> =
            counts.into_iter().map(|count| (0..count).map(|_| quote!(_: impl Sized,)).collect()).collect();
        quote! {
            pub trait #name<const WHY: u8> { #(fn #heads(&mut self, #params) -> #result { #result })* }
            impl<T: ?Sized + #private::LastStep<#takes, WHY>, const WHY: u8> #name<WHY> for T {}
            pub struct #skip;
            impl #skip { #(#[inline] pub fn #heads(self, #params) -> #result { #result })* }
        }
    };
    let classes = [Receiver::Value, Receiver::Shared, Receiver::Mutable].map(|takes| {
        let own = class("", takes);
        let members = methods::built_in().filter(|(name, takes, _)| class(name, *takes) == own);
        let head = |name: String| {
            let (length, name) = (listed(methods::CHUNKING, &name), format_ident!("{name}"));
            if length { quote!(#name<const N: usize>) } else { quote!(#name) }
        };
        declare(own.clone(), members.map(|(name, _, count)| (head(name), count)).collect())
    });
    let cast = declare((format_ident!("BeforeCast"), Receiver::Value as u8), vec![(quote!(cast<U>), 0)]);
    classes.into_iter().chain([cast]).collect()
}

/// The decoys for one function's calls: each name's numbers of arguments, which are in a module each.
#[derive(Default)]
pub struct Decoys(BTreeMap<String, Vec<usize>>);

fn module(position: usize) -> Ident {
    format_ident!("__decoys{position}")
}

impl Decoys {
    /// Gives the module whose traits have a method with this many arguments.
    pub fn add(&mut self, method: &Ident, arguments: usize) -> Ident {
        let counts = self.0.entry(text(method)).or_default();
        module(counts.iter().position(|&count| count == arguments).unwrap_or_else(|| {
            counts.push(arguments);
            counts.len() - 1
        }))
    }

    /// rustc's error names these traits where a rival is at the very step of a decoy.
    pub fn modules(&self) -> TokenStream {
        let private = private(Span::call_site());
        let declare = |position: usize| {
            let ways = [(quote!(pub), quote!(self)), (quote!(), quote!(self)), (quote!(), quote!(&mut self))];
            let [own, by_value, by_reference] = ways.map(|(visibility, receiver)| {
                let method = |(name, counts): (&String, &Vec<usize>)| {
                    let arguments = (0..*counts.get(position)?).map(|_| quote!(_: impl Sized));
                    let name = Ident::new_raw(name, Span::call_site());
                    Some(quote!(#visibility fn #name(#receiver, #(#arguments),*) -> #private::Unrivalled { loop {} }))
                };
                self.0.iter().filter_map(method).collect::<TokenStream>()
            });
            let name = module(position);
            quote! {
                mod #name {
                    pub(super) trait AnotherOfThatName: Sized { #by_value }
                    pub(super) trait AnotherOfTheSameName { #by_reference }
                    pub struct Skip;
                    impl Skip { #own }
                    impl<T> AnotherOfThatName for T {}
                    impl<T> AnotherOfTheSameName for &T {}
                    impl<T> AnotherOfTheSameName for &mut T {}
                }
            }
        };
        (0..self.0.values().map(Vec::len).max().unwrap_or(0)).map(declare).collect()
    }
}
