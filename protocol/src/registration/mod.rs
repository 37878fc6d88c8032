//! What the two webhook configurations must hold: the entries for each guard, and the URL that each entry calls.

mod budget;
mod entry;
mod kind;
mod misfit;
mod readiness;
mod route;
mod served;
mod url_secret;

pub use budget::{Budget, Demand, Room};
pub use entry::{Credentials, Endpoint, Entry, Install, Registration};
pub(crate) use kind::downcast;
pub use kind::{CompiledGuard, GuardKind, Kind, OptIn};
pub use misfit::Admission;
pub(crate) use misfit::{Misfit, RuleSet, warning};
pub use readiness::{Cause, NotReady};
pub use route::{GuardRef, GuardRoute, Phase, Route};
pub use served::{Served, ServedVersion, Shape};
pub use url_secret::{Period, UrlPath};
