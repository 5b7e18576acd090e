//! Asking the system's firewall whether neighbours are let in, and which commands would let them.

mod firewalld;
mod macos;
mod need;
mod tool;
mod ufw;
mod windows;

pub use self::need::{Finding, Need};
pub use self::tool::{Line, run_as_administrator};

/// What each firewall that is installed says, with its name.
pub fn inspect(need: &Need) -> Vec<(&'static str, Finding)> {
    let findings = if cfg!(windows) {
        vec![("Windows Firewall", windows::inspect(need, &tool::run))]
    } else if cfg!(target_os = "macos") {
        vec![("the macOS firewall", macos::inspect(need, &tool::run))]
    } else {
        vec![("ufw", ufw::inspect(need, &tool::run)), ("firewalld", firewalld::inspect(need, &tool::run))]
    };
    findings.into_iter().filter_map(|(name, finding)| Some((name, finding?))).collect()
}
