//! The live probe against mock clients. These use real sockets and time, so the clients run side by side.

mod bridge;
mod downloader;
mod downloaders;
mod seed;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;
use std::{fs, io, thread};

use lanfirst_conformance::probe::{Derivation, Error, I2pSession, Level, Probe, Report, Verdict};
use lanfirst_core::Id;
use lanfirst_core::torrent::Torrent;
use seed::Quirk;

const MUST: Verdict = Verdict::Fail(Level::Must);
const SHOULD: Verdict = Verdict::Fail(Level::Should);
const UNSEEN: Verdict = Verdict::NotObservable;
const PATIENCE: Duration = Duration::from_secs(2);

/// A quirk, the derivation to find, and the rules that do not pass.
type Case<'a> = (Quirk, Derivation, &'a [(u8, Verdict)]);

/// Serves one connection at a time, until the tests end.
fn listen(mut serve: impl FnMut(TcpStream) -> io::Result<()> + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(stream)));
    address
}

fn probe(quirk: Quirk) -> Result<Report, Error> {
    let bytes = seed::torrent();
    let info = Torrent::parse(&bytes).unwrap().info();
    Probe::new(seed::start(quirk), info.info_hash(), info.layout()).patience(PATIENCE).run()
}

fn check(cases: &[Case<'_>]) {
    thread::scope(|scope| {
        for &(quirk, derivation, expected) in cases {
            scope.spawn(move || {
                let report = probe(quirk).unwrap();
                let verdicts = report.rules.iter().map(|finding| (finding.rule, finding.verdict));
                let found: Vec<_> = verdicts.filter(|&(_, verdict)| verdict != Verdict::Pass).collect();
                assert_eq!((report.allowed_fast, &found[..]), (derivation, expected), "{quirk:?}\n{report}");
                let is_clean = expected.len() < 12 && expected.iter().all(|&(_, verdict)| verdict == UNSEEN);
                assert_eq!(report.is_success(), is_clean, "{quirk:?}");
            });
        }
    });
}

fn command(address: &str, torrent: &Path) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lanfirst-conformance"));
    command.args(["probe", address, "--json", "--patience", "2", "--torrent"]).arg(torrent).output().unwrap()
}

#[test]
fn each_seed_fails_just_the_rules_that_it_breaks() {
    use Derivation::{Masked, None, Unknown, Unmasked, ZeroBytes};
    let nothing_seen: Vec<_> = (1..=12).map(|rule| (rule, UNSEEN)).collect();
    check(&[
        (Quirk::None, Masked, &[]),
        (Quirk::NoFast, None, &nothing_seen),
        (Quirk::NeverUnchokes, Masked, &[(3, UNSEEN), (7, UNSEEN)]),
        (Quirk::SmallQueue, Masked, &[]),
        (Quirk::BitfieldAndFewerOffers, Masked, &[]),
        (Quirk::TurnsEverySecondAway, Masked, &[]),
        (Quirk::HaveAllWithoutFast, Masked, &[(1, MUST)]),
        (Quirk::TakesSuggestWithoutFast, Masked, &[(1, MUST)]),
        (Quirk::SilentOnCancel, Masked, &[(2, SHOULD)]),
        (Quirk::AnswersCancelTwice, Masked, &[(2, MUST)]),
        (Quirk::ChokeDropsRequests, Masked, &[(3, MUST), (7, MUST)]),
        (Quirk::TakesAnyPiece, Masked, &[(4, MUST)]),
        (Quirk::OpensTwice, Masked, &[(5, MUST)]),
        (Quirk::TakesAnyReject, Masked, &[(6, SHOULD)]),
        (Quirk::RejectsBeforeChoke, Masked, &[(7, SHOULD)]),
        (Quirk::RejectsAllowed, Masked, &[(7, SHOULD), (10, SHOULD)]),
        (Quirk::ServesWhileChoking, Masked, &[(3, UNSEEN), (7, UNSEEN), (8, SHOULD)]),
        (Quirk::ClosesOnAdvice, Masked, &[(9, MUST), (12, MUST)]),
        (Quirk::NoOffers, None, &[(10, SHOULD), (11, UNSEEN)]),
        (Quirk::SkipsFirstOffer, Masked, &[(11, SHOULD)]),
        (Quirk::OffersFrom([127, 0, 0, 1]), Unmasked, &[(11, SHOULD)]),
        (Quirk::OffersFrom([0; 4]), ZeroBytes, &[(11, SHOULD)]),
        (Quirk::OffersFrom([80, 4, 4, 0]), Unknown, &[(11, UNSEEN)]),
    ]);
}

