//! Data flow over effects: where segments begin, what is needed later, what is left so far.

use std::collections::{BTreeMap, BTreeSet};

use crate::ir::{Block, Effect, Kind, Label, PointId, Use, VariableId};

/// Why a segment begins at a statement. A segment is code that runs straight
/// through, with no entry but its first statement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Start,
    AfterWait,
    LoopHead,
    /// Several segments reach it.
    Join,
}

/// The variables that some path from a point goes on to use.
#[derive(Clone, Default, PartialEq)]
pub struct Needs {
    /// Those whose present value is used.
    pub read: BTreeSet<VariableId>,
    /// Those that are used or assigned.
    pub named: BTreeSet<VariableId>,
}

pub struct Plan {
    /// The entries that can be reached.
    pub entries: BTreeMap<PointId, Entry>,
    pub needs: BTreeMap<PointId, Needs>,
    /// The variables that some path gives a value.
    pub assigned: BTreeSet<VariableId>,
}

pub fn plan(root: &Block) -> Plan {
    let mut forced = BTreeMap::from([(root.stmts[0].point, Entry::Start)]);
    let effect = whole_effect(root, &mut forced);

    let mut segments = Segments { forced, ..Segments::default() };
    segments.run(&effect, BTreeSet::from([PointId::MAX]));

    let mut liveness = Liveness::default();
    liveness.before(&effect, Needs::default());
    Plan { entries: segments.entries, needs: liveness.points, assigned: segments.assigned }
}

fn whole_effect(block: &Block, forced: &mut BTreeMap<PointId, Entry>) -> Effect {
    let mut all = vec![Effect::bind(&block.bound)];
    for (index, stmt) in block.stmts.iter().enumerate() {
        if !stmt.repeatable {
            all.push(Effect::Point(stmt.point));
        }
        all.push(stmt.effect.clone());
        match &stmt.kind {
            Kind::Plain(_) | Kind::Deferred(_) => {}
            Kind::Scope(label, body) => {
                all.push(Effect::Scope(*label, whole_effect(body, forced).into()));
            }
            Kind::Loop { exit, next, body } => {
                forced.insert(body.stmts[0].point, Entry::LoopHead);
                all.push(whole_effect(body, forced).looped(*exit, *next));
            }
            Kind::Branch(_, arms) => {
                let arms = arms.iter().map(|arm| {
                    Effect::Sequence(vec![arm.effect.clone(), whole_effect(&arm.body, forced)])
                });
                all.push(Effect::OneOf(arms.collect()));
            }
            Kind::Wait(_) => {
                forced.insert(block.stmts[index + 1].point, Entry::AfterWait);
            }
        }
    }
    Effect::Sequence(all)
}

/// Follows which segments reach each point.
#[derive(Default)]
struct Segments {
    assigned: BTreeSet<VariableId>,
    forced: BTreeMap<PointId, Entry>,
    entries: BTreeMap<PointId, Entry>,
    breaks: BTreeMap<Label, BTreeSet<PointId>>,
}

impl Segments {
    fn run(&mut self, effect: &Effect, mut from: BTreeSet<PointId>) -> BTreeSet<PointId> {
        match effect {
            _ if from.is_empty() => {}
            Effect::Point(point) => {
                let join = (from.len() > 1).then_some(Entry::Join);
                if let Some(entry) = self.forced.get(point).copied().or(join) {
                    self.entries.insert(*point, entry);
                    from = BTreeSet::from([*point]);
                }
            }
            Effect::Sequence(all) => return all.iter().fold(from, |from, e| self.run(e, from)),
            Effect::OneOf(all) => {
                return all.iter().flat_map(|e| self.run(e, from.clone())).collect();
            }
            Effect::Scope(label, inner) => {
                from = self.run(inner, from);
                from.extend(self.breaks.remove(label).unwrap_or_default());
            }
            // A loop with waits begins a segment, so a second turn would find nothing new.
            Effect::Repeat(inner) => {
                self.run(inner, from);
                return BTreeSet::new();
            }
            Effect::Break(label) => self.breaks.entry(*label).or_default().append(&mut from),
            Effect::Stop => from.clear(),
            Effect::Assign(variable) => drop(self.assigned.insert(*variable)),
            Effect::Use(..) | Effect::Mention(_) | Effect::Declare(_) => {}
        }
        from
    }
}

