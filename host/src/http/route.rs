//! The choices that decide how an origin is reached.

use std::path::PathBuf;

/// How origins are reached, and whom they must be certified by. The default follows the system and the environment.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Route {
    /// PEM files with further authorities to trust.
    pub roots: Vec<PathBuf>,
    /// Trust those alone, and not the system's.
    pub only_these_roots: bool,
    /// An `http`, `https`, `socks5` or `socks5h` proxy, in place of those in the environment. Empty means none.
    pub proxy: Option<String>,
    /// A proxy for `http` URLs alone, in place of the one in the environment.
    pub http_proxy: Option<String>,
    /// Refuse every host that is or resolves to a loopback or a link-local address, after redirects too.
    pub refuses_local: bool,
}

/// Leaves out the proxy, which may hold a password.
impl std::fmt::Debug for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Route").field("roots", &self.roots).finish_non_exhaustive()
    }
}