#[test]
fn on_i2p_the_set_must_come_from_our_destination_hash() {
    let [[a, b, c, d, ..], [e, f, g, h, ..]] = [bridge::PROBE, bridge::CLIENT].map(|who| bridge::hash(who).0);
    let cases = [
        ([a, b, c, d], Derivation::DestinationHash),
        ([a, b, c, 0], Derivation::MaskedHash),
        ([0; 4], Derivation::ZeroBytes),
        ([e, f, g, h], Derivation::Unknown),
    ];
    thread::scope(|scope| {
        for (bytes, derivation) in cases {
            scope.spawn(move || {
                let torrent = seed::torrent();
                let info = Torrent::parse(&torrent).unwrap().info();
                let address = bridge::start(move |stream| seed::serve(Quirk::OffersFrom(bytes), stream));
                let (session, name) = (I2pSession::open(address, &[]).unwrap(), bridge::hash(bridge::CLIENT));
                let probe = Probe::over_i2p(session, &name.to_string(), info.info_hash(), info.layout());
                let report = probe.patience(PATIENCE).run().unwrap();
                let others = report.rules.iter().filter(|it| it.verdict != Verdict::Pass);
                let found: Vec<_> = others.map(|it| (it.rule, it.verdict)).collect();
                let expected = if derivation == Derivation::DestinationHash { vec![] } else { vec![(11, SHOULD)] };
                assert_eq!((report.allowed_fast, found), (derivation, expected), "{report}");
            });
        }
    });
}

#[test]
fn the_bridges_reason_is_given() {
    let layout = Torrent::parse(&seed::torrent()).unwrap().info().layout();
    let session = I2pSession::open(bridge::start(|_| Ok(())), &[]).unwrap();
    let error = Probe::over_i2p(session, "unknown.i2p", Id([1; 20]), layout).run().unwrap_err();
    assert_eq!(error.to_string(), "the SAM bridge answered KEY_NOT_FOUND");
}

#[test]
fn what_is_no_seed_of_the_torrent_gets_an_error_and_no_verdicts() {
    assert!(matches!(probe(Quirk::HasNothing), Err(Error::NotSeeding { held: 0, pieces: 200 })));
    assert!(matches!(probe(Quirk::SpeaksHttp), Err(Error::Wire(_))));

    let layout = Torrent::parse(&seed::torrent()).unwrap().info().layout();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [seed::start(Quirk::None), silent.local_addr().unwrap()] {
        let outcome = Probe::new(address, Id([1; 20]), layout).patience(PATIENCE / 4).run();
        assert!(matches!(outcome, Err(Error::TurnedAway)), "{outcome:?}");
    }
}

#[test]
fn the_command_prints_json_and_tells_failures_from_bad_input() {
    let torrent = Path::new(env!("CARGO_TARGET_TMPDIR")).join("probe.torrent");
    fs::write(&torrent, seed::torrent()).unwrap();
    let address = seed::start(Quirk::OffersFrom([127, 0, 0, 1])).to_string();

    let output = command(&format!(" '{address}'\n"), &torrent);
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!([&report["client"], &report["allowed_fast"]], ["-MK\\x1b001-", "unmasked"]);
    let rules = &report["rules"];
    assert_eq!([&rules[0]["verdict"], &rules[10]["verdict"], &rules[10]["level"]], ["pass", "fail", "should"]);

    let not_a_torrent = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml");
    for (output, hint) in
        [(command("127.0.0.1", &torrent), "HOST:PORT"), (command(&address, &not_a_torrent), ".torrent")]
    {
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        assert!(String::from_utf8_lossy(&output.stderr).contains(hint));
    }
}
