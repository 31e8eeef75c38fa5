//! What rust-analyzer gets: the user's code once, with no twins.
//!
//! Generated code has the spans of the user's tokens, for rustc's errors. An editor would take all of it for what a
//! token means, and offer its names. It runs rustc for the errors, and that gets the whole expansion.

use crate::{
    data,
    kernel::{self, Capture},
    names::{hidden, private},
    options, plain,
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use std::env;
use syn::{
    File, FnArg, ImplItem, ImplItemFn, Item, ItemFn, Pat, Result, TraitItem,
    parse::{ParseStream, Parser},
    parse_quote,
    visit_mut::VisitMut,
};

/// Whether rust-analyzer's server for macros has loaded this one, and not rustc.
pub fn is_asking() -> bool {
    env::current_exe().is_ok_and(|program| program.file_stem() == Some("rust-analyzer-proc-macro-srv".as_ref()))
}

/// The host's function, with only the kernel inside.
pub fn kernel(options: TokenStream, function: ItemFn) -> Result<TokenStream> {
    let empty = ItemFn { block: parse_quote!({}), ..function.clone() };
    let mut host: ItemFn = syn::parse2(kernel::expand(options, empty)?)?;
    // Each name is declared once: the kernel's by the host's function, and its parameters' by the inner one.
    for input in &mut host.sig.inputs {
        if let FnArg::Typed(param) = input
            && let Pat::Ident(binding) = &mut *param.pat
        {
            binding.ident.set_span(Span::call_site());
        }
    }
    let mut inner = ItemFn { attrs: Vec::new(), ..function };
    inner.sig.ident.set_span(Span::call_site());
    plain::function(&mut inner.sig, &mut inner.block);
    host.block = parse_quote!({ #inner loop {} });
    Ok(host.into_token_stream())
}

pub fn device(mut item: Item, options: &options::Device) -> Result<TokenStream> {
    match &mut item {
        Item::Struct(declaration) => return hollow(data::structure(declaration.clone(), options)?),
        Item::Enum(declaration) => return hollow(data::enumeration(declaration.clone())?),
        Item::Impl(block) => {
            for member in &mut block.items {
                if let ImplItem::Fn(method) = member {
                    options::Device::take(&mut method.attrs)?;
                }
            }
        }
        Item::Trait(declaration) => {
            for member in &mut declaration.items {
                if let TraitItem::Fn(method) = member {
                    options::Device::take(&mut method.attrs)?;
                }
            }
        }
        _ => {}
    }
    Ok(plain::item(item).into_token_stream())
}

/// Takes the code out of generated `impl`s, which bounds still need.
fn hollow(expansion: TokenStream) -> Result<TokenStream> {
    struct Hollow;

    impl VisitMut for Hollow {
        fn visit_impl_item_fn_mut(&mut self, method: &mut ImplItemFn) {
            method.block = parse_quote!({ loop {} });
        }
    }

    let mut items: File = syn::parse2(expansion)?;
    Hollow.visit_file_mut(&mut items);
    Ok(items.into_token_stream())
}

/// The closure stays unparsed, since an editor mends half-written code only for attributes.
pub fn fuse(input: TokenStream) -> Result<TokenStream> {
    let parser = |input: ParseStream<'_>| Ok((Capture::parse_list(input)?, input.parse::<TokenStream>()?));
    let (captures, function) = parser.parse2(input)?;
    let (at, function) = (Span::call_site(), plain::remove_unroll(function));
    let (private, checked, signature) = (private(at), hidden("function", at), hidden("signature", at));
    let values = captures.iter().map(Capture::value);
    let (names, types) = (captures.iter().map(|own| &own.name), captures.iter().map(|own| &own.ty));
    Ok(quote! {{
        #(let _ = &(#values);)*
        let #checked = {
            #(let #names: #types = #private::never(#private::slot());)*
            #function
        };
        let #signature = #private::slot();
        #private::has_signature(#signature, #checked);
        #private::fused(#signature, #private::never(#private::slot()), ())
    }})
}
