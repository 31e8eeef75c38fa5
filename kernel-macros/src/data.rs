//! `#[device]` on a struct or an enum: its shape, and how the host passes it to a kernel.

use crate::{
    arguments,
    names::{PRIMITIVES, borrows, hidden, mentions_name, method_id, module, private, quiet, text},
    options,
};
use biplane_syntax::listed;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{
    Attribute, Error, Fields, Generics, ItemEnum, ItemStruct, Member, Path, Result, Token, Visibility, parse_quote,
    punctuated::Punctuated,
};

/// What generic code can use through a bound, without seeing the `impl`.
const BINARY: &str = "add sub mul div rem bitand bitor bitxor add_assign sub_assign mul_assign div_assign rem_assign \
                      bitand_assign bitor_assign bitxor_assign eq partial_cmp cmp";
const UNARY: &str = "neg not clone default deref deref_mut next next_back";
/// `biplane::__private::derives` has these.
const DERIVES: &str = "Clone Debug Default Ord PartialEq PartialOrd";

/// A struct, or one variant of an enum.
struct Variant<'a> {
    name: &'a Ident,
    path: TokenStream,
    fields: &'a Fields,
}

impl<'a> Variant<'a> {
    fn of(syn::Variant { ident, fields, .. }: &'a syn::Variant) -> Self {
        Self { name: ident, path: quote!(Self::#ident), fields }
    }

    /// A pattern that binds every field, and the names that it gives them.
    fn pattern(&self) -> (TokenStream, Vec<Ident>) {
        let names: Vec<_> = (0..self.fields.len()).map(|at| hidden(&format!("field{at}"), Span::call_site())).collect();
        let (path, members) = (&self.path, self.fields.members());
        (quote!(#path { #(#members: #names),* }), names)
    }
}

pub fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => text(name),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

pub fn structure(declaration: ItemStruct, options: &options::Device) -> Result<TokenStream> {
    let packed = |attribute: &&Attribute| attribute.path().is_ident("repr") && mentions_name(attribute, "packed");
    if let Some(attribute) = declaration.attrs.iter().find(packed) {
        return Err(Error::new_spanned(attribute, "kernels cannot use the fields of a packed struct"));
    }
    let (name, members) = (&declaration.ident, declaration.fields.members());
    let variants = [Variant { name, path: quote!(Self), fields: &declaration.fields }];
    let form = quote!(Struct(declaration, ::std::vec![#(::core::mem::offset_of!(Self, #members)),*]));
    let known = known(name, &declaration.generics, &declaration.attrs, &variants, "", &form)?;
    let passing = match &options.host {
        Some(host) => arguments::host_struct(&declaration, host)?,
        None => argument(name, &declaration.generics, &variants, false),
    };
    Ok(quote!(#declaration #known #passing))
}

pub fn enumeration(declaration: ItemEnum) -> Result<TokenStream> {
    declaration.variants.iter().try_for_each(|variant| unconditional(&variant.attrs))?;
    let variants: Vec<_> = declaration.variants.iter().map(Variant::of).collect();
    let is_default =
        |variant: &&syn::Variant| variant.attrs.iter().any(|attribute| attribute.path().is_ident("default"));
    let default = declaration.variants.iter().find(is_default).map(|variant| text(&variant.ident)).unwrap_or_default();
    let (name, generics) = (&declaration.ident, &declaration.generics);
    let discriminants = discriminants(&declaration);
    let form = quote!(Enum(declaration, #discriminants));
    let (known, argument) = (
        known(name, generics, &declaration.attrs, &variants, &default, &form)?,
        argument(name, generics, &variants, true),
    );
    Ok(quote!(#declaration #known #argument))
}

/// What an enum's variants cast to and are ordered by. One with fields cannot be cast, so a copy without them is.
fn discriminants(declaration: &ItemEnum) -> TokenStream {
    let names = declaration.variants.iter().map(|variant| &variant.ident);
    if declaration.variants.iter().all(|variant| matches!(variant.fields, Fields::Unit)) {
        return quote!(::std::vec![#(Self::#names as i128),*]);
    }
    let integer = |name: &&str| {
        declaration.attrs.iter().any(|attribute| attribute.path().is_ident("repr") && mentions_name(attribute, name))
    };
    let repr = PRIMITIVES.split_whitespace().find(integer).map(|name| Ident::new(name, Span::call_site())).into_iter();
    let variants = declaration.variants.iter().map(|syn::Variant { ident, discriminant, .. }| match discriminant {
        Some((_, value)) => quote!(#ident = #value),
        None => quote!(#ident),
    });
    quote!({
        #(#[repr(#repr)])*
        enum __Bare { #(#variants),* }
        ::std::vec![#(__Bare::#names as i128),*]
    })
}

/// An attribute macro sees code that `cfg` will remove, and cannot tell which.
pub fn unconditional(attributes: &[Attribute]) -> Result<()> {
    match attributes.iter().find(|attribute| attribute.path().is_ident("cfg")) {
        Some(attribute) => Err(Error::new_spanned(
            attribute,
            "in kernel code, `#[cfg]` goes only on whole items. In a body, use `if cfg!(..)`",
        )),
        None => Ok(()),
    }
}

/// The standard derives that kernels use. A path into another crate is that crate's macro.
fn derives(attributes: &[Attribute]) -> Vec<Path> {
    let lists = attributes.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let paths = lists.flat_map(|list| list.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated)).flatten();
    let standard = |path: &Path| path.get_ident().is_some() || listed("std core", &text(&path.segments[0].ident));
    paths.filter(|path| listed(DERIVES, &last_name(path)) && standard(path)).collect()
}

fn last_name(path: &Path) -> String {
    path.segments.last().map(|last| text(&last.ident)).unwrap_or_default()
}

/// The path of the module that can see a struct's field, from the struct's own; empty if all can.
fn visible_in(field: &syn::Field) -> String {
    match &field.vis {
        Visibility::Public(_) => String::new(),
        Visibility::Restricted(within) => within.path.to_token_stream().to_string().replace(' ', ""),
        Visibility::Inherited => "self".into(),
    }
}

fn known(
    name: &Ident,
    generics: &Generics,
    attributes: &[Attribute],
    variants: &[Variant<'_>],
    default: &str,
    form: &TokenStream,
) -> Result<TokenStream> {
    let (private, quiet, derives) = (private(Span::call_site()), quiet(), derives(attributes));
    let fields: Vec<_> = variants.iter().flat_map(|variant| variant.fields).collect();
    fields.iter().try_for_each(|field| unconditional(&field.attrs))?;
    let types = fields.iter().map(|field| &field.ty);
    let listing = variants.iter().map(|variant| {
        let (name, fields) = (text(variant.name), variant.fields.members().map(|member| member_name(&member)));
        quote!(#private::Variant { name: #name, fields: &[#(#fields),*] })
    });
    let arms = variants.iter().enumerate().map(|(position, variant)| {
        let (pattern, names) = variant.pattern();
        quote!(#pattern => (#position, ::std::vec![#(#private::address(#names)),*]))
    });
    let operators = [(BINARY, quote!(Self)), (UNARY, quote!(()))].map(|(methods, other)| {
        let ids = methods.split_whitespace().map(method_id);
        quote!(#(#private::operands::<#ids, Self, #other>(#private::slot(), #private::slot()).offer(shapes);)*)
    });
    let (params, arguments, bounds) = generics.split_for_impl();
    let (unqualified, derives) = (derives.iter().filter_map(Path::get_ident), derives.iter().map(last_name));
    let (module, visibilities) = (module(), fields.iter().map(|field| visible_in(field)));
    let crate::body::Position { file, line, column } = crate::body::Position::of(name.span());
    let (deep, unmarked) = (known_deeply(name, generics, &fields), crate::unmarked::methods_of(name));
    let lacks = crate::unmarked::lacks(name, generics);
    let scrutinee = if variants.is_empty() { quote!(*value) } else { quote!(value) };
    let on_demand = crate::names::on_demand();
    Ok(quote! {
        #deep
        #quiet
        impl #params #private::Known for #name #arguments #bounds {
            #on_demand
            fn shape(shapes: &mut #private::Shapes) -> ::core::option::Option<#private::Shape> {
                use #private::probing::*;
                // rustc finds a name ambiguous if another derive has it.
                { use #private::derives::*; #(use #unqualified as _;)* }
                #(#operators)*
                let declaration = #private::Declaration {
                    site: (#file, #line, #column),
                    variants: &[#(#listing),*],
                    fields: ::std::vec![#(shapes.field::<#types, _>(#private::slot::<#types>().shape(), #private::peel(#private::slot::<#types>()).innermost())),*],
                    module: #module,
                    visibilities: &[#(#visibilities),*],
                    derives: &[#(#derives),*],
                    default: #default,
                    unmarked: &[#(#unmarked),*],
                    lacks: #lacks,
                };
                ::core::option::Option::Some(#private::Shape::new::<Self>(#private::Form::#form, |value| match #scrutinee { #(#arms),* }))
            }
        }
    })
}

/// Adds the shapes of the fields that depend on type parameters, where the arguments for those have shapes.
fn known_deeply(name: &Ident, generics: &Generics, fields: &[&syn::Field]) -> TokenStream {
    let (private, quiet, mut bounded) = (private(Span::call_site()), quiet(), generics.clone());
    let is_open = |ty: &&syn::Type| generics.type_params().any(|param| mentions_name(ty, &param.ident.to_string()));
    let is_own = |ty: &&syn::Type| mentions_name(ty, "Self") || mentions_name(ty, &name.to_string());
    let types: Vec<_> = fields.iter().map(|field| &field.ty).filter(|ty| is_open(ty) && !is_own(ty)).collect();
    let predicates = types.iter().map(|ty| -> syn::WherePredicate { parse_quote!(#ty: #private::Known<true>) });
    bounded.make_where_clause().predicates.extend(predicates);
    let (params, arguments, bounds) = bounded.split_for_impl();
    quote! {
        #quiet
        #[diagnostic::do_not_recommend]
        impl #params #private::Known<true> for #name #arguments #bounds {
            fn shape(shapes: &mut #private::Shapes) -> ::core::option::Option<#private::Shape> {
                #(shapes.add_to::<#types, true>();)*
                shapes.add::<Self>();
                ::core::option::Option::None
            }
        }
    }
}

/// Lets the host pass the type by value, if it can pass every field. An enum passes those of all its variants.
fn argument(name: &Ident, generics: &Generics, variants: &[Variant<'_>], tagged: bool) -> TokenStream {
    let (private, quiet, mut generics) = (private(Span::call_site()), quiet(), generics.clone());
    let types = || variants.iter().flat_map(|variant| variant.fields).map(|field| &field.ty);
    if types().any(borrows) || types().any(|ty| mentions_name(ty, "Self") || mentions_name(ty, &name.to_string())) {
        return TokenStream::new();
    }
    // The unused lifetime keeps a bound that cannot hold from being an error.
    let predicates = types().map(|ty| -> syn::WherePredicate { parse_quote!(for<'__any> #ty: #private::Argument) });
    generics.make_where_clause().predicates.extend(predicates);
    let tag = tagged.then(|| {
        let arms = variants.iter().zip(0_u32..).map(|(Variant { path, .. }, tag)| quote!(#path { .. } => #tag));
        quote!(#private::Argument::push(value.map(|value| -> u32 { match *value { #(#arms),* } }).as_ref(), sink);)
    });
    let pushes = variants.iter().flat_map(|variant| {
        let ((pattern, names), private) = (variant.pattern(), &private);
        let field = move |name: Ident| {
            let some = quote!(::core::option::Option::Some);
            quote!(#private::Argument::push(if let #some(#pattern) = value { #some(#name) } else { ::core::option::Option::None }, sink);)
        };
        names.into_iter().map(field)
    });
    let (params, arguments, bounds) = generics.split_for_impl();
    // The library's own types are no help in an error about the user's.
    let unlisted = crate::names::in_library().then(|| quote!(#[diagnostic::do_not_recommend]));
    quote! {
        #quiet
        #unlisted
        impl #params #private::Argument for #name #arguments #bounds {
            #[inline]
            fn push(value: ::core::option::Option<&Self>, sink: &mut impl #private::Sink) {
                #tag
                #(#pushes)*
            }
        }
    }
}
