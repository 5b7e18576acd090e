//! The suite passes on the core, is well formed, and covers each rule from both sides.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use lanfirst_conformance::suite::{Outcome, Reference, VERSION, vectors};
use serde_json::Value;

const SUPPORT_FILES: [&str; 3] = ["COVERAGE.md", "rules.json", "schema.json"];

fn path(relative: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn read(path: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn on_disk() -> Vec<Value> {
    let mut all = Vec::new();
    for entry in fs::read_dir(path("vectors")).unwrap().map(Result::unwrap) {
        if !SUPPORT_FILES.iter().any(|name| entry.file_name() == *name) {
            let file = read(entry.path());
            assert_eq!((&file["format"], &file["suite"]), (&1.into(), &VERSION.into()), "{entry:?}");
            all.extend_from_slice(file["vectors"].as_array().unwrap());
        }
    }
    all
}

#[test]
fn the_core_passes_every_vector() {
    let outcomes = vectors().iter().map(|vector| (vector.id(), vector.run(&mut Reference)));
    assert_eq!(outcomes.filter(|(_, outcome)| *outcome != Outcome::Passed).collect::<Vec<_>>(), []);
    assert!(vectors().len() >= 300);
}

#[test]
fn every_file_is_embedded_and_every_id_is_unique() {
    let on_disk = on_disk();
    let ids: BTreeSet<_> = vectors().iter().map(|vector| vector.id()).collect();
    assert_eq!(ids.len(), vectors().len());
    assert_eq!(ids, on_disk.iter().map(|vector| vector["id"].as_str().unwrap()).collect());
}

#[test]
fn no_vector_repeats_another() {
    let mut seen = BTreeSet::new();
    for vector in on_disk() {
        let substance = ["op", "input", "verdict", "expect", "refusal"].map(|key| vector[key].to_string());
        assert!(seen.insert(substance), "{} says nothing new", vector["id"]);
    }
}

#[test]
fn only_lanfirsts_own_vectors_need_anything_of_lanfirst() {
    for vector in on_disk() {
        let [id, op, source] = ["id", "op", "source"].map(|key| vector[key].as_str().unwrap().contains("lanfirst"));
        assert!(id == op && id == source, "{}", vector["id"]);
    }
}

#[test]
fn each_section_of_the_protocol_has_a_rule() {
    let (page, rules) = (fs::read_to_string(path("../docs/protocol.md")).unwrap(), read(path("vectors/rules.json")));
    let covered: BTreeSet<_> = rules.as_array().unwrap().iter().map(|rule| rule["section"].as_str().unwrap()).collect();
    let sections = page.lines().filter(|line| line.starts_with("##")).map(|line| line.trim_start_matches(['#', ' ']));
    let introductions = ["URLs", "The link", "What a node does"];
    assert_eq!(sections.filter(|it| !introductions.contains(it)).collect::<BTreeSet<_>>(), covered);
}

#[test]
fn the_coverage_table_is_fresh_and_has_no_gap() {
    let (all, rules) = (on_disk(), read(path("vectors/rules.json")));
    let mut table = String::from(
        "# Rules and their vectors\n\n\
         `UPDATE=1 cargo test -p lanfirst-conformance --test vectors` writes this file. A vector *refuses* if its\n\
         input is invalid, or if its point is that something is rejected, dropped or not believed. Each cell gives a\n\
         count and one example.\n\n\
         | rule | what it says | accepts | refuses | either way |\n|---|---|---|---|---|\n",
    );
    let mut listed = 0;
    for rule in rules.as_array().unwrap() {
        let mut sides = [vec![], vec![], vec![]];
        for vector in all.iter().filter(|vector| vector["rule"] == rule["rule"]) {
            let side = match vector["verdict"].as_str().unwrap() {
                "valid" if vector["declines"].is_null() => 0,
                "valid" | "invalid" => 1,
                _ => 2,
            };
            sides[side].push(vector["id"].as_str().unwrap());
            listed += 1;
        }
        let [accepts, refuses, either] = sides.map(|ids| ids.iter().min().map(|id| format!("{}: `{id}`", ids.len())));
        let [name, text] = ["rule", "text"].map(|key| rule[key].as_str().unwrap());
        let accepts = accepts.unwrap_or_else(|| panic!("no vector accepts under {name}"));
        let refuses = refuses.or(rule["accepts_only"].as_str().map(|why| format!("none: {why}")));
        let refuses = refuses.unwrap_or_else(|| panic!("no vector refuses under {name}"));
        writeln!(table, "| {name} | {text} | {accepts} | {refuses} | {} |", either.unwrap_or_default()).unwrap();
    }
    assert_eq!(listed, all.len(), "a vector names a rule that rules.json lacks");
    writeln!(table, "\nSuite {VERSION} has {listed} vectors.").unwrap();

    let file = path("vectors/COVERAGE.md");
    if env::var_os("UPDATE").is_some() {
        fs::write(&file, &table).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap().lines().eq(table.lines()), "COVERAGE.md is stale: run with UPDATE=1");
}

#[test]
#[ignore = "needs python3 and its package cryptography"]
fn the_python_implementation_passes_them_all() {
    let mut runner = Command::new(env!("CARGO_BIN_EXE_lanfirst-conformance"));
    let output = runner.args(["run", "--json", "--", "python3", "-B"]).arg(path("python/subject.py")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    let results = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let totals = &results.last().unwrap()["totals"];
    assert_eq!((&totals["passed"], &totals["unsupported"]), (&vectors().len().into(), &0.into()));
}
