//! Telling the credentials in a URL from the parts that name a file.

use alloc::string::String;
use alloc::vec::Vec;

use url::Url;

/// A parameter whose name contains one of these is a credential.
const CREDENTIAL_PARTS: [&str; 12] = [
    "auth",
    "credential",
    "hdnt",
    "hmac",
    "jwt",
    "passw",
    "policy",
    "secret",
    "session",
    "signature",
    "ticket",
    "token",
];
/// So is one whose name ends in one of these. They are too short to look for anywhere else.
const CREDENTIAL_ENDINGS: [&str; 6] = ["key", "keyid", "pass", "pwd", "sid", "sig"];
/// These say which version is meant, so their values may be hashes.
const VERSION_NAMES: [&str; 11] =
    ["build", "commit", "generation", "ref", "release", "rev", "revision", "tag", "v", "version", "versionid"];
/// These say which file is meant.
const FILE_NAMES: [&str; 5] = ["file", "filename", "id", "name", "path"];
/// A random run of this many letters and digits is long enough to be a secret.
const SECRET_LENGTH: usize = 16;
/// Public hosts file things under so many hex digits: a git commit, the end of PyPI's hash, and a SHA-256.
const HASH_LENGTHS: [usize; 3] = [40, 60, 64];

/// Whether the query has a parameter that is named like a credential, or whose value looks random.
pub(super) fn has_credential(url: &Url) -> bool {
    url.query_pairs().any(|(name, value)| {
        let lower = name.to_ascii_lowercase();
        CREDENTIAL_PARTS.iter().any(|part| lower.contains(part))
            || CREDENTIAL_ENDINGS.iter().any(|ending| lower.ends_with(ending))
            || looks_random(&name)
            || (looks_random(&value) && !VERSION_NAMES.contains(&lower.as_str()))
    })
}

/// The query without its signature. A signature comes with times and nonces under any name, so of a signed query only
/// the parameters that are known to name a file or a version stay.
pub(super) fn unsigned_query(url: &Url) -> String {
    if has_credential(url) { naming_query(url) } else { url.query().unwrap_or_default().into() }
}

/// The parameters that are known to name a file or a version.
pub(super) fn naming_query(url: &Url) -> String {
    let names_the_file = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default().to_ascii_lowercase();
        VERSION_NAMES.contains(&name.as_str()) || FILE_NAMES.contains(&name.as_str())
    };
    url.query().unwrap_or_default().split('&').filter(names_the_file).collect::<Vec<_>>().join("&")
}

/// Whether the path may be what lets its user in, as that of a shared link does.
pub(super) fn has_token(path: &str) -> bool {
    let is_hash = |segment: &str| {
        let hex = segment.strip_prefix("sha256:").unwrap_or(segment);
        HASH_LENGTHS.contains(&hex.len()) && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    split_name(path).0.any(|segment| looks_random(segment) && !is_hash(segment))
}

/// The path with `…` for each segment that looks like a signature, a token or their expiry. A file's name stays.
pub(super) fn masked_path(path: &str) -> String {
    let (segments, name) = split_name(path);
    let masked = segments.map(|segment| if looks_random(segment) || is_unix_time(segment) { "…" } else { segment });
    masked.chain(name).collect::<Vec<_>>().join("/")
}

/// Parts the other segments from a file's name, which comes last and has a dot.
fn split_name(path: &str) -> (impl Iterator<Item = &str>, Option<&str>) {
    let (rest, name) = path.rsplit_once('/').filter(|(_, name)| name.contains('.')).unzip();
    (rest.unwrap_or(path).split('/'), name)
}

fn is_unix_time(text: &str) -> bool {
    matches!(text.len(), 10 | 13) && text.starts_with('1') && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether it is a UUID, or has a run of 16 or more letters and digits that are not all of one kind.
pub fn looks_random(text: &str) -> bool {
    let is_uuid = text.len() == 36 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_random = |run: &str| {
        let has = |class: fn(&u8) -> bool| run.as_bytes().iter().any(class);
        let classes = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase].map(has);
        run.len() >= SECRET_LENGTH && classes.into_iter().filter(|&is_used| is_used).count() > 1
    };
    is_uuid || text.split(|character: char| !character.is_ascii_alphanumeric()).any(is_random)
}
