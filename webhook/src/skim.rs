//! Reads a review and a part of its objects in one pass over the text. [`Request::decode`] needs one pass to find the
//! objects, and another to parse them.

use std::fmt;

use fencepost_protocol::depth;
use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor,
        value::{BorrowedStrDeserializer, MapAccessDeserializer},
    },
};
use serde_json::Value;

use crate::review::{Object, Part, Request};

/// The review of a create or an update.
pub(crate) struct Skimmed<'a> {
    /// This has neither object.
    pub(crate) request: Request<'a>,
    pub(crate) stored: Option<Value>,
    pub(crate) sent: Value,
}

/// Reads `part` of both objects. It gives `None` for a DELETE and for anything unusual, which includes every body that
/// [`Request::decode`] refuses. So the errors all come from there.
pub(crate) fn skim<'a>(body: &'a [u8], part: Part<'_>) -> Option<Skimmed<'a>> {
    let skimmed = depth::parse(str::from_utf8(body).ok()?, ReviewSeed(part)).ok()?;
    skimmed.request.check(true, skimmed.stored.is_some()).is_ok().then_some(skimmed)
}

/// Makes a visitor the seed that calls `$method` with it.
macro_rules! seed {
    ($visitor:ident, $method:ident) => {
        impl<'de> DeserializeSeed<'de> for $visitor<'_> {
            type Value = <Self as Visitor<'de>>::Value;

            fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
                deserializer.$method(self)
            }
        }
    };
}

#[derive(Clone, Copy)]
struct ReviewSeed<'p>(Part<'p>);
seed!(ReviewSeed, deserialize_map);

impl<'de> Visitor<'de> for ReviewSeed<'_> {
    type Value = Skimmed<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a review")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut skimmed = None;
        while let Some(key) = fields.next_key::<&str>()? {
            if key != "request" {
                fields.next_value::<IgnoredAny>()?;
            } else if skimmed.replace(fields.next_value_seed(RequestSeed(self.0))?).is_some() {
                return Err(Error::duplicate_field("request"));
            }
        }
        skimmed.ok_or_else(|| Error::missing_field("request"))
    }
}

struct RequestSeed<'p>(Part<'p>);
seed!(RequestSeed, deserialize_map);

impl<'de> Visitor<'de> for RequestSeed<'_> {
    type Value = Skimmed<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a request")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        let mut fields = WithoutObjects { fields, part: self.0, objects: [None, None] };
        let request = Request::deserialize(MapAccessDeserializer::new(&mut fields))?;
        let [stored, sent] = fields.objects.map(Option::flatten);
        Ok(Skimmed { request, stored, sent: sent.ok_or_else(|| Error::missing_field("object"))? })
    }
}

/// Parses the two objects as they go by, and passes the request's other fields on.
struct WithoutObjects<'p, A> {
    fields: A,
    part: Part<'p>,
    /// The stored and the sent object. Each is `None` until its key is met, and `Some(None)` if it is `null`.
    #[expect(clippy::option_option, reason = "a key that is given twice must be noticed, even after a `null`")]
    objects: [Option<Option<Value>>; 2],
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WithoutObjects<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        while let Some(key) = self.fields.next_key::<&str>()? {
            let object = match key {
                "oldObject" => &mut self.objects[0],
                "object" => &mut self.objects[1],
                _ => return seed.deserialize(BorrowedStrDeserializer::new(key)).map(Some),
            };
            if object.replace(self.fields.next_value_seed(ObjectOrNull(self.part))?).is_some() {
                return Err(Error::custom("an object is given twice"));
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.fields.next_value_seed(seed)
    }
}

struct ObjectOrNull<'p>(Part<'p>);
seed!(ObjectOrNull, deserialize_option);

impl<'de> Visitor<'de> for ObjectOrNull<'_> {
    type Value = Option<Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or null")
    }

    fn visit_none<E: Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        Object::Root(self.0).deserialize(deserializer).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;

    const UPDATE: &str = r#"{"kind": "AdmissionReview", "request": {
        "uid": "1", "kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"},
        "namespace": "ns", "operation": "UPDATE", "userInfo": {"username": "me"},
        "object": {"metadata": {"name": "a", "managedFields": []}, "spec": [1], "status": {"ph\u0061se": "New", "b": 1}},
        "oldObject": {"status": {"phase": "Done"}}, "subResource": "status"}}"#;
    const STORED: &str = r#"{"status": {"phase": "Done"}}"#;

    fn read(body: &[u8]) -> Option<Skimmed<'_>> {
        let (top, status) = (BTreeSet::from(["metadata", "status"].map(String::from)), BTreeSet::from(["phase"]));
        skim(body, Part::Fields { top: &top, status: Some(&status) })
    }

    #[test]
    fn an_update_gives_the_wanted_fields_and_the_rest_of_the_request() {
        let Skimmed { request, stored, sent } = read(UPDATE.as_bytes()).unwrap();
        assert_eq!(sent, json!({"metadata": {"name": "a"}, "status": {"phase": "New"}}));
        assert_eq!(stored, Some(json!({"status": {"phase": "Done"}})));
        assert_eq!((&*request.uid, &*request.user_info.username, request.on_status()), ("1", "me", true));
    }

    #[test]
    fn a_create_has_no_stored_object() {
        let create = UPDATE.replace("UPDATE", "CREATE").replace(STORED, "null");
        assert_eq!(read(create.as_bytes()).unwrap().stored, None);
    }

    #[test]
    fn what_the_decoder_refuses_is_not_skimmed() {
        for (from, to) in [
            (r#""uid": "1""#, r#""uid": """#),
            (r#""uid": "1""#, r#""uid": "1", "uid": "2""#),
            (r#""uid": "1""#, r#""uid": "1", "object": null"#),
            (r#""uid": "1""#, r#""uid": "1", "oldObjec\u0074": {}"#),
            (r#""kind": "AdmissionReview""#, &UPDATE[1..UPDATE.len() - 1]),
            (r#""ns""#, r#""../secrets""#),
            ("UPDATE", "CREATE"),
            ("UPDATE", "DELETE"),
            ("UPDATE", "CONNECT"),
            (STORED, "null"),
            ("[1]", "[1,]"),
            (r#""status"}}"#, r#""status"}} 1"#),
        ] {
            let body = UPDATE.replace(from, to);
            assert!(Request::decode(body.as_bytes()).is_err() && read(body.as_bytes()).is_none(), "{to}");
        }
        let not_utf8: Vec<_> =
            UPDATE.replace("[1]", r#""~""#).bytes().map(|byte| if byte == b'~' { 0xff } else { byte }).collect();
        assert!(Request::decode(&not_utf8).is_err() && read(&not_utf8).is_none());
    }
}
