//! `when` and `unless` of a ChildGuard. They are a StatusGuard's, with the owner in the place of the stored object.

use serde_json::Value;

use super::spec::{ChildPredicate, Of};
use crate::{
    User,
    guard::{
        Problem,
        predicate::{
            Predicate, PredicateSpec,
            operator::{Operand, Operator, Side, ValueFrom},
        },
    },
    path::{Path, Sides},
};

pub(super) const CHILD: Side = Side::New;
pub(super) const OWNER: Side = Side::Old;

#[derive(Clone, Debug)]
pub(super) struct Predicates {
    when: Vec<Predicate>,
    unless: Vec<Predicate>,
}

impl Predicates {
    pub(super) fn compile(when: &[ChildPredicate], unless: &[ChildPredicate]) -> Result<Self, Problem> {
        let each = |field, specs| Problem::compile_each(field, specs, compile).collect::<Result<_, _>>();
        Ok(Self { when: each("when", when)?, unless: each("unless", unless)? })
    }

    /// The paths that are read in the child, or in the owner.
    pub(super) fn paths(&self, side: Side) -> impl Iterator<Item = &Path> {
        self.when.iter().chain(&self.unless).flat_map(move |predicate| paths(predicate, side))
    }

    /// Whether the rule may apply, going by the predicates that need no owner.
    pub(super) fn may_hold(&self, user: &User, child: &Value) -> bool {
        self.evaluate(user, Sides { old: None, new: Some(child) }, |predicate| paths(predicate, OWNER).next().is_none())
    }

    /// Whether the rule applies. If there is no `owner`, each of its values is missing.
    pub(super) fn hold(&self, user: &User, child: &Value, owner: Option<&Value>) -> bool {
        self.evaluate(user, Sides { old: owner, new: Some(child) }, |_| true)
    }

    /// The predicates that share the wildcards of the first such path in `when` must all be met by one entry. That is
    /// how a rule finds the child's own item in a list of the owner's.
    fn evaluate(&self, user: &User, objects: Sides<'_>, included: impl Fn(&&Predicate) -> bool + Copy) -> bool {
        let mut subjects = self.when.iter().filter(included).filter_map(|predicate| Some(&predicate.test()?.subject));
        let first = subjects.find(|subject| subject.path.wildcards() > 0);
        let [when, unless] = [&self.when, &self.unless].map(|predicates| {
            let matching = |predicate: &Predicate| {
                let side = predicate.test().map(|test| test.subject.side);
                let shared = first.filter(|first| Some(first.side) == side).map(|first| &first.path);
                predicate.matching_entries(shared, objects, user)
            };
            predicates.iter().filter(included).map(matching).collect::<Vec<_>>()
        });
        let holds_at =
            |entry: &[_]| when.iter().all(|it| it.contains(entry)) && !unless.iter().any(|it| it.contains(entry));
        let Some(Operand { path, .. }) = first else { return holds_at(&[]) };
        let mut holds = false;
        path.walk(objects, |found| holds = holds || holds_at(found.entry));
        holds
    }
}

fn paths(predicate: &Predicate, side: Side) -> impl Iterator<Item = &Path> {
    let operands = predicate.test().into_iter().flat_map(|test| [&test.subject].into_iter().chain(&test.value_from));
    operands.filter(move |operand| operand.side == side).map(|operand| &operand.path)
}

fn compile(spec: &ChildPredicate) -> Result<Predicate, Problem> {
    if let Some(operator @ (Operator::Changed | Operator::Unchanged | Operator::Increased | Operator::Behind)) =
        spec.operator
    {
        let fix = format!("{operator:?} tests an update, and a ChildGuard judges none: use In, Exists or a comparison");
        return Err(Problem::new("operator", fix));
    }
    let side = |of: Option<Of>| of.map(|of| if of == Of::Owner { OWNER } else { CHILD });
    let ChildPredicate { users, groups, path, operator, values, of, value_from } = spec.clone();
    let value_from = value_from.map(|from| ValueFrom { path: from.path, of: side(from.of) });
    Predicate::compile(&PredicateSpec { users, groups, path, operator, values, of: side(of), value_from })
}
