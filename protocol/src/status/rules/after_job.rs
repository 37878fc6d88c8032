//! `afterJob`: a write records a Job's success only while that holds for the live config.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Compiled, Failure, JobNamespace, PolicyCheck, RuleFinding};
use crate::{
    cel::expression::Builder,
    guard::{Action, Problem, predicate::operator::parse_path, selector},
    job::newest::{JobQuery, JobsOf},
    json, names,
    path::{Binding, Match, Path, Sides, Token},
    status::{Facts, Need, write::Change},
};

/// Violated by a change of the value, unless the newest Job has succeeded on the config as it is now. A JobGuard must
/// stamp the Jobs: one without a stamp passes. If the Job is gone, its JobRecord decides.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct AfterJob {
    /// The value whose change records a Job's success, as a JSON Pointer such as /status/stage.
    #[schemars(length(max = 1024))]
    path: String,
    /// The namespace of the Jobs. By default, the object's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    namespace: Option<String>,
    /// Each label of the Job, and where its value is: a path such as /metadata/name, or $1 for what the first wildcard of
    /// path matched. Without labels, the Jobs are those that the object owns.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16))]
    labels: BTreeMap<String, String>,
}

impl AfterJob {
    pub(super) fn compile(&self) -> Compiled {
        let path = parse_path("path", &self.path)?;
        if self.namespace.as_ref().is_some_and(|namespace| !names::is_label(namespace)) {
            return Err(Problem::new(
                "namespace",
                "no namespace can have this name: give the one that the Jobs run in",
            ));
        }
        let mut labels = Vec::new();
        for (label, text) in &self.labels {
            let field = format!("labels[{}]", json::one_line(label, 317));
            selector::check_label(label, []).map_err(|why| Problem::new(&field, why))?;
            labels.push((label.clone(), LabelValue::compile(&field, text, &path)?));
        }
        let compared = labels.iter().filter_map(|(_, value)| value.path().cloned()).collect();
        Ok(Box::new(AfterJobCheck { path, namespace: self.namespace.clone(), labels, compared }))
    }
}

/// Where the value of a Job's label is.
#[derive(Debug)]
enum LabelValue {
    At(Path),
    /// What the wildcard with this index matched, after its prefix.
    Matched {
        index: usize,
        prefix: String,
    },
}

impl LabelValue {
    fn compile(field: &str, text: &str, of: &Path) -> Result<Self, Problem> {
        let Some(number) = text.strip_prefix('$') else {
            let path = parse_path(field, text)?;
            if !path.wildcards_follow(of) {
                let fix = "each of its wildcards stands for one in path: give it no more, and the same kinds";
                return Err(Problem::new(field, fix));
            }
            return Ok(Self::At(path));
        };
        let index = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let wildcard = index.and_then(|index| of.tokens().iter().filter(|token| token.is_wildcard()).nth(index));
        match (index, wildcard) {
            (Some(index), Some(Token::Each(prefix))) => Ok(Self::Matched { index, prefix: prefix.clone() }),
            (Some(index), Some(_)) => Ok(Self::Matched { index, prefix: String::new() }),
            _ => {
                let count = of.wildcards();
                Err(Problem::new(
                    field,
                    format!("path has {count} wildcards, which count from $1: name one, or a path"),
                ))
            }
        }
    }

    fn path(&self) -> Option<&Path> {
        if let Self::At(path) = self { Some(path) } else { None }
    }

