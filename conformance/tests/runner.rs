//! `lanfirst-conformance run` against programs that misbehave.
//!
//! This file has its own `main`, so that it can also be those programs.

use std::io::{self, Write};
use std::process::{self, Command};
use std::{env, fs, thread};

use lanfirst_conformance::suite::{Reference, Subject, vectors};
use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};

/// Two vectors. A faulty program misbehaves on the first, and must still be asked the second.
const TWO: [&str; 2] = ["--only", "bep6/set/published"];
const FIRST: &str = "bep6/set/published-k7";

fn main() {
    if let [_, role, fault] = &env::args().collect::<Vec<_>>()[..]
        && role == "play"
    {
        return play(fault);
    }
    macro_rules! trials {
        ($($test:ident),* $(,)?) => { vec![$(Trial::test(stringify!($test), || { $test(); Ok(()) })),*] };
    }
    let trials = trials![
        the_core_passes_in_process_and_through_pipes,
        a_subject_sees_no_expected_answer,
        each_fault_fails_one_vector_and_the_run_goes_on,
        a_hang_fails_one_vector_and_the_run_goes_on,
        a_subjects_text_cannot_drive_the_terminal,
        streams_are_split_again,
        unsupported_is_neither_passed_nor_failed,
        a_program_that_is_no_subject_is_turned_away,
        known_failures_are_excused_until_they_pass,
        recommendations_can_be_left_out,
        mistakes_in_the_arguments_are_explained,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn play(fault: &str) {
    for line in io::stdin().lines().map(Result::unwrap) {
        let request: Value = serde_json::from_str(&line).unwrap();
        let right = Reference.ask(&line).unwrap();
        let with = |status: &str| json!({"seq": request["seq"], "status": status, "set": [1]}).to_string();
        let is_first = request["input"]["k"] == 7;
        let answer = match fault {
            "refuses-all" => with("refused"),
            "echoes" => line,
            "exits" => return,
            "supports-nothing" => with("unsupported"),
            "supports-one" if is_first => with("unsupported"),
            "tattles" => {
                eprintln!("{line}");
                right
            }
            "reads-once" if request["input"]["chunks"].get(1).is_some() => with("refused"),
            _ if !is_first => right,
            "is-wrong" => with("ok"),
            "refuses" => with("refused"),
            "crashes" => process::exit(7),
            "hangs" => loop {
                thread::park();
            },
            "chatters" => format!("\x1b[2Jdebug \u{9b}output\n{right}"),
            "is-out-of-step" => json!({"seq": 0, "status": "ok"}).to_string(),
            "never-ends-its-line" => {
                while io::stdout().write_all(&[0xff; 1 << 16]).is_ok() {}
                return;
            }
            _ => right,
        };
        println!("{answer}");
    }
}

struct Run {
    code: i32,
    out: String,
    err: String,
}

fn run(args: &[&str], fault: Option<&str>) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lanfirst-conformance"));
    command.arg("run").args(args);
    if let Some(fault) = fault {
        command.arg("--").arg(env::current_exe().unwrap()).args(["play", fault]);
    }
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().unwrap(), out, err }
}

impl Run {
    #[track_caller]
    fn shows(&self, code: i32, text: &str) -> &Self {
        let Self { out, err, .. } = self;
        assert!(self.code == code && (out.contains(text) || err.contains(text)), "exit {}\n{out}{err}", self.code);
        self
    }
}

fn the_core_passes_in_process_and_through_pipes() {
    let totals = format!("{} passed, 0 failed, 0 known failures, 0 unsupported", vectors().len());
    run(&[], None).shows(0, &totals);
    run(&[], Some("none")).shows(0, &totals);
}

fn a_subject_sees_no_expected_answer() {
    let run = run(&TWO, Some("tattles"));
    run.shows(0, "80.4.4.200");
    assert!(["1059", "published", "valid"].iter().all(|secret| !run.err.contains(secret)), "{}", run.err);
}

fn each_fault_fails_one_vector_and_the_run_goes_on() {
    for (fault, explanation) in [
        ("is-wrong", "answer.set: expected"),
        ("refuses", "refused valid input"),
        ("crashes", ": 7)"),
        ("chatters", "not the answer"),
        ("is-out-of-step", "not the answer"),
        ("never-ends-its-line", "not the answer"),
    ] {
        run(&TWO, Some(fault)).shows(1, FIRST).shows(1, explanation).shows(1, "1 passed, 1 failed");
    }
}

fn a_hang_fails_one_vector_and_the_run_goes_on() {
    let run = run(&[&TWO[..], &["--timeout", "5"]].concat(), Some("hangs"));
    run.shows(1, "no answer within 5s").shows(1, "1 passed, 1 failed");
}

fn a_subjects_text_cannot_drive_the_terminal() {
    let run = run(&TWO, Some("chatters"));
    assert!(run.shows(1, "debug").out.chars().all(|c| c == '\n' || !c.is_control()), "{:?}", run.out);
}

fn streams_are_split_again() {
    run(&["--only", "bep6/wire/decode-reject"], Some("reads-once")).shows(1, "split into single bytes, refused");
}

fn unsupported_is_neither_passed_nor_failed() {
    run(&TWO, Some("supports-one")).shows(0, "1 passed, 0 failed, 0 known failures, 1 unsupported");
    run(&TWO, Some("supports-nothing")).shows(1, "0 failed").shows(1, "nothing passed");
    let json = run(&[&TWO[..], &["--json"]].concat(), Some("supports-one"));
    let lines: Vec<Value> = json.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!([&lines[0]["id"], &lines[0]["result"], &lines[1]["result"]], [FIRST, "unsupported", "passed"]);
    assert_eq!(lines[2]["totals"], json!({"passed": 1, "failed": 0, "known_failures": 0, "unsupported": 1}));
}

fn a_program_that_is_no_subject_is_turned_away() {
    for fault in ["refuses-all", "echoes", "exits"] {
        run(&[], Some(fault)).shows(2, "invented operation");
    }
    run(&["--", "./no-such-program"], None).shows(2, "cannot start");
}

fn known_failures_are_excused_until_they_pass() {
    let folder = tempfile::tempdir().unwrap();
    let list = folder.path().join("known.txt");
    let args = [&TWO[..], &["--known-failures", list.to_str().unwrap()]].concat();
    run(&args, None).shows(2, "cannot read");
    fs::write(&list, format!("\u{feff}# Ours\r\n\r\n \"{}\" # not yet\r\n", FIRST.to_uppercase())).unwrap();
    run(&args, Some("crashes")).shows(0, "1 passed, 0 failed, 1 known failures");
    run(&args, None).shows(1, "take it off the known failures");
    fs::write(&list, format!("{FIRST}\nbep6/set/misspelt\n")).unwrap();
    run(&args, None).shows(2, "line 2: no vector has the ID");
}

fn recommendations_can_be_left_out() {
    let recommended = "passed i2p/offers/foreign";
    run(&["--only", "i2p/offers", "-v"], None).shows(0, recommended);
    let required = run(&["--only", "i2p/offers", "-v", "--must-only"], None);
    assert!(!required.shows(0, "passed i2p/offers/own-set").out.contains(recommended));
}

fn mistakes_in_the_arguments_are_explained() {
    run(&["--only", "bep7"], None).shows(2, "no vector's ID starts with");
    for timeout in ["0", "NaN", "1e99", "soon"] {
        run(&["--timeout", timeout], None).shows(2, "number of seconds");
    }
}
