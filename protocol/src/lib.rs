//! Fencepost's API types and every decision that it makes.
//!
//! Nothing here does I/O, reads a clock or awaits. A decision that depends on the cluster names the fact that it
//! lacks, and its caller fetches that fact and asks again. The webhook, the controller, the offline commands and the
//! model checker therefore all run the same code.

pub mod api;
mod cel;
pub mod child;
pub mod depth;
mod guard;
pub mod job;
mod json;
pub mod key;
pub mod kinds;
pub mod mark;
pub mod names;
mod offline;
pub mod partial;
pub mod path;
pub mod registration;
mod request;
pub mod status;

pub use guard::Namespaces;
pub use offline::{advice, export, open_reports, provoke, recording, report};
pub use request::{Reason, Refusal, User};
