//! The code of each segment.
//!
//! A segment reopens the scopes around its first statement, declares their
//! variables again, and runs until it waits, returns or reaches another segment.

use std::collections::BTreeMap;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Lifetime;

use super::checks::{self, Check};
use super::slots::{Slot, field, hidden};
use super::{Locals, state};
use crate::flow::{self, Entry, Holding, Plan, Tracker};
use crate::function::Interface;
use crate::ir::{self, Arm, Block, Body, Effect, Head, Kind, PointId, Stmt, VariableId, Wait};
use crate::syntax::generated;

pub struct Segment<'a> {
    pub point: PointId,
    pub entry: Entry,
    /// The wait that it follows.
    pub wait: Option<&'a Wait>,
    /// The variables in scope, in order of declaration.
    pub slots: Vec<(VariableId, Slot)>,
    pub code: TokenStream,
    pub checks: Vec<Check>,
    /// The blocks around its first statement, outermost first, each with the statement it is in.
    path: Vec<(&'a Block, usize)>,
}

impl Segment<'_> {
    /// The variables that it is given, in the order in which they are dropped.
    pub fn stored(&self) -> impl Iterator<Item = (VariableId, &Slot)> {
        let stored = self.slots.iter().rev().filter(|(_, slot)| slot.is_stored());
        stored.map(|(variable, slot)| (*variable, slot))
    }

    /// Its fields, each followed by a comma.
    pub fn fields(&self) -> TokenStream {
        let fields = self.stored().map(|(variable, _)| field(variable));
        quote!(#(#fields,)*)
    }

    /// All that it is given, as a tuple or a pattern.
    pub fn arguments(&self) -> TokenStream {
        let (fields, answer) = (self.fields(), self.wait.map(|_| ir::answer()));
        quote!((#fields #answer))
    }

    /// The label of the block that ends where it begins.
    pub fn label(&self) -> Lifetime {
        Lifetime::new(&format!("'__segment{}", self.point), Span::mixed_site())
    }
}

/// The body's segments in source order, which is also the order in which types can be inferred.
pub fn segments<'a>(interface: &Interface, body: &'a Body) -> Vec<Segment<'a>> {
    let plan = flow::plan(&body.root);
    let mut segments = Vec::new();
    find(&body.root, &plan, &mut Vec::new(), &mut segments);
    let mut writer = Writer {
        interface,
        body,
        plan,
        segments,
        current: 0,
        tracker: Tracker::default(),
        arrivals: BTreeMap::new(),
    };
    // A jump's code depends on its target's slots, and those on every jump to it.
    // So a first pass only gathers what the jumps carry.
    for index in 0..writer.segments.len() {
        writer.choose_slots(index);
        writer.segment(index);
    }
    for index in 0..writer.segments.len() {
        writer.segments[index].code = writer.segment(index);
    }
    writer.segments
}

fn find<'a>(
    block: &'a Block,
    plan: &Plan,
    path: &mut Vec<(&'a Block, usize)>,
    segments: &mut Vec<Segment<'a>>,
) {
    let mut wait = None;
    for (index, stmt) in block.stmts.iter().enumerate() {
        path.push((block, index));
        let after = wait.take();
        if let Some(&entry) = plan.entries.get(&stmt.point) {
            segments.push(Segment {
                point: stmt.point,
                entry,
                wait: after,
                slots: Vec::new(),
                code: TokenStream::new(),
                checks: Vec::new(),
                path: path.clone(),
            });
        }
        match &stmt.kind {
            Kind::Plain(_) | Kind::Deferred(_) => {}
            Kind::Scope(_, body) | Kind::Loop { body, .. } => find(body, plan, path, segments),
            Kind::Branch(_, arms) => {
                (arms.iter()).for_each(|arm| find(&arm.body, plan, path, segments));
            }
            Kind::Wait(next) => wait = Some(next),
        }
        path.pop();
    }
}

/// The variables of a block that are in scope before its statement `index`.
fn declared(block: &Block, index: usize) -> impl Iterator<Item = VariableId> {
    let lets = block.stmts[..index].iter().flat_map(|stmt| &stmt.declares);
    block.bound.iter().chain(lets).copied()
}

struct Writer<'a, 'i> {
    interface: &'i Interface,
    body: &'a Body,
    plan: Plan,
    segments: Vec<Segment<'a>>,
    current: usize,
    tracker: Tracker,
    /// What the variables hold at each jump to a segment.
    arrivals: BTreeMap<PointId, Vec<BTreeMap<VariableId, Holding>>>,
}

