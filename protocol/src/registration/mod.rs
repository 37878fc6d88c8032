//! What the two webhook configurations must hold: the entries for each guard, and the URL that each entry calls.

mod budget;
mod entry;
mod kind;
mod readiness;
mod route;
mod served;

pub use budget::{Budget, Demand, Room};
pub use entry::{Endpoint, Entry, Install, Registration};
pub use kind::{CompiledGuard, GuardKind, Kind, OptIn};
pub use readiness::{Cause, NotReady};
pub use route::{GuardRef, GuardRoute, Phase, Route};
pub use served::{Served, ServedVersion, Shape};
