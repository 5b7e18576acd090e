//! The options that say how a result is reported.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use lanfirst_conformance::junit::{self, Case};
use serde::Serialize;

use crate::Outcome;

#[derive(clap::Args)]
pub struct Junit {
    /// Also write the results to this file, as JUnit XML.
    #[arg(long, value_name = "FILE", global = true)]
    junit: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Reporting {
    /// Print the report as one JSON object.
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    junit: Junit,
}

impl Junit {
    pub fn write(&self, suite: &str, cases: &[Case]) -> Result<(), String> {
        let Some(path) = &self.junit else { return Ok(()) };
        let mut xml = Vec::new();
        let written = junit::write(&mut xml, suite, cases).and_then(|()| std::fs::write(path, xml));
        written.map_err(|error| format!("cannot write the report to {path:?}: {error}"))
    }
}

impl Reporting {
    pub fn report(
        &self,
        suite: &str,
        report: &(impl Serialize + Display),
        cases: &[Case],
        is_success: bool,
    ) -> Outcome {
        let text = if self.json { serde_json::to_string(report)? + "\n" } else { report.to_string() };
        io::stdout().write_all(text.as_bytes())?;
        self.junit.write(suite, cases)?;
        Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
