//! Code that was written against a release still compiles. There is nothing to run: a changed type is a compile error.
//!
//! Each function here takes the released parameters, passes them on and returns the released type. Add a module for a
//! release that offers more. scripts/public-api checks the rest of the API, such as variants and trait implementations.
#![allow(dead_code, irrefutable_let_patterns, reason = "it is only compiled, and an enum may gain variants")]
#![allow(clippy::all, clippy::pedantic, reason = "the signatures are fixed")]

#[rustfmt::skip]
mod v0_1;

/// Compiles only if a field has exactly the type `T`. A reference would also take a type that dereferences to `T`.
fn is<T>(_: *const T) {}
