//! What every kind of guard has: a mode, selectors, a status, and the violations that it finds.

mod common;
mod decode;
pub(crate) mod enforce_in;
pub mod evidence;
mod exempt;
mod mode;
pub mod predicate;
mod problem;
pub mod selector;
mod source;
mod status;
mod target;
mod violation;

pub use common::Common;
pub use decode::decode;
pub use evidence::{DayCount, RuleId, RuleStatus, Sample, WriterCount};
pub use exempt::Exempt;
pub use mode::{Action, FailurePolicy, Mode};
pub use problem::Problem;
pub use selector::Namespaces;
pub use source::{SourceId, SourceKind};
pub use status::{Condition, GuardStatus, Truth};
pub use target::Target;
pub use violation::{Consequence, Violation};
