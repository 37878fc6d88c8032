//! What the two webhook configurations must hold: the entries for each guard, and the URL that each entry calls.

mod budget;
mod entry;
mod misfit;
mod opt_in;
mod readiness;
mod route;
mod served;
mod url_secret;

pub use budget::{Budget, Demand, Room};
pub use entry::{Credentials, Endpoint, Entry, Install, Registration};
pub use misfit::Admission;
pub(crate) use misfit::{Misfit, RuleSet, warning};
pub use opt_in::OptIn;
pub use readiness::{Cause, NotReady};
pub use route::{GuardRef, GuardRoute, Phase, Route};
pub use served::{Served, ServedVersion, Shape};
pub use url_secret::{Period, UrlPath};
