//! The base manifests, embedded so that the binary can print them.

const BASE: &str = include_str!("../base/fencepost.yaml");

/// The namespace that the base is rendered for.
pub const NAMESPACE: &str = "fencepost-system";
/// The image that the base names.
pub const IMAGE: &str = concat!("localhost/fencepost:", env!("CARGO_PKG_VERSION"));

/// Returns the base manifests for another namespace and image.
///
/// Both are put between double quotes without escaping, so the caller must make sure that neither holds one.
pub fn render(namespace: &str, image: &str) -> String {
    let quoted = |text: &str| format!("\"{text}\"");
    let parts: Vec<_> =
        BASE.split(&quoted(IMAGE)).map(|part| part.replace(&quoted(NAMESPACE), &quoted(namespace))).collect();
    parts.join(&quoted(image))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_left_of_the_default_namespace_and_image() {
        let rendered = render("other", "example.com/fencepost:1");
        assert!(!rendered.contains(NAMESPACE) && !rendered.contains("localhost/"));
        assert_eq!(rendered.matches("image: \"example.com/fencepost:1\"").count(), 2);
    }

    #[test]
    fn no_role_has_a_wildcard() {
        assert!(BASE.split("\n---\n").filter(|document| document.contains("\nrules:")).all(|role| !role.contains('*')));
    }
}
