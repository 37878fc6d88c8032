//! What every rule implements, and what it reports.

use crate::{
    Reason,
    cel::{
        exact::{Entry, Exact, Reader},
        expression::Builder,
    },
    guard::{Action, Problem},
    job::newest::StaleJob,
    path::{Bindings, Match, Path, Sides, Token},
    status::{Facts, Need, write::Change},
};

/// The advice for a write that was made from a stale read.
pub(super) const REREAD: &str = "Read the object again, then decide anew.";

/// What a rule checks. Its predicates and its action are applied by the judge.
pub(crate) trait Check: std::fmt::Debug + Send + Sync {
    /// Finds what is wrong with the change, without regard to `when` and `unless`.
    fn findings(&self, change: Change<'_>, facts: &Facts) -> Vec<RuleFinding<'_>>;

    /// Builds CEL that is true for every write with a finding. `status_is_written` says that `object.status` is what would
    /// be stored, which is not so for a write to the main resource.
    fn prefilter(&self, builder: &mut Builder, status_is_written: bool) -> String;

    /// The rule as an admission policy can state it, or the reason why none can.
    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str>;

    /// The paths that the rule judges, and that a repair edits.
    fn paths(&self) -> &[Path];

    /// Only `quiet` has this: CEL for whether it may put back the stored value `o` in place of the new value `n`. Its
    /// findings count only in a write that changes nothing else.
    fn quiet_test(&self) -> Option<&str> {
        None
    }

    /// The paths that the rule reads for comparison, and never judges or repairs.
    fn compared_paths(&self) -> &[Path] {
        &[]
    }

    /// True if the rule decides whether a claiming write wins.
    fn judges_claims(&self) -> bool {
        false
    }

    /// The one value that satisfies the rule, as text. A repair sets it.
    fn required_text(&self) -> Option<&str> {
        None
    }

    /// The actions that the rule offers besides Warn, the default first.
    fn actions(&self) -> &'static [Action] {
        &[Action::Deny, Action::Drop]
    }

    /// Which changes can violate the rule.
    fn scope(&self) -> Scope {
        Scope::Change
    }

    /// True if the rule reads the metadata as the client sent it. Only the mutating phase sees that.
    fn reads_client_metadata(&self) -> bool {
        false
    }

    /// True if a create can violate the rule.
    fn judges_creates(&self) -> bool {
        false
    }

    /// Where the rule reads Jobs, if it does.
    fn reads_jobs(&self) -> Option<JobNamespace> {
        None
    }
}

/// The namespace of the Jobs that a rule reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JobNamespace {
    /// That of the object.
    Own,
    /// One that the rule names.
    Named,
}

/// A check that CEL can make exactly, so that `export` can put it in an admission policy.
pub(crate) trait PolicyCheck {
    /// CEL for whether one entry of the rule's path has a finding.
    fn fails(&self, reader: &Reader<'_>, entry: &Entry) -> Exact;

    /// CEL for whether the stored object has the same finding, if it can have one.
    fn failed_before_write(&self, _: &Reader<'_>, _: &Entry) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// Says what is wrong and what to do, in words that fit every finding.
    fn advice(&self) -> String;
}

/// Which changes can violate a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// A change to the rule's paths, or to the status if it has none.
    Change,
    /// A change to the rule's path or to what a predicate reads, since the rule tests the resulting value.
    State,
    /// Any change to the object.
    Object,
}

/// One result of a check.
pub(crate) enum RuleFinding<'a> {
    Failure(Failure<'a>),
    /// The check cannot decide without this live read.
    Unknown {
        need: Need,
        /// The entry that the read is for, as in a [`Failure`].
        path: Option<&'a Path>,
        entry: Bindings,
    },
}

impl RuleFinding<'_> {
    /// The write as a whole cannot be judged without `need`.
    pub(super) fn unknown(need: Need) -> Self {
        Self::Unknown { need, path: None, entry: Bindings::new() }
    }
}

/// One way in which a write fails a check. It becomes a violation if the predicates let the rule apply.
pub(crate) struct Failure<'a> {
    /// `None` if the failure is in the write as a whole. Then `subject` says what about it.
    pub(crate) path: Option<&'a Path>,
    pub(crate) entry: Bindings,
    pub(super) subject: String,
    /// The stored and the sent value, as JSON.
    pub(crate) values: Option<[Option<String>; 2]>,
    pub(crate) why: String,
    /// Whether discarding the status change would undo the failure.
    pub(crate) in_status: bool,
    /// Whether the stored object has the same failure.
    pub(crate) failed_before_write: bool,
    /// Set if the request is malformed or forbidden rather than stale. A retry cannot help, and a drop would hide it.
    pub(crate) reason: Option<Reason>,
    /// The Job to delete if the failure makes the write be refused.
    pub(crate) stale_job: Option<StaleJob>,
}

impl<'a> Failure<'a> {
    pub(super) fn at(path: &'a Path, found: Match<'_>, why: String) -> Self {
        Self {
            path: Some(path),
            entry: found.entry.to_vec(),
            in_status: path.in_status(),
            ..Self::about(String::new(), why)
        }
        .between(found.value)
    }

    pub(super) fn about(subject: String, why: String) -> Self {
        Self {
            path: None,
            entry: Bindings::new(),
            subject,
            values: None,
            why,
            in_status: true,
            failed_before_write: false,
            reason: None,
            stale_job: None,
        }
    }

    pub(super) fn between(self, values: Sides<'_>) -> Self {
        Self { values: Some(shown(values)), ..self }
    }

    /// Says where the failure is, for a message. For a Secret, it leaves out keys that are part of a value.
    pub(crate) fn locate(&self, secret: bool) -> String {
        match self.path {
            // What a wildcard matched inside a string is part of that string's value.
            Some(path) if secret && path.tokens().contains(&Token::Json) => path.to_string(),
            Some(path) => path.locate(&self.entry),
            None => self.subject.clone(),
        }
    }
}

pub(super) fn shown(values: Sides<'_>) -> [Option<String>; 2] {
    [values.old, values.new].map(|value| value.map(ToString::to_string))
}

/// The findings of a rule that looks at each entry alone. `why` says what is wrong with one, if anything.
pub(super) fn each_entry<'a>(
    path: &'a Path,
    change: Change<'_>,
    why: impl Fn(Match<'_>) -> Option<String>,
) -> Vec<RuleFinding<'a>> {
    let mut findings = Vec::new();
    path.walk_judged(change.objects, |found| {
        if let Some(why) = why(found) {
            findings.push(RuleFinding::Failure(Failure::at(path, found, why)));
        }
    });
    findings
}

pub(super) type Compiled = Result<Box<dyn Check>, Problem>;
