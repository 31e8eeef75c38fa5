//! `#[kernel]` and `#[device]`. Each keeps its item as ordinary Rust, and adds a *twin* that describes it to
//! `biplane-front`: the syntax as data, and a copy of the body from which rustc infers the types.

mod arguments;
mod body;
mod data;
mod decoy;
mod editor;
mod impls;
mod kernel;
mod limits;
mod names;
mod options;
mod plain;
mod survey;
mod twin;
mod unmarked;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;
use syn::{Error, Item, Result};

/// Marks a function that the host launches on a device.
///
/// On the host, calling it gives a value for `Device::launch`. A `&[T]` parameter takes a shared borrow of a buffer
/// or of a slice of one, and `&mut [T]` and `&[Atomic<T>]` take a mutable borrow. A parameter marked `#[comptime]` is
/// a constant that the kernel is compiled for. `#[kernel(fast_math)]` lets float operations be fused, reordered and
/// approximated.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(item.into(), |item| match item {
        Item::Fn(function) if editor::is_asking() => editor::kernel(options.into(), function),
        Item::Fn(function) => kernel::expand(options.into(), function),
        other => Err(Error::new_spanned(other, "`#[kernel]` goes on a function; use `#[device]` for what kernels use")),
    })
}

/// Marks a function, struct, enum, `impl` or trait that kernels use. It stays ordinary Rust on the host.
///
/// Put it above any `#[derive]`, so that kernels get the derived traits too. `#[device(exact)]` on a function exempts
/// it, and all that it calls, from a kernel's `fast_math`.
#[proc_macro_attribute]
pub fn device(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(item.into(), |item| {
        let options = options::Device::parse(options.into(), &item)?;
        match item {
            _ if editor::is_asking() => editor::device(item, &options),
            Item::Fn(function) => Ok(twin::free_function(function, &options)),
            Item::Impl(block) => impls::impl_block(block),
            Item::Trait(declaration) => impls::trait_declaration(declaration),
            Item::Struct(declaration) => data::structure(declaration, &options),
            Item::Enum(declaration) => data::enumeration(declaration),
            Item::Const(_) | Item::Static(_) | Item::Type(_) => Ok(quote!(#item)),
            other => Err(Error::new_spanned(other, "`#[device]` goes on a function, struct, enum, `impl` or trait")),
        }
    })
}

/// Makes a closure or a `#[device]` function into an argument for a kernel's `impl Fn` parameter.
///
/// What a closure captures is listed first, with the types that a kernel would take: `[name: Type]`, or
/// `[name: Type = value]`. Captures are passed at each launch, so new values compile nothing.
#[proc_macro]
pub fn fuse(input: TokenStream) -> TokenStream {
    let (input, expand) = (Tokens::from(input), if editor::is_asking() { editor::fuse } else { kernel::fuse });
    limits::check(&input).and_then(|()| expand(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// Declares the traits that probes use as decoys. It is no part of the API.
#[doc(hidden)]
#[proc_macro]
pub fn decoys(_: TokenStream) -> TokenStream {
    decoy::traits().into()
}

/// Beside an error the item stays, so that its uses give no further ones and editors still understand it.
fn expand(input: Tokens, expand: impl FnOnce(Item) -> Result<Tokens>) -> TokenStream {
    if let Err(error) = limits::check(&input) {
        return error.into_compile_error().into();
    }
    let item = match syn::parse2::<Item>(input.clone()) {
        Ok(item) => item,
        Err(error) => return [error.into_compile_error(), input].into_iter().collect::<Tokens>().into(),
    };
    let output = expand(item.clone()).unwrap_or_else(|error| {
        let (error, item) = (error.into_compile_error(), plain::item(item));
        quote!(#error #item)
    });
    output.into()
}
