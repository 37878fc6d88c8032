//! What is wrong with a guard.

/// Something wrong with a guard: the field, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Problem {
    /// The path of the field, such as `spec.rules[0].name`.
    pub field: String,
    /// What is wrong with it, and the fix.
    pub message: String,
}

impl Problem {
    pub(crate) fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }

    /// Puts several problems on one line.
    pub fn join(problems: &[Self]) -> String {
        problems.iter().map(Self::to_string).collect::<Vec<_>>().join("; ")
    }

    /// Prefixes the field with that of the object that holds it.
    pub(crate) fn within(self, parent: &str) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        Self { field: format!("{parent}{dot}{}", self.field), ..self }
    }

    /// A guard's name is part of its webhook entries' names, which must stay DNS names.
    pub(crate) fn check_guard_name(name: &str) -> Result<(), Self> {
        if name.len() <= 200 && crate::names::is_subdomain(name) {
            return Ok(());
        }
        Err(Self::new("metadata.name", "use at most 200 lower-case letters, digits, '-' or '.'"))
    }
}

impl From<serde_path_to_error::Error<serde_json::Error>> for Problem {
    fn from(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        Self::new(error.path().to_string(), error.inner().to_string())
    }
}
