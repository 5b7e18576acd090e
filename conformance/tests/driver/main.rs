//! The driver check against drivers that are wrong on purpose. These use real sockets and time, so they run side by side.

mod driver;

use std::process::Command;
use std::thread;
use std::time::Duration;

use driver::Fault;
use lanfirst_conformance::driver::{Check, Duty, Report};
use lanfirst_conformance::probe::Verdict;

fn check(cases: &[(Fault, Option<Duty>)], run: fn(Check, Fault) -> Report) {
    thread::scope(|scope| {
        for &(fault, duty) in cases {
            scope.spawn(move || {
                // A right driver is never waited for in vain, so it may as well be safe from a busy machine.
                let patience = if duty.is_some() { Check::DEFAULT_PATIENCE } else { Duration::from_secs(60) };
                let report = run(Check::default().patience(patience), fault);
                assert_eq!(report.breach().map(|finding| finding.duty), duty, "{fault:?}\n{report}");
                assert!(
                    duty.is_some() || report.duties.iter().all(|finding| finding.verdict == Verdict::Pass),
                    "{report}"
                );
            });
        }
    });
}

#[test]
fn each_fault_of_a_sharer_is_named() {
    let cases = [
        (Fault::None, None),
        (Fault::IgnoresCallers, Some(Duty::Accept)),
        (Fault::PollsOnce, Some(Duty::Transmit)),
        (Fault::DropsUnusedBytes, Some(Duty::UnusedBytes)),
        (Fault::ReadsOnce, Some(Duty::ReadOn)),
        (Fault::SmallBuffer, Some(Duty::BufferSize)),
        (Fault::IgnoresClose, Some(Duty::Close)),
        (Fault::ForgetsTimer, Some(Duty::Timer)),
        (Fault::SharesNothing, Some(Duty::Channel)),
        (Fault::ReadsFromZero, Some(Duty::ReadGap)),
        (Fault::BlocksOnWrite, Some(Duty::NoBlocking)),
        (Fault::DropsUnsentBytes, Some(Duty::UnsentBytes)),
        (Fault::NeverResumes, Some(Duty::UnsentBytes)),
        (Fault::DiesOfReset, Some(Duty::Reset)),
    ];
    check(&cases, |check, fault| {
        let (_running, link, address) = driver::share(fault);
        check.serving(&link, address).unwrap()
    });
}

#[test]
fn each_fault_of_a_downloader_is_named() {
    let cases = [
        (Fault::None, None),
        (Fault::ForgetsTimer, Some(Duty::Dial)),
        (Fault::NeverSaysConnected, Some(Duty::Connected)),
        (Fault::PollsOnce, Some(Duty::Transmit)),
        (Fault::DropsUnusedBytes, Some(Duty::UnusedBytes)),
        (Fault::SmallBuffer, Some(Duty::BufferSize)),
        (Fault::IgnoresPrepare, Some(Duty::Prepare)),
        (Fault::StoresAtPieceOffset, Some(Duty::Store)),
        (Fault::NeverReportsWrites, Some(Duty::Written)),
        (Fault::IgnoresVerify, Some(Duty::Verify)),
        (Fault::CutsOutput, Some(Duty::Content)),
        (Fault::FixedSeed, Some(Duty::FreshSeed)),
        (Fault::HidesClosedSockets, Some(Duty::Closed)),
        (Fault::VerifiesBlindly, Some(Duty::HonestHash)),
    ];
    check(&cases, |check, fault| check.fetching(|link, address| Ok(driver::fetch(fault, link, address))).unwrap());
}

#[test]
fn the_command_names_the_duty_and_tells_failures_from_bad_input() {
    let program = env!("CARGO_BIN_EXE_lanfirst-conformance");
    let run = |words: &[&str]| {
        let output = Command::new(program).arg("driver").args(words).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let (_running, link, address) = driver::share(Fault::DropsUnusedBytes);
    for (words, status, expected) in [
        (&["serves", &link.to_string(), &address.to_string()][..], 1, "fail (must)     unused-bytes  keep the bytes"),
        (&["fetches", "--json", "--", program, "{link}"], 1, "while we waited for its dial, it ended: exit "),
        (&["serves", &link.magnet.to_string(), &address.to_string()], 2, "holds no secret"),
        (&["fetches", "--", program], 2, "put {link} in it"),
    ] {
        let (found, text) = run(words);
        assert!(found == Some(status) && text.contains(expected), "{found:?} {text}");
    }
}
