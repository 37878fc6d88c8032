//! A suggested guard, and its text as commented YAML.

use std::fmt;

use fencepost_protocol::{
    guard::{Problem, Target},
    json,
    status::{Guard, spec::StatusGuard},
};
use serde_json::{Value, json};

use super::exception::Exception;
use crate::yaml::{comment, flow};

/// The rules suggested for a resource, each with its reason. `Display` writes them as a StatusGuard in commented YAML.
#[derive(Debug)]
pub struct Suggestion {
    target: Target,
    /// The comment at the top, a sentence or two on each line.
    notes: Vec<String>,
    pub(super) rules: Vec<SuggestedRule>,
}

#[derive(Clone, Debug)]
pub(super) struct SuggestedRule {
    pub(super) name: String,
    /// What the rule says. It is the first line of its comment, and the exceptions are the second.
    pub(super) reason: String,
    /// The other lines of its comment.
    pub(super) evidence: Vec<String>,
    /// The field of a rule that holds its check, and its value.
    pub(super) check: (&'static str, Value),
    pub(super) unless: Vec<Exception>,
    pub(super) is_commented_out: bool,
}

impl Suggestion {
    pub(super) fn new(target: &Target, rules: Vec<SuggestedRule>) -> Self {
        Self { target: target.clone(), notes: Vec::new(), rules }
    }

    /// The resource that the guard is for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Adds a line to the comment at the top.
    pub fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    /// Says that the guard may judge nothing, if none of its rules is sure to apply to an unchanged operator.
    pub fn warning(&self) -> Option<String> {
        let mut in_force = self.rules.iter().filter(|rule| !rule.is_commented_out);
        in_force.all(|rule| rule.check.0 == "fence").then(|| {
            format!(
                "The guard for {} may judge nothing. Its only rule is `fence`, which an unchanged operator may never \
                 trip: a write must carry the generation or UID that was read, and no resourceVersion.",
                self.target
            )
        })
    }

    /// The StatusGuard as JSON, without the comments and the rules that are commented out.
    pub fn manifest(&self) -> Value {
        let target = json!({"group": self.target.group, "resource": self.target.resource});
        let rules: Vec<_> = self.rules.iter().filter(|it| !it.is_commented_out).map(SuggestedRule::manifest).collect();
        json!({
            "apiVersion": "fencepost.dev/v1alpha1",
            "kind": "StatusGuard",
            "metadata": {"name": self.target.to_string()},
            "spec": {"target": target, "mode": "Warn", "rules": rules},
        })
    }

    /// Compiles the guard. It fails for a resource that may not be guarded.
    pub fn compile(&self) -> Result<Guard, Vec<Problem>> {
        Guard::compile(&fencepost_protocol::guard::decode::<StatusGuard>(&self.manifest())?)
    }
}

impl SuggestedRule {
    /// `words` become its name.
    pub(super) fn new(words: &str, check: (&'static str, Value), reason: &str) -> Self {
        let name = words.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        // The end of a long name says the most.
        let name = name[name.len().saturating_sub(63)..].trim_matches('-').to_owned();
        let reason = reason.to_owned();
        Self { name, reason, evidence: Vec::new(), check, unless: Vec::new(), is_commented_out: false }
    }

    /// Takes the rule out of force, and says why.
    pub(super) fn comment_out(&mut self, why: &str) {
        self.is_commented_out = true;
        self.evidence.push(format!("It is commented out, because {why}."));
    }

    /// The lines of the comment above the rule.
    fn comments(&self) -> Vec<String> {
        let mut lines = vec![self.reason.clone()];
        let exceptions: Vec<_> = self.unless.iter().map(|exception| exception.words()).collect();
        if !exceptions.is_empty() {
            lines.push(format!("It does not apply if {}.", exceptions.join(", or if ")));
        }
        lines.extend(self.evidence.iter().cloned());
        lines
    }

    fn manifest(&self) -> Value {
        let mut rule = json!({"name": self.name, self.check.0: self.check.1});
        let unless: Vec<_> = self.unless.iter().map(|exception| exception.predicate()).collect();
        json::put(&mut rule, &["unless"], (!unless.is_empty()).then(|| json!(unless)));
        rule
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { target, notes, rules } = self;
        for note in notes {
            writeln!(f, "# {}", comment(note))?;
        }
        if let Some(warning) = self.warning() {
            writeln!(f, "# Warning: {}", comment(&warning))?;
        }
        let name = json!(target.to_string());
        let group = json!(target.group);
        let resource = json!(target.resource);
        writeln!(f, "apiVersion: fencepost.dev/v1alpha1\nkind: StatusGuard\nmetadata:\n  name: {name}\nspec:")?;
        writeln!(f, "  target: {{group: {group}, resource: {resource}}}\n  mode: Warn\n  rules:")?;
        for rule in rules {
            let SuggestedRule { name, check: (field, check), unless, is_commented_out, .. } = rule;
            rule.comments().iter().try_for_each(|line| writeln!(f, "  # {}", comment(line)))?;
            let margin = if *is_commented_out { "  # " } else { "  " };
            writeln!(f, "{margin}- name: {name}\n{margin}  {field}: {}", flow(check))?;
            if !unless.is_empty() {
                writeln!(f, "{margin}  unless:")?;
            }
            unless.iter().try_for_each(|exception| writeln!(f, "{margin}  - {}", flow(&exception.predicate())))?;
        }
        Ok(())
    }
}
