//! What a user asks to download.

use std::path::PathBuf;
use std::time::Duration;

use lanfirst_core::Id;
use lanfirst_core::invite::Link;
use lanfirst_core::origin::{Digest, Resource};
use lanfirst_core::text::unquote;

use crate::config::Swarm;
use crate::http::Route;

/// What to download. Start from [`Get::new`] and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Get {
    /// An HTTP or HTTPS URL, a link or other magnet URI, or the path of a `.torrent` file.
    pub source: String,
    /// In place of a source: the latest that a member has shared under this [name](crate::Share::name).
    pub name: Option<String>,
    /// Globs that choose a part of a folder, as for [`Share::exclude`](crate::Share::exclude). Each must match
    /// something. A part is not offered to others.
    pub only: Vec<String>,
    /// Bring an existing target up to date, and fetch only the pieces that it lacks. What an earlier download put there
    /// and the content now lacks is removed, unless the user has changed it. A file of the user's that the content
    /// names is kept as `NAME.mine`, unless [`force`](Self::force) is set.
    pub update: bool,
    /// The resulting file or folder. If this is a folder already, or ends in a slash, the content goes inside it
    /// under its own name. By default it goes inside the current folder. Missing folders are made.
    pub output: Option<PathBuf>,
    /// The group to ask. By default a URL takes the only one that is joined, and a torrent all.
    pub group: Option<Id>,
    /// The file's SHA-256. It is checked, and finds the file under any URL.
    pub sha256: Option<[u8; 32]>,
    /// Further digests that the file must have. A SHA-512 also finds it under any URL, if it is in a cache.
    pub digests: Vec<Digest>,
    /// Take a copy that has the SHA-256 or the SHA-512 without asking the origin whether it has that file too.
    pub trust_digest: bool,
    /// No token is in the URL's path, however random it looks, so the path does not make the download private.
    pub has_public_path: bool,
    /// The proxy and the authorities for the origin.
    pub route: Route,
    /// Headers for the URL's own host, and for no other.
    pub headers: Vec<(String, String)>,
    /// Trade the file in the group even if it took credentials, or its origin calls it private.
    pub share_private: bool,
    /// Make no request to an origin.
    pub lan_only: bool,
    /// The most bytes a second to take from the origin.
    pub origin_limit: Option<u64>,
    /// Replace the files that the content names, if they exist. Other files in a folder stay.
    pub force: bool,
    /// Put a copy of a single file in the cache, unless it is private.
    pub keep: bool,
    /// Make no holding of a small file that is kept. `serve` loads every holding, and looks the cache up.
    pub is_one_of_many: bool,
    /// How long the result is still offered after its [release](crate::Download::released), if the client runs on.
    pub linger: Duration,
    /// Go on serving the result until the client stops.
    pub stay: bool,
    /// Trade a torrent with peers outside the group too.
    pub swarm: Option<Swarm>,
}

impl Get {
    /// Gets `source` with the defaults.
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            name: None,
            only: Vec::new(),
            update: false,
            output: None,
            group: None,
            sha256: None,
            digests: Vec::new(),
            trust_digest: false,
            has_public_path: false,
            route: Route::default(),
            headers: Vec::new(),
            share_private: false,
            lan_only: false,
            origin_limit: None,
            force: false,
            keep: false,
            is_one_of_many: false,
            linger: Duration::ZERO,
            stay: false,
            swarm: None,
        }
    }

    /// Gets the latest share with this [`name`](Self::name).
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::new("") }
    }

    /// Sets [`output`](Self::output).
    pub fn to(self, output: impl Into<PathBuf>) -> Self {
        Self { output: Some(output.into()), ..self }
    }

    /// Whether the source is a URL rather than a link or a `.torrent` file.
    pub fn is_url(&self) -> bool {
        self.scheme().is_some_and(|scheme| scheme != "magnet") && self.source.contains("://")
    }

    /// Whether the source is a link that carries the secret of a one-off group.
    pub fn is_one_off(&self) -> bool {
        self.source.parse::<Link>().is_ok_and(|link| link.secret.is_some())
    }

    /// What a URL or a link calls its content.
    pub fn file_name(&self) -> Option<Vec<u8>> {
        let of_link = || Some(self.source.parse::<Link>().ok()?.magnet.name?.into_bytes());
        Resource::parse(&self.source, &[]).map_or_else(|_| of_link(), |resource| resource.file_name())
    }

    pub(super) fn is_link(&self) -> bool {
        self.scheme().is_some_and(|scheme| scheme == "magnet")
    }

    fn scheme(&self) -> Option<String> {
        let (scheme, _) = unquote(&self.source).split_once(':')?;
        (scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphabetic())).then(|| scheme.to_ascii_lowercase())
    }
}

/// Leaves out the source and the headers, which may hold secrets.
impl std::fmt::Debug for Get {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Get").field("output", &self.output).finish_non_exhaustive()
    }
}
