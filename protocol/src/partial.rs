//! Parses only what a decision reads of an object. Each other part stays as it was written, in a *sealed* string.
//!
//! The API server writes equal values alike, so two sealed parts are equal when their texts are. A repair can move one
//! from the stored object to the new one, and [`Unsealed`] then writes it out.

use std::{
    borrow::Cow,
    cell::Cell,
    collections::BTreeMap,
    fmt,
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
    ser,
};
use serde_json::{Map, Value, value::RawValue};

use crate::depth::{self, ParseError};

/// The bytes that a parsed map takes at least, and those of an item of a list or a map.
const MAP_WEIGHT: usize = 640;
const ITEM_WEIGHT: usize = 64;
const LIST_WEIGHT: usize = 144;
/// A review of this weight is not worth weighing more closely.
const LIGHT_WEIGHT: usize = 1 << 20;

/// What a sealed string starts with. It never leaves the process, so no writer can send a string that passes for one.
static SEAL: LazyLock<String> = LazyLock::new(|| format!("\0{:016x}", RandomState::new().hash_one(())));

/// What is read of one value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reads {
    /// All of it is read.
    All,
    /// These fields of it are read. If it is a list, they are read of each item.
    Fields(BTreeMap<String, Self>),
}

impl Reads {
    /// No field is read.
    pub const NOTHING: Self = Self::Fields(BTreeMap::new());

    /// Says what is read of the value that `keys` lead to, unless all of that is read anyway.
    pub(crate) fn set<'a>(&mut self, keys: impl IntoIterator<Item = &'a str>, reads: Self) {
        let mut place = self;
        for key in keys {
            let Self::Fields(fields) = place else { return };
            place = fields.entry(key.to_owned()).or_insert(Self::NOTHING);
        }
        if *place != Self::All {
            *place = reads;
        }
    }

    fn field(&self, key: &str) -> Option<&Self> {
        match self {
            Self::All => Some(self),
            Self::Fields(fields) => fields.get(key),
        }
    }
}

/// Parses what is read of an object, or `null`.
impl<'de> DeserializeSeed<'de> for &Reads {
    type Value = Option<Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Option<Value>, D::Error> {
        match (Part { reads: self, scale: None }).deserialize(deserializer)? {
            Value::Null => Ok(None),
            object if object.is_object() && object.get("metadata").is_none_or(Value::is_object) => Ok(Some(object)),
            _ => Err(de::Error::invalid_type(de::Unexpected::Other("another value"), &"an object with metadata")),
        }
    }
}

/// Estimates the bytes that the objects of an AdmissionReview take once `reads` is parsed of them. It builds nothing.
pub fn weigh_review(review: &str, reads: &Reads) -> Result<usize, ParseError> {
    // This is quicker than a pass that follows `reads`.
    let whole = weigh_text(review.as_bytes());
    if whole <= LIGHT_WEIGHT {
        return Ok(whole);
    }
    let mut of_review = Reads::NOTHING;
    of_review.set(["request", "object"], reads.clone());
    of_review.set(["request", "oldObject"], reads.clone());
    let scale = Cell::new(0);
    depth::parse_review(review, Part { reads: &of_review, scale: Some(&scale) })?;
    Ok(scale.get())
}

/// Gives an upper bound on the bytes that `text` takes once parsed. It counts inside strings too, since `@json` may parse
/// those.
fn weigh_text(text: &[u8]) -> usize {
    let count = |wanted| memchr::memchr_iter(wanted, text).count();
    // Only a map with a member allocates, and such a map has two braces, a colon and two quotes.
    let maps = count(b'{').min(count(b'}')).min(count(b':')).min(count(b'"') / 2);
    let lists = count(b'[').min(count(b']'));
    text.len() + maps * MAP_WEIGHT + lists * LIST_WEIGHT + count(b',') * ITEM_WEIGHT
}

#[derive(Clone, Copy)]
struct Part<'a> {
    reads: &'a Reads,
    /// If there is one, each value is weighed on it and then left out.
    scale: Option<&'a Cell<usize>>,
}

impl Part<'_> {
    /// Returns whether the value is only weighed.
    fn weighs(self, bytes: impl FnOnce() -> usize) -> bool {
        self.scale.inspect(|scale| scale.set(scale.get().saturating_add(bytes()))).is_some()
    }
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match (self.reads, self.scale) {
            (Reads::Fields(_), _) => deserializer.deserialize_any(self),
            (Reads::All, None) => Value::deserialize(deserializer),
            (Reads::All, Some(_)) => {
                let text = <&RawValue>::deserialize(deserializer)?.get();
                self.weighs(|| weigh_text(text.as_bytes()));
                Ok(Value::Null)
            }
        }
    }
}

/// A key, which is copied only if it holds an escape.
#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Part<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        self.weighs(|| MAP_WEIGHT);
        while let Some(Key(key)) = fields.next_key()? {
            let value = if let Some(reads) = self.reads.field(&key) {
                fields.next_value_seed(Self { reads, ..self })?
            } else {
                let text = fields.next_value::<&RawValue>()?.get();
                if self.weighs(|| SEAL.len() + text.len()) { Value::Null } else { seal(text) }
            };
            if !self.weighs(|| ITEM_WEIGHT + key.len()) {
                object.insert(key.into_owned(), value);
            }
        }
        Ok(Value::Object(object))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self)? {
            if !self.weighs(|| ITEM_WEIGHT) {
                list.push(item);
            }
        }
        Ok(Value::Array(list))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        self.weighs(|| text.len());
        Ok(text.into())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}

/// `null` stays what it is, because it counts as missing.
fn seal(text: &str) -> Value {
    if text == "null" { Value::Null } else { [&SEAL, text].concat().into() }
}

/// Writes a value with each sealed part as it came.
pub struct Unsealed<'a>(pub &'a Value);

impl Serialize for Unsealed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => serializer.collect_map(fields.iter().map(|(key, value)| (key, Unsealed(value)))),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Unsealed)),
            Value::String(text) if text.starts_with(&*SEAL) => {
                let written = serde_json::from_str::<&RawValue>(&text[SEAL.len()..]).map_err(ser::Error::custom)?;
                written.serialize(serializer)
            }
            plain => plain.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;

    #[test]
    fn only_what_is_read_is_built_and_the_rest_comes_out_as_it_went_in() {
        let dense = vec![json!({"a": 0}); 1000];
        let object = json!({"status": {"phase": "\0x", "list": [{"k": 1, "v": dense}], "none": null}, "spec": dense});
        let text = to_raw_value(&object).unwrap();
        let mut reads = Reads::NOTHING;
        reads.set(["status", "phase"], Reads::All);
        reads.set(["status", "list", "k"], Reads::All);
        let parsed = depth::parse(text.get(), &reads).unwrap().unwrap();
        assert_eq!([&parsed["status"]["phase"], &parsed["status"]["list"][0]["k"]], [&json!("\0x"), &json!(1)]);
        assert!(parsed["spec"].is_string() && parsed["status"]["list"][0]["v"].is_string());
        assert_eq!(serde_json::to_string(&Unsealed(&parsed)).unwrap(), text.get());
        let review = json!({"request": {"object": object}}).to_string();
        assert!(weigh_review(&review, &reads).unwrap() < 2 * text.get().len());
        assert!(weigh_review(&review, &Reads::All).unwrap() > 2000 * MAP_WEIGHT);
    }
}
