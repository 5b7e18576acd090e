//! What a proxy's user may choose.

use std::path::PathBuf;

use lanfirst_core::origin::Url;
use lanfirst_host::Id;

/// How a [`Proxy`](crate::Proxy) behaves. Start from `default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The group to ask. By default it is the only one that is joined, and with none only the cache is used.
    pub group: Option<Id>,
    /// Also take from members what no publisher's hash covers, if its origin gives it a version.
    pub trust_members: bool,
    /// Offer the group what an origin gives only to those with a credential.
    pub share_private: bool,
    /// Hosts, with their subdomains, whose traffic is never looked at.
    pub bypass: Vec<String>,
    /// Where the child works. Lock files and settings are looked for there.
    pub folder: PathBuf,
}

impl Settings {
    pub(crate) fn bypasses(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        self.bypass.iter().map(|entry| entry.trim().trim_start_matches(['*', '.']).to_ascii_lowercase()).any(|entry| {
            let server = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
            [host, &server]
                .iter()
                .any(|name| name.strip_suffix(&entry).is_some_and(|it| it.is_empty() || it.ends_with('.')))
        })
    }
}
