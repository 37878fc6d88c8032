//! `when` and `unless` of a ChildGuard. They are a StatusGuard's, each on two of the child, the stored child and the owner.

use serde_json::Value;

use super::spec::{ChildPredicate, Of};
use crate::{
    User,
    guard::{
        Problem,
        predicate::{
            MatchingEntries, Predicate, PredicateSpec,
            operator::{Operand, Operator, Side, ValueFrom},
        },
    },
    path::{Path, Sides},
};

/// The resource whose objects a path is read in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Child,
    Owner,
}

/// What predicates read. Each value of an object that is `None` is missing.
#[derive(Clone, Copy)]
pub(super) struct Objects<'a> {
    pub(super) child: &'a Value,
    pub(super) old: Option<&'a Value>,
    pub(super) owner: Option<&'a Value>,
}

#[derive(Clone, Debug)]
pub(super) struct Predicates {
    when: Vec<Placed>,
    unless: Vec<Placed>,
}

/// A predicate, and the objects that stand for its two sides.
#[derive(Clone, Debug)]
struct Placed {
    predicate: Predicate,
    old: Of,
    new: Of,
}

impl Predicates {
    pub(super) fn compile(
        when: &[ChildPredicate],
        unless: &[ChildPredicate],
        judges_updates: bool,
    ) -> Result<Self, Problem> {
        let compile = |spec: &ChildPredicate| Placed::compile(spec, judges_updates);
        let each = |field, specs| Problem::compile_each(field, specs, compile).collect::<Result<_, _>>();
        Ok(Self { when: each("when", when)?, unless: each("unless", unless)? })
    }

    /// The paths that are read in the child, or in the owner.
    pub(super) fn paths(&self, role: Role) -> impl Iterator<Item = &Path> {
        self.when.iter().chain(&self.unless).flat_map(move |placed| placed.paths(role))
    }

    /// Whether the rule may apply, going by the predicates that need no owner.
    ///
    /// One that reads the owner may choose the entry at which the others are judged. So beside it, no wildcard counts.
    pub(super) fn may_hold(&self, user: &User, objects: Objects<'_>) -> bool {
        let is_plain = |placed: &Placed| {
            placed.paths(Role::Owner).next().is_none() && placed.paths(Role::Child).all(|path| path.wildcards() == 0)
        };
        let reads_owner = self.paths(Role::Owner).next().is_some();
        self.evaluate(user, objects, |placed| !reads_owner || is_plain(placed))
    }

    /// Whether the rule applies.
    pub(super) fn hold(&self, user: &User, objects: Objects<'_>) -> bool {
        self.evaluate(user, objects, |_| true)
    }

    /// The predicates that share the wildcards of the first such path in `when` must all be met by one entry. That is
    /// how a rule finds the child's own item in a list of the owner's.
    fn evaluate(&self, user: &User, objects: Objects<'_>, included: impl Fn(&&Placed) -> bool + Copy) -> bool {
        let mut subjects = self.when.iter().filter(included).filter_map(Placed::subject);
        let first = subjects.find(|(_, path)| path.wildcards() > 0);
        let matching = |placed: &Placed| {
            let own_role = placed.subject().map(|(role, _)| role);
            let shared = first.and_then(|(role, path)| (Some(role) == own_role).then_some(path));
            placed.predicate.matching_entries(shared, placed.sides(objects), user)
        };
        let when: Vec<MatchingEntries> = self.when.iter().filter(included).map(matching).collect();
        let unless: Vec<MatchingEntries> = self.unless.iter().filter(included).map(matching).collect();
        let holds_at =
            |entry: &[_]| when.iter().all(|it| it.contains(entry)) && !unless.iter().any(|it| it.contains(entry));
        let Some((role, path)) = first else { return holds_at(&[]) };
        let entries = match role {
            Role::Child => Sides { old: objects.old, new: Some(objects.child) },
            Role::Owner => Sides { old: None, new: objects.owner },
        };
        let mut holds = false;
        path.walk(entries, |found| holds = holds || holds_at(found.entry));
        holds
    }
}

impl Placed {
    fn compile(spec: &ChildPredicate, judges_updates: bool) -> Result<Self, Problem> {
        const FIX: &str = "write forbid: {operations: [Update]}";
        match spec.operator {
            Some(Operator::Behind) => {
                return Err(Problem::new("operator", "Behind is for a StatusGuard: use LessThan"));
            }
            Some(operator @ (Operator::Changed | Operator::Unchanged | Operator::Increased)) if !judges_updates => {
                let why =
                    format!("{operator:?} tests an update, and this rule judges none: {FIX}, or use In or Exists");
                return Err(Problem::new("operator", why));
            }
            _ => {}
        }
        let read = [spec.of, spec.value_from.as_ref().and_then(|from| from.of)];
        let reads = |of| read.contains(&Some(of));
        if reads(Of::Old) && !judges_updates {
            let field = if spec.of == Some(Of::Old) { "of" } else { "valueFrom.of" };
            return Err(Problem::new(field, format!("only an update has an Old child: {FIX}, or use Child")));
        }
        let (old, new) = match (reads(Of::Owner), reads(Of::Old)) {
            (true, true) => (Of::Old, Of::Owner),
            (true, false) => (Of::Owner, Of::Child),
            (false, _) => (Of::Old, Of::Child),
        };
        let side = |of: Option<Of>| of.map(|of| if of == old { Side::Old } else { Side::New });
        let ChildPredicate { users, groups, path, operator, values, of, value_from } = spec.clone();
        let value_from = value_from.map(|from| ValueFrom { path: from.path, of: side(from.of) });
        let spec = PredicateSpec { users, groups, path, operator, values, of: side(of), value_from };
        Ok(Self { predicate: Predicate::compile(&spec)?, old, new })
    }

    fn sides<'a>(&self, objects: Objects<'a>) -> Sides<'a> {
        let object = |of| match of {
            Of::Child => Some(objects.child),
            Of::Old => objects.old,
            Of::Owner => objects.owner,
        };
        Sides { old: object(self.old), new: object(self.new) }
    }

    fn locate<'a>(&self, operand: &'a Operand) -> (Role, &'a Path) {
        let of = if operand.side == Side::Old { self.old } else { self.new };
        (if of == Of::Owner { Role::Owner } else { Role::Child }, &operand.path)
    }

    fn subject(&self) -> Option<(Role, &Path)> {
        Some(self.locate(&self.predicate.test()?.subject))
    }

    fn paths(&self, role: Role) -> impl Iterator<Item = &Path> {
        let compared = self.predicate.test().and_then(|test| test.value_from.as_ref()).map(|from| self.locate(from));
        self.subject().into_iter().chain(compared).filter(move |(own, _)| *own == role).map(|(_, path)| path)
    }
}
