//! The traits whose methods stand just before the built-in ones, for `biplane_front::rival`.

use crate::names::private;
use biplane_syntax::{Receiver, listed, methods};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};

/// The decoy for a built-in method: its trait's name, and the `TAKES` of the last step before the method.
fn class(name: &str, takes: Receiver) -> (Ident, u8) {
    // An array's own methods come before the step at which it becomes a slice.
    let takes = if listed(methods::OF_ARRAYS, name) { Receiver::Value } else { takes };
    (format_ident!("Before{}", format!("{takes:?}")), takes as u8)
}

/// The name of the trait with the decoy for a call, if there is one.
pub fn name(method: &str, generics: usize, arguments: usize) -> Option<Ident> {
    match (method, generics, arguments) {
        ("cast", 1, 0) => Some(format_ident!("BeforeCast")),
        (_, 0, _) => methods::receiver_of(method, arguments).map(|takes| class(method, takes).0),
        _ => None,
    }
}

pub fn traits() -> TokenStream {
    let private = private(Span::call_site());
    let declare = |(name, takes): (Ident, u8), methods: TokenStream| {
        quote! {
            pub trait #name<const WHY: u8> { #methods }
            impl<T: ?Sized + #private::LastStep<#takes, WHY>, const WHY: u8> #name<WHY> for T {}
        }
    };
    let result = quote!(#private::Unrivalled);
    let classes = [Receiver::Value, Receiver::Shared, Receiver::Mutable].map(|takes| {
        let own = class("", takes);
        let members =
            methods::built_in().filter(|(name, takes, _)| class(name, *takes) == own).map(|(name, _, count)| {
                let (name, params) = (format_ident!("{name}"), (0..count).map(|_| quote!(_: impl Sized)));
                quote!(fn #name(&mut self, #(#params),*) -> #result { #result })
            });
        declare(own.clone(), members.collect())
    });
    let cast = quote!(fn cast<U>(&mut self) -> #result { #result });
    classes.into_iter().chain([declare((format_ident!("BeforeCast"), Receiver::Value as u8), cast)]).collect()
}
