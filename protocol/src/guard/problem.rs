//! What is wrong with a guard.

/// Something wrong with a guard: the field, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Problem {
    pub field: String,
    pub message: String,
}

impl Problem {
    pub(crate) fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }

    /// Several problems on one line.
    pub fn join(problems: &[Self]) -> String {
        problems.iter().map(Self::to_string).collect::<Vec<_>>().join("; ")
    }

    /// The same problem, seen from the object that holds its field.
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
