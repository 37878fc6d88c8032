//! Code that was written against a release still compiles. There is nothing to run: a lost or changed item is a compile error.
//!
//! Each function here takes the released parameters, passes them on and returns the released type. Add modules for a
//! release that offers more.
#![allow(dead_code, irrefutable_let_patterns, reason = "it is only compiled, and an enum may gain variants")]
#![allow(clippy::all, clippy::pedantic, reason = "the signatures are fixed")]

/// Compiles only if the module or enum has each of the names.
macro_rules! exists {
    ($($parent:ident)::+: $($name:ident),+) => {
        #[allow(unused_imports, reason = "the import is the check")]
        use $($parent)::+::{$($name as _),+};
    };
}

/// Compiles only if the type has each of the traits.
macro_rules! implements {
    ($type:ty: $($traits:tt)+) => {
        const _: () = {
            const fn has<T: $($traits)+>() {}
            has::<$type>();
        };
    };
}

#[rustfmt::skip]
mod v0_1;
#[rustfmt::skip]
mod v0_1_items;

/// Compiles only if a field has exactly the type `T`. A reference would also take a type that dereferences to `T`.
fn is<T>(_: *const T) {}
