//! What the commands work out from the writes of an operator: `audit`, `suggest` and `provoke`.
//!
//! Nothing here does I/O, reads a clock or awaits. No pod needs this crate.

pub mod audit;
pub mod children;
mod churn;
mod fights;
mod following;
mod loops;
mod noise;
pub mod provoke;
pub mod search;
mod stream;
pub mod suggest;
pub mod text;
mod yaml;
