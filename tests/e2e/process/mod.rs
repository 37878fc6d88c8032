//! Fencepost as a process: starting, serving and stopping. These tests have control planes of their own.

mod lifecycle;
mod transport;