#[derive(Default)]
struct Liveness {
    points: BTreeMap<PointId, Needs>,
    after_scope: BTreeMap<Label, Needs>,
}

impl Liveness {
    fn before(&mut self, effect: &Effect, mut needs: Needs) -> Needs {
        match effect {
            Effect::Use(variable, _) => {
                needs.read.insert(*variable);
                needs.named.insert(*variable);
            }
            Effect::Assign(variable) => {
                needs.read.remove(variable);
                needs.named.insert(*variable);
            }
            Effect::Mention(variable) => drop(needs.named.insert(*variable)),
            Effect::Declare(variable) => {
                needs.read.remove(variable);
                needs.named.remove(variable);
            }
            Effect::Sequence(all) => {
                return all.iter().rfold(needs, |needs, e| self.before(e, needs));
            }
            Effect::OneOf(all) => {
                let mut any = Needs::default();
                for effect in all {
                    let one = self.before(effect, needs.clone());
                    any.read.extend(one.read);
                    any.named.extend(one.named);
                }
                return any;
            }
            Effect::Scope(label, inner) => {
                self.after_scope.insert(*label, needs.clone());
                return self.before(inner, needs);
            }
            // The first pass finds all that the head needs; the second tells the points inside.
            Effect::Repeat(inner) => {
                let head = self.before(inner, Needs::default());
                return self.before(inner, head);
            }
            Effect::Break(label) => return self.after_scope[label].clone(),
            Effect::Stop => return Needs::default(),
            Effect::Point(point) => {
                self.points.insert(*point, needs.clone());
            }
        }
        needs
    }
}

/// What a variable holds at some point of a segment.
#[derive(Clone, PartialEq, Eq)]
pub enum Holding {
    /// Its value, less what its last use took. There is a use for each path that leads here.
    Value(BTreeSet<Use>),
    /// It is never named again, and was set aside for its destructor at this entry.
    Parked(PointId),
}

impl Holding {
    pub fn after(last: Use) -> Self {
        Self::Value(BTreeSet::from([last]))
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::after(Use::Moved)
    }
}

/// What each variable holds, or `None` at a point that cannot be reached.
pub type Holdings = Option<BTreeMap<VariableId, Holding>>;

pub fn merge(into: &mut Holdings, other: Holdings) {
    let Some(other) = other else { return };
    let into = into.get_or_insert_default();
    for (variable, holding) in other {
        match (into.get_mut(&variable), holding) {
            (Some(Holding::Value(uses)), Holding::Value(more)) => uses.extend(more),
            (_, holding) => drop(into.insert(variable, holding)),
        }
    }
}

/// Follows what the variables hold through one segment.
#[derive(Default)]
pub struct Tracker {
    pub now: Holdings,
    breaks: BTreeMap<Label, Holdings>,
}

impl Tracker {
    pub fn run(&mut self, effect: &Effect) {
        let Some(now) = &mut self.now else { return };
        match effect {
            Effect::Use(variable, how) => drop(now.insert(*variable, Holding::after(*how))),
            Effect::Assign(variable) => drop(now.insert(*variable, Holding::after(Use::Borrowed))),
            Effect::Declare(variable) => drop(now.insert(*variable, Holding::after(Use::Moved))),
            Effect::Sequence(all) => all.iter().for_each(|effect| self.run(effect)),
            Effect::OneOf(all) => {
                let (before, mut after) = (self.now.take(), None);
                for effect in all {
                    self.now.clone_from(&before);
                    self.run(effect);
                    merge(&mut after, self.now.take());
                }
                self.now = after;
            }
            Effect::Scope(label, inner) => {
                self.run(inner);
                self.leave(*label);
            }
            // Only the last use counts, so a third turn would find nothing new.
            Effect::Repeat(inner) => {
                self.run(inner);
                self.run(inner);
                self.now = None;
            }
            Effect::Break(label) => merge(self.breaks.entry(*label).or_default(), self.now.take()),
            Effect::Stop => self.now = None,
            Effect::Mention(_) | Effect::Point(_) => {}
        }
    }

    /// Reaches the end of a scope, where the paths that broke out of it arrive too.
    pub fn leave(&mut self, label: Label) {
        merge(&mut self.now, self.breaks.remove(&label).flatten());
    }
}
