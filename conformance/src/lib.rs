//! Tools that test an implementation of BEP 6 or of the lanfirst protocol, and a simulator of its core.

pub mod driver;
pub mod fuzz;
pub mod junit;
pub mod probe;
pub mod sim;
pub mod strategies;
pub mod suite;
