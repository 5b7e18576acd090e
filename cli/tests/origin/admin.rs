//! Looking after an office: rotating its secret, its holdings, its guests and its figures.

use serde_json::{Value, json};

use super::*;

/// Runs a command in the machine's stored groups.
fn stored(office: &Office, machine: &str, line: &str) -> Run {
    office.start_with(machine, line, |command| command.env_remove("LANFIRST_GROUP"))
}

fn found_group(office: &Office, machines: &[&str]) -> Value {
    let made = stored(office, machines[0], "group new office").event("invite");
    for machine in &machines[1..] {
        assert_eq!(stored(office, machine, &format!("group join {}", made["invite"].as_str().unwrap())).status(), 0);
    }
    made
}

fn serve(office: &Office, machine: &str, flags: &str) -> Run {
    let mut run = stored(office, machine, format!("serve {flags}").trim());
    run.event("serving");
    run
}

fn events(mut run: Run, name: &str) -> Vec<Value> {
    assert_eq!(run.status(), 0, "{}", run.stderr());
    let all =
        serde_json::Deserializer::from_slice(&run.stdout()).into_iter().map(Result::unwrap).collect::<Vec<Value>>();
    all.into_iter().filter(|event| event["event"] == name).collect()
}

/// Leaves a holding of a new file, and gives its link.
fn shared(office: &Office, machine: &str, name: &str, file: &File) -> String {
    fs::write(office.home(machine).join(name), &file.bytes).unwrap();
    stored(office, machine, &format!("share {name}")).event("sharing")["link"].as_str().unwrap().into()
}

#[test]
fn after_a_rotation_who_stayed_gets_everything_and_who_left_gets_nothing() {
    let (office, files) = (Office::new(), [noise(SIZE, 1), noise(50_000, 2), noise(SIZE, 3)]);
    let before = found_group(&office, &["a", "stays", "leaves"]);
    let servers = [&files[0], &files[1]].map(|file| HttpServer::serving(file.clone()));
    let sources = [servers[0].url("/held"), servers[1].url("/cached"), shared(&office, "a", "own", &files[2])];
    stored(&office, "a", &format!("get {}", sources[0])).delivers(&files[0].bytes);
    fs::remove_file(stored(&office, "a", &format!("get --keep {}", sources[1])).delivers(&files[1].bytes).path)
        .unwrap();
    let holder = serve(&office, "a", "");
    let peer = format!("--peer {}", holder.address());
    let linked = serve(&office, "leaves", &peer);
    wait_for("a link", || linked.stderr().contains("found ").then_some(()));

    let after = stored(&office, "a", "group rotate office").event("invite");
    assert_ne!(after["fingerprint"], before["fingerprint"]);
    wait_for("the open link ends", || linked.stderr().contains("lost ").then_some(()));

    let invite = office.home("stays").join("invite");
    fs::write(&invite, format!("\u{feff}{}\r\n", after["invite"].as_str().unwrap())).unwrap();
    let join = |line| {
        let stdin = fs::File::open(&invite).unwrap();
        office.start_with("stays", line, |command| command.env_remove("LANFIRST_GROUP").stdin(stdin))
    };
    let mut refused = join("group join -");
    assert!(refused.status() == 2 && refused.stderr().contains("--replace"));
    assert_eq!(join("group join --replace -").event("joined")["fingerprint"], after["fingerprint"]);

    for (source, file) in sources.iter().zip(&files) {
        let get = |machine| stored(&office, machine, &format!("get {source} {peer} --lan-only --patience 2"));
        let (mut stays, mut leaves) = (get("stays"), get("leaves"));
        assert_eq!(stays.delivers(&file.bytes).lan, file.bytes.len());
        assert_ne!(leaves.status(), 0);
    }
    assert_eq!(files_in(&office.home("leaves")).iter().filter(|it| it.metadata().unwrap().len() >= 50_000).count(), 0);
}

#[test]
fn a_holding_is_listed_until_it_is_dropped_by_its_path_its_url_or_its_link() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    found_group(&office, &["a", "b"]);
    let server = HttpServer::serving(file.clone());
    let holder = serve(&office, "a", "");
    let [url, other] = ["/by-url", "/by-path"].map(|path| server.url(path));
    for url in [&url, &other] {
        stored(&office, "a", &format!("get {url}")).delivers(&file.bytes);
    }
    let link = shared(&office, "a", "by-link", &noise(1000, 2));
    let listed = || events(stored(&office, "a", "holdings"), "holding");
    let row = |name| listed().into_iter().find(|row| row["path"].as_str().unwrap().ends_with(name)).unwrap();
    assert_eq!(
        json!([row("by-url")["source"], row("by-url")["bytes"], row("by-link")["link"]]),
        json!([url, SIZE, link])
    );

    for (left, (named, source)) in [(&url[..], &url), ("by-path", &other), (&link, &link)].into_iter().enumerate() {
        assert_eq!(stored(&office, "a", &format!("drop {named}")).status(), 0);
        assert_eq!(listed().len(), 2 - left);
        let line = format!("get {source} --peer {} --lan-only --patience 1", holder.address());
        assert_ne!(stored(&office, "b", &line).status(), 0);
    }
    assert!(["by-url", "by-path", "by-link"].iter().all(|name| office.home("a").join(name).exists()));
    assert_eq!(stored(&office, "a", "drop by-path").status(), 2);
}

