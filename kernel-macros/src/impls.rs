//! `#[device]` on an `impl` or a trait: each method gets a twin beside it.

use crate::{
    body::{self, Source},
    names::{bare, generic_names, hidden, method_id, private, quiet, text, twin_of},
    options, plain,
    twin::{self, Within, conditions},
};
use biplane_syntax::listed;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    Error, GenericArgument, ImplItem, ItemImpl, ItemTrait, Path, PathArguments, Result, TraitItem, Type, parse_quote,
    visit_mut::VisitMut,
};

/// The standard traits that kernels call, whose method takes a second operand: `Self` unless the trait says.
const BINARY: &str = "Add Sub Mul Div Rem BitAnd BitOr BitXor Shl Shr AddAssign SubAssign MulAssign DivAssign RemAssign \
                      BitAndAssign BitOrAssign BitXorAssign ShlAssign ShrAssign PartialEq PartialOrd Ord Index IndexMut From";
const UNARY: &str = "Neg Not Clone Default Deref DerefMut Iterator DoubleEndedIterator";
/// Those that have nothing to call.
const MARKERS: &str = "Copy Eq Send Sync Unpin Pod Zeroable FusedIterator";
/// Provided methods that kernels would not call in place of the required one.
const PROVIDED: &str = "ne lt le gt ge max min clamp clone_from";
/// The traits that have such methods.
const PROVIDING: &str = "PartialEq PartialOrd Ord Iterator DoubleEndedIterator";

