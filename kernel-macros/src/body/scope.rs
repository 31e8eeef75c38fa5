//! Resolves variables and labels, and finds what closures capture.

use super::Hint;
use crate::names::{beside, hidden, private, text};
use biplane_syntax::Variable;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use std::collections::{BTreeSet, HashMap};
use syn::{Block, Error, Item, Lifetime, Result, Stmt, UseTree};

#[derive(Clone)]
struct Binding {
    ident: Ident,
    variable: u32,
    hint: Hint,
}

/// A loop or a labelled block.
struct Target {
    label: Option<Ident>,
    is_loop: bool,
    number: u32,
}

#[derive(Default)]
pub struct Scopes {
    /// For each name, the bindings in scope, oldest first.
    bindings: HashMap<String, Vec<Binding>>,
    /// The names in the order in which they were bound.
    order: Vec<String>,
    variables: u32,
    /// For each enclosing closure, its first variable and the older ones that it uses.
    closures: Vec<(u32, BTreeSet<u32>)>,
    /// For each enclosing block that has items, its first variable and the older ones that it names.
    blocks: Vec<(u32, Vec<Ident>)>,
    /// The names that only rustc can resolve, with an expression that gives the variable that each means.
    pub unresolved: Vec<(Variable, TokenStream)>,
    targets: Vec<Target>,
    target_count: u32,
}

/// Whether two identifiers come from the same expansion of `macro_rules!`, whose variables are its own.
fn same_hygiene(a: Span, b: Span) -> bool {
    format!("{:?}", a.resolved_at(b)) == format!("{a:?}")
}

/// The copy is not in a method, so it needs another name for `self`.
pub fn in_copy(ident: &Ident) -> Ident {
    if ident == "self" { hidden("self", ident.span()) } else { ident.clone() }
}

fn imported<'a>(tree: &'a UseTree, names: &mut Vec<&'a Ident>) {
    match tree {
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { rename: ident, .. }) => {
            names.push(ident)
        }
        UseTree::Path(path) => imported(&path.tree, names),
        UseTree::Group(group) => group.items.iter().for_each(|tree| imported(tree, names)),
        UseTree::Glob(_) => {}
    }
}

fn has_glob(tree: &UseTree) -> bool {
    match tree {
        UseTree::Path(path) => has_glob(&path.tree),
        UseTree::Group(group) => group.items.iter().any(has_glob),
        other => matches!(other, UseTree::Glob(_)),
    }
}

fn has_items(block: &Block) -> bool {
    block.stmts.iter().any(|statement| matches!(statement, Stmt::Item(_)))
}

impl Scopes {
    /// The point that [`close`](Self::close) goes back to.
    pub fn mark(&self) -> usize {
        self.order.len()
    }

    pub fn close(&mut self, mark: usize) {
        for name in self.order.split_off(mark) {
            self.bindings.get_mut(&name).and_then(Vec::pop);
        }
    }

    /// Binds a name. One that was already bound since `pattern` began is the same variable, in another alternative.
    pub fn bind(&mut self, ident: &Ident, hint: Hint, pattern: usize) -> u32 {
        let (name, count) = (text(ident), self.order[pattern..].iter().filter(|own| **own == text(ident)).count());
        let bindings = self.bindings.entry(name.clone()).or_default();
        if let Some(same) = bindings.iter().rev().take(count).find(|own| same_hygiene(own.ident.span(), ident.span())) {
            return same.variable;
        }
        bindings.push(Binding { ident: ident.clone(), variable: self.variables, hint });
        self.order.push(name);
        self.variables += 1;
        self.variables - 1
    }

    /// The variables that the pattern which began at a mark has bound.
    pub fn since(&self, mark: usize) -> Vec<(Ident, u32)> {
        let first = self.variables - (self.order.len() - mark) as u32;
        let mut found: Vec<_> = self.order[mark..]
            .iter()
            .flat_map(|name| &self.bindings[name])
            .filter(|own| own.variable >= first)
            .collect();
        found.sort_by_key(|own| own.variable);
        found.dedup_by_key(|own| own.variable);
        found.into_iter().map(|own| (own.ident.clone(), own.variable)).collect()
    }

