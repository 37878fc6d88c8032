//! Benchmarks: `make bench` runs them, and docs/performance.md holds their figures.
//!
//! They assert that each arm does the work that it stands for, and never how long that takes.

pub mod calls;
mod chart;
mod direct;
mod entries;
mod growth;
mod jobs;
pub mod jobs_at_scale;
mod measure;
mod memory;
mod peers;
pub mod queue;
mod replay;
mod search;
mod status_writes;
pub mod subjects;
