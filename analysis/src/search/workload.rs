//! Makes workloads from a sample and its schema: delete it and create it again, or move one value and move it back.

use serde_json::{Map, Value, json};

use super::Edit;

/// How deep in the spec a field may be that the object does not have.
const DEEPEST_ABSENT: usize = 2;
/// How many other words of an enum are tried.
const ENUM_WORDS: usize = 2;
const UNITS: [&str; 9] = ["Ki", "Mi", "Gi", "Ti", "m", "k", "M", "G", "T"];

/// The order of all work. The clean run of a workload has a rank too, since it takes as long as a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// A trial of a pattern that is often a bug.
    Likely,
    /// The clean run of an edit to what the sample states.
    StatedWorkload,
    /// A trial that finds a bug now and then.
    Plausible,
    /// The clean run of any other edit.
    OtherWorkload,
    /// Any other trial.
    Remote,
}

/// A short series of edits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// What it does, for people. Workloads that move the same field have the same name.
    pub name: String,
    /// The edits.
    pub edits: Vec<Edit>,
}

/// A sample to make workloads from.
pub struct Subject<'a> {
    /// Its index among the samples.
    pub index: usize,
    /// Its kind and name, for people.
    pub name: String,
    /// The versions that the user has given, in order.
    pub versions: &'a [Value],
    /// The object once the operator had settled, which has the defaults too.
    pub settled: &'a Value,
    /// The schema of its kind. Only what a CRD defines is edited or re-created.
    pub schema: Option<&'a Value>,
}

/// Lists the workloads of one sample, each with the rank of its clean run, the most promising first.
pub fn workloads(subject: &Subject<'_>) -> Vec<(Rank, Workload)> {
    let Subject { index: sample, name, versions, settled, schema } = subject;
    let patch = |patch| Edit::Patch { sample: *sample, patch };
    let mut all = Vec::new();
    if versions.len() > 1 {
        let next = versions.iter().cycle().skip(1);
        let patches =
            versions.iter().zip(next).filter(|(from, to)| from != to).map(|(from, to)| patch(merge_patch(from, to)));
        all.push((Rank::Likely, Workload { name: format!("edit {name} as given"), edits: patches.collect() }));
    }
    let Some(schema) = schema else { return all };
    let edits = vec![Edit::Delete { sample: *sample }, Edit::Create { sample: *sample }];
    let again = (Rank::StatedWorkload, Workload { name: format!("delete {name} and create it again"), edits });

    let mut moves = Vec::new();
    find_moves(
        &mut vec!["spec".to_owned()],
        &schema["properties"]["spec"],
        [&versions[0]["spec"], &settled["spec"]],
        &mut moves,
    );
    // A size near the top of the spec is the likeliest to add or remove children.
    moves.sort_by_key(|it| (!it.is_stated, it.from.is_null(), it.keys.len(), !it.to.is_number()));
    let mut again = Some(again);
    for Move { keys, from, to, is_stated } in moves {
        let is_prominent =
            !from.is_null() && (is_stated || keys.len() == 2 || from.as_str().and_then(quantity).is_some());
        let set = |value: Value| patch(keys.iter().rev().fold(value, |inner, key| json!({key: inner})));
        let workload =
            Workload { name: format!("change /{} of {name}", keys.join("/")), edits: vec![set(to), set(from)] };
        all.push((if is_prominent { Rank::StatedWorkload } else { Rank::OtherWorkload }, workload));
        all.extend(again.take());
    }
    all.extend(again);
    all
}

/// A new value for one field.
struct Move {
    keys: Vec<String>,
    /// It is `null` for a field that the object does not have.
    from: Value,
    to: Value,
    /// Whether the sample itself has the field.
    is_stated: bool,
}

