//! `monotonic`: a counter or a time never goes back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, PolicyCheck, REREAD, RuleFinding, each_entry};
use crate::{
    cel::{
        self, comparison,
        exact::{Entry, Exact, Reader},
        expression::Builder,
    },
    guard::predicate::operator::parse_path,
    json,
    path::Path,
    status::{Facts, write::Change},
};

/// Violated when a number, a quantity or an RFC 3339 time falls. A numeric string is a number, a positive number that disappears
/// has fallen, and anything else is skipped.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Monotonic {
    /// The value, as a JSON Pointer such as /status/processed.
    #[schemars(length(max = 1024))]
    path: String,
}

impl Monotonic {
    pub(super) fn compile(&self) -> Compiled {
        Ok(Box::new(MonotonicCheck(parse_path("path", &self.path)?)))
    }
}

#[derive(Debug)]
struct MonotonicCheck(Path);

impl Check for MonotonicCheck {
    fn findings(&self, change: Change<'_>, _: &Facts) -> Vec<RuleFinding<'_>> {
        each_entry(&self.0, change, |found| json::decreased(found.value.old, found.value.new).then(|| self.advice()))
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        // Times in the one form that Kubernetes writes are in order exactly when their texts are.
        let utc = |v| format!(r#"type({v}) == string && size({v}) == 20 && {v}.matches("^....-..-..T..:..:..Z$")"#);
        let ordered = format!("type(o) == int && type(n) == int || {} && {}", utc("o"), utc("n"));
        builder.any_entry(&self.0, &format!("o != null && !(({ordered}) && o <= n)"))
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Ok(self)
    }

    fn paths(&self) -> &[Path] {
        std::slice::from_ref(&self.0)
    }
}

impl PolicyCheck for MonotonicCheck {
    fn fails(&self, _: &Reader<'_>, Entry { value, .. }: &Entry) -> Exact {
        Ok(cel::all([value.differs(), comparison::decreased(&value.old, &value.new)]))
    }

    fn advice(&self) -> String {
        format!("this value may not go back. {REREAD}")
    }
}

#[cfg(test)]
mod tests {
    use crate::status::testing::assert_rows;

    #[test]
    fn numbers_and_times_only_rise() {
        assert_rows(
            "monotonic: {path: /status/v}",
            &[
                ("2", "1", true),
                ("2", "null", true),
                ("'2026-03-01T10:00:09Z'", "'2026-03-01T10:00:01Z'", true),
                ("'9'", "'10'", false),
                ("'1.9'", "'1.10'", false),
                ("null", "-1", false),
                ("b", "a", false),
            ],
        );
    }
}
