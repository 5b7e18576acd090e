//! Fetching a torrent's list of files, and none of its content.

use std::sync::Arc;

use futures_lite::{FutureExt, future};
use lanfirst_core::invite::Link;
use lanfirst_core::node::{Action, Content, Event, Failure, Wanted};

use super::candidate::Running;
use super::copies::Copies;
use super::handle::Ticket;
use super::plan::Plan;
use super::request::Get;
use crate::engine::Notice;
use crate::error::{Error, bad_argument};
use crate::host::Host;

/// It blocks, and gives a `.torrent` file.
pub(crate) fn torrent(host: &Arc<Host>, get: &Get) -> Result<Vec<u8>, Error> {
    if get.is_url() {
        return Err(bad_argument("a URL has no list of files; give a link or a .torrent file"));
    }
    let plan = Plan::new(host, get)?;
    let held = |id| Copies::recorded(&host.records, &[id], &[], &plan.fetch.groups).torrent(id);
    let stopping = async {
        host.engine.lifecycle.stopping().await;
        Err(Error::Cancelled)
    };
    let content = match plan.content_id().and_then(held) {
        Some(content) => content,
        None => future::block_on(fetch(host, &plan).or(stopping))?,
    };
    let magnet = get.source.parse::<Link>().ok().map(|link| link.magnet);
    let trackers: Vec<_> = magnet.iter().flat_map(|it| &it.trackers).map(String::as_str).collect();
    let web_seeds: Vec<_> = magnet.iter().flat_map(|it| &it.web_seeds).map(String::as_str).collect();
    Ok(lanfirst_core::torrent::encode(content.info().unwrap_or_default(), &trackers, &web_seeds))
}

async fn fetch(host: &Host, plan: &Plan) -> Result<Content, Error> {
    if let Wanted::Torrent(content) = &plan.fetch.wanted {
        return Ok(content.clone());
    }
    let ticket = Arc::new(Ticket::new(host.engine.clone()));
    let running = Running::start(&host.engine, &ticket, plan.fetch.clone(), plan.audience)?;
    loop {
        match running.notice().await.ok_or(Error::Cancelled)? {
            Notice::Action(Action::Prepare { .. }) => {
                return host.engine.read(|node| node.content(running.id()).cloned()).ok_or(Error::Cancelled);
            }
            Notice::Event(Event::Failed { failure, .. }) => {
                return Err(match failure {
                    Failure::Cancelled => Error::Cancelled,
                    Failure::Torrent(_) | Failure::TooLarge => bad_argument(failure.to_string()),
                    _ => Error::NobodyHasIt("nobody has its list of files".into()),
                });
            }
            _ => {}
        }
    }
}
