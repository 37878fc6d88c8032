//! Parses YAML into JSON values, and remembers the line of every field.

use std::fmt;

use anyhow::{Result, anyhow};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::{Location, NonFiniteFloatPolicy, Spanned};

use super::{
    document::{Document, Lines},
    split::Text,
};

/// The documents of a text that has been [measured](crate::files::limits::Meter), without the empty ones.
pub(super) fn parse(text: &Text<'_>) -> Result<Vec<Document>> {
    let mut options = serde_saphyr::options! {
        // The file may hold a Secret.
        with_snippet: false,
        budget: None,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
    };
    options.alias_limits.max_total_replayed_events = usize::MAX;
    let trees: Vec<Spanned<Tree>> =
        serde_saphyr::from_multiple_with_options(text.content, options).map_err(|error| {
            // The parser counts lines from the start of the text, and not of the file.
            let why = error.to_string();
            let why = why.split_once(" at line ").map_or(why.as_str(), |(why, _)| why);
            anyhow!("{}: {why}", text.place(error.location().map_or(1, line)))
        })?;
    let document = |tree| {
        let (value, lines) = flatten(tree, text.content);
        Document::new(value, lines, text.file.clone(), text.first_line)
    };
    Ok(trees.into_iter().map(document).filter(|document| !document.value.is_null()).collect())
}

fn line(location: Location) -> usize {
    usize::try_from(location.line()).unwrap_or(1)
}

/// A JSON value whose parts know where they were written.
enum Tree {
    Scalar(Value),
    /// A number that JSON cannot hold. kubectl takes it for text, and prints a hash such as 12e4567 without quotes.
    NotFinite,
    List(Vec<Spanned<Self>>),
    Map(Vec<(Spanned<String>, Spanned<Self>)>),
}

fn flatten(tree: Spanned<Tree>, source: &str) -> (Value, Lines) {
    let mut below = Vec::new();
    let value = match tree.value {
        Tree::Scalar(value) => value,
        Tree::NotFinite => written(tree.defined, source).into(),
        Tree::List(items) => {
            let mut list = Vec::new();
            for item in items {
                let (value, lines) = flatten(item, source);
                below.push((String::new(), lines));
                list.push(value);
            }
            list.into()
        }
        Tree::Map(members) => {
            let mut map = Map::new();
            for (key, member) in members {
                let (value, lines) = flatten(member, source);
                below.push((key.value.clone(), Lines { line: line(key.referenced), ..lines }));
                map.insert(key.value, value);
            }
            map.into()
        }
    };
    (value, Lines { line: line(tree.referenced), below })
}

fn written(location: Location, source: &str) -> Option<&str> {
    let start = usize::try_from(location.span().byte_offset()?).ok()?;
    let length = usize::try_from(location.span().byte_len()?).ok()?;
    source.get(start..start + length)
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        Ok(Tree::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Tree, E> {
        Ok(Tree::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Tree, E> {
        Ok(Tree::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Tree, E> {
        Ok(if value.is_finite() { Tree::Scalar(value.into()) } else { Tree::NotFinite })
    }

    fn visit_str<E>(self, value: &str) -> Result<Tree, E> {
        Ok(Tree::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>().map(Tree::Map)
    }
}
