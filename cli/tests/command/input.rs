//! What people type and paste, and names that must stay text.

use crate::http_server::{File, HttpServer, Response};
use crate::machine::{Holder, INVITE, Machine, entries, sha256, tree};

fn pasted(text: &str) -> [String; 5] {
    ["  @ ", "@\r\n", "\n'@'\n", "\"@\"", "“@”"].map(|form| form.replace('@', text))
}

fn mistyped(text: &str, from_end: usize) -> String {
    let (start, end) = text.split_at(text.len() - from_end);
    format!("{start}{}{}", if end.starts_with('b') { 'c' } else { 'b' }, &end[1..])
}

#[test]
fn invites_work_as_they_are_pasted() {
    let wrapped = format!("{}\n{}", &INVITE[..40], &INVITE[40..]);
    for text in pasted(INVITE).into_iter().chain([INVITE.to_uppercase(), wrapped]) {
        let bob = Machine::new();
        bob.run(&["group", "join", &text]).ok();
        assert_eq!(bob.run(&["group", "invite", " OFFICE "]).ok().stdout.trim(), INVITE);
    }
}

#[test]
fn an_invite_in_place_of_a_name_is_not_repeated() {
    let output = Machine::member().run(&["peers", "--group", INVITE]).refuses(2, "that is an invite");
    assert!(!output.stderr.contains(INVITE));
}

#[test]
fn links_work_as_they_are_pasted() {
    let alice = Machine::new();
    alice.write("file", "text");
    let Holder { link, address, process: _process, .. } = alice.share("file");
    let wrapped = format!("{}\n{}", &link[..link.len() - 20], &link[link.len() - 20..]);
    for text in pasted(&link).into_iter().chain([link.to_uppercase(), format!("<{link}>"), wrapped]) {
        let bob = Machine::new();
        bob.run(&["get", &text, "--peer", &address]).ok();
        assert_eq!(tree(&bob.home), tree(&alice.home));
    }
}

#[test]
fn urls_and_hashes_work_as_they_are_pasted() {
    let origin = HttpServer::serving(File::new(*b"text"));
    let (url, digest) = (origin.url("/file"), sha256("text"));
    let others = [(url.replace("http", "HTTP"), digest.to_uppercase()), (url.clone(), format!("{digest}  file"))];
    for (url, digest) in pasted(&url).into_iter().zip(pasted(&digest)).chain(others) {
        let bob = Machine::new();
        bob.run(&["get", &url, "--sha256", &digest]).ok();
        assert_eq!(bob.read("file"), b"text");
    }
}

#[test]
fn each_mistake_gives_one_line_and_harms_nothing() {
    let (alice, bob) = (Machine::new(), Machine::new());
    alice.write("file", "hers");
    bob.write("file", "mine");
    let (holder, before) = (alice.share("file"), tree(&bob.home));
    let (link, origin) = (&holder.link, HttpServer::start(|_| Response::new(404)));
    let cases: [(&[&str], i32, &str); 15] = [
        (&["group", "join", &mistyped(INVITE, 30)], 2, "mistyped"),
        (&["group", "join", &INVITE[..60]], 2, "cut short"),
        (&["group", "join", link], 2, "invite"),
        (&["share", "file", "--tracker", "nonsense"], 2, "no URL"),
        (&["group", "leave", "office"], 2, "no group named"),
        (&["get", &mistyped(link, 30)], 2, "mistyped"),
        (&["get", &mistyped(link, link.len() - 25)], 2, "mistyped"),
        (&["get", link.split('&').next().unwrap()], 2, "quote"),
        (&["get", link, "-o", "file/below"], 2, "not a folder"),
        (&["get", link, "--peer", &holder.address], 2, "already exists"),
        (&["get", "absent.torrent"], 2, "absent.torrent"),
        (&["get", &origin.url("/other")], 3, "no such file"),
        (&["get", &origin.url("/file")], 2, "already exists"),
        (&["get", &origin.url("/other"), "--sha256", "abc"], 2, "64 hex digits"),
        (&["share", "absent"], 2, "no such file or folder"),
    ];
    for (arguments, status, words) in cases {
        assert_eq!(bob.run(arguments).refuses(status, words).stdout, "");
        assert_eq!(tree(&bob.home), before);
    }
    assert!(entries(&bob.state.join("groups")).is_empty());
}

#[test]
fn control_characters_in_names_never_reach_the_terminal() {
    let (alice, bob, name) = (Machine::member(), Machine::member(), "a\x1b[2J\x07\r\u{9b}\x7f\u{202e}b");
    alice.write(format!("{name}/{name}"), "text");
    std::os::unix::fs::symlink("/gone", alice.home.join(format!("{name}/link{name}"))).unwrap();
    for form in ["-v", "--json"] {
        let mut sharing = alice.start(&["share", name, "--torrent-out", "t.torrent", form]);
        sharing.line("magnet:");
        let holder = alice.share(name);
        let get = ["get", &holder.link, "--peer", &holder.address, form];
        let mut outputs = vec![bob.run(&[&get[..], &["--force"]].concat()).ok()];
        assert_eq!(bob.read(format!("{name}/{name}")), b"text");
        bob.write(format!("{name}/{name}"), "other");
        outputs.extend([
            bob.run(&get).exits(2),
            bob.run(&["share", &format!("absent{name}"), form]).exits(2),
            alice.run(&["inspect", "t.torrent", form]).ok(),
            alice.run(&["status", form]).ok(),
            sharing.output(),
        ]);
        for output in outputs {
            let text = format!("{}{}", output.stdout, output.stderr);
            assert!(text.contains("[2J"), "{output:?}");
            assert!(!text.contains(|c: char| c != '\n' && (c.is_control() || c == '\u{202e}')), "{output:?}");
        }
    }
}