/// `values` has what the sample states at `keys`, and what is stored there. Lists are left alone.
fn find_moves(keys: &mut Vec<String>, schema: &Value, [stated, stored]: [&Value; 2], found: &mut Vec<Move>) {
    let is_stated = !stated.is_null();
    for to in other_values(schema, stored, is_stated) {
        found.push(Move { keys: keys.clone(), from: stored.clone(), to, is_stated });
    }
    let declared =
        schema["properties"].as_object().into_iter().flat_map(Map::keys).filter(|_| keys.len() <= DEEPEST_ABSENT);
    let present = stored.as_object().into_iter().flat_map(Map::keys);
    for key in declared.chain(present).collect::<std::collections::BTreeSet<_>>() {
        keys.push(key.clone());
        let field = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
        find_moves(keys, field, [&stated[key], &stored[key]], found);
        keys.pop();
    }
}

fn other_values(schema: &Value, value: &Value, is_stated: bool) -> Vec<Value> {
    if let Some(words) = schema["enum"].as_array() {
        return words.iter().filter(|word| *word != value && !word.is_null()).take(ENUM_WORDS).cloned().collect();
    }
    let least = schema["minimum"].as_f64().unwrap_or(1.0);
    let most = schema["maximum"].as_f64().unwrap_or(f64::MAX);
    let within = |number: &Value| number.as_f64().is_some_and(|number| (least..=most).contains(&number));
    match (value, schema["type"].as_str()) {
        (Value::Bool(flag), _) => vec![(!flag).into()],
        (Value::Null, Some("boolean")) => vec![true.into()],
        (Value::Null, Some("integer")) => [1, 2].map(Value::from).into_iter().filter(within).take(1).collect(),
        (Value::Number(number), _) => {
            let moved = [-1, 1].into_iter().filter_map(|step| number.as_i64()?.checked_add(step)).map(Value::from);
            moved.filter(within).take(if is_stated { 2 } else { 1 }).collect()
        }
        (Value::String(text), _) => {
            Vec::from_iter(quantity(text).map(|(amount, unit)| format!("{}{unit}", u64::from(amount) * 2).into()))
        }
        _ => Vec::new(),
    }
}

fn quantity(text: &str) -> Option<(u32, &str)> {
    UNITS.into_iter().find_map(|unit| Some((text.strip_suffix(unit)?.parse().ok().filter(|amount| *amount > 0)?, unit)))
}

/// The merge patch that turns `from` into `to`.
fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(old), Some(new)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let changed = old.keys().chain(new.keys()).filter(|key| from[key] != to[key]);
    changed.map(|key| (key.clone(), merge_patch(&from[key], &to[key]))).collect::<Map<_, _>>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patches(versions: &[Value], settled: &Value, fields: &Value) -> Vec<String> {
        let schema = json!({"properties": {"spec": {"properties": fields}}});
        let subject = Subject { index: 0, name: "it".into(), versions, settled, schema: Some(&schema) };
        let shown =
            |edit: &Edit| if let Edit::Patch { patch, .. } = edit { patch["spec"].to_string() } else { "-".to_owned() };
        workloads(&subject).iter().map(|(_, it)| it.edits.iter().map(shown).collect::<Vec<_>>().join(" ")).collect()
    }

    #[test]
    fn each_number_quantity_flag_and_enum_moves_within_its_schema_and_back_and_what_is_stated_comes_first() {
        let stated = json!({"spec": {"size": 2, "name": "shop"}});
        let settled =
            json!({"spec": {"size": 2, "name": "shop", "disk": {"room": "10Gi"}, "mode": "A", "ports": [80]}});
        let fields = json!({"size": {"type": "integer", "maximum": 2}, "mode": {"enum": ["A", "B"]}, "paused": {"type": "boolean"}});
        let expected = [
            r#"{"size":1} {"size":2}"#,
            "- -",
            r#"{"mode":"B"} {"mode":"A"}"#,
            r#"{"disk":{"room":"20Gi"}} {"disk":{"room":"10Gi"}}"#,
            r#"{"paused":true} {"paused":null}"#,
        ];
        assert_eq!(patches(&[stated], &settled, &fields), expected);
    }

    #[test]
    fn the_given_versions_are_played_in_order_and_back_to_the_first() {
        let versions = [json!({"spec": {"a": "x"}}), json!({"spec": {"b": "y"}})];
        assert_eq!(patches(&versions, &versions[0], &json!({}))[0], r#"{"a":null,"b":"y"} {"a":"x","b":null}"#);
    }
}
