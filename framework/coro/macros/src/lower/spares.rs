//! Locals that a branch moves before a wait, as in `if ready { send(reply) }`.
//!
//! Afterwards only rustc's drop flag knows whether the local has a value, and a
//! frame cannot store that. So the other branches move it too, into an `Option`
//! declared right beside it, where it is dropped at the same time as before.

use std::collections::BTreeMap;

use quote::quote;
use syn::{Expr, Pat, Stmt, parse_quote};

use super::Lowerer;
use crate::flow::{Holding, Tracker};
use crate::ir::{Use, VariableId};
use crate::pattern;
use crate::scan::scan;
use crate::syntax::{block_expr, conjuncts};

impl Lowerer {
    /// Rewrites `branch`, which has no waits, for each local of this block that is not named `later`.
    pub(super) fn spare_locals(&mut self, branch: &mut Expr, later: &[&Stmt]) {
        let declared = self.out.stmts.iter().filter_map(|stmt| stmt.declares.last());
        let declared: Vec<_> = declared.copied().collect();
        for variable in self.maybe_moved(branch, &declared) {
            let name = self.names.variables[variable].name.clone();
            if self.is_named(variable, later) {
                continue;
            }
            let (spare, spare_name) = self.names.hide("spare", name.span());
            self.names.variables[spare].description = name.to_string();
            self.declare_empty(spare, None);
            let stmts = &mut self.out.stmts;
            let beside = stmts.iter().position(|stmt| stmt.declares.contains(&variable));
            stmts[beside.expect("declared in this block") + 1..].rotate_right(1);

            self.plain(quote!(#spare_name = ::core::option::Option::None;));
            let rescue = parse_quote!(#spare_name = ::core::option::Option::Some(#name););
            self.complete_moves(branch, variable, &rescue);
        }
    }

    /// Makes each path through `expr` that leaves `variable` its value end with `rescue`.
    fn complete_moves(&mut self, expr: &mut Expr, variable: VariableId, rescue: &Stmt) {
        let name = self.names.variables[variable].name.clone();
        let Some(uses) = self.last_uses(expr, &[variable]).remove(&variable) else {
            return;
        };
        if !uses.contains(&Use::Moved) {
            *expr = parse_quote!({ let () = #expr; #rescue });
            return;
        }
        let hides =
            |pattern: &Pat| (pattern::names(pattern).bindings.iter()).any(|b| b.ident == name);
        match expr {
            _ if uses.len() == 1 => {}
            Expr::If(e) => {
                let mut tests = conjuncts(&mut e.cond).into_iter();
                if !tests.any(|test| matches!(test, Expr::Let(test) if hides(&test.pat))) {
                    let mut then = block_expr(e.then_branch.clone());
                    self.complete_moves(&mut then, variable, rescue);
                    if let Expr::Block(then) = then {
                        e.then_branch = then.block;
                    }
                }
                let (_, otherwise) =
                    (e.else_branch).get_or_insert((Default::default(), parse_quote!({})));
                self.complete_moves(otherwise, variable, rescue);
            }
            Expr::Match(e) => {
                for arm in e.arms.iter_mut().filter(|arm| !hides(&arm.pat)) {
                    self.complete_moves(&mut arm.body, variable, rescue);
                }
            }
            Expr::Block(e) => {
                let stmts = &mut e.block.stmts;
                if !(stmts.iter())
                    .any(|stmt| matches!(stmt, Stmt::Local(local) if hides(&local.pat)))
                    && let Some(Stmt::Expr(last, _)) =
                        stmts.iter_mut().rfind(|stmt| self.is_named(variable, &[stmt]))
                {
                    self.complete_moves(last, variable, rescue);
                }
            }
            _ => {}
        }
    }

    /// An `async` block is scanned for what it captures, whichever way it goes and waits.
    fn is_named(&mut self, variable: VariableId, stmts: &[&Stmt]) -> bool {
        let block = parse_quote!(async { #(#stmts)* });
        self.last_uses(&block, &[]).contains_key(&variable)
    }

    fn maybe_moved(&mut self, expr: &Expr, variables: &[VariableId]) -> Vec<VariableId> {
        (self.last_uses(expr, variables).into_iter())
            .filter(|(variable, uses)| {
                variables.contains(variable) && uses.len() > 1 && uses.contains(&Use::Moved)
            })
            .map(|(variable, _)| variable)
            .collect()
    }

    /// The last uses on the paths that reach the end of `expr`.
    fn last_uses(
        &mut self,
        expr: &Expr,
        variables: &[VariableId],
    ) -> BTreeMap<VariableId, Vec<Use>> {
        // The real scan reports any errors.
        let error = self.names.error.take();
        let effect = scan(&mut self.names, |scanner| scanner.value(&mut expr.clone()));
        self.names.error = error;

        let whole = |&variable| (variable, Holding::after(Use::Borrowed));
        let mut tracker = Tracker::default();
        tracker.now = Some(variables.iter().map(whole).collect());
        tracker.run(&effect);
        (tracker.now.into_iter().flatten())
            .filter_map(|(variable, holding)| match holding {
                Holding::Value(uses) => Some((variable, uses.into_iter().collect())),
                Holding::Parked(_) => None,
            })
            .collect()
    }
}
