//! `freeze`: a value stays as it is stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, PolicyCheck, RuleFinding, each_entry};
use crate::{
    cel::{
        self,
        exact::{Entry, Exact, Reader},
        expression::Builder,
    },
    guard::{Action, Problem, predicate::operator::parse_path},
    path::Path,
    status::{Facts, write::Change},
};

/// Violated when the value is added, changed or removed in a way that allow does not list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Freeze {
    /// The value, as a JSON Pointer such as /status/templateHash.
    #[schemars(length(max = 1024))]
    path: String,
    /// Which of Add, Change and Remove are allowed. By default, none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3), extend("x-kubernetes-list-type" = "set"))]
    allow: Vec<ChangeKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum ChangeKind {
    Add,
    Change,
    Remove,
}

impl Freeze {
    pub(super) fn compile(&self) -> Compiled {
        if [ChangeKind::Add, ChangeKind::Change, ChangeKind::Remove].iter().all(|edit| self.allow.contains(edit)) {
            return Err(Problem::new("allow", "with all three the rule can never be violated: remove one"));
        }
        Ok(Box::new(FreezeCheck { path: parse_path("path", &self.path)?, allow: self.allow.clone() }))
    }
}

#[derive(Debug)]
struct FreezeCheck {
    path: Path,
    allow: Vec<ChangeKind>,
}

impl Check for FreezeCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<RuleFinding<'_>> {
        each_entry(&self.path, change, |found| {
            let (edit, verb) = match (found.value.old, found.value.new) {
                (None, _) => (ChangeKind::Add, "added"),
                (_, None) => (ChangeKind::Remove, "removed"),
                _ => (ChangeKind::Change, "changed"),
            };
            (found.value.changed() && !self.allow.contains(&edit))
                .then(|| format!("this value may not be {verb} now. Read the object again, and keep what is stored."))
        })
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        let edits = [
            (ChangeKind::Add, "o == null"),
            (ChangeKind::Change, "o != null && n != null"),
            (ChangeKind::Remove, "n == null"),
        ];
        let forbidden = edits.into_iter().filter(|(edit, _)| !self.allow.contains(edit)).map(|(_, cel)| cel.to_owned());
        builder.any_entry(&self.path, &cel::any(forbidden))
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Ok(self)
    }

    fn paths(&self) -> &[Path] {
        std::slice::from_ref(&self.path)
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Deny, Action::Drop, Action::Repair]
    }
}

impl PolicyCheck for FreezeCheck {
    fn fails(&self, reader: &Reader<'_>, Entry { value, .. }: &Entry) -> Exact {
        let old = &value.old;
        let new = &value.new;
        let forbidden = [ChangeKind::Add, ChangeKind::Change, ChangeKind::Remove].into_iter();
        let edits = forbidden.filter(|edit| !self.allow.contains(edit)).map(|edit| match edit {
            ChangeKind::Add => Ok(format!("{old} == null && {new} != null")),
            ChangeKind::Change => Ok(format!("{old} != null && {new} != null && {}", reader.changed(value)?)),
            ChangeKind::Remove => Ok(format!("{old} != null && {new} == null")),
        });
        Ok(cel::any(edits.collect::<Result<Vec<_>, String>>()?))
    }

    fn advice(&self) -> String {
        "this value may not change like that now. Read the object again, and keep what is stored.".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use crate::status::testing::assert_rows;

    #[test]
    fn only_the_allowed_edits_pass() {
        assert_rows(
            "freeze: {path: /status/v}",
            &[
                ("null", "1", true),
                ("1", "2", true),
                ("1", "null", true),
                ("1", "1.0", false),
                ("1024Mi", "1Gi", false),
            ],
        );
        assert_rows(
            "freeze: {path: /status/v, allow: [Add, Remove]}",
            &[("null", "1", false), ("1", "2", true), ("1", "null", false)],
        );
    }
}