pub fn impl_block(mut block: ItemImpl) -> Result<TokenStream> {
    let within = match block.trait_.clone() {
        None => Within::Impl,
        Some((_, path, _)) => match path.segments.last().map(|last| text(&last.ident)).unwrap_or_default().as_str() {
            name if listed(MARKERS, name) => return Ok(quote!(#block)),
            name if listed(BINARY, name) || listed(UNARY, name) => {
                return overloads(block, &path, listed(BINARY, name));
            }
            "Drop" => return Err(Error::new_spanned(path, "kernels cannot run code when a value is dropped")),
            "Into" => return Err(Error::new_spanned(path, "implement `From` instead, which gives kernels `Into` too")),
            _ if matches!(bare(&block.self_ty), Type::Reference(_) | Type::Slice(_)) => {
                let message =
                    "a `#[device]` trait cannot be implemented for a reference or a slice. Wrap it in a struct";
                return Err(Error::new_spanned(&block.self_ty, message));
            }
            _ => Within::TraitImpl,
        },
    };
    let owner = block.trait_.as_ref().map_or(quote!(Self), |(_, path, _)| quote!(<Self as #path>));
    let mut twins: Vec<ImplItem> = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let options = options::Device::take(&mut method.attrs)?;
        let describe =
            body::describe(&Source::new(&method.attrs, &method.sig, &method.block, &options).within(&block.generics));
        let description = hidden("description", method.sig.ident.span());
        let describe = if let Within::Impl = within { quote!(#description.inherent(); #describe) } else { describe };
        let twin = twin::function(
            &twin_of(&method.sig.ident),
            (&method.attrs, &method.sig),
            (within, &owner),
            &method.vis,
            &describe,
        );
        twins.push(ImplItem::Verbatim(twin));
        plain::function(&mut method.sig, &mut method.block);
    }
    // A macro's methods have no twins, and may replace the trait's own.
    if matches!(within, Within::TraitImpl) && macro_in(&block).is_none() {
        twins.push(parse_quote!(
            #[doc(hidden)]
            fn is_marked_as_device() -> bool {
                true
            }
        ));
    }
    block.items.extend(twins);
    Ok(quote!(#block))
}

fn macro_in(block: &ItemImpl) -> Option<&ImplItem> {
    block.items.iter().find(|item| matches!(item, ImplItem::Macro(_)))
}

pub fn trait_declaration(mut declaration: ItemTrait) -> Result<TokenStream> {
    let (name, generics) = (&declaration.ident, declaration.generics.clone());
    let (names, (_, arguments, _)) = (generic_names(&generics), generics.split_for_impl());
    let mut twins = vec![parse_quote! {
        #[doc(hidden)]
        fn is_marked_as_device() -> bool where Self: ::core::marker::Sized { false }
    }];
    for item in &mut declaration.items {
        let TraitItem::Fn(method) = item else { continue };
        let options = options::Device::take(&mut method.attrs)?;
        let describe = method.default.as_ref().map(|block| {
            let source = Source::new(&method.attrs, &method.sig, block, &options);
            let describe = body::describe(&source.within(&generics).in_trait(name));
            // An `impl` without the attribute may have replaced this body.
            quote!(if <Self as #name #arguments>::is_marked_as_device() { #describe })
        });
        // An opaque result needs some type even where there is no body to infer it from.
        let describe = describe.or_else(|| twin::is_opaque(&twin::result_type(&method.sig)).then(|| {
            let (own, at, generics) = (&method.sig.ident, method.sig.ident.span(), generic_names(&method.sig.generics));
            let (private, result) = (private(at), hidden("result", at));
            let args = method.sig.inputs.iter().map(|_| quote!(#private::never(#private::slot())));
            quote!(if false { loop {} #private::hold(#result, <Self as #name #arguments>::#own::<#(#generics),*>(#(#args),*)); })
        }));
        let (name, within) =
            (twin_of(&method.sig.ident), (Within::Trait(name, &names), &quote!(<Self as #name #arguments>)));
        let twin = twin::function(
            &name,
            (&method.attrs, &method.sig),
            within,
            &syn::Visibility::Inherited,
            &describe.unwrap_or_default(),
        );
        twins.push(TraitItem::Verbatim(twin));
        method.default.iter_mut().for_each(|block| plain::function(&mut method.sig, block));
    }
    declaration.items.extend(twins);
    Ok(quote!(#declaration))
}

/// Spells out `Self::Output` and its kin, for code that moves out of the trait's `impl`.
struct Qualify(Path);

impl VisitMut for Qualify {
    fn visit_type_path_mut(&mut self, node: &mut syn::TypePath) {
        syn::visit_mut::visit_type_path_mut(self, node);
        if let ([own, name], None) = (&node.path.segments.iter().collect::<Vec<_>>()[..], &node.qself)
            && own.ident == "Self"
            && listed("Output Target Item", &text(&name.ident))
        {
            let owner = &self.0;
            *node = parse_quote!(<Self as #owner>::#name);
        }
    }
}

/// A standard trait cannot be given twins, so each method's goes in an `impl Overload` of its own.
fn overloads(mut block: ItemImpl, path: &Path, binary: bool) -> Result<TokenStream> {
    let (private, quiet) = (private(block.impl_token.span), quiet());
    let last = &path.segments[path.segments.len() - 1];
    if let Some(call) = macro_in(&block).filter(|_| listed(PROVIDING, &text(&last.ident))) {
        return Err(Error::new_spanned(call, "kernels cannot see which methods a macro writes here. Write them out"));
    }
    let other: Type = match &last.arguments {
        PathArguments::AngleBracketed(list) if let Some(GenericArgument::Type(ty)) = list.args.first() => ty.clone(),
        _ if binary => parse_quote!(Self),
        _ => parse_quote!(()),
    };
    let mut qualify = Qualify(match text(&last.ident).as_str() {
        "IndexMut" => parse_quote!(::core::ops::Index<#other>),
        "DerefMut" => parse_quote!(::core::ops::Deref),
        "DoubleEndedIterator" => parse_quote!(::core::iter::Iterator),
        _ => path.clone(),
    });
    let (generics, _, bounds) = block.generics.split_for_impl();
    let (own, mut impls) = (&block.self_ty, Vec::new());
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let (name, mut copy) = (text(&method.sig.ident), method.clone());
        options::Device::take(&mut method.attrs)?;
        plain::function(&mut method.sig, &mut method.block);
        if name == "size_hint" {
            continue;
        }
        if listed(PROVIDED, &name) || text(&last.ident).ends_with("Iterator") && !listed("next next_back", &name) {
            return Err(Error::new_spanned(
                &copy.sig.ident,
                "kernels use only this trait's required method: remove this one",
            ));
        }
        qualify.visit_impl_item_fn_mut(&mut copy);
        let options = options::Device::take(&mut copy.attrs)?;
        let describe =
            body::describe(&Source::new(&copy.attrs, &copy.sig, &copy.block, &options).within(&block.generics));
        let (id, description) = (method_id(&name), hidden("description", copy.sig.ident.span()));
        let (conditions, method) = (conditions(&copy.attrs), &copy.sig.ident);
        impls.push(quote! {
            #(#conditions)*
            #quiet
            impl #generics #private::Overload<#id, #other> for #own #bounds {
                fn describer() -> #private::Describer {
                    #private::describer(|#description: &mut #private::Description| {
                        #description.implements(<Self as #path>::#method);
                        #describe
                    })
                }
            }
        });
    }
    Ok(quote!(#block #(#impls)*))
}