    /// Gives the value for one entry, with a dash for each character that a label cannot hold.
    fn of(&self, objects: Sides<'_>, entry: &[Binding]) -> Option<String> {
        let text = match self {
            Self::Matched { index, prefix } => match entry.get(*index)? {
                Binding::Key(key) => key.strip_prefix(prefix.as_str())?.to_owned(),
                Binding::Item { values, .. } => values.join("-"),
            },
            Self::At(path) => {
                let mut text = None;
                path.walk(objects, |found| {
                    if entry.starts_with(found.entry) {
                        text = found.value.new.map(|value| json::text(value).into_owned());
                    }
                });
                text?
            }
        };
        Some(text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-"))
    }
}

#[derive(Debug)]
struct AfterJobCheck {
    path: Path,
    namespace: Option<String>,
    labels: Vec<(String, LabelValue)>,
    compared: Vec<Path>,
}

impl AfterJobCheck {
    /// Says which Jobs an entry is about. It gives `None` if there can be no such Job.
    fn query(&self, objects: Sides<'_>, entry: &[Binding]) -> Option<JobQuery> {
        let metadata = &objects.new?["metadata"];
        let namespace = self.namespace.as_deref().or(metadata["namespace"].as_str())?.to_owned();
        if self.labels.is_empty() {
            return Some(JobQuery { namespace, of: JobsOf::Owner(metadata["uid"].as_str()?.to_owned()) });
        }
        let label = |(label, value): &(String, LabelValue)| {
            let value = value.of(objects, entry)?;
            selector::check_label(label, [&value]).ok()?;
            Some((label.clone(), value))
        };
        Some(JobQuery { namespace, of: JobsOf::Labels(self.labels.iter().map(label).collect::<Option<_>>()?) })
    }

    fn finding(&self, change: Change<'_>, facts: &Facts, found: Match<'_>) -> Option<RuleFinding<'_>> {
        if found.value.new.is_none() || !found.value.changed() {
            return None;
        }
        let query = self.query(change.objects, found.entry)?;
        let Some(objection) = facts.jobs.get(&query) else {
            let need = Need::Job(query);
            return Some(RuleFinding::Unknown { need, path: Some(&self.path), entry: found.entry.to_vec() });
        };
        let objection = objection.as_ref()?;
        let failure = Failure::at(&self.path, found, objection.why.clone());
        Some(RuleFinding::Failure(Failure { stale_job: objection.job_to_delete.clone(), ..failure }))
    }
}

impl Check for AfterJobCheck {
    fn findings(&self, change: Change<'_>, facts: &Facts) -> Vec<RuleFinding<'_>> {
        let mut findings = Vec::new();
        self.path.walk_judged(change.objects, |found| findings.extend(self.finding(change, facts, found)));
        findings
    }

    fn prefilter(&self, builder: &mut Builder, _: bool) -> String {
        let changed = builder.any_entry(&self.path, "n != null");
        builder.mark_unfiltered(changed)
    }

    fn as_policy(&self) -> Result<&dyn PolicyCheck, &'static str> {
        Err("a policy cannot read the Job and its config live")
    }

    fn paths(&self) -> &[Path] {
        std::slice::from_ref(&self.path)
    }

    fn compared_paths(&self) -> &[Path] {
        &self.compared
    }

