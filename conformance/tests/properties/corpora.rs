use std::fs;
use std::path::Path;

use lanfirst_conformance::fuzz::TARGETS;

#[test]
fn every_fuzz_target_takes_its_seeds_and_each_start_of_them() {
    let corpora = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/corpus");
    for (name, target) in TARGETS {
        let seeds: Vec<_> = fs::read_dir(corpora.join(name)).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!seeds.is_empty(), "{name} has no seeds");
        for path in seeds {
            println!("{}", path.display());
            let seed = fs::read(path).unwrap();
            (0..=seed.len()).rev().step_by(seed.len() / 200 + 1).for_each(|length| target(&seed[..length]));
        }
    }
}
