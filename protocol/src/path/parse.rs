//! From text to a [`Path`], with errors that give the right spelling.

use std::str::FromStr;

use jsonptr::Pointer;

use super::{Path, Token};

const MAX_TOKENS: usize = 32;
const MAX_KEY_FIELDS: usize = 4;

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the path is empty: write a JSON Pointer, such as /status/phase".to_owned());
        }
        if !text.starts_with('/') {
            return Err(format!("{text:?} is not a JSON Pointer: write {}", respell(text)));
        }
        let pointer =
            Pointer::parse(text).map_err(|_| format!("{text:?} has a bare ~: write ~0 for ~ and ~1 for /"))?;
        let tokens = pointer.tokens().map(|token| parse_token(&token.decoded())).collect::<Result<Vec<_>, _>>();
        let tokens = tokens.map_err(|why| format!("in {text:?}, {why}"))?;
        match tokens.first() {
            _ if tokens.len() > MAX_TOKENS => Err(format!("{text:?} has more than {MAX_TOKENS} tokens")),
            _ if tokens.iter().rev().skip(1).any(|token| *token == Token::Ordinal) => {
                Err(format!("in {text:?}, @ordinal is a number, so nothing can follow it"))
            }
            Some(Token::Key(key)) if ["status.", "spec.", "metadata."].iter().any(|root| key.starts_with(root)) => {
                Err(format!("{text:?} joins fields with dots: write {}", respell(text)))
            }
            Some(Token::Key(_)) => Ok(Self { tokens }),
            _ => Err(format!("{text:?} must start with a top-level field, such as /status")),
        }
    }
}

fn parse_token(text: &str) -> Result<Token, String> {
    if let Some(inner) = text.strip_prefix('(') {
        return parse_list_token(
            inner
                .strip_suffix(')')
                .ok_or_else(|| format!("{text:?} lacks its closing bracket; a / inside the brackets is written ~1"))?,
        );
    }
    match text {
        "" => Err("a token is empty: remove the extra /".to_owned()),
        "@json" => Ok(Token::Json),
        "@ordinal" => Ok(Token::Ordinal),
        _ if text.starts_with('@') => Err(format!("{text:?} is an unknown token: those with @ are @json and @ordinal")),
        _ if text.contains(['[', ']', '(', ')']) => Err(format!(
            "{text:?} is an unknown token: for a list write /(type) for each item or /(type=Ready) for one, after its name"
        )),
        _ => match text.split_once('*') {
            None => Ok(Token::Key(text.to_owned())),
            Some((prefix, "")) => Ok(Token::Each(prefix.to_owned())),
            Some(_) => Err(format!("{text:?} is an unknown token: one * may stand alone or end a token")),
        },
    }
}

fn parse_list_token(inner: &str) -> Result<Token, String> {
    let (fields, value) = inner.split_once('=').map_or((inner, None), |(field, value)| (field, Some(value)));
    let fields: Vec<String> = fields.split('+').map(str::to_owned).collect();
    let plain =
        |field: &String| !field.is_empty() && !field.contains(|c: char| c.is_whitespace() || "()*,!?@".contains(c));
    match (fields.as_slice(), value) {
        _ if !fields.iter().all(plain) => {
            Err(format!("({inner}) does not name fields: write (type), (name+namespace) or (type=Ready)"))
        }
        (_, None) if fields.len() > MAX_KEY_FIELDS => Err(format!("({inner}) has more than {MAX_KEY_FIELDS} fields")),
        (_, None) => Ok(Token::Keyed(fields)),
        ([field], Some(value)) if !value.starts_with('=') => {
            Ok(Token::Item { field: field.clone(), value: value.to_owned() })
        }
        (_, Some(_)) => Err(format!("({inner}) must compare one field with one =, as in (type=Ready)")),
    }
}

/// The pointer that a dotted path, or the JSONPath of `kubectl`, most likely means.
fn respell(dotted: &str) -> String {
    let mut pointer = String::new();
    for (index, piece) in dotted.trim_matches(['{', '}', '$', '/']).split(['[', ']']).enumerate() {
        let tokens: Vec<String> = if index % 2 == 0 {
            piece.split(['.', '/']).filter(|key| !key.is_empty()).map(str::to_owned).collect()
        } else {
            let inner =
                piece.trim_start_matches("?(@.").trim_end_matches(')').replace("==", "=").replace(['"', '\''], "");
            let inner = inner.replace('/', "~1");
            vec![if inner.contains('=') { format!("({inner})") } else { inner }]
        };
        for token in tokens {
            pointer = pointer + "/" + &token;
        }
    }
    crate::json::one_line(&pointer, 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_token_prints_as_it_was_written() {
        for text in [
            "/status/nodes/*/stage",
            "/metadata/name/@ordinal",
            "/status/parents/(parentRef+controllerName)/conditions/(type)/observedGeneration",
            "/status/conditions/(type=example.com~1Ready)/status",
            "/metadata/annotations/example.com~1state_*/@json/*/stage",
        ] {
            assert_eq!(text.parse::<Path>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn errors_give_the_fix() {
        for (text, fix) in [
            (".status.phase", "write /status/phase"),
            ("status/phase", "write /status/phase"),
            ("/status.phase", "write /status/phase"),
            (r#"{.status.conditions[?(@.type=="Ready")].status}"#, "write /status/conditions/(type=Ready)/status"),
            (".metadata.annotations['a.io/b']", "write /metadata/annotations/a.io~1b"),
            ("/status/", "remove the extra /"),
            ("/status/@yaml", "@json"),
            ("/metadata/name/@ordinal/a", "nothing can follow it"),
            ("/status/a*b", "end a token"),
            ("/status/**", "end a token"),
            ("/status/conditions[0]", "(type=Ready)"),
            ("/status/conditions/(type", "closing bracket"),
            ("/status/conditions/()", "does not name fields"),
            ("/status/conditions/(type==Ready)", "one ="),
            ("/status/a~b", "~0"),
            ("/*/phase", "top-level field"),
            ("", "empty"),
        ] {
            let error = text.parse::<Path>().unwrap_err();
            assert!(error.contains(fix), "{text}: {error}");
        }
    }
}
