//! Free text in an object goes only to its writer. Everyone else gets a mark, such as `<3f9a1c>`.
//!
//! Equal texts of one object have equal marks. Without the key, a mark confirms no guess.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use crate::{
    Reason,
    guard::{GuardStatus, Sample, Violation},
    json,
    key::SigningKey,
    path::{Path, Schema, Sides},
};

const MARK_DIGITS: usize = 6;
/// What a Secret has in place of a value, and what stands for none.
const PLACEHOLDERS: [&str; 3] = [Violation::HIDDEN, "nothing", ""];
/// Kubernetes' own enums and fields, which the schemas of built-in kinds and of many CRDs leave open.
const COMMON_WORDS: &str = "True False Unknown Pending Running Succeeded Failed Active Terminating Available Bound \
    Released Lost metadata generation uid status conditions type observedGeneration";
/// Stands for a reason that quotes a writer's annotation.
const MALFORMED: &str = "the annotation is malformed. Correct it.";
const UNITS: [&str; 15] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "n", "u", "m", "k", "M", "G", "T", "P", "E"];

/// The texts that are no secret, because a guard or a schema has them.
#[derive(Clone, Debug, Default)]
pub struct Words {
    public: BTreeSet<String>,
    /// The rules that take a text of digits for a number. To any other it may be a PIN.
    counting_rules: BTreeSet<String>,
}

impl Words {
    /// Adds the values and the fields that a StatusGuard's `spec.rules` name.
    pub(crate) fn add_rules(&mut self, rules: &Value) {
        let counting =
            json::items(rules).iter().filter(|it| it["monotonic"].is_object() || it["generation"].is_object());
        self.counting_rules.extend(counting.map(|rule| json::text(&rule["name"]).into_owned()));
        self.add_texts(rules);
    }

    /// Adds each text in `value`.
    pub fn add_texts(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                let in_path = text.split(['/', '(', ')', '=', '+']);
                self.public.extend(in_path.chain([text.as_str()]).map(str::to_owned));
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_texts(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_texts(field)),
            _ => {}
        }
    }

    /// Adds the enums and the fields of a schema.
    pub fn add_schema(&mut self, schema: &Schema) {
        let mut nodes: Vec<_> = schema.definitions.values().chain([&schema.root]).collect();
        while let Some(node) = nodes.pop() {
            self.public.extend(json::items(&node["enum"]).iter().filter_map(Value::as_str).map(str::to_owned));
            for (name, field) in node["properties"].as_object().into_iter().flatten() {
                self.public.insert(name.clone());
                nodes.push(field);
            }
            nodes.extend(["items", "additionalProperties"].into_iter().filter_map(|key| node.get(key)));
        }
    }

    fn has(&self, text: &str) -> bool {
        self.public.contains(text) || COMMON_WORDS.split(' ').any(|word| word == text)
    }
}

/// Puts marks in place of free text.
#[derive(Clone)]
pub struct Marker {
    /// What makes the marks.
    pub key: Arc<SigningKey>,
    /// What needs none.
    pub words: Words,
}

impl Marker {
    /// Gives a violation as anyone may read it. Here and below, `object` is `namespace/name`.
    pub fn violation(&self, object: &str, violation: &Violation) -> Violation {
        let counts = self.words.counting_rules.contains(&violation.rule);
        let value = |whole: &String| self.written_value(object, whole, counts);
        Violation {
            path: self.path(object, &violation.path),
            values: violation.whole_values.as_ref().map(|[stored, sent]| (value(stored), value(sent))),
            whole_values: None,
            why: if violation.reason == Reason::BadRequest { MALFORMED.to_owned() } else { violation.why.clone() },
            ..violation.clone()
        }
    }

    /// Marks the free text that release 0.1 left in a guard's samples. A sample that has its marks stays as it is.
    pub fn stored_samples(&self, status: &mut GuardStatus) {
        for rule in &mut status.rules {
            rule.samples.iter_mut().for_each(|sample| self.sample(&rule.name, sample));
        }
    }

