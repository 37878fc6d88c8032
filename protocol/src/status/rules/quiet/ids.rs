//! Tells whether two texts differ in nothing but numbers and IDs. What may be a word is taken for one.

use crate::cel;

/// The lengths of a UUID's groups.
const UUID: [usize; 5] = [8, 4, 4, 4, 12];

/// Matches a word of letters that are not all hex digits. No such word is an ID or a part of one.
const WORD_PATTERN: &str = r"\b[a-fA-F]*[g-zG-Z][a-zA-Z]*\b";

/// CEL charges for a search by the length of the text, so the pre-filter searches none that is longer.
const LONGEST_SEARCHED: usize = 1024;

/// Whether the texts are the same apart from their numbers and IDs.
pub fn are_alike(a: &str, b: &str) -> bool {
    masked(a).eq(masked(b))
}

/// CEL that is true for the strings `o` and `n` wherever [`are_alike`] is.
pub(super) fn may_be_alike() -> String {
    let words = cel::quote(WORD_PATTERN);
    let too_long = format!("size(o) > {LONGEST_SEARCHED} || size(n) > {LONGEST_SEARCHED}");
    format!("({too_long} || [o.findAll({words})] == [n.findAll({words})])")
}

/// The bytes of `text`, with one `None` in place of each number and ID.
fn masked(text: &str) -> impl Iterator<Item = Option<u8>> {
    let mut rest = text.as_bytes();
    let mut starts_word = true;
    std::iter::from_fn(move || {
        let first = *rest.first()?;
        let id = if starts_word { uuid_length(rest).or_else(|| id_length(rest)) } else { None };
        let hidden = id.or_else(|| number_length(rest));
        rest = &rest[hidden.unwrap_or(1)..];
        starts_word = !first.is_ascii_alphanumeric();
        Some(if hidden.is_some() { None } else { Some(first) })
    })
}

/// The longest start of `text` whose bytes are all `wanted`.
fn leading(text: &[u8], wanted: fn(&u8) -> bool) -> &[u8] {
    &text[..text.iter().take_while(|byte| wanted(byte)).count()]
}

/// The length of the UUID that `text` starts with.
fn uuid_length(text: &[u8]) -> Option<usize> {
    let mut rest = text;
    for (index, length) in UUID.into_iter().enumerate() {
        if index > 0 {
            rest = rest.strip_prefix(b"-")?;
        }
        let group = leading(rest, u8::is_ascii_alphanumeric);
        if group.len() != length || !group.iter().all(u8::is_ascii_hexdigit) {
            return None;
        }
        rest = &rest[length..];
    }
    Some(text.len() - rest.len())
}

/// The length of the word that `text` starts with, if that is a hash, an address or a random ID.
fn id_length(text: &[u8]) -> Option<usize> {
    let word = leading(text, u8::is_ascii_alphanumeric);
    let is_hex = |digits: &[u8]| digits.iter().all(u8::is_ascii_hexdigit);
    let numbers = word.split(u8::is_ascii_alphabetic).filter(|digits| !digits.is_empty()).count();
    let is_address = word.strip_prefix(b"0x").is_some_and(is_hex);
    let is_hash = is_hex(word) && word.len() >= if numbers > 0 { 7 } else { 8 };
    // A name such as Ec2InstanceNotFound has one number, or words in lower case.
    let spells_a_word = word.windows(6).any(|letters| letters.iter().all(u8::is_ascii_lowercase));
    let is_random = word.len() >= 8 && numbers >= if spells_a_word { 3 } else { 2 };
    (is_address || is_hash || is_random).then_some(word.len())
}

/// The length of the number that `text` starts with. It includes a fraction, and so the rest of an IPv4 address.
fn number_length(text: &[u8]) -> Option<usize> {
    let mut length = leading(text, u8::is_ascii_digit).len();
    while length > 0 && matches!(text[length..], [b'.', b'0'..=b'9', ..]) {
        length += 1 + leading(&text[length + 1..], u8::is_ascii_digit).len();
    }
    (length > 0).then_some(length)
}

#[cfg(test)]
mod tests {
    use super::are_alike;

    #[test]
    fn numbers_and_ids_may_differ() {
        for (a, b) in [
            ("request 6f1c2a90-77d1-4e0b-9a55-0c1d2e3f4a5b.", "request ABCDEFAB-beef-4abc-8def-99aa88bb77cc."),
            ("retry 9 in 1.5s", "retry 10 in 30s"),
            ("read tcp 10.0.0.1:53211: reset", "read tcp 10.0.12.7:4100: reset"),
            ("commit 3fa9c1e", "commit 1234567"),
            ("trace=deadbeefcafe", "trace=00f067aa0ba902b7"),
            ("at 0xc000a1", "at 0xff"),
            ("RequestId: K2H6N7ZGQT6WHCEG", "RequestId: 4442587FB7D0A2F9"),
            ("(req_8Kx2mPq9Lz)", "(req_Zt41bQ7aaY)"),
            ("échec à 2026-03-01T10:00:00Z", "échec à 2026-03-02T09:59:59.5Z"),
        ] {
            assert!(are_alike(a, b), "{a} and {b}");
        }
    }

    #[test]
    fn anything_else_is_another_text() {
        for (a, b) in [
            ("access denied, request 1", "bucket not found, request 2"),
            ("bad feed", "bad face"),
            ("s3 failed", "ec2 failed"),
            ("x509UnknownAuthority", "x509CertificateExpired"),
            ("K8sS3AccessDenied", "K8sS3BucketMissing"),
            ("waited 5s", "waited 5m"),
            ("failed: 1", "failed: 1, 2"),
            ("failed", "failed 1"),
            ("1", ""),
            ("拒绝 1", "超时 1"),
        ] {
            assert!(!are_alike(a, b), "{a} and {b}");
        }
    }
}
