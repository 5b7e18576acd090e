//! One suite for both runtimes, in every pairing, on loopback.
#![cfg(feature = "http")]

#[path = "../../host/tests/support/http_server.rs"]
mod http_server;

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use http_server::{File, HttpServer};
use lanfirst_host::{Client, Config, Done, Error, Event, Get, Id, Invite, MessageKind, OriginReason, Share, Tls};
use tempfile::TempDir;

type Start = fn(Config) -> Result<Client, Error>;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// Two clients, of which Bob dials Alice.
struct Pair {
    alice: Client,
    bob: Client,
    folder: TempDir,
}

impl Pair {
    fn start(first: Start, second: Start, tls: Tls) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let alice = first(Config::loopback(folder.path().join("alice"))).unwrap();
        let mut config = Config::loopback(folder.path().join("bob"));
        config.node.tls = tls;
        config.peers.push(format!("127.0.0.1:{}", alice.status().port.unwrap()));
        Self { bob: second(config).unwrap(), alice, folder }
    }

    fn join(&self) -> Id {
        let invite = Invite::new("office", [7; 32]).unwrap();
        let group = self.alice.join(&invite).unwrap();
        self.bob.join(&invite).unwrap();
        for client in [&self.alice, &self.bob] {
            expect(client, |event| matches!(event, Event::PeerFound { .. }));
        }
        group
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    fn holds(&self, name: &str, bytes: &[u8]) -> bool {
        fs::read(self.path(name)).unwrap() == bytes
    }
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

fn get(client: &Client, get: Get) -> Result<Done, Error> {
    client.get(get)?.wait_timeout(PATIENCE).expect("the download ends")
}

fn counts(done: Done) -> [u64; 3] {
    [done.lan_bytes, done.origin_bytes, done.reused_bytes]
}

fn expect(client: &Client, wanted: impl Fn(&Event) -> bool) -> Event {
    std::iter::from_fn(|| client.events().recv_timeout(PATIENCE)).find(wanted).expect("the event comes")
}

fn a_file_moves_by_its_link_and_never_replaces_another(pair: Pair) {
    let bytes = noise(5_000_001);
    let link = pair.alice.share(Share::new(pair.write("file", &bytes))).unwrap().link;
    let copy = Get::new(&link).to(pair.path("copy"));
    assert_eq!(counts(get(&pair.bob, copy.clone()).unwrap()), [5_000_001, 0, 0]);
    assert!(pair.holds("copy", &bytes));
    assert_eq!(counts(get(&pair.bob, copy).unwrap()), [0, 0, 5_000_001]);

    let other = Get::new(&link).to(pair.write("other", b"mine"));
    assert!(matches!(get(&pair.bob, other), Err(Error::Exists(_))));
    assert!(pair.holds("other", b"mine"));
}

fn a_folder_moves_in_a_group(pair: Pair) {
    pair.join();
    let files = [("a", noise(3_000_000)), ("deep/er/b", noise(10)), ("empty", Vec::new())];
    for (name, bytes) in &files {
        pair.write(&format!("tree/{name}"), bytes);
    }
    fs::create_dir(pair.path("tree/hollow")).unwrap();
    let link = pair.alice.share(Share::new(pair.path("tree"))).unwrap().link;
    get(&pair.bob, Get::new(link).to(pair.path("copy"))).unwrap();
    assert!(files.iter().all(|(name, bytes)| pair.holds(&format!("copy/{name}"), bytes)));
    assert!(pair.path("copy/hollow").is_dir());
}

fn what_is_unshared_is_no_longer_a_holding(pair: Pair) {
    pair.join();
    let shared = pair.alice.share(Share::new(pair.write("file", b"text"))).unwrap();
    assert_eq!(pair.alice.state().holdings().entries.len(), 1);
    pair.alice.unshare(&shared);
    assert_eq!((pair.alice.state().holdings().entries.len(), pair.alice.serve_joined()), (0, Ok(0)));
}

fn a_url_leaves_its_origin_once(pair: Pair) {
    pair.join();
    let bytes = noise(4_500_000);
    let origin = HttpServer::serving(File::new(bytes.clone()));
    let mut first = Get::new(origin.url("/file")).to(pair.path("first"));
    first.stay = true;
    let done = get(&pair.alice, first).unwrap();
    assert_eq!(done.origin_reason, Some(OriginReason::NobodyHasIt));
    assert_eq!(counts(done), [0, 4_500_000, 0]);

    let mut second = Get::new(origin.url("/file")).to(pair.path("second"));
    second.lan_only = true;
    assert_eq!(counts(get(&pair.bob, second).unwrap()), [4_500_000, 0, 0]);
    assert!(pair.holds("second", &bytes));
    assert_eq!(origin.body_bytes(), 4_500_000);
}

fn a_cancelled_download_resumes(pair: Pair) {
    let bytes = noise(12 << 20);
    let origin = HttpServer::serving(File::new(bytes.clone()));
    origin.set_rate(Some(4 << 20));
    let wanted = Get::new(origin.url("/file")).to(pair.path("copy"));
    let download = pair.alice.get(wanted.clone()).unwrap();
    expect(&pair.alice, |event| matches!(event, Event::Progress { progress, .. } if progress.origin_bytes > 0));
    download.cancel();
    assert_eq!(download.wait(), Err(Error::Cancelled));
    assert!(!pair.path("copy").exists());
    assert_eq!(pair.alice.state().partials().entries.len(), 1);

    origin.set_rate(None);
    assert!(get(&pair.bob, wanted).unwrap().reused_bytes >= 2 << 20);
    assert!(pair.holds("copy", &bytes));
}

fn events_tell_of_outcomes_and_peers(pair: Pair) {
    pair.join();
    let link = pair.alice.share(Share::new(pair.write("file", b"text"))).unwrap().link;
    let download = pair.bob.get(Get::new(link).to(pair.path("copy"))).unwrap();
    expect(&pair.alice, |event| matches!(event, Event::Accepted { kind: MessageKind::Open, .. }));
    let complete = expect(&pair.bob, |event| matches!(event, Event::Complete { .. }));
    assert!(
        matches!(complete, Event::Complete { download: id, done, .. } if id == download.id() && Ok(&done) == download.wait().as_ref())
    );

    let origin = HttpServer::start(|_| http_server::Response::new(404));
    pair.bob.get(Get::new(origin.url("/gone")).to(pair.path("gone"))).unwrap();
    expect(&pair.bob, |event| matches!(event, Event::Failed { error: Error::NobodyHasIt(_), .. }));

    pair.bob.stop();
    assert_eq!(pair.bob.events().last(), Some(Event::Stopped));
    expect(&pair.alice, |event| matches!(event, Event::PeerLost { id, .. } if *id == pair.bob.id()));
}

fn custom_messages_reach_their_handler_or_the_events(pair: Pair) {
    let group = pair.join();
    let (sender, handled) = mpsc::channel();
    pair.alice.on_message(1, move |_, message| sender.send(message).unwrap()).unwrap();
    for kind in [1, 2] {
        pair.bob.send_message(pair.alice.id(), group, kind, b"hello").unwrap();
    }
    let message = handled.recv_timeout(PATIENCE).unwrap();
    assert_eq!((message.from, message.group, &message.payload[..]), (pair.bob.id(), group, &b"hello"[..]));
    let unhandled = expect(&pair.alice, |event| matches!(event, Event::Message(_)));
    assert!(matches!(unhandled, Event::Message(message) if message.kind == 2));
}

macro_rules! in_every_pairing {
    ($($case:ident),* $(,)?) => {
        in_every_pairing!(@ smol_to_smol, lanfirst_smol, lanfirst_smol, Auto, $($case),*);
        in_every_pairing!(@ smol_to_std, lanfirst_smol, lanfirst_std, Auto, $($case),*);
        in_every_pairing!(@ std_to_smol, lanfirst_std, lanfirst_smol, Auto, $($case),*);
        in_every_pairing!(@ std_to_std, lanfirst_std, lanfirst_std, Auto, $($case),*);
        in_every_pairing!(@ through_tls, lanfirst_smol, lanfirst_std, Always, $($case),*);
    };
    (@ $pairing:ident, $alice:ident, $bob:ident, $tls:ident, $($case:ident),*) => {
        mod $pairing {$(
            #[test]
            fn $case() {
                super::$case(super::Pair::start($alice::start, $bob::start, super::Tls::$tls));
            }
        )*}
    };
}

in_every_pairing!(
    a_file_moves_by_its_link_and_never_replaces_another,
    a_folder_moves_in_a_group,
    what_is_unshared_is_no_longer_a_holding,
    a_url_leaves_its_origin_once,
    a_cancelled_download_resumes,
    events_tell_of_outcomes_and_peers,
    custom_messages_reach_their_handler_or_the_events,
);
