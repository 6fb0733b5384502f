//! Which variable a name means, and where a `break` goes.

use std::cell::RefCell;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Error, Lifetime};

use crate::function::SELF;
use crate::ir::{Label, Probe, Use, Variable, VariableId};
use crate::syntax::{generated, same_hygiene, same_name};

/// What lowering and scanning share while they walk a body.
#[derive(Default)]
pub struct Names {
    pub variables: Vec<Variable>,
    pub probes: Vec<Probe>,
    /// The user's locals, innermost last.
    pub scope: Vec<(Ident, Meaning)>,
    /// Each declaration that a use of the same spelling passed over, with that use.
    pub lookalikes: RefCell<Vec<(Ident, Ident)>>,
    /// The loops and labelled blocks around the current point, innermost last.
    pub targets: Vec<Target>,
    /// The generated variables, whose names are unique.
    hidden: Vec<(String, VariableId)>,
    serial: usize,
    pub error: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Variable(VariableId),
    /// A local that begins and ends between two waits.
    Inner,
    Context,
}

#[derive(Clone)]
pub struct Target {
    pub name: Option<Lifetime>,
    pub exit: Label,
    /// What `continue` leaves, if this is a loop.
    pub next: Option<Label>,
    /// Where the value of a `break` goes, if the target was split at a wait.
    pub destination: Option<Destination>,
}

/// Where the value of a split expression goes.
#[derive(Clone)]
pub enum Destination {
    /// Nowhere: it is `()`.
    Unit,
    Variable(Ident),
    Return,
}

impl Destination {
    pub fn store(&self, value: impl ToTokens) -> TokenStream {
        match self {
            Self::Unit => quote!(let () = #value;),
            Self::Variable(name) => quote!(#name = #value;),
            Self::Return => quote!(return #value;),
        }
    }
}

impl Names {
    pub fn meaning(&self, name: &Ident) -> Option<Meaning> {
        let spelling = name.unraw().to_string();
        for (known, meaning) in self.scope.iter().rev() {
            if known.unraw() != spelling {
                continue;
            }
            if same_hygiene(known, name) {
                return Some(*meaning);
            }
            let mut pairs = self.lookalikes.borrow_mut();
            if !pairs.iter().any(|(a, b)| same_name(a, known) && same_name(b, name)) {
                pairs.push((known.clone(), name.clone()));
            }
        }
        let hidden = self.hidden.iter().rev().find(|(known, _)| *known == spelling);
        hidden.map(|&(_, variable)| Meaning::Variable(variable))
    }

    pub fn variable(&self, name: &Ident) -> Option<VariableId> {
        match self.meaning(name)? {
            Meaning::Variable(variable) => Some(variable),
            Meaning::Inner | Meaning::Context => None,
        }
    }

    pub fn introduce(&mut self, name: &Ident, meaning: Meaning) {
        self.scope.push((name.clone(), meaning));
    }

    /// Brings a local that a pattern binds into scope.
    pub fn declare(&mut self, name: &Ident, mutable: bool) -> VariableId {
        if let Some(outer) = self.variable(name) {
            self.variables[outer].shadowed = true;
        }
        let description = match name.to_string() {
            name if name == SELF => "self".to_owned(),
            name if name.starts_with("__rest") => "(unbound part)".to_owned(),
            name if name == "__iterator" => "(iterator)".to_owned(),
            name => name,
        };
        let variable = self.add(name.clone(), description, mutable);
        self.introduce(name, Meaning::Variable(variable));
        variable
    }

    /// Makes a variable for a value that the user did not name.
    pub fn hide(&mut self, what: &str, span: Span) -> (VariableId, Ident) {
        let name = format_ident!("__{what}{}", self.serial(), span = generated(span));
        let variable = self.add(name.clone(), format!("({what})"), true);
        self.hidden.push((name.to_string(), variable));
        (variable, name)
    }

    fn add(&mut self, name: Ident, description: String, mutable: bool) -> VariableId {
        self.variables.push(Variable {
            name,
            description,
            mutable,
            shadowed: false,
            used_in_part: false,
        });
        self.variables.len() - 1
    }

    pub fn probe(&mut self, probe: Probe) -> Use {
        self.probes.push(probe);
        Use::Probed(self.probes.len() - 1)
    }

    pub fn serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    pub fn label(&mut self) -> Label {
        Label(self.serial())
    }

    /// Records an error and goes on, so that one build reports them all.
    pub fn refuse(&mut self, error: Error) {
        match &mut self.error {
            Some(first) => first.combine(error),
            None => self.error = Some(error),
        }
    }
}
