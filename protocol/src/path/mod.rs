//! Paths: JSON Pointers with tokens for maps, keyed lists and JSON inside strings.
//!
//! A path is walked through the stored and the new object together. Each match of its wildcards is an *entry*.

mod allowed;
mod edit;
mod parse;
mod schema;
mod walk;

use std::{
    fmt::{self, Write},
    mem,
    rc::Rc,
};

pub(crate) use edit::Fix;
pub use schema::Schema;
pub(crate) use schema::nearest;
pub use walk::{Match, Sides};

use crate::json;

/// A parsed path. Its first token is always a plain key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    tokens: Vec<Token>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    /// A member of a map, or an index into a list.
    Key(String),
    /// `prefix*`: each value of a map whose key starts so.
    Each(String),
    /// `(a+b)`: each item of a list, old paired with new by these fields.
    Keyed(Vec<String>),
    /// `(a=x)`: the first item of a list whose field is `x`.
    Item { field: String, value: String },
    /// `@json`: the document inside a string.
    Json,
    /// `@ordinal`: the number that ends a string. It is always the last token.
    Ordinal,
}

impl Token {
    pub(crate) fn is_wildcard(&self) -> bool {
        matches!(self, Self::Each(_) | Self::Keyed(_))
    }
}

/// What one wildcard matched. Every entry below it has a copy, so the text is shared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Key(Rc<str>),
    /// Nothing makes a list's keys unique, so the `nth` item with these values pairs with the `nth` on the other side.
    Item {
        values: Rc<[String]>,
        nth: usize,
    },
}

/// Identifies one entry of a path: what each of its wildcards matched, in order.
pub(crate) type Bindings = Vec<Binding>;

impl Path {
    pub(crate) fn of_keys(keys: &[&str]) -> Self {
        Self { tokens: keys.iter().map(|&key| Token::Key(key.to_owned())).collect() }
    }

    pub(crate) fn of_tokens(tokens: &[Token]) -> Self {
        Self { tokens: tokens.to_vec() }
    }

    pub(crate) fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// Each start of the path that ends at a `(key)`.
    pub(crate) fn keyed_lists(&self) -> impl Iterator<Item = Self> {
        let ends = self.tokens.iter().enumerate().filter(|(_, token)| matches!(token, Token::Keyed(_)));
        ends.map(|(end, _)| Self { tokens: self.tokens[..=end].to_vec() })
    }

    /// The top-level field that the path lies in.
    pub(crate) fn root(&self) -> &str {
        match self.tokens.first() {
            Some(Token::Key(key)) => key,
            _ => "",
        }
    }

    /// The field of its root that the path lies in, if it lies in just one.
    pub(crate) fn second_key(&self) -> Option<&str> {
        match self.tokens.get(1) {
            Some(Token::Key(key)) => Some(key),
            _ => None,
        }
    }

    pub(crate) fn in_status(&self) -> bool {
        self.root() == "status"
    }

    /// How many wildcards it has.
    pub fn wildcards(&self) -> usize {
        self.tokens.iter().filter(|token| token.is_wildcard()).count()
    }

    /// How many wildcards lie in the start that the two paths share.
    pub(crate) fn shared_wildcards(&self, other: &Self) -> usize {
        self.tokens.iter().zip(&other.tokens).take_while(|(a, b)| a == b).filter(|(a, _)| a.is_wildcard()).count()
    }

    /// Whether each of this path's wildcards can stand for the one at the same place among those of `other`.
    pub(crate) fn wildcards_follow(&self, other: &Self) -> bool {
        let kinds = |path: &Self| -> Vec<_> {
            path.tokens.iter().filter(|token| token.is_wildcard()).map(mem::discriminant).collect()
        };
        kinds(other).starts_with(&kinds(self))
    }

    pub(crate) fn ends_at_wildcard(&self) -> bool {
        self.tokens.last().is_some_and(Token::is_wildcard)
    }

    /// The path with its wildcards filled in, for a message.
    pub(crate) fn locate(&self, entry: &[Binding]) -> String {
        let mut bindings = entry.iter();
        let mut located = String::new();
        for token in &self.tokens {
            let binding = if token.is_wildcard() { bindings.next() } else { None };
            let text = match (token, binding) {
                (_, Some(Binding::Key(key))) => key.to_string(),
                (Token::Key(key), _) => key.clone(),
                (Token::Keyed(fields), Some(Binding::Item { values, .. })) => {
                    let pairs: Vec<_> =
                        fields.iter().zip(values.iter()).map(|(field, text)| format!("{field}={text}")).collect();
                    format!("({})", pairs.join("+"))
                }
                (Token::Each(prefix), _) => format!("{prefix}*"),
                (Token::Keyed(fields), _) => format!("({})", fields.join("+")),
                (Token::Item { field, value }, _) => format!("({field}={value})"),
                (Token::Json, _) => "@json".to_owned(),
                (Token::Ordinal, _) => "@ordinal".to_owned(),
            };
            let _ = write!(located, "/{}", jsonptr::Token::new(text).encoded());
        }
        json::one_line(&located, 1024)
    }
}

/// Whether what `tokens` lead to can be the field below `keys`, contain it, or lie inside it.
pub(crate) fn overlaps(tokens: &[Token], keys: &[&str]) -> bool {
    tokens.iter().zip(keys).all(|(token, key)| match token {
        Token::Key(name) => name == key,
        Token::Each(prefix) => key.starts_with(prefix),
        Token::Keyed(_) | Token::Item { .. } | Token::Json | Token::Ordinal => false,
    })
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.locate(&[]))
    }
}