impl Writer<'_, '_> {
    fn choose_slots(&mut self, index: usize) {
        let segment = &mut self.segments[index];
        let arrivals = self.arrivals.remove(&segment.point).unwrap_or_default();
        let needs = &self.plan.needs[&segment.point];
        let scope = (segment.path.iter()).flat_map(|&(block, index)| declared(block, index));
        let slot = |variable| {
            let paths: Vec<_> = arrivals.iter().map(|all| &all[&variable]).collect();
            (variable, Slot::choose(variable, segment.point, needs, &paths))
        };
        segment.slots = scope.map(slot).collect();
    }

    fn segment(&mut self, index: usize) -> TokenStream {
        self.current = index;
        self.segments[index].checks.clear();
        let ties = self.check_raw_pointers();
        let segment = &self.segments[index];
        let holdings = (segment.slots.iter()).map(|(variable, slot)| (*variable, slot.holding()));
        self.tracker.now = Some(holdings.collect());
        let code = self.reopen(&segment.path.clone(), 0);
        let lent = Locals::new().context;
        let context = self.interface.context.iter();
        quote!(#(#[allow(unused)] let #context = &mut *#lent;)* #ties #code)
    }

    /// Checks the variables that no earlier segment was given.
    /// Without `unsafe`, nothing can follow a pointer.
    fn check_raw_pointers(&mut self) -> TokenStream {
        if !self.interface.has_unsafe {
            return TokenStream::new();
        }
        let values = |segment: &Segment<'_>| -> Vec<_> {
            let values = segment.stored().filter(|(_, slot)| matches!(slot, Slot::Value));
            values.map(|(variable, _)| variable).collect()
        };
        let earlier: Vec<_> = self.segments[..self.current].iter().flat_map(values).collect();
        let mut new = values(&self.segments[self.current]);
        // An argument cannot point to a local.
        new.retain(|variable| self.current > 0 && !earlier.contains(variable));
        let check = |id| self.check(checks::raw_pointer(id, &self.body.variables[id], &field(id)));
        new.into_iter().map(check).collect()
    }

    /// Keeps a check for the end of the body, and returns the part that belongs here.
    fn check(&mut self, check: Check) -> TokenStream {
        self.segments[self.current].checks.push_mut(check).tie.clone()
    }

