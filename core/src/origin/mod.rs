//! What a URL and its origin's answer mean to a group: the name, the version, the digests, and whether the file may be
//! shared.
//!
//! These rules decide content IDs, so every implementation needs the same ones. The driver makes the requests, and
//! passes in each [`Hop`] of the answer.
//!
//! ```
//! use lanfirst_core::origin::{Description, Head, Hop, Resource};
//!
//! let resource = Resource::parse("https://example.com/big.iso", &[])?;
//! let head = Head::new(200, [("Content-Length", "1000"), ("ETag", "\"v1\"")]);
//! let found = Description::of(&resource, &[], &Hop::new(resource.url().clone(), head));
//!
//! assert_eq!((found.length, found.validator.as_deref()), (Some(1000), Some("\"v1\"")));
//! assert!(!found.is_private);
//! # Ok::<(), lanfirst_core::origin::Error>(())
//! ```

mod description;
mod digest;
mod head;
mod resource;
mod sample;
mod secrets;
mod validator;

pub use description::{Description, Hop};
pub use digest::{Algorithm, Digest};
pub use head::{ContentRange, Head};
pub use resource::{Error, Resource, basic_credentials, is_local, redacted, redirect};
pub use sample::{HEAD_SAMPLE, Sample, head_sample, middle_sample, second_validator, tail_sample};
pub use secrets::looks_random;
pub use url::Url;
pub use validator::Validator;
