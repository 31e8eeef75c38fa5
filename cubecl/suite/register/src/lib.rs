//! Stands in for `test-log`, whose attribute CubeCL puts on its exported tests.
//!
//! As ordinary tests they could run on only one device, and one that returns early would count as passed.

use proc_macro::TokenStream;
use quote::quote;
use syn::{ItemFn, parse_macro_input};

/// Adds a function to the calling crate's `CASES`.
#[proc_macro_attribute]
pub fn test(_: TokenStream, function: TokenStream) -> TokenStream {
    let mut function = parse_macro_input!(function as ItemFn);
    let is_ignored = function.attrs.iter().any(|attribute| attribute.path().is_ident("ignore"));
    function.attrs.retain(|attribute| !attribute.path().is_ident("ignore"));
    let name = &function.sig.ident;
    quote! {
        #function
        const _: () = {
            #[::linkme::distributed_slice(crate::CASES)]
            static CASE: crate::Case =
                crate::Case { path: concat!(module_path!(), "::", stringify!(#name)), is_ignored: #is_ignored, run: #name };
        };
    }
    .into()
}
