//! Fencepost's API types and every decision that it makes.
//!
//! Nothing here does I/O, reads a clock or awaits. A decision that depends on the cluster names the fact that it
//! lacks, and its caller fetches that fact and asks again. The webhook, the controller, the offline commands and the
//! model checker therefore all run the same code.

mod cel;
pub mod child;
pub mod depth;
pub mod guard;
pub mod job;
pub mod json;
pub mod key;
pub mod kinds;
pub mod mark;
pub mod names;
pub mod partial;
pub mod path;
pub mod recording;
pub mod registration;
mod request;
mod scope;
pub mod status;
mod timings;

pub use request::{Reason, Refusal, User};
pub use scope::WriteScope;
pub use timings::Timings;
