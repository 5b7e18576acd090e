//! How programs are told whom to trust.

/// Programs that read one set of authorities. The first source that the user has set takes the place of the system's.
pub struct Program {
    /// How their User-Agent begins.
    pub agents: &'static [&'static str],
    /// The variables that are pointed at their authorities and ours. The user's own are read from them first.
    pub variables: &'static [&'static str],
    /// The key that names a bundle in a file of settings, and those files. Each is absolute, or below the
    /// package's root, `~/`, or `../`, which stands for the working folder and each above it.
    pub setting: (&'static str, &'static [&'static str]),
    /// Other programs' variables, which they fall back on.
    pub fallbacks: &'static [&'static str],
}

pub const NO_SETTING: (&str, &[&str]) = ("", &[]);

/// Whatever is built on OpenSSL, Go or rustls' native roots, and so any program that is not known.
pub const GENERAL: Program =
    Program { agents: &[], variables: &["SSL_CERT_FILE"], setting: NO_SETTING, fallbacks: &[] };

/// Node adds these to its own roots.
pub const NODE_EXTRA: &str = "NODE_EXTRA_CA_CERTS";

pub const OTHERS: [Program; 2] = [
    Program {
        agents: &["curl/"],
        variables: &["CURL_CA_BUNDLE"],
        setting: ("cacert", &["~/.curlrc"]),
        fallbacks: &["SSL_CERT_FILE"],
    },
    Program {
        agents: &["aws-", "boto"],
        variables: &["AWS_CA_BUNDLE"],
        setting: ("ca_bundle", &["~/.aws/config"]),
        fallbacks: &["REQUESTS_CA_BUNDLE"],
    },
];
