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

    /// Compiles each item of the list `field`. A problem names its item, as in `when[1].path`.
    pub(crate) fn compile_each<S, T>(
        field: &str,
        specs: &[S],
        compile: impl Fn(&S) -> Result<T, Self>,
    ) -> impl Iterator<Item = Result<T, Self>> {
        let numbered = specs.iter().enumerate();
        numbered.map(move |(index, spec)| compile(spec).map_err(|problem| problem.within(&format!("{field}[{index}]"))))
    }

    /// Compiles a guard's rules. It fails with all `problems` so far and with those of the rules, if there are any.
    pub(crate) fn compile_rules<S, T>(
        mut problems: Vec<Self>,
        specs: &[S],
        compile: impl Fn(&S) -> Result<T, Self>,
    ) -> Result<Vec<T>, Vec<Self>> {
        let compiled = Self::compile_each("spec.rules", specs, compile);
        let rules = compiled.filter_map(|rule| rule.map_err(|problem| problems.push(problem)).ok()).collect();
        if problems.is_empty() { Ok(rules) } else { Err(problems) }
    }

    /// Checks how many rules there are, and that each has a name of its own that can be a metric's label.
    pub(crate) fn check_rule_names<'a>(names: impl Iterator<Item = &'a String>) -> Vec<Self> {
        let names: Vec<_> = names.collect();
        if !(1..=64).contains(&names.len()) {
            return vec![Self::new("spec.rules", "give between 1 and 64 rules")];
        }
        let check = |(index, name): (usize, &&String)| {
            let why = if !crate::names::is_label_value(name) {
                "use 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end".to_owned()
            } else if names[..index].contains(name) {
                format!("another rule is named {name:?}: rename one")
            } else {
                return None;
            };
            Some(Self::new(format!("spec.rules[{index}].name"), why))
        };
        names.iter().enumerate().filter_map(check).collect()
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
