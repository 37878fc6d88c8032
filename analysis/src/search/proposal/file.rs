//! `guard.yaml`: a proven proposal, and what its reader must know.

use serde_json::Value;

use super::{Draft, Proposal, WRITER, children};
use crate::{
    text::counted,
    yaml::{comment, flow},
};

/// What has been shown of a proposal.
#[derive(Clone, Debug)]
pub struct Proof {
    /// The number of the finding. It ends the guards' names, so that those of two findings can both be applied.
    pub number: usize,
    /// Its title.
    pub stops: String,
    /// How many workloads have had a clean run.
    pub workloads: usize,
    /// The titles of the passing differences that the trial still shows.
    pub remaining: Vec<String>,
}

impl Proposal {
    /// Writes the guards as YAML.
    pub fn file(&self, proof: &Proof) -> String {
        let header: Vec<_> = self.header(proof).iter().map(|line| format!("# {}\n", comment(line))).collect();
        header.concat() + &self.guards.iter().map(|guard| guard.yaml(proof.number)).collect::<Vec<_>>().join("---\n")
    }

    fn header(&self, Proof { stops, workloads, remaining, .. }: &Proof) -> Vec<String> {
        let mut lines = vec![
            format!("It stops this: {stops}."),
            "Proof: under Enforce, the real webhook refused no write of a clean run, and the trial twice ended as one does."
                .to_owned(),
            format!(
                "Not seen: any life cycle but those of {}. Run it in Warn, and read `fencepost report` before you enforce it.",
                counted(*workloads as u64, "workload")
            ),
        ];
        lines.extend(remaining.iter().map(|title| format!("It does not stop this, which passes: {title}.")));
        let guards: Vec<_> =
            self.guards.iter().filter(|it| it.kind == "ChildGuard").filter_map(children::compile).collect();
        if guards.is_empty() {
            return lines;
        }
        lines.push(format!("Fill in: the operator's user, in place of {WRITER}."));
        for right in guards.iter().flat_map(fencepost_protocol::child::Guard::permissions) {
            let value = if right.verb == "get" { "owners" } else { "children" };
            let entry = flow(&super::target(&right.target.to_string()));
            let line = format!("Rights: add {entry} to the Helm value rbac.{value}.");
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines
    }
}

impl Draft {
    fn yaml(&self, number: usize) -> String {
        let name = Value::from(format!("{}-{number}", self.name));
        let mut lines = vec![
            format!("apiVersion: fencepost.dev/v1alpha1\nkind: {}\nmetadata:\n  name: {name}\nspec:", self.kind),
            "  mode: Warn".to_owned(),
        ];
        lines.extend(self.fields.iter().map(|(field, value)| format!("  {field}: {}", flow(value))));
        lines.extend((!self.rules.is_empty()).then(|| "  rules:".to_owned()));
        for rule in &self.rules {
            lines.push(format!("  # {}", comment(&rule.meaning)));
            lines.push(format!("  - name: {}\n    {}: {}", rule.name, rule.check.0, flow(&rule.check.1)));
            for (field, predicates) in [("when", &rule.when), ("unless", &rule.unless)] {
                lines.extend((!predicates.is_empty()).then(|| format!("    {field}:")));
                lines.extend(predicates.iter().map(|predicate| format!("    - {}", flow(predicate))));
            }
        }
        lines.join("\n") + "\n"
    }
}
