//! `simulate`: runs scenarios, and saves, shrinks and explains those that fail.

use std::fs;
use std::ops::Range;
use std::panic::{self, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use lanfirst_conformance::sim::{Fleet, Scenario};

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
    /// Do not cut a failing scenario down, which takes some hundred runs of it.
    #[arg(long)]
    no_shrink: bool,
    /// Run fleet updates instead, by members with no allocator.
    #[arg(long, conflicts_with = "scenarios")]
    fleet: Option<FleetKind>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FleetKind {
    /// Fifty devices take 8 MiB from one seed.
    Calm,
    /// The same, while a third of them lose power.
    Resets,
    /// A few devices and whole nodes, under every kind of fault.
    Mixed,
}

pub fn main(args: Args) -> Outcome {
    if let Some(kind) = args.fleet {
        return Ok(fleets(kind, args.first..args.first.saturating_add(args.seeds)));
    }
    // A broken invariant is a panic, which is reported once, and not for each try at shrinking it.
    panic::set_hook(Box::new(|_| {}));
    let (mut runs, mut failures) = (0u64, 0u64);
    for path in &args.scenarios {
        let text = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let scenario: Scenario =
            serde_json::from_slice(&text).map_err(|error| format!("{}: {error}", path.display()))?;
        runs += 1;
        if let Err(reason) = scenario.run() {
            failures += 1;
            explain(&args, &scenario, path, &reason)?;
        }
    }
    for seed in (args.first..args.first.saturating_add(args.seeds)).take_while(|_| args.scenarios.is_empty()) {
        let scenario = Scenario::from_seed(seed);
        runs += 1;
        if let Err(reason) = scenario.run() {
            failures += 1;
            let path = args.save_in.join(format!("scenario-{seed}.json"));
            save(&scenario, &path)?;
            explain(&args, &scenario, &path, &reason)?;
        }
    }
    println!("{runs} runs, {failures} failed");
    Ok(if runs > 0 && failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn explain(args: &Args, scenario: &Scenario, path: &Path, reason: &str) -> Result<(), String> {
    println!("{}: {reason}", path.display());
    if args.no_shrink {
        return Ok(());
    }
    let small = scenario.shrink();
    let path = args.save_in.join(format!("{}-shrunk.json", path.file_stem().unwrap_or_default().display()));
    save(&small, &path)?;
    println!("\nshrunk to {}:\n{}", path.display(), small.timeline());
    Ok(())
}

fn save(scenario: &Scenario, path: &Path) -> Result<(), String> {
    let saved = serde_json::to_vec(scenario).map_err(Into::into).and_then(|text| fs::write(path, text));
    saved.map_err(|error: std::io::Error| format!("{}: {error}", path.display()))
}

fn fleets(kind: FleetKind, seeds: Range<u64>) -> ExitCode {
    let draw = match kind {
        FleetKind::Calm => Fleet::calm,
        FleetKind::Resets => Fleet::with_resets,
        FleetKind::Mixed => Fleet::mixed,
    };
    let (mut copies, mut seconds, mut failures) = (Vec::new(), Vec::new(), 0);
    for seed in seeds {
        if let Ok(update) = catch_unwind(|| draw(seed).run()) {
            copies.push(update.copies);
            seconds.push(update.took.as_secs_f64());
        } else {
            failures += 1;
            println!("seed {seed} failed");
        }
    }
    let passed = copies.len();
    println!("{} runs, {failures} failed", passed + failures);
    for (name, mut figures) in
        [("copies from the seed", copies), ("seconds", seconds)].into_iter().filter(|_| passed > 0)
    {
        figures.sort_by(f64::total_cmp);
        let [median, high, most] = [passed / 2, passed * 9 / 10, passed - 1].map(|place| figures[place]);
        println!("{name}: median {median:.2}, nine in ten at most {high:.2}, most {most:.2}");
    }
    if passed > 0 && failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
