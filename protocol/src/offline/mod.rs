//! What the commands work out for themselves, from files or from objects that they have read.

pub mod advice;
pub(crate) mod audit;
pub(crate) mod case;
pub(crate) mod child_case;
pub(crate) mod explain;
pub(crate) mod explain_child;
pub mod export;
mod following;
mod loops;
mod noise;
pub mod open_reports;
pub mod provoke;
pub mod recording;
pub mod report;
mod select;
mod stream;
pub(crate) mod suggest;
