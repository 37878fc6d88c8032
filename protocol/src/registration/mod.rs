//! What the two webhook configurations must hold: the entries for each guard, and the URL that each entry calls.

mod entry;
mod readiness;
mod route;
mod served;

pub use entry::{Endpoint, Entry, Install, Registration};
pub use readiness::{Cause, NotReady};
pub use route::{GuardRef, Phase, Route};
pub use served::{Served, ServedVersion, Shape};
