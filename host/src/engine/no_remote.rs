//! What stands for origins and trackers without the `http` feature.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lanfirst_core::node::Job;

use super::Engine;
use crate::disk::Manifest;
use crate::{Error, Get};

const MISSING: &str = "this build has no HTTP client; build it with the `http` feature";

pub(crate) enum Remote {}

impl Remote {
    pub(crate) fn of_url(_: &Engine, _: &Get) -> Result<Self, Error> {
        Err(Error::BadArgument(MISSING.into()))
    }

    pub(crate) fn of_web_seeds(engine: &Engine, _: &Get, urls: &[String]) -> Result<Option<Self>, Error> {
        if !urls.is_empty() {
            engine.events.warn(format_args!("a web seed is left out: {MISSING}"));
        }
        Ok(None)
    }

    pub(crate) fn check_url(url: &str) -> Result<String, Error> {
        Ok(url.trim().into())
    }

    pub(crate) fn name(&self) -> &str {
        match *self {}
    }

    pub(crate) fn file_name(&self) -> Option<Vec<u8>> {
        match *self {}
    }

    pub(crate) fn has_credentials(&self) -> bool {
        match *self {}
    }

    pub(crate) fn last_error(&self) -> Option<Error> {
        match *self {}
    }

    pub(crate) fn probe(&self, _: &Arc<Engine>, _: Job, _: &AtomicBool) {
        match *self {}
    }

    pub(crate) fn probed_length(&self) -> Option<u64> {
        match *self {}
    }

    pub(crate) fn fetch(
        &self,
        _: &Arc<Engine>,
        _: Job,
        _: &Manifest,
        _: Range<u64>,
        _: Option<String>,
        _: &AtomicBool,
    ) {
        match *self {}
    }

    pub(crate) fn stream(&self, _: &AtomicBool, _: &mut dyn FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        match *self {}
    }
}

pub(super) fn ask_tracker(engine: &Arc<Engine>, job: Job, _: &str) {
    engine.with(|core, now| core.node.handle_tracker(now, job, Err(MISSING)));
}
