//! Exact CEL for whether a write violates a rule. It is the counterpart, for an admission policy, of the judge.

use super::{
    exact::{Entry, Exact, Reader, Visit},
    guard::Rule,
    rules::check::Scope,
};
use crate::{cel, guard::Action, path::Path};

impl Rule {
    /// CEL for whether an update violates the rule.
    pub(crate) fn violated_in_cel(&self, reader: &Reader<'_>) -> Exact {
        let check = self.check.as_policy()?;
        if self.action == Action::Repair {
            return Err("a policy cannot repair, because it cannot give a field back to its owner in managedFields. \
                        Use action: Deny"
                .to_owned());
        }
        let (path, whole_write) = (self.check.paths().first(), Entry::default());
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