    /// Marks the free text in a stored sample of `rule`.
    pub fn sample(&self, rule: &str, sample: &mut Sample) {
        let counts = self.words.counting_rules.contains(rule);
        let object = sample.object();
        sample.path = self.path(&object, &sample.path);
        for value in [&mut sample.stored, &mut sample.sent] {
            *value = self.written_value(&object, value, counts);
        }
        if sample.message.starts_with('"') {
            MALFORMED.clone_into(&mut sample.message);
        }
    }

    /// Finds the value that a sample's path names in the `live` object, if the path has marks.
    pub fn follow(key: Arc<SigningKey>, sample: &Sample, live: &Value) -> Option<Value> {
        let mut marker = Self { key, words: Words::default() };
        marker.words.add_texts(&sample.path.as_str().into());
        let widen = |segment: &str| match segment.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')) {
            Some(inner) => {
                let fields = inner.split('+').map(|pair| pair.split_once('=').map_or(pair, |(field, _)| field));
                format!("({})", fields.collect::<Vec<_>>().join("+"))
            }
            None => if is_mark(segment) { "*" } else { segment }.to_owned(),
        };
        let path: Path = sample.path.split('/').map(widen).collect::<Vec<_>>().join("/").parse().ok()?;
        let mut found = None;
        path.walk(Sides { old: None, new: Some(live) }, |entry| {
            if marker.path(&sample.object(), &path.locate(entry.entry)) == sample.path {
                found = entry.value.new.cloned();
            }
        });
        found
    }

    /// Shows a value.
    pub fn value(&self, object: &str, value: &Value) -> String {
        self.written_value(object, &value.to_string(), false)
    }

    /// `written` is JSON, or a placeholder, or a mark.
    fn written_value(&self, object: &str, written: &str, counts: bool) -> String {
        let is_public = match serde_json::from_str(written) {
            Ok(Value::Null | Value::Bool(_) | Value::Number(_)) => true,
            Ok(Value::String(text)) => {
                let is_number = |digits: &str| json::Number::of(&digits.into()).is_some();
                self.words.has(&text)
                    || text.is_empty()
                    || json::time(&text.as_str().into()).is_some()
                    || UNITS.iter().any(|unit| text.strip_suffix(unit).is_some_and(is_number))
                    || (counts && is_number(&text))
            }
            Ok(_) => ["[]", "{}"].contains(&written),
            Err(_) => PLACEHOLDERS.contains(&written) || is_mark(written),
        };
        if is_public { json::one_line(written, json::SHOWN_LENGTH) } else { mark(&self.key, object, written) }
    }

    /// Shows a key of a map, or of an item in a list.
    pub fn key(&self, object: &str, text: &str) -> String {
        let is_public = self.words.has(text) || is_mark(text);
        if is_public { text.to_owned() } else { mark(&self.key, object, text) }
    }

    /// Marks what the wildcards of a rule's path have matched. A condition's type is a name, and is shown.
    fn path(&self, object: &str, path: &str) -> String {
        let Some(rest) = path.strip_prefix('/') else { return path.to_owned() };
        let pair = |pair: &str| match pair.split_once('=') {
            Some((field, value)) => format!("{}={}", self.key(object, field), self.key(object, value)),
            None => self.key(object, pair),
        };
        let mut marked = String::new();
        for segment in rest.split('/') {
            let is_type = marked.ends_with("/conditions") && segment.starts_with("(type=") && !segment.contains('+');
            let shown = match segment.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')) {
                Some(_) if is_type => segment.to_owned(),
                Some(inner) => format!("({})", inner.split('+').map(pair).collect::<Vec<_>>().join("+")),
                None => self.key(object, segment),
            };
            marked = format!("{marked}/{shown}");
        }
        marked
    }
}

/// The mark that stands for `text` in the evidence about `object`.
pub fn mark(key: &SigningKey, object: &str, text: &str) -> String {
    // With the object's name, nobody can get the mark of a guess by writing it to an object of their own.
    format!("<{:.MARK_DIGITS$}>", key.sign("mark", &format!("{object} {text}")))
}

