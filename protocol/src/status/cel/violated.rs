//! Exact CEL for whether a write violates a rule. It is the counterpart, for an admission policy, of the judge.

use crate::{
    WriteScope,
    cel::{
        self,
        exact::{Entry, Exact, Reader, TooLong, Visit},
    },
    guard::Action,
    path::{Path, Schema},
    status::{guard::Rule, rules::check::Scope},
};

/// The time that CEL takes for a loop grows faster than its cost. A walk over this many keys takes about a second.
const LONGEST_LOOP: u64 = 5000;

/// CEL for whether an update violates a rule. It runs to its end on every object that the schemas allow.
pub(crate) struct Violated {
    pub(crate) expression: String,
    /// The most that the API server charges for it.
    pub(crate) cost: u64,
}

impl Rule {
    /// Builds the rule's expression, or says what would make it exportable. `mutating` is what the write can change, if
    /// the expression is for a mutating policy.
    pub(crate) fn violated(&self, mutating: Option<WriteScope>, schemas: &[&Schema]) -> Result<Violated, String> {
        let within = |reach| -> Result<_, String> {
            let reader = Reader::new(mutating, schemas, reach);
            let expression = self.violated_in_cel(&reader)?;
            Ok(reader.cost(&expression).map(|cost| (Violated { expression, cost }, reader.into_too_long())))
        };
        let reaches: Vec<_> = (1..=LONGEST_LOOP).collect();
        let affordable = reaches.partition_point(|reach| matches!(within(*reach), Ok(Some(_))));
        let reach = reaches[affordable.saturating_sub(1)];
        let Some((violated, too_long)) = within(reach)? else {
            return Err(
                "its expression is too large for CEL: use fewer predicates, values or steps in a path".to_owned()
            );
        };
        if too_long.is_empty() {
            return Ok(violated);
        }
        let bound = |TooLong { path, keyword }| format!("{path} a {keyword} of at most {reach}");
        Err(format!(
            "the schema allows more entries than a policy can judge within CEL's cost budget. In the CRD, give {}. Or \
             enforce this rule with the webhook",
            too_long.into_iter().map(bound).collect::<Vec<_>>().join(", and ")
        ))
    }

    /// CEL for whether an update violates the rule.
    fn violated_in_cel(&self, reader: &Reader<'_>) -> Exact {
        let check = self.check.as_policy()?;
        if self.action == Action::Repair {
            return Err("a policy cannot repair, because it cannot give a field back to its owner in managedFields. \
                        Use action: Deny"
                .to_owned());
        }
        let path = self.check.paths().first();
        let whole_write = Entry::default();
        let at_entry = |entry: &Entry| {
            let was_broken = match check.failed_before_write(reader, entry)? {
                Some(failed) => cel::all([failed, self.applies_in_cel(reader, path, &entry.without_change())?]),
                None => cel::NEVER.to_owned(),
            };
            Ok(cel::all([
                check.fails(reader, entry)?,
                self.applies_in_cel(reader, path, entry)?,
                cel::not(&was_broken),
            ]))
        };
        let Some(path) = path else { return at_entry(&whole_write) };
        let tests_state = self.check.scope() == Scope::State;
        let visit = Visit { removed: path.ends_at_wildcard(), unchanged: tests_state };
        let violated = reader.any_entry(path, (&whole_write, 0), visit, &at_entry)?;
        if !tests_state {
            return Ok(violated);
        }
        let touched = self.triggers().into_iter().map(|path| changed(reader, path)).collect::<Result<Vec<_>, _>>()?;
        Ok(cel::all([cel::any(touched), violated]))
    }

    /// CEL for whether `when` and `unless` let the rule apply to an entry of `path`.
    fn applies_in_cel(&self, reader: &Reader<'_>, path: Option<&Path>, entry: &Entry) -> Exact {
        let when = self.when.iter().map(|it| it.holds_in_cel(reader, path, entry));
        let unless = self.unless.iter().map(|it| Ok(cel::not(&it.holds_in_cel(reader, path, entry)?)));
        Ok(cel::all(when.chain(unless).collect::<Result<Vec<_>, _>>()?))
    }
}

/// Whether an entry of `path` came or went, or the value of one changed.
fn changed(reader: &Reader<'_>, path: &Path) -> Exact {
    reader.any_entry(path, (&Entry::default(), 0), Visit { removed: true, unchanged: false }, &|entry| {
        let came_or_went = entry.matched_after(0).map(|it| format!("{} == null || {} == null", it.old, it.new));
        Ok(cel::any(came_or_went.into_iter().chain([reader.differ(&entry.value)?])))
    })
}