    /// The variable that a name means.
    pub fn resolve(&mut self, ident: &Ident) -> Option<(Variable, Hint)> {
        let bindings = self.bindings.get(&text(ident))?;
        let exact = bindings.iter().rposition(|own| ident == "self" || same_hygiene(own.ident.span(), ident.span()));
        let candidates = &bindings[exact.unwrap_or(0)..];
        let own = candidates.first()?;
        for (first, captures) in &mut self.closures {
            captures.extend(candidates.iter().map(|own| own.variable).filter(|variable| variable < first));
        }
        for (first, names) in &mut self.blocks {
            if own.variable < *first && ident != "self" && !names.contains(ident) {
                names.push(ident.clone());
            }
        }
        if exact.is_some() && (candidates.len() == 1 || ident == "self") {
            return Some((own.variable, own.hint));
        }
        // Only rustc knows which of these the name can see.
        let (names, variables) = (candidates.iter().map(|own| &own.ident), candidates.iter().map(|own| own.variable));
        self.unresolved.push((self.variables, quote!({ #(let #names = #variables;)* #ident })));
        self.variables += 1;
        Some((self.variables - 1, Hint::Unknown))
    }

    /// Whether a name here may mean an item that the body declares or imports.
    pub fn has_items(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// Gives statements that are errors if a glob import in the block hides a variable that the block names.
    pub fn leave_block(&mut self, block: &Block) -> TokenStream {
        let Some((_, names)) = has_items(block).then(|| self.blocks.pop()).flatten() else { return TokenStream::new() };
        let is_glob = |statement: &&Stmt| matches!(statement, Stmt::Item(Item::Use(own)) if has_glob(&own.tree));
        let globs: Vec<_> = block.stmts.iter().filter(is_glob).collect();
        let check = |name: Ident| {
            let private = private(name.span());
            quote_spanned!(beside(name.span())=> { let #name = #private::Local; { #(#globs)* #private::unhidden(#name); } })
        };
        names.into_iter().filter(|_| !globs.is_empty()).map(check).collect()
    }

    /// Refuses an item that would hide a variable from the block that it is in.
    pub fn enter_block(&mut self, block: &Block) -> Result<()> {
        self.blocks.extend(has_items(block).then(|| (self.variables, Vec::new())));
        let mut names = Vec::new();
        for statement in &block.stmts {
            match statement {
                Stmt::Item(Item::Fn(own)) => names.push(&own.sig.ident),
                Stmt::Item(Item::Use(own)) => imported(&own.tree, &mut names),
                Stmt::Item(Item::Const(syn::ItemConst { ident, .. }) | Item::Static(syn::ItemStatic { ident, .. })) => {
                    names.push(ident);
                }
                _ => {}
            }
        }
        match names.into_iter().find(|name| self.bindings.get(&text(name)).is_some_and(|own| !own.is_empty())) {
            Some(name) => Err(Error::new(name.span(), "in kernels, an item cannot have a variable's name. Rename one")),
            None => Ok(()),
        }
    }

    pub fn in_closure(&self) -> bool {
        !self.closures.is_empty()
    }

    pub fn enter_closure(&mut self) {
        self.closures.push((self.variables, BTreeSet::new()));
    }

    /// Gives the variables that the closure captures.
    pub fn leave_closure(&mut self) -> BTreeSet<u32> {
        self.closures.pop().map(|(_, captures)| captures).unwrap_or_default()
    }

    pub fn enter_target(&mut self, label: Option<&syn::Label>, is_loop: bool) -> u32 {
        self.targets.push(Target {
            label: label.map(|label| label.name.ident.clone()),
            is_loop,
            number: self.target_count,
        });
        self.target_count += 1;
        self.target_count - 1
    }

    pub fn leave_target(&mut self) {
        self.targets.pop();
    }

    /// Where a `break` or `continue` goes.
    pub fn target(&self, label: Option<&Lifetime>, at: Span) -> Result<u32> {
        let mut targets = self.targets.iter().rev();
        let found = match label {
            None => targets.find(|target| target.is_loop),
            Some(Lifetime { ident, .. }) => {
                let mut named = targets.filter(|target| target.label.as_ref() == Some(ident));
                let visible =
                    |target: &&Target| target.label.as_ref().is_some_and(|own| same_hygiene(own.span(), ident.span()));
                named.clone().find(visible).or_else(|| named.next())
            }
        };
        found.map(|target| target.number).ok_or_else(|| Error::new(at, "there is no such loop or block around this"))
    }
}