    /// Writes the rest of each block in `path`. `slot` is the first that `path[0]` declares.
    fn reopen(&mut self, path: &[(&Block, usize)], slot: usize) -> TokenStream {
        let (block, index) = path[0];
        let slots = &self.segments[self.current].slots[slot..][..declared(block, index).count()];
        let mut code = block.items.clone();
        code.extend((slots.iter()).map(|(variable, slot)| self.body.unpack(*variable, slot)));
        if path.len() == 1 {
            code.extend(self.stmts(block, index, true));
            return code;
        }
        let inner = self.reopen(&path[1..], slot + slots.len());
        code.extend(match &block.stmts[index].kind {
            Kind::Scope(label, _) => self.labelled(*label, inner),
            Kind::Loop { exit, next, body } => {
                let mut turn = self.labelled(*next, inner);
                turn.extend(self.jump(body.stmts[0].point));
                self.labelled(*exit, turn)
            }
            _ => quote!({ #inner }),
        });
        code.extend(self.stmts(block, index + 1, false));
        code
    }

    fn labelled(&mut self, label: ir::Label, inner: TokenStream) -> TokenStream {
        self.tracker.leave(label);
        let label = label.lifetime();
        quote!(#label: { #inner })
    }

    fn block(&mut self, block: &Block) -> TokenStream {
        self.tracker.run(&Effect::bind(&block.bound));
        let aliases = (block.bound.iter()).map(|&variable| self.body.alias(variable));
        let (items, aliases) = (&block.items, quote!(#(#aliases)*));
        let stmts = self.stmts(block, 0, false);
        quote!(#items #aliases #stmts)
    }

    /// Writes statements from `first` on, for as long as they belong to this segment.
    fn stmts(&mut self, block: &Block, first: usize, begins_segment: bool) -> TokenStream {
        let mut code = TokenStream::new();
        for (index, stmt) in block.stmts.iter().enumerate().skip(first) {
            if self.tracker.now.is_none() {
                break;
            }
            if self.plan.entries.contains_key(&stmt.point) && !(begins_segment && index == first) {
                code.extend(self.jump(stmt.point));
                break;
            }
            self.tracker.run(&stmt.effect);
            code.extend(self.stmt(stmt, block.stmts.get(index + 1)));
            code.extend((stmt.declares.iter()).filter_map(|&variable| self.body.alias(variable)));
        }
        code
    }

    fn stmt(&mut self, stmt: &Stmt, following: Option<&Stmt>) -> TokenStream {
        match (&stmt.kind, &stmt.effect) {
            // The result of something that never ends would have no type.
            (_, Effect::Declare(variable)) if !self.plan.assigned.contains(variable) => {
                let name = &self.body.variables[*variable].name;
                quote!(let mut #name: ();)
            }
            (Kind::Plain(code), _) => code.clone(),
            (Kind::Deferred(operand), _) => self.check(checks::deref(stmt.point, operand)),
            (Kind::Scope(label, body), _) => {
                let inner = self.block(body);
                self.labelled(*label, inner)
            }
            (Kind::Loop { body, .. }, _) => self.jump(body.stmts[0].point),
            (Kind::Branch(head, arms), _) => self.branch(head, arms),
            (Kind::Wait(wait), _) => self.wait(wait, following.expect("takes the answer").point),
        }
    }

    fn branch(&mut self, head: &Head, arms: &[Arm]) -> TokenStream {
        let (before, mut after) = (self.tracker.now.take(), None);
        let mut bodies = Vec::new();
        for arm in arms {
            self.tracker.now.clone_from(&before);
            self.tracker.run(&arm.effect);
            bodies.push(self.block(&arm.body));
            flow::merge(&mut after, self.tracker.now.take());
        }
        self.tracker.now = after;
        let patterns = arms.iter().map(|arm| &arm.pattern);
        match (head, &bodies[..]) {
            (Head::If(test), [then, otherwise]) => quote!(if #test { #then } else { #otherwise }),
            (Head::LetElse(test), [_, otherwise]) => quote!(#test else { #otherwise };),
            (Head::Match(place), _) => quote!(match #place { #(#patterns => { #bodies })* }),
            _ => unreachable!("only a match has other than two arms"),
        }
    }

    /// Ends this path at the segment `point`. Returns its index, and code that packs its fields.
    fn arrive(&mut self, point: PointId) -> Option<(usize, TokenStream)> {
        let holdings = self.tracker.now.take()?;
        let index = (self.segments.iter()).position(|segment| segment.point == point)?;
        let pack = self.body.pack(&self.segments[index].slots, &holdings);
        self.arrivals.entry(point).or_default().push(holdings);
        Some((index, pack))
    }

    fn jump(&mut self, point: PointId) -> TokenStream {
        let Some((index, pack)) = self.arrive(point) else {
            return TokenStream::new();
        };
        let (arguments, label) = (self.segments[index].arguments(), self.segments[index].label());
        if index > self.current {
            return quote!(#pack break #label #arguments;);
        }
        let (Locals { jump, again, .. }, head) = (Locals::new(), hidden("Head", point));
        quote!(#pack #jump = __Jump::#head(#arguments); continue #again;)
    }

    fn wait(&mut self, wait: &Wait, point: PointId) -> TokenStream {
        let operand = &wait.operand;
        let Some((index, pack)) = self.arrive(point) else {
            return quote!(#operand;);
        };
        let segment = &self.segments[index];
        let (fields, arguments, label) = (segment.fields(), segment.arguments(), segment.label());
        let (Locals { frame, context, .. }, variant) = (Locals::new(), state::variant(segment));
        let (options, answer) = (&self.interface.options, ir::answer());
        let (yields, resume, span) = (&options.yields, &options.resume, generated(wait.span));
        if !wait.is_await {
            return quote_spanned! {span=>
                let yielded: #yields = #operand;
                #pack
                __coro::suspend(#frame, EndBorrowsBeforeAWait::#variant(#fields));
                return __Return(__coro::Step::Yield(yielded));
            };
        }
        let adapt = self.interface.context.as_ref().map(|_| {
            quote_spanned!(span=> let mut child = (&__coro::Child::of(&child, #context)).__adapt(child);)
        });
        quote_spanned! {span=>
            let mut child = #operand;
            #adapt
            let step = __coro::start::<_, #yields, #resume, _>(&mut child, #context);
            #pack
            match step {
                __coro::Step::Yield(yielded) => {
                    __coro::suspend(#frame, EndBorrowsBeforeAWait::#variant(child, #fields));
                    return __Return(__coro::Step::Yield(yielded));
                }
                __coro::Step::Done(#answer) => {
                    __coro::discard(child);
                    break #label #arguments;
                }
            }
        }
    }
}
