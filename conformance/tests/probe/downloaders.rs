//! The probe as a seed.

use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use lanfirst_conformance::probe::{Error, I2pSession, OfferCheck, Probe, Report, Verdict};
use lanfirst_core::bt::FastSeed;
use lanfirst_core::torrent::{self, InfoBuilder};
use lanfirst_core::{Id, Layout};
use sha1::{Digest, Sha1};

use crate::downloader::{Downloader, PIECE, PIECES, Quirk};
use crate::{MUST, PATIENCE, SHOULD, UNSEEN, bridge, listen};

const CONTENT: [u8; (PIECES * PIECE) as usize] = [0; _];
const LOOPBACK: FastSeed = FastSeed([127, 0, 0, 0]);

const ASKS_AGAIN: &str = "A rejected block is asked for again";
const OUTLIVE: &str = "Requests outlive a Choke";
const HAVE_NONE: &str = "Have None gives no piece";
const OFFER: &str = "Allowed Fast is not Have";
const USES_OFFERS: &str = "Allowed pieces are requested while choked";
const SUGGEST: &str = "Suggest is not Have";
const CHECKED: &str = "Offers are checked against its own set";

/// A quirk, the check to find, and the rules that do not pass.
type Case<'a> = (Quirk, OfferCheck, &'a [(&'a str, Verdict)]);

fn probe(quirk: Quirk, on_i2p: bool) -> Result<Report, Error> {
    let (info_hash, layout) = (Id([1; 20]), Layout::new(CONTENT.len() as u64, PIECE).unwrap());
    let probe = if on_i2p {
        let name = bridge::hash(bridge::CLIENT);
        let mut client = Downloader::new(quirk, FastSeed::of_destination_hash(&name.0));
        let session = I2pSession::open(bridge::start(move |stream| client.serve(stream)), &[])?;
        Probe::over_i2p(session, &name.to_string(), info_hash, layout)
    } else {
        let mut client = Downloader::new(quirk, LOOPBACK);
        Probe::new(listen(move |stream| client.serve(stream)), info_hash, layout)
    };
    probe.patience(PATIENCE).run_as_seed(&CONTENT)
}

fn check(on_i2p: bool, cases: &[Case<'_>]) {
    thread::scope(|scope| {
        for &(quirk, check, expected) in cases {
            scope.spawn(move || {
                let report = probe(quirk, on_i2p).unwrap();
                let others = report.rules.iter().filter(|finding| finding.verdict != Verdict::Pass);
                let found: Vec<_> = others.map(|finding| (finding.title, finding.verdict)).collect();
                assert_eq!((report.offer_check, &found[..]), (check, expected), "{quirk:?}\n{report}");
                assert_eq!(report.rules.len(), if on_i2p { 13 } else { 11 });
            });
        }
    });
}

#[test]
fn each_downloader_fails_just_the_rule_that_it_breaks() {
    use OfferCheck::{Off, Strict, Unknown};
    check(
        false,
        &[
            (Quirk::None, Strict, &[]),
            (Quirk::TakesAnyOffer, Off, &[]),
            (Quirk::WaitsForUnchokeAfterReject, Strict, &[]),
            (Quirk::CancelsAtChoke, Strict, &[(OUTLIVE, UNSEEN)]),
            (Quirk::ForgetsRejected, Strict, &[(ASKS_AGAIN, SHOULD)]),
            (Quirk::ClosesOnReject, Strict, &[(ASKS_AGAIN, MUST)]),
            (Quirk::DropsBlocksAfterChoke, Strict, &[(OUTLIVE, MUST)]),
            (Quirk::ClosesOnBlockAfterChoke, Strict, &[(OUTLIVE, MUST)]),
            (Quirk::TakesAnyPiece, Strict, &[("An unrequested Piece closes", MUST)]),
            (Quirk::NeverOpens, Strict, &[("One Bitfield, Have All or Have None", MUST)]),
            (Quirk::IgnoresHaveAll, Unknown, &[("Have All gives every piece", MUST), (USES_OFFERS, UNSEEN)]),
            (Quirk::HaveNoneIsHaveAll, Strict, &[(HAVE_NONE, MUST), (OFFER, UNSEEN), (SUGGEST, UNSEEN)]),
            (Quirk::TakesAnyReject, Strict, &[("An unrequested Reject closes", SHOULD)]),
            (Quirk::RequestsWhileChoked, Strict, &[("Only allowed pieces are requested while choked", SHOULD)]),
            (Quirk::OfferIsHave, Strict, &[(OFFER, MUST)]),
            (Quirk::IgnoresOffers, Unknown, &[(USES_OFFERS, SHOULD)]),
            (Quirk::SuggestIsHave, Strict, &[(SUGGEST, SHOULD)]),
            (Quirk::ClosesOnSuggest, Strict, &[(HAVE_NONE, UNSEEN), (OFFER, UNSEEN), (SUGGEST, MUST)]),
        ],
    );
}

#[test]
fn on_i2p_its_check_of_offers_is_judged_too() {
    use OfferCheck::{Lenient, Off, Strict, ZeroBytes};
    check(
        true,
        &[
            (Quirk::None, Strict, &[]),
            (Quirk::TakesZeroSetToo, Lenient, &[]),
            (Quirk::TakesAnyOffer, Off, &[(CHECKED, SHOULD)]),
            (Quirk::TakesOnlyZeroSet, ZeroBytes, &[(CHECKED, SHOULD)]),
            (Quirk::ClosesOnOfferPastTheEnd, Strict, &[("An offer past the end is ignored", MUST)]),
        ],
    );
}

#[test]
fn what_cannot_be_judged_is_no_success() {
    let report = probe(Quirk::NoFast, false).unwrap();
    assert!(!report.is_success() && report.rules.iter().all(|finding| finding.verdict == UNSEEN));
    assert!(matches!(probe(Quirk::HasPieces, false), Err(Error::HasPieces)));
}

#[test]
fn the_command_checks_the_content_and_writes_junit() {
    let folder = tempfile::tempdir().unwrap();
    let [torrent, content, xml] = ["torrent", "content", "xml"].map(|name| folder.path().join(name));
    let hashes: Vec<u8> = CONTENT.chunks(PIECE as usize).flat_map(Sha1::digest).collect();
    let info = InfoBuilder::new("zeros", PIECE).single(CONTENT.len() as u64, false).finish(&hashes);
    fs::write(&torrent, torrent::encode(&info, &[], &[])).unwrap();
    fs::write(&content, CONTENT).unwrap();
    let mut client = Downloader::new(Quirk::SuggestIsHave, LOOPBACK);
    let address = listen(move |stream| client.serve(stream)).to_string();
    let run = |content: &Path| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lanfirst-conformance"));
        command.args(["probe", &address, "--patience", "2", "--torrent"]).arg(&torrent);
        command.arg("--seed").arg(content).arg("--junit").arg(&xml).output().unwrap()
    };

    let wrong = run(&torrent);
    assert!(
        wrong.status.code() == Some(2) && String::from_utf8_lossy(&wrong.stderr).contains("not the torrent's content")
    );
    let output = run(&content);
    assert!(output.status.code() == Some(1) && output.stdout.ends_with(b"check of offers: strict\n"));
    let xml = fs::read_to_string(xml).unwrap();
    assert!(xml.contains(r#"tests="11" failures="1" skipped="0""#), "{xml}");
    assert!(xml.contains("<testcase classname=\"rule-12\" name=\"Suggest is not Have\">\n      <failure "), "{xml}");
}
