//! `#[kernel]` and `fuse!`: code that the host calls to make arguments for a launch.

use crate::{
    arguments::{Kind, atomic_check, call_lifetime, function_pointer, without_lifetimes},
    body::{self, Source},
    names::{beside, generic_names, hidden, lenient, mentions_name, private, quiet},
    options, plain,
};
use biplane_syntax::Passing;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{
    Error, Expr, FnArg, ItemFn, Pat, Result, ReturnType, Token, Type,
    parse::{Parse, ParseStream, Parser},
    parse_quote,
    spanned::Spanned,
};

pub fn expand(options: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    let (mut fast_math, mut no_runtime_checks) = (false, false);
    let parser = syn::meta::parser(|meta| {
        match meta.path.get_ident() {
            Some(name) if name == "fast_math" => fast_math = true,
            Some(name) if name == "no_runtime_checks" => no_runtime_checks = true,
            _ => return Err(meta.error("the options of `#[kernel]` are `fast_math` and `no_runtime_checks`")),
        }
        Ok(())
    });
    parser.parse2(options)?;
    if let ReturnType::Type(_, ty) = &function.sig.output {
        return Err(Error::new_spanned(ty, "a kernel returns nothing. Write its results to a `&mut [T]` parameter"));
    }
    let generics = &function.sig.generics;
    let (name, at, names) = (function.sig.ident.clone(), function.sig.ident.span(), generic_names(generics));
    let (private, quiet, call, lifetime) = (private(at), quiet(), hidden("call", at), call_lifetime());

    let mut host = generics.clone();
    host.params.insert(0, parse_quote!(#lifetime));
    let (mut described, mut params, mut pushes, mut passing, mut elements) =
        (function.sig.clone(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (position, (input, copy)) in function.sig.inputs.iter().zip(&mut described.inputs).enumerate() {
        let (FnArg::Typed(input), FnArg::Typed(copy)) = (input, copy) else {
            return Err(Error::new_spanned(input, "a kernel cannot be a method"));
        };
        let (ty, kind) = (&*input.ty, Kind::of(&input.ty)?);
        let argument = match &*input.pat {
            Pat::Ident(binding) => binding.ident.clone(),
            other => hidden(&format!("argument{position}"), other.span()),
        };
        let comptime = input.attrs.iter().find(|attribute| attribute.path().is_ident("comptime"));
        passing.push(match (&kind, comptime) {
            (Kind::Value, Some(_)) => Passing::Comptime,
            (_, Some(attribute)) => {
                return Err(Error::new_spanned(attribute, "`#[comptime]` is for numbers, and what is made of them"));
            }
            (Kind::Function(signature), _) => {
                *copy.ty = function_pointer(signature);
                Passing::Function
            }
            _ => Passing::AtLaunch,
        });
        pushes.push(match comptime {
            Some(_) => quote_spanned!(beside(ty.span())=> #private::push_comptime::<#ty>(&#argument, #call);),
            None => kind.push(ty, &quote!(#argument), &call),
        });
        if let Kind::Slice { element, .. } = kind {
            elements.push(element.clone());
        }
        let generic = |bound: &syn::WherePredicate| names.iter().any(|name| mentions_name(bound, &name.to_string()));
        host.make_where_clause().predicates.extend(kind.bound(ty).filter(generic));
        let ty = kind.host_type(ty);
        params.push(quote!(#argument: #ty));
    }

    let no_options = options::Device::default();
    let mut source = Source::new(&function.attrs, &described, &function.block, &no_options);
    (source.passing, source.plain, source.track_caller) = (passing, elements, false);
    (source.fast_math, source.no_runtime_checks) = (fast_math, no_runtime_checks);
    let (describe, description, twin) =
        (body::describe(&source), hidden("description", at), Ident::new("__biplane_twin", beside(at)));
    let (own_params, own_bounds, host_params, host_bounds) =
        (&generics.params, &generics.where_clause, &host.params, &host.where_clause);
    let twin_item = quote! {
        #quiet
        fn #twin<#own_params>() -> #private::Twin<(), impl ::core::ops::Fn(&mut #private::Description) + ::core::marker::Copy> #own_bounds {
            #private::twin(#private::slot(), |#description: &mut #private::Description| { #describe })
        }
    };
    let start = quote!(#private::call(::core::stringify!(#name), #twin::<#(#names),*>()));

    plain::function(&mut function.sig, &mut function.block);
    let (attributes, visibility, unsafety) =
        (std::mem::take(&mut function.attrs), function.vis.clone(), function.sig.unsafety);
    // What a lint expects is in the body, and the host's function has none of that.
    let (inner, outer): (Vec<_>, Vec<_>) = attributes.into_iter().partition(|attribute| {
        attribute.path().is_ident("expect") || matches!(attribute.style, syn::AttrStyle::Inner(_))
    });
    (function.attrs, function.vis) = (inner, syn::Visibility::Inherited);
    // rustc checks functions with opaque results first, and the errors in this copy of the body are the ones to show.
    function.sig.output = parse_quote!(-> impl ::core::marker::Sized);
    function.block.stmts.insert(
        0,
        parse_quote!(if false {
            return;
        }),
    );
    let made = hidden("made", at);
    Ok(quote! {
        #(#outer)*
        #[inline]
        #[allow(clippy::too_many_arguments, clippy::multiple_bound_locations, clippy::extra_unused_lifetimes)]
        #[allow(clippy::needless_pass_by_value, clippy::used_underscore_binding, clippy::trait_duplication_in_bounds)]
        #visibility #unsafety fn #name<#host_params>(#(#params),*) -> ::biplane::Call<#lifetime> #host_bounds {
            let mut #made = {
                #[allow(dead_code, clippy::items_after_statements, clippy::needless_return)]
                #function
                #twin_item
                #start
            };
            let #call = &mut #made;
            #(#pushes)*
            #made
        }
    })
}

/// `name: Type = value`
pub struct Capture {
    pub name: Ident,
    pub ty: Type,
    value: Option<Expr>,
}

impl Capture {
    /// The list in brackets, if there is one.
    pub fn parse_list(input: ParseStream<'_>) -> Result<Vec<Self>> {
        if !input.peek(syn::token::Bracket) {
            return Ok(Vec::new());
        }
        let list;
        syn::bracketed!(list in input);
        Ok(list.parse_terminated(Self::parse, Token![,])?.into_iter().collect())
    }

    pub fn value(&self) -> TokenStream {
        let Self { name, value, .. } = self;
        value.as_ref().map_or(quote!(#name), |value| quote!(#value))
    }
}

impl Parse for Capture {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let (name, _, ty) = (input.parse()?, input.parse::<Token![:]>()?, input.parse()?);
        let value = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Self { name, ty, value })
    }
}

/// A fused function is described as a function that takes the captures, and returns the closure.
pub fn fuse(input: TokenStream) -> Result<TokenStream> {
    let parser = |input: ParseStream<'_>| Ok((Capture::parse_list(input)?, input.parse::<Expr>()?));
    let (captures, mut function) = parser.parse2(input)?;
    let at = Span::call_site();
    let (private, lenient, description) = (private(at), lenient(), hidden("description", at));
    if let Expr::Closure(closure) = &mut function {
        closure.capture = Some(parse_quote!(move));
    }
    let (names, types): (Vec<_>, Vec<_>) = captures.iter().map(|capture| (&capture.name, &capture.ty)).unzip();
    let maker: ItemFn = parse_quote!(fn fused(#(#names: #types),*) -> impl Sized { #function });
    let no_options = options::Device::default();
    let mut source = Source::new(&[], &maker.sig, &maker.block, &no_options);
    (source.track_caller, source.sees_host) = (false, true);

    let mut values = quote!(());
    for capture @ Capture { ty, .. } in captures.iter().rev() {
        let (kind, value) = (Kind::of(ty)?, capture.value());
        let own = match kind {
            Kind::Value => quote!(#private::CapturedValue::<#ty>(#value)),
            Kind::Slice { element, written: false } => quote!(::biplane::SliceArg::<#element>::into_slice(#value)),
            Kind::Slice { element, .. } => {
                let check = atomic_check(ty);
                quote!({ #check ::biplane::SliceMutArg::<#element>::into_slice_mut }(#value))
            }
            Kind::Borrowing => {
                let ty = without_lifetimes(ty);
                quote!(#private::CapturedStruct(#private::slot::<#ty>(), #value))
            }
            Kind::Function(_) => {
                let message = "a fused closure cannot capture a function. Call a `#[device]` function instead";
                return Err(Error::new_spanned(ty, message));
            }
        };
        if let Kind::Slice { element, .. } = kind {
            source.plain.push(element.clone());
        }
        values = quote!((#own, #values));
    }
    let (signature, result) = (hidden("signature", at), hidden("result", at));
    let (describe, mut checked) = (body::describe(&source), maker.clone());
    plain::function(&mut checked.sig, &mut checked.block);
    let body = &checked.block.stmts;
    Ok(quote! {{
        let (#signature, #result) = (#private::slot(), #private::slot());
        let _ = || {
            #(let #names: #types = #private::never(#private::slot());)*
            #private::has_signature(#signature, #(#body)*);
        };
        #private::same_signature(#signature, #result);
        #lenient
        let #description = #private::describer(move |#description: &mut #private::Description| { #describe });
        #private::fused(#signature, #description, #values)
    }})
}
