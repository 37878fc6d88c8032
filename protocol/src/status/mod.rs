//! StatusGuard: from a guard and a write to a verdict.

mod comparison;
pub(crate) mod cost;
pub(crate) mod exact;
mod expression;
mod facts;
mod fit;
mod guard;
mod judge;
pub(crate) mod managed_fields;
mod never;
pub(crate) mod operator;
pub(crate) mod predicate;
pub(crate) mod prefilter;
#[cfg(test)]
mod properties;
mod quiet_filter;
mod read_from;
mod reads;
mod receipt;
mod register;
mod required;
pub(crate) mod rules;
pub(crate) mod spec;
#[cfg(test)]
pub(crate) mod testing;
mod verdict;
pub(crate) mod violated;
mod write;

pub use facts::{Facts, LeaseRef, Need};
pub use fit::RuleFit;
pub use guard::Guard;
pub(crate) use guard::Rule;
pub use read_from::{Read, ReadKind, Seen};
pub use reads::reads_of_strip;
pub use receipt::add_receipt;
pub use verdict::{Answer, Unjudged, Verdict};
pub(crate) use write::REQUEST_ANNOTATIONS;
pub use write::{Write, WriteScope, strip};

// These are defined elsewhere, and public only under this module.
pub use crate::{
    guard::Violation,
    offline::{
        audit::{AuditFinding, AuditedWrite, Auditor, Symptom},
        case::{Case, CaseResult},
        suggest::{Learner, Suggestion},
    },
    registration::Phase,
};
