//! JSON as deep as the API server stores it. serde_json by itself stops at 128 levels.

use serde::de::DeserializeSeed;

/// The API server's own limit is 10,000. An object's `managedFields` mirror it a few levels further down.
const MAX_DEPTH: usize = 10_100;
/// The most bytes outside strings. A whole object has at most 3 MiB, and parsed values take far more room than text.
const MAX_STRUCTURE: usize = 3 << 20;
/// A thread with this much stack can judge an object of `MAX_DEPTH`, with as much again inside an `@json`. It is only
/// address space until it is used.
pub const STACK_SIZE: usize = 256 << 20;

/// Why a text was not parsed.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    /// It is larger than any object.
    #[error("it has more values than the API server can store")]
    TooManyValues,
    /// It is deeper than any object.
    #[error("it is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    /// It is no JSON, or not of the expected form. This message may quote a value.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl From<ParseError> for serde_json::Error {
    fn from(error: ParseError) -> Self {
        serde::de::Error::custom(error)
    }
}

/// Parses one object with `seed`. It fails on a text that is deeper, or has more values, than the API server can store.
pub fn parse<'de, S: DeserializeSeed<'de> + Copy>(text: &'de str, seed: S) -> Result<S::Value, ParseError> {
    parse_within(MAX_STRUCTURE, text, seed)
}

/// Like [`parse`], for an AdmissionReview, which holds two objects.
pub fn parse_review<'de, S: DeserializeSeed<'de> + Copy>(text: &'de str, seed: S) -> Result<S::Value, ParseError> {
    parse_within(2 * MAX_STRUCTURE, text, seed)
}

fn parse_within<'de, S: DeserializeSeed<'de> + Copy>(
    max_structure: usize,
    text: &'de str,
    seed: S,
) -> Result<S::Value, ParseError> {
    let attempt = |unbounded: bool| {
        let mut parser = serde_json::Deserializer::from_str(text);
        if unbounded {
            parser.disable_recursion_limit();
        }
        seed.deserialize(&mut parser).and_then(|value| parser.end().map(|()| value))
    };
    // Measuring takes an extra pass over the text, so it is done only if the text is large or fails to parse.
    if text.len() > max_structure && measure(text).structure > max_structure {
        return Err(ParseError::TooManyValues);
    }
    attempt(false).or_else(|error| match measure(text).depth {
        0..128 => Err(error.into()),
        128..=MAX_DEPTH => Ok(attempt(true)?),
        _ => Err(ParseError::TooDeep),
    })
}

struct Measures {
    depth: usize,
    structure: usize,
}

fn measure(text: &str) -> Measures {
    let mut structure = 0;
    let mut depth = 0_usize;
    let mut deepest = 0;
    let mut in_string = false;
    let mut escaped = false;
    for byte in text.bytes() {
        match (in_string, byte) {
            _ if escaped => escaped = false,
            (true, b'\\') => escaped = true,
            (_, b'"') => in_string = !in_string,
            (false, b'[' | b'{') => depth += 1,
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
        structure += usize::from(!in_string);
    }
    Measures { depth: deepest, structure }
}

#[cfg(test)]
mod tests {
    #[test]
    fn brackets_in_strings_do_not_count() {
        assert_eq!(super::measure(r#"[{"a": "[[\"[[\\"}, [[]]]"#).depth, 3);
    }
}
