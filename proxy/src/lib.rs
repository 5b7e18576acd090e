//! An HTTP proxy through which unchanged package managers take published files from the LAN.
//!
//! Everything passes through as it is, but for the body of a GET that an ecosystem recognises as a published file. That
//! comes from the cache, from the group, or once from the origin.
//!
//! ```no_run
//! # fn run(client: lanfirst_host::Client) -> Result<(), Box<dyn std::error::Error>> {
//! let proxy = lanfirst_proxy::Proxy::for_child(client, Default::default())?;
//! std::process::Command::new("uv").arg("sync").envs(proxy.environment()).status()?;
//! println!("{} bytes came from neighbours", proxy.finish().lan_bytes);
//! # Ok(())
//! # }
//! ```

mod authority;
mod connection;
mod conversation;
mod ecosystems;
mod facts;
mod locks;
mod message;
mod mirror;
mod programs;
mod published;
mod relay;
mod server;
mod settings;
mod supply;
mod tokens;
mod trust;
mod tunnel;

pub use self::server::Proxy;
pub use self::settings::Settings;
pub use self::supply::Savings;

/// A panic in one task is reported there, and need not take the others with it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