#[test]
fn a_member_sends_one_file_to_a_guest_and_hears_when_it_has_arrived() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    found_group(&office, &["a"]);
    fs::write(office.home("a").join("f"), &file.bytes).unwrap();
    let mut sharer = stored(&office, "a", "share f --one-off");
    let link = sharer.event("sharing")["link"].as_str().unwrap().to_owned();
    assert!(!String::from_utf8(sharer.stdout()).unwrap().contains("fetched"));
    stored(&office, "guest", &format!("get {link} --peer {}", sharer.address())).delivers(&file.bytes);
    sharer.event("fetched");
    assert!(events(stored(&office, "a", "holdings"), "holding").is_empty());
}

#[test]
fn a_machine_is_one_neighbour_with_a_name_and_our_own_processes_are_none() {
    let office = Office::new();
    found_group(&office, &["a", "b"]);
    let running = [serve(&office, "a", ""), serve(&office, "b", ""), serve(&office, "b", "")];
    let flags = running.each_ref().map(|run| format!("--peer {}", run.address())).join(" ");
    let [peer] = &events(stored(&office, "a", &format!("peers {flags}")), "peer")[..] else { panic!("expected one") };
    assert!(!peer["name"].as_str().unwrap().is_empty());
}

#[test]
fn the_machine_that_fed_the_others_shows_what_it_served() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    found_group(&office, &["a", "b"]);
    let server = HttpServer::serving(file.clone());
    let mut first = stored(&office, "a", &format!("get {}", server.url("/f")));
    first.delivers(&file.bytes);
    assert_eq!(stored(&office, "a", "status").event("status")["serving"], false);
    let holder = serve(&office, "a", "");
    assert_eq!(stored(&office, "a", "status").event("status")["serving"], true);
    let peer = format!("--peer {}", holder.address());
    stored(&office, "b", &format!("get {} {peer}", server.url("/f"))).delivers(&file.bytes);

    let savings = stored(&office, "b", &format!("savings {peer}")).event("savings");
    assert_eq!(json!([savings["saved_bytes"], savings["origin_bytes"]]), json!([SIZE, 0]));
    assert_eq!(
        savings["group"],
        json!({"machines": 2, "saved_bytes": SIZE, "served_bytes": SIZE, "origin_bytes": SIZE})
    );
    assert_eq!(savings["days"][0]["saved_bytes"], SIZE);
    let mut metrics = stored(&office, "a", "savings --prometheus");
    assert_eq!(metrics.status(), 0);
    assert!(String::from_utf8(metrics.stdout()).unwrap().contains(&format!("\nlanfirst_served_bytes_total {SIZE}\n")));
}

#[cfg(target_os = "linux")]
fn service(office: &Office, verb: &str) -> Run {
    use std::os::unix::fs::PermissionsExt;

    let home = office.home(AWKWARD);
    let control = home.join("systemctl");
    if !control.exists() {
        fs::write(&control, "#!/bin/sh\necho \"$@\" >>calls\n").unwrap();
        fs::set_permissions(&control, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut run = office.start_with("a", &format!("service {verb}"), |command| {
        command.current_dir(&home).env("PATH", &home).env("XDG_CONFIG_HOME", office.home("settings"))
    });
    assert_eq!(run.status(), 0, "{}", run.stderr());
    run
}

#[cfg(target_os = "linux")]
const AWKWARD: &str = "50% \"of\" $a";
#[cfg(target_os = "linux")]
const UNIT: &str = "systemd/user/lanfirst.service";

#[cfg(target_os = "linux")]
#[test]
fn the_service_is_installed_started_and_removed() {
    let office = Office::new();
    let is_installed = || service(&office, "status").event("service")["installed"] == true;
    let printed = service(&office, "install --print").stdout();
    assert!(!is_installed());
    service(&office, "install");
    assert!(is_installed() && fs::read(office.home("settings").join(UNIT)).unwrap() == printed);
    service(&office, "remove");
    assert!(!is_installed());
    let calls = office.home(AWKWARD).join("calls");
    assert_eq!(
        fs::read_to_string(calls).unwrap().replace("--user ", ""),
        "daemon-reload\nenable lanfirst\nrestart lanfirst\ndisable --now lanfirst\n"
    );
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit() {
    let office = Office::new();
    service(&office, "install");
    let output = std::process::Command::new("systemd-analyze")
        .arg("verify")
        .arg(office.home("settings").join(UNIT))
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