    /// A drop would answer 200, and the operator would go on as if the success were recorded.
    fn actions(&self) -> &'static [Action] {
        &[Action::Deny]
    }

    fn reads_jobs(&self) -> Option<JobNamespace> {
        Some(if self.namespace.is_some() { JobNamespace::Named } else { JobNamespace::Own })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Reason, WriteScope,
        job::newest::{Objection, StaleJob},
        status::{
            Answer,
            testing::{compile, guard, write},
        },
    };

    const STATE: &str = "/metadata/annotations/state_*/@json/*/state";

    fn needs(rule: &str, old: &str, new: &str) -> Vec<Need> {
        let verdict = guard(rule).judge(&write(WriteScope::Whole, old, new), None, &Facts::default());
        verdict.unjudged.into_iter().map(|unjudged| unjudged.need).collect()
    }

    fn by_labels(labels: &[(&str, &str)]) -> JobQuery {
        let labels = labels.iter().map(|(label, value)| ((*label).to_owned(), (*value).to_owned())).collect();
        JobQuery { namespace: "jobs".into(), of: JobsOf::Labels(labels) }
    }

    #[test]
    fn only_the_entry_that_records_a_success_is_looked_up_and_its_keys_give_the_labels() {
        let rule = format!(
            "afterJob: {{path: '{STATE}', namespace: jobs, labels: {{\
                set: $1, package: $2, stage: '/metadata/annotations/state_*/@json/*/stage'}}}}, \
             when: [{{path: '{STATE}', operator: In, values: [complete]}}]"
        );
        let node = |a: &str, b: &str| {
            let state =
                format!(r#"{{"a|1.0": {{"stage": "x", "state": "{a}"}}, "b|2": {{"stage": "z", "state": "{b}"}}}}"#);
            format!("metadata: {{annotations: {{state_gpu: '{state}'}}}}")
        };
        let wanted = Need::Job(by_labels(&[("set", "gpu"), ("package", "a-1.0"), ("stage", "x")]));
        assert_eq!(needs(&rule, &node("running", "new"), &node("complete", "running")), [wanted]);
        assert_eq!(needs(&rule, &node("complete", "new"), &node("complete", "running")), []);
    }

    #[test]
    fn nothing_but_a_label_value_reaches_the_selector() {
        let rule = "afterJob: {path: /status/done, namespace: jobs, labels: {task: /spec/task}}";
        let task = |task: &str| needs(rule, "{}", &format!("{{spec: {{task: {task}}}, status: {{done: 1}}}}"));
        assert_eq!(task("'a,b!=c'"), [Need::Job(by_labels(&[("task", "a-b--c")]))]);
        assert_eq!([task(&"a".repeat(64)), task("null")], [[], []]);
    }

    #[test]
    fn only_a_refusal_has_its_job_deleted() {
        let job = StaleJob { namespace: "jobs".into(), name: "a".into(), uid: "1".into() };
        let objection = Objection { why: "Job a is stale.".into(), job_to_delete: Some(job.clone()) };
        let facts = Facts { jobs: [(by_labels(&[("task", "a")]), Some(objection))].into(), ..Facts::default() };
        let write = write(WriteScope::Whole, "{}", "status: {done: a}");
        let check = "afterJob: {path: /status/done, namespace: jobs, labels: {task: /status/done}}";
        for (mode, action, is_refused) in
            [("Enforce", "Deny", true), ("Warn", "Deny", false), ("Enforce", "Warn", false)]
        {
            let guard = compile(&format!("{{mode: {mode}, rules: [{{name: a, action: {action}, {check}}}]}}")).unwrap();
            let verdict = guard.judge(&write, None, &facts);
            assert_eq!(verdict.violations.len(), 1);
            assert_eq!(matches!(verdict.answer, Answer::Deny(it) if it.reason == Reason::Conflict), is_refused);
            assert_eq!(verdict.stale_jobs, Vec::from_iter(is_refused.then(|| job.clone())), "{mode}, {action}");
        }
    }

    #[test]
    fn a_bad_rule_is_told_its_field_and_the_fix() {
        for (rule, expected) in [
            ("afterJob: {path: /a, labels: {b: $1}}", "afterJob.labels[b]: path has 0 wildcards"),
            ("afterJob: {path: /a/*, labels: {b: $0}}", "afterJob.labels[b]: path has 1 wildcards"),
            ("afterJob: {path: /a, labels: {b: /c/*}}", "afterJob.labels[b]: each of its wildcards"),
            ("afterJob: {path: /a, labels: {'b c': /c}}", "afterJob.labels[b c]:"),
            ("afterJob: {path: /a, namespace: a/b}", "afterJob.namespace: no namespace"),
            ("afterJob: {path: /a}, action: Drop", "cannot Drop: use Deny or Warn"),
        ] {
            let problems = compile(&format!("rules: [{{name: a, {rule}}}]")).unwrap_err();
            assert!(problems[0].to_string().contains(expected), "{rule}: {problems:?}");
        }
    }
}
