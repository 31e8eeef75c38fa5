//! The user's code as plain Rust: without the attributes that only kernels have.

use crate::names::mentions_name;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::{
    Attribute, Block, Expr, Item, Signature,
    visit_mut::{self, VisitMut},
};

struct Strip;

fn remove(attributes: &mut Vec<Attribute>, name: &str) {
    attributes.retain(|attribute| !attribute.path().is_ident(name));
}

/// A macro's arguments are only tokens.
pub fn remove_unroll(tokens: TokenStream) -> TokenStream {
    let mut kept = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Group(group) if mentions_name(group.stream(), "unroll") => {
                let is_mark = group.delimiter() == Delimiter::Bracket && group.stream().to_string() == "unroll";
                if is_mark && matches!(kept.last(), Some(TokenTree::Punct(hash)) if hash.as_char() == '#') {
                    kept.pop();
                } else {
                    let mut rest = Group::new(group.delimiter(), remove_unroll(group.stream()));
                    rest.set_span(group.span());
                    kept.push(rest.into());
                }
            }
            other => kept.push(other),
        }
    }
    kept.into_iter().collect()
}

impl VisitMut for Strip {
    fn visit_macro_mut(&mut self, node: &mut syn::Macro) {
        node.tokens = remove_unroll(std::mem::take(&mut node.tokens));
    }

    fn visit_expr_for_loop_mut(&mut self, node: &mut syn::ExprForLoop) {
        remove(&mut node.attrs, "unroll");
        visit_mut::visit_expr_for_loop_mut(self, node);
    }

    fn visit_expr_while_mut(&mut self, node: &mut syn::ExprWhile) {
        remove(&mut node.attrs, "unroll");
        visit_mut::visit_expr_while_mut(self, node);
    }

    fn visit_expr_loop_mut(&mut self, node: &mut syn::ExprLoop) {
        remove(&mut node.attrs, "unroll");
        visit_mut::visit_expr_loop_mut(self, node);
    }

    /// rustc ignores the invisible parentheses round a `macro_rules!` argument once they pass through an attribute.
    fn visit_expr_mut(&mut self, node: &mut Expr) {
        visit_mut::visit_expr_mut(self, node);
        if let Expr::Group(group) = node
            && !matches!(*group.expr, Expr::Lit(_) | Expr::Path(_) | Expr::Block(_))
        {
            let inner = &group.expr;
            *node = syn::parse_quote!((#inner));
        }
    }

    fn visit_pat_type_mut(&mut self, node: &mut syn::PatType) {
        remove(&mut node.attrs, "comptime");
    }

    /// An item inside a body has its own attribute.
    fn visit_item_mut(&mut self, _: &mut Item) {}
}

pub fn function(signature: &mut Signature, body: &mut Block) {
    Strip.visit_signature_mut(signature);
    Strip.visit_block_mut(body);
}

pub fn item(mut item: Item) -> Item {
    visit_mut::visit_item_mut(&mut Strip, &mut item);
    item
}
