//! File systems that lack locks, keep unlinked files, lose writes or are full, played by `faults.c`.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::http_server::{File, HttpServer};
use crate::machine::{INVITE, Machine, Output, Running, noise, tree};

const LENGTH: usize = 5 << 20;

static FAULTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("faults-{}.so", std::process::id()));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/faults.c");
    assert!(
        Command::new("cc").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&library).status().unwrap().success()
    );
    library
});

fn get_with(fault: &str, bob: &Machine, origin: &HttpServer, variables: &[(&str, &str)]) -> Output {
    let mut command = bob.command(&["get", &origin.url("/file"), "--json"]);
    Running::new(command.env("LD_PRELOAD", &*FAULTS).env("FAULT", fault).envs(variables.iter().copied())).wait()
}

fn origin() -> HttpServer {
    HttpServer::serving(File::new(noise(LENGTH)))
}

#[track_caller]
fn has_only_the_file(bob: &Machine) {
    assert!(bob.read("file") == noise(LENGTH));
    assert_eq!(bob.names(), ["file"]);
}

#[test]
fn a_download_needs_no_locks() {
    for fault in ["ENOLCK", "ENOSYS"] {
        let bob = Machine::member();
        get_with(fault, &bob, &origin(), &[]).done();
        has_only_the_file(&bob);
        assert_eq!(bob.run(&["status", "--json"]).event("status")["origin_bytes"], LENGTH);
    }
}

#[test]
fn no_staging_folder_remains_on_nfs() {
    let bob = Machine::member();
    get_with("NFS", &bob, &origin(), &[]).says("kept an open file").done();
    has_only_the_file(&bob);
}

#[test]
fn what_could_not_be_synced_is_written_again() {
    let (bob, origin) = (Machine::member(), origin());
    get_with("fsync", &bob, &origin, &[]).exits(5);
    assert_eq!(get_with("none", &bob, &origin, &[]).done()["origin_bytes"], LENGTH);
    has_only_the_file(&bob);
}

#[test]
fn a_run_that_is_killed_just_after_the_name_appears_is_finished_by_the_next() {
    for (bob, has_receipts) in [(Machine::member(), true), (Machine::new(), true), (Machine::new(), false)] {
        let origin = origin();
        get_with("killed after the rename", &bob, &origin, &[]).exits(-9);
        assert_eq!(bob.names().len(), 2);
        if !has_receipts {
            std::fs::remove_dir_all(bob.state.join("receipts")).unwrap();
        }
        get_with("none", &bob, &origin, &[]).done();
        has_only_the_file(&bob);
        assert!(tree(&bob.state).keys().all(|path| !path.to_string_lossy().contains(".tmp")));
    }
}

#[test]
fn a_state_folder_that_cannot_be_written_costs_one_line() {
    for fault in ["ENOSPC", "EROFS"] {
        for (bob, variables) in
            [(Machine::new(), &[][..]), (Machine::new(), &[("LANFIRST_GROUP", INVITE)]), (Machine::member(), &[])]
        {
            let output = get_with(fault, &bob, &origin(), variables).says("not remembered");
            assert_eq!(output.stderr.matches("warning").count(), 1, "{output:?}");
            output.done();
            has_only_the_file(&bob);
        }
    }
}
