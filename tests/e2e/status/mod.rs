//! StatusGuard.

mod cases;
mod writes;
