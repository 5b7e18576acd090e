use lanfirst_conformance::sim::Scenario;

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
