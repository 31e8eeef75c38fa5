//! What an expression's type is from its syntax alone. A hint only saves probes: where one is wrong, the lowering
//! finds a value that it has no facts about, and refuses it.

use super::Translator;
use crate::names::{bare, is_primitive, text};
use biplane_syntax::{listed, methods};
use syn::{
    Generics, TraitBound, Type, TypeParamBound, WherePredicate,
    punctuated::Punctuated,
    visit::{self, Visit},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Hint {
    Primitive,
    /// A type parameter that is bound to be a number.
    Number,
    /// An array or a slice of these, or a reference to one.
    Sequence(&'static Hint),
    /// A range, or another of the standard library's iterators.
    Iterator,
    Unknown,
}

impl Hint {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Primitive | Self::Number)
    }

    pub fn sequence(self) -> Self {
        Self::Sequence(match self {
            Self::Primitive => &Self::Primitive,
            Self::Number => &Self::Number,
            _ => &Self::Unknown,
        })
    }

    pub fn reference(self) -> Self {
        if let Self::Sequence(_) = self { self } else { Self::Unknown }
    }

    /// Of what a method gives.
    pub fn after(self, method: &str) -> Self {
        let same = "abs min max clamp sqrt mul_add exp ln pow div_ceil wrapping_add wrapping_sub wrapping_mul";
        match self {
            Self::Primitive | Self::Number if listed(same, method) => self,
            Self::Primitive | Self::Number if method == "to_f32" => Self::Primitive,
            Self::Primitive if method == "to_bits" => self,
            Self::Sequence(_) if method == "len" => Self::Primitive,
            Self::Sequence(_) if listed(methods::ITERATING, method) => Self::Iterator,
            Self::Iterator if listed(methods::ADAPTERS, method) => self,
            _ => Self::Unknown,
        }
    }
}

/// The generic parameters in scope.
#[derive(Clone, Default)]
pub struct Parameters {
    pub types: Vec<String>,
    pub numbers: Vec<String>,
    pub constants: Vec<String>,
    /// The traits that they are bound by.
    pub bounds: Vec<String>,
}

impl Visit<'_> for Parameters {
    fn visit_trait_bound(&mut self, bound: &TraitBound) {
        self.bounds.extend(bound.path.segments.last().map(|last| text(&last.ident)));
        visit::visit_trait_bound(self, bound);
    }
}

impl Parameters {
    pub fn add(&mut self, generics: &Generics) {
        let numeric = |bounds: &Punctuated<TypeParamBound, _>| {
            bounds.iter().any(|bound| {
                matches!(bound, TypeParamBound::Trait(own)
                    if own.path.segments.last().is_some_and(|last| listed("Number Int Float Real", &text(&last.ident))))
            })
        };
        self.visit_generics(generics);
        self.constants.extend(generics.const_params().map(|param| text(&param.ident)));
        self.types.extend(generics.type_params().map(|param| text(&param.ident)));
        self.numbers.extend(generics.type_params().filter(|own| numeric(&own.bounds)).map(|own| text(&own.ident)));
        for predicate in generics.where_clause.iter().flat_map(|clause| &clause.predicates) {
            if let WherePredicate::Type(own) = predicate
                && numeric(&own.bounds)
            {
                self.numbers.extend(name_of(&own.bounded_ty));
            }
        }
    }
}

fn name_of(ty: &Type) -> Option<String> {
    if let Type::Path(path) = bare(ty) { path.path.get_ident().map(text) } else { None }
}

impl Translator {
    pub(super) fn hint_of(&self, ty: &Type) -> Hint {
        match bare(ty) {
            Type::Reference(reference) => self.hint_of(&reference.elem).reference(),
            Type::Slice(syn::TypeSlice { elem, .. }) | Type::Array(syn::TypeArray { elem, .. }) => {
                self.hint_of(elem).sequence()
            }
            _ if is_primitive(ty) => Hint::Primitive,
            _ if name_of(ty).is_some_and(|name| self.parameters.numbers.contains(&name)) => Hint::Number,
            _ => Hint::Unknown,
        }
    }
}
