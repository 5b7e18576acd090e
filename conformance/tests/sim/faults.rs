use std::process::Command;

use lanfirst_conformance::sim::Scenario;
use serde_json::{Value, json};

#[test]
fn everything_finishes_once_the_faults_stop() {
    for seed in 0..300 {
        let outcome = Scenario::from_seed(seed).run();
        assert!(outcome.is_ok(), "save it with `lanfirst-conformance simulate --first {seed} --seeds 1`: {outcome:?}");
    }
}

#[test]
fn a_seed_gives_one_trace() {
    let traces = || (1000..1010).map(|seed| Scenario::from_seed(seed).run().unwrap()).collect::<Vec<_>>();
    let first = traces();
    assert_eq!(first, traces());
    assert!(first.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn a_saved_scenario_is_the_same_run() {
    let scenario = Scenario::from_seed(5);
    let saved: Scenario = serde_json::from_str(&serde_json::to_string(&scenario).unwrap()).unwrap();
    assert_eq!(saved.run().unwrap(), scenario.run().unwrap());
}

#[test]
fn scenarios_that_once_failed_pass() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sim/scenarios")).unwrap();
    let paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let scenario: Scenario = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        assert_eq!(scenario.run().err(), None, "{}", path.display());
    }
}

fn json(scenario: &Scenario) -> Value {
    serde_json::to_value(scenario).unwrap()
}

#[test]
fn shrinking_keeps_just_what_a_failure_needs() {
    // This stands for a bug that shows when a liar is killed while datagrams get lost.
    let fails = |scenario: &Scenario| {
        let it = json(scenario);
        let killed = it["steps"].as_array().unwrap().iter().filter_map(|step| step[1]["Kill"].as_u64());
        it["faults"]["loss"] != 0 && { killed }.any(|host| it["hosts"][host as usize]["lies"] == true)
    };
    let failing: Vec<_> = (0..400).map(Scenario::from_seed).filter(fails).collect();
    assert!(failing.len() > 5);
    for scenario in failing {
        let small = scenario.shrink_while(fails);
        let it = json(&small);
        let has_holder = it["kind"] == "Link";
        assert!(fails(&small));
        assert_eq!(it["hosts"].as_array().unwrap().len(), 1 + usize::from(has_holder), "{it}");
        assert_eq!(it["steps"], json!([[0, {"Kill": usize::from(has_holder)}]]));
        assert_eq!(it["faults"].as_object().unwrap().values().filter(|amount| **amount != 0).count(), 1, "{it}");
    }
}

#[test]
fn the_command_shrinks_a_real_failure_and_prints_its_timeline() {
    // No download can finish when every holder lies.
    let mut all = (0..).map(|seed| json(&Scenario::from_seed(seed)));
    let mut it =
        all.find(|it| it["kind"] == "Link" && it["hosts"][4].is_object() && it["steps"][12].is_array()).unwrap();
    for (number, host) in it["hosts"].as_array_mut().unwrap().iter_mut().enumerate() {
        (host["holds"], host["lies"]) = ((number == 0).into(), (number == 0).into());
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("hopeless.json"), it.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_lanfirst-conformance"));
    let output = command.args(["simulate", "hopeless.json"]).current_dir(&folder).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &b""[..]), "{text}");
    for line in
        ["faults: none\nhost 0: fetches it\n    0.000 s  all faults end", "host 0 gives up: nobody has it", "FAILED"]
    {
        assert!(text.contains(line), "{text}");
    }
    let small = std::fs::read(folder.path().join("hopeless-shrunk.json")).unwrap();
    assert!(serde_json::from_slice::<Scenario>(&small).unwrap().run().is_err());
}
