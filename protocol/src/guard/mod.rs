//! What every kind of guard has: a mode, selectors, a status, and the violations that it finds.

mod decode;
pub(crate) mod enforce_in;
pub(crate) mod evidence;
mod mode;
mod problem;
pub(crate) mod selector;
mod source;
mod status;
mod target;
mod violation;

pub use decode::decode;
pub use evidence::{DayCount, RuleId, RuleStatus, Sample, WriterCount};
pub use mode::{Action, FailurePolicy, Mode};
pub use problem::Problem;
pub use selector::Namespaces;
pub use source::{SourceId, SourceKind};
pub use status::{Condition, GuardStatus, Truth};
pub use target::Target;
pub use violation::Violation;
