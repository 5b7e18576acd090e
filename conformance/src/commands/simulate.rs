//! `simulate`: runs scenarios, and saves those that fail.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use lanfirst_conformance::sim::Scenario;

use crate::Outcome;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  lanfirst-conformance simulate --seeds 10000")]
pub struct Args {
    /// Run these saved scenarios instead of drawing any.
    scenarios: Vec<PathBuf>,
    /// How many seeds to run.
    #[arg(long, default_value_t = 100)]
    seeds: u64,
    /// The first of them.
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Where to save a scenario that fails.
    #[arg(long, default_value = ".")]
    save_in: PathBuf,
}

pub fn main(args: Args) -> Outcome {
    let (mut runs, mut failures) = (0u64, 0u64);
    for path in &args.scenarios {
        let text = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let scenario: Scenario =
            serde_json::from_slice(&text).map_err(|error| format!("{}: {error}", path.display()))?;
        runs += 1;
        if let Err(reason) = scenario.run() {
            failures += 1;
            println!("{}: {reason}", path.display());
        }
    }
    for seed in (args.first..args.first.saturating_add(args.seeds)).take_while(|_| args.scenarios.is_empty()) {
        let scenario = Scenario::from_seed(seed);
        runs += 1;
        if let Err(reason) = scenario.run() {
            failures += 1;
            let path = args.save_in.join(format!("scenario-{seed}.json"));
            fs::write(&path, serde_json::to_vec(&scenario)?).map_err(|error| format!("{}: {error}", path.display()))?;
            println!("{}: {reason}", path.display());
        }
    }
    println!("{runs} runs, {failures} failed");
    Ok(if runs > 0 && failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
