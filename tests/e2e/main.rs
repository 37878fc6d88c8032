//! End-to-end tests, all against a real kube-apiserver. docs/testing.md says how to choose the cluster.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a helper that fails should fail its test")]
#![allow(unreachable_pub, reason = "nothing in a test binary is reachable")]

#[path = "../bench/mod.rs"]
mod bench;
mod calls;
#[path = "../chaos/mod.rs"]
mod chaos;
mod children;
mod ci;
mod clients;
mod commands;
mod demo;
mod failures;
mod harness;
mod how_tos;
mod install;
mod jobs;
mod links;
mod monitoring;
mod node;
mod process;
mod readme;
mod status;
