//! What scripts rely on. Later versions may add to this, and may change none of it.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::http_server::{File, HttpServer, Response};
use crate::machine::{Holder, INVITE, Machine, Running, noise, sha256};
use crate::relay::Stalled;

// For a `report.bin` that holds `halfdone`. Computed with Python's hashlib and base64.
const INFO_HASH: &str = "cbad602473d33e54b02d55b605f04eaeb6b2fec2";
const LINK: &str = "magnet:?xt=urn:btih:cbad602473d33e54b02d55b605f04eaeb6b2fec2&dn=report.bin&x.lanfirst=ag3bvlje";
/// Its one-off group has the secret of [`INVITE`].
const ONE_OFF_LINK: &str = "magnet:?xt=urn:btih:cbad602473d33e54b02d55b605f04eaeb6b2fec2&dn=report.bin\
                            &x.lanfirst=aedqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqo6mbdivq";
const INVITE_OF_FORMAT_2: &str = "lanfirst-aidqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqo33gmzuwgzjmwqale";

/// `expected` lists keys as `key:type`. Others may be there too.
#[track_caller]
fn has(object: &Value, expected: &str) {
    for (key, kind) in expected.split_whitespace().map(|field| field.split_once(':').unwrap()) {
        let found = match object.get(key) {
            None => "absent",
            Some(Value::Null) => "null",
            Some(Value::Bool(_)) => "flag",
            Some(Value::Number(_)) => "number",
            Some(Value::String(_)) => "text",
            Some(Value::Array(_)) => "list",
            Some(Value::Object(_)) => "object",
        };
        assert_eq!(found, kind, "{key} in {object}");
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn allowed_fast(machine: &Machine, arguments: &str) -> Vec<u32> {
    let line = format!("allowed-fast --info-hash {} {arguments}", "aa".repeat(20));
    let stdout = machine.run(&words(&line)).ok().stdout;
    stdout.strip_suffix('\n').unwrap().split_terminator(',').map(|piece| piece.parse().unwrap()).collect()
}

#[test]
fn allowed_fast_gives_the_known_sets() {
    let (bob, bep_6) = (Machine::new(), [1059, 431, 808, 1217, 287, 376, 1188, 353, 508, 1246]);
    assert_eq!(allowed_fast(&bob, "--pieces 1313 --ip 80.4.4.200 -k 7"), bep_6[..7]);
    assert_eq!(allowed_fast(&bob, "--pieces 1313 --ip 80.4.4.200 -k 9"), bep_6[..9]);
    for (start, pieces, set) in [
        ("50040400", 1313, bep_6),
        ("00010203", 1313, [570, 590, 678, 29, 276, 856, 370, 539, 434, 1039]),
        ("00010203", 11, [0, 5, 3, 2, 1, 6, 10, 8, 7, 9]),
        ("00000000", 1313, [851, 902, 758, 1105, 734, 834, 348, 501, 1225, 818]),
    ] {
        assert_eq!(allowed_fast(&bob, &format!("--pieces {pieces} --dest-hash {start}{}", "5c".repeat(28))), set);
    }
}

#[test]
fn allowed_fast_ends_for_up_to_ten_pieces() {
    let bob = Machine::new();
    for pieces in 0..=10 {
        for receiver in ["--ip 80.4.4.200".into(), format!("--dest-hash {}", "01".repeat(32))] {
            let mut set = allowed_fast(&bob, &format!("--pieces {pieces} {receiver}"));
            set.sort_unstable();
            assert!(set.into_iter().eq(0..pieces));
        }
    }
}

#[test]
fn a_fixed_invite_and_fixed_links_go_on_working() {
    let (alice, bob, stranger) = (Machine::member(), Machine::new(), Machine::new());
    assert_eq!(alice.run(&["group", "invite", "office"]).ok().stdout, format!("{INVITE}\n"));
    alice.write("report.bin", "halfdone");
    let mut plain = alice.start(&["share", "report.bin"]);
    plain.line("");
    assert_eq!(plain.output().stdout, format!("{LINK}\n"));

    let holder = Holder::new(alice.start(&["share", "report.bin", "--json"]));
    assert_eq!(holder.sharing["info_hash"], INFO_HASH);
    Running::new(bob.command(&["get", LINK, "--peer", &holder.address]).env("LANFIRST_GROUP", INVITE)).wait().ok();
    assert_eq!(bob.run(&["group", "list"]).ok().stdout, "");
    stranger.run(&["get", LINK, "--peer", &holder.address]).refuses(3, "invite");
    stranger.run(&["get", ONE_OFF_LINK, "--peer", &holder.address]).ok();
    assert_eq!([bob.read("report.bin"), stranger.read("report.bin")], [b"halfdone"; 2]);
    bob.run(&["group", "join", INVITE_OF_FORMAT_2]).refuses(2, "format 2");
}

#[test]
fn general_flags_are_accepted_anywhere() {
    let bob = Machine::member();
    let flags = "--state-dir ../state, --group office, --runtime smol, --runtime std, --json, -v, -q, --interface lo, \
                 --port 0, --peer 127.0.0.1, --peer 127.0.0.1:1, --upload-slots 0, --allowed-fast-check off, \
                 --allowed-fast-check lenient, --allowed-fast-check strict, --bittorrent, --bt-port 0, \
                 --bt-peer 127.0.0.1:1, --lsd, --use-trackers, --i2p, --sam 127.0.0.1:1, --i2p-option inbound.length=1";
    for flag in flags.split(',') {
        // This command opens no socket.
        for line in [format!("{flag} group list"), format!("group {flag} list"), format!("group list {flag}")] {
            assert!(bob.run(&words(&line)).ok().stdout.contains("office"), "{line}");
        }
    }
}

#[test]
fn the_man_page_and_the_completions_know_the_flags() {
    let bob = Machine::new();
    assert!(bob.run(&["man"]).ok().stdout.contains(r"\-\-lan\-only"));
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(bob.run(&["completions", shell]).ok().stdout.contains("lan-only"), "{shell}");
    }
}

#[test]
fn every_flag_of_share_and_get_is_accepted() {
    let (alice, bob, content) = (Machine::member(), Machine::member(), noise(40_000));
    let origin = HttpServer::serving(File::new(content.clone()));
    let (url, tracker, digest) = (origin.url("/file"), origin.url("/announce"), sha256(&content));
    alice.write("file", &content);
    let share =
        format!("share file --json --torrent-out t.torrent --piece-size 16384 --origin {url} --tracker {tracker}");
    let holder = Holder::new(alice.start(&words(&share)));
    let torrent = alice.run(&["inspect", "t.torrent", "--json"]).ok().event("torrent");
    has(&torrent, "info_hash:text name:text length:number piece_length:number pieces:number files:list private:flag");
    assert_eq!(torrent["files"], json!([{"path": "file", "length": 40_000}]));
    assert_eq!(json!([torrent["pieces"], torrent["web_seeds"], torrent["trackers"]]), json!([3, [url], [tracker]]));

    bob.write("t.torrent", alice.read("t.torrent"));
    let requests = origin.requests().len();
    let get = format!("get t.torrent -o first --lan-only --json --peer {}", holder.address);
    assert_eq!(bob.run(&words(&get)).done()["lan_bytes"], 40_000);
    assert_eq!(origin.requests().len(), requests);

    let get = format!("get {url} -o first --force --sha256 {digest} --share-private --origin-limit 10M --stay --json");
    let mut staying = bob.start(&[&words(&get)[..], &["--patience", "30", "--header", "X-Token: 1"]].concat());
    let done = staying.event("done");
    assert_eq!(done["sources"], json!([{"kind": "origin", "bytes": 40_000}]));
    has(&done, "origin_reason:text");
    assert_eq!(origin.requests()[requests].header("x-token"), Some("1"));
}

#[test]
fn the_events_of_commands_without_a_network_keep_their_keys() {
    let bob = Machine::new();
    let allowed_fast = format!("allowed-fast --info-hash {INFO_HASH} --pieces 3 --ip 10.0.0.1");
    for (line, event, keys) in [
        ("group new lab", "invite", "name:text invite:text"),
        ("group invite lab", "invite", "name:text invite:text"),
        ("group list", "group", "name:text"),
        ("group leave lab", "left", "name:text"),
        (&format!("group join {INVITE}"), "joined", "name:text"),
        (&allowed_fast, "allowed_fast", "pieces:list"),
    ] {
        has(&bob.run(&words(&format!("{line} --json"))).ok().event(event), keys);
    }
    for line in ["share absent --json", "get --no-such-flag --json"] {
        has(&bob.run(&words(line)).exits(2).event("error"), "status:number message:text");
    }
}

#[test]
fn the_events_of_a_transfer_keep_their_keys() {
    let (alice, bob) = (Machine::member(), Machine::member());
    alice.write("file", "text");
    let mut holder = alice.share("file");
    has(&holder.sharing, "link:text info_hash:text path:text bytes:number files:number skipped:list");
    has(&holder.sharing, "port:number bt_port:null");

    let done = bob.get(&holder, &[]).done();
    has(&done, "path:text bytes:number lan_bytes:number origin_bytes:number reused_bytes:number sources:list");
    has(&done, "origin_reason:null possibly_stale:flag");
    has(&done["sources"][0], "kind:text id:text address:text bytes:number");
    assert_eq!(done["sources"][0]["kind"], "member");

    let peer = bob.run(&["peers", "--json", "--peer", &holder.address]).ok().event("peer");
    has(&peer, "id:text address:text groups:list");
    assert_eq!(peer["tls"], false);
    let status = bob.run(&["status", "--json", "--peer", &holder.address]).ok().event("status");
    has(&status, "id:text state_dir:text interfaces:list groups:list neighbours:list holdings:list");
    has(&status, "lan_bytes:number origin_bytes:number");
    has(&status["interfaces"][0], "name:text addresses:list in_use:flag problems:list");
    has(&status["neighbours"][0], "id:text address:text groups:list");
    has(&status["holdings"][0], "path:text bytes:number group:text");

    let serving = bob.start(&["serve", "--json"]).event("serving");
    has(&serving, "id:text port:number groups:list holdings:number");
    assert_eq!((&serving["id"], &peer["groups"]), (&status["id"], &json!(["office"])));

    alice.write("file", "changed");
    let _asking = bob.start(&["get", &holder.link, "-o", "again", "--peer", &holder.address]);
    has(&holder.process.event("withdrawn"), "path:text reason:text");
}

#[test]
fn each_exit_status_keeps_its_meaning() {
    let (bob, taken) = (Machine::member(), TcpListener::bind("127.0.0.1:0").unwrap());
    let file = File::new(*b"text");
    let origin = HttpServer::start(move |request| match &request.target[..] {
        "/absent" => Response::new(404),
        "/denied" => Response::new(403),
        _ => file.answer(request),
    });
    let (url, port) = (origin.url(""), taken.local_addr().unwrap().port());
    bob.run(&["get", &format!("{url}/file")]).exits(0);
    for (line, status) in [
        (format!("get {url}/denied"), 1),
        (format!("serve --port {port}"), 1),
        ("share absent".into(), 2),
        (format!("get {url}/absent"), 3),
        (format!("get {url}/other --lan-only"), 3),
        ("group new lab --state-dir file".into(), 5),
        (format!("get {url}/other --sha256 {}", sha256("other")), 6),
    ] {
        assert_eq!(bob.run(&words(&format!("{line} --json"))).exits(status).event("error")["status"], status);
    }
    bob.run(&["group", "new", "lab"]).ok();
    bob.run(&["share", "file"]).refuses(2, "--group");
    bob.run(&["get", &format!("{url}/other")]).refuses(2, "--group");

    let Stalled { fetcher, holder, bob, alice: _alice, .. } = Stalled::new(&[]);
    fetcher.signal("TERM").0.exits(130);
    let partial = bob.run(&["partials", "--json"]).ok().event("partial");
    has(&partial, "path:text bytes:number staged_bytes:number modified:number running:flag cleared:flag");
    let relay = crate::relay::stalling(&holder, 100_000);
    let rerun = bob.run(&["get", &holder.link, "--peer", &relay, "--patience", "2", "--json"]);
    has(&rerun.exits(4).event("error"), "status:number message:text missing:list");
}

#[test]
fn each_short_help_fits_a_screen() {
    let bob = Machine::new();
    let overview = bob.run(&["-h"]).ok().stdout;
    let listed =
        overview.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|it| it.split_whitespace().next());
    let helps: Vec<_> = listed.filter(|name| *name != "help").map(|name| bob.run(&[name, "-h"]).ok().stdout).collect();
    assert!(helps.len() > 10);
    for help in helps.iter().chain([&overview]) {
        assert!(help.lines().count() <= 40 && help.lines().all(|line| line.len() <= 120), "{help}");
    }
}
