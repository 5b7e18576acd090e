//! Comparing a copy with what its origin and its user say of the file.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use lanfirst_core::origin::{Algorithm, Digest, Sample};

use crate::disk::{self, Store};
use crate::error::Mismatch;
use crate::http::Finding;

/// All that a copy must agree with.
#[derive(Default)]
pub(crate) struct Evidence {
    pub length: Option<u64>,
    pub samples: Vec<Sample>,
    pub from_user: Vec<Digest>,
    pub from_origin: Vec<Digest>,
    /// The copy's SHA-256, if that has been computed already.
    pub known_sha256: Option<[u8; 32]>,
}

/// How a copy disagrees.
#[derive(Debug, PartialEq)]
pub(crate) enum Difference {
    /// In its length, or in a sample.
    Bytes,
    Digest(Mismatch),
}

impl Evidence {
    /// For a copy that did not come from the origin.
    pub(crate) fn of(finding: &Finding) -> Self {
        let (samples, from_origin) = (finding.samples.clone().unwrap_or_default(), finding.description.digests.clone());
        Self { length: finding.description.length, samples, from_origin, ..Self::default() }
    }

    /// The first difference. It blocks, and reads all of the copy if there is a digest to compute.
    pub(crate) fn compare(&self, store: &Store, cancel: &AtomicBool) -> Result<Option<Difference>, disk::Error> {
        if self.length.is_some_and(|length| length != store.manifest().length()) {
            return Ok(Some(Difference::Bytes));
        }
        for Sample { offset, bytes } in &self.samples {
            let mut ours = vec![0; bytes.len()];
            let is_inside = offset.saturating_add(bytes.len() as u64) <= store.manifest().length();
            if !is_inside || store.read(*offset, &mut ours).map(|()| ours != *bytes)? {
                return Ok(Some(Difference::Bytes));
            }
        }

        let mut algorithms = self.algorithms();
        algorithms.retain(|&algorithm| algorithm != Algorithm::Sha256 || self.known_sha256.is_none());
        let mut found = disk::digests(store, &algorithms, cancel)?;
        found.extend(self.known_sha256.map(Digest::sha256));
        Ok(self.mismatch(&found).map(Difference::Digest))
    }

    /// Whether a sample has other bytes than these, which lie at `offset`.
    pub(crate) fn contradicts(&self, offset: u64, bytes: &[u8]) -> bool {
        let from = |bytes: &'_ [u8], skipped: u64| bytes.len().min(usize::try_from(skipped).unwrap_or(usize::MAX))..;
        self.samples.iter().any(|sample| {
            let ours = &bytes[from(bytes, sample.offset.saturating_sub(offset))];
            let theirs = &sample.bytes[from(&sample.bytes, offset.saturating_sub(sample.offset))];
            ours.iter().zip(theirs).any(|(ours, theirs)| ours != theirs)
        })
    }

    pub(crate) fn algorithms(&self) -> Vec<Algorithm> {
        let algorithms = self.from_user.iter().chain(&self.from_origin).map(|digest| digest.algorithm);
        algorithms.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(crate) fn mismatch(&self, found: &[Digest]) -> Option<Mismatch> {
        let mut expected =
            self.from_user.iter().map(|it| (it, false)).chain(self.from_origin.iter().map(|it| (it, true)));
        expected.find_map(|(expected, is_from_origin)| {
            let found = found.iter().find(|it| it.algorithm == expected.algorithm && it.value != expected.value)?;
            Some(Mismatch { expected: expected.clone(), found: found.clone(), is_from_origin })
        })
    }
}
