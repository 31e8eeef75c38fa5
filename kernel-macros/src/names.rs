//! The names that generated code uses, and what can be told from the names that users write.

use biplane_syntax::listed;
use proc_macro2::{Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{GenericParam, Generics, Type, ext::IdentExt};

pub const PRIMITIVES: &str = "bool i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f16 bf16 f32 f64";

/// An identifier as text, without `r#`.
pub fn text(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// Generated code's own variable, which users' code cannot see. Errors about it point at `at`.
pub fn hidden(name: &str, at: Span) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site().located_at(at))
}

/// The span for generated code that stands for the user's at `at`.
pub fn beside(at: Span) -> Span {
    Span::call_site().located_at(at)
}

/// The module that generated code calls.
pub fn private(at: Span) -> TokenStream {
    quote_spanned!(beside(at)=> ::biplane::__private)
}

/// Whether the code is Biplane's own kernel-side library.
pub fn in_library() -> bool {
    std::env::var("CARGO_CRATE_NAME").is_ok_and(|name| name == "biplane")
}

/// The path of the module that the code is in. A package's program is another crate than its library of that name.
pub fn module() -> TokenStream {
    let program = std::env::var_os("CARGO_BIN_NAME").map_or("", |_| "bin ");
    quote!(::core::concat!(#program, ::core::module_path!()))
}

/// The name of a method's twin.
pub fn twin_of(method: &Ident) -> Ident {
    Ident::new(&format!("__biplane_{}", text(method)), beside(method.span()))
}

/// The name of the method that says how a trait's method takes `self`.
pub fn takes_of(method: &Ident) -> Ident {
    Ident::new(&format!("__biplane_takes_{}", text(method)), beside(method.span()))
}

/// The name of what finds the twin of the function at `Owner::function`. A trait has its own, and since the name has
/// the trait's in it, no type has two.
pub fn finder_of(owner: &Ident, function: &Ident) -> Ident {
    Ident::new(&format!("__biplane_{}__{}", text(owner), text(function)), beside(function.span()))
}

/// A standard trait's method, as the constant that `biplane-front` knows it by.
pub fn method_id(name: &str) -> Literal {
    Literal::u128_unsuffixed(biplane_syntax::method_id(name))
}

/// Hides an item from the manual and from lints.
pub fn quiet() -> TokenStream {
    let lenient = lenient();
    quote!(#[doc(hidden)] #lenient)
}

/// Compiles a function of the library only in programs that use it, since each uses few.
pub fn on_demand() -> Option<TokenStream> {
    in_library().then(|| quote!(#[inline]))
}

/// Turns off lints, which the user's own copy already gets.
pub fn lenient() -> TokenStream {
    quote! {
        #[allow(warnings, unused, nonstandard_style, unreachable_pub, private_bounds, private_interfaces)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
    }
}

pub fn is_primitive_name(name: &str) -> bool {
    listed(PRIMITIVES, name)
}

/// A type without the parentheses, visible or not, around it.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Paren(inner) => bare(&inner.elem),
        Type::Group(inner) => bare(&inner.elem),
        _ => ty,
    }
}

pub fn is_primitive(ty: &Type) -> bool {
    matches!(bare(ty), Type::Path(path) if path.path.get_ident().is_some_and(|name| is_primitive_name(&text(name))))
}

/// Whether this is named as a type, a variant or a constant is, and not as a variable or function.
pub fn is_capitalised(name: &Ident) -> bool {
    text(name).trim_start_matches('_').starts_with(char::is_uppercase)
}

/// Whether any token, however deep, passes the test.
pub fn mentions(tokens: impl ToTokens, test: &impl Fn(&TokenTree) -> bool) -> bool {
    tokens.into_token_stream().into_iter().any(|token| match &token {
        TokenTree::Group(group) => mentions(group.stream(), test),
        _ => test(&token),
    })
}

pub fn mentions_name(tokens: impl ToTokens, name: &str) -> bool {
    mentions(tokens, &|token| matches!(token, TokenTree::Ident(own) if own == name))
}

/// Whether a type has a reference or a lifetime in it.
pub fn borrows(ty: impl ToTokens) -> bool {
    mentions(ty, &|token| matches!(token, TokenTree::Punct(punct) if "&'".contains(punct.as_char())))
}

/// The names of the type and const parameters.
pub fn generic_names(generics: &Generics) -> Vec<&Ident> {
    let names = generics.params.iter().filter_map(|param| match param {
        GenericParam::Type(param) => Some(&param.ident),
        GenericParam::Const(param) => Some(&param.ident),
        GenericParam::Lifetime(_) => None,
    });
    names.collect()
}
