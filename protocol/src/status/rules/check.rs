//! What every rule implements, and what it reports.

use crate::{
    Reason,
    guard::{Action, Problem},
    json,
    path::{Entry, Match, Path, Sides, Token},
    status::{Facts, Need, expression::Builder, write::Change},
};

/// The advice for a write that was made from a stale read.
pub(super) const REREAD: &str = "Read the object again, then decide anew.";

/// What a rule checks. Its predicates and its action are applied by the judge.
pub(crate) trait Check: std::fmt::Debug + Send + Sync {
    /// What is wrong with the change, whether or not the rule applies.
    fn findings(&self, change: Change<'_>, facts: &Facts) -> Vec<Finding<'_>>;

    /// CEL that is true for every write with a finding. `status_is_real` says that `object.status` would be stored.
    fn prefilter(&self, builder: &mut Builder, status_is_real: bool) -> String;

    /// The paths that it judges, and that a repair edits.
    fn paths(&self) -> &[Path];

    /// Whether it reads nothing of the status but what its paths hold.
    fn keeps_to_its_paths(&self) -> bool {
        false
    }

    /// True if the rule also reads the parent of each of its values.
    fn reads_parent(&self) -> bool {
        false
    }

    /// A path that it only compares with.
    fn consults(&self) -> Option<&Path> {
        None
    }

    /// The actions that it offers besides Warn, the default first.
    fn actions(&self) -> &'static [Action] {
        &[Action::Deny, Action::Drop]
    }

    fn scope(&self) -> Scope {
        Scope::Change
    }

    fn reads_client_metadata(&self) -> bool {
        false
    }

    fn judges_creates(&self) -> bool {
        false
    }
}

/// What a check is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// How its paths, or the status, change.
    Change,
    /// What its path holds afterwards. A change to what a predicate reads can violate it too.
    State,
    /// Any change to the object.
    Object,
}

pub(crate) enum Finding<'a> {
    Fault(Fault<'a>),
    Unknown(Need),
}

pub(crate) struct Fault<'a> {
    /// `None` if the fault is in the write as a whole. Then `subject` says what about it.
    pub(crate) path: Option<&'a Path>,
    pub(crate) entry: Entry,
    pub(super) subject: String,
    /// The stored and the sent value, as a message shows them.
    pub(crate) values: Option<[Option<String>; 2]>,
    pub(crate) why: String,
    /// Whether discarding the status change would undo it.
    pub(crate) in_status: bool,
    /// Whether the stored object has the same fault.
    pub(crate) standing: bool,
    /// Set if the fault is in the request rather than its freshness, so that neither a retry nor a drop fits.
    pub(crate) reason: Option<Reason>,
}

impl<'a> Fault<'a> {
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
            entry: Entry::new(),
            subject,
            values: None,
            why,
            in_status: true,
            standing: false,
            reason: None,
        }
    }

    pub(super) fn between(self, values: Sides<'_>) -> Self {
        Self { values: Some(shown(values)), ..self }
    }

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
    [values.old, values.new].map(|value| value.map(|_| json::show(value)))
}

/// The findings of a rule that looks at each entry alone. `why` says what is wrong with one, if anything.
pub(super) fn each_entry<'a>(
    path: &'a Path,
    change: Change<'_>,
    why: impl Fn(Match<'_>) -> Option<String>,
) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    path.judge(change.objects, |found| {
        findings.extend(why(found).map(|why| Finding::Fault(Fault::at(path, found, why))));
    });
    findings
}

pub(super) type Compiled = Result<Box<dyn Check>, Problem>;