/// Whether `text` has the form of a mark.
pub fn is_mark(text: &str) -> bool {
    let digits = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
    digits.is_some_and(|digits| digits.len() == MARK_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[cfg(test)]
pub(crate) mod tests {

    use super::*;
    use crate::status::testing::marker;
    use crate::{
        WriteScope,
        status::{
            Facts,
            testing::{guard, write},
        },
    };

    /// Gives the path and the values of the violation, with `<>` for each mark.
    fn shown(rule: &str, stored: &str, sent: &str) -> String {
        let write = write(WriteScope::CustomStatus, &format!("status: {stored}"), &format!("status: {sent}"));
        let verdict = guard(rule).judge(&write, None, &Facts::default());
        let Violation { path, values, .. } = marker(rule).violation("uid", &verdict.violations[0]);
        let (stored, sent) = values.unwrap();
        assert_ne!(stored, sent);
        let text = format!("{path} {stored} {sent}");
        text.split('<').map(|part| part.split_once('>').map_or(part, |it| it.1)).collect::<Vec<_>>().join("<>")
    }

    #[test]
    fn only_what_can_be_no_secret_is_shown() {
        let long = "a".repeat(100);
        for (stored, sent, expected) in [
            ("1", "true", "1 true"),
            ("'2030-01-01T00:00:00Z'", "5Gi", r#""2030-01-01T00:00:00Z" "5Gi""#),
            ("Small", "Running", r#""Small" "Running""#),
            ("'4711'", "null", "<> nothing"),
            ("[plum]", "{pear: 1}", "<> <>"),
            (&format!("{long}1"), &format!("{long}2"), "<> <>"),
        ] {
            let found = shown("freeze: {path: /status/a}", &format!("{{a: {stored}}}"), &format!("{{a: {sent}}}"));
            assert_eq!(found, format!("/status/a {expected}"));
        }
        assert_eq!(shown("monotonic: {path: /status/a}", "{a: '2'}", "{a: '1'}"), r#"/status/a "2" "1""#);
        let latch = "transitions: {path: /status/a, terminal: [Done]}";
        assert_eq!(shown(latch, "{a: Done}", "{a: plum}"), r#"/status/a "Done" <>"#);
    }

    #[test]
    fn so_is_what_a_wildcard_has_matched() {
        for (path, status, expected) in [
            ("a/*", "{a: {plum: N}}", "a/<>"),
            ("a/*", "{a: {size: N}}", "a/size"),
            ("a/(k+l)/n", "{a: [{k: plum, l: Small, n: N}]}", "a/(k=<>+l=Small)/n"),
            ("a/(k=plum)/n", "{a: [{k: plum, n: N}]}", "a/(k=plum)/n"),
            ("conditions/(type)/n", "{conditions: [{type: Ready, n: N}]}", "conditions/(type=Ready)/n"),
            ("conditions/(type+k)/n", "{conditions: [{type: Small, k: plum, n: N}]}", "conditions/(type=Small+k=<>)/n"),
        ] {
            let rule = format!("monotonic: {{path: '/status/{path}'}}");
            let found = shown(&rule, &status.replace('N', "2"), &status.replace('N', "1"));
            assert_eq!(found, format!("/status/{expected} 2 1"));
        }
    }

    #[test]
    fn a_mark_depends_on_the_key_and_the_object() {
        let [a, b] = [b"a", b"b"].map(|bytes| SigningKey::new(bytes).unwrap());
        let marks = [(&a, "1"), (&a, "2"), (&b, "1")].map(|(key, object)| mark(key, object, "plum"));
        assert_eq!(BTreeSet::from(marks).len(), 3);
    }

    #[test]
    fn a_sample_of_release_0_1_gets_its_marks_once() {
        let marker = marker("freeze: {path: /status/a/*}");
        let [path, stored, sent] = ["/status/a/fig", r#""plum""#, r#""pear…"#].map(str::to_owned);
        let mut sample = Sample { path, stored, sent, ..Sample::default() };
        marker.sample("rule", &mut sample);
        assert!([&sample.path["/status/a/".len()..], &sample.stored, &sample.sent].into_iter().all(is_mark));
        let once = sample.clone();
        marker.sample("rule", &mut sample);
        assert_eq!(sample, once);
    }
}
